FROM rust:1.95-slim-bookworm AS build
WORKDIR /build
COPY Cargo.toml Cargo.lock askama.toml ./
COPY .cargo .cargo
COPY src src
COPY sandbox_home sandbox_home
COPY targets targets
COPY benches benches
COPY tests tests
RUN cargo build --release --locked

FROM node:22-bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git python3 python3-venv strace \
    && rm -rf /var/lib/apt/lists/*
RUN python3 -m venv /opt/python && /opt/python/bin/pip install --no-cache-dir --only-binary=:all: uv mcp-server-fetch
COPY --from=build /build/target/release/mcp-behave /usr/local/bin/
COPY targets /app/targets
# Where neither namespaces nor Landlock work, this lets the container itself be the boundary.
ENV PATH=/opt/python/bin:$PATH MCP_BEHAVE_IN_CONTAINER=1
WORKDIR /app
ENTRYPOINT ["mcp-behave"]
CMD ["python", "targets/leaky_server.py"]
