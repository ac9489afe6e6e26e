import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from interpreter import Interpreter, assert_compiles, interpreted_model, interpreted_parity
from small_encoder import graph_at
from tachygraph.batcher import Job
from tachygraph.bundle import GRAPH, Bundle
from tachygraph.errors import DocumentError
from tachygraph.tasks.embed.task import _share
from tachygraph_bench.references.embed import EmbedReference
from tachygraph_kernels.cuda import cubins, recurrent
from tachygraph_kernels.cuda.recurrent import memory, schedule
from tachygraph_kernels.cuda.recurrent.schedule import PersistentVariant, Tier, Tuning
from tachygraph_kernels.cuda.steps import Buffer
from tachygraph_kernels.lowering import lower
from tachygraph_kernels.rows import Rows

# Every kind of launch within five rows. The interpreter runs programs in turn, so the resident kernel gets just one.
SMALL = Tuning(
    (Tier(3, 2, 64, 64, 4, 3), Tier(0, 16, 32, 32, 4, 3)),
    (PersistentVariant(2, 1), PersistentVariant(1, 2)),
    units_per_program=64,
)


def assert_close(results, texts, sources):
    reference = EmbedReference(sources)
    for text, result in zip(texts, results, strict=True):
        np.testing.assert_allclose(result.vectors, reference(text), atol=2e-3)
        if result.bits_per_character:
            assert result.bits_per_character == pytest.approx(reference.bits_per_character(text), abs=2e-3)


def test_a_shrinking_batch_passes_through_every_kernel(made, monkeypatch):
    monkeypatch.setattr(schedule, "PORTABLE", SMALL)
    monkeypatch.setattr(recurrent, "_EXCLUSIVE_MIN_TOKENS", 1)
    monkeypatch.setattr(recurrent, "_MAX_COPIED_BYTES", 0)
    texts, model = ["ab", "a b cd", "", "e", "f g", "ſo.", "i"], interpreted_model(made()[1])
    first = model.run(texts, Job())
    model("x")
    assert_close(first, texts, made()[0])


def test_layers_projection_and_scores(made):
    sources, bundle = made(layers=2, nout=20)
    assert_close(interpreted_model(bundle).run(["a b", "c"], Job(), score=True), ["a b", "c"], sources)


def test_state_crosses_chunks(made, monkeypatch):
    monkeypatch.setattr(schedule, "PORTABLE", SMALL)
    texts = ["vnde ſo", "a"]
    assert_close(interpreted_model(made()[1], batch_tokens=32).run(texts, Job()), texts, made()[0])
    assert interpreted_parity(made()[1], slice(1)).passed


def test_nan_is_found_on_the_device(made):
    ones, zeros = np.ones(1, np.int64), np.zeros((1, 2), np.int64)
    inputs = {"input_ids": zeros, "positions": zeros, "state": np.full((1, 128), np.nan, np.float32)}
    with pytest.raises(DocumentError, match="NaN"):
        interpreted_model(made()[1]).forward(Rows(inputs, {"length": ones, "reads": ones}), ("vectors",))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 12), min_size=1, max_size=9), st.booleans())
def test_every_step_runs_once_and_after_the_one_before(lengths, persistent):
    plan = schedule.schedule(np.array(lengths), SMALL.tiers, SMALL.persistent if persistent else ())
    done = [0] * len(lengths)
    for tier, blocks in plan.tiled:
        for index, (step, first, active, before) in enumerate(blocks):
            assert before < index
            assert step == blocks[0, 0] if before < 0 else tuple(blocks[before, :2]) == (step - 1, first)
            for row in plan.sentences[first : min(first + tier.rows, active), 0]:
                assert done[row] == step
                done[row] += 1
    for variant, active, begin, end in plan.persistent:
        assert active <= variant.rows
        for row in plan.sentences[:active, 0]:
            assert done[row] == begin
            done[row] = min(end, lengths[row])
    assert done == lengths


def test_pinned_blocks_come_back_and_are_bounded(monkeypatch):
    monkeypatch.setattr(memory, "ALLOWANCE", 2 << 20)
    blocks, like = memory.PinnedPool(Interpreter()), Buffer.new(256, 1024, "float32")
    view = _share(blocks.lend(like), 1, 2)
    address = view.ctypes.data
    assert blocks.lend(like)[1].ctypes.data != address
    del view
    kept = [blocks.lend(like) for _ in range(4)]
    assert address in (kept[0][1].ctypes.data, kept[1][1].ctypes.data)
    assert [np.shares_memory(_share(each, 0, 1), each) for each in kept] == [True, True, False, False]
    assert [each.flags.owndata for each in kept] == [False, False, False, True]


@pytest.mark.parametrize("capability", [80, 89, 90])
def test_full_size_kernels_compile(made, capability):
    bundle = Bundle.open(made()[1])
    graph = graph_at(bundle.path / GRAPH)
    for name in graph.weights:  # the recurrent layers at the published width, with no memory behind them
        if name.startswith("recurrent"):
            graph.weights[name] = np.broadcast_to(np.zeros(1, np.float32), (2048, 8192))
    steps = list(recurrent.RecurrentProgram(lower(graph, bundle.manifest.signature), capability).all_steps())
    tuning, names = (
        schedule.HOPPER if capability == 90 else schedule.PORTABLE,
        [v.kernel for v in cubins.variants(steps)],
    )
    assert (names.count("lstm.tiled_steps"), names.count("lstm.persistent_steps")) == tuple(map(len, tuning[:2]))
    assert_compiles(steps, capability)
