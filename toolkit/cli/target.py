"""Loads the registry that a command's TARGET names."""

import argparse
import importlib
import importlib.util
import sys
import traceback
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType

from toolkit.cli.terminal import UsageError
from toolkit.errors import ToolDefinitionError
from toolkit.registry import ToolRegistry, default_registry


def add_target(parser: argparse.ArgumentParser, *, optional: bool = False) -> None:
    about = "a .py file or a module, with an optional :name for a registry in it"
    parser.add_argument("target", metavar="TARGET", help=about, nargs="?" if optional else None)


def load_registry(target: str) -> ToolRegistry:
    """With no name, that is the default registry or, where it stays empty, the module's only one."""
    place, _, name = target.rpartition(":")
    if not (place and name.isidentifier()):
        place, name = target, ""
    module = load_module(place)
    found = {key: value for key, value in vars(module).items() if isinstance(value, ToolRegistry)}
    if name:
        if name not in found:
            others = f" It has: {', '.join(found)}." if found else ""
            raise UsageError(f"'{place}' has no ToolRegistry named '{name}'.{others}")
        return found[name]
    if default_registry:
        return default_registry
    filled = {registry: key for key, registry in found.items() if registry}
    if len(filled) > 1:
        raise UsageError(f"'{place}' has several registries. Add one of: :{', :'.join(filled.values())}")
    if not filled:
        raise UsageError(f"'{place}' registers no tools. Add @register_tool to a class or a function.")
    return next(iter(filled))


def load_module(place: str) -> ModuleType:
    is_file = place.endswith(".py")
    if is_file and not Path(place).is_file():
        raise UsageError(f"There is no file '{place}'.")
    if not (is_file or all(part.replace("-", "_").isidentifier() for part in place.split("."))):
        raise UsageError(f"'{place}' is neither a .py file nor a module's name.")
    sys.path.insert(0, str(Path.cwd()))
    try:
        with redirect_stdout(sys.stderr):  # stdout is the command's own
            return _load_file(Path(place).resolve()) if is_file else importlib.import_module(place)
    except ToolDefinitionError:
        raise
    except (Exception, SystemExit) as error:
        frames = [
            each for each in traceback.extract_tb(error.__traceback__) if not _is_machinery(each.filename)
        ]
        where = f" ({frames[-1].filename}:{frames[-1].lineno})" if frames else ""
        raise UsageError(f"Cannot import '{place}': {type(error).__name__}: {error}{where}") from error


def _load_file(path: Path) -> ModuleType:
    """Import a file under its real name, so that relative imports work and it is loaded only once."""
    root, parts = path.parent, [] if path.stem == "__init__" else [path.stem]
    while (root / "__init__.py").is_file():
        root, parts = root.parent, [root.name, *parts]
    sys.path[:0] = [str(root)]
    if root != path.parent:
        sys.path.append(str(path.parent))
    name = ".".join(parts)
    taken = parts[0] in sys.modules or parts[0] in sys.stdlib_module_names
    if not (taken or "." in "".join(parts)):
        return importlib.import_module(name)
    spec = importlib.util.spec_from_file_location("_toolkit_target", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _is_machinery(filename: str) -> bool:
    return "importlib" in filename or Path(filename).is_relative_to(Path(__file__).parents[1])
