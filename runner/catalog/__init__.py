"""What is known about CUDA, torch, GPUs and operating systems."""
