"""The backends, and what each can do."""

from importlib import import_module

from tachygraph.backends.base import Abilities, Backend, Settings, UnavailableError
from tachygraph.bundle import Bundle
from tachygraph.errors import needs_extra

# On each device, `auto` tries the backends in this order.
BACKENDS = {
    "cpu": Abilities(class_name="CpuBackend", on_cpu=("int16", "int8"), survives_fork=True),
    "cuda": Abilities(class_name="CudaBackend", on_gpu=("fp16", "fp8")),
    "tensorrt": Abilities(class_name="TensorRTBackend", on_gpu=("fp16",)),
    "onnxruntime": Abilities(class_name="OnnxRuntimeBackend", on_cpu=("fp32", "int8"), on_gpu=("fp16", "fp32")),
}


def create(bundle: Bundle, name: str, settings: Settings) -> Backend:
    """Open a backend without checking it."""
    with needs_extra(name, f"the {name} backend", UnavailableError):
        return getattr(import_module(f"{__name__}.{name}"), BACKENDS[name].class_name)(bundle, settings)
