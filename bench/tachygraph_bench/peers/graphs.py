"""GPU peers that replay a token classifier's network as one CUDA graph."""

from collections.abc import Callable
from typing import Any

import torch

from tachygraph_bench.peers.classifiers import original
from tachygraph_bench.plugin import LoadedPeer, Setup
from tachygraph_kernels.rows import Outputs, Rows


def compile_network(model: Any) -> Callable[[torch.Tensor], torch.Tensor]:
    """Apply torch.compile to the model. The result takes token ids that have no padding."""

    def network(ids: torch.Tensor) -> torch.Tensor:
        if model.config.model_type not in ("bert", "roberta", "xlm-roberta"):
            return model(input_ids=ids).logits.float()
        # When the whole model is traced, transformers builds a mask of ones, which rules out flash attention.
        base = model.base_model
        return model.classifier(base.encoder(base.embeddings(input_ids=ids))[0]).float()

    torch.compiler.reset()  # Otherwise torch silently stops compiling after eight shapes.
    return torch.compile(network, dynamic=False)


def _capture(function: Callable[[], Any]) -> tuple[Any, Any]:
    """Capture a function in a CUDA graph. Return the graph and the function's result, which each replay overwrites."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(3):
            function()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        result = function()
    return graph, result


def compiled(setup: Setup) -> LoadedPeer:
    """Load the model under torch.compile, with pinned host buffers for its input and output."""
    model = original(setup, "fp16").model

    def network(rows: Rows, _: tuple[str, ...]) -> Callable[[], Outputs]:
        function, ids = compile_network(model), setup.manifest.signature.pad(rows)["input_ids"]
        # The graph is captured on zeros, so a replay that did nothing would fail the answer check.
        source = torch.zeros(ids.shape, dtype=torch.int64).pin_memory()
        static = source.to(setup.device)
        graph, logits = _capture(lambda: function(static))
        target = torch.zeros(logits.shape).pin_memory()
        given, found = source.numpy(), target.flatten(0, 1).numpy()

        def call() -> Outputs:
            given[...] = ids
            static.copy_(source, non_blocking=True)
            graph.replay()
            target.copy_(logits, non_blocking=True)
            torch.cuda.current_stream().synchronize()
            return {"logits": found.copy()}

        return call

    return LoadedPeer(None, network)


def linear_weights(model: Any) -> list[torch.Tensor]:
    """Return the weights of every linear layer, with each block's query, key and value weights concatenated."""
    weights: dict[str, list[torch.Tensor]] = {}
    for name, module in model.named_modules():
        if isinstance(module, torch.nn.Linear):
            block, _, own = name.rpartition(".")
            weights.setdefault(block if own in ("query", "key", "value") else name, []).append(module.weight.detach())
    return [torch.cat(parts) for parts in weights.values()]


def floor(setup: Setup) -> LoadedPeer:
    """Load a lower bound on the network's time: its linear layers' matmuls in cuBLAS, with no copies in or out."""
    weights = linear_weights(original(setup, "fp16").model)

    def network(rows: Rows, _: tuple[str, ...]) -> Callable[[], Outputs]:
        tokens, widths = int(rows.lengths.sum()), {weight.shape[1] for weight in weights}
        inputs = {width: torch.randn(tokens, width, device=setup.device).half() for width in widths}

        def multiply() -> object:
            for weight in weights:
                torch.nn.functional.linear(inputs[weight.shape[1]], weight)
            return inputs

        graph, held = _capture(multiply)

        def call(_held: object = held) -> Outputs:  # The graph reads the held tensors, so they must stay alive.
            graph.replay()
            torch.cuda.current_stream().synchronize()
            return {}

        return call

    return LoadedPeer(None, network)
