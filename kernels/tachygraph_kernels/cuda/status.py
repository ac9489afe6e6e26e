"""Turn the CUDA driver's status codes into exceptions."""

from collections.abc import Callable
from typing import Any

from cuda.bindings import driver

from tachygraph_kernels.errors import BackendError, DeviceMemoryError


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a driver function, raise if its status is an error, and return its result."""
    status, *values = function(*arguments)
    if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise DeviceMemoryError("the GPU is out of memory: lower batch_tokens")
    if status != driver.CUresult.CUDA_SUCCESS:
        raise BackendError(f"{function.__name__} failed with {status.name}")
    return values[0] if values else None
