"""What the reference shows has its arguments, its result and an example. pytest runs the examples as doctests."""

import ast
import builtins
import doctest
import importlib
import inspect
import pkgutil
import re
import textwrap
from functools import cached_property
from pathlib import Path

import pytest

import covercast

PAGE = (Path(__file__).parents[2] / "docs/api.md").read_text("utf-8")
MODULES = ["", ".learners", ".plot", ".report", ".distributed", ".tabular", ".datasets"]
SECTIONS = ["Args", "Attributes", "Returns", "Raises", "Warns", "Examples"]
# Methods that may leave their example to their class.
SHOWN_BY_CLASS = re.compile(
    r"\.(Learner\.predict|SpreadModel\.predict|Method\.specification|DistributedForecaster\.\w+)$"
)
MOST_STATEMENTS = 6


def own_members(cls):
    """The public methods and properties that covercast defines on a class or its bases."""
    found = {}
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("covercast"):
            found |= {name: getattr(member, "__func__", member) for name, member in vars(base).items()}
    return {
        name: member
        for name, member in found.items()
        # scikit-learn adds its own `set_fit_request` and the like to each subclass, as other descriptors.
        if not name.startswith("_") and (inspect.isfunction(member) or isinstance(member, property | cached_property))
    }


def shown():
    """Each object on the page, by its dotted name."""
    found = {}
    for path, options in re.findall(r"^::: (\S+)\n((?: .*\n)*)", PAGE, re.M):
        target = pkgutil.resolve_name(path)
        if inspect.ismodule(target):
            found |= {f"{path}.{name}": getattr(target, name) for name in target.__all__}
            continue
        found[path] = target
        if inspect.isclass(target):
            members = own_members(target)
            if listed := re.search(r" members: (?:\[(.*)\]|false)", options):
                members = {name: members[name] for name in re.findall(r"\w+", listed[1] or "")}
            elif covercast.Method in target.__mro__[1:]:
                # It has no docstring on an engine, which hides it.
                assert members.pop("specification").__doc__ is None
            found |= {f"{path}.{name}": member for name, member in members.items()}
    return found


SHOWN = shown()
CALLABLES = [name for name, target in SHOWN.items() if callable(target)]
FUNCTIONS = [name for name in CALLABLES if not inspect.isclass(SHOWN[name])]


def sections(name):
    parts = re.split(r"^(\w+):\n", inspect.cleandoc(SHOWN[name].__doc__ or ""), flags=re.M)
    return {title: textwrap.dedent(text) for title, text in zip(parts[1::2], parts[2::2], strict=True)}


def entries(name, title):
    return re.findall(r"^([*\w]+): \S", sections(name).get(title, ""), re.M)


def parameters(target):
    function = target.__init__ if inspect.isclass(target) else target
    if not inspect.isfunction(function):
        return []
    stars = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    given = inspect.signature(function).parameters.values()
    return [stars.get(each.kind, "") + each.name for each in given if each.name not in ("self", "cls")]


def example(name):
    source = "".join(each.source for each in doctest.DocTestParser().get_examples(sections(name).get("Examples", "")))
    return ast.parse(source)


@pytest.mark.parametrize("module", MODULES)
def test_every_public_name_is_on_the_page(module):
    module = importlib.import_module(f"covercast{module}")
    public = [name for name in module.__all__ if not name.startswith("_")]
    assert [name for name in public if getattr(module, name) not in SHOWN.values()] == []


@pytest.mark.parametrize("name", SHOWN)
def test_a_summary_comes_first_and_sections_follow_in_order(name):
    assert (SHOWN[name].__doc__ or "").split("\n")[0].endswith(".")
    assert list(sections(name)) == [title for title in SECTIONS if title in sections(name)]


@pytest.mark.parametrize("name", CALLABLES)
def test_each_parameter_has_a_line_and_none_is_stale(name):
    target, described = SHOWN[name], entries(name, "Args")
    expected = parameters(target)
    if inspect.isclass(target) and not described:
        described = [each for each in entries(name, "Attributes") if each in expected or not hasattr(target, each)]
    assert sorted(described) == sorted(expected)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_result_is_described(name):
    assert ("Returns" in sections(name)) == (inspect.signature(SHOWN[name]).return_annotation is not None)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_errors_that_the_body_raises_are_listed(name):
    raised = set(re.findall(r"raise (\w+)\(", inspect.getsource(SHOWN[name])))
    assert raised <= set(entries(name, "Raises"))


@pytest.mark.parametrize("name", CALLABLES)
def test_there_is_a_short_example(name):
    if SHOWN_BY_CLASS.search(name):
        owner, _, method = name.rpartition(".")
        assert re.search(rf"\b{method}\(", ast.unparse(example(owner)))
    else:
        assert 2 <= len(example(name).body) <= MOST_STATEMENTS


@pytest.mark.parametrize("name", CALLABLES)
def test_an_example_imports_all_that_it_uses(name):
    """A doctest also sees its module's globals, which a reader who pastes it does not have."""
    used, bound = set(), set(dir(builtins))
    for node in ast.walk(example(name)):
        if isinstance(node, ast.Name):
            (used if isinstance(node.ctx, ast.Load) else bound).add(node.id)
        elif isinstance(node, ast.alias):
            bound.add(node.asname or node.name)
        elif isinstance(node, ast.ClassDef):
            bound.add(node.name)
        elif isinstance(node, ast.arg):
            bound.add(node.arg)
    assert used - bound == set()
