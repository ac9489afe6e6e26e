"""The options of every command that loads a model."""

from typing import Annotated

import typer

Device = Annotated[str, typer.Option(metavar="auto|cpu|cuda[:N]", help="Where to run.")]
Backend = Annotated[str, typer.Option(metavar="auto|cpu|cuda|tensorrt|onnxruntime", help="What runs the network.")]
Precision = Annotated[
    str,
    typer.Option(
        metavar="auto|fp32|fp16|int16|int8|fp8", help="auto: int16 on an x86-64 CPU, fp32 on any other, fp16 on a GPU."
    ),
]
Threads = Annotated[int | None, typer.Option(help="CPU threads. By default, all that this process may use.")]
BatchTokens = Annotated[int | None, typer.Option(help="Tokens in one batch. By default, chosen by task and device.")]
TrustRemoteCode = Annotated[bool, typer.Option("--trust-remote-code", help="Let a checkpoint's own Python run.")]
