import json
import socket
import threading
import urllib.error
import urllib.request

import pytest

from tachygraph.errors import DeviceMemoryError
from tachygraph.server.config import MIB
from tachygraph.tasks import TASKS
from tachygraph_bench.serving import same_answer
from tachygraph_bench.serving_client import request

SHORT = TASKS["entities"].examples[1]
LONG = " ".join(f"{SHORT} {number}" for number in range(200))


def answered(connection):
    connection.socket.settimeout(0.2)
    try:
        return bool(connection.socket.recv(1, socket.MSG_PEEK))
    except TimeoutError:
        return False
    finally:
        connection.socket.settimeout(60)


def test_the_body_limit_is_exact_also_for_chunks(serve, models):
    client = serve(models["entities"], max_body_bytes=1000)
    for size, status in ((1000, 200), (1001, 413)):
        body = b'{"text": "a"}'.ljust(size)
        for content in (body, iter([body[:600], body[600:]])):
            assert client.post("/v1/entities", content=content).status_code == status
    assert "1,000 bytes" in client.post("/v1/entities", content=body).json()["error"]


def test_a_large_body_is_refused_before_it_arrives(client, send):
    head = b"POST /v1/entities HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9000000000\r\n\r\n"
    assert send(client, head).answer().status == 413


def test_a_client_that_sends_everything_first_still_gets_its_refusal(client):
    with pytest.raises(urllib.error.HTTPError, match="413"):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        opener.open(f"{client.base_url}/v1/entities", b" " * (20 * MIB))


def test_a_full_queue_answers_429_and_recovers(gated, send, until, in_flight):
    client, gate = gated(max_requests=3)
    waiting = [send(client, {"text": SHORT}) for _ in range(3)]
    gate.await_batches(1)
    until(lambda: in_flight(client) == 3)
    refused = client.post("/v1/entities", json={"text": SHORT})
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
    assert client.get("/health").status_code == 200
    gate.allow()
    assert [each.answer().status for each in waiting] == [200] * 3
    assert client.post("/v1/entities", json={"text": SHORT}).status_code == 200


def test_large_bodies_cannot_crowd_out_small_ones(gated, send, until):
    client, gate = gated(max_body_bytes=100_000)
    large = request("/v1/entities", {"text": " " * 99_000 + "a"})
    waiting = [send(client, large) for _ in range(17)]
    until(lambda: 'status="429"' in client.get("/metrics").text)
    assert client.post("/v1/entities", json={"text": ""}).status_code == 200
    for each in waiting:
        each.close()
    gate.allow()
    until(lambda: client.post("/v1/entities", json={"text": " " * 99_000}).status_code == 200)


def test_one_size_of_request_leaves_places_for_the_others(gated, send, until, in_flight):
    client, gate = gated(max_requests=6)
    waiting = [send(client, {"text": LONG}) for _ in range(3)]
    until(lambda: in_flight(client) == 3)
    assert client.post("/v1/entities", json={"text": LONG}).status_code == 429
    waiting += [send(client, {"text": text}) for text in (LONG[:2000], SHORT)]
    until(lambda: in_flight(client) == 5)
    gate.allow()
    assert {each.answer().status for each in waiting} == {200}


def test_long_searches_do_not_hold_up_a_long_text(gated, send, until, in_flight):
    client, gate = gated("restore")
    searches = [send(client, {"text": "а[#] " * 45, "beam": 64}, "/v1/restore") for _ in range(3)]
    until(lambda: in_flight(client) == 3)
    gate.allow()
    assert client.post("/v1/restore", json={"text": " " * 300_000 + "да"}).status_code == 200
    for each in searches:
        each.close()
    until(lambda: in_flight(client) == 0)
    assert 'status="499"} 3' in client.get("/metrics").text.replace(',route="/v1/restore"', "")


def test_threads_do_not_grow_with_the_clients(gated, send, until, in_flight):
    before = set(threading.enumerate())
    client, gate = gated()
    waiting = []
    for count in range(1, 25):
        waiting.append(send(client, {"text": "α β"}))
        until(lambda count=count: in_flight(client) == count)
    assert len([each for each in set(threading.enumerate()) - before if "tachygraph-serve" in each.name]) == 3
    gate.allow()
    assert {each.answer().status for each in waiting} == {200}


def test_requests_share_batches(gated, send, until, in_flight):
    client, gate = gated()
    waiting = [send(client, {"text": "α β"})]
    gate.await_batches(1)  # the first ran at once, alone
    waiting += [send(client, {"text": "γ δ"}) for _ in range(20)]
    until(lambda: in_flight(client) == 21)
    assert not answered(waiting[-1])
    gate.allow()
    assert {each.answer().status for each in waiting} == {200}
    assert gate.batches[0] == 1 and sum(gate.batches) == 21 and len(gate.batches) <= 5


@pytest.mark.parametrize(
    ("task", "long", "short"),
    [("entities", LONG, SHORT), ("restore", "а[#] бе[-][-] " * 30, "да"), ("embed", "daz wort " * 2000, "daz")],
    ids=["document", "search", "sentence"],
)
def test_short_requests_overtake_a_long_one(gated, send, task, long, short):
    client, gate = gated(task)
    slow = send(client, {"text": long}, f"/v1/{task}")
    gate.await_batches(1)
    quick = send(client, {"text": short}, f"/v1/{task}")
    for _ in range(10):
        if answered(quick):
            break
        gate.allow(1)
    assert quick.answer().status == 200 and not answered(slow)


@pytest.mark.parametrize(("task", "text"), [("entities", LONG), ("restore", "а[#] " * 30)], ids=["document", "search"])
def test_a_client_that_leaves_stops_costing_work(gated, send, until, in_flight, task, text):
    client, gate = gated(task)
    running = send(client, {"text": text}, f"/v1/{task}")
    gate.await_batches(1)
    waiting = [send(client, {"text": each}, f"/v1/{task}") for each in (text, text, "a")]
    until(lambda: in_flight(client) == 4)
    for connection in (running, *waiting):
        connection.close()
    until(lambda: in_flight(client) == 0)
    gate.allow()
    assert client.post(f"/v1/{task}", json={"text": "a"}).status_code == 200
    assert len(gate.batches) == 2 and 'status="499"} 4' in client.get("/metrics").text.replace(
        f',route="/v1/{task}"', ""
    )


@pytest.mark.parametrize(
    ("error", "status"), [(RuntimeError("πυροῦ"), 500), (DeviceMemoryError("no memory"), 503), (MemoryError(), 503)]
)
def test_one_bad_request_does_not_fail_its_neighbours(gated, send, models, until, caplog, error, status):
    def inspect(rows):
        if rows.lengths.max() > 20:
            raise error

    client, gate = gated()
    gate.inspect = inspect
    bodies = [{"text": "α β"}, {"text": "α " * 25}, {"text": "γ δ"}, {"text": "ε"}]
    waiting = [send(client, body) for body in bodies]
    surrogate = send(client, request("/v1/entities", {"text": "??????"}).replace(b"??????", b"\\ud800"))
    gate.allow()
    assert surrogate.answer().status == 422
    answers = [each.answer() for each in waiting]
    assert [answer.status for answer in answers] == [200, status, 200, 200]
    assert same_answer(json.loads(answers[2].body), models["entities"]("γ δ"), 1e-3)
    assert "/v1/entities failed" in caplog.text and "πυροῦ" not in caplog.text + answers[1].body.decode()
