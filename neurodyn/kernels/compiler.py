"""Compiler options and the disk cache, set once for every kernel."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import binding
from numba.core import event
from numpy.typing import NDArray
from platformdirs import user_cache_path

Array = NDArray[Any]
# In a kernel, int() leaves a narrow or unsigned integer as it is.
widen = cast(Callable[[object], int], np.int64)
F = TypeVar("F", bound=Callable[..., object])


def _lanes() -> int:
    """Doubles in a vector: four registers' worth with AVX-512.

    Narrower processors would run out of registers in the matrix product, which keeps four vectors of
    sums. Either width runs on any processor, and the tests choose one by NEURODYN_LANES.
    """
    usual = 32 if binding.get_host_cpu_features().get("avx512f") else 8
    return {"8": 8, "32": 32}.get(os.environ.get("NEURODYN_LANES", ""), usual)


LANES = _lanes()

# Kernels never allocate, so reference counting is off: it would cost an atomic operation for
# each array in each call. That option and the wrappers' are Numba's private ones, so
# tests/kernels/test_compiler.py checks that they still do what they did.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def _cache_folder() -> Path | None:
    """One folder per vector width and version of these sources, or none if it cannot be written.

    Numba looks only at the file that defines a kernel, so it would miss an edit to its callees,
    and under NUMBA_CPU_NAME it would take another processor's kernels for its own.
    """
    digest = hashlib.sha256()
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    base = os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("neurodyn")
    folder = Path(base, f"{digest.hexdigest()[:16]}x{LANES}")
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder if os.access(folder, os.W_OK) else None


CACHE = _cache_folder()


def kernel(function: F) -> F:
    """Compile a function that Python calls, and keep the result on disk."""
    users_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(CACHE)
    try:
        return cast(F, numba.njit(cache=CACHE is not None, **_OPTIONS)(function))
    finally:
        numba.config.CACHE_DIR = users_folder


def part(function: F) -> F:
    """Compile a function that only kernels call."""
    return cast(F, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inline(function: F) -> F:
    """Compile a small function into each of its callers."""
    return cast(F, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


@contextmanager
def on_compile(announce: Callable[[], None]) -> Iterator[None]:
    """Call `announce` whenever a function is compiled rather than read from the cache."""

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            announce()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
