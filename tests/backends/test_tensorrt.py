"""The backend's own logic, over a mock of TensorRT that enforces the documented rules. This is no run of an engine."""

import ctypes
import inspect
import re
from types import SimpleNamespace

import numpy as np
import pytest

import tachygraph
from interpreter import Interpreter
from tachygraph import BackendError, probes
from tachygraph.backends import fp16, tensorrt
from tachygraph.backends.base import Settings
from tachygraph.backends.onnxruntime import onnxruntime
from tachygraph.backends.tensorrt import TensorRTBackend, engines, profiles
from tachygraph.bundle import Bundle
from tachygraph.errors import DeviceMemoryError
from tachygraph.tasks import TASKS
from tachygraph_kernels import machine
from tachygraph_kernels.rows import LENGTH, Rows

real = pytest.importorskip("tensorrt_rtx")
TOKENS = 1024


class Host(Interpreter):
    handle = 7

    def enter(self):
        pass


class Context:
    def __init__(self, bundle, logger):
        self._signature, self._logger, self._failure = bundle.manifest.signature, logger, None
        self._session = onnxruntime.InferenceSession(fp16.serialize(bundle), providers=["CPUExecutionProvider"])
        self._profiles = profiles.profiles(self._signature, TOKENS)
        self._profile, self._shapes, self._addresses = self._profiles[0], {}, {}

    def set_optimization_profile_async(self, index, stream):
        self._profile, self._shapes, self._addresses = self._profiles[index], {}, {}
        return stream == Host.handle

    def set_input_shape(self, name, shape):
        least, _, most = self._profile.shapes(self._signature.inputs[name])
        self._shapes[name] = shape
        return all(a <= b <= c for a, b, c in zip(least, shape, most, strict=True))

    def set_tensor_address(self, name, address):
        self._addresses[name] = address
        return address % 256 == 0

    def get_tensor_shape(self, name):
        port, inputs = self._signature.outputs[name], self._signature.inputs
        like = next((each for each in inputs if inputs[each].axis == port.axis), None)
        rank = 1 if port.axis == "batch" else 2
        return real.Dims([*self._shapes[like or "input_ids"][:rank], *filter(None, [port.width])])

    def execute_async_v3(self, stream):
        if self._failure:
            self._logger.log(real.ILogger.Severity.ERROR, self._failure)
            return False
        feed = {name: self._view(name, self._shapes[name], port) for name, port in self._signature.inputs.items()}
        outputs = self._signature.outputs
        for name, values in zip(outputs, self._session.run(list(outputs), feed), strict=True):
            self._view(name, values.shape, outputs[name])[...] = values
        return stream == Host.handle

    def _view(self, name, shape, port):
        block = ctypes.c_uint8 * (int(np.prod(shape)) * np.dtype(port.dtype).itemsize)
        return np.frombuffer(block.from_address(self._addresses[name]), port.dtype).reshape(shape)


@pytest.fixture
def open_backend(tiny_bundle, monkeypatch):
    def open_for(task, refusals=0):
        bundle, rebuilds = Bundle.open(tiny_bundle(task)), []
        names = [*bundle.manifest.signature.inputs, *bundle.manifest.signature.outputs]

        def runtime(logger):
            engine = SimpleNamespace(
                num_io_tensors=len(names),
                get_tensor_name=names.__getitem__,
                create_execution_context=lambda: Context(bundle, logger),
            )
            return SimpleNamespace(deserialize_cuda_engine=lambda _: engine if len(rebuilds) > refusals else None)

        def ensure(_, target, *, rebuild):
            rebuilds.append(rebuild)
            return bundle.path / "model.onnx", target

        library = SimpleNamespace(__version__="0", ILogger=real.ILogger, Runtime=runtime)
        monkeypatch.setattr(machine, "gpus", lambda: (machine.GpuInfo("mock", 89, 1 << 34, 13000),))
        monkeypatch.setattr(engines, "load_library", lambda _: library)
        monkeypatch.setattr(engines, "open_gpu", lambda _: Host())
        monkeypatch.setattr(engines, "ensure", ensure)
        monkeypatch.setattr(engines, "read", lambda *_: b"")
        return (
            bundle,
            TensorRTBackend(bundle, Settings(gpu=0, precision="fp16", threads=1, batch_tokens=TOKENS)),
            rebuilds,
        )

    return open_for


def test_every_method_called_exists_in_the_bindings():
    source = inspect.getsource(tensorrt)
    for owner, kind in (("context", real.IExecutionContext), ("_engine", real.ICudaEngine), ("_runtime", real.Runtime)):
        called = set(re.findall(rf"{owner}\.(\w+)", source))
        assert called and called <= set(dir(kind))


@pytest.mark.parametrize("task", TASKS)
def test_shapes_and_buffers_carry_the_probes(open_backend, task):
    bundle, backend, _ = open_backend(task)
    assert probes.check(bundle, backend, "fp16", probes.load(bundle)).passed
    backend.close()


def test_results_outlast_later_batches(open_backend):
    _, backend, _ = open_backend("entities")
    a, b, large = (
        Rows({"input_ids": np.arange(2 * n) + k}, {LENGTH: np.array([n, n])}) for n, k in ((9, 5), (9, 7), (300, 5))
    )
    first, other, _, again = (backend.run(rows, ("logits",))["logits"] for rows in (a, b, large, a))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_a_refused_engine_is_rebuilt_once(open_backend):
    assert open_backend("entities", refusals=1)[2] == [False, True]
    with pytest.raises(BackendError, match="TensorRT can't load"):
        open_backend("entities", refusals=2)


@pytest.mark.parametrize(("reason", "kind"), [("OutOfMemory (9 bytes)", DeviceMemoryError), ("Cask", BackendError)])
def test_a_failure_has_the_loggers_reason(open_backend, reason, kind):
    _, backend, _ = open_backend("entities")
    backend._context._failure = reason
    with pytest.raises(kind, match=re.escape(reason)) as caught:
        backend.run(Rows({"input_ids": np.arange(5)}, {LENGTH: np.array([5])}), ("logits",))
    assert caught.type is kind


@pytest.mark.gpu
@pytest.mark.parametrize("task", TASKS)
def test_on_a_gpu(tiny_bundle, task):
    if machine.gpus()[0].capability not in engines.RTX_ALL and "tensorrt" not in engines.installed():
        pytest.skip("tensorrt-rtx does not support this GPU")
    with tachygraph.load(tiny_bundle(task), backend="tensorrt") as model:  # loading runs the probes
        assert (model.backend, model.precision) == ("tensorrt", "fp16")
