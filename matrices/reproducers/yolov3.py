"""Training steps of a network shaped like yolov3's backbone, in which cuDNN calls into cuBLASLt."""

import sys

import torch
from torch import nn

if not torch.cuda.is_available():
    print("cannot test: torch sees no GPU")
    sys.exit(125)
if not torch.backends.cudnn.is_available():
    print("cannot test: this torch has no cuDNN")
    sys.exit(125)


def convolution(inputs, outputs, size, stride=1):
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.LeakyReLU(0.1),
    )


class Residual(nn.Module):
    def __init__(self, channels):
        super().__init__()
        # cuDNN turns 1×1 convolutions into matrix products.
        self.body = nn.Sequential(
            convolution(channels, channels // 2, 1), convolution(channels // 2, channels, 3)
        )

    def forward(self, features):
        return features + self.body(features)


torch.manual_seed(0)
torch.backends.cudnn.benchmark = True  # tries every algorithm, and so loads every library
layers = [convolution(3, 32, 3)]
for channels in (64, 128, 256, 512, 1024):
    layers += [convolution(channels // 2, channels, 3, stride=2), Residual(channels)]
model = nn.Sequential(*layers, nn.Conv2d(1024, 255, 1)).cuda()
images = torch.rand(4, 3, 384, 512, device="cuda")

for half in (False, True):
    with torch.autocast("cuda", enabled=half):
        loss = model(images).float().pow(2).mean()
    loss.backward()
    torch.cuda.synchronize()
    print("step done in", "float16" if half else "float32", "with cuDNN", torch.backends.cudnn.version())
