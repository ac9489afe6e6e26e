"""Run a table of steps on any number of threads, with work stealing.

Each thread has a slot. It takes work items from its own slot's share of a step, and then steals from the other slots.
No item is reserved for a thread, so a thread may come late, leave early or never come. A step begins when every item of
the step before it is done.
"""

from tachygraph_kernels.cpu import steps
from tachygraph_kernels.cpu.kernels import ISA
from tachygraph_kernels.cpu.kernels.attention import attention
from tachygraph_kernels.cpu.kernels.matmul import matmul
from tachygraph_kernels.cpu.kernels.packing import pack
from tachygraph_kernels.cpu.kernels.quantising import quantise_rows
from tachygraph_kernels.cpu.kernels.rowwise import cell, combine, rotary, softmax
from tachygraph_kernels.cpu.kernels.strassen import is_worthwhile, strassen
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
from tachygraph_kernels.cpu.steps import CACHE_LINE, FINISHED, PAUSED, STALLED, STEP_WORDS, Header, JobState

_ITEMS_PER_CALL = 1024
"""A thread returns to Python to check for Ctrl-C after this many work items, which take a fraction of a second."""
_MAX_SPINS = 50_000
"""This many spins take about a millisecond. A longer wait means that another thread has been descheduled."""
_ROWS, _STRASSEN = ISA.rows, ISA.strassen
_HEADER_BYTES = size_of(Header)
_PACK, _QUANTISE, _MATMUL, _COMBINE, _SOFTMAX, _ROTARY, _ATTENTION, _CELL = range(len(steps.KERNELS))
_read_header, _read_job, _padded = reader(Header), reader(JobState), inline(steps.padded)


@inline
def _block(header: Header, slots: int) -> int:
    """Return the number of rows in a work item. Blocks are balanced, and small enough to give every slot an item."""
    if header.block < _ROWS:
        return header.block
    blocks = max((header.rows + header.block - 1) // header.block, (slots + header.parts - 1) // header.parts)
    return _padded(max(1, (header.rows + blocks - 1) // blocks), 2 * _ROWS if _STRASSEN else _ROWS)


@kernel
def _run(header: Header, record: int, first: int, last: int, part: int, scratch: int) -> None:
    # Only `strassen` keeps data in the scratch memory between items. The first cache line says what it has kept.
    cached, scratch = scratch, scratch + CACHE_LINE
    if _STRASSEN and header.kernel == _MATMUL and is_worthwhile(record, last - first):
        strassen(record, first, last, part, cached, scratch)
    elif header.kernel == _MATMUL:
        matmul(record, first, last, part, scratch)
    elif header.kernel == _ATTENTION:
        attention(record, first, part, scratch)
    elif header.kernel == _COMBINE:
        combine(record, first, last, scratch)
    elif header.kernel == _QUANTISE:
        quantise_rows(record, first, last, scratch)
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
    """Claim the next item of a slot's share of this step, and return its number, or -1 if none is left.

    The slot's ticket has the step's position in its high 32 bits, and the number of claimed items in its low ones.
    """
    while True:
        old = atomic_load(ticket)
        taken = max(0, old - (position << 32))
        if taken >= share:
            return -1
        if compare_exchange(ticket, old, (position << 32) + taken + 1):
            return taken


def work(address: int, slot: int, scratch: int, callers: int, max_callers: int) -> int:
    """Run items of the job at `address` from `slot`, and return FINISHED, PAUSED or STALLED.

    `scratch` is this thread's own memory. The thread pauses when the counter at `callers` exceeds `max_callers`.
    """
    job, budget = _read_job(address), _ITEMS_PER_CALL
    for position in range(job.position, job.length):
        record, done = job.table + 8 * STEP_WORDS * position, job.done + 8 * position
        header = _read_header(record)
        block = _block(header, job.slots)
        items, finished = (header.rows + block - 1) // block * header.parts, 0
        for other in range(slot, slot + job.slots):
            share = other % job.slots
            begin, end = items * share // job.slots, items * (share + 1) // job.slots
            while True:
                if not budget or atomic_load(address) or atomic_load(callers) > max_callers:
                    atomic_add(done, finished)
                    return FINISHED if atomic_load(address) else PAUSED
                taken = _claim(job.tickets + share * CACHE_LINE, position, end - begin)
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
            if spins == _MAX_SPINS:
                return STALLED
        compare_exchange(address + 8, position, position + 1)
    return FINISHED
