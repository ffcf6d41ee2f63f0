"""A study's results as a labelled dataset, with what is needed to make them again."""

import re
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from neurodyn import __version__

if TYPE_CHECKING:
    from xarray import Dataset

FORMAT = 1


def provenance(seed: int, scenario: str) -> dict[str, str | int]:
    versions = {name: version(name) for name in ("numpy", "scipy", "numba")}
    return {
        "format": FORMAT,
        "neurodyn": __version__,
        **versions,
        "seed": str(seed),
        "scenario": scenario,
    }


def write_netcdf(dataset: "Dataset", path: Path) -> None:
    """NetCDF takes fewer characters in a name than a key has, so each keeps its key as `long_name`."""
    names: dict[str, str] = {}
    taken = set(map(str, dataset.variables))
    for key in map(str, dataset.variables):
        stem = re.sub(r"[^A-Za-z0-9_]+", "_", key).strip("_") or "value"
        tries = (f"{stem}_{k}" if k > 1 else stem for k in count(1))
        names[key] = next(name for name in tries if name == key or name not in taken)
        taken.add(names[key])
    renamed = dataset.rename(names).copy()
    for key, name in names.items():
        values = renamed[name].values
        if values.dtype.kind in "iu" and np.any(values != values.astype(np.int32)):
            # Classic NetCDF has no wider integer, and a float holds 53 bits.
            renamed[name] = renamed[name].astype(float if np.abs(values).max() <= 2**53 else str)
        renamed[name].attrs["long_name"] = key
    renamed.to_netcdf(path, engine="scipy")
