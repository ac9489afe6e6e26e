import json
import socket
import urllib.error
import urllib.request
from contextlib import ExitStack, closing

import pytest

from tachygraph.errors import DeviceMemoryError
from tachygraph.examples import EXAMPLES
from tachygraph.server.config import MIB
from tachygraph_bench.serving import same_answer
from tachygraph_bench.serving_client import Client, request

SHORT = EXAMPLES["entities"][1]
LONG = " ".join(f"{SHORT} {number}" for number in range(200))


@pytest.fixture
def send():
    """Starts a request, and gives its connection."""
    with ExitStack() as stack:

        def start(client, message, route="/v1/entities"):
            connection = stack.enter_context(closing(Client(client.base_url.port)))
            connection.send(message if isinstance(message, bytes) else request(route, message))
            return connection

        yield start


def in_flight(client):
    return float(client.get("/metrics").text.split("\ntachygraph_requests_in_flight ")[1].split()[0])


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
    head = b"POST /v1/entities HTTP/1.1\r\nhost: x\r\ncontent-length: 9000000000\r\n\r\n"
    assert send(client, head).answer().status == 413


def test_a_client_that_sends_everything_first_still_gets_its_refusal(client):
    with pytest.raises(urllib.error.HTTPError, match="413"):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        opener.open(f"{client.base_url}/v1/entities", b" " * (20 * MIB))


@pytest.mark.parametrize("form", ["json", "base64", "npy"])
def test_the_reply_limit_of_embed(serve, models, form):
    client = serve(models["embed"], max_reply_bytes=100_000)
    refused = client.post("/v1/embed", json={"text": "wort " * 10_000, "format": form})
    assert refused.status_code == 413
    fitting = int(refused.json()["error"].split("holds ")[1].split()[0].replace(",", ""))
    assert client.post("/v1/embed", json={"texts": ["wort " * fitting, "."], "format": form}).status_code == 413
    largest = client.post("/v1/embed", json={"text": "wort " * fitting, "format": form})
    assert largest.status_code == 200 and 50_000 < len(largest.content) <= 100_000


def test_the_reply_limit_of_restore(client):
    response = client.post("/v1/restore", json={"texts": ["[-] " * 600] * 2, "top": 100})
    assert response.status_code == 413 and "100,000 readings" in response.json()["error"]


def test_the_line_limit(client):
    assert client.post("/v1/linebreaks", json={"texts": ["\n" * 99_999] * 2}).status_code == 200
    response = client.post("/v1/linebreaks", json={"texts": ["\n" * 99_999, "\r" * 100_000]})
    assert response.status_code == 413 and "200,001 lines" in response.json()["error"]


def test_a_full_queue_answers_429_and_recovers(gated, send, until):
    client, gate = gated(max_requests=3)
    waiting = [send(client, {"text": SHORT}) for _ in range(3)]
    until(lambda: in_flight(client) == 3)
    refused = client.post("/v1/entities", json={"text": SHORT})
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
    assert client.get("/health").status_code == 200
    gate.allow()
    assert [each.answer().status for each in waiting] == [200] * 3
    assert client.post("/v1/entities", json={"text": SHORT}).status_code == 200


def test_large_bodies_cannot_crowd_out_small_ones(gated, send, until):
    client, gate = gated(max_body_bytes=100_000)
    large = b'{"text": "a"}'.ljust(100_000)
    waiting = [send(client, b"POST /v1/entities HTTP/1.1\r\ncontent-length: 100000\r\n\r\n" + large) for _ in range(16)]
    until(lambda: in_flight(client) == 16)
    assert client.post("/v1/entities", content=large).status_code == 429
    assert client.post("/v1/entities", json={"text": ""}).status_code == 200
    gate.allow()
    assert {each.answer().status for each in waiting} == {200}
    assert client.post("/v1/entities", content=large).status_code == 200


def test_a_stalled_upload_loses_its_place(serve, models, send):
    client = serve(models["entities"], max_requests=1, stall_seconds=0.2)
    assert send(client, request("/v1/entities", {"text": SHORT})[:-5]).answer().status == 408
    assert client.post("/v1/entities", json={"text": SHORT}).status_code == 200


def test_a_client_that_never_reads_loses_its_place(serve, models, send, until):
    client = serve(models["embed"], stall_seconds=0.2)
    width = models["embed"]("a").vectors.shape[1]
    send(client, {"texts": ["....."] * (MIB // width // 5)}, "/v1/embed")
    until(lambda: 'status="499"' in client.get("/metrics").text)
    assert in_flight(client) == 0


def test_requests_share_batches(gated, send, until):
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
def test_a_client_that_leaves_stops_costing_work(gated, send, until, task, text):
    client, gate = gated(task)
    running = send(client, {"text": text}, f"/v1/{task}")
    gate.await_batches(1)
    waiting = [send(client, {"text": each}, f"/v1/{task}") for each in (text, text, "a")]
    until(lambda: in_flight(client) == 4)
    for connection in (running, *waiting):
        connection.close()
    assert [in_flight(client) for _ in range(3)][-1] > 0  # the batch on the device still holds its memory
    gate.allow()
    until(lambda: in_flight(client) == 0)
    assert len(gate.batches) == 1 and 'status="499"} 4' in client.get("/metrics").text.replace(
        f',route="/v1/{task}"', ""
    )


def test_a_huge_document_may_leave_while_it_waits_for_another(gated, send, until):
    client, gate = gated()
    send(client, {"text": "a" * 300_000})
    gate.await_batches(1)
    second = send(client, {"text": "b" * 300_000})
    until(lambda: in_flight(client) == 2)
    second.close()
    until(lambda: in_flight(client) == 1)
    assert len(gate.batches) == 1


@pytest.mark.parametrize(("error", "status"), [(RuntimeError("πυροῦ"), 500), (DeviceMemoryError("no memory"), 503)])
def test_one_bad_request_does_not_fail_its_neighbours(gated, send, models, until, caplog, error, status):
    def inspect(rows):
        if rows.lengths.max() > 20:
            raise error

    client, gate = gated()
    gate.inspect = inspect
    bodies = [{"text": "α β"}, {"text": "α " * 25}, {"text": "γ δ"}, {"text": "ε"}]
    waiting = [send(client, body) for body in bodies]
    surrogate = send(client, request("/v1/entities", {"text": "??????"}).replace(b"??????", b"\\ud800"))
    assert surrogate.answer().status == 422
    gate.allow()
    answers = [each.answer() for each in waiting]
    assert [answer.status for answer in answers] == [200, status, 200, 200]
    assert same_answer(json.loads(answers[2].body), models["entities"]("γ δ"), 1e-3)
    assert "/v1/entities failed" in caplog.text and "πυροῦ" not in caplog.text + answers[1].body.decode()
