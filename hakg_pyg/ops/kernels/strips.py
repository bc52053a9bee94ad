"""A numba type for up to 64 channels of a row, held in vector registers.

Loops over channels are written on strips, so they are vectorised by construction, for any channel
count: a row's short last strip is padded with zeros. A random mask for a strip is one 64-bit word.

Each function marked ``intrinsic`` is called by numba with its arguments' types. It returns its
signature, and a function that emits its LLVM instructions.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from hakg_pyg.ops.kernels.matrices import Matrix

WIDTH = 64
# Edges summed in registers before they join their row's total. It bounds the rounding at hubs.
RUN = 1024
AHEAD = 24  # edges between a prefetch and its use
_CACHE_LINE = 512  # bits
_ALIGNMENT = 4  # bytes: a row may start anywhere
_I32 = ir.IntType(32)
_I64 = ir.IntType(64)


class Strip(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype = dtype
        self.width = width
        super().__init__(f"Strip({dtype}, {width})")


def _strip_of(matrix: Any) -> Strip:
    """Rows that fit in one strip get the narrowest power of two that holds them."""
    if isinstance(matrix, Matrix) and matrix.channels < WIDTH:
        return Strip(matrix.dtype, 1 << (matrix.channels - 1).bit_length())
    return Strip(matrix.dtype, WIDTH)


@register_model(Strip)
class _StripModel(models.PrimitiveModel):
    def __init__(self, manager: Any, strip: Strip) -> None:
        number = manager.lookup(strip.dtype).get_value_type()
        super().__init__(manager, strip, ir.VectorType(number, strip.width))


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Calls an LLVM intrinsic."""
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _splat(builder: Any, value: Any, width: int) -> Any:
    """A vector with this value in every channel."""
    vector = builder.insert_element(ir.VectorType(value.type, width)(None), value, _I32(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_I32, width)(None))


def _positions(start: int, count: int) -> Any:
    return ir.VectorType(_I32, count)(list(range(start, start + count)))


def _columns(context: Any, builder: Any, kind: Any, matrix: Any) -> Any:
    if isinstance(kind, Matrix):
        return _I64(kind.channels)
    return builder.extract_value(context.make_array(kind)(context, builder, matrix).shape, 1)


def address(context: Any, builder: Any, kind: Any, matrix: Any, row: Any, column: Any) -> Any:
    """The address of an entry of a contiguous matrix, whose numba type is ``kind``."""
    data = context.make_array(kind)(context, builder, matrix).data
    row_start = builder.mul(row, _columns(context, builder, kind, matrix))
    return builder.gep(data, [builder.add(row_start, column)])


@intrinsic
def channels(_: Any, matrix: Any) -> Any:
    """``matrix.shape[1]``, as a constant if the compiler knows it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _columns(context, builder, matrix, *args)

    return types.int64(matrix), emit


class _Place:
    """Emits what it takes to find a strip in a matrix, whose numba type is ``kind``."""

    def __init__(
        self, context: Any, builder: Any, kind: Any, matrix: Any, row: Any, column: Any
    ) -> None:
        strip = _strip_of(kind)
        self.vector = context.get_value_type(strip)
        self.suffix = f"v{strip.width}f{strip.dtype.bitwidth}.p0"  # in LLVM's names for intrinsics
        first = address(context, builder, kind, matrix, row, column)
        self.pointer = builder.bitcast(first, self.vector.as_pointer())

        left = builder.sub(_columns(context, builder, kind, matrix), column)
        self.is_whole = builder.icmp_signed(">=", left, _I64(strip.width))
        if isinstance(kind, Matrix):
            short_length = _I32(kind.channels % strip.width)
            if kind.channels % strip.width == 0:
                self.is_whole = cgutils.true_bit
        else:
            short_length = builder.trunc(left, _I32)
        limit = _splat(builder, short_length, strip.width)
        self.short_mask = builder.icmp_signed("<", _positions(0, strip.width), limit)


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """``matrix[row, column : column + 64]``, padded with zeros. The column is a multiple of 64."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        at = _Place(context, builder, matrix, *args)
        result = cgutils.alloca_once(builder, at.vector)
        with builder.if_else(at.is_whole) as (whole, short):
            with whole:
                builder.store(builder.load(at.pointer, align=_ALIGNMENT, typ=at.vector), result)
            with short:
                operands = (at.pointer, _I32(_ALIGNMENT), at.short_mask, at.vector(None))
                padded = call(builder, f"llvm.masked.load.{at.suffix}", at.vector, *operands)
                builder.store(padded, result)
        return builder.load(result, typ=at.vector)

    return _strip_of(matrix)(matrix, types.int64, types.int64), emit


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, strip: Any) -> Any:
    """``matrix[row, column : column + 64] = strip``, as far as the row goes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        *place, vector = args
        at = _Place(context, builder, matrix, *place)
        with builder.if_else(at.is_whole) as (whole, short):
            with whole:
                builder.store(vector, at.pointer, align=_ALIGNMENT)
            with short:
                operands = (vector, at.pointer, _I32(_ALIGNMENT), at.short_mask)
                call(builder, f"llvm.masked.store.{at.suffix}", ir.VoidType(), *operands)

    return types.void(matrix, types.int64, types.int64, _strip_of(matrix)), emit


def _prefetch(builder: Any, pointer: Any, offset: Any) -> None:
    line = builder.bitcast(builder.gep(pointer, [offset]), cgutils.voidptr_t)
    # The flags say: for reading, into the nearest cache, as data.
    call(builder, "llvm.prefetch.p0", ir.VoidType(), line, _I32(0), _I32(3), _I32(1))


@intrinsic
def prefetch(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Starts fetching a strip from memory."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = address(context, builder, matrix, *args)
        for offset in range(0, _strip_of(matrix).width, _CACHE_LINE // matrix.dtype.bitwidth):
            _prefetch(builder, pointer, _I64(offset))

    return types.void(matrix, types.int64, types.int64), emit


@intrinsic
def prefetch_entry(_: Any, array: Any, index: Any) -> Any:
    """Starts fetching one entry, which is counted through the whole of a contiguous array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        entries, offset = args
        _prefetch(builder, context.make_array(array)(context, builder, entries).data, offset)

    return types.void(array, types.int64), emit


