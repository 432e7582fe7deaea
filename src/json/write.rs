//! JSON on one line, with a space after each comma and colon.

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};
use std::io::{Result, Write};

struct Spaced;

impl Formatter for Spaced {
    fn begin_array_value<W: ?Sized + Write>(&mut self, writer: &mut W, first: bool) -> Result<()> {
        writer.write_all(if first { b"" } else { b", " })
    }

    fn begin_object_key<W: ?Sized + Write>(&mut self, writer: &mut W, first: bool) -> Result<()> {
        self.begin_array_value(writer, first)
    }

    fn begin_object_value<W: ?Sized + Write>(&mut self, writer: &mut W) -> Result<()> {
        writer.write_all(b": ")
    }
}

/// Writes a value on one line, spaced as in a result line.
pub fn inline(value: &(impl Serialize + ?Sized)) -> String {
    let mut bytes = Vec::new();
    value.serialize(&mut Serializer::with_formatter(&mut bytes, Spaced)).expect("the value has string keys");
    String::from_utf8(bytes).expect("JSON is UTF-8")
}

/// A value as an error message quotes it.
pub fn excerpt(value: &(impl Serialize + ?Sized)) -> String {
    let text = inline(value);
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

/// A value as a cell shows it: a string without its quotation marks, and null as nothing.
pub fn plain(value: &serde_json::Value) -> String {
    match value {
        serde_json::Value::Null => String::new(),
        serde_json::Value::String(text) => text.clone(),
        other => inline(other),
    }
}

/// The name that an enum's variant has in JSON.
pub fn name_of(variant: impl Serialize) -> String {
    inline(&variant).trim_matches('"').to_owned()
}
