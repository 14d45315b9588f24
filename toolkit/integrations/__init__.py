"""Bridges to other systems. Each module needs its own optional package."""
