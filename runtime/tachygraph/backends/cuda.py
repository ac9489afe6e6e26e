"""Our own backend: cuBLASLt and Triton kernels on unpadded rows, replayed as CUDA graphs."""

from importlib.metadata import version

from tachygraph.backends.base import Limits, Settings, UnavailableError, is_exact
from tachygraph.bundle import GRAPH, Bundle, quantised_graph
from tachygraph_kernels import machine
from tachygraph_kernels.cuda import cubins
from tachygraph_kernels.cuda.plan import Network, Plan
from tachygraph_kernels.cuda.recurrent import RecurrentNetwork, RecurrentPlan, is_recurrent
from tachygraph_kernels.cuda.steps import Device, Step
from tachygraph_kernels.lowering import Graph, read_graph
from tachygraph_kernels.rows import Outputs, Rows

CUBINS = "cubins"
LANES = 2
_OLDEST = {"fp16": 80, "fp8": 89}


def _graph(bundle: Bundle, capability: int, precision: str) -> Graph:
    if capability < (oldest := _OLDEST[precision]):
        raise UnavailableError(
            f"the cuda backend needs sm_{oldest} or later for {precision}, and this GPU is sm_{capability}"
        )
    if not bundle.manifest.lean:
        raise UnavailableError(
            "the cuda backend runs only the architectures that tachygraph restates, not traced graphs"
        )
    return read_graph(bundle.path / (GRAPH if precision == "fp16" else quantised_graph(precision)))


def build(bundle: Bundle, capability: int) -> int:
    """Store in the bundle every cubin that it needs on such a GPU, and return their number. Needs no GPU."""
    steps: list[Step] = []
    for precision in ("fp16", "fp8") if "fp8" in bundle.manifest.parity and capability >= _OLDEST["fp8"] else ("fp16",):
        graph = _graph(bundle, capability, precision)
        network = (RecurrentNetwork if is_recurrent(graph) else Network)(graph, bundle.manifest.signature, capability)
        steps += network.all_steps()
    found = cubins.obtain(cubins.variants(steps), capability, [bundle.path / CUBINS])
    cubins.store(found, capability, bundle.path / CUBINS)
    return len(found)


class CudaBackend:
    name = "cuda"

    def __init__(self, bundle: Bundle, settings: Settings, device: Device | None = None) -> None:
        """`device` stands in for the GPU when kernels run in Triton's interpreter."""
        self.identity = "interpreter"
        capability = device.capability if device else machine.gpus()[settings.gpu or 0].capability
        doubt, signature = bundle.doubt(settings.precision), bundle.manifest.signature
        graph = _graph(bundle, capability, settings.precision)  # refused before it costs GPU memory
        if device is None:
            from tachygraph_kernels.cuda.gpu import Gpu

            assert settings.gpu is not None
            device = Gpu(settings.gpu, [bundle.path / CUBINS])
            self.identity = f"{machine.gpus()[settings.gpu]} nvmath {version('nvmath-python')}"
        self._plan: Plan | RecurrentPlan
        if recurrent := is_recurrent(graph):
            network = RecurrentNetwork(graph, signature, device.capability, device.multiprocessors)
            self._plan = RecurrentPlan(network, device, lanes=LANES)
        else:
            self._plan = Plan(Network(graph, signature, device.capability), device, lanes=LANES)
        self._exact = self._plan
        if settings.precision == "fp8" and any(map(is_exact, signature.outputs)):
            self._exact = Plan(Network(_graph(bundle, capability, "fp16"), signature, capability), device, lanes=LANES)
        tokens = settings.batch_tokens
        self.limits = Limits(tokens=tokens, rows=tokens, packed=True, lanes=LANES, checks_finite=recurrent, doubt=doubt)

    def run(self, rows: Rows, outputs: tuple[str, ...]) -> Outputs:
        return (self._exact if any(map(is_exact, outputs)) else self._plan).run(rows, outputs)

    def close(self) -> None:
        del self._plan, self._exact
