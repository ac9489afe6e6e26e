"""Running sentences of any length through the LSTM, in chunks, with next to no padding."""

from collections.abc import Sequence

import numpy as np

from tachygraph.backends.base import Limits
from tachygraph.task import Forward
from tachygraph.tasks.embed.sentences import Sentences
from tachygraph_kernels.rows import LENGTH, Array, Rows, Signature, offsets_of, runs

READS = "reads"
_BATCH_ROWS = 128
"""A CPU's matmul reaches its peak at this many rows. Chunks are short enough for a batch to hold that many."""


def read(
    sentences: Sentences, output: str, widths: Sequence[int], forward: Forward, signature: Signature, limits: Limits
) -> Array:
    """Return the named output at every position that is read. Direction d gives `widths[d]` of its columns."""
    ids, lengths, positions, reads = sentences
    if limits.whole_sentences and lengths.max() <= limits.tokens // 8:
        # The backend shrinks the batch itself and starts from a zero state. Its array becomes the result, uncopied.
        inputs = {"input_ids": ids, "positions": positions}
        if output == "bits":
            inputs["targets"] = sentences.targets()
        return forward(Rows(inputs, {LENGTH: lengths, READS: reads}), (output,))[output]

    origins, targets = offsets_of(lengths), sentences.targets()
    read_at = np.full(ids.shape, -1)
    np.put_along_axis(read_at, positions + origins[:-1].repeat(reads)[:, None], np.arange(len(positions))[:, None], 0)
    result = np.empty((len(positions), sum(widths)), np.float32)
    columns = offsets_of(np.array(widths))
    longest_chunk, batch_size = _shape(lengths, signature, limits)

    # The longest sentences start first, and each that ends frees its row for the next, so all end at about one time.
    waiting = np.argsort(-lengths, kind="stable")
    at = end = np.empty(0, np.int64)
    state = np.empty((0, signature.inputs["state"].width or 0), np.float32)
    while len(waiting) or len(at):
        new, waiting = waiting[: batch_size - len(at)], waiting[batch_size - len(at) :]
        if len(new):
            at, end = np.concatenate([at, origins[new]]), np.concatenate([end, origins[new + 1]])
            state = np.concatenate([state, np.zeros((len(new), state.shape[1]), np.float32)])
        steps = _steps(end - at, longest_chunk, limits)
        where = runs(at, steps)
        counts, picks = _reads(read_at[where], steps)
        inputs = {"input_ids": ids[where], "state": state}
        inputs["positions"], inputs["targets"] = np.zeros((2, counts.sum(), len(widths)), np.int64)
        for column, (slots, offsets, rows) in enumerate(picks):
            inputs["positions"][slots, column], inputs["targets"][slots, column] = offsets, targets[rows, column]
        outputs = forward(Rows(inputs, {LENGTH: steps, READS: counts}), (output, "next_state"))
        for (slots, _, rows), first, last in zip(picks, columns, columns[1:], strict=False):
            result[rows, first:last] = outputs[output][slots, first:last]
        at, state = at + steps, outputs["next_state"]
        if not (going := at < end).all():
            at, end, state = at[going], end[going], state[going]
    return result


def _shape(lengths: Array, signature: Signature, limits: Limits) -> tuple[int, int]:
    """Return the length of the longest chunk, and the number of sentences in a batch."""
    if limits.whole_sentences:
        return max(1, limits.tokens // 8), len(lengths)
    chunk = min(max(8, limits.tokens // _BATCH_ROWS), signature.max_length)
    # The longest sentence sets the number of steps, and spreading the others over them keeps every matmul wide.
    spread = -(-int(lengths.sum()) // int(lengths.max()))
    return chunk, max(1, min(spread, limits.tokens // chunk, limits.rows))


def _steps(left: Array, longest: int, limits: Limits) -> Array:
    """Return each sentence's steps. A chunk stops short where its padding would cost more than another call."""
    if not limits.packed and left.min() < longest:
        padding = (np.arange(1, longest + 1)[:, None] - left).clip(0).sum(1)
        longest = int(np.count_nonzero(padding <= limits.overhead // 4))
    return np.minimum(left, longest)


def _reads(read_at: Array, steps: Array) -> tuple[Array, list[tuple[Array, Array, Array]]]:
    """Return each row's number of reads, and for each direction their slots, steps and rows in the result.

    The directions pass different words in one chunk, so a row gets as many reads as its busier direction needs.
    """
    bounds = offsets_of(steps)
    found = [np.flatnonzero(column >= 0) for column in read_at.T]
    firsts = [places.searchsorted(bounds) for places in found]
    sizes = np.diff(firsts)
    counts = sizes.max(0)
    slots = offsets_of(counts)[:-1]
    return counts, [
        (runs(slots, size), places - bounds[:-1].repeat(size), column[places])
        for places, size, column in zip(found, sizes, read_at.T, strict=True)
    ]
