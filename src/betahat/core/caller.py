"""The function or command that the user called, so that messages offer only what it has."""

import ast
import string
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class _Caller:
    keywords: Collection[str] | None = None  # of the outermost function; None if unknown
    flags: Mapping[str, str] | None = None  # of the command, by keyword; None in Python
    arguments: tuple[object, ...] = ()

    def has(self, name: str) -> bool:
        is_flag = self.flags is None or name in self.flags
        return is_flag and (self.keywords is None or name in self.keywords)


_NOBODY = _Caller()
_caller: ContextVar[_Caller] = ContextVar("caller", default=_NOBODY)


@contextmanager
def _called(caller: _Caller) -> Iterator[None]:
    token = _caller.set(caller)
    try:
        yield
    finally:
        _caller.reset(token)


def in_command(
    flags: Mapping[str, str], arguments: Iterable[object] = ()
) -> AbstractContextManager[None]:
    """Around a command, with its flags by keyword, as in {"n_jobs": "--n-jobs"}."""
    return _called(_Caller(None, flags, tuple(arguments)))


def in_function(
    keywords: Collection[str], arguments: Iterable[object]
) -> AbstractContextManager[None]:
    """Around a public function. One that another calls is not what the user called."""
    outer = _caller.get()
    if outer.keywords is not None:
        return _called(outer)
    return _called(_Caller(keywords, outer.flags, (*outer.arguments, *arguments)))


def mentioned() -> tuple[str, ...]:
    """The texts among the call's arguments, such as its formula and the names of columns."""
    texts = []
    for argument in _caller.get().arguments:
        items = argument if isinstance(argument, list | tuple) else [argument]
        texts += [item for item in items if isinstance(item, str)]
    return tuple(texts)


def is_command() -> bool:
    return _caller.get().flags is not None


def has_option(name: str) -> bool:
    return _caller.get().has(name)


def has_flag(name: str) -> bool:
    """Whether the command has it, whichever function is at work."""
    return name in (_caller.get().flags or ())


def option(name: str, value: object = None) -> str:
    """As the user writes it: `errors='HC3'` in Python, and `--errors HC3` to a command."""
    flags = _caller.get().flags
    if flags is None or name not in flags:
        return f"{name}=" if value is None else f"{name}={value!r}"
    return flags[name] if value is None or isinstance(value, bool) else f"{flags[name]} {value}"


def advice(*cures: str) -> str:
    """The first cure whose options the caller has, or "" if there is none.

    A cure is a fixed template, never the user's text: "Name the units with {unit}." or
    "Use {errors:'HC3'}.", with a value as Python writes it.
    """
    for cure in cures:
        pieces = list(string.Formatter().parse(cure))
        if all(name is None or has_option(name) for _, name, _, _ in pieces):
            return "".join(text + _field(name, value) for text, name, value, _ in pieces)
    return ""


def _field(name: str | None, value: str | None) -> str:
    if name is None:
        return ""
    return option(name, ast.literal_eval(value) if value else None)
