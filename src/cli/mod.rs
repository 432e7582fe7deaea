//! Flags and printing. The logic lives in the library.

#[cfg(feature = "documents")]
mod downloads;
mod eval;
#[cfg(feature = "model")]
mod extract;
mod inputs;
#[cfg(feature = "model")]
mod learn;
#[cfg(feature = "model")]
mod models;
mod output;
#[cfg(feature = "model")]
mod preview;
#[cfg(feature = "model")]
mod progress;
#[cfg(feature = "documents")]
mod read;
mod schema;
#[cfg(feature = "model")]
mod serve;
#[cfg(feature = "model")]
mod task;
pub mod terminal;
mod validate;

use anyhow::Result;
use clap::CommandFactory;
use std::io::Write;

pub enum Status {
    AllSucceeded,
    SomeFailed,
}

impl Status {
    fn after(failures: usize) -> Self {
        if failures == 0 { Self::AllSucceeded } else { Self::SomeFailed }
    }
}

/// Turns documents into validated JSON with an open-weights model on your own machine.
#[derive(clap::Parser)]
#[command(
    name = "formwork",
    version,
    after_help = "Example:\n  formwork extract --schema 'name, age int' --text 'Ada is 36.'\n\n\
        Exit status: 0 if every document succeeded, 1 if some failed, 2 if nothing could run."
)]
pub enum Command {
    /// Extract a valid JSON value from each document
    #[cfg(feature = "model")]
    #[command(after_help = "Examples:\n  \
        formwork extract --schema 'name, age int' --text 'Ada is 36.'\n  \
        formwork extract --schema invoice inbox/ -o invoices.jsonl\n  \
        formwork extract --schema ticket.json --examples solved.jsonl tickets.csv\n  \
        formwork extract --schema contact --model 'http://localhost:11434/v1#qwen3' mail/")]
    Extract(Box<extract::Extract>),
    /// Print the text of each document, with no language model
    #[cfg(feature = "documents")]
    #[command(after_help = "Example:\n  formwork read inbox/")]
    Read(read::Read),
    /// Validate JSON, or raw model replies, with no model
    #[command(after_help = "Examples:\n  \
        formwork validate --schema invoice invoices.jsonl\n  \
        formwork validate --schema ticket.json --replies --failures-only replies.jsonl")]
    Validate(validate::Validate),
    /// Score results against gold records
    #[command(
        after_help = "Example:\n  formwork extract --schema s.json solved.jsonl | formwork eval --schema s.json --gold solved.jsonl"
    )]
    Eval(eval::Eval),
    /// Train an adapter on solved documents, for `extract --model DIR`
    #[cfg(feature = "model")]
    #[command(
        after_help = "Example:\n  formwork learn --schema invoice --examples corrected.jsonl --model smollm2-360m -o invoices"
    )]
    Learn(Box<learn::Learn>),
    /// Inspect a schema
    #[command(subcommand, after_help = "Examples:\n  formwork schema list\n  formwork schema check ticket.json")]
    Schema(schema::SchemaCommand),
    /// Answer OpenAI's chat completions with validated JSON
    #[cfg(feature = "model")]
    #[command(after_help = "Examples:\n  \
        formwork serve --model smollm2-360m --port 8080\n  \
        FORMWORK_API_KEY=... formwork serve --host 0.0.0.0")]
    Serve(serve::Serve),
    /// List and download models
    #[cfg(feature = "model")]
    #[command(subcommand, after_help = "Examples:\n  formwork models list\n  formwork models pull smollm2-360m")]
    Models(models::Models),
    /// Inspect or clear the repacked weights and prompts kept on disk
    #[cfg(feature = "model")]
    #[command(subcommand, after_help = "Example:\n  formwork cache info")]
    Cache(models::Cache),
    /// Print a script that completes commands and options in a shell
    #[command(after_help = "Examples:\n  \
        source <(formwork completions bash)\n  \
        formwork completions fish > ~/.config/fish/completions/formwork.fish")]
    Completions { shell: clap_complete::Shell },
}

impl Command {
    pub fn run(self) -> Result<Status> {
        match self {
            #[cfg(feature = "model")]
            Self::Extract(command) => command.run(),
            Self::Validate(command) => command.run(),
            Self::Eval(command) => command.run(),
            #[cfg(feature = "model")]
            Self::Learn(command) => command.run(),
            Self::Schema(command) => command.run(),
            #[cfg(feature = "model")]
            Self::Serve(command) => command.run(),
            Self::Completions { shell } => {
                // Straight to a closed pipe, it would panic.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "formwork", &mut script);
                std::io::stdout().write_all(&script)?;
                Ok(Status::AllSucceeded)
            }
            #[cfg(feature = "model")]
            Self::Models(command) => command.run(),
            #[cfg(feature = "model")]
            Self::Cache(command) => command.run(),
            #[cfg(feature = "documents")]
            Self::Read(command) => command.run(),
        }
    }
}

/// Parses a count of threads or documents.
fn count() -> clap::builder::RangedU64ValueParser<usize> {
    clap::builder::RangedU64ValueParser::new().range(1..=4096)
}
