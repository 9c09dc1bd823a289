# Runs a matrix with one job for each GPU type. docs/github.md describes the inputs.
#
# Every job checks out repromatrix at the commit of this file, which the `job` context names even when
# another repository calls it. actionlint does not know those two fields yet; hence the trip through JSON.
name: Matrix

on:
  workflow_dispatch:
    inputs:
      matrix:
        description: The matrix file, or a name in matrices/
        type: string
        required: true
      command:
        description: run, search, bisect, shrink or triage
        type: choice
        options: [run, search, bisect, shrink, triage]
        default: run
      overrides:
        description: "Axis overrides, such as: cuda=[11.8, 12.1]; torch=2.1.0"
        type: string
      runners:
        description: 'Runner labels for each GPU type, such as: {"A100": ["self-hosted", "a100"]}'
        type: string
      options:
        description: "Further flags of the command, such as: --repeat 3 --axis torch"
        type: string
      issue:
        description: The number of an issue to comment on
        type: string
      timeout-minutes:
        description: How long each job may run cells; GitHub's own runners stop at 360
        type: string
        default: "1440"
  workflow_call:
    inputs:
      matrix:
        description: The matrix file, or a name in matrices/
        type: string
        required: true
      command:
        description: run, search, bisect, shrink or triage
        type: string
        default: run
      overrides:
        description: "Axis overrides, such as: cuda=[11.8, 12.1]; torch=2.1.0"
        type: string
      runners:
        description: 'Runner labels for each GPU type, such as: {"A100": ["self-hosted", "a100"]}'
        type: string
      options:
        description: "Further flags of the command, such as: --repeat 3 --axis torch"
        type: string
      issue:
        description: The number of an issue to comment on
        type: string
      timeout-minutes:
        description: How long each job may run cells; GitHub's own runners stop at 360
        type: string
        default: "1440"

permissions: {}

env:
  INPUT_MATRIX: ${{ inputs.matrix }}
  INPUT_COMMAND: ${{ inputs.command }}
  INPUT_OVERRIDES: ${{ inputs.overrides }}
  INPUT_OPTIONS: ${{ inputs.options }}

jobs:
  plan:
    name: Plan
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read
    outputs:
      shards: ${{ steps.plan.outputs.shards }}
      prefix: ${{ steps.plan.outputs.prefix }}
    steps:
      - name: Refuse a server that does not name this file's commit
        if: ${{ !fromJSON(toJSON(job)).workflow_sha }}
        run: |
          echo "::error::This workflow does not run on GitHub Enterprise Server. Call the steps of 'repromatrix ci' from your own."
          exit 1
      - name: Check out the matrix
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Check out repromatrix
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          repository: ${{ fromJSON(toJSON(job)).workflow_repository }}
          ref: ${{ fromJSON(toJSON(job)).workflow_sha }}
          path: .repromatrix
          persist-credentials: false
      - uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
        with:
          enable-cache: false
      - id: plan
        name: Plan the jobs
        run: uvx --from ./.repromatrix repromatrix ci plan
        env:
          INPUT_RUNNERS: ${{ inputs.runners }}
          INPUT_FOLDER: ${{ runner.temp }}/repromatrix
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: ${{ steps.plan.outputs.prefix }}-part-plan
          path: ${{ runner.temp }}/repromatrix
          overwrite: true

  shard:
    name: Run on ${{ matrix.shard.name }}
    needs: plan
    if: needs.plan.outputs.shards != '[]'
    strategy:
      fail-fast: false
      matrix:
        shard: ${{ fromJSON(needs.plan.outputs.shards) }}
    runs-on: ${{ matrix.shard.labels }}
    timeout-minutes: ${{ fromJSON(inputs.timeout-minutes || '1440') }}
    permissions:
      contents: read
    steps:
      - name: Check out the matrix
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Check out repromatrix
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          repository: ${{ fromJSON(toJSON(job)).workflow_repository }}
          ref: ${{ fromJSON(toJSON(job)).workflow_sha }}
          path: .repromatrix
          persist-credentials: false
      - uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
        with:
          enable-cache: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: ${{ needs.plan.outputs.prefix }}-part-plan
          path: ${{ runner.temp }}/repromatrix
      - name: Run the cells
        run: uvx --from ./.repromatrix repromatrix ci shard
        env:
          INPUT_SHARD: ${{ matrix.shard.id }}
          INPUT_FOLDER: ${{ runner.temp }}/repromatrix
      - name: Upload the results and logs, finished or not
        if: always()
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: ${{ needs.plan.outputs.prefix }}-part-${{ matrix.shard.id }}
          # The wildcard makes the artifact keep the shard's own folder.
          path: ${{ runner.temp }}/repromatrix/shard-*
          overwrite: true

  merge:
    name: Merge
    needs: [plan, shard]
    if: always() && needs.plan.result == 'success'
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read
    outputs:
      reported: ${{ steps.merge.outputs.reported }}
    steps:
      - name: Check out repromatrix
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          repository: ${{ fromJSON(toJSON(job)).workflow_repository }}
          ref: ${{ fromJSON(toJSON(job)).workflow_sha }}
          path: .repromatrix
          persist-credentials: false
      - uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
        with:
          enable-cache: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: ${{ needs.plan.outputs.prefix }}-part-*
          merge-multiple: true
          path: ${{ runner.temp }}/repromatrix
      - id: merge
        name: Merge what came back
        run: uvx --from ./.repromatrix repromatrix ci merge
        env:
          INPUT_FOLDER: ${{ runner.temp }}/repromatrix
      - name: Upload the reports and logs
        if: always()
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: ${{ needs.plan.outputs.prefix }}-report
          path: ${{ runner.temp }}/repromatrix
          overwrite: true

  # A job of its own, so that no reproducer ever runs beside a token that can write.
  comment:
    name: Comment
    needs: [plan, merge]
    if: ${{ !cancelled() && inputs.issue && needs.merge.outputs.reported == 'true' }}
    runs-on: ubuntu-latest
    timeout-minutes: 20
    concurrency: ${{ needs.plan.outputs.prefix }}-comment-${{ inputs.issue }}
    permissions:
      contents: read
      issues: write # to post the report
    steps:
      - name: Check out repromatrix
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          repository: ${{ fromJSON(toJSON(job)).workflow_repository }}
          ref: ${{ fromJSON(toJSON(job)).workflow_sha }}
          path: .repromatrix
          persist-credentials: false
      - uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
        with:
          enable-cache: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: ${{ needs.plan.outputs.prefix }}-report
          path: ${{ runner.temp }}/repromatrix
      - name: Post the report
        run: uvx --from ./.repromatrix repromatrix post "$INPUT_FOLDER/results.json" --issue "$INPUT_ISSUE"
        env:
          INPUT_ISSUE: ${{ inputs.issue }}
          INPUT_FOLDER: ${{ runner.temp }}/repromatrix
          GITHUB_TOKEN: ${{ github.token }}
