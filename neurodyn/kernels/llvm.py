"""Names for the objects of Numba and llvmlite that intrinsics are written with."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from llvmlite import ir
from numba import types
from numba.core import base, typing

Typing: TypeAlias = typing.Context
Target: TypeAlias = base.BaseContext
Builder: TypeAlias = ir.IRBuilder
Signature: TypeAlias = typing.Signature
Type: TypeAlias = types.Type  # of an argument, while its function is compiled
Value: TypeAlias = ir.Value
Arguments: TypeAlias = Sequence[Value]
Lowering: TypeAlias = Callable[[Target, Builder, Signature, Arguments], Value]
Intrinsic: TypeAlias = tuple[Signature, Lowering]
