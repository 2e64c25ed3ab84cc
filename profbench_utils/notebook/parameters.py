"""A notebook's parameters, checked: papermill itself only warns about a misspelt name and never checks a type."""

import ast
import difflib
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, get_origin

from pydantic import TypeAdapter, ValidationError

from profbench_utils.errors import InputError

_INJECTED = "# Parameters\n"  # how papermill's cell begins
Assignment = ast.Assign | ast.AnnAssign


def assignments(cell: str) -> dict[str, Assignment]:
    """The statements of a cell that set one name."""
    found: dict[str, Assignment] = {}
    with suppress(SyntaxError):
        for node in ast.parse(cell).body:
            if isinstance(node, ast.Assign | ast.AnnAssign):
                target = node.targets[0] if isinstance(node, ast.Assign) else node.target
                if isinstance(target, ast.Name) and node.value:
                    found[target.id] = node
    return found


def parameters(namespace: dict[str, Any]) -> SimpleNamespace:
    """Check a notebook's `globals()` against its parameters cell, which is the one that sets `study` to a text.

    A parameter has the type that it is annotated with there, or else that of its default. None stays allowed
    where it is the default.
    """
    declared: dict[str, Assignment] = {}
    injected: dict[str, Assignment] = {}
    for cell in namespace["In"]:  # every cell that the kernel has run
        found = assignments(cell)
        if declared and cell.startswith(_INJECTED):
            injected |= found
        elif "study" in found and isinstance(found["study"].value, ast.Constant):
            declared = found
    if not declared:
        raise InputError('Run the parameters cell first. It has to set study, as in study = "paper".')
    for name in sorted(injected.keys() - declared.keys()):
        near = difflib.get_close_matches(name, list(declared), 1)
        hint = f"Did you mean {near[0]}?" if near else f"It takes: {', '.join(declared)}."
        raise InputError(f"This notebook has no parameter {name}. {hint}")
    checked = {name: _checked(name, namespace[name], _kind(node, namespace)) for name, node in declared.items()}
    namespace.update(checked)
    return SimpleNamespace(**checked)


def _kind(node: Assignment, namespace: dict[str, Any]) -> Any:
    assert node.value is not None
    try:
        default = ast.literal_eval(node.value)
    except ValueError:
        default = None
    if isinstance(node, ast.AnnAssign):
        kind = eval(ast.unparse(node.annotation), namespace)  # the notebook's own code, which has just run
        return kind | None if default is None else kind
    if isinstance(default, list) and len({type(item) for item in default}) == 1:
        return list[type(default[0])]  # type: ignore[misc]
    return Any if default is None else type(default)


def _checked(name: str, value: Any, kind: Any) -> Any:
    if kind is list or get_origin(kind) is list:
        value = _as_list(value)
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        problem = error.errors()[0]
        hint = " papermill's -r passes a value as text." if problem["type"] == "string_type" else ""
        raise InputError(f"Parameter {name}: {problem['msg']}, not {problem['input']!r}.{hint}") from None


def _as_list(value: Any) -> Any:
    """`-p judges a,b` and `-p budgets [40,80]` arrive as text, and `-p budgets 160` as a number."""
    if isinstance(value, str):
        items = value[1:-1] if value.startswith("[") and value.endswith("]") else value
        return [item.strip().strip("\"'") for item in items.split(",") if item.strip()]
    if isinstance(value, list | tuple):
        return value
    return [] if value is None else [value]
