"""Options declared once, as the fields of a dataclass, for all the commands that share them."""

from collections.abc import Callable
from dataclasses import is_dataclass
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, get_args, get_origin

from typer import Option


def option(*names: str, metavar: str | None = None, help: str, show_default: bool = False, **more: Any) -> Any:
    return Option(*names, metavar=metavar, help=help, show_default=show_default, **more)


def with_groups(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function as Typer needs it, with each dataclass argument spread into its `Annotated` fields."""
    own = signature(function).parameters
    groups = {name: with_groups(own[name].annotation) for name, each in own.items() if is_dataclass(each.annotation)}
    # Lists are optional, and Typer gives None for an empty one.
    lists = [name for name, each in own.items() if any(get_origin(x) is list for x in get_args(each.annotation))]
    flat: dict[str, Parameter] = {}
    for name, each in own.items():
        if name in groups:
            flat |= signature(groups[name]).parameters
        elif get_origin(each.annotation) is Annotated:
            flat[name] = each.replace(kind=Parameter.KEYWORD_ONLY, default=None if name in lists else each.default)

    def call(**given: Any) -> Any:
        built = {
            name: make(**{key: given.pop(key) for key in signature(make).parameters}) for name, make in groups.items()
        }
        return function(**built, **given | {name: given[name] or [] for name in lists})

    call.__name__, call.__doc__ = function.__name__, function.__doc__
    call.__annotations__ = {name: each.annotation for name, each in flat.items()}
    call.__signature__ = Signature(list(flat.values()))  # type: ignore[attr-defined]
    return call
