use std::process::ExitCode;

#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[cfg(target_os = "linux")]
fn main() -> ExitCode {
    mcp_behave::main()
}

#[cfg(not(target_os = "linux"))]
fn main() -> ExitCode {
    eprintln!(
        "error: mcp-behave traces servers with strace, which needs Linux
help: use its Docker image. In a clone of the project, run
    docker build --tag mcp-behave .
    docker run --rm --cap-add=SYS_PTRACE mcp-behave npx -y some-mcp-server"
    );
    ExitCode::from(2)
}
