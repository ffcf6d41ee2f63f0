"""Matrices saved by NumPy, SciPy and MATLAB. Nothing is ever unpickled."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import sparse

from neurodyn.core import checks
from neurodyn.core.checks import Matrix
from neurodyn.core.errors import InputError
from neurodyn.core.resources import require_memory
from neurodyn.core.wording import listed
from neurodyn.files.text import require_file

BINARY_SUFFIXES = (".npy", ".npz", ".mat", ".mtx")
MOST_BYTES = 8_000_000_000
_MOST_SIDE = 100_000_000


def _room(path: Path, size: float) -> None:
    require_memory(3.0 * size, "", f"Reading {path}", "save a smaller or a sparse matrix")


def _matrix_market(path: Path) -> Matrix:
    """SciPy's reader takes a value up to its first odd character, so NumPy's checks them first."""
    from scipy.io import mminfo, mmread

    _room(path, 2 * path.stat().st_size)
    content = path.read_bytes()
    banner = content.partition(b"\n")[0].lower()
    top = re.match(rb"(?:[ \t\r]*(?:%.*)?\n)*.*\n?", content)
    assert top
    body = content[top.end() :].translate(bytes.maketrans(b"Dd", b"ee"))  # Fortran's exponents
    _, _, entries, form, field, _ = mminfo(io.BytesIO(top[0]))
    _room(path, 16 * entries)
    with warnings.catch_warnings(action="ignore"):
        numbers = np.loadtxt(io.BytesIO(body), comments="%", ndmin=2)
    places = 2 * (form == "coordinate")
    wanted = places + {"pattern": 0, "complex": 2}.get(field, 1)
    if numbers.size and (numbers.shape[1] != wanted or np.any(numbers[:, :places] % 1)):
        raise ValueError(f"its lines are not those of a {form} {field} matrix")
    head = banner.replace(b"integer", b"real").replace(b"matrixmarket", b"MatrixMarket")
    return mmread(io.BytesIO(head + top[0][len(banner) :] + body))


def _variables(name: str, value: object) -> Iterator[tuple[str, object]]:
    """A MATLAB variable, or the fields of a struct by dotted names."""
    if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _variables(f"{name}.{field}", value[field].item())
    else:
        yield name, value


def _load(path: Path) -> dict[str, object]:
    suffix = path.suffix.lower()
    if suffix == ".npy":
        _room(path, path.stat().st_size)
        return {"": np.array(np.load(path, mmap_mode="r", allow_pickle=False))}
    if suffix == ".mtx":
        return {"": _matrix_market(path)}
    if suffix == ".mat":
        from scipy.io.matlab import loadmat, matfile_version, whosmat

        if matfile_version(path)[0] == 2:
            raise InputError("", f"{path} is in MATLAB's format 7.3; save it with -v7.")
        sizes = (np.prod(shape, dtype=float) for _, shape, k in whosmat(path) if k != "sparse")
        _room(path, 8.0 * sum(sizes))
        own = (item for item in loadmat(path).items() if not item[0].startswith("__"))
        return dict(field for item in own for field in _variables(*item))
    with zipfile.ZipFile(path) as archive:
        _room(path, sum(entry.file_size for entry in archive.infolist()))
    with np.load(path, allow_pickle=False) as bundle:
        if {"format", "shape", "data"} <= set(bundle.files):
            return {"": sparse.load_npz(path)}
        return dict(bundle)


def _chosen(path: Path, arrays: dict[str, Matrix], variable: str | None, square: bool) -> str:
    if not arrays:
        raise InputError("", f"{path} holds no array of real numbers; save one in it.")
    if variable is not None:
        if "" in arrays:
            raise InputError("variable", f"has no meaning for {path.name}; remove it.")
        return checks.choice("variable", variable, arrays)
    names = list(arrays)
    if square:
        shapes = {name: array.shape for name, array in arrays.items() if array.ndim == 2}
        names = [name for name, (m, n) in shapes.items() if m == n > 1] or names
    if len(names) > 1:
        raise InputError(
            "",
            f'{path} holds the arrays {listed(names)}; choose one, as in variable = "{names[0]}".',
        )
    return names[0]


def read_variables(path: Path) -> tuple[dict[str, Matrix], list[str]]:
    """The arrays of real numbers by name, and the names of the file's other variables."""
    require_file(path, MOST_BYTES)
    try:
        variables = _load(path)
        arrays = {
            name: value
            for name, value in variables.items()
            if isinstance(value, np.ndarray | sparse.sparray | sparse.spmatrix)
            and value.dtype.kind in "biuf"
        }
        for matrix in filter(sparse.issparse, arrays.values()):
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
    return arrays, [name for name in variables if name not in arrays]


def read_binary(path: Path, variable: str | None, square: bool) -> tuple[Matrix, str, list[str]]:
    """The array, its name, and the names of the file's other variables.

    It is the only array of numbers or, if a `square` one is wanted, the only one of those.
    """
    arrays, others = read_variables(path)
    name = _chosen(path, arrays, variable, square)
    return arrays[name], name, [other for other in (*arrays, *others) if other != name]
