//! The `formwork` command: it parses, delegates, and picks the exit status.
// Those macros panic when a disk is full or a pipe is closed.
#![warn(clippy::print_stdout, clippy::print_stderr)]

mod cli;

use clap::Parser;
use std::process::ExitCode;

fn main() -> ExitCode {
    #[cfg(feature = "documents")]
    formwork::document::enable_sandbox();
    match cli::Command::parse().run() {
        Ok(cli::Status::AllSucceeded) => ExitCode::SUCCESS,
        Ok(cli::Status::SomeFailed) => ExitCode::from(1),
        // Whoever read the results has all that they wanted.
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            // If even this cannot be written, the status still says it.
            let _ = cli::terminal::say(format!("formwork: {error:#}"));
            ExitCode::from(2)
        }
    }
}
