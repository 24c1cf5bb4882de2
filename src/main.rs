fn main() -> std::process::ExitCode {
    reckon::cli_main()
}
