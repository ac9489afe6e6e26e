"""A stand-in for the lacuna model: weights, two vocabularies, and the Python files that define it."""

import json
import random
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate, chain, islice, product
from operator import itemgetter
from pathlib import Path
from typing import Any

from tachygraph_bench.standins import Size

CODE = Path(__file__).with_name("restore_code")
SPECIALS = ("[PAD]", "[UNK]", "[SOS]", "[-]", "[#]", "[GAP]", " ")
CHARACTERS = "абвгдежзийклмнопрстуфхцчшщъыьэюяєѕіїѡѣѥѧѫѭѯѱѳѵѿӏꙋꙑꙗꙩѩѻꙁꙃꙅґђћѐѝѷ\u0483·:+-0123456789αηλμνπσυdfglru"
SIZES = {
    "tiny": {"words": 2000, "word_width": 8, "width": 48, "layers": 2, "heads": 2, "inner": 96, "context": 512},
    "full": {"words": 50_000, "word_width": 192, "width": 768, "layers": 10, "heads": 8, "inner": 3072, "context": 512},
}
_COMMON = "а и на ко ѿ се не по то ти · : + ми же поклонъ господине гривнѣ"
_SYLLABLES = ["".join(pair) for pair in product("бвгдзклмнпрстхцч", "аеиоуъьѣѧꙑ")]


def write(
    folder: Path, *, size: Size, seed: int = 0, texts: Sequence[str] = (), characters: str = CHARACTERS, **sizes: int
) -> list[Path]:
    """Write the stand-in with the alphabet `characters`. `sizes` overrides entries of SIZES."""
    sizes = SIZES[size] | sizes
    char_vocab, word_vocab = vocabularies(texts, words=sizes["words"], characters=characters)
    model = build(characters=len(char_vocab), seed=seed, **sizes)
    _perturb_weights(model)
    return save(model, folder, char_vocab, word_vocab)


def vocabularies(
    texts: Sequence[str], *, words: int, characters: str = CHARACTERS
) -> tuple[dict[str, int], dict[str, int]]:
    """Return the character and word vocabularies. The texts' commonest undamaged words precede generated ones."""
    seen = Counter(word for text in texts for word in text.lower().split())
    letters = [each for each in characters if each.isalpha()]
    spelt = ("".join(word) for length in range(2, 20) for word in product(letters, repeat=length))
    found: dict[str, int] = {"[PAD]": 0, "[UNK]": 1}
    for word in chain((word for word, _ in seen.most_common()), _lexicon(), spelt):
        if len(found) >= words:
            break
        if all(each in characters for each in word):
            found.setdefault(word, len(found))
    return {entry: index for index, entry in enumerate([*SPECIALS, *characters])}, found


def build(*, characters: int, seed: int = 0, **sizes: int) -> Any:
    """Create the torch model with torch's default initial weights. `sizes` has all the keys of an entry of SIZES."""
    import torch

    from tachygraph_bench.standins.restore_code.modeling_dualemb import DualEmbConfig, DualEmbModel

    torch.manual_seed(seed)
    in_order = itemgetter("words", "word_width", "width", "layers", "heads", "inner", "context")(sizes)
    return DualEmbModel(DualEmbConfig(characters, *in_order)).eval()


def save(model: Any, folder: Path, char_vocab: Mapping[str, int], word_vocab: Mapping[str, int]) -> list[Path]:
    """Write the model's repository. Extra fields of `model.config`, such as `region_names`, go into config.json."""
    from safetensors.torch import save_file

    folder.mkdir(parents=True, exist_ok=True)
    save_file(model.state_dict(), folder / "model.safetensors", {"format": "pt"})
    classes = {"AutoConfig": "modeling_dualemb.DualEmbConfig", "AutoModel": "modeling_dualemb.DualEmbModel"}
    config = model.config.to_diff_dict() | {"auto_map": classes}
    for name, content in (("config", config), ("char_vocab", char_vocab), ("word_vocab", word_vocab)):
        (folder / f"{name}.json").write_text(json.dumps(content, ensure_ascii=False), encoding="utf-8")
    for file in CODE.glob("[!_]*.py"):
        shutil.copyfile(file, folder / file.name)
    return [folder]


def letters(count: int, seed: int = 0) -> list[str]:
    """Generate `count` letters that are about as long and as damaged as those on birch bark."""
    lexicon, rng = _lexicon(), random.Random(seed)
    zipf = list(accumulate(1 / (rank + 2) for rank in range(len(lexicon))))

    def damage(word: str) -> str:
        draw, start = rng.random(), rng.randrange(len(word))
        lost = 1 + int(rng.expovariate(0.5))
        if draw < 0.2:
            return word[:start] + ("[#]" if draw < 0.055 else "[-]" * lost) + word[start + lost :]
        return word

    sizes = (2 + int(rng.lognormvariate(2.6, 0.9)) for _ in range(count))
    return [" ".join(map(damage, rng.choices(lexicon, cum_weights=zipf, k=size))) for size in sizes]


def _lexicon() -> list[str]:
    language = random.Random(0)
    made = iter(lambda: "".join(language.choices(_SYLLABLES, k=language.randint(1, 4))), None)
    return [*_COMMON.split(), *islice(made, 5000)]


def _perturb_weights(model: Any) -> None:
    """Perturb the initial weights, whose unit gains, uniform attention and flat outputs would hide export bugs."""
    import torch

    with torch.no_grad():
        for name, values in model.named_parameters():
            if values.ndim == 1:
                values += 0.05 * torch.randn_like(values)
            elif any(part in name for part in ("query", "key", "_head")):
                values *= 2.5
