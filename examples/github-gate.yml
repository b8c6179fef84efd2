name: MCP gate

on: [pull_request]

permissions:
  contents: read
  security-events: write

jobs:
  audit:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: OWNER/mcp-behave@v0.2.0
        with:
          server: npx -y @modelcontextprotocol/server-memory@2026.8.31
          flags: --lock mcp-behave.lock
