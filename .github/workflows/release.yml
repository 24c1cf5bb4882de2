name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  # macOS is untested, so it gets no binary.
  build:
    strategy:
      matrix:
        # The oldest images, so that the binaries run with an old glibc.
        include:
          - { runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install Rust
        run: |
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
      - run: cargo build --locked --release
      - name: Try the binary
        run: |
          test "$(target/release/reckon --version)" = "reckon ${GITHUB_REF_NAME#v}"
          target/release/reckon demo
      - name: Pack it
        run: |
          name=reckon-$GITHUB_REF_NAME-$TARGET
          mkdir "$name"
          cp target/release/reckon README.md LICENSE-APACHE LICENSE-MIT "$name"
          tar -czf "$name.tar.gz" "$name"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: reckon-*.tar.gz
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - name: Attach the binaries to a release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum reckon-*.tar.gz >SHA256SUMS
          gh release view "$GITHUB_REF_NAME" || gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes
          gh release upload "$GITHUB_REF_NAME" --clobber reckon-*.tar.gz SHA256SUMS
