import pytest

from tachygraph_bench.plugin import Setup
from tachygraph_bench.standins import write_checkpoint


@pytest.fixture(scope="session")
def setup_of(tiny_bundle, tmp_path_factory):
    """`setup_of(task)` has that task's tiny bundle, with the checkpoint that it came from."""
    made = {}

    def get(task):
        if task not in made:
            folder = tmp_path_factory.mktemp("bench")
            sources = tuple(write_checkpoint(task, folder / "checkpoint", size="tiny"))
            made[task] = Setup(
                task=task, bundle=tiny_bundle(task), sources=sources, device="cpu", threads=1, cache=folder / "peers"
            )
        return made[task]

    return get
