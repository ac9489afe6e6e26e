"""The benchmark of `entities`."""

from tachygraph.task import Text
from tachygraph_bench.plugin import SystemSpec
from tachygraph_bench.standins.texts import greek
from tachygraph_bench.tasks.classifiers import PEERS, ClassifierPlugin


class EntitiesPlugin(ClassifierPlugin):
    task = "entities"
    corpus_file = "papyri/texts.jsonl"
    peers = (*PEERS, SystemSpec("authors", "classifiers:corpus_loop", "authors", ("cuda",)))

    def corpus(self, seed: int) -> list[Text]:
        return list(greek(8000, seed))


PLUGIN = EntitiesPlugin()
