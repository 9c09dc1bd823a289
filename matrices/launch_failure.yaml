# Training died now and then with "unspecified launch failure", each time in another place. It was seen
# only on Windows, and never with CUDA_LAUNCH_BLOCKING=1. Repeats turn "sometimes" into a rate.
# These builds run on GPUs up to Turing; for a newer one: --set torch=2.7.1 --set 'cuda=[12.6, 12.8]'
run: python reproducers/launch_failure.py
expect: unspecified launch failure
files: [reproducers/launch_failure.py]
axes:
  gpu: any
  os: [windows, linux]
  torch: [1.6.0, 1.7.1]
  cuda: [10.1, 10.2]
  env.CUDA_LAUNCH_BLOCKING: [0, 1]
repeat: 10
timeout: 5m
