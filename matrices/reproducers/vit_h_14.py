"""Forward and backward through vit_h_14, whose attention heads have the unusual size of 80."""

import sys

import torch
import torchvision

if not torch.cuda.is_available():
    print("cannot test: torch sees no GPU")
    sys.exit(125)
if not hasattr(torchvision.models, "vit_h_14"):
    print("cannot test: this torchvision has no vit_h_14")
    sys.exit(125)

# With cuDNN, torch 2.0.0+cu118 aborts in the first convolution, before it reaches attention:
# https://github.com/pytorch/pytorch/issues/97041
torch.backends.cudnn.enabled = False

torch.manual_seed(0)
# The error is in a kernel launch, so random weights do, and only the input needs a gradient.
model = torchvision.models.vit_h_14(num_classes=50).requires_grad_(False).eval().cuda()

# Half precision takes the fused attention kernels, and float32 the memory-efficient or the plain ones.
for half in (False, True):
    image = torch.rand(1, 3, 224, 224, device="cuda", requires_grad=True)
    with torch.autocast("cuda", enabled=half):
        scores = model(image)
    scores.sum().backward()
    torch.cuda.synchronize()
    print("backward pass done in", "float16" if half else "float32")
