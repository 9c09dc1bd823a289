# Compares the catalog and the bundled matrices with the real registries and indexes. It needs no GPU.
name: Catalog

on:
  schedule:
    - cron: "17 14 * * 1" # after the day's nightlies are out
  workflow_dispatch:

permissions: {}

concurrency: catalog

jobs:
  check:
    name: Check ${{ matrix.part }}
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        part: [images, torch, matrices]
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
        with:
          enable-cache: false
      - name: Compare
        run: uvx --from . repromatrix ci catalog "$PART"
        env:
          PART: ${{ matrix.part }}
