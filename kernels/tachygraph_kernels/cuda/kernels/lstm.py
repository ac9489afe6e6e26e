"""Run an LSTM layer with the recurrent matmul, the input lookup, the gates and the state update fused.

Both step kernels run many time steps in one launch. Sentences are sorted longest first, so the active rows are always
the first ones. The kernels share these arrays, where P is the H units padded to a multiple of 64:

    states     [tokens + rows, P]  h after every token, packed, and then each row's first h
    cells      [rows, P]           c, in FP32
    weight     [4, P, P]           by gate (i, f, g, o), unit and input
    table      [ids, 4 * H]        what an id adds to the gates
    sentences  [rows, 3]           in sorted order: the row, its first token and its length
    faults     [2]                 set if a wait ran out, and if a result is not finite
"""

import triton
import triton.language as tl

MAX_POLLS = tl.constexpr(1 << 22)
"""A program gives up after this many polls of about half a microsecond each, so that no wait can hang the GPU."""
UNWRITTEN = tl.constexpr(-1)
"""These bits mark a state that has not been written yet. They are a NaN that no conversion to FP16 produces."""


@triton.jit
def _sigmoid(x: tl.tensor) -> tl.tensor:
    """Compute the sigmoid as accurately as `tl.sigmoid`, in half the instructions."""
    root = tl.rsqrt(1 + tl.exp2(x * -1.4426950408889634))
    return root * root


@triton.jit
def _tanh(x: tl.tensor) -> tl.tensor:
    return 2 * _sigmoid(2 * x) - 1


