//! The options that say what to extract, and how hard to try.

use super::inputs::read_file;
use super::schema::{SchemaArgs, pair};
use anyhow::{Context, Result};
use formwork::{Example, Options, ReadySchema, Schema, Task};
use serde_json::{Value, json};
use std::path::PathBuf;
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
    #[arg(long, value_name = "FILE")]
    examples: Option<PathBuf>,
    #[command(flatten)]
    limits: LoopArgs,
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

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

impl TaskArgs {
    pub fn stronger_model(&self) -> Option<String> {
        self.limits.escalate_to.clone()
    }

    /// Stands for the schema, the rules, the examples and the loop's options, wherever their files lie.
    pub fn fingerprint(&self) -> Result<String> {
        let text = |path: &Option<PathBuf>| path.as_deref().map(read_file).transpose();
        let mut limits = json!(self.limits);
        // An option that a later version adds leaves the fingerprint as it was, unless it is used.
        limits.as_object_mut().expect("a struct").retain(|_, value| !matches!(value, Value::Null | Value::Bool(false)));
        Ok(json!([self.schema()?.identity(), text(&self.schema_options.rules)?, text(&self.examples)?, limits])
            .to_string())
    }

    /// Stands for what is valid: the schema and the rules.
    pub fn schema_fingerprint(&self) -> Result<String> {
        let rules = self.schema_options.rules.as_deref().map(read_file).transpose()?;
        Ok(json!([self.schema()?.identity(), rules]).to_string())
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
        let examples = match &self.examples {
            Some(path) => Example::read_lines(&read_file(path)?).with_context(|| path.display().to_string())?,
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
        let options = Options {
            max_attempts,
            temperature,
            seed,
            masked: !no_mask,
            max_reply_tokens: max_tokens,
            token_budget,
            deadline,
        };
        Ok(Task::new(schema, &examples, options)?)
    }
}
