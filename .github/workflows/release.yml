name: Release

on:
  push:
    tags: ["v*"]
  # A rehearsal: on a branch, it only builds.
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    env:
      TARGET: ${{ matrix.target }}
      BINARY: target/${{ matrix.target }}/release/reckon
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Compare the tag with the version
        if: github.ref_type == 'tag'
        run: grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - name: Install Rust
        run: |
          rustup toolchain install 1.95 --profile minimal --target "$TARGET"
          rustup default 1.95
      - name: Build a static binary, and try it
        if: runner.os == 'Linux'
        run: |
          python3 -m venv "$RUNNER_TEMP/zig"
          PATH=$RUNNER_TEMP/zig/bin:$PATH
          pip install ziglang==0.17.1 cargo-zigbuild==0.24.1
          sudo apt-get update
          sudo apt-get install --yes bubblewrap valgrind
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          release/build-static
          release/try-in-empty-root "$BINARY"
      - name: Build for macOS
        if: runner.os == 'macOS'
        run: cargo build --locked --release --target "$TARGET"
      - run: '"$BINARY" --version'
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: ${{ env.BINARY }}
          if-no-files-found: error

  publish:
    needs: build
    if: github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
    env:
      REPOSITORY: ${{ github.server_url }}/${{ github.repository }}
      # A tag such as v1.0.0-rc.1 must not become what everyone installs.
      IS_PRERELEASE: ${{ contains(github.ref_name, '-') }}
      NPM_CONFIG_TAG: ${{ contains(github.ref_name, '-') && 'next' || 'latest' }}
      # Each registry is published to only if its secret is set.
      HAS_NPM: ${{ secrets.NPM_TOKEN != '' }}
      HAS_CRATES: ${{ secrets.CARGO_REGISTRY_TOKEN != '' }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 20
          registry-url: https://registry.npmjs.org
      - uses: actions/download-artifact@v5
        with:
          path: target/binaries
      - name: Gather the licences of what the binaries contain
        run: |
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
          pip install --target target/zig ziglang==0.17.1
          release/notices.py target/zig/ziglang/{LICENSE,lib/libc/musl/COPYRIGHT} >target/notices
      - name: Make the release's files
        run: |
          binaries=()
          for folder in target/binaries/*; do binaries+=("${folder##*/}=$folder/reckon"); done
          release/package target/dist "$REPOSITORY" target/notices "${binaries[@]}"
      - name: Attach them to a release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          notes="See [the changelog]($REPOSITORY/blob/$GITHUB_REF_NAME/CHANGELOG.md)."
          gh release view "$GITHUB_REF_NAME" ||
            gh release create "$GITHUB_REF_NAME" --verify-tag --prerelease="$IS_PRERELEASE" --notes "$notes"
          gh release upload "$GITHUB_REF_NAME" --clobber target/dist/{*.tar.gz,SHA256SUMS,install.sh}
      - name: Publish to npm, the platforms first
        if: env.HAS_NPM == 'true'
        env:
          NODE_AUTH_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          version=${GITHUB_REF_NAME#v}
          for name in reckon-agent-{linux,darwin}-{x64,arm64} reckon-agent; do
            [ "$(npm view "$name@$version" version)" ] || npm publish "./target/dist/npm/$name-$version.tgz"
          done
      - name: Publish the crate, which tells cargo-binstall where the binaries are
        if: env.HAS_CRATES == 'true'
        env:
          CARGO_REGISTRY_TOKEN: ${{ secrets.CARGO_REGISTRY_TOKEN }}
        run: |
          sed -i "/^license = /a repository = \"$REPOSITORY\"" Cargo.toml
          cargo publish --locked --no-verify --allow-dirty
