"""Imports point one way."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import toolkit

LAYERS = [
    {"base", "checking", "context", "errors", "handlers", "images", "locks", "messages", "names"},
    {"schema"},
    {"define"},
    {"validation"},
    {"adapt"},
    {"tool"},
    {"providers"},
    {"similarity"},
    {"search"},
    {"registry"},
    {"execution"},
    {"chat", "integrations", "builtin"},
    {"cli"},
    {"__main__"},
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}
PACKAGE = Path(toolkit.__file__).parent
FILES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imports_of(node):
    """Yield the modules of ours that a file imports when it runs, lazily too."""
    if isinstance(node, ast.ImportFrom) and node.module in FILES:
        yield from (
            full if (full := f"{node.module}.{each.name}") in FILES else node.module for each in node.names
        )
    elif isinstance(node, ast.Import):
        yield from (each.name for each in node.names if each.name in FILES)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports_of(child)


IMPORTS = {
    name: set(imports_of(ast.parse(path.read_bytes()))) for name, path in FILES.items() if name != "toolkit"
}


def test_no_module_imports_from_a_higher_layer_or_a_neighbour():
    def is_allowed(importer, imported):
        own, other = importer.split(".")[1], imported.split(".")[1]
        return own == other or HEIGHT[other] < HEIGHT[own] or HEIGHT[other] == 0

    assert [
        (name, each) for name, uses in IMPORTS.items() for each in uses if not is_allowed(name, each)
    ] == []


def test_no_modules_import_each_other():
    assert set(TopologicalSorter(IMPORTS).static_order()) == set(IMPORTS)
