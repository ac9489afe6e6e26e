"""The benchmark of `sections`."""

from tachygraph.task import Text
from tachygraph_bench.standins.texts import latin
from tachygraph_bench.tasks.classifiers import PEERS, ClassifierPlugin


class SectionsPlugin(ClassifierPlugin):
    task = "sections"
    corpus_file = "charters/texts.jsonl"
    takes_tokenizer = True
    peers = PEERS

    def corpus(self, seed: int) -> list[Text]:
        return list(latin(2000, seed))


PLUGIN = SectionsPlugin()
