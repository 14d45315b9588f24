"""Turn documented Python into tools that a language model can call, and run the calls."""
