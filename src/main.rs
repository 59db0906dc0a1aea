fn main() -> std::process::ExitCode {
    // A panic ends the process, so that a standby takes over rather than a task going missing.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    kubefedctl::run()
}
