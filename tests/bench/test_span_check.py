from tachygraph.tasks.tagging import Span
from tachygraph_bench.spans import Decision, ExpectedSpans, check_spans

FIRST, SECOND = Span(0, 3, "PLACE", "abc", 0.9), Span(20, 23, "UNIT", "def", 0.8)


def expected(margin):
    return ExpectedSpans((FIRST, SECOND), (Decision(0, 6, margin), Decision(17, 26, 5.0)), scale=2.0)


def test_equal_spans_pass():
    assert check_spans(expected(5.0), [FIRST, SECOND]) == (2, 0, 0, 0)


def test_a_near_tie_explains_only_the_spans_that_it_touches():
    assert check_spans(expected(1e-4), [SECOND])[1:3] == (1, 0)
    assert check_spans(expected(1e-4), [FIRST])[1:3] == (1, 1)


def test_what_is_a_near_tie_depends_on_the_precision():
    relabelled = [FIRST._replace(label="UNIT"), SECOND]
    assert check_spans(expected(0.05), relabelled, "fp32").beyond_ties == 1
    assert check_spans(expected(0.05), relabelled, "fp16").beyond_ties == 0
    assert check_spans(expected(0.5), relabelled, "fp16").beyond_ties == 1


def test_a_wrong_score_or_text_or_a_repeated_span_fails():
    for wrong in ([SECOND._replace(score=0.7)], [SECOND._replace(score=float("nan"))], [SECOND._replace(text="x")]):
        assert check_spans(expected(5.0), [FIRST, *wrong]).beyond_ties == 1
    assert check_spans(expected(5.0), [FIRST, SECOND, SECOND]).beyond_ties == 1
