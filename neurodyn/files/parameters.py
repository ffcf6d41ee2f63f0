"""Files that hold the parameters of equations."""

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Unpack

from neurodyn.core.checks import Matrix
from neurodyn.core.errors import InputError
from neurodyn.core.tables.edge_ends import named_ends
from neurodyn.core.tables.labelled import Labelled
from neurodyn.core.tables.layout import EDGE_KEYS, Layout
from neurodyn.core.tables.reading import record_findings
from neurodyn.core.wording import counted, listed
from neurodyn.files.binary import BINARY_SUFFIXES, read_variables
from neurodyn.files.graphs import GRAPH_SUFFIXES
from neurodyn.files.patterns import picture_in
from neurodyn.files.sheets import read_cells
from neurodyn.files.tables import EDGE_SUFFIXES, read_table, read_weights


def names_a_file(value: object) -> bool:
    """Other text is a quantity or a formula."""
    if isinstance(value, Mapping):
        return "file" in value and "kind" not in value
    return isinstance(value, PathLike) or (
        isinstance(value, str) and bool(re.search(r"\D\.[A-Za-z]\w*$|\.[A-Za-z]{3,}$", value))
    )


def read_parameter(path: Path, *, units: bool = False, **keys: Unpack[Layout]) -> Labelled:
    """A table, a graph's weights, or a picture as a matrix of ±1. Several drawings are a row each."""
    is_graph = path.suffix.lower() in (*GRAPH_SUFFIXES, *EDGE_SUFFIXES)
    if is_graph or any(key in keys for key in EDGE_KEYS) or keys.get("direction") == "forward":
        return read_weights(path, units=units, **keys)
    if not keys and (drawn := picture_in(path)):
        return Labelled(
            drawn.values.reshape(drawn.shape or -1) if len(drawn.values) == 1 else drawn.values
        )
    if path.suffix.lower() not in BINARY_SUFFIXES and "direction" not in keys:
        first = (row for _, row in read_cells(path, keys).rows[:3])
        if any(map(named_ends, first)):
            return read_weights(path, units=units, **keys)
    return read_table(path, units=units, **keys)


def read_arrays(path: Path) -> dict[str, Matrix]:
    """Every array in a .npz or .mat file, under its name with _ for each dot."""
    if path.suffix.lower() not in (".npz", ".mat"):
        raise InputError(
            "file",
            f"= {path.name!r} must be a .npz or .mat file; give any other under a name of its own.",
        )
    arrays, others = read_variables(path)
    if not arrays or "" in arrays:
        raise InputError(
            "file", f"= {path.name!r} has no named arrays; give it under a name of its own."
        )
    left_out = (
        f" Left out, as they are no arrays of numbers: {listed(others, 6)}." if others else ""
    )
    record_findings(
        f"Read {counted(len(arrays), 'array')} from {path}: {listed(arrays, 8)}.{left_out}"
    )
    return {re.sub(r"\W", "_", name): array for name, array in arrays.items()}
