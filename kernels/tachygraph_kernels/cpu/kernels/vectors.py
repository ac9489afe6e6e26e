"""Define vectors of 16 floats or integers as Numba types, and the intrinsics that the kernels are written in.

Kernels reach memory by byte addresses. A scalar that is passed in place of a vector is broadcast.
"""

import operator
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, lower_cast, models, register_model

from tachygraph_kernels.cpu.steps import LANES

Floats = Any
Ints = Any

_options = {"error_model": "numpy", "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
kernel: Callable[[Any], Any] = njit(**_options)
inline: Callable[[Any], Any] = njit(forceinline=True, **_options)

I8, I16, I32, I64, F32 = *map(ir.IntType, (8, 16, 32, 64)), ir.FloatType()
POINTER = I8.as_pointer()


class _Vector(types.Type):
    def __init__(self, element: Any) -> None:
        super().__init__(f"{LANES} x {element}")
        self.element = element


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.element).get_value_type(), LANES))


FLOATS, INTS, INT = _Vector(types.float32), _Vector(types.int32), types.int64
_FLOATS, _INTS, _SHORTS = ir.VectorType(F32, LANES), ir.VectorType(I32, LANES), ir.VectorType(I16, 2 * LANES)


def intrinsic(result: Any, *parameters: Any, named: Any = None) -> Callable[[Callable[..., Any]], Any]:
    """Make a decorator that lets kernels call a function which emits LLVM IR.

    `result` and `parameters` are Numba types. The function receives the IR builder, followed by the call's arguments.
    `named` is a Python operator that it overloads.
    """

    def register(emit: Callable[..., Any]) -> Any:
        class Template(AbstractTemplate):
            key = named or emit

            def generic(self, given: tuple[Any, ...], _: Any) -> Any:
                fit = all(a == b or isinstance(a, types.Number) for a, b in zip(given, parameters, strict=False))
                ours = not named or any(isinstance(each, _Vector) for each in given)
                return result(*parameters) if fit and ours and len(given) == len(parameters) else None

        def lower(context: Any, b: Any, _: Any, arguments: Any) -> Any:
            value = emit(b, *arguments)
            return context.get_dummy_value() if result == types.void else value

        infer_global(named or emit, types.Function(Template))
        lower_builtin(named or emit, *parameters)(lower)
        return emit

    return register


def call(b: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in arguments])
    return b.call(cgutils.get_or_insert_function(b.module, kind, name), arguments)


def shuffle(b: Any, vector: Any, lanes: Any) -> Any:
    lanes = list(lanes)
    return b.shuffle_vector(vector, vector, ir.VectorType(I32, len(lanes))(lanes))


def broadcast(b: Any, value: Any, lanes: int = LANES) -> Any:
    return shuffle(b, b.insert_element(ir.VectorType(value.type, lanes)(None), value, I32(0)), [0] * lanes)


def _at(b: Any, address: Any, kind: Any) -> Any:
    return b.inttoptr(address, kind.as_pointer())


@lower_cast(types.Number, _Vector)
def _copies(context: Any, b: Any, source: Any, target: _Vector, value: Any) -> Any:
    return broadcast(b, context.cast(b, value, source, target.element))


for _kind, _instructions in (
    (FLOATS, {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}),
    (INTS, {"add": "add", "sub": "sub", "mul": "mul", "and_": "and_", "lshift": "shl", "rshift": "ashr"}),
):
    for _name, _instruction in _instructions.items():
        for _operator in (_name, f"i{_name.rstrip('_')}"):
            intrinsic(_kind, _kind, _kind, named=getattr(operator, _operator))(getattr(ir.IRBuilder, _instruction))

floats = intrinsic(FLOATS, FLOATS)(lambda b, x: x)
ints = intrinsic(INTS, INTS)(lambda b, x: x)
to_floats = intrinsic(FLOATS, INTS)(lambda b, x: b.sitofp(x, _FLOATS))
bits_of = intrinsic(INTS, FLOATS)(lambda b, x: b.bitcast(x, _INTS))
from_bits = intrinsic(FLOATS, INTS)(lambda b, x: b.bitcast(x, _FLOATS))
fma = intrinsic(FLOATS, FLOATS, FLOATS, FLOATS)(lambda b, *xyz: call(b, "llvm.fma.v16f32", _FLOATS, *xyz))
sqrt = intrinsic(FLOATS, FLOATS)(lambda b, x: call(b, "llvm.sqrt.v16f32", _FLOATS, x))
magnitude = intrinsic(FLOATS, FLOATS)(lambda b, x: call(b, "llvm.fabs.v16f32", _FLOATS, x))


