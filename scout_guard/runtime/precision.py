"""The number format that is fastest on this processor."""

import torch

HAS_BFLOAT16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
"""Where it is emulated, bfloat16 is many times slower than float32."""
FAST_FLOAT = torch.bfloat16 if HAS_BFLOAT16 else torch.float32
