name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cargo/registry
            ~/.cache/kubectl-eks-lab
            target
          key: ci-${{ hashFiles('Cargo.lock', '.ci/run', 'tests/lab/src/tools.rs') }}
      # The runner has conda, which the lab and the linters are installed with.
      - run: rustup default 1.95
      - run: .ci/run
