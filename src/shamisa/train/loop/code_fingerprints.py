"""Digests of user-defined code, with which a resumed run detects that a callable was edited.

A digest covers bytecode, so comments, docstrings and file paths do not affect it. It follows the helper functions and
the immutable constants that the code reads. It excludes what may differ between two launches of one run: installed
libraries, tensors, mutable containers, absolute paths, and variables that the code itself assigns.
"""

import argparse
import dis
import functools
import hashlib
import inspect
import os
import platform
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import attrs
import numpy as np
from torch import nn

_DIGEST_LENGTH = 16
_LIBRARY_PACKAGES = sys.stdlib_module_names | {"shamisa"}
_LIBRARY_DIRECTORIES = {"site-packages", "dist-packages"}
# A longer container holds data, such as the paths of a dataset, and is not searched for callables.
_MAX_CONTAINER_LENGTH = 1000
# Limits the recursion through a large code base.
_MAX_DEPTH = 50
# These depend on line breaks or on the position of a constant in its table.
_LAYOUT_OPERATIONS = {"NOP", "EXTENDED_ARG"}


def fingerprint_callable(function: object) -> str:
    """Return a digest of a function, a method, a ``functools.partial`` or a callable object."""
    return _compute_digest(_Describer().describe(function))


def fingerprint_custom_code(container: object) -> str:
    """Return a digest of the user-defined code in an objective or a batch source, at any depth."""
    # A sorted set of independent descriptions does not depend on the library's internal structure.
    descriptions = {ascii(_Describer().describe(part)) for part in _find_custom_parts(container)}
    return _compute_digest(sorted(descriptions))


def _compute_digest(description: object) -> str:
    """Prefix the digest with the interpreter's version, because bytecode is comparable only within one."""
    digest = hashlib.sha256(ascii(description).encode()).hexdigest()[:_DIGEST_LENGTH]
    return f"{platform.python_version()}:{digest}"


class _Describer:
    """Converts objects to nested lists of strings whose repr is the same in every process."""

    def __init__(self) -> None:
        self._depth = 0
        # Each object's visit index. The object is retained, so that its id is not reused.
        self._visited: dict[tuple[int, frozenset[str]], tuple[int, object]] = {}

    def describe(self, value: Any, attribute_names: Iterable[str] = ()) -> object:
        """Describe ``value``. ``attribute_names`` are the attributes that the code which refers to it reads."""
        if isinstance(value, str) and os.path.isabs(value):  # noqa: PTH117 (most strings are not paths)
            return "path"
        if isinstance(value, str | bytes | int | float | complex | np.generic | None):
            return repr(value)
        if isinstance(value, tuple):
            return [self.describe(item, attribute_names) for item in value[:_MAX_CONTAINER_LENGTH]]
        if self._depth == _MAX_DEPTH:
            return None
        key = (id(value), frozenset(() if isinstance(value, FunctionType) else attribute_names))
        if key in self._visited:
            return self._visited[key][0]
        self._visited[key] = (len(self._visited), value)
        self._depth += 1
        description = self._describe_object(value, set(attribute_names))
        self._depth -= 1
        return description

    def _describe_object(self, value: Any, attribute_names: set[str]) -> object:
        if isinstance(value, functools.partial):
            return self.describe((value.func, value.args, tuple(sorted(value.keywords.items()))))
        if isinstance(value, MethodType):
            return self.describe((value.__func__, value.__self__))
        if not _is_custom(value):
            return self._describe_library_object(value, attribute_names)
        if isinstance(value, FunctionType):
            return self._describe_function(value)
        if isinstance(value, ModuleType):
            return self._describe_attributes(value, attribute_names)
        return self._describe_instance(value, attribute_names)

    def _describe_library_object(self, value: Any, attribute_names: set[str]) -> object:
        if (wrapped := inspect.getattr_static(value, "__wrapped__", None)) is not None:
            return self.describe(wrapped)
        if inspect.isroutine(value) or inspect.isclass(value):
            return getattr(value, "__name__", None)
        if isinstance(value, argparse.Namespace | SimpleNamespace) or attrs.has(type(value)):
            return self._describe_attributes(value, attribute_names)
        return self.describe(tuple(_find_custom_parts(value))) if isinstance(value, nn.Module) else None

    def _describe_function(self, function: FunctionType) -> object:
        code = function.__code__
        variables = {name: function.__globals__.get(name) for name in _find_names(code, "LOAD_GLOBAL")}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            try:
                variables[name] = cell.cell_contents
            except ValueError:  # The enclosing function has not assigned it yet.
                variables[name] = None
        constant_names = variables.keys() - _find_names(code, "STORE_GLOBAL", "STORE_DEREF") - {"__class__"}
        attribute_names = _find_names(code, "LOAD_ATTR") - _find_names(code, "STORE_ATTR")
        constants = [(name, self.describe(variables[name], attribute_names)) for name in sorted(constant_names)]
        defaults = (function.__defaults__, tuple((function.__kwdefaults__ or {}).items()))
        return [_describe_bytecode(code), constants, self.describe(defaults)]

    def _describe_instance(self, value: object, attribute_names: set[str]) -> object:
        """Describe the user-defined methods of an instance or a class, and the attributes that they only read."""
        methods = list(_find_custom_methods(value if isinstance(value, type) else type(value)))
        assigned_names = {"training"}
        for method in methods:
            code = method.__code__
            attribute_names |= _find_names(code, "LOAD_ATTR")
            if method.__name__ != "__init__":
                assigned_names |= _find_names(code, "STORE_ATTR")
        # A method is described once, not again as an attribute. Activation checkpointing replaces `forward`.
        excluded_names = assigned_names | {method.__name__ for method in methods} | {"forward"}
        return [self.describe(tuple(methods)), self._describe_attributes(value, attribute_names - excluded_names)]

    def _describe_attributes(self, value: object, attribute_names: set[str]) -> object:
        """Properties are not evaluated, because they may have side effects."""
        descriptions = []
        for name in sorted(attribute_names):
            attribute = inspect.getattr_static(value, name, None)
            if inspect.ismemberdescriptor(attribute):
                attribute = getattr(value, name, None)
            # The methods of a base class from a library may change with its version.
            if attribute is not None and (name in _get_instance_attributes(value) or not callable(attribute)):
                descriptions.append((name, self.describe(attribute, attribute_names)))
        return descriptions


