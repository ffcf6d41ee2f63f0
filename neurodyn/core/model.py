"""The two interfaces that analyses rely on: a `Model`, and the `System` that it gives."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Self, TypedDict

import numpy as np

from neurodyn.core.checks import Array, Names
from neurodyn.core.errors import InputError
from neurodyn.core.parameters import finished
from neurodyn.core.results import Result
from neurodyn.core.signals import Times


class Identity(TypedDict, total=False):
    name: str  # for tables and legends
    memory: str  # stored, negated, mixture or other


class Model:
    """A frozen description in the user's terms. Every analysis starts from its `system()`."""

    def system(self) -> "System":
        raise NotImplementedError

    def replace(self, **changes: object) -> Self:
        """A copy with some values changed."""
        if changes and isinstance(self, Result):
            raise finished(next(iter(changes)))
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]

    def identify(self, states: Array) -> Identity:
        """What the model calls the attractor that has these states, if anything."""
        return {}

    def measurements(self, times: Array, signals: Callable[[], Array]) -> dict[str, float]:
        """The figures that the model itself asks of a run, whose `signals` have a row for each time."""
        return {}

    def watching(self, signals: Sequence[str]) -> "System":
        """Its system with a further state for each of these signals, whose rule's value is that signal."""
        raise InputError(
            "", f"{signals[0]} is no state, and only equations can watch other signals."
        )

    @property
    def origin(self) -> "Model":
        """The model that this one was built from, as a board is from a network; or else itself."""
        return self

    def _keep(self, **checked: object) -> None:
        """For `__post_init__`: replace what was typed by its checked value."""
        for key, value in checked.items():
            object.__setattr__(self, key, value)


class System(Model):
    """States and the rule that moves them. It is its own model."""

    groups: Mapping[str, Array] = MappingProxyType({})  # the places of each vector state's entries

    def system(self) -> Self:
        return self

    @property
    def size(self) -> int:
        raise NotImplementedError

    @property
    def names(self) -> Names:
        """Of the states."""
        raise NotImplementedError

    @property
    def signals(self) -> Names:
        """The names of what `read` gives."""
        return self.names

    @property
    def hidden(self) -> int:
        """How many last states a start may leave out."""
        return 0

    @property
    def given_names(self) -> Names:
        """The states that a start gives."""
        return self.names[: self.size - self.hidden]

    @property
    def time_unit(self) -> str:
        return "steps"

    @property
    def state_unit(self) -> str:
        return ""

    @property
    def until(self) -> float | None:
        """The end of its own run, if it states one."""
        return None

    @property
    def notes(self) -> Sequence[str]:
        """Sentences for the findings of any analysis of it."""
        return ()

    def usual_start(self) -> Array:
        return np.zeros(self.size)

    def completed(self, starts: Array) -> Array:
        """Starts with their hidden states added."""
        return starts

    def read(
        self, times: Times, states: Array, history: Callable[[Array], Array] | None = None
    ) -> Array:
        """The signals at these times and states, a column each. A delayed one needs the `history`."""
        return states

    def energy_of(self, states: Array) -> Array | None:
        """For each row, if the system has an energy."""
        return None
