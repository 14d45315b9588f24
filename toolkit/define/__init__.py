"""From a Python callable or a JSON Schema to a schema and its validator."""
