"""The torch dtype of each precision that a torch peer runs in."""

import torch

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
