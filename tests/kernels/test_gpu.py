"""Run the token classifiers on a real GPU."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import tachygraph
from tachygraph.errors import DeviceMemoryError
from tachygraph_bench.references.entities import EntitiesReference
from tachygraph_bench.references.sections import SectionsReference
from tachygraph_bench.spans import check_spans
from tachygraph_bench.standins.texts import greek, latin

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(
    ("task", "reference", "write"), [("entities", EntitiesReference, greek), ("sections", SectionsReference, latin)]
)
def test_spans_equal_torchs_in_a_pipe_and_from_32_threads(tiny_bundle, task, reference, write):
    texts = write(64, 2)
    expected = list(map(reference(tiny_bundle(task).parent / "checkpoint"), texts))
    with tachygraph.load(tiny_bundle(task), device="cuda", backend="cuda", batch_tokens=2048) as model:
        with ThreadPoolExecutor(32) as pool:
            results = [*model.pipe(texts), *pool.map(model, texts * 4)]
        for wanted, result in zip(expected * 5, results, strict=True):
            assert check_spans(wanted, getattr(result, task), "fp16").beyond_ties == 0


def test_serving_imports_neither_torch_nor_triton(tiny_bundle):
    code = (
        "import sys, tachygraph; model = tachygraph.load(sys.argv[1]); model('anno domini ' * 500);"
        "print(model.backend, [name for name in ('torch', 'triton', 'transformers') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tiny_bundle("sections")], text=True) == "cuda []\n"


def test_running_out_of_memory_is_named():
    from tachygraph_kernels.cuda.gpu import Gpu

    with pytest.raises(DeviceMemoryError):
        Gpu(0).allocate(1 << 42)
