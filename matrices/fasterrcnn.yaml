# The scores of torchvision's fasterrcnn_resnet50_fpn drifted out of tolerance on Windows when CI moved
# from CUDA 11.3 to 11.6. Each cell shows its error, so a near miss is as visible as a failure.
# Windows containers have no CUDA: those cells need a native Windows host.
run: python reproducers/fasterrcnn.py
files: [reproducers/fasterrcnn.py]
packages: [torchvision]
metric: {pattern: 'largest score error: (\S+)', max: 0.01}
axes:
  gpu: any
  os: [linux, windows]
  cuda: [11.3, 11.6]
  torch: 1.12.1
  env.AUTOCAST: [on, off]
repeat: 3
timeout: 5m
