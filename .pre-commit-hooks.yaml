- id: mcp-behave-config
  name: mcp-behave config
  description: Judges the MCP client configs in the repository, and starts no server
  entry: mcp-behave config
  language: rust
  files: (^|/)(\.?mcp\.json|mcp_config\.json|claude_desktop_config\.json|\.codex/config\.toml|\.gemini/settings\.json)$
  require_serial: true

- id: mcp-behave-scan
  name: mcp-behave scan
  description: Judges the source of the MCP server in the repository, and runs none of it
  entry: mcp-behave scan
  args: [.]
  language: rust
  types_or: [python, javascript, ts, go, java, kotlin, c#, rust, ruby, php]
  pass_filenames: false
