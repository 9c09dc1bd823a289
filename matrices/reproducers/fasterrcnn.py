"""How far a detector's scores on the GPU are from the same detector's on the CPU."""

import inspect
import os
import sys

import torch
from torchvision.models.detection import fasterrcnn_resnet50_fpn

COMPARED_DETECTIONS = 20

if not torch.cuda.is_available():
    print("cannot test: torch sees no GPU")
    sys.exit(125)


def best_scores(model, image):
    """Sorted, because near ties swap places. A detection that went missing counts as a score of 0."""
    with torch.no_grad():
        scores = model([image])[0]["scores"].float().cpu().sort(descending=True)[0]
    return torch.cat([scores, torch.zeros(COMPARED_DETECTIONS)])[:COMPARED_DETECTIONS]


torch.manual_seed(0)
torch.backends.cudnn.allow_tf32 = False  # leaves autocast as the only loss of precision
has_weights_option = "weights_backbone" in inspect.signature(fasterrcnn_resnet50_fpn).parameters
no_download = {"weights_backbone": None} if has_weights_option else {"pretrained_backbone": False}
model = fasterrcnn_resnet50_fpn(num_classes=20, min_size=224, max_size=224, **no_download).eval()
image = torch.rand(3, 224, 224)

expected = best_scores(model, image)
if not expected.sum() > 0:
    print("cannot test: the detector finds nothing to compare")
    sys.exit(125)

with torch.autocast("cuda", enabled=os.environ.get("AUTOCAST", "on") == "on"):
    found = best_scores(model.cuda(), image.cuda())
print(f"largest score error: {(found - expected).abs().max().item():.6f}")
