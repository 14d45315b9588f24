"""From a Python class or function to a description, typed parameters and a way to call it."""
