"""Matrices stored by their structure: absent, diagonal, dense or sparse."""

from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from neurodyn.core.checks import Array

Block: TypeAlias = Any

"""A matrix stored by its structure: None if absent, 1-D if diagonal, else 2-D or CSR."""


def is_dense(block: Block) -> bool:
    return isinstance(block, np.ndarray) and block.ndim == 2


def to_sparse(block: Block, shape: tuple[int, int]) -> Any:
    if block is None:
        return sparse.csr_array(shape)
    return sparse.diags_array(block, format="csr") if block.ndim == 1 else sparse.csr_array(block)


def to_dense(block: Block, shape: tuple[int, ...]) -> Array:
    if block is None:
        return np.zeros(shape)
    if block.ndim == 1:
        return np.diag(block)
    return np.asarray(block.toarray() if sparse.issparse(block) else block)


def compact(matrix: Any) -> Block:
    """Store a matrix, dense or sparse, by the structure that it really has."""
    filled = matrix.count_nonzero() if sparse.issparse(matrix) else np.count_nonzero(matrix)
    height, width = matrix.shape
    if filled == 0:
        return None
    if height == width and np.count_nonzero(matrix.diagonal()) == filled:
        return np.array(matrix.diagonal())
    if filled > height * width / 4 or height * width <= 32**2:
        return to_dense(matrix, matrix.shape)
    return sparse.csr_array(matrix)


def scale_rows(block: Block, factors: Array) -> Block:
    if block is None:
        return None
    if sparse.issparse(block):
        return sparse.diags_array(factors, format="csr") @ block
    return block * (factors if block.ndim == 1 else factors[:, None])


def apply(block: Block, rows: Array) -> Any:
    if block is None:
        return 0.0
    return rows * block if block.ndim == 1 else (block @ rows.T).T
