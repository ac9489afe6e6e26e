"""Reading an ONNX graph, with its weights mapped from its external data."""

import mmap
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tachygraph_kernels.onnx_schema import DATA_TYPES, Model
from tachygraph_kernels.rows import Array


class Node(NamedTuple):
    operator: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]
    """Numbers and tensors. Any other is None."""


class Graph(NamedTuple):
    nodes: list[Node]
    weights: dict[str, Array]
    model: bytes
    """The serialized model, without its external data."""
    files: dict[str, mmap.mmap]

    def release(self) -> None:
        """Give back the pages of the weights that have been read. They return when they are next needed."""
        for mapped in self.files.values() if hasattr(mmap, "MADV_DONTNEED") else ():
            mapped.madvise(mmap.MADV_DONTNEED)


def _array(tensor: Any, data: Any) -> Array:
    if tensor.data_type in DATA_TYPES:
        dtype = np.dtype(DATA_TYPES[tensor.data_type])
    else:  # FP8 is read only by backends whose extras install onnx.
        from onnx.helper import tensor_dtype_to_np_dtype

        dtype = tensor_dtype_to_np_dtype(tensor.data_type)
    return np.frombuffer(data, dtype).reshape(tensor.dims)


def _value(attribute: Any) -> Any:
    if attribute.HasField("t") and attribute.t.HasField("raw_data"):
        return _array(attribute.t, attribute.t.raw_data)
    return next((getattr(attribute, field) for field in "fi" if attribute.HasField(field)), None)


def read_graph(model: bytes, map_file: Callable[[str], mmap.mmap]) -> Graph:
    """Read a model that the export saved, whose weights are all raw bytes. `map_file` gives external data by name."""
    graph = Model.FromString(model).graph
    weights: dict[str, Array] = {}
    files: dict[str, mmap.mmap] = {}
    for tensor in graph.initializer:
        data = tensor.raw_data
        if place := {entry.key: entry.value for entry in tensor.external_data}:
            if (name := place["location"]) not in files:
                files[name] = map_file(name)
            data = np.frombuffer(files[name], np.uint8, int(place["length"]), int(place["offset"]))
        weights[tensor.name] = _array(tensor, data)
    nodes = [
        Node(node.op_type, list(node.input), list(node.output), {each.name: _value(each) for each in node.attribute})
        for node in graph.node
    ]
    return Graph(nodes, weights, model, files)
