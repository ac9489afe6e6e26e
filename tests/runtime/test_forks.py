import os
import subprocess
import sys
from dataclasses import replace

import pytest

import tachygraph

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system can't fork")

SCRIPT = """
import os, signal, sys, tachygraph
from tachygraph.tasks import TASKS

model = tachygraph.load("demo", task="entities", device="cpu", backend=sys.argv[1], threads=2)
text = TASKS["entities"].examples[0] * 20
expected = model(text)
for use in (lambda: True, lambda: model(text) == expected, lambda: not model.close()):
    model._batcher._lock.acquire()  # as another thread may at the moment of a fork
    if not os.fork():
        signal.alarm(30)
        sys.exit(not use())
    model._batcher._lock.release()
    print(os.wait()[1])
print(model(text) == expected)
"""


@pytest.mark.parametrize("backend", ["cpu", "onnxruntime"])
def test_a_forked_child_can_ignore_use_or_close_a_model_and_exit(backend):
    done = subprocess.run([sys.executable, "-uc", SCRIPT, backend], capture_output=True, text=True, check=False)
    assert done.stdout.split() == ["0", "0", "0", "True"], done.stderr


def test_a_gpu_is_refused_after_a_fork():
    with tachygraph.load("demo", task="entities", device="cpu", precision="fp32", threads=1) as model:
        model._settings = replace(model._settings, gpu=0)
        model._reopen()
        with pytest.raises(tachygraph.BackendError, match="spawn"):
            model("δύο")
