# The backward pass of torchvision's vit_h_14 raised "CUDA error: invalid argument" in CI and nowhere
# else (pytorch/vision#7143). Machine and CUDA version had changed together; this tells them apart.
# No torch release has more than two of these CUDA builds, so the grid has holes.
run: python reproducers/vit_h_14.py
expect: "CUDA error: invalid argument"
files: [reproducers/vit_h_14.py]
packages: [torchvision]
axes:
  gpu: [A100, A10G, L4]
  cuda: [11.6, 11.7, 11.8, 12.1]
  torch: [1.13.1, 2.0.0, 2.1.0]
repeat: 3
timeout: 10m
