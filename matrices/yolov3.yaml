# yolov3 began to segfault in libcublasLt with the nightly of 2023-12-01 (pytorch/benchmark#2081), in an
# image that had its own cuDNN and installed tensorrt after torch. This varies the three separately.
# 2.2.0, the release that those nightlies led to, still runs when they are gone from the index.
run: python reproducers/yolov3.py
expect: SIGSEGV
files: [reproducers/yolov3.py]
axes:
  gpu: A100
  torch: [2023-11-30, 2023-12-01, 2.2.0]
  cuda: [11.8, 12.1]
  flavor: [base, cudnn-runtime]
  python: "3.10"
  extra:
    - none
    # Today's tensorrt brings no cuDNN, so these are versions of that time.
    - {name: tensorrt, packages: [tensorrt==8.6.0, nvidia-cudnn-cu12==8.9.*, nvidia-cublas-cu12<12.4]}
repeat: 3
timeout: 5m
