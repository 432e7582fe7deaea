//! The options that say what to extract, and how hard to try.

use super::inputs::{NamedText, named_text};
use super::schema::{SchemaArgs, pair};
use anyhow::{Context, Result, ensure};
use formwork::{DateOrder, Enforcer, Example, Options, ReadySchema, Schema, Task};
use serde_json::{Value, json};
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
    #[arg(long, value_name = "FILE", value_parser = named_text)]
    examples: Option<NamedText>,
    #[command(flatten)]
    limits: LoopArgs,
    #[command(flatten)]
    evidence: EvidenceArgs,
    #[command(flatten)]
    schema_options: SchemaArgs,
}

#[derive(clap::Args, serde::Serialize)]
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

#[derive(clap::Args, serde::Serialize)]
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

fn text(file: &Option<NamedText>) -> Option<&str> {
    Some(&file.as_ref()?.text)
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

impl TaskArgs {
    pub fn stronger_model(&self) -> Option<String> {
        self.limits.escalate_to.clone()
    }

    /// Stands for the schema, the rules, the examples and the loop's options, wherever their files lie.
    pub fn fingerprint(&self, schema: &Schema) -> String {
        let mut options = [json!(self.limits), json!(self.evidence)];
        // An option that a later version adds leaves the fingerprint as it was, unless it is used.
        for group in options.iter_mut().filter_map(Value::as_object_mut) {
            group.retain(|_, value| !matches!(value, Value::Null | Value::Bool(false)));
        }
        json!([self.schema_fingerprint(schema), text(&self.examples), options]).to_string()
    }

    /// Stands for what is valid: the schema and the rules.
    pub fn schema_fingerprint(&self, schema: &Schema) -> String {
        json!([schema.identity(), text(&self.schema_options.rules)]).to_string()
    }

    fn schema(&self) -> Result<Schema> {
        let open = |name: &str| self.schema_options.open(name);
        let tools = self.tool.iter().map(|(name, schema)| Ok((name.clone(), open(schema)?)));
        self.schema_options.add_rules(match &self.schema {
            Some(name) => open(name)?,
            None => Schema::tools(tools.collect::<Result<_>>()?)?,
        })
    }

    pub fn task(&self) -> Result<Task> {
        let (schema, ready) = (self.schema()?, self.schema.as_deref().and_then(ReadySchema::named));
        let keywords = schema.report()?.keywords;
        ensure!(
            keywords.is_empty() || keywords.iter().any(|keyword| keyword.enforced_by != Enforcer::Nobody),
            "the schema asks nothing of a value; if it is a sample record, write a JSON Schema or a list such as 'name, age int'"
        );
        let examples = match &self.examples {
            Some(NamedText { name, text }) => Example::read_lines(text).context(name.clone())?,
            // The user's own rules may not suit the examples that ship with a ready schema.
            None => Example::read_lines(ready.map_or("", |ready| ready.examples))?
                .into_iter()
                .filter(|example| schema.validate(&example.gold).is_ok())
                .collect(),
        };
        let LoopArgs { max_attempts, temperature, seed, no_mask, max_tokens, token_budget, deadline, .. } = self.limits;
        if !no_mask {
            formwork::Acceptor::new(&schema)?;
        }
        let (evidence, default) = (&self.evidence, Options::default());
        let options = Options {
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
        Ok(Task::new(schema, &examples, options)?)
    }
}
