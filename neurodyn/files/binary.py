"""Matrices saved by NumPy, SciPy and MATLAB. Nothing is ever unpickled."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from neurodyn.core.errors import InputError
from neurodyn.core.resources import require_memory
from neurodyn.files.text import require_file

BINARY_SUFFIXES = (".npy", ".npz", ".mat", ".mtx")
MOST_BYTES = 8_000_000_000
_MOST_SIDE = 100_000_000


def _only(path: Path, arrays: dict[str, Any]) -> Any:
    if len(arrays) != 1:
        held = f"the arrays {', '.join(arrays)}" if arrays else "no array"
        raise InputError("", f"{path} holds {held}; save the one to use in a file of its own.")
    return next(iter(arrays.values()))


def _room(path: Path, size: float) -> None:
    require_memory(3.0 * size, "", f"Reading {path}", "save a smaller or a sparse matrix")


def _load(path: Path) -> Any:
    from scipy import io

    suffix = path.suffix.lower()
    if suffix == ".npy":
        _room(path, path.stat().st_size)
        return np.array(np.load(path, mmap_mode="r", allow_pickle=False))
    if suffix == ".mtx":
        _room(path, 16 * io.mminfo(path)[2])
        return io.mmread(path)
    if suffix == ".mat":
        listing = io.whosmat(path)
        _room(
            path, sum(8.0 * np.prod(shape, dtype=float) for _, shape, k in listing if k != "sparse")
        )
        return _only(path, {k: v for k, v in io.loadmat(path).items() if not k.startswith("__")})
    with zipfile.ZipFile(path) as archive:
        _room(path, sum(entry.file_size for entry in archive.infolist()))
    with np.load(path, allow_pickle=False) as bundle:
        if {"format", "shape", "data"} <= set(bundle.files):
            return sparse.load_npz(path)
        return _only(path, dict(bundle))


def read_binary(path: Path) -> Any:
    require_file(path, MOST_BYTES)
    try:
        matrix = _load(path)
        if sparse.issparse(matrix):
            if max(matrix.shape) > _MOST_SIDE:
                raise InputError("", f"{path} has over {_MOST_SIDE:,} rows or columns.")
            if hasattr(matrix, "check_format"):
                matrix.check_format(full_check=True)
    except InputError:
        raise
    except Exception as error:  # each format's reader has errors of its own for a damaged file
        raise InputError(
            "",
            f"{path} cannot be read as a {path.suffix} file of numbers ({error}); save it again.",
        ) from None
    return matrix
