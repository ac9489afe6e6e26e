"""The health check finds out whether every model can still answer."""

import asyncio
import logging
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor

from tachygraph.model import Model

log = logging.getLogger("tachygraph")


class Health:
    """Checks run in a thread of their own, so that a full queue does not fail them. Callers share a running check."""

    def __init__(self, models: Mapping[str, Model], seconds: float) -> None:
        self._models, self._seconds = models, seconds
        self._pool = ThreadPoolExecutor(1, "tachygraph-health")
        self._check: Future[list[str]] | None = None

    async def faults(self) -> list[str]:
        """Check the models, and return a sentence for each thing that is wrong."""
        if self._check is None or self._check.done():
            self._check = self._pool.submit(self._find_faults)
        try:
            return await asyncio.wait_for(asyncio.shield(asyncio.wrap_future(self._check)), self._seconds)
        except TimeoutError:
            return [f"a model did not answer within {self._seconds:g} seconds"]

    def _find_faults(self) -> list[str]:
        faults = []
        for name, model in self._models.items():
            try:
                model.check_health()
            except Exception as error:
                # The message quotes no user's text, but may name paths. So it goes to the log, and not to clients.
                log.error("%s can't answer: %s", name, error)
                faults.append(f"{name} can't answer ({type(error).__name__})")
        return faults
