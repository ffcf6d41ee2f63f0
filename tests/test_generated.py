"""A quick sample of the generated cases that `make trust` runs by the thousand."""

import pytest

from tests.generated import CHANGES, CHECKS


@pytest.mark.parametrize(
    ("name", "seed"),
    [
        (name, seed)
        for name in CHECKS
        for seed in range(len(CHANGES) if name in ("invariance", "windows") else 4)
    ],
)
def test_the_answer_is_right_and_decided(name, seed):
    undecided, _ = CHECKS[name](seed)
    assert undecided == 0
