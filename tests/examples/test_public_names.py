"""Examples are copied, so they use only names that will stay where they are."""

import ast
import importlib
import pkgutil

import pytest

import shamisa
from tests.support import ROOT

EXAMPLES = ROOT / "examples"
SUBPACKAGES = [f"shamisa.{each.name}" for each in pkgutil.iter_modules(shamisa.__path__) if each.ispkg]
PUBLIC_MODULES = {"shamisa", *SUBPACKAGES, "shamisa.eval.figures", "shamisa.eval.report"}


def is_public(dotted):
    """Whether this is a public module, a name in one's ``__all__``, or an attribute of such a name."""
    if dotted in PUBLIC_MODULES:
        return True
    parent, _, name = dotted.rpartition(".")
    if parent in PUBLIC_MODULES:
        return name in getattr(importlib.import_module(parent), "__all__", ())
    return is_public(parent) and not name.startswith("_")


def imports(tree):
    """Yield each imported name in full, with the name that the source then uses and what that stands for."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                dotted = f"{node.module}.{alias.name}"
                yield dotted, alias.asname or alias.name, dotted
        elif isinstance(node, ast.Import):
            for alias in node.names:
                package, _, _ = alias.name.partition(".")
                yield alias.name, alias.asname or package, alias.name if alias.asname else package


def private_names(source):
    """What the source imports from the package, or reaches through an import, that is not public."""
    tree = ast.parse(source)
    used = set()
    meanings = {}
    for dotted, local, meaning in imports(tree):
        used.add(dotted)
        meanings[local] = meaning
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            first, *rest = ast.unparse(node).split(".")
            if first in meanings and all(name.isidentifier() for name in rest):
                used.add(".".join([meanings[first], *rest]))
    return sorted(name for name in used if name.startswith("shamisa.") and not is_public(name))


@pytest.mark.parametrize("path", sorted(EXAMPLES.rglob("*.py")), ids=lambda path: str(path.relative_to(EXAMPLES)))
def test_an_example_uses_only_public_names(path):
    assert private_names(path.read_text()) == []


@pytest.mark.parametrize(
    "source",
    [
        "from shamisa.fitting.ridge import RidgePath",
        "from shamisa.fitting import ridge",
        "from shamisa.eval.report import write_page",
        "import shamisa.fitting.ridge",
        "import shamisa; shamisa.fitting.ridge.Problem",
        "from shamisa import fitting as f; f.lanczos",
        "def late():\n    from shamisa.errors import import_extra",
    ],
)
def test_a_private_name_is_found_however_it_is_reached(source):
    assert private_names(source)
