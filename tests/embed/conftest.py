import pytest

import tachygraph
from tachygraph_bench.references.embed import EmbedReference
from tachygraph_bench.standins import embed
from tachygraph_export.pipeline import export


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    """`made(**sizes)` gives a stand-in's sources and the path of their bundle."""
    known = {}

    def get(size="tiny", **sizes):
        key = size, *sizes.items()
        if key not in known:
            folder = tmp_path_factory.mktemp("embed")
            sources = embed.write(folder, size=size, **sizes)
            known[key] = sources, export(sources, folder / "bundle", tensorrt=False).path
        return known[key]

    return get


@pytest.fixture(scope="session")
def reference(made):
    return EmbedReference(made()[0])


@pytest.fixture(scope="session")
def model(made):
    with tachygraph.load(made()[1], device="cpu", precision="fp32", threads=1) as loaded:
        yield loaded
