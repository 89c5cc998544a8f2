//! The `hansa` command. Its source is in `node/cli`.

fn main() -> std::process::ExitCode {
    hansa_cli::main()
}
