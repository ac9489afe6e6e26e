"""The systems that tachygraph is timed against. These modules import torch."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when a peer imports onnxruntime
