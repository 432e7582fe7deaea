//! Solved documents, which a task shows the model and learns its field statistics from.

use super::options::TaskError;
use crate::json;
use serde_json::Value;

/// A solved document.
#[derive(Clone, Debug)]
pub struct Example {
    pub text: String,
    pub gold: Value,
}

impl Example {
    /// Reads `{"text", "gold"}` records from JSONL or one JSON array. A text that has none is refused.
    pub fn read_lines(lines: &str) -> Result<Vec<Self>, TaskError> {
        let example = |(number, row): (usize, Result<Value, String>)| {
            let bad = |cause| TaskError::Line { number, cause };
            let row = row.map_err(bad)?;
            match (row["text"].as_str(), row.get("gold")) {
                (Some(text), Some(gold)) => Ok(Self { text: text.to_owned(), gold: gold.clone() }),
                _ => Err(bad(r#"expected {"text": "...", "gold": ...}"#.into())),
            }
        };
        let examples: Vec<_> = json::rows(lines).map(example).collect::<Result<_, _>>()?;
        if examples.is_empty() { Err(TaskError::NoExamples) } else { Ok(examples) }
    }
}
