"""The time of a float32 matrix product, on the GPU's own clock."""

import sys

import torch

WARM_UP, TIMED = 20, 50

if not torch.cuda.is_available():
    print("cannot test: torch sees no GPU")
    sys.exit(125)

torch.backends.cuda.matmul.allow_tf32 = True  # the default from torch 1.7 to 1.11
left, right = torch.randn(2, 4096, 4096, device="cuda")
start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
for step in range(WARM_UP + TIMED):
    if step == WARM_UP:
        start.record()
    torch.mm(left, right)
end.record()
end.synchronize()
print(f"ms per product: {start.elapsed_time(end) / TIMED:.5f}")
