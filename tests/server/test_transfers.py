"""Clients that send or read slowly."""

import asyncio
import select
from contextlib import suppress

import pytest

from tachygraph.server import headers, transfers
from tachygraph.server.calls import BusyError
from tachygraph.server.config import MIB
from tachygraph.server.transfers import Transfers
from tachygraph_bench.serving_client import request

UNFINISHED = request("/v1/entities", {"text": "a" * 60_000})[:-50_000]


def test_slow_uploads_take_no_place_in_the_queue(serve, models, send, until, in_flight):
    client = serve(models["entities"], max_requests=2, stall_seconds=600)
    for _ in range(8):
        send(client, UNFINISHED)
    until(lambda: in_flight(client) == 8)
    assert client.post("/v1/entities", json={"text": "a"}).status_code == 200


def test_a_body_that_keeps_trickling_has_a_deadline(serve, models, send):
    upload = send(serve(models["entities"], stall_seconds=0.3), UNFINISHED)
    for _ in range(1000):
        if select.select([upload.socket], [], [], 0.02)[0]:
            break
        upload.socket.send(b"a")
    else:
        pytest.fail("the upload was never refused")
    assert upload.socket.recv(12) == b"HTTP/1.1 408"


@pytest.mark.parametrize("reused", [False, True])
@pytest.mark.parametrize(("start", "drop"), [(b"", b""), (b"\n", b"\n"), (b"POST / HTTP/1.1\r\nx: ", b"a")])
def test_headers_that_never_end_have_a_deadline(serve, models, send, monkeypatch, reused, start, drop):
    client = serve(models["entities"])
    client.get("/info")
    monkeypatch.setattr(headers, "HEADER_SECONDS", 30 if reused else 0.1)
    slow = send(client, {"text": "a"} if reused else b"")
    if reused:
        assert slow.answer().status == 200
        monkeypatch.setattr(headers, "HEADER_SECONDS", 0.1)
    with suppress(ConnectionError):
        slow.send(start or b"\n" * reused)
        for _ in range(1000):
            if select.select([slow.socket], [], [], 0.02)[0]:
                assert slow.socket.recv(12) == b""
                break
            slow.send(drop)
        else:
            pytest.fail("the connection was never closed")


def test_the_deadline_for_headers_spares_a_request_that_takes_longer(gated, send, monkeypatch):
    client, gate = gated()
    client.get("/info")
    monkeypatch.setattr(headers, "HEADER_SECONDS", 0.5)
    waiting = send(client, {"text": "a"})
    gate.await_batches(1)
    assert send(client, b"").socket.recv(1) == b""  # This connection's deadline is the later one.
    gate.allow()
    assert waiting.answer().status == 200


def test_a_client_that_never_reads_is_dropped(serve, models, send, until, in_flight):
    client = serve(models["embed"], stall_seconds=0.2)
    width = models["embed"]("a").vectors.shape[1]
    send(client, {"texts": ["....."] * (MIB // width // 5)}, "/v1/embed")
    until(lambda: 'status="499"' in client.get("/metrics").text)
    assert in_flight(client) == 0


def test_progress_earns_time_but_never_a_longer_pause():
    async def main():
        pool = Transfers(600, MIB)
        async with pool.open() as transfer:
            transfer.began -= 100
            pool.advance(transfer, 10 * transfers._BYTES_PER_SECOND)
            assert transfer.timeout.when() == pytest.approx(transfer.began + 610, abs=0.01)
            pool.advance(transfer, 1000 * MIB)
            assert transfer.timeout.when() <= asyncio.get_running_loop().time() + 600.01

    asyncio.run(main())


def test_the_slowest_transfer_gives_way_when_room_is_short():
    async def main():
        pool, opened = Transfers(6000, 2 * MIB), []

        async def linger(moved):
            async with pool.open() as transfer:
                pool.hold(transfer, MIB)
                pool.advance(transfer, moved)
                opened.append(transfer)
                await asyncio.Event().wait()

        quick, slow = (asyncio.create_task(linger(moved)) for moved in (MIB, 1))
        await asyncio.sleep(0)
        async with pool.open() as newcomer:
            pool.hold(newcomer, 1000)
            with pytest.raises(BusyError):  # Both have only just begun.
                pool.hold(newcomer, MIB)
            for transfer in opened:
                transfer.began -= 2000
            pool.hold(newcomer, MIB)
        with pytest.raises(TimeoutError):
            await slow
        assert quick.cancel()

    asyncio.run(main())