@intrinsic
def zeros(_: Any, matrix: Any) -> Any:
    """A zero strip of the matrix's dtype."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.get_value_type(signature.return_type)(None)

    return _strip_of(matrix)(matrix), emit


@intrinsic
def filled(_: Any, matrix: Any, value: Any) -> Any:
    """A strip of the matrix's dtype with one value in every channel, padding included."""
    strip = _strip_of(matrix)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _splat(builder, args[1], strip.width)

    return strip(matrix, strip.dtype), emit


def _factor_type(factor: Any, strip: Strip) -> Any:
    return factor if isinstance(factor, Strip) else strip.dtype


def _as_vector(builder: Any, factor: Any, strip: Strip) -> Any:
    if isinstance(factor.type, ir.VectorType):
        return factor
    return _splat(builder, factor, strip.width)


@intrinsic
def times(_: Any, factor: Any, strip: Any) -> Any:
    """``factor * strip``, where the factor is a strip or a number."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, right = args
        return builder.fmul(_as_vector(builder, left, strip), right)

    return strip(_factor_type(factor, strip), strip), emit


@intrinsic
def fma(_: Any, factor: Any, strip: Any, addend: Any) -> Any:
    """``factor * strip + addend``, where the factor is a strip or a number."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, right, rest = args
        name = f"llvm.fmuladd.v{strip.width}f{strip.dtype.bitwidth}"
        return call(builder, name, right.type, _as_vector(builder, left, strip), right, rest)

    return strip(_factor_type(factor, strip), strip, strip), emit


@intrinsic
def divide(_: Any, strip: Any, divisor: Any) -> Any:
    """``strip / divisor``, for two strips."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fdiv(*args)

    return strip(strip, strip), emit


def _bounded(beyond: str) -> Any:
    """Makes ``f(strip, bound)``, which puts the bound where ``channel <beyond> bound``.

    The bound is a strip or a number.
    """

    @intrinsic
    def bounded(_: Any, strip: Any, bound: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            vector, limit = args
            limits = _as_vector(builder, limit, strip)
            return builder.select(builder.fcmp_ordered(beyond, vector, limits), limits, vector)

        return strip(strip, _factor_type(bound, strip)), emit

    return bounded


at_least = _bounded("<")
at_most = _bounded(">")


@intrinsic
def masked(_: Any, strip: Any, word: Any) -> Any:
    """The strip, with zeros in the channels whose bit is clear."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, bits = args
        bits = builder.trunc(bits, ir.IntType(strip.width))
        mask = builder.bitcast(bits, ir.VectorType(ir.IntType(1), strip.width))
        return builder.select(mask, vector, vector.type(None))

    return strip(strip, types.int64), emit


@intrinsic
def total(_: Any, strip: Any) -> Any:
    """The sum of a strip's channels, by halving."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (vector,) = args
        while vector.type.count > 1:
            half = vector.type.count // 2
            low = builder.shuffle_vector(vector, vector, _positions(0, half))
            high = builder.shuffle_vector(vector, vector, _positions(half, half))
            vector = builder.fadd(low, high)
        return builder.extract_element(vector, _I32(0))

    return strip.dtype(strip), emit


@intrinsic
def widen_add(_: Any, strip: Any, wide: Any) -> Any:
    """The sum of a strip and a float64 strip."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        narrow, doubles = args
        return builder.fadd(builder.fpext(narrow, doubles.type), doubles)

    return wide(strip, wide), emit


@intrinsic
def bits_above(_: Any, strip: Any, bound: Any) -> Any:
    """A word with a bit for each channel that is above the bound, padding included."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, limit = args
        above = builder.fcmp_ordered(">", vector, _splat(builder, limit, strip.width))
        return builder.zext(builder.bitcast(above, ir.IntType(strip.width)), _I64)

    return types.int64(strip, strip.dtype), emit