@triton.jit
def _cell(i: tl.tensor, f: tl.tensor, g: tl.tensor, o: tl.tensor, c: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    c = _sigmoid(f) * c + _sigmoid(i) * _tanh(g)
    return (_sigmoid(o) * _tanh(c)).to(tl.float16), c


@triton.jit
def _gates(z: tl.tensor, ROWS: tl.constexpr, UNITS: tl.constexpr) -> tuple[tl.tensor, ...]:
    """Split [rows, 4 * units] into the gates i, f, g and o, each [rows, units]."""
    even, odd = tl.split(tl.permute(tl.reshape(z, (ROWS, 2, 2, UNITS)), (0, 3, 1, 2)))
    i, g = tl.split(even)
    f, o = tl.split(odd)
    return i, f, g, o


@triton.jit
def start(
    states: tl.tensor,
    cells: tl.tensor,
    state: tl.tensor,
    sentences: tl.tensor,
    tokens: tl.int32,
    awaited: tl.int32,
    since: tl.int32,
    H: tl.constexpr,
    P: tl.constexpr,
    STRIDE: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Write each row's initial h and c, from `state` [rows, 2 * H] or as zeros.

    The programs also mark the states of the first `awaited` sentences as UNWRITTEN from time step `since` on, because
    `persistent_steps` polls them.
    """
    row, units = tl.program_id(0).to(tl.int64), tl.arange(0, COLUMNS)
    if tl.program_id(1) == 0:
        h = tl.zeros((COLUMNS,), tl.float32)
        c = h
        if state is not None:
            h = tl.load(state + row * STRIDE + units, mask=units < H, other=0.0)
            c = tl.load(state + row * STRIDE + H + units, mask=units < H, other=0.0)
        tl.store(states + (tokens + row) * P + units, h.to(tl.float16), mask=units < P)
        tl.store(cells + row * P + units, c, mask=units < P)
    mark = tl.full((COLUMNS,), UNWRITTEN, tl.int16).to(tl.float16, bitcast=True)
    turn, turns = tl.program_id(0) * tl.num_programs(1) + tl.program_id(1), tl.num_programs(0) * tl.num_programs(1)
    for rank in range(awaited):
        first = tl.load(sentences + 3 * rank + 1).to(tl.int64)
        for step in range(since + turn, tl.load(sentences + 3 * rank + 2), turns):
            tl.store(states + (first + step) * P + units, mark, mask=units < P)


@triton.jit
def tiled_steps(
    states: tl.tensor,
    cells: tl.tensor,
    weight: tl.tensor,
    table: tl.tensor,
    ids: tl.tensor,
    sentences: tl.tensor,
    faults: tl.tensor,
    blocks: tl.tensor,
    counters: tl.tensor,
    tokens: tl.int32,
    H: tl.constexpr,
    P: tl.constexpr,
    ROWS: tl.constexpr,
    UNITS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """Compute one tile of one time step in each program.

    `blocks` [n, 4] lists the blocks of rows in time order. Each has its time step, its first row, the number of active
    rows, and the block that precedes it in time (or -1). `counters` [1 + n] must start at zero. Programs take their
    tiles by ticket, so a program waits only for others that are already running.
    """
    ticket = tl.atomic_add(counters, 1, sem="relaxed")
    block, first = ticket // (P // UNITS), ticket % (P // UNITS) * UNITS
    step, active, before = tl.load(blocks + 4 * block), tl.load(blocks + 4 * block + 2), tl.load(blocks + 4 * block + 3)
    ranks = tl.load(blocks + 4 * block + 1) + tl.arange(0, ROWS)
    live = (ranks < active)[:, None]
    ranks = tl.minimum(ranks, active - 1)
    row = tl.load(sentences + 3 * ranks)
    token = tl.load(sentences + 3 * ranks + 1) + step
    character = tl.load(ids + token)
    previous = tl.where(step == 0, tokens + row, token - 1)
    gates, inner = tl.arange(0, 4 * UNITS), tl.arange(0, DEPTH)
    left = states + previous.to(tl.int64)[:, None] * P + inner[None, :]
    right = weight + (gates // UNITS * P + first + gates % UNITS)[None, :] * P + inner[:, None]
    x = table + character.to(tl.int64)[:, None] * (4 * H) + (gates // UNITS * H + first + gates % UNITS)[None, :]
    z = tl.load(x, mask=live & (first + gates % UNITS < H)[None, :], other=0.0).to(tl.float32)

    if before >= 0:
        polls = 0
        while (tl.atomic_add(counters + 1 + before, 0, sem="acquire") < P // UNITS) & (polls < MAX_POLLS):
            polls += 1
        if polls == MAX_POLLS:
            tl.store(faults, 1)

    units = first + tl.arange(0, UNITS)[None, :]
    cell = cells + row.to(tl.int64)[:, None] * P + units
    c = tl.load(cell, mask=live, other=0.0, cache_modifier=".cg")
    for k in range(0, P, DEPTH):
        z = tl.dot(tl.load(left + k, mask=live, other=0.0), tl.load(right + k), z)
    i, f, g, o = _gates(z, ROWS, UNITS)
    h, c = _cell(i, f, g, o, c)
    tl.store(cell, c, mask=live)
    tl.store(states + token.to(tl.int64)[:, None] * P + units, h, mask=live)
    tl.debug_barrier()
    tl.atomic_add(counters + 1 + block, 1, sem="release")


@triton.jit
def _poll(at: tl.tensor, live: tl.tensor) -> tl.tensor:
    return tl.load(at, mask=live, other=0.0, volatile=True)


@triton.jit
def _unwritten(h: tl.tensor) -> tl.tensor:
    return h.to(tl.int16, bitcast=True) == UNWRITTEN


@triton.jit
def persistent_steps(
    states: tl.tensor,
    cells: tl.tensor,
    weight: tl.tensor,
    table: tl.tensor,
    ids: tl.tensor,
    sentences: tl.tensor,
    faults: tl.tensor,
    tokens: tl.int32,
    active: tl.int32,
    begin: tl.int32,
    end: tl.int32,
    H: tl.constexpr,
    P: tl.constexpr,
    ROWS: tl.constexpr,
    UNITS: tl.constexpr,
    SLICES: tl.constexpr,
    HELD: tl.constexpr,
) -> None:
    """Run the time steps from `begin` to `end` of the first `active` sentences, with the weights kept on the chip.

    A program holds its units' weights, HELD quarters in registers and the rest in shared memory, and each warp sums one
    of the SLICES of the inputs. All programs must run at once (a cooperative launch). They synchronise through the
    states, which start as UNWRITTEN and are polled until all have been written.
    """
    Q: tl.constexpr = P // 4
    first, gates = tl.program_id(0) * UNITS, tl.arange(0, 4 * UNITS)
    inner = tl.arange(0, SLICES)[:, None, None] * (Q // SLICES) + tl.arange(0, Q // SLICES)[None, None, :]
    own = weight + (gates // UNITS * P + first + gates % UNITS)[None, :, None] * P + inner
    # Triton keeps an operand in registers only if it is the result of a matmul.
    identity = tl.broadcast_to((gates[None, :, None] == gates).to(tl.float16), (SLICES, 4 * UNITS, 4 * UNITS))
    w0 = tl.dot(identity, tl.load(own), out_dtype=tl.float16)
    w1 = tl.load(own + Q)
    if HELD > 1:
        w1 = tl.dot(identity, w1, out_dtype=tl.float16)
    w2, w3 = tl.load(own + 2 * Q), tl.load(own + 3 * Q)

    ranks = tl.arange(0, ROWS)
    row = tl.load(sentences + 3 * ranks, mask=ranks < active, other=0)
    origin = tl.load(sentences + 3 * ranks + 1, mask=ranks < active, other=0)
    length = tl.load(sentences + 3 * ranks + 2, mask=ranks < active, other=0)
    units = first + tl.arange(0, UNITS)[None, :]
    cell = cells + row.to(tl.int64)[:, None] * P + units
    c = tl.load(cell, mask=(ranks < active)[:, None], other=0.0)
    character = tl.load(ids + origin + begin, mask=begin < length, other=0)
    polls = 0
    for step in range(begin, end):
        live = (step < length)[:, None]
        x = table + character.to(tl.int64)[:, None] * (4 * H) + units
        real = live & (units < H)
        xi, xf = tl.load(x, mask=real, other=0.0), tl.load(x + H, mask=real, other=0.0)
        xg, xo = tl.load(x + 2 * H, mask=real, other=0.0), tl.load(x + 3 * H, mask=real, other=0.0)
        character = tl.load(ids + origin + step + 1, mask=step + 1 < length, other=0)

        previous = tl.where(step == 0, tokens + row, origin + step - 1)
        at, read = states + previous.to(tl.int64)[None, :, None] * P + inner, live[None, :, :]
        h0 = tl.zeros((SLICES, ROWS, Q // SLICES), tl.float16)
        h1, h2, h3, missing = h0, h0, h0, 1
        while missing > 0:
            h0, h1, h2, h3 = _poll(at, read), _poll(at + Q, read), _poll(at + 2 * Q, read), _poll(at + 3 * Q, read)
            late = _unwritten(h0) | _unwritten(h1) | _unwritten(h2) | _unwritten(h3)
            missing = tl.max(late.to(tl.int32)) * (polls < MAX_POLLS)
            polls += missing

        z = tl.dot(w0, tl.permute(h0, (0, 2, 1)))
        z = tl.dot(w1, tl.permute(h1, (0, 2, 1)), z)
        z = tl.dot(w2, tl.permute(h2, (0, 2, 1)), z)
        z = tl.dot(w3, tl.permute(h3, (0, 2, 1)), z)
        i, f, g, o = _gates(tl.trans(tl.sum(z, 0)), ROWS, UNITS)
        h, next_c = _cell(i + xi, f + xf, g + xg, o + xo, c)
        c = tl.where(live, next_c, c)
        tl.store(states + (origin + step).to(tl.int64)[:, None] * P + units, h, mask=live)
    tl.store(cell, c, mask=(ranks < active)[:, None])
    if polls == MAX_POLLS:
        tl.store(faults, 1)
