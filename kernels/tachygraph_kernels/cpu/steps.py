"""Define the records that the host writes and the kernels read. Every field is a 64-bit word, or a nested record.

A step is a Header followed by its kernel's record. An address of 0 means that the step does without that array.

A matmul's operands are quantised to integers, which it reads in 32-bit words of two int16 or four int8 values. A
quantised row holds its words, then its scale (FP32), and then its correction (int32). A panel holds 16 columns of a
weight: one vector of 16 for each word, and then a vector each of scales, corrections and biases.
"""

from typing import Any, NamedTuple

Word = Any
"""A kernel sees this as an integer. In the builder it may be an address, axis or index that each batch resolves."""

CACHE_LINE = 64
LANES = 16
TILE_ROWS = 6
VECTOR_BYTES = 4 * LANES
PANEL_TAIL = 3 * VECTOR_BYTES
PART_COLUMNS = 96
"""A work item covers this many columns of a matmul. It is a whole number of tiles on every instruction set."""
MATMUL_BLOCK = 512
"""A work item covers at most this many rows of a matmul."""
STEP_WORDS = 40


class Header(NamedTuple):
    """The header divides a step into work items. Each item is one of `parts`, for a block of at most `block` rows."""

    kernel: int
    rows: Word
    block: int
    parts: int
    time: int
    """In an LSTM, this is the number of the time step."""


class Matrix(NamedTuple):
    address: Word
    stride: int
    """The stride is in bytes."""


class Quantised(NamedTuple):
    """This points at quantised rows, or at the panels of a weight. A row has `words` words of `per_word` integers."""

    address: Word
    stride: int
    words: int
    per_word: int


class Term(NamedTuple):
    """A term is `factor` times the rows of `source` that the index array `rows` selects.

    With no array, the rows are taken in order. The index -1 selects a row of zeros.
    """

    source: Matrix
    rows: Word = 0
    factor: float = 1.0


class Pack(NamedTuple):
    """Pack a weight [depth, width] into panels. The weight is FP32, or int8 if it has `scales`."""

    weight: Matrix
    depth: int
    width: int
    scales: Word
    bias: Word
    out: Quantised


class Quantise(NamedTuple):
    """Quantise rows to int16. If there is a `mean`, quantise them to int8 as `program.Int8` describes."""

    x: Matrix
    width: int
    out: Quantised
    mean: Word = 0
    gain: Word = 0
    rotate: bool = False


class Matmul(NamedTuple):
    """Compute out = gelu(x @ weight + bias) + residual."""

    x: Quantised
    weight: Quantised
    width: int
    gelu: bool
    residual: Matrix
    out: Matrix


class Combine(NamedTuple):
    """Compute out = norm(gelu(sum of terms * row_scales + bias)), and optionally a quantised copy of it.

    `terms` is the number of Term records that follow this one.
    """

    out: Matrix
    width: int
    terms: int
    quantised: Quantised = Quantised(0, 0, 0, 0)
    row_scales: Word = 0
    bias: Word = 0
    gelu: bool = False
    gain: Word = 0
    shift: Word = 0
    epsilon: float = 0.0


class Softmax(NamedTuple):
    """Compute each row's softmax. With `targets`, the result is one column, -log2 of the target's probability."""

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
    """Compute attention. The step's rows are sequences and its parts are heads. `scale` includes log2(e)."""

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
    """Update an LSTM's cells after its matmul. Rows are sequences, longest first; `starts` has their first tokens."""

    gates: Matrix
    table: Matrix
    ids: Word
    starts: Word
    units: int
    cells: Matrix
    states: Matrix
    quantised: Quantised


KERNELS = (Pack, Quantise, Matmul, Combine, Softmax, Rotary, Attention, Cell)


class JobState(NamedTuple):
    """The threads that run one table of steps share this state."""

    stopped: int
    position: int
    """All the steps before this one are done, so a thread that joins late can start here."""
    table: int
    length: int
    done: int
    """This points at an array that counts each step's finished items."""
    slots: int
    tickets: int
    """This points at one cache line for each slot, which counts the items claimed from that slot's share of a step."""


FINISHED, PAUSED, STALLED = range(3)


def padded(count: Any, multiple: int = LANES) -> Any:
    return (count + multiple - 1) // multiple * multiple


def half_row_bytes(words: int) -> int:
    """Return the row stride of Strassen's factors for rows of `words` words.

    It is an odd number of cache lines, with room for the scale and the correction.
    """
    return (words // (2 * LANES) + 2 | 1) * VECTOR_BYTES


def matmul_scratch(words: int, block: int) -> int:
    """Return the scratch bytes that a thread needs to quantise, pack or multiply `block` rows of `words` words."""
    return 2 * words * VECTOR_BYTES + 7 * (block // 2 + 2 * TILE_ROWS) * (half_row_bytes(words) + VECTOR_BYTES) + 4096


def attention_scratch(keys: int, head: int) -> int:
    """Return the scratch bytes that a thread needs for one head of size `head`, in a sequence with `keys` keys."""
    keys, head = padded(keys, 2 * LANES) + 2 * LANES, padded(head, 2 * LANES) + 2 * LANES
    return 4 * keys * head + 64 * (keys + head)
