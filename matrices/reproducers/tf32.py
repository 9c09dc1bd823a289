"""The error of a float32 matrix product, against the same product in float64."""

import os
import sys

import torch

if not torch.cuda.is_available():
    print("cannot test: torch sees no GPU")
    sys.exit(125)

torch.manual_seed(0)
torch.backends.cuda.matmul.allow_tf32 = True  # the default from torch 1.7 to 1.11
size = int(os.environ.get("SIZE", "1024"))
left, right = torch.randn(2, size, size, device="cuda")
exact = left.double() @ right.double()
error = ((left @ right).double() - exact).norm() / exact.norm()
print(f"relative error: {error.item():.3e}")
