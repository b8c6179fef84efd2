name: MCP fleet

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  audit:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install
        run: |
          sudo apt-get update && sudo apt-get install --yes strace
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
          cargo install --locked --git https://github.com/OWNER/mcp-behave --tag v0.2.0
      - name: Audit
        run: mcp-behave batch servers.txt --shard "$SHARD" --push --fail-on never --format markdown >> "$GITHUB_STEP_SUMMARY"
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
          MCP_BEHAVE_DASHBOARD_URL: ${{ vars.MCP_BEHAVE_DASHBOARD_URL }}
          MCP_BEHAVE_TOKEN: ${{ secrets.MCP_BEHAVE_TOKEN }}
