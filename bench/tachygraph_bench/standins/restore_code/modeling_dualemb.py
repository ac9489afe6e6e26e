"""A character model with a word channel, rotary positions and four heads."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import PretrainedConfig, PreTrainedModel


class DualEmbConfig(PretrainedConfig):
    model_type = "dualemb-standin"

    def __init__(
        self,
        vocab_char_size: int = 99,
        vocab_word_size: int = 50_000,
        word_emb_dim: int = 192,
        hidden_size: int = 768,
        num_hidden_layers: int = 10,
        num_attention_heads: int = 8,
        intermediate_size: int = 3072,
        max_position_embeddings: int = 512,
        **others: Any,
    ) -> None:
        self.vocab_char_size, self.vocab_word_size, self.word_emb_dim = vocab_char_size, vocab_word_size, word_emb_dim
        self.hidden_size, self.intermediate_size = hidden_size, intermediate_size
        self.num_hidden_layers, self.num_attention_heads = num_hidden_layers, num_attention_heads
        self.max_position_embeddings = max_position_embeddings
        super().__init__(**others)


def _norm(width: int) -> nn.Module:
    return nn.LayerNorm(width, eps=1e-12)


def _head(width: int, classes: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, classes))


def _rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


class Output(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.dense, self.LayerNorm = nn.Linear(inputs, width), _norm(width)

    def forward(self, x: Tensor, residual: Tensor) -> Tensor:
        return self.LayerNorm(self.dense(x) + residual)


class Layer(nn.Module):
    def __init__(self, config: DualEmbConfig) -> None:
        super().__init__()
        width, self.heads = config.hidden_size, config.num_attention_heads
        projections = nn.ModuleDict({name: nn.Linear(width, width) for name in ("query", "key", "value")})
        self.attention = nn.ModuleDict({"self": projections, "output": Output(width, width)})
        self.intermediate = nn.ModuleDict({"dense": nn.Linear(width, config.intermediate_size)})
        self.output = Output(config.intermediate_size, width)

    def forward(self, x: Tensor, mask: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        query, key, value = (
            linear(x).view(x.shape[0], x.shape[1], self.heads, x.shape[2] // self.heads).transpose(1, 2)
            for linear in self.attention["self"].values()
        )
        mixed = functional.scaled_dot_product_attention(_rotate(query, cos, sin), _rotate(key, cos, sin), value, mask)
        x = self.attention["output"](mixed.transpose(1, 2).flatten(2), x)
        return self.output(functional.gelu(self.intermediate["dense"](x)), x)


class DualEmbModel(PreTrainedModel):
    config_class = DualEmbConfig

    def __init__(self, config: DualEmbConfig) -> None:
        super().__init__(config)
        width = config.hidden_size
        self.char_embeddings = nn.Embedding(config.vocab_char_size, width)
        self.word_embeddings = nn.Embedding(config.vocab_word_size, config.word_emb_dim)
        self.emb_proj = nn.Linear(width + config.word_emb_dim, width, bias=False)
        self.emb_norm = _norm(width)
        self.encoder = nn.ModuleDict({"layer": nn.ModuleList(Layer(config) for _ in range(config.num_hidden_layers))})
        self.restore_dense, self.restore_norm = nn.Linear(width, width), _norm(width)
        self.restore_bias = nn.Parameter(torch.zeros(config.vocab_char_size))
        self.unk_head, self.date_head, self.region_head = _head(width, 2), _head(width, 20), _head(width, 4)
        size = width // config.num_attention_heads
        angles = torch.arange(config.max_position_embeddings)[:, None] / 10_000 ** (torch.arange(0, size, 2) / size)
        self.register_buffer("cos", angles.cos().repeat(1, 2), persistent=False)
        self.register_buffer("sin", angles.sin().repeat(1, 2), persistent=False)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        """Torch's own initial values stay."""

    def forward(self, input_ids: Tensor, word_ids: Tensor, attention_mask: Tensor) -> dict[str, Tensor]:
        both = torch.cat([self.char_embeddings(input_ids), self.word_embeddings(word_ids)], -1)
        x, length = self.emb_norm(self.emb_proj(both)), input_ids.shape[1]
        mask = attention_mask[:, None, None, :].bool()
        for layer in self.encoder["layer"]:
            x = layer(x, mask, self.cos[:length], self.sin[:length])
        letters = self.restore_norm(functional.gelu(self.restore_dense(x))) @ self.char_embeddings.weight.T
        return {
            "logits_restore": letters / self.config.hidden_size**0.5 + self.restore_bias,
            "logits_unk": self.unk_head(x),
            "logits_date": self.date_head(x[:, 0]),
            "logits_region": self.region_head(x[:, 0]),
        }
