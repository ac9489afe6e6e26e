import numpy as np
import pytest
from huggingface_hub import InferenceClient, constants

from tachygraph.tasks import TASKS

GREEK = TASKS["entities"].examples[0]


@pytest.fixture(autouse=True)
def online(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def classify(client, name, text, *, key="unused", **parameters):
    found = InferenceClient(f"{client.base_url}/models/{name}", token=key).token_classification(text, **parameters)
    return [(each.start, each.end, each.entity_group, each.word, each.score) for each in found]


@pytest.mark.parametrize("task", ["entities", "sections"])
def test_the_real_client_gets_the_librarys_spans(client, models, task):
    spans = getattr(models[task](TASKS[task].examples[0]), task)
    assert spans and classify(client, f"tiny-{task}", TASKS[task].examples[0]) == list(spans)


def test_parameters_and_key(serve, models):
    client = serve(models["entities"], api_key="sesame")
    first, *others = models["entities"](GREEK, aggregation="max").entities
    parameters = {"aggregation_strategy": "max", "ignore_labels": ["O", first.label], "stride": 64}
    kept = [span for span in others if span.label != first.label]
    assert kept and classify(client, "tiny-entities", GREEK, key="sesame", **parameters) == kept


def test_o_is_never_returned(client, models, monkeypatch):
    task = models["sections"]._task
    monkeypatch.setattr(task, "_names", np.full_like(task._names, "O"))
    assert models["sections"]("in nomine").sections[0].label == "O"
    assert classify(client, "tiny-sections", "in nomine") == []


def test_a_list_of_inputs(client, models):
    body = {"inputs": [GREEK, ""], "options": {"wait_for_model": True}}
    found = client.post("/models/tiny-entities", json=body).json()
    assert [len(each) for each in found] == [len(models["entities"](GREEK).entities), 0]


@pytest.mark.parametrize(
    ("name", "parameters", "cause"),
    [
        ("tiny-entities", {"aggregation_strategy": "none"}, "not single tokens"),
        ("tiny-entities", {"stride": 7}, "overlap by 64"),
        ("tiny-sections", {"aggregation_strategy": "max"}, "its own vote"),
        ("tiny-embed", {}, "tiny-sections, tiny-entities"),
    ],
)
def test_the_real_client_shows_why_it_was_refused(client, name, parameters, cause):
    with pytest.raises(OSError, match=cause):
        classify(client, name, GREEK, **parameters)
