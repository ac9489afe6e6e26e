"""The records that the host writes and the kernels read. Every field is one 64-bit word, or a record of them.

A step is a Header and then its kernel's record. An address of 0 means that the step does without that array.

A matmul's operands are rounded to integers, which it reads in 32-bit words of two int16 or four int8:

    a rounded row   its words, then its scale (FP32) and its correction (int32)
    a panel         16 columns of a weight: a vector of 16 for each word, then their scales, corrections and biases
"""

from typing import Any, NamedTuple

Word = Any
"""An integer to a kernel. While a program is compiled, it may be something that each batch gives a value."""

LANES = 16
TILE_ROWS = 6
VECTOR_BYTES = 4 * LANES
PANEL_TAIL = 3 * VECTOR_BYTES
PART_COLUMNS = 96
"""The columns of a matmul that a thread takes at a time. It is a whole number of tiles on every instruction set."""
MATMUL_BLOCK = 512
"""The most rows that it takes at a time."""
STEP_WORDS = 40


class Header(NamedTuple):
    """Threads share out a step in items: each is one of its `parts`, for a block of at most `block` of its rows."""

    kernel: int
    rows: Word
    block: int
    parts: int
    time: int
    """The number of an LSTM's step."""


class Matrix(NamedTuple):
    address: Word
    stride: int
    """In bytes."""


class Rounded(NamedTuple):
    """Rounded rows, or the panels of a weight."""

    address: Word
    stride: int
    words: int
    per_word: int


class Term(NamedTuple):
    """`factor` times the source's rows that the array `rows` names. With no array they are in order. Row -1 is zero."""

    source: Matrix
    rows: Word = 0
    factor: float = 1.0


class Pack(NamedTuple):
    """A weight [depth, width] becomes panels. It is FP32, or int8 if it has `scales`."""

    weight: Matrix
    depth: int
    width: int
    scales: Word
    bias: Word
    out: Rounded


class Round(NamedTuple):
    """Rows are rounded to int16, or to int8 as `program.Int8` says if there is a `mean`."""

    x: Matrix
    width: int
    out: Rounded
    mean: Word = 0
    gain: Word = 0
    rotate: bool = False


class Matmul(NamedTuple):
    """out = gelu(x @ weight + bias) + residual"""

    x: Rounded
    weight: Rounded
    width: int
    gelu: bool
    residual: Matrix
    out: Matrix


class Combine(NamedTuple):
    """out = norm(gelu(sum of terms * row_scales + bias)), also rounded. So many Term records follow this one."""

    out: Matrix
    width: int
    terms: int
    rounded: Rounded = Rounded(0, 0, 0, 0)
    row_scales: Word = 0
    bias: Word = 0
    gelu: bool = False
    gain: Word = 0
    shift: Word = 0
    epsilon: float = 0.0


class Softmax(NamedTuple):
    """With `targets`, the result is one column: -log2 of the target's probability."""

    x: Matrix
    width: int
    out: Matrix
    targets: Word = 0


class Rotary(NamedTuple):
    x: Matrix
    width: int
    half: int
    cosines: Word
    sines: Word
    positions: Word
    out: Matrix


class Attention(NamedTuple):
    """The step's rows are sequences and its parts are heads. `scale` includes log2(e)."""

    query: Matrix
    key: Matrix
    value: Matrix
    query_offsets: Word
    key_offsets: Word
    key_counts: Word
    head: int
    scale: float
    out: Matrix


class Cell(NamedTuple):
    """One step of an LSTM, after its matmul. Rows are sequences, longest first, and `starts` has their first tokens."""

    gates: Matrix
    table: Matrix
    ids: Word
    starts: Word
    units: int
    cells: Matrix
    states: Matrix
    rounded: Rounded


KERNELS = (Pack, Round, Matmul, Combine, Softmax, Rotary, Attention, Cell)


class Job(NamedTuple):
    """What the threads that run one table of steps share."""

    stopped: int
    position: int
    """A step that has been reached."""
    table: int
    length: int
    done: int
    """The address of each step's number of finished items."""
    seats: int
    tickets: int
    """The address of a cache line for each seat, which counts off that seat's share of a step's items."""


FINISHED, PAUSED, STALLED = range(3)


def padded(count: Any, multiple: int = LANES) -> Any:
    return (count + multiple - 1) // multiple * multiple


def half_row_bytes(words: int) -> int:
    """The stride of Strassen's factors of rows of so many words: an odd number of lines, with room for the tail."""
    return (words // (2 * LANES) + 2 | 1) * VECTOR_BYTES


def matmul_scratch(words: int, block: int) -> int:
    """The bytes that a thread needs to round, pack or multiply a block of rows of so many words."""
    return 2 * words * VECTOR_BYTES + 7 * (block // 2 + 2 * TILE_ROWS) * (half_row_bytes(words) + VECTOR_BYTES) + 4096


def attention_scratch(keys: int, head: int) -> int:
    """The bytes that a thread needs for one head of one sequence."""
    keys, head = padded(keys, 2 * LANES) + 2 * LANES, padded(head, 2 * LANES) + 2 * LANES
    return 4 * keys * head + 64 * (keys + head)
