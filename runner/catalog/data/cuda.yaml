# patch          the newest, which is the nvidia/cuda tag that lasts longest
# systems        those with an nvidia/cuda image, the preferred first; none where the images are gone
# cudnn          how the tags with cuDNN spell it; without_cudnn lists systems that lack such tags
# driver         the oldest that runs it through minor-version compatibility; windows_driver likewise
# oldest_gpu     the lowest compute capability that it supports
# newest_gpu     the newest generation (major compute capability) that torch's wheels for it have code for
cuda:
  9.2:
    systems: []
    driver: 396.26
    oldest_gpu: 3.0
    newest_gpu: 7
  10.1:
    systems: []
    driver: 418.39
    oldest_gpu: 3.0
    newest_gpu: 7
  10.2:
    systems: []
    driver: 440.33
    oldest_gpu: 3.0
    newest_gpu: 7
  11.0:
    patch: 11.0.3
    systems: [ubuntu20.04, ubuntu18.04, ubuntu16.04, rockylinux8, ubi8, centos7, ubi7]
    cudnn: cudnn8
    driver: 450.80.02
    windows_driver: 452.39
    oldest_gpu: 3.5
    newest_gpu: 8
  11.1:
    patch: 11.1.1
    systems: [ubuntu20.04, ubuntu18.04, ubuntu16.04, rockylinux8, ubi8, centos7, ubi7]
    cudnn: cudnn8
    driver: 450.80.02
    windows_driver: 452.39
    oldest_gpu: 3.5
    newest_gpu: 8
  11.2:
    patch: 11.2.2
    systems: [ubuntu20.04, ubuntu18.04, ubuntu16.04, rockylinux8, ubi8, centos7, ubi7]
    cudnn: cudnn8
    driver: 450.80.02
    windows_driver: 452.39
    oldest_gpu: 3.5
    newest_gpu: 8
  11.3:
    patch: 11.3.1
    systems: [ubuntu20.04, ubuntu18.04, ubuntu16.04, rockylinux8, ubi8, centos7, ubi7]
    cudnn: cudnn8
    driver: 450.80.02
    windows_driver: 452.39
    oldest_gpu: 3.5
    newest_gpu: 8
  11.4:
    patch: 11.4.3
    systems: [ubuntu20.04, ubuntu18.04, rockylinux8, ubi8, centos7, ubi7]
    cudnn: cudnn8
    driver: 450.80.02
    windows_driver: 452.39
    oldest_gpu: 3.5
    newest_gpu: 8
  11.5:
    patch: 11.5.2
    systems: [ubuntu20.04, ubuntu18.04, rockylinux8, ubi8, centos7, ubi7]
    cudnn: cudnn8
    driver: 450.80.02
    windows_driver: 452.39
    oldest_gpu: 3.5
    newest_gpu: 8
  11.6:
    patch: 11.6.2
    systems: [ubuntu20.04, ubuntu18.04, rockylinux8, ubi8, centos7, ubi7]
    cudnn: cudnn8
    driver: 450.80.02
    windows_driver: 452.39
    oldest_gpu: 3.5
    newest_gpu: 8
  11.7:
    patch: 11.7.1
    systems: [ubuntu22.04, ubuntu20.04, ubuntu18.04, rockylinux8, ubi8, centos7, ubi7]
    cudnn: cudnn8
    driver: 450.80.02
    windows_driver: 452.39
    oldest_gpu: 3.5
    newest_gpu: 8
  11.8:
    patch: 11.8.0
    systems: [ubuntu22.04, ubuntu20.04, ubuntu18.04, rockylinux8, ubi8, centos7, ubi7]
    cudnn: cudnn8
    driver: 450.80.02
    windows_driver: 452.39
    oldest_gpu: 3.5
    newest_gpu: 9
  12.0:
    patch: 12.0.1
    systems: [ubuntu22.04, ubuntu20.04, ubuntu18.04, rockylinux9, ubi9, rockylinux8, ubi8, centos7, ubi7]
    cudnn: cudnn8
    driver: 525.60.13
    windows_driver: 528.33
    oldest_gpu: 5.0
    newest_gpu: 9
  12.1:
    patch: 12.1.1
    systems: [ubuntu22.04, ubuntu20.04, rockylinux9, ubi9, rockylinux8, ubi8, centos7, ubi7]
    cudnn: cudnn8
    driver: 525.60.13
    windows_driver: 528.33
    oldest_gpu: 5.0
    newest_gpu: 9
  12.2:
    patch: 12.2.2
    systems: [ubuntu22.04, ubuntu20.04, rockylinux9, ubi9, rockylinux8, ubi8, centos7, ubi7]
    cudnn: cudnn8
    driver: 525.60.13
    windows_driver: 528.33
    oldest_gpu: 5.0
    newest_gpu: 9
  12.3:
    patch: 12.3.2
    systems: [ubuntu22.04, ubuntu20.04, rockylinux9, ubi9, rockylinux8, ubi8, centos7, ubi7]
    cudnn: cudnn9
    driver: 525.60.13
    windows_driver: 528.33
    oldest_gpu: 5.0
    newest_gpu: 9
  12.4:
    patch: 12.4.1
    systems: [ubuntu22.04, ubuntu20.04, rockylinux9, ubi9, rockylinux8, ubi8]
    cudnn: cudnn
    driver: 525.60.13
    windows_driver: 528.33
    oldest_gpu: 5.0
    newest_gpu: 9
  12.5:
    patch: 12.5.1
    systems: [ubuntu22.04, ubuntu24.04, ubuntu20.04, rockylinux9, ubi9, rockylinux8, ubi8]
    cudnn: cudnn
    without_cudnn: ubuntu24.04
    driver: 525.60.13
    windows_driver: 528.33
    oldest_gpu: 5.0
    newest_gpu: 9
  12.6:
    patch: 12.6.3
    systems: [ubuntu22.04, ubuntu24.04, ubuntu20.04, rockylinux9, ubi9, rockylinux8, ubi8]
    cudnn: cudnn
    driver: 525.60.13
    windows_driver: 528.33
    oldest_gpu: 5.0
    newest_gpu: 9
  12.7:
    systems: []  # NVIDIA skipped this number
  12.8:
    patch: 12.8.1
    systems: [ubuntu22.04, ubuntu24.04, ubuntu20.04, rockylinux9, ubi9, rockylinux8, ubi8]
    cudnn: cudnn
    driver: 525.60.13
    windows_driver: 528.33
    oldest_gpu: 5.0
  12.9:
    patch: 12.9.1
    systems: [ubuntu22.04, ubuntu24.04, ubuntu20.04, rockylinux9, ubi9, rockylinux8, ubi8]
    cudnn: cudnn
    driver: 525.60.13
    windows_driver: 528.33
    oldest_gpu: 5.0
  13.0:
    patch: 13.0.3
    systems: [ubuntu22.04, ubuntu24.04, rockylinux9, ubi9, rockylinux8, ubi8, rockylinux10, ubi10]
    cudnn: cudnn
    without_cudnn: [rockylinux10, ubi10]
    driver: 580
    oldest_gpu: 7.5
  13.1:
    patch: 13.1.2
    systems: [ubuntu22.04, ubuntu24.04, rockylinux9, ubi9, rockylinux8, ubi8, rockylinux10, ubi10]
    cudnn: cudnn
    driver: 580
    oldest_gpu: 7.5
  13.2:
    patch: 13.2.1
    systems: [ubuntu22.04, ubuntu24.04, rockylinux9, ubi9, rockylinux8, ubi8, rockylinux10, ubi10]
    cudnn: cudnn
    driver: 580
    oldest_gpu: 7.5
  13.3:
    patch: 13.3.1
    systems: [ubuntu22.04, ubuntu24.04, ubuntu26.04, rockylinux9, ubi9, rockylinux8, ubi8, rockylinux10, ubi10]
    cudnn: cudnn
    driver: 580
    oldest_gpu: 7.5
  13.4:
    patch: 13.4.2
    systems: [ubuntu22.04, ubuntu24.04, ubuntu26.04, rockylinux9, ubi9, rockylinux8, ubi8, rockylinux10, ubi10]
    cudnn: cudnn
    driver: 580
    oldest_gpu: 7.5
