"""The tools that ship. Importing them registers nothing: `ToolRegistry([Calculate, ReadFile("notes")])`."""

from toolkit.builtin.calculate import Calculate
from toolkit.builtin.clock import CurrentTime
from toolkit.builtin.files import ListFiles, ReadFile, SearchFiles

__all__ = ["Calculate", "CurrentTime", "ListFiles", "ReadFile", "SearchFiles"]
