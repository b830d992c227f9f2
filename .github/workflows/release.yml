name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  BASE_URL: ${{ github.server_url }}/${{ github.repository }}/releases/download/${{ github.ref_name }}

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          - target: x86_64-unknown-linux-musl
            runner: ubuntu-24.04
          - target: aarch64-unknown-linux-musl
            runner: ubuntu-24.04-arm
          - target: x86_64-apple-darwin
            runner: macos-15-intel
          - target: aarch64-apple-darwin
            runner: macos-15
          - target: x86_64-pc-windows-msvc
            runner: windows-2025
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the version
        run: grep -q "^version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - name: Install the C compiler for static builds
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >>"$GITHUB_ENV"
      - run: rustup default 1.95 && rustup target add "$TARGET"
      - run: packaging/package --target "$TARGET" --base-url "$BASE_URL"
      - name: Run the result, and check its size
        run: |
          built=target/$TARGET/dist
          "$built/kubectl-nodegroup" rolecheck -f examples/cluster.yaml --offline batch
          test -z "$(find "$built" -maxdepth 1 -name 'kubectl-*' ! -name '*.pdb' -size +20000000c)"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/*.tar.gz

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: packaging/package --index-only --base-url "$BASE_URL"
      - run: gh release create "$GITHUB_REF_NAME" --generate-notes dist/*.tar.gz dist/index/plugins/*.yaml
        env:
          GH_TOKEN: ${{ github.token }}
