"""The repository's torch model as a backend, so that it gets our search, our batching and our overlap of host work."""

import torch

from tachygraph import Model
from tachygraph.backends.base import Limits, Settings
from tachygraph.bundle import Bundle
from tachygraph_bench.plugin import Setup
from tachygraph_export.checkpoint import fetch
from tachygraph_export.restore import study
from tachygraph_kernels.rows import Outputs, Rows

_GPU = Limits(tokens=65536, rows=4096, overhead=4096, lanes=2)
_CPU = Limits(tokens=2048, rows=2048, overhead=64)


class TorchBackend:
    name = identity = "torch"

    def __init__(self, setup: Setup, precision: str) -> None:
        # cuDNN's attention builds a plan for each new shape, and a search hardly repeats one.
        torch.backends.cuda.enable_cudnn_sdp(False)
        original = study(fetch(str(setup.sources[0])), trust_remote_code=setup.trust_remote_code).original
        self._original = original.to(setup.device, torch.float16 if precision == "fp16" else torch.float32)
        self._device, self._threads, self.limits = setup.device, setup.threads, _GPU if setup.gpu else _CPU

    def run(self, rows: Rows, outputs: tuple[str, ...]) -> Outputs:
        signature = self._original.signature
        torch.set_num_threads(self._threads)  # like the inference mode, it is a setting of the calling thread
        with torch.inference_mode():
            feed = [torch.from_numpy(each).to(self._device, non_blocking=True) for each in signature.pad(rows).values()]
            heads = dict(zip(signature.outputs, self._original(*feed), strict=True))
            return signature.unpad(rows, {name: heads[name].float().cpu().numpy() for name in outputs})

    def close(self) -> None:
        del self._original


def on_torch(setup: Setup, precision: str) -> Model:
    backend = TorchBackend(setup, precision)
    gpu = torch.device(setup.device).index if setup.gpu else None
    settings = Settings(gpu=gpu, precision=precision, threads=setup.threads, batch_tokens=backend.limits.tokens)
    return Model(Bundle.open(setup.bundle), backend, settings)
