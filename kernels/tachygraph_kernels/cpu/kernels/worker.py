"""The entry point: any number of threads work through a table of steps together.

No thread is owed any work. Each takes items from its own seat's share of a step, and then from the others', so a
thread may come late, leave early or never come. A step begins when every item of the one before is done.
"""

from tachygraph_kernels.cpu import steps
from tachygraph_kernels.cpu.kernels import ISA
from tachygraph_kernels.cpu.kernels.attention import attention
from tachygraph_kernels.cpu.kernels.matmul import matmul
from tachygraph_kernels.cpu.kernels.packing import pack
from tachygraph_kernels.cpu.kernels.rounding import round_rows
from tachygraph_kernels.cpu.kernels.rowwise import cell, combine, rotary, softmax
from tachygraph_kernels.cpu.kernels.strassen import pays, strassen
from tachygraph_kernels.cpu.kernels.vectors import (
    atomic_add,
    atomic_load,
    compare_exchange,
    inline,
    kernel,
    pause,
    reader,
    size_of,
)
from tachygraph_kernels.cpu.steps import FINISHED, PAUSED, STALLED, STEP_WORDS, Header, Job

_ITEMS = 1024
"""After so many, which take a fraction of a second, a thread goes back to Python to look for Ctrl-C."""
_SPINS = 50_000
"""About a millisecond. A wait that is longer is for a thread that has lost its core."""
_ROWS, _STRASSEN = ISA.rows, ISA.strassen
_HEADER_BYTES, _LINE = size_of(Header), 64
_PACK, _ROUND, _MATMUL, _COMBINE, _SOFTMAX, _ROTARY, _ATTENTION, _CELL = range(len(steps.KERNELS))
_read_header, _read_job, _padded = reader(Header), reader(Job), inline(steps.padded)


@inline
def _block(header: Header, seats: int) -> int:
    """The rows of an item. Blocks are of even size, and small enough for every seat to have an item."""
    if header.block < _ROWS:
        return header.block
    blocks = max((header.rows + header.block - 1) // header.block, (seats + header.parts - 1) // header.parts)
    return _padded(max(1, (header.rows + blocks - 1) // blocks), 2 * _ROWS if _STRASSEN else _ROWS)


@kernel
def _run(header: Header, record: int, first: int, last: int, part: int, scratch: int) -> None:
    # Only `strassen` keeps anything in the scratch memory from one item to the next, and marks that in its first line.
    mark, scratch = scratch, scratch + _LINE
    if _STRASSEN and header.kernel == _MATMUL and pays(record, last - first):
        strassen(record, first, last, part, mark, scratch)
    elif header.kernel == _MATMUL:
        matmul(record, first, last, part, scratch)
    elif header.kernel == _ATTENTION:
        attention(record, first, part, scratch)
    elif header.kernel == _COMBINE:
        combine(record, first, last, scratch)
    elif header.kernel == _ROUND:
        round_rows(record, first, last, scratch)
    elif header.kernel == _CELL:
        cell(record, first, last, header.time, scratch)
    elif header.kernel == _ROTARY:
        rotary(record, first, last)
    elif header.kernel == _SOFTMAX:
        softmax(record, first, last)
    else:
        pack(record, part, scratch)


@inline
def _claim(ticket: int, position: int, share: int) -> int:
    """The next item of a seat's share of this step, or -1. A ticket holds a step's number and its items taken."""
    while True:
        old = atomic_load(ticket)
        taken = max(0, old - (position << 32))
        if taken >= share:
            return -1
        if compare_exchange(ticket, old, (position << 32) + taken + 1):
            return taken


def work(address: int, seat: int, scratch: int, leaders: int, most_leaders: int) -> int:
    """Run items of the job at `address`, and say why it stopped. It gives way once `leaders` counts too many."""
    job, budget = _read_job(address), _ITEMS
    for position in range(job.position, job.length):
        record, done = job.table + 8 * STEP_WORDS * position, job.done + 8 * position
        header = _read_header(record)
        block = _block(header, job.seats)
        items, finished = (header.rows + block - 1) // block * header.parts, 0
        for other in range(seat, seat + job.seats):
            share = other % job.seats
            begin, end = items * share // job.seats, items * (share + 1) // job.seats
            while True:
                if not budget or atomic_load(address) or atomic_load(leaders) > most_leaders:
                    atomic_add(done, finished)
                    return FINISHED if atomic_load(address) else PAUSED
                taken = _claim(job.tickets + share * _LINE, position, end - begin)
                if taken < 0:
                    break
                number = begin + taken
                first = number // header.parts * block
                _run(
                    header,
                    record + _HEADER_BYTES,
                    first,
                    min(header.rows, first + block),
                    number % header.parts,
                    scratch,
                )
                finished, budget = finished + 1, budget - 1
        atomic_add(done, finished)
        spins = 0
        while atomic_load(done) < items:
            pause()
            spins += 1
            if spins == _SPINS:
                return STALLED
        compare_exchange(address + 8, position, position + 1)
    return FINISHED
