import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tachygraph_bench import timing

corpora = st.lists(st.integers(1, 3000), min_size=1, max_size=60).map(lambda sizes: ["a" * size for size in sizes])


@settings(max_examples=60, derandomize=True, deadline=None)
@given(corpora, st.floats(1e-7, 1e-2), st.floats(0.01, 5))
def test_a_fitted_sample_keeps_to_the_budget_unless_it_is_the_shortest_text(texts, pace, seconds):
    def time(sample):
        return pace * sum(map(len, sample))

    fitted = timing.fit_to_budget(texts, time, seconds)
    assert fitted
    assert time(fitted) <= seconds * 1.001 or fitted == [min(texts, key=len)]


def test_a_sample_fills_its_budget_past_a_huge_text():
    texts = ["a" * 100, "b" * 100_000, *["c" * 100] * 100]
    fitted = timing.fit_to_budget(texts, lambda sample: sum(map(len, sample)) / 1000, 5)
    assert fitted == [texts[0], *texts[2:51]]


@pytest.mark.parametrize(("seconds", "min_runs", "runs"), [(10, 1, 3), (1, 1, 1), (1, 4, 4)])
def test_repeat_stops_before_overrunning_and_does_not_time_its_preparation(monkeypatch, seconds, min_runs, runs):
    clock = [0.0]
    monkeypatch.setattr(timing, "perf_counter", lambda: clock[0])

    def spend(cost):
        return lambda: clock.__setitem__(0, clock[0] + cost)

    assert timing.repeat(spend(2), seconds, min_runs=min_runs, before=spend(1)) == [2] * runs
