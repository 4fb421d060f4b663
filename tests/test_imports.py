"""The shape of the library: no module or package needs itself, and `q8mm` has the types that users meet."""

import ast
import inspect
import typing
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import q8mm

ROOT = Path(q8mm.__file__).parent
MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}


def imports(path):
    """Those inside functions too."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)


def package(module):
    # The oracle is above the formats, while the other tools are below them.
    return module if module == "q8mm.tools.ggml_cpu" else ".".join(module.split(".")[:2])


@pytest.mark.parametrize("unit", [str, package], ids=["modules", "packages"])
def test_there_is_no_import_cycle(unit):
    graph = TopologicalSorter()
    for module, path in MODULES.items():
        needs = {unit(name) for name in imports(path) if name.split(".")[0] in ("q8mm", "q8mm_tb")}
        assert not any(name.startswith("q8mm_tb") for name in needs), module
        graph.add(unit(module), *needs - {unit(module)})
    graph.prepare()


def test_the_types_that_public_functions_return_are_public():
    def classes(hint):
        if inspect.isclass(own := typing.get_origin(hint) or hint) and own.__module__.startswith("q8mm."):
            yield own
        for argument in typing.get_args(hint):
            yield from classes(argument)

    public = [getattr(q8mm, name) for name in q8mm.__all__]
    methods = [method for name, method in vars(q8mm.Device).items() if not name.startswith("_")]
    hints = [typing.get_type_hints(each)["return"] for each in public + methods if inspect.isfunction(each)]
    hints += [hint for each in (q8mm.Result, q8mm.Outcome) for hint in typing.get_type_hints(each).values()]
    assert {each for hint in hints for each in classes(hint)} - set(public) == set()
