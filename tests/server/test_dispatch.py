"""Calls that reach the dispatcher in one turn of the loop, which a socket can't arrange."""

import asyncio

from tachygraph.server.calls import Call, RefusalError, json_reply
from tachygraph.server.dispatch import Dispatcher


def together(model, monkeypatch, requests, cancel=()):
    """Each request's reply or error, and the texts of each run of the model."""
    runs, real = [], model.run

    def run(texts, job, **options):
        runs.append(texts)
        if "crash" in texts:
            raise RuntimeError
        return real(texts, job, **options)

    def call(texts, options):
        return Call(name="m", model=model, texts=texts, options=options, render=rows, listed_as="texts")

    async def main():
        dispatcher = Dispatcher({"m": model}, 4)
        tasks = [asyncio.create_task(dispatcher.run(call(*each))) for each in requests]
        for index in cancel:
            asyncio.get_running_loop().call_soon(tasks[index].cancel)
        return await asyncio.gather(*tasks, return_exceptions=True)

    monkeypatch.setattr(model, "run", run)
    return asyncio.run(main()), sorted(runs)


def rows(results):
    return json_reply([result.text for result in results])


def test_short_calls_with_equal_options_run_together(models, monkeypatch):
    long = "a" * 100_000
    requests = [(["a", "b"], {}), ([long], {}), ([], {}), (["c"], {"threshold": 1}), (["d"], {})]
    replies, runs = together(models["linebreaks"], monkeypatch, requests)
    assert replies == [json_reply(texts) for texts, _ in requests]
    assert runs == [["a", "b", "d"], [long], ["c"]]


def test_searches_never_share_a_run(models, monkeypatch):
    assert together(models["restore"], monkeypatch, [(["а"], {}), (["б"], {})])[1] == [["а"], ["б"]]


def test_only_the_cause_fails(models, monkeypatch):
    requests = [(["a"], {}), (["crash"], {}), (["b", "\ud800"], {}), (["c"], {})]
    (first, crashed, refused, last), _ = together(models["linebreaks"], monkeypatch, requests)
    assert (first, last) == (json_reply(["a"]), json_reply(["c"]))
    assert isinstance(crashed, RuntimeError) and isinstance(refused, RefusalError) and "texts[1]" in str(refused)


def test_one_that_leaves_does_not_cancel_its_group(models, monkeypatch):
    (left, stayed), _ = together(models["linebreaks"], monkeypatch, [(["a"], {}), (["b"], {})], cancel=[0])
    assert isinstance(left, asyncio.CancelledError) and stayed == json_reply(["b"])
