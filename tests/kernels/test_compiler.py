"""The kernels lean on options that Numba does not promise. These fail first if one changes."""

import os
import subprocess
import sys

import numba
import numpy as np
import pytest

from neurodyn.kernels import compiler

CHANGED = f"Numba {numba.__version__} changed a private option; see kernels/compiler.py"


def first(values):
    return values[0]


def code_of(function):
    return "".join(function.inspect_llvm().values())


@pytest.fixture(scope="module")
def compiled():
    """A caller with the kernels' options, and the two kinds of function that it calls."""
    part, inline = compiler.part(first), compiler.inline(first)

    @numba.njit(**compiler._OPTIONS)
    def caller(values):
        return part(values[1:]) + inline(values[2:])

    try:
        assert caller(np.arange(3.0)) == 3
    except (KeyError, numba.core.errors.NumbaError) as error:
        pytest.fail(f"{CHANGED}: {error}")
    return caller, part, inline


def test_kernels_count_no_references(compiled):
    assert "NRT_incref" not in code_of(compiled[0]), CHANGED
    assert "NRT_" in code_of(plain := _compiled_plainly()), "this test no longer sees references"
    assert plain(np.ones(2)).shape == (1,)


def _compiled_plainly():
    function = numba.njit(lambda values: values[1:])
    function(np.ones(2))
    return function


def test_a_kernel_that_would_allocate_is_refused():
    with pytest.raises(Exception, match="NRT"):
        numba.njit(**compiler._OPTIONS)(lambda n: np.zeros(n).sum())(3)


def test_only_kernels_get_a_wrapper_and_none_gets_one_for_c(compiled):
    caller, part, inline = map(code_of, compiled)
    assert "cpython" in caller, CHANGED
    assert "cpython" not in part + inline, CHANGED
    assert "cfunc" not in caller + part + inline, CHANGED
    assert "alwaysinline" in inline, CHANGED


def test_the_cache_goes_to_the_folder_of_these_sources_and_this_width():
    from neurodyn.kernels.automata.cues import take_signs

    assert take_signs.stats.cache_path.startswith(str(compiler.CACHE)), CHANGED
    assert compiler.CACHE.name.endswith(f"x{compiler.LANES}")


@pytest.mark.parametrize("lanes", ["8", "32"])
def test_either_width_can_be_chosen(lanes, tmp_path):
    script = "from neurodyn.kernels.compiler import LANES; print(LANES)"
    settings = os.environ | {"NEURODYN_LANES": lanes, "NUMBA_CACHE_DIR": str(tmp_path)}
    assert (
        subprocess.check_output([sys.executable, "-c", script], env=settings, text=True).strip()
        == lanes
    )
