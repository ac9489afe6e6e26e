"""The training loop of all five models."""

import logging
import random
import time
from collections.abc import Callable, Sequence
from itertools import accumulate

import torch

log = logging.getLogger("tachygraph")

IGNORE = -100
"""A target that the loss leaves out."""
_REPORTS = 10


def show_progress() -> None:
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)


def _is_hidden_matrix(name: str, values: torch.Tensor) -> bool:
    return values.ndim == 2 and min(values.shape) >= 32 and "embed" not in name.lower() and name != "encoder.weight"


def fit(
    model: torch.nn.Module,
    loss: Callable[[float], torch.Tensor],
    *,
    steps: int,
    rate: float,
    decay: float = 0.1,
    pretrained: bool = False,
) -> None:
    """Train `model` for `steps` steps, with peak learning rate `rate`. `loss` takes the share of steps that are done.

    Unless the model is `pretrained`, its hidden matrices use Muon with weight decay `decay`, because Muon gets further
    than AdamW in a few minutes.
    """
    trained = {name: values for name, values in model.named_parameters() if values.requires_grad}
    hidden = [] if pretrained else [trained[name] for name in sorted(trained) if _is_hidden_matrix(name, trained[name])]
    others = [values for values in trained.values() if all(values is not each for each in hidden)]
    optimizers: list[torch.optim.Optimizer] = [torch.optim.AdamW(others, rate, weight_decay=0, fused=True)]
    if hidden:
        optimizers.append(torch.optim.Muon(hidden, rate, decay, adjust_lr_fn="match_rms_adamw"))
    model.train()
    torch.set_flush_denormal(True)  # Sharp attention produces many denormals, which are slow.
    began, losses = time.process_time(), []
    for step in range(steps):
        value = loss(step / steps)
        value.backward()
        torch.nn.utils.clip_grad_norm_(trained.values(), 1.0, foreach=True)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = rate * min(1, (step + 1) / 30, 1.6 * (1 - step / steps))
            optimizer.step()
            optimizer.zero_grad()
        losses.append(value.item())
        if len(losses) * _REPORTS >= steps:
            spent = time.process_time() - began
            log.info("step %d of %d: loss %.3f, %.0f s of CPU", step + 1, steps, sum(losses) / len(losses), spent)
            losses.clear()
    torch.set_flush_denormal(False)
    model.eval()


def batches(lengths: Sequence[int], *, tokens: int, longest: int) -> Callable[[], list[int]]:
    """Return a sampler of batches of about `tokens` tokens. A batch's rows have similar lengths, to limit padding.

    Longer rows are drawn more often. Rows are assumed to be cropped to `longest`.
    """
    order = sorted(range(len(lengths)), key=lengths.__getitem__)
    weights, near = list(accumulate(lengths[index] for index in order)), len(order) // 12

    def draw() -> list[int]:
        (middle,) = random.choices(range(len(order)), cum_weights=weights)
        pool = order[max(0, middle - near) : middle + near + 1]
        return random.choices(pool, k=max(1, tokens // min(longest, lengths[pool[-1]])))

    return draw


def crop(length: int, longest: int) -> slice:
    """Choose a random slice of at most `longest` items of a row, favouring the row's start and end."""
    spare = max(0, length - longest)
    start = min(max(random.randint(-longest // 4, spare + longest // 4), 0), spare)
    return slice(start, start + longest)


def padded(rows: Sequence[Sequence[int]], filler: int) -> torch.Tensor:
    longest = max(map(len, rows))
    return torch.tensor([[*row, *[filler] * (longest - len(row))] for row in rows])


def cross_entropy(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Return the mean cross-entropy over the targets that are not IGNORE, or zero if there are none."""
    total = torch.nn.functional.cross_entropy(logits.flatten(0, -2), targets.flatten(), reduction="sum")
    return total / (targets != IGNORE).sum().clamp(min=1)


def neighbour(head: int) -> int:
    """Return the offset to which an attention head first attends. Successive heads get -1, 1, -2, 2 and so on."""
    return (head // 2 + 1) * (1 if head % 2 else -1)
