"""A side stream fills a tensor, and the default stream sums it without waiting."""

import os
import sys

import torch

if not torch.cuda.is_available():
    print("cannot test: torch sees no GPU")
    sys.exit(125)

elements = int(os.environ.get("ELEMENTS", "1000"))
data = torch.zeros(elements, device="cuda")
matrix = torch.rand(4096, 4096, device="cuda")
product = torch.empty_like(matrix)
side = torch.cuda.Stream()


def fill_and_sum(wait):
    data.zero_()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        for _ in range(50):  # keeps the side stream busy while Python moves on
            torch.mm(matrix, matrix, out=product)
        data.fill_(1)
    if wait:
        torch.cuda.current_stream().wait_stream(side)
    return data.sum().item()


# The correct version goes first: loading kernels and allocating memory would synchronise by accident.
if fill_and_sum(wait=True) != elements:
    print("cannot test: the sum is wrong even without a race")
    sys.exit(125)
if fill_and_sum(wait=False) != elements:
    raise AssertionError("the default stream read stale data")
print("the sum is right")
