import pytest

import tachygraph
from tachygraph_bench.references.linebreaks import LinebreaksReference


@pytest.fixture(scope="session")
def bundle(tiny_bundle):
    return tiny_bundle("linebreaks")


@pytest.fixture(scope="session")
def checkpoint(bundle):
    return bundle.parent / "checkpoint"


@pytest.fixture(scope="session")
def reference(checkpoint):
    return LinebreaksReference(checkpoint)


@pytest.fixture(scope="session")
def model(bundle):
    with tachygraph.load(bundle, device="cpu", precision="fp32", threads=1) as loaded:
        yield loaded
