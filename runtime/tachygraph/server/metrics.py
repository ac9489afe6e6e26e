"""Prometheus metrics. Labels hold only our routes and loaded models' names, never anything a client chose."""

from collections.abc import Mapping
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from tachygraph.model import Model

_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)
_STAGES = {
    "request": "From a request's headers to the end of its reply.",
    "queue": "Waiting for memory, a thread or the device.",
    "tokenizing": "From text to the network's first input.",
    "inference": "In the network, in batches that held the request.",
}


class Metrics:
    def __init__(self, models: Mapping[str, Model]) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        states = "Arriving, waiting, running or being sent."
        self.in_flight = Gauge("tachygraph_requests_in_flight", states, registry=registry)
        requests = Counter("tachygraph_requests", "To model routes.", ("route", "status"), registry=registry)
        self._requests = cache(requests.labels)

        def by_model(family: Counter | Histogram) -> dict:
            return {name: family.labels(name, model.task) for name, model in models.items()}

        labels = ("model", "task")
        self._texts = by_model(Counter("tachygraph_texts", "Answered.", labels, registry=registry))
        self._characters = by_model(Counter("tachygraph_characters", "In those texts.", labels, registry=registry))
        self._stages = {
            stage: by_model(Histogram(f"tachygraph_{stage}_seconds", text, labels, buckets=_BUCKETS, registry=registry))
            for stage, text in _STAGES.items()
        }

    def count(self, route: str, status: int) -> None:
        """Count a request that has ended, whatever its status."""
        self._requests(route, status).inc()

    def observe(self, name: str, texts: int, characters: int, seconds: Mapping[str, float]) -> None:
        """Record a request that the model `name` has answered, with the seconds of each stage."""
        self._texts[name].inc(texts)
        self._characters[name].inc(characters)
        for stage, spent in seconds.items():
            self._stages[stage][name].observe(spent)
