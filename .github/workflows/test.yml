# Tests on the three systems, and attaches the archives and wheels to a tag. The steps themselves are in ./dev.
name: test

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  linux:
    runs-on: ubuntu-24.04
    container: debian:12 # whose source packages the Windows build pins
    steps:
      - run: apt-get update && apt-get install -y git ca-certificates
      - uses: actions/checkout@v4
      - run: ./dev test
      - run: ./dev aarch64
      - run: ./dev windows
      - uses: actions/upload-artifact@v4
        with:
          name: build-windows
          path: |
            build-windows/bin/*.exe
            build-windows/tests/*.exe
      - run: ./dev release
      - uses: actions/upload-artifact@v4
        with:
          name: dist-linux-windows
          path: dist

  windows:
    needs: linux
    runs-on: windows-2022
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: build-windows
          path: build-windows
      - run: ./dev windows

  macos:
    runs-on: macos-15 # on Arm
    steps:
      - uses: actions/checkout@v4
      - run: ./dev release
      - uses: actions/upload-artifact@v4
        with:
          name: dist-macos
          path: dist

  # The suites call some tools that only Linux has, so a release does not wait for these.
  macos-suites:
    runs-on: macos-15
    continue-on-error: true
    steps:
      - uses: actions/checkout@v4
      - run: ./dev test

  release:
    if: github.ref_type == 'tag'
    needs: [linux, windows, macos]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - run: cd dist && sha256sum -- ternkit* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
