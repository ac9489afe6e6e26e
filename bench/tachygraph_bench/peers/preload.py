"""Imported once, by the process that the peers' processes are forked from."""

import os
from contextlib import suppress
from importlib import import_module

os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # the usual check starts CUDA, which no forked process could then use
os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # a pool of compilers would still be starting while we time
os.environ.setdefault("HF_HUB_OFFLINE", "1")  # checkpoints are local by now
os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")

for _name in (
    "torch",
    "tachygraph_bench.peers.classifiers",
    *(f"transformers.models.{kind}.modeling_{kind}" for kind in ("auto", "bert", "roberta", "canine")),
):
    with suppress(Exception):  # the peer that needs it will report why
        import_module(_name)