@intrinsic(FLOATS, FLOATS, FLOATS)
def larger(b: Any, x: Any, y: Any) -> Any:
    """Return the larger value in each lane, or y where either is NaN."""
    return b.select(b.fcmp_ordered(">", x, y), x, y)


def _reduce(combine: Any, b: Any, x: Any) -> Any:
    """Reduce the lanes pairwise with `combine`, and broadcast the result."""
    while (half := x.type.count // 2) > 0:
        x = combine(b, shuffle(b, x, range(half)), shuffle(b, x, range(half, 2 * half)))
    return shuffle(b, x, [0] * LANES)


total = intrinsic(FLOATS, FLOATS)(partial(_reduce, ir.IRBuilder.fadd))
largest = intrinsic(FLOATS, FLOATS)(partial(_reduce, larger))


@intrinsic(INTS, INTS)
def total_of_even_lanes(b: Any, x: Any) -> Any:
    return _reduce(ir.IRBuilder.add, b, shuffle(b, x, range(0, LANES, 2)))


@intrinsic(INTS, INTS)
def swap_neighbours(b: Any, x: Any) -> Any:
    return shuffle(b, x, [lane ^ 1 for lane in range(LANES)])


@intrinsic(INTS, INTS, INTS, INT)
def add_shorts(b: Any, x: Any, y: Any, factor: Any) -> Any:
    """Compute x + factor * y on the two int16 values in each lane."""
    scaled = b.mul(b.bitcast(y, _SHORTS), broadcast(b, b.trunc(factor, I16), 2 * LANES))
    return b.bitcast(b.add(b.bitcast(x, _SHORTS), scaled), _INTS)


@intrinsic(INTS, INTS, INTS)
def dot_shorts(b: Any, x: Any, y: Any) -> Any:
    """Compute the dot product of the two int16 values in each lane. LLVM compiles this pattern to vpmaddwd."""
    products = b.mul(*(b.sext(b.bitcast(each, _SHORTS), ir.VectorType(I32, 2 * LANES)) for each in (x, y)))
    return b.add(*(shuffle(b, products, range(first, 2 * LANES, 2)) for first in (0, 1)))


@intrinsic(FLOATS, FLOATS)
def hadamard(b: Any, x: Any) -> Any:
    """Multiply the vector by Sylvester's Hadamard matrix."""
    for bit in (1, 2, 4, 8):
        signs = _FLOATS([-1.0 if lane & bit else 1.0 for lane in range(LANES)])
        x = fma(b, x, signs, shuffle(b, x, [lane ^ bit for lane in range(LANES)]))
    return x


def _below(b: Any, left: Any) -> Any:
    return b.icmp_signed("<", _INTS(list(range(LANES))), broadcast(b, b.trunc(left, I32)))


@intrinsic(FLOATS, FLOATS, INT, FLOATS)
def keep(b: Any, x: Any, left: Any, fill: Any) -> Any:
    """Keep the first `left` lanes of x, and put `fill` in the others."""
    return b.select(_below(b, left), x, fill)


def _load(element: Any, b: Any, address: Any, left: Any) -> Any:
    """Read the first `left` lanes, or all if there are more. The others are zero, and their memory is not touched."""
    kind = ir.VectorType(element, LANES)
    result, name = cgutils.alloca_once(b, kind), f"llvm.masked.load.v16{element.intrinsic_name}.p0"
    with b.if_else(b.icmp_signed(">=", left, I64(LANES)), likely=True) as (whole, part):
        with whole:
            b.store(b.load(_at(b, address, kind), align=1), result)
        with part:
            b.store(call(b, name, kind, _at(b, address, kind), I32(1), _below(b, left), kind(None)), result)
    return b.load(result)


load = intrinsic(FLOATS, INT, INT)(partial(_load, F32))
load_ints = intrinsic(INTS, INT, INT)(partial(_load, I32))
load_bytes = intrinsic(INTS, INT, INT)(lambda b, address, left: b.sext(_load(I8, b, address, left), _INTS))


@intrinsic(FLOATS, INT)
def load_one(b: Any, address: Any) -> Any:
    """Load one float, and broadcast it to every lane."""
    return broadcast(b, b.load(_at(b, address, F32), align=4))


@intrinsic(types.void, INT, FLOATS, INT)
def store(b: Any, address: Any, x: Any, left: Any) -> None:
    """Write the first `left` lanes, or all if there are more."""
    with b.if_else(b.icmp_signed(">=", left, I64(LANES)), likely=True) as (whole, part):
        with whole:
            b.store(x, _at(b, address, _FLOATS), align=1)
        with part:
            call(b, "llvm.masked.store.v16f32.p0", ir.VoidType(), x, _at(b, address, _FLOATS), I32(1), _below(b, left))


def _store_narrowed(element: Any, b: Any, address: Any, x: Any) -> None:
    kind = ir.VectorType(element, LANES)
    b.store(x if element == I32 else b.trunc(x, kind), _at(b, address, kind), align=1)


store_ints, store_shorts, store_bytes = (
    intrinsic(types.void, INT, INTS)(partial(_store_narrowed, element)) for element in (I32, I16, I8)
)


@intrinsic(types.void, INT, FLOATS)
def store_one(b: Any, address: Any, x: Any) -> None:
    """Write the first lane."""
    b.store(b.extract_element(x, I32(0)), _at(b, address, F32), align=4)


@intrinsic(types.void, INT, INT)
def copy_word(b: Any, target: Any, source: Any) -> None:
    b.store(b.load(_at(b, source, I32), align=4), _at(b, target, I32), align=4)


@intrinsic(INT, INT, INT)
def item(b: Any, address: Any, index: Any) -> Any:
    """Load one element of an int64 array."""
    return b.load(b.gep(_at(b, address, I64), [index]), align=8)


@intrinsic(types.void, INT, INT, INT)
def set_item(b: Any, address: Any, index: Any, value: Any) -> None:
    b.store(value, b.gep(_at(b, address, I64), [index]), align=8)


@intrinsic(types.void, INT)
def prefetch(b: Any, address: Any) -> None:
    """Prefetch a cache line into L2. An invalid address does no harm."""
    call(b, "llvm.prefetch.p0", ir.VoidType(), _at(b, address, I8), I32(0), I32(2), I32(1))


atomic_load = intrinsic(INT, INT)(lambda b, address: b.load_atomic(_at(b, address, I64), "acquire", 8))
atomic_add = intrinsic(INT, INT, INT)(lambda b, address, x: b.atomic_rmw("add", _at(b, address, I64), x, "acq_rel"))
pause = intrinsic(types.void)(lambda b: call(b, "llvm.x86.sse2.pause", ir.VoidType()))


@intrinsic(types.boolean, INT, INT, INT)
def compare_exchange(b: Any, address: Any, old: Any, new: Any) -> Any:
    return b.extract_value(b.cmpxchg(_at(b, address, I64), old, new, "acq_rel", "acquire"), 1)


def _record_type(kind: Any) -> Any:
    if not hasattr(kind, "_fields"):
        return types.float64 if kind is float else INT
    return types.NamedTuple([_record_type(each) for each in kind.__annotations__.values()], kind)


def _read(b: Any, kind: Any, address: Any, positions: Iterator[int]) -> Any:
    if isinstance(kind, types.NamedTuple):
        return cgutils.make_anonymous_struct(b, [_read(b, each, address, positions) for each in kind])
    word = item(b, address, I64(next(positions)))
    return word if kind == INT else b.bitcast(word, ir.DoubleType())


def reader(record: type) -> Any:
    """Return an intrinsic that reads a record from an address. `record` is one of the classes in `steps`."""
    kind = _record_type(record)
    return intrinsic(kind, INT)(lambda b, address: _read(b, kind, address, count()))


def size_of(record: Any) -> int:
    """Return the size in bytes of one of the record classes in `steps`."""
    return sum(map(size_of, record.__annotations__.values())) if hasattr(record, "_fields") else 8
