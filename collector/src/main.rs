fn main() -> std::process::ExitCode {
    cutrace_collector::cli::main()
}
