//! `formwork validate`.

use super::inputs::InputArgs;
use super::output::{OutputArgs, with_advice};
use super::schema::SchemaArgs;
use super::{Status, count, terminal};
use anyhow::Result;
use formwork::batch::Validation;

#[derive(clap::Args)]
pub struct Validate {
    /// A JSON Schema file, a ready schema, or a field list
    #[arg(long, short)]
    schema: String,
    #[command(flatten)]
    inputs: InputArgs,
    /// The inputs are raw model replies. In JSONL, a line is a string or {"id", "reply"}
    #[arg(long)]
    replies: bool,
    /// Print only the lines of failures
    #[arg(long)]
    failures_only: bool,
    #[command(flatten)]
    output: OutputArgs,
    /// How many threads validate [default: one for each core]
    #[arg(long, value_parser = count())]
    threads: Option<usize>,
    #[command(flatten)]
    schema_options: SchemaArgs,
}

impl Validate {
    pub fn run(self) -> Result<Status> {
        let Self { replies, failures_only, threads, output: OutputArgs { path: output, overwrite }, .. } = self;
        let mut out = output.is_none().then(terminal::stdout);
        let inputs = self.inputs.or_standard_input();
        let validation = Validation { inputs, replies, failures_only, threads, output, overwrite };
        let (mut valid, mut invalid) = (0, 0);
        let outcome = validation.run(&self.schema_options.spec(&self.schema)?, |verdicts| {
            (valid, invalid) = (valid + verdicts.valid, invalid + verdicts.invalid);
            out.as_mut().map_or(Ok(()), |out| out.write_all(verdicts.lines.as_bytes()))
        });
        outcome.map_err(with_advice)?;
        terminal::say(format!("{valid} valid, {invalid} failed"))?;
        Ok(Status::after(invalid))
    }
}
