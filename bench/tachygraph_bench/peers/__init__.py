"""The baseline systems that tachygraph is timed against. These modules import torch."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # onnxruntime reads this on import.
