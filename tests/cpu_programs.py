"""Small programs for the cpu target, run without a bundle."""

import numpy as np

from tachygraph_kernels import program as p
from tachygraph_kernels.cpu import isa, library
from tachygraph_kernels.cpu.runner import Runner
from tachygraph_kernels.cpu.team import Team
from tachygraph_kernels.cpu.weights import Weights
from tachygraph_kernels.indices import Axis
from tachygraph_kernels.rows import LENGTH, Port, Rows, Signature


def runner_of(program, threads=2):
    team = Team(library.load(isa.chosen()), threads)
    return Runner(program, Weights(isa.chosen(), team, []), team)


def wide_batch():
    chance = np.random.default_rng(0)
    return chance.normal(size=(91, 300)), chance.normal(size=(300, 200))


def linear(x, weight, **fused):
    source = p.Input(Axis(LENGTH), len(weight), "x")
    out = p.Linear(source.axis, weight.shape[1], source, weight, **fused)
    signature = Signature({"x": Port(width=source.width)}, {"out": Port(width=out.width)}, len(x))
    rows = Rows({"x": x}, {LENGTH: np.array([len(x)])})
    return runner_of(p.Program([source, out], {"out": out}, signature)).run(rows, ("out",))["out"]
