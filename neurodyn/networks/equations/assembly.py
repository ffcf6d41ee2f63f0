"""From a model's statements and parameters to its system."""

import math
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress

import numpy as np

from neurodyn.core import checks
from neurodyn.core.checks import Array, Values
from neurodyn.core.errors import InputError
from neurodyn.core.expressions import arrays
from neurodyn.core.expressions.arrays import Value, shape_of
from neurodyn.core.expressions.evaluation import evaluate
from neurodyn.core.expressions.lowering import lowered, reader_of
from neurodyn.core.expressions.sums import Sum, Workspace, of, working_in
from neurodyn.core.quantities import parse_quantity
from neurodyn.core.signals import Clock
from neurodyn.core.systems.real import Flow, Map
from neurodyn.core.wording import listed
from neurodyn.networks.equations import scope
from neurodyn.networks.equations.parameters import ParameterTable, value_of
from neurodyn.networks.equations.remembering import remembering
from neurodyn.networks.equations.statements import (
    FUNCTION,
    NEXT,
    QUANTITY,
    RATE,
    Statement,
    blaming,
    expression,
    statements_of,
)

MOST_STATES = 20_000


def _entry_names(name: str, shape: tuple[int, ...]) -> list[str]:
    """h1, h2, … for a vector, and x1_1, x1_2, … for a matrix."""
    joint = "_" if shape and name[-1].isdecimal() else ""
    return [name + joint + "_".join(str(i + 1) for i in place) for place in np.ndindex(shape)]


def _shapes(sizes: object, states: Sequence[str]) -> dict[str, tuple[int, ...]]:
    if not isinstance(sizes, Mapping | None):
        raise InputError("sizes", f"must be a table like {{h = 8}}, got {checks.shown(sizes)}.")
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(states, ())
    for name, size in (sizes or {}).items():
        sides = size if isinstance(size, list | tuple) and 1 <= len(size) <= 2 else [size]
        shapes[checks.choice("sizes", name, states)] = tuple(
            checks.count(f"sizes.{name}", side, 1, MOST_STATES) for side in sides
        )
    if (count := sum(map(math.prod, shapes.values()))) > MOST_STATES:
        raise InputError(
            "sizes", f"make {count:,} states, and the limit is {MOST_STATES:,}; use fewer."
        )
    return shapes


