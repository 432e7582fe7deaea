//! The options that say what to extract, and how hard to try.

use super::schema::{SchemaArgs, pair, text_file};
use anyhow::Result;
use formwork::batch::{TaskSpec, TextFile};
use formwork::{DateOrder, Options, Schema};
use std::time::Duration;

#[derive(clap::Args)]
pub struct TaskArgs {
    /// A JSON Schema file, a ready schema (contact, invoice, metadata), or a field list: 'name, age int, tags []'
    #[arg(long, short, required_unless_present = "tool")]
    schema: Option<String>,
    /// Instead of one schema, let the model pick among named tools; repeat for each
    #[arg(long, value_name = "NAME=SCHEMA", value_parser = pair, conflicts_with = "schema")]
    tool: Vec<(String, String)>,
    /// Solved documents to show the model, as JSONL of {"text", "gold"}
    #[arg(long, value_name = "FILE", value_parser = text_file)]
    examples: Option<TextFile>,
    #[command(flatten)]
    limits: LoopArgs,
    #[command(flatten)]
    evidence: EvidenceArgs,
    #[command(flatten)]
    schema_options: SchemaArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Attempts")]
struct LoopArgs {
    /// Attempts at each document, the first included
    #[arg(long, value_name = "N", default_value_t = Options::default().max_attempts)]
    max_attempts: usize,
    /// 0 always picks the likeliest token, as the last of several attempts does anyway
    #[arg(long, default_value_t = 0.0)]
    temperature: f32,
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Ask by the prompt alone, with no grammar
    #[arg(long)]
    no_mask: bool,
    /// A stronger model for each last attempt, loaded only if needed
    #[arg(long, value_name = "MODEL")]
    escalate_to: Option<String>,
    /// The longest reply [default: grows with the schema and the document]
    #[arg(long, value_name = "TOKENS")]
    max_tokens: Option<usize>,
    /// Prompt and reply tokens for each document, over all its attempts
    #[arg(long, value_name = "TOKENS")]
    token_budget: Option<usize>,
    /// Time for each document
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    deadline: Option<Duration>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Evidence and long documents")]
struct EvidenceArgs {
    /// How to read 03/04/2026 in a document that does not settle it
    #[arg(long, value_name = "ORDER")]
    date_order: Option<DateOrder>,
    /// Add the model's probability of each value to the result
    #[arg(long)]
    confidence: bool,
    /// Let the model make values up: none needs evidence, and no document is split
    #[arg(long)]
    no_grounding: bool,
    /// The size of the pieces that a long document is read in [default: 6000]
    #[arg(long, value_name = "BYTES")]
    piece_bytes: Option<usize>,
    /// Refuse a document with more text than this [default: 5]
    #[arg(long, value_name = "MB")]
    max_document_mb: Option<usize>,
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

impl TaskArgs {
    pub fn stronger_model(&self) -> Option<&str> {
        self.limits.escalate_to.as_deref()
    }

    pub fn spec(&self) -> Result<TaskSpec> {
        let mut spec = match &self.schema {
            Some(name) => self.schema_options.spec(name)?,
            None => {
                let tool =
                    |(name, schema): &(String, String)| Ok((name.clone(), self.schema_options.spec(schema)?.schema));
                TaskSpec::new(Schema::tools(self.tool.iter().map(tool).collect::<Result<_>>()?)?)
            }
        };
        (spec.rules, spec.examples) = (self.schema_options.rules.clone(), self.examples.clone());
        let LoopArgs { max_attempts, temperature, seed, no_mask, max_tokens, token_budget, deadline, .. } = self.limits;
        let (evidence, default) = (&self.evidence, Options::default());
        spec.options = Options {
            max_attempts,
            temperature,
            seed,
            masked: !no_mask,
            max_reply_tokens: max_tokens,
            token_budget,
            deadline,
            grounded: !evidence.no_grounding,
            date_order: evidence.date_order,
            confidence: evidence.confidence,
            piece_bytes: evidence.piece_bytes.unwrap_or(default.piece_bytes),
            max_document_bytes: evidence
                .max_document_mb
                .map_or(default.max_document_bytes, |size| size.saturating_mul(1_000_000)),
        };
        Ok(spec)
    }
}
