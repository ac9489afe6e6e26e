"""Reading an ONNX graph, with its weights mapped from their files."""

import mmap
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tachygraph_kernels.rows import Array


class Node(NamedTuple):
    operator: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]


class Graph(NamedTuple):
    nodes: list[Node]
    weights: dict[str, Array]
    maps: list[mmap.mmap]

    def release(self) -> None:
        """Give back the pages of the weights that have been read. They return when they are next needed."""
        for mapped in self.maps if hasattr(mmap, "MADV_DONTNEED") else ():
            mapped.madvise(mmap.MADV_DONTNEED)


def read_graph(path: Path) -> Graph:
    graph = onnx.load(path, load_external_data=False).graph
    weights: dict[str, Array] = {}
    maps: dict[str, mmap.mmap] = {}
    for tensor in graph.initializer:
        if place := {entry.key: entry.value for entry in tensor.external_data}:
            name = Path(place["location"]).name
            if name not in maps:
                with path.with_name(name).open("rb") as file:
                    maps[name] = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            values = np.frombuffer(maps[name], np.uint8, int(place["length"]), int(place["offset"]))
            weights[tensor.name] = values.view(helper.tensor_dtype_to_np_dtype(tensor.data_type)).reshape(tensor.dims)
        else:
            weights[tensor.name] = numpy_helper.to_array(tensor)
    nodes = [
        Node(n.op_type, list(n.input), list(n.output), {a.name: helper.get_attribute_value(a) for a in n.attribute})
        for n in graph.node
    ]
    return Graph(nodes, weights, list(maps.values()))
