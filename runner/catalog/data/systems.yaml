# An `os` value: its image without CUDA, own python3, glibc, and other names for it.
systems:
  debian10: {image: "debian:10-slim", python: 3.7, glibc: 2.28, names: buster}
  debian11: {image: "debian:11-slim", python: 3.9, glibc: 2.31, names: bullseye}
  debian12: {image: "debian:12-slim", python: 3.11, glibc: 2.36, names: bookworm}
  debian13: {image: "debian:13-slim", python: 3.13, glibc: 2.41, names: trixie}
  ubuntu16.04: {image: "ubuntu:16.04", python: 3.5, glibc: 2.23, names: xenial}
  ubuntu18.04: {image: "ubuntu:18.04", python: 3.6, glibc: 2.27, names: bionic}
  ubuntu20.04: {image: "ubuntu:20.04", python: 3.8, glibc: 2.31, names: focal}
  ubuntu22.04: {image: "ubuntu:22.04", python: 3.10, glibc: 2.35, names: jammy}
  ubuntu24.04: {image: "ubuntu:24.04", python: 3.12, glibc: 2.39, names: noble}
  ubuntu26.04: {image: "ubuntu:26.04", python: 3.14, glibc: 2.43, names: resolute}
  centos7: {image: "centos:7", python: 3.6, glibc: 2.17}
  rockylinux8: {image: "rockylinux/rockylinux:8", python: 3.6, glibc: 2.28}
  rockylinux9: {image: "rockylinux/rockylinux:9", python: 3.9, glibc: 2.34}
  rockylinux10: {image: "rockylinux/rockylinux:10", python: 3.12, glibc: 2.39}
  ubi7: {image: "registry.access.redhat.com/ubi7/ubi", glibc: 2.17}
  ubi8: {image: "registry.access.redhat.com/ubi8/ubi", python: 3.6, glibc: 2.28}
  ubi9: {image: "registry.access.redhat.com/ubi9/ubi", python: 3.9, glibc: 2.34}
  ubi10: {image: "registry.access.redhat.com/ubi10/ubi", python: 3.12, glibc: 2.39}
