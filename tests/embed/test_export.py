import io
import math
import os
import pickle
import zipfile

import numpy as np
import pytest
import torch

import tachygraph
from tachygraph.errors import ExportError, UsageError
from tachygraph_export.embed import network, original
from tachygraph_export.pipeline import export

WORDS = [["Diz", "iſt", "ein", "ſchoͤne", "rede", "."], ["a"], ["zwei worte", "☃"], ["vnde"] * 150]


def flair_model(path, *, forward, hidden=24, layers=1, **options):
    """A checkpoint that the real flair made."""
    flair = pytest.importorskip("flair")
    dictionary = flair.data.Dictionary()
    for character in sorted("\n# .Dacdehinoruvwzſt\u0364", reverse=not forward):
        dictionary.add_item(character)
    torch.manual_seed(forward)
    model = flair.models.LanguageModel(dictionary, forward, hidden, layers, embedding_size=10, dropout=0, **options)
    with torch.no_grad():
        for weight in model.parameters():
            weight.normal_(std=0.3)
    if layers > 1:
        dictionary.get_idx_for_items(["a"])  # leaves a cache, which is pickled too
    path.mkdir(exist_ok=True)
    model.save(path / original.FILE)
    return path / original.FILE


def assert_equals_flair(files, bundle):
    flair = pytest.importorskip("flair")
    models = [flair.embeddings.FlairEmbeddings(str(file), has_decoder=True) for file in files]
    sentences = [flair.data.Sentence(words) for words in WORDS]
    stack = flair.embeddings.StackedEmbeddings(models)
    stack.embed(sentences)
    with tachygraph.load(bundle, device="cpu", precision="fp32", threads=1) as model:
        for sentence, result in zip(sentences, model.pipe(WORDS), strict=True):
            np.testing.assert_allclose(result.vectors, [token.embedding.numpy() for token in sentence], atol=2e-5)
        if not all(each.lm.decoder for each in models):
            with pytest.raises(UsageError, match="without its decoder"):
                model("ein", score=True)
            return
        text, bits = "Diz iſt, ein rede.", {}
        for lm in (each.lm for each in models):
            mark = lm.document_delimiter
            read = mark + text if lm.is_forward_lm else text + mark
            bits["forward" if lm.is_forward_lm else "backward"] = math.log2(lm.calculate_perplexity(read))
        if len(mark) == 1:  # of a longer one, flair would score all but the first character
            assert model(text, score=True).bits_per_character == pytest.approx(bits, abs=1e-4)


@pytest.mark.parametrize(
    "models",
    [
        [{"forward": True}, {"forward": False}],
        [{"forward": True, "document_delimiter": "#\n"}],
        [{"forward": False, "has_decoder": False}],
        [{"forward": False, "layers": 3, "nout": 7}, {"forward": True, "hidden": 17}],
    ],
    ids=["stacked", "forward", "backward", "deep and unequal"],
)
def test_vectors_and_scores_are_flairs(tmp_path, models):
    files = [flair_model(tmp_path / str(index), **options) for index, options in enumerate(models)]
    assert_equals_flair(files, export([files[0].parent, *files[1:]], tmp_path / "bundle", tensorrt=False).path)


def test_flair_reads_the_stand_in(made):
    sources, bundle = made()
    assert_equals_flair([source / original.FILE for source in sources], bundle)


def test_a_wrong_graph_leaves_no_bundle(made, tmp_path, monkeypatch):
    monkeypatch.setattr(network, "LSTM", network.LSTM.replace("zi, zf,", "zf, zi,"))
    with pytest.raises(ExportError, match="parity"):
        export(made()[0], tmp_path / "bundle", tensorrt=False)
    assert not list(tmp_path.iterdir())


def test_models_that_cannot_be_stacked_or_exported(made, tmp_path):
    forward, _ = made()[0]
    for sources, message in (
        ([forward, forward], "not forward and forward"),
        ([forward, tmp_path], "has no best-lm.pt"),
        ([forward, flair_model(tmp_path / "a", forward=False, document_delimiter="##")], "delimiters differ"),
        ([flair_model(tmp_path / "b", forward=True, recurrent_type="GRU")], "holds a GRU"),
    ):
        with pytest.raises(ExportError, match=message):
            export(sources, tmp_path / "bundle", tensorrt=False)


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("layout", ["zip", "legacy", "bare"])
def test_a_pickle_that_names_anything_else_is_refused_unrun(tmp_path, layout):
    file, content = tmp_path / original.FILE, {"state_dict": MakesFolder(tmp_path / "ran")}
    if layout == "bare":
        file.write_bytes(pickle.dumps(content))
    else:
        torch.save(content, file, pickle_protocol=4, _use_new_zipfile_serialization=layout == "zip")
    with pytest.raises(ExportError, match=r"names \w+\.mkdir"):
        export([tmp_path], tmp_path / "bundle")
    assert not (tmp_path / "ran").exists()


def test_files_that_are_no_language_model(made, tmp_path):
    script, other = io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(script, "w") as archive:
        archive.writestr("model/constants.pkl", b"")
    torch.save({"weight": torch.ones(2)}, other)
    whole = (made()[0][0] / original.FILE).read_bytes()
    for content, message in (
        (script.getvalue(), "TorchScript archive"),
        (other.getvalue(), "not a Flair language model"),
        (whole[: len(whole) // 2], "damaged"),
        (b"", "damaged"),
        (b"version https://git-lfs.github.com/spec/v1\n", "damaged"),
    ):
        (tmp_path / original.FILE).write_bytes(content)
        with pytest.raises(ExportError, match=message):
            original.load(tmp_path / original.FILE)
