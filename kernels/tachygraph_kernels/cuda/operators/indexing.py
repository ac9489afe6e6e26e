"""Looking rows up. The host works out the indices, and the kernel that reads the rows follows them."""

from tachygraph_kernels.cuda.builder import Builder
from tachygraph_kernels.cuda.values import Integers, Tensor, Term
from tachygraph_kernels.errors import BackendError, DocumentError
from tachygraph_kernels.rows import Array, Rows, edges, runs


def positions(builder: Builder, like: Integers | Tensor) -> Integers:
    def values(rows: Rows) -> Array:
        counts = like.axis.counts(rows)
        return runs(0 * counts, counts)

    return builder.once(("positions", like.axis), lambda: Integers(like.axis, values))


def within(builder: Builder, index: Integers, size: int) -> Integers:
    """The index, refused if it leaves a table of `size` rows: a kernel would read whatever lies there."""

    def values(rows: Rows) -> Array:
        found = index.values(rows)  # on a short row, argmin takes a fifth of the time of min
        if len(found) and not 0 <= found.item(found.argmin()) <= found.item(found.argmax()) < size:
            raise DocumentError(f"an id or position is outside the network's table of {size:,}")
        return found

    return builder.once(("within", index, size), lambda: Integers(index.axis, values))


def gather(builder: Builder, table: Array, index: Integers, *, axis: int = 0) -> Tensor:
    if axis:
        raise BackendError("the cuda backend gathers only whole rows of a weight")
    buffer = builder.weight(table)
    return Tensor(index.axis, buffer.width, (Term(buffer, within(builder, index, buffer.rows)),))


def pick(builder: Builder, x: Tensor, picks: Integers) -> Tensor:
    def values(rows: Rows) -> Array:
        return edges(x.axis.counts(rows))[:-1].repeat(picks.axis.counts(rows)) + picks.values(rows)

    index = builder.once(("pick", x.axis, picks), lambda: Integers(picks.axis, values))
    return builder.gather(x, within(builder, index, x.axis.capacity))


def first(builder: Builder, x: Tensor) -> Tensor:
    index = Integers(builder.batch, lambda rows: edges(x.axis.counts(rows))[:-1])
    return builder.gather(x, builder.once(("first", x.axis), lambda: index))


OPERATORS = {"Positions": positions, "Gather": gather, "Pick": pick, "First": first}
