"""Rounding a product's input to FP8 inside the kernel that computes it, so that rounding takes no pass of its own.

Such a kernel's first three arguments are its output, that output in FP8, and the inverse of the scale.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from tachygraph_kernels.cuda.steps import FP8, Buffer, Launch, Step
from tachygraph_kernels.errors import BackendError

UNUSED = None, None
"""The second and third argument, until a rounding is asked for."""
_KERNELS = "attention.attention", "product.product", "rowwise.combine"


def rounded(steps: list[Step], source: Buffer, scale: float) -> Buffer:
    """Changes the step that writes `source`, so that it also writes the result."""
    for index, step in reversed(list(enumerate(steps))):
        if isinstance(step, Launch) and step.kernel in _KERNELS and step.arguments[:3] == (source, *UNUSED):
            result = Buffer.new(source.rows, source.width, FP8)
            steps[index] = replace(step, arguments=(source, result, 1 / scale, *step.arguments[3:]))
            return result
    raise BackendError("the cuda backend rounds a value to FP8 once, and only after a norm, GELU or attention")


def without_unread(steps: list[Step], outputs: Iterable[Buffer]) -> list[Step]:
    """The steps, less the FP16 outputs that are read only in their rounded form."""
    uses = Counter(buffer.memory for step in steps for buffer in step.buffers)
    uses.update(buffer.memory for buffer in outputs)

    def lean(step: Step) -> Step:
        if isinstance(step, Launch) and step.kernel in _KERNELS and step.arguments[1]:
            return step if uses[step.buffers[0].memory] > 1 else replace(step, arguments=(None, *step.arguments[1:]))
        return step

    return list(map(lean, steps))
