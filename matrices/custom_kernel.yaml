# A project's own CUDA kernel raised "invalid configuration argument" at iteration 9, in the only
# environment that anyone tried. Is it the versions or the data? The metric is the iteration reached.
run: python reproducers/custom_kernel.py
expect: "CUDA error: invalid (configuration )?argument"
files: [reproducers/custom_kernel.py, reproducers/custom_kernel.cu]
flavor: devel  # for nvcc
metric: {pattern: 'iteration (\d+)'}
axes:
  gpu: any
  torch: [2.1.2, 2.4.1]
  cuda: [11.8, 12.1]
  env.SEED: [0, 1, 2, 3]
repeat: 2
timeout: 5m
