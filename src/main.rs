//! The `formwork` command: it parses, delegates, and picks the exit status.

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
            eprintln!("formwork: {error:#}");
            ExitCode::from(2)
        }
    }
}
