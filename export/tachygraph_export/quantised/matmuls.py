"""Find the matmuls that are worth quantising, and describe their inputs."""

from pathlib import Path
from typing import NamedTuple

import onnx
from onnx import numpy_helper

from tachygraph_export.rewriting import LinearLayer, steps
from tachygraph_kernels.rows import Array

_MIN_WIDTH = 32


class ActivationStatistics(NamedTuple):
    """These statistics have one value for each channel of a matmul's input."""

    mean: Array
    deviation: Array
    peak: Array
    """The peak is the largest magnitude that the channel reached."""


def quantisable(graph: onnx.GraphProto) -> list[LinearLayer]:
    """Return the matmuls that are worth quantising.

    The output heads are left out, because they are small and no later layer would average out their error.
    """
    shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
    outputs = {each.name for each in graph.output}
    heads = {each.input[0] for each in graph.node if outputs.intersection(each.output)}
    linears = (step for step in steps(graph) if isinstance(step, LinearLayer))
    return [each for each in linears if min(shapes[each.weight]) >= _MIN_WIDTH and each.output not in heads]


def read(graph: onnx.GraphProto, folder: Path, name: str) -> Array:
    """Read the weight `name` of a graph that is saved in `folder`."""
    return numpy_helper.to_array(next(each for each in graph.initializer if each.name == name), str(folder))
