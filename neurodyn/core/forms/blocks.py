"""Matrices stored by their structure: absent, diagonal, dense or sparse."""

from typing import TypeAlias, TypeGuard, cast, overload

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from neurodyn.core.checks import Array, Matrix, Sparse

Block: TypeAlias = Matrix | None

"""A matrix stored by its structure: None if absent, 1-D if diagonal, else 2-D or CSR."""


_ZERO = cast(Array, np.float64(0))


def is_dense(block: Block) -> TypeGuard[Array]:
    return isinstance(block, np.ndarray) and block.ndim == 2


def to_sparse(block: Block, shape: tuple[int, ...] = ()) -> Sparse:
    if block is None:
        return sparse.csr_array(shape)
    return sparse.diags_array(block, format="csr") if block.ndim == 1 else sparse.csr_array(block)


def to_dense(block: Block, shape: tuple[int, ...] = ()) -> Array:
    """Only an absent block needs its `shape`."""
    if block is None:
        return np.zeros(shape)
    if block.ndim == 1:
        return np.diag(block)
    return block if isinstance(block, np.ndarray) else np.asarray(block.toarray())


def compact(matrix: Matrix) -> Block:
    """Store a matrix, dense or sparse, by the structure that it really has."""
    filled = np.count_nonzero(matrix) if isinstance(matrix, np.ndarray) else matrix.count_nonzero()
    height, width = matrix.shape
    if filled == 0:
        return None
    if height == width and np.count_nonzero(matrix.diagonal()) == filled:
        return np.array(matrix.diagonal())
    if filled > height * width / 4 or height * width <= 32**2:
        return to_dense(matrix, matrix.shape)
    return sparse.csr_array(matrix)


@overload
def scale_rows(block: Matrix, factors: Array) -> Matrix: ...
@overload
def scale_rows(block: None, factors: Array) -> None: ...
def scale_rows(block: Block, factors: Array) -> Block:
    if block is None:
        return None
    if sparse.issparse(block):
        return sparse.diags_array(factors, format="csr") @ block
    return block * (factors if block.ndim == 1 else factors[:, None])


def apply(block: Block, rows: Array) -> Array:
    """The block times each row. An absent one gives a single zero, which broadcasts."""
    if block is None:
        return _ZERO
    product: Array = rows * block if block.ndim == 1 else (block @ rows.T).T
    return product


def absolute(block: Block) -> Block:
    return None if block is None else abs(block)


def multiply(left: Block, right: Block) -> Block:
    if left is None or right is None:
        return None
    return compact(to_sparse(left) @ to_sparse(right))


def add(left: Block, right: Block) -> Block:
    if left is None or right is None:
        return right if left is None else left
    return compact(to_sparse(left) + to_sparse(right))


def picks(indices: ArrayLike, width: int) -> Sparse:
    """The matrix that picks these entries out of `width`. Its transpose puts them back."""
    columns = np.asarray(indices, dtype=int)
    rows = np.arange(len(columns))
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(len(rows), width))


def entries_of(block: Block) -> tuple[Array, Array, Array]:
    """The rows, columns and values of a block's entries that are not zero."""
    if block is None:
        return np.zeros(0, int), np.zeros(0, int), np.zeros(0)
    if sparse.issparse(block):
        return tuple(sparse.find(block))
    places = np.nonzero(block)
    return places[0], places[-1], block[places]
