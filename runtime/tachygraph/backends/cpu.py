"""Our own CPU backend: exact integer matmuls on unpadded rows, in kernels that Numba compiles."""

from importlib.util import find_spec

from tachygraph.backends.base import Limits, Settings, UnavailableError, is_exact
from tachygraph.bundle import GRAPH, Bundle, quantised_graph
from tachygraph_kernels import machine
from tachygraph_kernels.cpu import isa
from tachygraph_kernels.rows import Outputs, Rows

_BYTES_PER_TOKEN = 1 << 18
"""Batches shrink until a container has this much memory for each token on each core. A token uses up to 50 KB."""


def require_numba() -> None:
    if not isa.is_x86():
        raise UnavailableError("the cpu backend has kernels only for x86-64")
    if missing := [name for name in ("numba", "llvmlite") if not find_spec(name)]:
        raise UnavailableError(f"the cpu backend needs {missing[0]}, which is not installed")


class CpuBackend:
    name = "cpu"

    def __init__(self, bundle: Bundle, settings: Settings) -> None:
        recheck_margin, signature = bundle.recheck_margin(settings.precision), bundle.manifest.signature
        require_numba()
        if not bundle.manifest.lean:
            raise UnavailableError("the cpu backend runs only tachygraph's native graphs, and this one is traced")
        from tachygraph_kernels.cpu import library
        from tachygraph_kernels.cpu.executor import CpuExecutor
        from tachygraph_kernels.cpu.threads import ThreadPool
        from tachygraph_kernels.cpu.weights import Weights
        from tachygraph_kernels.lowering import lower

        graphs = bundle.graphs(GRAPH, *([quantised_graph("int8")] if settings.precision == "int8" else []))
        graph, int8 = graphs[0], next(iter(graphs[1:]), None)
        program, instructions = lower(graph, signature, int8=int8), isa.chosen()
        # More threads than cores would only wait for each other.
        self._pool = ThreadPool(library.load(instructions), min(settings.threads, machine.cpus()))
        weights = Weights(instructions, self._pool, graphs)
        self._executor = self._exact = CpuExecutor(program, weights, self._pool)
        if int8 and any(map(is_exact, signature.outputs)):
            self._exact = CpuExecutor(lower(graph, signature), weights, self._pool)

        # An LSTM's step is bound by reading its weights, so all cores share one batch and each reads its part.
        lanes = 1 if program.recurrent else self._pool.threads
        tokens = int(max(1, min(settings.batch_tokens, machine.memory_limit() // (lanes * _BYTES_PER_TOKEN))))
        self.limits = Limits(
            tokens=tokens, rows=tokens, packed=True, lanes=lanes, fills_device=True, recheck_margin=recheck_margin
        )
        self.identity = f"{instructions.name} {library.version()}"

    def run(self, rows: Rows, outputs: tuple[str, ...]) -> Outputs:
        return (self._exact if any(map(is_exact, outputs)) else self._executor).run(rows, outputs)

    def close(self) -> None:
        self._pool.close()
        del self._executor, self._exact
