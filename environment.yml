# The toolchain and servers that ./dev installs into .dev/env.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - rust=1.96.0
  - rust-std-wasm32-unknown-unknown=1.96.0
  # The oldest glibc that a binary runs on. On Arm, ./dev asks for sysroot_linux-aarch64.
  - sysroot_linux-64=2.28
  - etcd>=3.4.16
  - kubernetes-server=1.34.3
  - kubernetes-client=1.34.3
  - kubernetes-node=1.34.3
  - cosign=3.0.4
  - oras
  - kubernetes-helm=4.2.0
  - helmfile=1.5.2
  # Helmfile runs it for patches.
  - kustomize
  - go-sops
  - age
  - vault
  - git
  - git-lfs
  - gitea
  - gnupg
  # For gnupg. An old one would replace the library that Python and mypy need.
  - sqlite>=3.52
  - openssh
  - ca-certificates
  - openssl>=3.4
  - python=3.12
  - mypy
  - ruff
  - shellcheck
  - actionlint
  - pip
  - pip:
      - componentize-py==0.25.1
