name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  # It has no secret, since build scripts run here. Debian 12's glibc is the oldest that a release runs on.
  build:
    runs-on: ubuntu-24.04
    container: rust:1.95-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: |
          apt-get update
          apt-get install -y --no-install-recommends gcc-aarch64-linux-gnu libc6-dev-arm64-cross
          rustup target add aarch64-unknown-linux-gnu
      - run: ci/release.sh build target/dist
      - name: The tag is the version
        run: test -f "target/dist/sandproof-${GITHUB_REF_NAME#v}-x86_64-linux.tar.gz"
      - uses: actions/upload-artifact@v4
        with:
          name: dist-archives
          path: target/dist

  # Each archive proves itself on its own processor. The variable SANDPROOF_POLICY names a policy that
  # holds the public key.
  attest:
    needs: build
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    environment: attestation
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          name: dist-archives
          path: target/dist
      - run: ci/release.sh attest target/dist "${POLICY:?set the variable SANDPROOF_POLICY}" --runtime=docker --calibrate
        env:
          POLICY: ${{ vars.SANDPROOF_POLICY }}
          SANDPROOF_SIGNING_KEY: ${{ secrets.SANDPROOF_SIGNING_KEY }}
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.runner }}
          path: |
            target/dist/*.dsse.json
            target/dist/*.html

  publish:
    needs: attest
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          pattern: dist-*
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes ./*
        env:
          GH_TOKEN: ${{ github.token }}
