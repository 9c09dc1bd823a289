# One stream reads a tensor that another has not written yet, and the usual debugging switch hides it.
# Runs on any current NVIDIA GPU with the torch that is already there:
#   repromatrix run stream_race --backend native
# In Docker, name an image that has torch with --set image=NAME.
run: python reproducers/stream_race.py
expect: read stale data
files: [reproducers/stream_race.py]
axes:
  gpu: any
  torch: installed
  env.CUDA_LAUNCH_BLOCKING: [unset, 1]
  env.ELEMENTS: [1000, 1000000]
repeat: 3
timeout: 2m
