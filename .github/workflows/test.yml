name: Test

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1" # weekly, with the slow cells
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 150
    env:
      # The CPU build of torch: the CUDA one would fill the runner's disk.
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # a check runs the code of each release
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: quarto-dev/quarto-actions/setup@v2
        with:
          version: "1.9.38"
      - uses: actions/cache@v6
        with:
          path: ~/.cache/huggingface/hub
          key: checkpoints-${{ hashFiles('nbs/checks/*.ipynb') }}
          restore-keys: checkpoints-
      - if: github.event_name == 'push' || github.event_name == 'pull_request'
        run: bash .ci/run
      - if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
        run: make test-all

  smoke:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: python -m pip install --constraint constraints.txt ".[dev]"
      - run: decoder-nb generate "The cat sat on the" --max-new-tokens 10
      - run: decoder-nb generate "The cat sat on the" --max-new-tokens 10 --quantize int8
      - run: >-
          python tools/run_notebooks.py nbs/checks/model.ipynb nbs/checks/speed.ipynb
          nbs/library/training/jobs.ipynb
