"""How kernels are compiled, and the four-wide vector that they compute with.

LLVM does not vectorise a scattered update by itself, so the kernels spell it out with `load`,
`store`, `splat`, `splats` and `fma`. These lower to whatever vector instructions the processor has.
"""

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import caching, cgutils, config, serialize, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.extending import intrinsic, models, register_model

Function = TypeVar("Function", bound=Callable[..., Any])
_primitive: Callable[[Any], Callable[..., Any]] = intrinsic  # which comes with no types


def kernel(function: Function, **more: Any) -> Function:
    """Compile a serial loop that releases the GIL, and cache it where a folder is writable."""
    options = {"nopython": True, "nogil": True, "error_model": "numpy", **more}
    compiled = _Kernel(function, targetoptions=options)
    with suppress(RuntimeError):
        compiled.enable_caching()
    return cast(Function, compiled)


def summing(function: Function) -> Function:
    """Compile a kernel whose sums may be taken in any fixed order, so that they vectorise."""
    return kernel(function, fastmath={"reassoc", "contract"})


class _Kernel(CPUDispatcher):
    """What `numba.njit` returns, but proof against NUMBA_DISABLE_JIT and a damaged cache."""

    def enable_caching(self) -> None:
        self._cache = caching.FunctionCache(self.py_func)
        self._cache._cache_file = _CheckedFiles(self._cache._cache_file)  # noqa: SLF001

    def compile(self, signature: Any) -> Any:
        """The switch is for debugging the user's own code: these loops cannot run as Python."""
        with global_compiler_lock:
            disabled, config.DISABLE_JIT = config.DISABLE_JIT, False
            try:
                return super().compile(signature)
            finally:
                config.DISABLE_JIT = disabled


class _CheckedFiles:
    """A kernel's cache files. They only save time, so one that fails means compiling again."""

    def __init__(self, files: Any) -> None:
        self.files, self.flush = files, files.flush

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # unpickling damaged bytes can raise anything
            return pickle.loads(zlib.decompress(self.files.load(key)))

    def save(self, key: Any, code: Any) -> None:
        packed = zlib.compress(serialize.dumps(code))  # for its checksum: bad code would crash
        with suppress(OSError):  # a full disk
            try:
                self.files.save(key, packed)
            except Exception:  # the index is damaged
                self.flush()
                self.files.save(key, packed)


class _Four(types.Type):
    """Four doubles in one register."""


_FOUR = _Four("four")
_VECTOR = ir.VectorType(ir.DoubleType(), 4)
register_model(_Four)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _VECTOR.as_pointer())


@_primitive
def load(_: Any, array: Any, at: Any) -> Any:
    """array.flat[at : at + 4], for a C-contiguous array."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=8)

    return _FOUR(array, types.intp), build


@_primitive
def store(_: Any, array: Any, at: Any, four: Any) -> Any:
    """array.flat[at : at + 4] = four."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args), align=8)

    return types.void(array, types.intp, four), build


@_primitive
def splat(_: Any, value: Any) -> Any:
    """Four copies of a number."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        four = ir.Constant(_VECTOR, ir.Undefined)
        for k in range(4):
            four = builder.insert_element(four, args[0], ir.IntType(32)(k))
        return four

    return _FOUR(types.float64), build


@_primitive
def splats(_: Any, four: Any) -> Any:
    """The `splat` of each lane in turn."""
    kind = numba.types.UniTuple(_FOUR, 4)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        masks = (ir.Constant(ir.VectorType(ir.IntType(32), 4), [k] * 4) for k in range(4))
        lanes = [builder.shuffle_vector(args[0], args[0], mask) for mask in masks]
        return context.make_tuple(builder, kind, lanes)

    return kind(four), build


@_primitive
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, lane by lane."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.fmuladd.v4f64")
        return builder.call(function, args)

    return _FOUR(a, b, c), build


@_primitive
def read(_: Any, address: Any) -> Any:
    """The double at an address, which need not be aligned."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], ir.DoubleType().as_pointer()), align=1)

    return types.float64(types.intp), build


@_primitive
def prefetch(_: Any, address: Any) -> Any:
    """Ask for an address to be brought into the second-level cache. Any address is harmless."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [builder.inttoptr(args[0], pointer), word(0), word(2), word(1)])

    return types.void(types.intp), build
