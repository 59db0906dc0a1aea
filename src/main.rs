fn main() -> std::process::ExitCode {
    kubefedctl::run()
}
