"""A Sphinx extension that writes a page of the API reference for each public module, from its `__all__`."""

import importlib
import inspect
import re
import sys
import textwrap
from pathlib import Path

import attrs
from numpy.typing import ArrayLike
from sphinx.pycode import ModuleAnalyzer
from sphinx.util.typing import stringify_annotation

from shamisa.distortions import PAPER_DISTORTIONS, Distortion

MODULES = [
    "shamisa",
    "shamisa.distortions",
    "shamisa.graphs",
    "shamisa.losses",
    "shamisa.models",
    "shamisa.fitting",
    "shamisa.grouping",
    "shamisa.eval",
    "shamisa.eval.figures",
    "shamisa.eval.report",
    "shamisa.train",
    "shamisa.data",
    "shamisa.runtime",
]
# Their methods are torch's or Python's, and are documented there.
FOREIGN_BASES = "Module, Sequential, Transform, tuple, dict, BaseException, object"
SPECIAL_MEMBERS = "   :special-members: __call__\n"
ARRAY_LIKE_IN_FULL = stringify_annotation(ArrayLike, "smart")
# Sphinx calls the lowest number first, and napoleon has 500.
BEFORE_NAPOLEON = 400


def constant_docstring(name):
    """The docstring under a constant. autodoc looks for it only in the module that exports the constant."""
    for module in sorted(sys.modules):
        if module.startswith("shamisa."):
            lines = ModuleAnalyzer.for_module(module).find_attr_docs().get(("", name))
            if lines:
                return "\n".join(lines)
    raise LookupError(f"the constant {name} has no docstring")


def is_plain(value):
    """Whether a value is made only of numbers and strings, and so reads as it would be typed."""
    if type(value) is dict:
        return is_plain(tuple(value.items()))
    if type(value) is tuple:
        return all(map(is_plain, value))
    return isinstance(value, int | float | str | None)


def constant_entry(path, value):
    directive = f".. py:data:: {path}\n"
    if is_plain(value):
        directive += f"   :value: {value!r}\n"
    docstring = constant_docstring(path.rpartition(".")[2])
    return f"{directive}\n{textwrap.indent(docstring, '   ')}\n"


def entry(path, value, first_paths):
    """The directives for one public name. A class that several modules export is described under the first."""
    if inspect.ismodule(value):
        return section(path, value, first_paths, underline="-")
    if inspect.isclass(value) and first_paths.setdefault(value, path) != path:
        return f".. py:class:: {path}\n\n   The same as :class:`{first_paths[value]}`.\n"
    if isinstance(value, Distortion):
        directive = f"py:function:: {path}(images, severity, generator)"
        return f".. {directive}\n\n{textwrap.indent(inspect.getdoc(value), '   ')}\n"
    if inspect.isclass(value) and value.__module__.startswith("shamisa"):
        return f".. autoclass:: {path}\n   :members:\n   :inherited-members: {FOREIGN_BASES}\n{SPECIAL_MEMBERS}"
    if inspect.isfunction(value):
        return f".. autofunction:: {path}\n"
    return constant_entry(path, value)


def section(path, module, first_paths, *, underline):
    # Submodules come last, because each starts a section of its own.
    names = sorted(module.__all__, key=lambda name: (inspect.ismodule(getattr(module, name)), name.lower()))
    entries = [entry(f"{path}.{name}", getattr(module, name), first_paths) for name in names]
    return "\n".join([path, underline * len(path), "", inspect.getdoc(module), "", *entries])


def write_pages(app):
    folder = Path(app.srcdir, "api")
    folder.mkdir(exist_ok=True)
    first_paths = {}
    for path in MODULES:
        page = section(path, importlib.import_module(path), first_paths, underline="=")
        (folder / f"{path}.rst").write_text(page, encoding="utf-8")
    contents = "\n".join(f"   {path}" for path in MODULES)
    index = f"API reference\n=============\n\n.. toctree::\n   :maxdepth: 1\n\n{contents}\n"
    (folder / "index.rst").write_text(index, encoding="utf-8")


def default_text(default):
    """An attrs field's default, as a caller would write it."""
    if default is PAPER_DISTORTIONS:
        return "PAPER_DISTORTIONS"
    if isinstance(default, attrs.Factory):
        return f"{default.factory.__name__}()"
    if attrs.has(type(default)) and default == type(default)():
        return f"{type(default).__name__}()"
    return repr(default)


def with_attrs_defaults(signature, fields):
    """autodoc copies defaults from the source, which for an attrs class is generated code."""
    for field in fields:
        text = default_text(field.default)
        if isinstance(field.default, attrs.Factory):
            # They all read alike, and come in the fields' order.
            signature = signature.replace("= NOTHING", f"= {text}", 1)
        else:
            signature = signature.replace(f"attr_dict[{field.name!r}].default", text)
    return signature


def with_numbers(signature, module):
    """Show a default that is a named number as the number, because a reader cannot look most of the names up."""
    for name, value in vars(module).items():
        if isinstance(value, int | float):
            signature = re.sub(rf"= {name}(?=[,)])", f"= {value}", signature)
    return signature


def tidy_signature(app, what, name, definition, options, signature, returns):
    if not signature:
        return None
    if attrs.has(definition):
        signature = with_attrs_defaults(signature, attrs.fields(definition))
    signature = with_numbers(signature, inspect.getmodule(definition))
    signature = signature.replace(ARRAY_LIKE_IN_FULL, "~numpy.typing.ArrayLike")
    return signature, returns


def keep_returns_whole(app, what, name, definition, options, lines):
    """napoleon takes all before the first colon for a type. Ours are in the signatures, so give it an empty one."""
    for number, line in enumerate(lines):
        if line in ("Returns:", "Yields:"):
            lines[number + 1] = "    : " + lines[number + 1].lstrip()


def setup(app):
    app.connect("builder-inited", write_pages)
    app.connect("autodoc-process-signature", tidy_signature)
    app.connect("autodoc-process-docstring", keep_returns_whole, priority=BEFORE_NAPOLEON)
