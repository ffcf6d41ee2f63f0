"""Rearranged forms against the originals' own values, for blocks of every structure."""

import numpy as np
import pytest
from scipy import sparse

import neurodyn as nd
from neurodyn.core.forms.affine import Affine
from neurodyn.core.forms.blocks import to_dense
from neurodyn.core.forms.form import Form


@pytest.fixture(params=range(25))
def case(request):
    """A generator, a form with two inputs, and a state."""
    rng = np.random.default_rng(request.param)
    n, m = rng.integers(2, 5, 2)

    def block(height, width):
        dense = rng.normal(size=(height, width))
        diagonal = dense.diagonal() if height == width else dense
        return [dense, sparse.csr_array(dense), diagonal, None][rng.integers(4)]

    def affine(height, on_a):
        return Affine(rng.normal(size=height), block(height, n), on_a, block(height, 2))

    drive = affine(m, np.tril(rng.normal(size=(m, m)), -1))
    inputs = nd.Constant(0.3), nd.Sine(frequency=1, phase=30)
    form = Form(drive, ("tanh",) * m, affine(n, block(n, m)), inputs, affine(3, block(3, m)))
    return rng, form, rng.normal(size=n)


def test_holding_the_constants_changes_no_value(case):
    _, form, x = case
    held = form.holding_constants()
    assert held.inputs == form.inputs[1:]
    assert held(0.4, x) == pytest.approx(form(0.4, x))
    assert held.read(0.4, x) == pytest.approx(form.read(0.4, x))


def test_new_states_move_as_the_old_ones_do(case):
    rng, form, y = case
    matrix, shift = rng.normal(size=(form.size,) * 2), rng.normal(size=form.size)
    changed = form.in_new_states(Affine(shift, matrix), np.linalg.inv(matrix))
    assert matrix @ changed(0.4, y) == pytest.approx(form(0.4, matrix @ y + shift))
    assert changed.read(0.4, y) == pytest.approx(form.read(0.4, matrix @ y + shift))


def test_inputs_can_become_states(case):
    rng, form, x = case
    own = Affine(rng.normal(size=2), rng.normal(size=(2, form.size + 2)))
    wider = form.with_states(own, Affine(np.zeros(2), np.eye(2, form.size + 2, form.size)))
    state = np.append(x, form.inputs_at(0.4))
    assert wider.inputs == ()
    assert wider(0.0, state) == pytest.approx([*form(0.4, x), *(own.offset + own.on_x @ state)])


def test_a_restriction_is_the_form_with_the_other_states_at_zero(case):
    _, form, x = case
    x[0], kept = 0, np.arange(1, form.size)
    part = form.restricted(kept, np.arange(len(form.drive)))
    assert part(0.4, x[1:]) == pytest.approx(form(0.4, x)[1:])


def test_the_linearised_form_has_the_slopes_of_differences(case):
    rng, form, x = case
    u, dx, du = form.inputs_at(0.4), 1e-6 * rng.normal(size=form.size), 1e-6 * rng.normal(size=2)
    small, ahead, behind = (
        form.linearised(x, u).holding(du),
        form.holding(u + du),
        form.holding(u - du),
    )
    assert 2 * small(0, dx) == pytest.approx(ahead(0, x + dx) - behind(0, x - dx), abs=1e-13)
    assert 2 * small.read(0, dx) == pytest.approx(
        ahead.read(0, x + dx) - behind.read(0, x - dx), abs=1e-13
    )
    assert to_dense(small.rate.on_x, (form.size,) * 2) == pytest.approx(form.jacobian(0.4, x))


def test_coefficients_rebuild_the_form_and_a_step_is_eulers(case):
    _, form, x = case
    held = form.holding(form.inputs_at(0.4))
    assert held.with_coefficients(held.coefficients())(0, x) == pytest.approx(form(0.4, x))
    assert held.euler_step(0.1)(0, x) == pytest.approx(x + 0.1 * form(0.4, x))
    assert held.reversed()(0, x) == pytest.approx(-form(0.4, x))
