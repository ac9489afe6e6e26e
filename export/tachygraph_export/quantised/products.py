"""The products that are worth quantising, and what is known of their inputs."""

from pathlib import Path
from typing import NamedTuple

import onnx
from onnx import numpy_helper

from tachygraph_export.rewriting import Linear, steps
from tachygraph_kernels.rows import Array

_NARROWEST = 32


class Spread(NamedTuple):
    """Of each channel of a product's input."""

    mean: Array
    deviation: Array
    peak: Array
    """The largest magnitude."""


def wide(graph: onnx.GraphProto) -> list[Linear]:
    """Without the heads: they are small, and nothing after them would even out their error."""
    shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
    outputs = {each.name for each in graph.output}
    heads = {each.input[0] for each in graph.node if outputs.intersection(each.output)}
    linears = (step for step in steps(graph) if isinstance(step, Linear))
    return [each for each in linears if min(shapes[each.weight]) >= _NARROWEST and each.output not in heads]


def read(graph: onnx.GraphProto, folder: Path, name: str) -> Array:
    """A weight of a graph that is saved in `folder`."""
    return numpy_helper.to_array(next(each for each in graph.initializer if each.name == name), str(folder))
