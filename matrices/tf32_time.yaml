# From Ampere on, a float32 matrix product is several times faster with TF32. No bound is needed: the report
# says what the time tracks, and by how much. Runs with the torch that is already there:
#   repromatrix run tf32_time --backend native
# In Docker, name an image that has torch with --set image=NAME.
run: python reproducers/tf32_time.py
files: [reproducers/tf32_time.py]
metric: 'ms per product: (\S+)'
axes:
  gpu: any
  torch: installed
  env.NVIDIA_TF32_OVERRIDE: [unset, 0]
  env.OMP_NUM_THREADS: [1, 4]
timeout: 2m
