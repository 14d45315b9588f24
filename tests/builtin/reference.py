"""The target from which docs/builtin-reference.md is made."""

from toolkit import ToolRegistry
from toolkit.builtin import Calculate, CurrentTime, ListFiles, ReadFile, ReadResult, SearchFiles

tools = ToolRegistry([Calculate, CurrentTime, ReadFile, ListFiles, SearchFiles, ReadResult])
