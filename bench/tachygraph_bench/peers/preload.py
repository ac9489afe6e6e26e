"""Settings and slow imports for the fork server, from which every peer's process is forked."""

import os
from contextlib import suppress
from importlib import import_module

# The default check initialises CUDA, which forked processes then can't use.
os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
# A pool of compiler processes would still be starting during the timing.
os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
os.environ.setdefault("HF_HUB_OFFLINE", "1")  # Checkpoints have already been downloaded.
os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")

for _name in (
    "torch",
    "tachygraph_bench.peers.classifiers",
    *(f"transformers.models.{kind}.modeling_{kind}" for kind in ("auto", "bert", "roberta", "canine")),
):
    with suppress(Exception):  # A peer that needs the module will report the error.
        import_module(_name)
