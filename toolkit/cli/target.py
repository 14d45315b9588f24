"""Loads the registry that a command's TARGET names."""

import argparse
import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from toolkit.cli.terminal import UsageError, prints_to_stderr
from toolkit.errors import ToolDefinitionError
from toolkit.execution.executor import ToolExecutor
from toolkit.registry import ToolRegistry, default_registry


class BrokenTarget(UsageError):
    """The target is there, but its code fails."""


def add_target(parser: argparse.ArgumentParser, *, optional: bool = False, names: str = "a registry") -> None:
    about = f"a .py file or a module, with an optional :name for {names} in it"
    parser.add_argument("target", metavar="TARGET", help=about, nargs="?" if optional else None)


def load_registry(target: str) -> ToolRegistry:
    """With no name, that is the default registry or, where it stays empty, the module's only one."""
    found = load_registries(target)
    if len(found) > 1 and default_registry not in found:
        raise UsageError(f"'{target}' has several registries. Add one of: :{', :'.join(found.values())}")
    return next(iter(found))


def load_registries(target: str) -> dict[ToolRegistry, str]:
    """Give the named registry, or all that have tools, each with its name. The default comes first."""
    place, name = _split(target)
    module = _load(place)
    if name:
        return {_named_registry(module, place, name): name}
    found = _registries(module)
    candidates = [("", default_registry), *found.items()]
    if filled := {registry: key for key, registry in candidates if registry}:
        return filled
    raise UsageError(f"'{place}' registers no tools. Add @register_tool to a class or a function.")


def load_executor(target: str) -> ToolExecutor:
    """Give the executor that the target names, or a plain one over the target's registry."""
    place, name = _split(target)
    if not name:
        return ToolExecutor(load_registry(target))
    module = _load(place)
    named = vars(module).get(name)
    return named if isinstance(named, ToolExecutor) else ToolExecutor(_named_registry(module, place, name))


def _split(target: str) -> tuple[str, str]:
    place, _, name = target.rpartition(":")
    return (place, name) if place and name.isidentifier() else (target, "")


def _registries(module: ModuleType) -> dict[str, ToolRegistry]:
    return {key: value for key, value in vars(module).items() if isinstance(value, ToolRegistry)}


def _named_registry(module: ModuleType, place: str, name: str) -> ToolRegistry:
    found = _registries(module)
    if name not in found:
        others = f" It has: {', '.join(found)}." if found else ""
        raise UsageError(f"'{place}' has no ToolRegistry named '{name}'.{others}")
    return found[name]


def user_location(frames: Sequence[traceback.FrameSummary]) -> str | None:
    """Give `file:line` of the innermost frame outside toolkit and Python, and outside libraries if it can."""
    machinery = (Path(__file__).parents[1], Path(traceback.__file__).parent)
    frames = [each for each in frames if not each.filename.startswith("<")]
    own = [each for each in frames if not any(map(Path(each.filename).is_relative_to, machinery))]
    own = [each for each in own if "site-packages" not in each.filename] or own
    return f"{own[-1].filename}:{own[-1].lineno}" if own else None


def _load(place: str) -> ModuleType:
    is_file = place.lower().endswith(".py")
    if is_file and not os.path.isfile(place):
        raise UsageError(f"There is no file '{place}'.")
    if not (is_file or all(part.replace("-", "_").isidentifier() for part in place.split("."))):
        raise UsageError(f"'{place}' is neither a .py file nor a module's name.")
    sys.path.insert(0, str(Path.cwd()))
    try:
        with prints_to_stderr():
            return _load_file(Path(place).resolve()) if is_file else importlib.import_module(place)
    except ToolDefinitionError:
        raise
    except (Exception, SystemExit) as error:
        location, cause = user_location(traceback.extract_tb(error.__traceback__)), str(error)
        if isinstance(error, SyntaxError) and os.path.isfile(error.filename or ""):
            location, cause = f"{error.filename}:{error.lineno or 1}", error.msg
        cause = f"{type(error).__name__}: {cause}"
        if location or is_file:
            raise BrokenTarget(f"{location or f'{place}:1'}: {cause}") from error
        raise UsageError(f"Cannot import '{place}': {cause}") from error


def _load_file(path: Path) -> ModuleType:
    """Import a file under its real name, so that relative imports work and it is loaded only once."""
    root = path.parent
    parts = [] if path.stem == "__init__" else [path.stem]
    while (root / "__init__.py").is_file():
        root, parts = root.parent, [root.name, *parts]
    known = {Path(entry).resolve() for entry in sys.path}
    sys.path.insert(0, str(root))
    if root != path.parent:
        sys.path.append(str(path.parent))
    alias = ".".join(parts)
    if parts[0] in sys.modules or parts[0] in sys.stdlib_module_names or "." in "".join(parts):
        alias = "_toolkit_target"
    name = (root == path.parent and _namespaced(path, known)) or alias
    parent, _, child = name.rpartition(".")
    package = importlib.import_module(parent) if parent else None
    if package and name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path, loader=SourceFileLoader(name, str(path)))
    assert spec
    module = sys.modules[name] = sys.modules[alias] = importlib.util.module_from_spec(spec)
    if package:
        setattr(package, child, module)
    # From source, as Python runs a script: cached bytecode misses an edit made within the second.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def _namespaced(path: Path, known: set[Path]) -> str | None:
    """Give the name that Python imports a file by, where its package has no `__init__.py`."""
    base = next((each for each in path.parents if each in known), path.parent)
    parts = path.with_suffix("").relative_to(base).parts
    if len(parts) > 1 and all(map(str.isidentifier, parts)):
        top = importlib.util.find_spec(parts[0])  # another module may have the folder's name
        if top and base / parts[0] in (Path(each).resolve() for each in top.submodule_search_locations or ()):
            return ".".join(parts)
    return None
