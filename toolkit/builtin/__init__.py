"""The tools that ship. Importing them registers nothing: `ToolRegistry([Calculate, ReadFile("notes")])`."""

from toolkit.builtin.calculate import Calculate
from toolkit.builtin.clock import CurrentTime
from toolkit.builtin.files import ListFiles, ReadFile, SearchFiles
from toolkit.builtin.read_result import ReadResult
from toolkit.tool import remember

__all__ = ["Calculate", "CurrentTime", "ListFiles", "ReadFile", "ReadResult", "SearchFiles"]

# The mark is on `run`, so a subclass with a `run` of its own, which may write, does not inherit it.
for _tool in (Calculate, CurrentTime, ListFiles, ReadFile, ReadResult, SearchFiles):
    remember(_tool.run, {"read_only": True})
