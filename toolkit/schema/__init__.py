"""JSON Schema, knowing nothing of tools."""
