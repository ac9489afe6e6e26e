"""Add a TensorRT engine to a new bundle."""

import logging
from contextlib import closing
from dataclasses import asdict
from typing import Any

from tachygraph import backends, probes, selection
from tachygraph.backends.tensorrt import engines
from tachygraph.bundle import Bundle
from tachygraph.errors import BackendError, ExportError
from tachygraph.tasks import task_class
from tachygraph_kernels import machine

log = logging.getLogger("tachygraph")


def add(bundle: Bundle, *, required: bool) -> dict[str, Any]:
    """Build the engine if this machine can, and return the manifest's FP16 parity entry if a GPU ran the probes.

    With `required`, a failure raises ExportError. Otherwise it is logged, and the bundle gets no engine.
    """
    if not required and not engines.installed():
        return {}
    budgets, gpu = task_class(bundle.manifest.task).batch_tokens, 0 if machine.gpus() else None
    try:
        engines.ensure(bundle, engines.target(bundle, budgets["cuda"], gpu=gpu))
        if gpu is None:
            log.info("with no GPU here, the engine has not been run; its first load runs the probes")
            return {}
        ((name, settings),) = selection.candidates(budgets, backend="tensorrt")
        with closing(backends.create(bundle, name, settings)) as backend:
            return {"fp16": asdict(probes.check(bundle, backend, "fp16", probes.load(bundle)))}
    except BackendError as error:
        if required:
            raise ExportError(f"no TensorRT engine: {error}") from error
        log.warning("leaving out the TensorRT engine: %s", error)
        for path in bundle.path.glob("tensorrt*"):
            path.unlink()
        return {}
