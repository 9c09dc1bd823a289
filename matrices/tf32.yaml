# From Ampere on, a float32 matrix product may be rounded to TF32, with hundreds of times the error.
# Runs with the torch that is already there:
#   repromatrix run tf32 --backend native
# In Docker, name an image that has torch with --set image=NAME.
run: python reproducers/tf32.py
files: [reproducers/tf32.py]
metric: {pattern: 'relative error: (\S+)', max: 2e-5}
axes:
  gpu: any
  torch: installed
  env.NVIDIA_TF32_OVERRIDE: [unset, 0]
  env.SIZE: [512, 2048]
repeat: 3
timeout: 2m
