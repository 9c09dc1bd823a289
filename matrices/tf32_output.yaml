# TF32 changes what a float32 matrix product gives. No bound is needed: the results are compared.
# Runs with the torch and numpy that are already there:
#   repromatrix run tf32_output --backend native
# In Docker, name an image that has them with --set image=NAME.
run: python reproducers/tf32_output.py
files: [reproducers/tf32_output.py]
compare: {file: product.npy, atol: 1e-3}
axes:
  gpu: any
  torch: installed
  env.NVIDIA_TF32_OVERRIDE: [unset, 0]
  env.CUDA_LAUNCH_BLOCKING: [unset, 1]
timeout: 2m
