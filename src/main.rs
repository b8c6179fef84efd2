fn main() -> std::process::ExitCode {
    mcp_behave::main()
}
