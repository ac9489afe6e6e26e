"""These kernels work on each row by itself."""

from tachygraph_kernels.cpu.kernels.functions import LOG2_E, exp2, gelu, log2, sigmoid, tanh
from tachygraph_kernels.cpu.kernels.quantising import quantise_row
from tachygraph_kernels.cpu.kernels.vectors import (
    floats,
    fma,
    inline,
    item,
    keep,
    kernel,
    larger,
    largest,
    load,
    load_one,
    reader,
    size_of,
    sqrt,
    store,
    store_one,
    total,
)
from tachygraph_kernels.cpu.steps import LANES, Cell, Combine, Rotary, Softmax, Term

_read_combine, _read_term, _read_softmax, _read_rotary, _read_cell = map(reader, (Combine, Term, Softmax, Rotary, Cell))
_COMBINE_BYTES, _TERM_BYTES = size_of(Combine), size_of(Term)
_LOWEST = -3e38


@inline
def _normalise(step: Combine, x: int) -> None:
    width, sums, squares = step.width, floats(0), floats(0)
    for k in range(0, width, LANES):
        sums += load(x + 4 * k, width - k)
    mean = total(sums) / width
    for k in range(0, width, LANES):
        v = load(x + 4 * k, width - k) - mean
        if width - k < LANES:
            v = keep(v, width - k, 0.0)
        squares = fma(v, v, squares)
    factor = 1.0 / sqrt(total(squares) / width + step.epsilon)
    for k in range(0, width, LANES):
        at, left = 4 * k, width - k
        store(
            x + at,
            fma((load(x + at, left) - mean) * factor, load(step.gain + at, left), load(step.shift + at, left)),
            left,
        )


@kernel
def combine(record: int, first: int, last: int, scratch: int) -> None:
    step = _read_combine(record)
    width = step.width
    for row in range(first, last):
        x = step.out.address + row * step.out.stride
        for number in range(step.terms):
            term = _read_term(record + _COMBINE_BYTES + number * _TERM_BYTES)
            index = item(term.rows, row) if term.rows else row
            source = term.source.address + index * term.source.stride
            for k in range(0, width, LANES):
                v = load(source + 4 * k, width - k) * term.factor if index >= 0 else floats(0)
                store(x + 4 * k, v + load(x + 4 * k, width - k) if number else v, width - k)
        if step.row_scales:
            scale = load_one(step.row_scales + 4 * row)
            for k in range(0, width, LANES):
                store(x + 4 * k, fma(load(x + 4 * k, width - k), scale, load(step.bias + 4 * k, width - k)), width - k)
        if step.gelu:
            for k in range(0, width, LANES):
                store(x + 4 * k, gelu(load(x + 4 * k, width - k)), width - k)
        if step.gain:
            _normalise(step, x)
        if step.quantised.address:
            quantise_row(x, width, step.quantised, row, scratch)


@kernel
def softmax(record: int, first: int, last: int) -> None:
    step = _read_softmax(record)
    width = step.width
    for row in range(first, last):
        x, out = step.x.address + row * step.x.stride, step.out.address + row * step.out.stride
        peak, sums = floats(_LOWEST), floats(0)
        for k in range(0, width, LANES):
            peak = larger(peak, keep(load(x + 4 * k, width - k), width - k, _LOWEST))
        peak = largest(peak)
        for k in range(0, width, LANES):
            sums += keep(exp2((load(x + 4 * k, width - k) - peak) * LOG2_E), width - k, 0.0)
        sums = total(sums)
        if step.targets:
            store_one(out, fma(peak - load_one(x + 4 * item(step.targets, row)), LOG2_E, log2(sums)))
        else:
            for k in range(0, width, LANES):
                store(out + 4 * k, exp2((load(x + 4 * k, width - k) - peak) * LOG2_E) / sums, width - k)


@kernel
def rotary(record: int, first: int, last: int) -> None:
    step = _read_rotary(record)
    half = step.half
    for row in range(first, last):
        x, out = step.x.address + row * step.x.stride, step.out.address + row * step.out.stride
        angles = 4 * half * item(step.positions, row)
        for k in range(0, half, LANES):
            left = half - k
            cos, sin = load(step.cosines + angles + 4 * k, left), load(step.sines + angles + 4 * k, left)
            for head in range(step.width // (2 * half)):
                at = 8 * half * head + 4 * k
                a, b = load(x + at, left), load(x + at + 4 * half, left)
                store(out + at, a * cos - b * sin, left)
                store(out + at + 4 * half, fma(b, cos, a * sin), left)


@kernel
def cell(record: int, first: int, last: int, time: int, scratch: int) -> None:
    step = _read_cell(record)
    units = step.units
    for row in range(first, last):
        token = item(step.starts, row) + time
        z, x = (
            step.gates.address + row * step.gates.stride,
            step.table.address + item(step.ids, token) * step.table.stride,
        )
        cells, state = step.cells.address + row * step.cells.stride, step.states.address + token * step.states.stride
        for k in range(0, units, LANES):
            left, i = units - k, 4 * k
            f, g, o = i + 4 * units, i + 8 * units, i + 12 * units
            added = sigmoid(load(z + i, left) + load(x + i, left)) * tanh(load(z + g, left) + load(x + g, left))
            c = fma(sigmoid(load(z + f, left) + load(x + f, left)), load(cells + i, left), added)
            store(cells + i, c, left)
            store(state + i, sigmoid(load(z + o, left) + load(x + o, left)) * tanh(c), left)
        quantise_row(state, units, step.quantised, row, scratch)
