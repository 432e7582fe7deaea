//! JSON text with every digit kept: reading it, strictly or not, and writing it as models do.

pub mod budget;
mod escape;
mod parse;
mod path;
mod rows;
mod tree;
mod typed;
mod write;

pub use escape::{Escape, blank_escapes};
pub use parse::{Dialect, MAX_DEPTH, ParseError, Problem, parse_prefix};
pub use path::Path;
pub use rows::{lines, rows};
pub use tree::{Node, Parsed, Text};
pub use typed::deserialise;
pub use write::{excerpt, inline, name_of, plain};

/// The word by which a masked reply leaves out a key whose `null` would be a value.
pub const OMITTED: &str = "undefined";

/// Reads a text that is one JSON value and nothing else.
pub fn parse(text: &str) -> Result<Parsed<'_>, ParseError> {
    let parsed = parse_prefix(text, 0, Dialect::Strict)?;
    match text[parsed.end()..].find(|character| !matches!(character, ' ' | '\t' | '\r' | '\n')) {
        Some(offset) => {
            Err(ParseError { problem: Problem::Expected("the end of the text"), at: parsed.end() + offset })
        }
        None => Ok(parsed),
    }
}

/// Reads one JSON value with its exact numbers. The error says what is wrong and where.
pub fn parse_value(text: &str) -> Result<serde_json::Value, String> {
    parse(text).map(|parsed| parsed.root().value()).map_err(|error| error.describe(text))
}

/// Whether these bytes begin an object and end before it does.
pub fn is_cut_off(bytes: &[u8]) -> bool {
    bytes.starts_with(b"{") && parse(&String::from_utf8_lossy(bytes)).is_err_and(|error| error.problem == Problem::Cut)
}

/// A number's exact value.
pub fn decimal(number: &serde_json::Number) -> bigdecimal::BigDecimal {
    // Only an exponent beyond 64 bits fails, and the parser refuses those.
    number.as_str().parse().unwrap_or_default()
}

/// Roughly a value's length as JSON.
pub fn size(value: &serde_json::Value) -> usize {
    use serde_json::Value;
    4 + match value {
        Value::Null | Value::Bool(_) => 0,
        Value::Number(number) => number.as_str().len(),
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(members) => members.iter().map(|(key, member)| key.len() + size(member)).sum(),
    }
}

pub fn type_of(value: &serde_json::Value) -> jsonschema::JsonType {
    jsonschema::json::Node::<jsonschema::json::SerdeJson>::json_type(&value)
}
