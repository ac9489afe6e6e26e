import os

import pytest

from tachygraph_kernels import machine

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is imported; a real GPU runs cubins from another process


def pytest_collection_modifyitems(items):
    for item in items:
        if "gpu" in item.keywords and not machine.gpus():
            item.add_marker(pytest.mark.skip(reason="no NVIDIA GPU"))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TACHYGRAPH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def tiny_bundle(tmp_path_factory):
    """`tiny_bundle(task)` is the path of a bundle exported from that task's tiny stand-in."""
    made = {}

    def get(task):
        if task not in made:
            from tachygraph_bench.standins import write_checkpoint
            from tachygraph_export.pipeline import export

            folder = tmp_path_factory.mktemp(task)
            sources = write_checkpoint(task, folder / "checkpoint", size="tiny")
            made[task] = export(sources, folder / f"tiny-{task}", trust_remote_code=True, tensorrt=False).path
        return made[task]

    return get