class Assembly:
    """Works out the lines in an order in which each needs only earlier ones."""

    def __init__(self, text: str, parameters: ParameterTable, sizes: object) -> None:
        self.statements = statements = statements_of(text)
        self.states = [one for one in statements.values() if one.kind in (RATE, NEXT)]
        self.is_flow = self.states[0].kind == RATE
        self.shapes = _shapes(sizes, [one.name for one in self.states])
        self.names = [n for name, shape in self.shapes.items() for n in _entry_names(name, shape)]
        self.groups: dict[str, Array] = {}
        values: dict[str, Value] = {name: value_of(value) for name, value in parameters.items()}
        for name in statements.keys() & values.keys():
            with blaming(statements[name].place):
                raise ValueError(f"defines {name}, which is also under `parameters`; remove one")
        self._add_states(values)
        self.quantities, self.used = scope.in_order(statements, [*values, "t", "pi"])
        self.unused = [name for name in parameters if name not in self.used]
        values = values if "pi" in statements else {"pi": Sum(math.pi)} | values
        self.scope = scope.Names(statements, values)

    def _add_states(self, values: dict[str, Value]) -> None:
        first = 0
        for name, shape in self.shapes.items():
            own = self.names[first : first + math.prod(shape)]
            if shape:
                if taken := [entry for entry in own if entry in values or entry in self.statements]:
                    raise InputError(
                        "sizes", f"makes the state {taken[0]}, whose name is taken; rename one."
                    )
                self.groups[name] = first + np.arange(len(own)).reshape(shape)
                values |= {entry: of(entry) for entry in own}
            values[name] = arrays.tidied(np.array(list(map(of, own))).reshape(shape))
            first += len(own)

    def _work_out(self, wanted: Container[str]) -> None:
        for one in self.quantities:
            if one.name in wanted and one.name not in self.scope.values:
                self.scope.values[one.name] = self.scope.value(one)

    def _constant(self, key: str, given: Values) -> Values:
        """With any text in it, other than a quantity such as "1ms", read as a formula."""
        if isinstance(given, Mapping):
            return {name: self._constant(f"{key}.{name}", item) for name, item in given.items()}
        if isinstance(given, list | tuple):
            return [self._constant(key, item) for item in given]
        if not isinstance(given, str):
            return given
        with suppress(ValueError):
            return parse_quantity(given)
        with blaming(f"= {checks.shown(given)}", key):
            tree = expression(given)
            self._work_out(mentioned := scope.reached(self.statements, tree))
            self.unused = [name for name in self.unused if name not in mentioned]
            if not arrays.is_constant(value := evaluate(tree, self.scope)):
                raise ValueError("changes with the state or with time; use only constants in it")
        return arrays.dense(value)[()]

    def _rates(self, one: Statement) -> list[Sum]:
        value, shape = self.scope.value(one), self.shapes[one.name]
        with blaming(one.place):
            if shape_of(value) != shape and math.prod(shape_of(value)) != 1:
                sides = shape_of(value)
                raise ValueError(
                    f"gives {checks.describe(sides)} for {one.name}, which has {checks.describe(shape)}; "
                    f"set sizes = {{ {one.name} = {list(sides) if len(sides) > 1 else sides[0]} }}, "
                    "or mend the line"
                )
            rates = arrays.sums_of(value).ravel().tolist()
            for rate in rates:
                rate.check()
        return list(rates * (math.prod(shape) // len(rates)))

    def _signals(self) -> dict[str, Sum]:
        """The states, and the quantities but for constant arrays and matrices between states."""
        signals = {name: of(name) for name in self.names}
        for name in (name for name, one in self.statements.items() if one.kind == QUANTITY):
            shape = shape_of(value := self.scope.values[name])
            if not shape or (
                not arrays.is_constant(value) and (len(shape) == 1 or shape in self.shapes.values())
            ):
                entries = zip(_entry_names(name, shape), arrays.sums_of(value).flat, strict=True)
                for entry, own in entries:
                    if shape and (entry in signals or entry in self.statements):
                        with blaming(self.statements[name].place):
                            raise ValueError(
                                f"makes the signal {entry}, whose name is taken; rename one"
                            )
                    signals[entry] = own
        return signals

    def _notes(self) -> list[str]:
        idle = [
            n for n, one in self.statements.items() if one.kind == FUNCTION and n not in self.used
        ]
        unused = [*self.unused, *idle]
        return [f"The equations do not use {listed(unused, 6)}."] if unused else []

    @np.errstate(all="ignore")  # what overflows is refused with its line
    def system(self, keys: dict[str, Values], angles: Sequence[str], period: Values) -> Flow | Map:
        """`keys` are the bounds, the start and the noise, as they were typed."""
        with working_in(Workspace(lambda: "".join(self.scope.lines[-1:]))), blaming("as a whole"):
            period = checks.optional_positive("period", self._constant("period", period))
            if "t" not in self.statements:
                self.scope.values.setdefault("t", of(Clock(period, counts=not self.is_flow)))
            self._work_out(self.statements)
            keys = {key: self._constant(key, value) for key, value in keys.items()}
            rates = [rate for one in self.states for rate in self._rates(one)]
            signals = self._signals()
            form, taps = lowered(rates, self.names, self.is_flow)
            reader = (
                reader_of(list(signals.values()), self.names)
                if len(signals) > len(rates) or (taps and not self.is_flow)
                else None
            )
        if self.is_flow and "floor" in form.activations:
            raise InputError(
                "equations",
                f"{form.origins[form.activations.index('floor')]} rounds a value that changes, which only a map "
                "can; list an angle under `angles`, or give a train of pulses as a parameter.",
            )
        keys |= {
            "names": self.names,
            "groups": self.groups,
            "angles": angles,
            "notes": self._notes(),
        }
        keys |= {"signals": tuple(signals), "reader": reader, "period": period}
        system: Flow | Map = (
            Flow(form, **keys).with_form(form, taps) if self.is_flow else Map(form, **keys)
        )
        system.check()
        return remembering(system, taps) if taps and isinstance(system, Map) else system
