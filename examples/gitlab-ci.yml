# The image is built from this project's Dockerfile, and pushed to your own registry.
# On a runner with neither user namespaces nor Landlock, mcp-behave.toml must accept the gap `isolation`.
mcp-gate:
  image:
    name: $CI_REGISTRY_IMAGE/mcp-behave:0.2.0
    entrypoint: [""]
  script:
    - mcp-behave --out-dir audit --lock mcp-behave.lock npx -y @modelcontextprotocol/server-memory@2026.8.31
  after_script:
    - mcp-behave report audit --fail-on never --format html --output mcp-behave.html
  artifacts:
    when: always
    expose_as: mcp-behave report
    paths: [mcp-behave.html]
