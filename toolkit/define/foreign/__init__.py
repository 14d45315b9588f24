"""Tools whose parameters are given as data: a JSON Schema, or an example."""