def _is_custom(value: object) -> bool:
    """Return whether a function, a module, a class or an instance's class is defined outside the libraries."""
    if isinstance(value, FunctionType):
        # Not __module__, which a library's decorator copies from the function that it wraps.
        namespace = value.__globals__
    elif isinstance(value, ModuleType):
        namespace = vars(value)
    else:
        module_name = (value if isinstance(value, type) else type(value)).__module__
        namespace = vars(sys.modules[module_name]) if module_name in sys.modules else {"__name__": module_name}
    package = str(namespace.get("__name__")).partition(".")[0]
    directories = PurePath(namespace.get("__file__") or "").parts
    return package not in _LIBRARY_PACKAGES and _LIBRARY_DIRECTORIES.isdisjoint(directories)


def _get_instance_attributes(value: Any) -> Mapping[str, Any]:
    if attrs.has(type(value)):
        return {field.name: getattr(value, field.name, None) for field in attrs.fields(type(value))}
    attributes: Mapping[str, Any] = getattr(value, "__dict__", {})
    return attributes


def _find_custom_parts(container: object) -> Iterator[object]:
    """Yield the user-defined functions and objects in ``container``, at any depth."""
    visited = {}  # Retains each object, so that its id is not reused.
    pending = [container]
    while pending:
        value = pending.pop()
        if id(value) in visited:
            continue
        visited[id(value)] = value
        if _is_custom(value):
            yield value
        pending += _list_members(value)


def _list_members(value: Any) -> list[object]:
    """List the objects in ``value`` that may be callables or hold them."""
    if isinstance(value, dict | list | tuple):
        if len(value) > _MAX_CONTAINER_LENGTH:
            return []
        return list(value.values() if isinstance(value, dict) else value)
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__self__]
    if isinstance(value, nn.Module):
        # The private attributes hold hooks and compiled wrappers, which a resumed run may change.
        return [*value.children(), *(member for name, member in vars(value).items() if not name.startswith("_"))]
    if type(value).__module__.partition(".")[0] == "shamisa":
        return list(_get_instance_attributes(value).values())
    return [inspect.getattr_static(value, "__wrapped__", None)] if callable(value) else []


def _find_custom_methods(cls: type) -> Iterator[FunctionType]:
    for base in filter(_is_custom, cls.__mro__):
        for _, member in sorted(vars(base).items()):
            method = member.fget if isinstance(member, property) else member
            method = method.__func__ if isinstance(method, staticmethod | classmethod) else method
            if not isinstance(method, FunctionType):
                continue
            function = inspect.unwrap(method)
            # The methods that attrs and dataclasses generate have the qualified name of their template.
            if isinstance(function, FunctionType) and function.__code__.co_qualname.startswith(base.__qualname__):
                yield function


def _find_names(code: CodeType, *operations: str) -> set[str]:
    """Return the operands of the given operations in ``code`` and in the functions that it defines."""
    names = {instruction.argval for instruction in dis.get_instructions(code) if instruction.opname in operations}
    nested_names = (_find_names(each, *operations) for each in code.co_consts if isinstance(each, CodeType))
    return names.union(*nested_names)


def _describe_bytecode(code: CodeType) -> list[object]:
    instructions = [each for each in dis.get_instructions(code) if each.opname not in _LAYOUT_OPERATIONS]
    description: list[object] = [code.co_varnames]
    for instruction in instructions:
        operand = instruction.argval
        if isinstance(operand, CodeType):
            operand = _describe_bytecode(operand)
        elif isinstance(operand, frozenset):  # Its order depends on the process's hash seed.
            operand = sorted(map(repr, operand))
        elif instruction.opcode in dis.hasjrel:  # The target's index, which the omitted operations do not shift.
            operand = sum(each.offset < operand for each in instructions)
        description.append((instruction.opname, operand))
    return description
