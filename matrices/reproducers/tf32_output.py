"""Saves a float32 matrix product. Its inputs are drawn on the CPU, so that every GPU gets the same."""

import sys

import numpy as np
import torch

if not torch.cuda.is_available():
    print("cannot test: torch sees no GPU")
    sys.exit(125)

torch.manual_seed(0)
torch.backends.cuda.matmul.allow_tf32 = True  # the default from torch 1.7 to 1.11
left, right = torch.randn(2, 512, 512).cuda()
np.save("product.npy", (left @ right).cpu().numpy())
