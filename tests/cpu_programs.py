"""Run small programs on the cpu target, without a bundle."""

import numpy as np

from tachygraph_kernels import program as p
from tachygraph_kernels.cpu import isa, library
from tachygraph_kernels.cpu.executor import CpuExecutor
from tachygraph_kernels.cpu.threads import ThreadPool
from tachygraph_kernels.cpu.weights import Weights
from tachygraph_kernels.indices import Axis
from tachygraph_kernels.rows import LENGTH, Port, Rows, Signature


def executor_of(program, threads=2):
    pool = ThreadPool(library.load(isa.chosen()), threads)
    return CpuExecutor(program, Weights(isa.chosen(), pool, []), pool)


def wide_batch():
    rng = np.random.default_rng(0)
    return rng.normal(size=(91, 300)), rng.normal(size=(300, 200))


def linear(x, weight, **fused):
    source = p.FloatInput(Axis(LENGTH), len(weight), "x")
    out = p.Linear(source.axis, weight.shape[1], source, weight, **fused)
    signature = Signature({"x": Port(width=source.width)}, {"out": Port(width=out.width)}, len(x))
    rows = Rows({"x": x}, {LENGTH: np.array([len(x)])})
    return executor_of(p.Program([source, out], {"out": out}, signature)).run(rows, ("out",))["out"]
