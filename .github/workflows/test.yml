name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions: {}

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true

jobs:
  fresh:
    name: A fresh clone on Python ${{ matrix.python }}
    runs-on: ubuntu-latest
    timeout-minutes: 45
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        python: ["3.10", "3.13"]
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
        with:
          enable-cache: false
      - name: Run the example and the tests
        run: |
          uv python install "$VERSION"
          make PYTHON="$(uv python find "$VERSION")" matrix test test-slow
        env:
          VERSION: ${{ matrix.python }}

  rigs:
    name: All checks, on real engines and clusters
    runs-on: ubuntu-latest
    timeout-minutes: 90
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Take micromamba from its makers' image
        run: |
          docker run --rm --entrypoint cat mambaorg/micromamba:2 /bin/micromamba >"$RUNNER_TEMP/micromamba"
          chmod +x "$RUNNER_TEMP/micromamba"
      # The rigs are Debian's packages and start engines of their own, whose storage in /tmp cannot be an overlay.
      - name: Run .ci/run
        run: >-
          docker run --rm --init --privileged --volume /tmp --volume "$PWD:/repo" --workdir /repo
          --volume "$RUNNER_TEMP/micromamba:/usr/local/bin/micromamba:ro"
          python:3.11-bookworm bash -c 'git config --global --add safe.directory /repo && bash .ci/run'
