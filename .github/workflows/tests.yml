name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.13"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}

      - if: runner.os != 'Windows'
        run: make test

      # The Makefile needs a POSIX layout. As there, Arm's tools stay apart from TensorFlow's environment.
      - if: runner.os == 'Windows'
        shell: bash
        env:
          PYTHONUTF8: "1"
        run: |
          python -m pip install -e '.[dev,cluster]'
          python -m pip install --no-deps --target .venv-tosa tosa-tools
          PATH="$PATH:$PWD/.venv-tosa/tosa_tools/bin" python -m pytest -n 2 --dist loadfile -q
