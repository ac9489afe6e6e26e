"""Saving a graph with its weights in one file beside it."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tachygraph_export.graph import Network

_INLINE_BYTES = 256
"""Shape inference needs small constants inside the graph."""
_ALIGNMENT = 64


def save(network: Network, graph_path: Path, weights_path: Path) -> None:
    """Weights that the model holds itself, as a traced one does, are moved out too."""
    model = onnx.ModelProto()
    model.CopyFrom(network.model)
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer} | dict(network.weights)
    del model.graph.initializer[:]
    with weights_path.open("wb") as file:
        for name, values in weights.items():
            if values.nbytes <= _INLINE_BYTES:
                model.graph.initializer.append(numpy_helper.from_array(values, name))
                continue
            file.write(bytes(-file.tell() % _ALIGNMENT))
            tensor = model.graph.initializer.add(name=name, dims=values.shape, data_location=onnx.TensorProto.EXTERNAL)
            tensor.data_type = helper.np_dtype_to_tensor_dtype(values.dtype)
            for key, value in (("location", weights_path.name), ("offset", file.tell()), ("length", values.nbytes)):
                tensor.external_data.add(key=key, value=str(value))
            file.write(np.ascontiguousarray(values).data)
    graph_path.write_bytes(model.SerializeToString())
