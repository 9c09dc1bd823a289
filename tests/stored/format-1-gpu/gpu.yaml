run: test "$CUDA_VISIBLE_DEVICES" = GPU-81fe79fa-a9f0-4c04-9cd9-4240cade1065
axes:
  gpu: [A100, A10G, H100]
repeat: 2
