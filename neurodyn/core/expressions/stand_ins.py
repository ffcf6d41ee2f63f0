"""A copy of a user's function that can be traced, and that cannot disturb what the original holds.

A rule often fills an array from `np.zeros`, or calls `math.exp`. Those take only numbers, so the
copy finds tracing versions under the same names. Whatever else it can reach is copied or made
read-only, so that a rule that keeps state gives itself away.
"""

import builtins
import dis
import random
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from types import BuiltinMethodType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import cast

import numpy as np

_LIBRARIES = ("numpy", "scipy", "neurodyn", "builtins", "pandas", "numba")
_FICKLE = ("random", "numpy.random", "time", "datetime", "secrets")
_STATEFUL = (np.random.Generator, np.random.RandomState, random.Random, Iterator)
KEEPS_STATE = "it keeps state from one call to the next"
WRITES = "it writes to an array that outlives the call, and so keeps state"


class Untraceable(BaseException):
    """Says why. It is no Exception, so that a rule's own `except` cannot swallow it."""


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)


def _refuse(reason: str, *_: object, **__: object) -> None:
    raise Untraceable(reason)


def _members(container: object) -> list[int]:
    entries = [*container, *container.values()] if isinstance(container, dict) else container
    return list(map(id, entries))  # type: ignore[call-overload]


class StandIns:
    """`replaced` gives the tracing version of a function by its `id`."""

    def __init__(
        self, replaced: Mapping[int, object], of_sparse: Callable[[object], object]
    ) -> None:
        self.replaced, self.of_sparse = replaced, of_sparse
        self.made: dict[int, tuple[object, object]] = {}  # with the original, which keeps its id
        self.catches = False  # whether some function has an `except`
        self.watched: list[tuple[Callable[[], object], list[int]]] = []

    def changed(self) -> bool:
        return any(_members(read()) != before for read, before in self.watched)

    def _watch(self, read: Callable[[], object]) -> None:
        self.watched.append((read, _members(read())))

    def __call__(self, value: object) -> object:
        if id(value) in self.replaced:
            return self.replaced[id(value)]
        if value is None or isinstance(value, int | float | str | np.generic):
            return value
        if id(value) not in self.made:
            self.made[id(value)] = value, value  # for one that contains itself
            self.made[id(value)] = value, self._copy(value)
        return self.made[id(value)][1]

    def function(self, function: Callable[..., object]) -> Callable[..., object]:
        return cast(Callable[..., object], self(function))

    def _copy(self, value: object) -> object:
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, MethodType):
            return partial(self.function(value.__func__), self(value.__self__))
        if isinstance(value, partial):
            keywords = {key: self(item) for key, item in value.keywords.items()}
            return partial(self.function(value.func), *map(self, value.args), **keywords)
        if isinstance(value, np.ndarray):
            (view := value.view()).setflags(write=False)
            return view
        if type(value) in (list, tuple, set, dict, deque):
            return self._container(value)
        owner = value.__self__ if isinstance(value, BuiltinMethodType) else value
        if isinstance(owner, _STATEFUL) or getattr(owner, "__name__", "") in _FICKLE:
            return _guard(partial(_refuse, "it reads a random number, a clock or an iterator"))
        if isinstance(value, BuiltinMethodType) and type(owner) in (list, set, dict, deque):
            return getattr(self(owner), value.__name__)
        module = type(value).__module__
        if module.startswith("scipy.sparse"):
            return self.of_sparse(value)
        is_own = module.partition(".")[0] not in _LIBRARIES and not isinstance(value, type)
        return self._guarded(value) if is_own or isinstance(value, ModuleType) else value

    def _container(self, value: object) -> object:
        copy: object
        if isinstance(value, dict):
            copy = {key: self(item) for key, item in value.items()}
        else:
            copy = type(value)(map(self, value))  # type: ignore[call-arg, call-overload]
        self._watch(lambda: copy)
        return copy

    def _guarded(self, value: object) -> object:
        def attribute(name: str) -> object:
            return self(getattr(value, name))

        return _guard(attribute)

    def _function(self, function: FunctionType) -> object:
        if str(function.__globals__.get("__name__")).partition(".")[0] in _LIBRARIES:
            return function
        known, code = vars(builtins) | function.__globals__, function.__code__
        steps = [instruction.opname for instruction in dis.get_instructions(code)]
        self.catches |= steps.count("PUSH_EXC_INFO") > steps.count("WITH_EXCEPT_START")
        names: dict[str, object] = {"__builtins__": builtins}
        cells = tuple(CellType() for _ in function.__closure__ or ())
        copy = FunctionType(code, names, function.__name__, None, cells)
        self.made[id(function)] = function, copy
        names |= {name: self(known[name]) for name in _names_in(code) if name in known}
        for cell, own in zip(cells, function.__closure__ or (), strict=True):
            cell.cell_contents = self(own.cell_contents)
        copy.__defaults__ = tuple(map(self, function.__defaults__ or ()))
        copy.__kwdefaults__ = {k: self(item) for k, item in (function.__kwdefaults__ or {}).items()}
        vars(copy).update({key: self(item) for key, item in vars(function).items()})
        self._watch(lambda: [*names.values(), *vars(copy).values()])
        self._watch(lambda: [cell.cell_contents for cell in cells])
        return copy


def _guard(attribute: Callable[[str], object]) -> object:
    """An object whose attributes come from that function, and cannot be set."""

    def passed_on(name: str) -> Callable[..., object]:
        return lambda _, *given, **keys: attribute(name)(*given, **keys)  # type: ignore[operator]

    specials = ("__call__", "__getitem__", "__iter__", "__next__", "__len__")
    members: dict[str, object] = {name: passed_on(name) for name in specials}
    members["__getattr__"] = lambda _, name: attribute(name)
    members["__setattr__"] = members["__setitem__"] = partial(_refuse, KEEPS_STATE)
    return type("Guarded", (), members)()
