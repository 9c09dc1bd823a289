# python       the oldest and the newest with wheels
# python_alone a further Python that torch has a wheel for, though its companions have none
# cuda         the builds on PyTorch's index, besides cpu
# default      the build that a plain `pip install torch` gives on Linux
# bare         a build whose version has no +cuNNN suffix
# glibc        the oldest that the wheels load on
# oldest_gpu   by build, the lowest compute capability, where that is above the toolkit's own
# open         there may be builds and patches that are not listed here
torch:
  1.6.0:
    date: 2020-07-28
    python: [3.6, 3.8]
    cuda: [9.2, 10.1, 10.2]
    default: 10.2
    bare: 10.2
    companions: {torchvision: 0.7.0, torchaudio: 0.6.0}
  1.7.0:
    date: 2020-10-27
    python: [3.6, 3.8]
    cuda: [9.2, 10.1, 10.2, 11.0]
    default: 10.2
    bare: 10.2
    companions: {torchvision: 0.8.1, torchaudio: 0.7.0}
  1.7.1:
    date: 2020-12-10
    python: [3.6, 3.9]
    cuda: [9.2, 10.1, 10.2, 11.0]
    default: 10.2
    bare: 10.2
    companions: {torchvision: 0.8.2, torchaudio: 0.7.2}
  1.8.0:
    date: 2021-03-04
    python: [3.6, 3.9]
    cuda: [10.1, 10.2, 11.1]
    default: 10.2
    bare: 10.2
    companions: {torchvision: 0.9.0, torchaudio: 0.8.0}
  1.8.1:
    date: 2021-03-25
    python: [3.6, 3.9]
    cuda: [10.1, 10.2, 11.1]
    default: 10.2
    companions: {torchvision: 0.9.1, torchaudio: 0.8.1}
  1.9.0:
    date: 2021-06-15
    python: [3.6, 3.9]
    cuda: [10.2, 11.1]
    default: 10.2
    companions: {torchvision: 0.10.0, torchaudio: 0.9.0}
  1.9.1:
    date: 2021-09-20
    python: [3.6, 3.9]
    cuda: [10.2, 11.1]
    default: 10.2
    companions: {torchvision: 0.10.1, torchaudio: 0.9.1}
  1.10.0:
    date: 2021-10-21
    python: [3.6, 3.9]
    cuda: [10.2, 11.1, 11.3]
    default: 10.2
    companions: {torchvision: 0.11.1, torchaudio: 0.10.0}
  1.10.1:
    date: 2021-12-15
    python: [3.6, 3.9]
    cuda: [10.2, 11.1, 11.3]
    default: 10.2
    companions: {torchvision: 0.11.2, torchaudio: 0.10.1}
  1.10.2:
    date: 2022-01-27
    python: [3.6, 3.9]
    cuda: [10.2, 11.1, 11.3]
    default: 10.2
    companions: {torchvision: 0.11.3, torchaudio: 0.10.2}
  1.11.0:
    date: 2022-03-10
    python: [3.7, 3.10]
    cuda: [10.2, 11.3, 11.5]
    default: 10.2
    companions: {torchvision: 0.12.0, torchaudio: 0.11.0}
  1.12.0:
    date: 2022-06-28
    python: [3.7, 3.10]
    cuda: [10.2, 11.3, 11.6]
    default: 10.2
    companions: {torchvision: 0.13.0, torchaudio: 0.12.0}
  1.12.1:
    date: 2022-08-05
    python: [3.7, 3.10]
    cuda: [10.2, 11.3, 11.6]
    default: 10.2
    companions: {torchvision: 0.13.1, torchaudio: 0.12.1}
  1.13.0:
    date: 2022-10-28
    python: [3.7, 3.10]
    python_alone: 3.11
    cuda: [11.6, 11.7]
    default: 11.7
    companions: {torchvision: 0.14.0, torchaudio: 0.13.0}
  1.13.1:
    date: 2022-12-15
    python: [3.7, 3.10]
    python_alone: 3.11
    cuda: [11.6, 11.7]
    default: 11.7
    companions: {torchvision: 0.14.1, torchaudio: 0.13.1}
  2.0.0:
    date: 2023-03-15
    python: [3.8, 3.11]
    cuda: [11.7, 11.8]
    default: 11.7
    companions: {torchvision: 0.15.1, torchaudio: 2.0.1}
  2.0.1:
    date: 2023-05-08
    python: [3.8, 3.11]
    cuda: [11.7, 11.8]
    default: 11.7
    companions: {torchvision: 0.15.2, torchaudio: 2.0.2}
  2.1.0:
    date: 2023-10-04
    python: [3.8, 3.11]
    cuda: [11.8, 12.1]
    default: 12.1
    companions: {torchvision: 0.16.0, torchaudio: 2.1.0}
  2.1.1:
    date: 2023-11-15
    python: [3.8, 3.11]
    cuda: [11.8, 12.1]
    default: 12.1
    companions: {torchvision: 0.16.1, torchaudio: 2.1.1}
  2.1.2:
    date: 2023-12-14
    python: [3.8, 3.11]
    cuda: [11.8, 12.1]
    default: 12.1
    companions: {torchvision: 0.16.2, torchaudio: 2.1.2}
  2.2.0:
    date: 2024-01-30
    python: [3.8, 3.12]
    cuda: [11.8, 12.1]
    default: 12.1
    companions: {torchvision: 0.17.0, torchaudio: 2.2.0}
  2.2.1:
    date: 2024-02-22
    python: [3.8, 3.12]
    cuda: [11.8, 12.1]
    default: 12.1
    companions: {torchvision: 0.17.1, torchaudio: 2.2.1}
  2.2.2:
    date: 2024-03-27
    python: [3.8, 3.12]
    cuda: [11.8, 12.1]
    default: 12.1
    companions: {torchvision: 0.17.2, torchaudio: 2.2.2}
  2.3.0:
    date: 2024-04-24
    python: [3.8, 3.12]
    cuda: [11.8, 12.1]
    default: 12.1
    companions: {torchvision: 0.18.0, torchaudio: 2.3.0}
  2.3.1:
    date: 2024-06-05
    python: [3.8, 3.12]
    cuda: [11.8, 12.1]
    default: 12.1
    companions: {torchvision: 0.18.1, torchaudio: 2.3.1}
  2.4.0:
    date: 2024-07-24
    python: [3.8, 3.12]
    cuda: [11.8, 12.1, 12.4]
    default: 12.1
    companions: {torchvision: 0.19.0, torchaudio: 2.4.0}
  2.4.1:
    date: 2024-09-04
    python: [3.8, 3.12]
    cuda: [11.8, 12.1, 12.4]
    default: 12.1
    companions: {torchvision: 0.19.1, torchaudio: 2.4.1}
  2.5.0:
    date: 2024-10-17
    python: [3.9, 3.12]
    python_alone: 3.13
    cuda: [11.8, 12.1, 12.4]
    default: 12.4
    companions: {torchvision: 0.20.0, torchaudio: 2.5.0}
  2.5.1:
    date: 2024-10-29
    python: [3.9, 3.12]
    python_alone: 3.13
    cuda: [11.8, 12.1, 12.4]
    default: 12.4
    companions: {torchvision: 0.20.1, torchaudio: 2.5.1}
  2.6.0:
    date: 2025-01-29
    python: [3.9, 3.13]
    cuda: [11.8, 12.4, 12.6]
    default: 12.4
    companions: {torchvision: 0.21.0, torchaudio: 2.6.0}
  2.7.0:
    date: 2025-04-23
    python: [3.9, 3.13]
    cuda: [11.8, 12.6, 12.8]
    default: 12.6
    glibc: 2.28
    oldest_gpu: {12.8: 7.5}
    companions: {torchvision: 0.22.0, torchaudio: 2.7.0}
  2.7.1:
    date: 2025-06-04
    python: [3.9, 3.13]
    cuda: [11.8, 12.6, 12.8]
    default: 12.6
    glibc: 2.28
    oldest_gpu: {12.8: 7.5}
    companions: {torchvision: 0.22.1, torchaudio: 2.7.1}
  2.8.0:
    date: 2025-08-06
    python: [3.9, 3.13]
    cuda: [12.6, 12.8, 12.9]
    default: 12.8
    glibc: 2.28
    oldest_gpu: {12.8: 7.0}
    companions: {torchvision: 0.23.0, torchaudio: 2.8.0}
  2.9.0:
    date: 2025-10-15
    python: [3.10, 3.14]
    cuda: [12.6, 12.8, 12.9, 13.0]
    default: 12.8
    glibc: 2.28
    oldest_gpu: {12.8: 7.0}
    companions: {torchvision: 0.24.0, torchaudio: 2.9.0}
  2.9.1:
    date: 2025-11-12
    python: [3.10, 3.14]
    cuda: [12.6, 12.8, 12.9, 13.0]
    default: 12.8
    glibc: 2.28
    oldest_gpu: {12.8: 7.0}
    companions: {torchvision: 0.24.1, torchaudio: 2.9.1}
  2.10.0:
    date: 2026-01-21
    python: [3.10, 3.14]
    cuda: [12.6, 12.8, 12.9, 13.0]
    default: 12.8
    glibc: 2.28
    oldest_gpu: {12.8: 7.0}
    companions: {torchvision: 0.25.0, torchaudio: 2.10.0}
  2.11.0:
    date: 2026-03-23
    python: [3.10, 3.14]
    cuda: [12.6, 12.8, 12.9, 13.0]
    default: 13.0
    glibc: 2.28
    oldest_gpu: {12.8: 7.5}
    companions: {torchvision: 0.26.0, torchaudio: 2.11.0}
  2.12.0:
    date: 2026-05-13
    python: [3.10, 3.14]
    cuda: [12.6, 13.0, 13.2]
    default: 13.0
    glibc: 2.28
    companions: {torchvision: 0.27.0, torchaudio: 2.11.*}
  2.12.1:
    date: 2026-06-17
    python: [3.10, 3.14]
    cuda: [12.6, 13.0, 13.2]
    default: 13.0
    glibc: 2.28
    companions: {torchvision: 0.27.1, torchaudio: 2.11.*}
  2.13.0:
    date: 2026-07-08
    python: [3.10, 3.14]
    cuda: [12.6, 12.9, 13.0, 13.2]
    default: 13.0
    glibc: 2.28
    companions: {torchvision: 0.28.0, torchaudio: 2.11.*}
  2.14.0:
    date: 2026-09-02
    python: [3.10, 3.14]
    cuda: [12.6, 13.0, 13.2]
    default: 13.0
    glibc: 2.28
    companions: {torchvision: 0.29.0, torchaudio: 2.11.*}
  2.14.1:
    date: 2026-09-30
    python: [3.10, 3.14]
    cuda: [12.6, 13.0, 13.2]
    default: 13.0
    glibc: 2.28
    companions: {torchvision: 0.29.1, torchaudio: 2.11.*}
  2.15.0:
    date: 2026-10-28
    python: [3.11, 3.15]
    cuda: [13.0, 13.2, 13.4]
    default: 13.2
    glibc: 2.28
    open: true
    companions: {torchvision: 0.29.2, torchaudio: 2.11.1}
  2.16.0:
    date: 2026-12-17
    python: [3.11, 3.15]
    cuda: [13.2]
    default: 13.2
    glibc: 2.28
    open: true
    companions: {torchvision: 0.29.2, torchaudio: 2.11.1}
