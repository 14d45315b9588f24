"""From a model's call to its result: look up, validate, approve, run, render."""
