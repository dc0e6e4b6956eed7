"""Open pickled functions that another version of Python compiled, whose bytecode would crash this one."""

import dis
import importlib
import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from covercast.errors import StateError

# Every function starts with one of these, and each version of Python numbers them anew.
_OPENINGS = {dis.opmap[name] for name in ("RESUME", "MAKE_CELL", "COPY_FREE_VARS", "RETURN_GENERATOR")}
# Where the arguments of `CodeType` have these.
_BYTECODE, _QUALNAME, _LINE, _FREE_NAMES = 6, 12, 13, 16
# Functions that earlier releases pickled from a module that no longer has them.
_MOVED = {("covercast.learners.ml", "_through_polars.<locals>.compute"): "covercast.learners.ml_frames"}


class ForeignCode(NamedTuple):
    """What it takes to find a function in its source."""

    qualname: str
    line: int
    free_names: tuple[str, ...]


def make_code(*fields: Any) -> CodeType | ForeignCode:
    """In place of `CodeType`."""
    if fields[_BYTECODE][0] in _OPENINGS:
        return CodeType(*fields)
    return ForeignCode(fields[_QUALNAME], fields[_LINE], fields[_FREE_NAMES])


def make_function(code: CodeType | ForeignCode, scope: dict[str, Any], *others: Any) -> FunctionType:
    """In place of cloudpickle's own. Foreign code is compiled again from the module that it came from."""
    if isinstance(code, ForeignCode):
        module = scope.get("__name__", "__main__")
        code, names = _compiled_again(code, _MOVED.get((module, code.qualname), module))
        scope.update(names | scope)
    return FunctionType(code, scope, *others)


def _compiled_again(code: ForeignCode, name: str) -> tuple[CodeType, dict[str, Any]]:
    try:
        module = importlib.import_module(name)
        everything = list(_nested(compile(inspect.getsource(module), inspect.getfile(module), "exec")))
    except ImportError, OSError, TypeError:
        everything = []
    alike = [each for each in everything if (each.co_qualname, each.co_freevars) == (code.qualname, code.free_names)]
    # Lambdas share their name.
    found = [each for each in alike if each.co_firstlineno == code.line or len(alike) == 1]
    if len(found) != 1:
        raise StateError(
            f"The model holds the function {code.qualname} of {name}, as another version of Python compiled it. Load it"
            " in a program that defines that function, or fit again."
        )
    return found[0], vars(module)


def _nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested(constant)
