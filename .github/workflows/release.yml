name: Release

# A tag such as v0.1.0 builds the binaries and publishes them. A run by hand only builds.
on:
  push:
    tags: ["v[0-9]+.*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        # The oldest Ubuntu, since a binary needs at least the glibc that it was built with.
        include:
          - {os: ubuntu-22.04, target: x86_64-unknown-linux-gnu}
          - {os: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu}
          - {os: macos-15, target: aarch64-apple-darwin}
          - {os: macos-15-intel, target: x86_64-apple-darwin}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Build
        run: |
          rustup toolchain install stable --profile minimal --target "$TARGET"
          cargo +stable build --profile dist --locked --target "$TARGET"
      - name: Check that the tag is the binary's version
        if: github.ref_type == 'tag'
        run: test "$("target/$TARGET/dist/shipctl" --version)" = "shipctl ${GITHUB_REF_NAME#v}"
      - name: Run the demo
        run: '"target/$TARGET/dist/shipctl" demo'
      - name: Pack
        run: |
          mkdir "shipctl-$TARGET"
          cp -R "target/$TARGET/dist/shipctl" README.md CHANGELOG.md shipctl.schema.json \
            completions man docs "shipctl-$TARGET"
          tar -czf "shipctl-$TARGET.tar.gz" "shipctl-$TARGET"
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: shipctl-*.tar.gz
          if-no-files-found: error

  publish:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum shipctl-*.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes shipctl-*.tar.gz SHA256SUMS
