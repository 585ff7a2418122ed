"""The public names stay, and each explains itself."""

import importlib
import inspect
import re
import tomllib

import pytest

import shamisa
from tests.support import ROOT

RELEASED = tomllib.loads((ROOT / "tests" / "released_names.toml").read_text())
MODULES = [
    *RELEASED,
    "shamisa.fitting",
    "shamisa.grouping",
    "shamisa.runtime",
    "shamisa.eval.figures",
    "shamisa.eval.report",
]


def definitions(module):
    """The functions and classes that a module exports, and those of the modules that it exports."""
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from definitions(value)
        elif (inspect.isfunction(value) or inspect.isclass(value)) and value.__module__.startswith("shamisa"):
            yield value


@pytest.mark.parametrize("module", RELEASED)
def test_what_a_release_exported_still_is(module):
    exported = importlib.import_module(module)
    assert [name for name in RELEASED[module].split() if name not in exported.__all__] == []
    assert all(hasattr(exported, name) for name in exported.__all__)


@pytest.mark.parametrize("module", MODULES)
def test_every_public_function_and_class_has_an_example_and_every_method_a_docstring(module):
    lacking = []
    for definition in definitions(importlib.import_module(module)):
        if ">>>" not in (definition.__doc__ or ""):
            lacking.append(definition.__name__)
        methods = vars(definition).items() if inspect.isclass(definition) else []
        for name, method in methods:
            if inspect.isfunction(method) and not name.startswith("_") and not method.__doc__:
                lacking.append(f"{definition.__name__}.{name}")
    assert lacking == []


def test_the_citation_and_the_changelog_have_the_packages_version():
    assert f"\nversion: {shamisa.__version__}\n" in (ROOT / "CITATION.cff").read_text()
    newest = re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)
    assert newest[1] == shamisa.__version__
