//! A task as a user states it: a schema, the files of its rules and examples, and the options.

use super::BatchError;
use crate::document::MAX_DOCUMENT_BYTES;
use crate::extract::{Example, Options, Task};
use crate::json::parse_value;
use crate::schema::{Enforcer, ReadySchema, Schema, SchemaError, SchemaOptions};
use anyhow::{Context, Result, anyhow, ensure};
use std::path::{Path, PathBuf};

/// A small file, read once since it may be a pipe.
#[derive(Clone, Debug)]
pub struct TextFile {
    pub path: PathBuf,
    pub text: String,
}

impl TextFile {
    pub fn read(path: impl AsRef<Path>) -> Result<Self, BatchError> {
        let path = path.as_ref();
        let text = std::fs::File::open(path).and_then(|file| crate::encoding::read_text(file, MAX_DOCUMENT_BYTES));
        Ok(Self { path: path.into(), text: text.with_context(|| format!("cannot read {}", path.display()))? })
    }

    /// Its records, from JSONL or one JSON array, each with its place as `FILE:LINE`.
    pub fn rows(&self) -> impl Iterator<Item = Result<(String, serde_json::Value), BatchError>> {
        crate::json::rows(&self.text).map(|row| self.placed(row))
    }

    /// As [`Self::rows`], for JSONL whose values may be arrays.
    pub fn lines(&self) -> impl Iterator<Item = Result<(String, serde_json::Value), BatchError>> {
        crate::json::lines(&self.text).map(|row| self.placed(row))
    }

    fn placed<T>(&self, (number, row): (usize, Result<T, String>)) -> Result<(String, T), BatchError> {
        let place = format!("{}:{number}", self.path.display());
        row.map_err(|cause| BatchError::Other(format!("{place}: {cause}"))).map(|row| (place, row))
    }
}

/// All that makes a [`Task`].
#[derive(Clone)]
#[non_exhaustive]
pub struct TaskSpec {
    pub schema: Schema,
    /// Rules in CEL. A job notices when these change, and cannot when a closure in `schema` does.
    pub rules: Option<TextFile>,
    /// JSONL of `{"text", "gold"}`. Without it, a ready schema brings its own.
    pub examples: Option<TextFile>,
    pub options: Options,
    ready: Option<ReadySchema>,
}

impl TaskSpec {
    pub fn new(schema: Schema) -> Self {
        Self { schema, rules: None, examples: None, options: Options::default(), ready: None }
    }

    /// Takes any name that [`Schema::open`] does.
    pub fn open(schema: &str, options: &SchemaOptions) -> Result<Self, SchemaError> {
        Ok(Self { ready: ReadySchema::named(schema), ..Self::new(Schema::open(schema, options)?) })
    }

    pub fn schema_with_rules(&self) -> Result<Schema, BatchError> {
        let Some(TextFile { path, text }) = &self.rules else { return Ok(self.schema.clone()) };
        let rules = parse_value(text).map_err(|cause| anyhow!(cause));
        let schema = rules.and_then(|rules| Ok(self.schema.clone().with_rules(&rules)?));
        Ok(schema.with_context(|| path.display().to_string())?)
    }

    pub fn task(&self) -> Result<Task, BatchError> {
        Ok(self.build(self.schema_with_rules()?)?)
    }

    fn build(&self, schema: Schema) -> Result<Task> {
        let keywords = schema.report()?.keywords;
        ensure!(
            keywords.is_empty() || keywords.iter().any(|keyword| keyword.enforced_by != Enforcer::Nobody),
            "the schema asks nothing of a value; if it is a sample record, write a JSON Schema or a list such as 'name, age int'"
        );
        let examples = match (&self.examples, self.ready) {
            (Some(file), _) => Example::read_lines(&file.text).with_context(|| file.path.display().to_string())?,
            (None, Some(ready)) => {
                let mut examples = Example::read_lines(ready.examples)?;
                // The user's own rules may not suit them.
                examples.retain(|example| schema.validate(&example.gold).is_ok());
                examples
            }
            (None, None) => Vec::new(),
        };
        #[cfg(feature = "model")]
        if self.options.masked {
            crate::engine::grammar::Acceptor::new(&schema)?;
        }
        Ok(Task::new(schema, &examples, self.options.clone())?)
    }

    /// The files that it was read from, which no output may replace.
    pub(super) fn files(&self) -> Vec<PathBuf> {
        let named = self.rules.iter().chain(&self.examples).map(|file| file.path.clone());
        named.chain(self.schema.files()).collect()
    }
}
