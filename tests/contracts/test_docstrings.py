"""`help()` has something to say on everything that a user can reach."""

import functools
import inspect

import pytest
from contracts.test_results import RESULTS, made

import betahat as bh
import betahat.sklearn

ROUTINES = (property, functools.cached_property, classmethod, staticmethod)


def has_docstring(thing):
    # A dataclass without one is given its signature.
    text = thing.__doc__ or ""
    return bool(text.strip()) and not text.startswith(f"{getattr(thing, '__name__', '')}(")


def undocumented(cls):
    """An override may rely on the docstring that it inherits, as `help()` does."""
    missing = [] if has_docstring(cls) else [f"{cls.__module__}.{cls.__name__}"]
    for name in dir(cls):
        owners = [base for base in cls.__mro__ if name in vars(base)]
        if name.startswith("_") or not owners[0].__module__.startswith("betahat"):
            continue
        member = vars(owners[0])[name]
        is_routine = inspect.isfunction(member) or isinstance(member, ROUTINES)
        if is_routine and not any(has_docstring(vars(base)[name]) for base in owners):
            missing.append(f"{owners[-1].__module__}.{owners[-1].__name__}.{name}")
    return missing


@pytest.mark.parametrize("module", [bh, betahat.sklearn], ids=lambda module: module.__name__)
def test_public_names_have_docstrings(module):
    things = {name: getattr(module, name) for name in module.__all__}
    assert [name for name, thing in things.items() if not has_docstring(thing)] == []
    classes = filter(inspect.isclass, things.values())
    assert [name for cls in classes for name in undocumented(cls)] == []


@pytest.mark.parametrize("name", RESULTS)
def test_results_and_their_members_have_docstrings(name):
    assert undocumented(type(made(name))) == []
