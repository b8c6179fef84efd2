name: mcp-behave
description: Runs an MCP server in a sandbox, and fails on what it does that nothing declares
branding:
  icon: shield
  color: blue

inputs:
  server:
    description: The command that starts the server, or its URL
    required: true
  flags:
    description: More flags for the audit, such as `-e KEY=VALUE` or `--lock mcp-behave.lock`
    default: ""
  policy:
    description: The policy file
    default: ""
  preset:
    description: development or production
    default: development
  fail-on:
    description: never, info, low, medium, high or critical
    default: high
  upload-sarif:
    description: "Whether to upload to code scanning, which needs `security-events: write`"
    default: "true"
  category:
    description: The upload's category in code scanning. By default it is made from the server's name
    default: ""

outputs:
  exit-code:
    description: 0 passed, 3 findings, 4 incomplete audit, 2 no sandbox, 1 any other error
    value: ${{ steps.audit.outputs.exit-code }}
  sarif:
    description: The path of the SARIF report
    value: ${{ steps.audit.outputs.sarif }}
  category:
    description: The category for the SARIF report
    value: ${{ steps.audit.outputs.category }}
  audit:
    description: The folder of the saved audit
    value: ${{ steps.audit.outputs.audit }}

runs:
  using: composite
  steps:
    - name: Prepare the machine
      id: prepare
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action" prepare'
    - uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/mcp-behave/bin
        key: mcp-behave-${{ runner.os }}-${{ runner.arch }}-${{ steps.prepare.outputs.source }}
    - name: Build mcp-behave
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action" build'
    - name: Audit
      id: audit
      shell: bash
      env:
        INPUT_SERVER: ${{ inputs.server }}
        INPUT_FLAGS: ${{ inputs.flags }}
        INPUT_POLICY: ${{ inputs.policy }}
        INPUT_PRESET: ${{ inputs.preset }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_CATEGORY: ${{ inputs.category }}
      run: '"$GITHUB_ACTION_PATH/scripts/action" audit'
    - if: ${{ !cancelled() && inputs.upload-sarif == 'true' && steps.audit.outputs.sarif != '' }}
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ steps.audit.outputs.sarif }}
        category: ${{ steps.audit.outputs.category }}
