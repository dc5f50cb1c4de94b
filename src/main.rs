fn main() -> std::process::ExitCode {
    outrider::cli::main()
}
