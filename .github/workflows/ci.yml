name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable
      - run: sudo apt-get update && sudo apt-get install -y --no-install-recommends wine wine64 gcc-mingw-w64-x86-64-win32
      - uses: mamba-org/setup-micromamba@v2
      - uses: Swatinem/rust-cache@v2
      - run: .ci/run

  workstation:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: windows-latest, features: model }
          - { os: macos-15, features: metal }
          # Too old for Metal, so the CPU must take over.
          - { os: macos-14, features: metal }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable
      - uses: Swatinem/rust-cache@v2
        with:
          key: ${{ matrix.os }}
      - run: cargo test --release --locked --features ${{ matrix.features }}
      - name: Download a real model, and run a job
        run: |
          echo 'Write to Ada King at ada@example.org.' > note.txt
          target/release/formwork extract --model smollm2-135m --schema contact note.txt -o contacts.jsonl
          grep 'ada@example.org' contacts.jsonl
