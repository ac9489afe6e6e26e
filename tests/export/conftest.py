import shutil

import pytest

from tachygraph_bench.standins import write_checkpoint


@pytest.fixture(scope="session")
def _checkpoints(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    return {task: write_checkpoint(task, folder / task, size="tiny")[0] for task in ("sections", "entities")}


@pytest.fixture
def checkpoint(_checkpoints, tmp_path):
    """`checkpoint(task)` is a copy of a tiny token classifier, to be altered."""
    return lambda task="entities": shutil.copytree(_checkpoints[task], tmp_path / f"checkpoint-{task}")
