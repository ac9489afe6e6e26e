import pytest

import tachygraph
from tachygraph.errors import BackendError
from tachygraph.tasks import TASKS


@pytest.mark.parametrize("task", TASKS)
def test_health_follows_the_backend_without_any_request(gated, task):
    def fail(rows):
        raise BackendError("the device is lost at /secret")

    client, gate = gated(task)
    gate.allow()
    gate.inspect = fail
    response = client.get("/health")
    assert (response.status_code, response.json()) == (503, {"error": f"tiny-{task} can't answer (BackendError)"})
    gate.inspect = lambda rows: None
    assert client.get("/health").status_code == 200


def test_one_closed_model_fails_health(serve, models):
    with tachygraph.load(models["sections"].bundle.path, device="cpu", threads=1) as model:
        client = serve(models["entities"], model)
        assert client.get("/health").status_code == 200
    assert client.get("/health").status_code == client.post("/v1/sections", json={"text": "a"}).status_code == 503


def test_a_batch_that_never_ends_fails_health(gated, send, monkeypatch):
    client, gate = gated()
    send(client, {"text": "a"})
    gate.await_batches(1)
    assert client.get("/health").status_code == 200
    monkeypatch.setattr("tachygraph.model._HUNG_SECONDS", 0)
    assert client.get("/health").status_code == 503


def test_a_check_that_hangs_fails_and_is_not_repeated(gated):
    client, gate = gated(stall_seconds=0.05)
    assert client.get("/health").status_code == client.get("/health").status_code == 503
    gate.await_batches(1)
    assert gate.batches == [1]
