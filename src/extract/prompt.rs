//! The words that the model reads.

use super::example::Example;
use crate::generate::{Message, Role};
use crate::json::inline;
use crate::schema::fault::Rejection;
use crate::schema::shape::{RecordShape, ShapeId, Shapes, TextShape, Variant, number_type};
use crate::schema::{Schema, SchemaError};
use std::collections::HashSet;
use std::fmt::Write;

/// The most that a repair's turn adds to a prompt, with room for the chat template's own tokens.
pub const MAX_REPAIR_BYTES: usize = MAX_ERROR_BYTES + 256;
const MAX_ERROR_BYTES: usize = 4000;
const MAX_LIST_DEPTH: usize = 32;

/// How much of its document a text is.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Whole,
    Piece,
}

pub fn instructions(schema: &Schema, masked: bool, extent: Extent) -> Result<String, SchemaError> {
    let note = match extent {
        Extent::Whole => "",
        Extent::Piece => {
            "\n\nThe text is one part of a longer document. Use null for anything that this part does not state."
        }
    };
    let role = match schema.tool_list() {
        [] => "extracts a record from",
        _ => "picks the one tool that suits",
    };
    Ok(format!("You are a function that {role} the user's text. {}{note}", describe_reply(schema, masked)?))
}

/// For a request that is no document, and whose client has said who the model is.
pub fn chat_instructions(schema: &Schema) -> Result<String, SchemaError> {
    let choice = if schema.tool_list().len() > 1 { "Pick the one tool that suits the user's message. " } else { "" };
    Ok(choice.to_owned() + &describe_reply(schema, true)?)
}

fn describe_reply(schema: &Schema, masked: bool) -> Result<String, SchemaError> {
    if schema.tool_list().is_empty() {
        return Ok(format!("Return only JSON.\n\n{}", field_list(&*schema.shapes()?, masked, "")));
    }
    let mut text = String::from(r#"Return only JSON: {"name": the tool, "arguments": its fields}."#);
    for (name, tool) in schema.tool_list() {
        text += &format!("\n\n{}", field_list(&*tool.shapes()?, masked, &format!("Tool {}: ", inline(name))));
    }
    Ok(text)
}

/// Kinds of line end and space, and blanks that end a line, depend on how a document was saved. The model sees none of it.
pub fn document(text: &str) -> Message {
    let lines = text.trim().lines().map(str::trim_end).collect::<Vec<_>>().join("\n");
    Message::new(Role::User, lines.replace(['\u{a0}', '\u{202f}'], " "))
}

pub fn solved_turns(Example { text, gold }: &Example, shapes: &Shapes, masked: bool) -> [Message; 2] {
    [document(text), Message::new(Role::Assistant, if masked { shapes.spell(gold) } else { inline(gold) })]
}

pub fn repair(rejection: &Rejection) -> Message {
    let errors: String = rejection.faults.iter().map(|fault| format!("- {fault}\n")).collect();
    let errors = &errors[..errors.floor_char_boundary(MAX_ERROR_BYTES)];
    Message::new(
        Role::User,
        format!("That reply has errors:\n{errors}Return the corrected JSON. Keep to what the text says."),
    )
}

/// The schema as a list of fields, which is far shorter than its JSON.
fn field_list(shapes: &Shapes, masked: bool, heading: &str) -> String {
    let mut list = FieldList { shapes, masked, text: heading.to_owned(), listed: HashSet::new() };
    let root = &shapes[shapes.root];
    list.text.extend(root.description.iter().map(|description| format!("{description}\n")));
    match &root.variants[..] {
        [Variant::Record(record)] if record.entries.is_none() => list.text += "Fields:",
        _ => list.text += &format!("The value is: {}", list.kind(shapes.root, 0)),
    }
    list.list_fields(shapes.root, 0);
    list.text
}

struct FieldList<'a> {
    shapes: &'a Shapes,
    masked: bool,
    text: String,
    /// The records that are listed already, which ends recursion.
    listed: HashSet<*const RecordShape>,
}

impl<'a> FieldList<'a> {
    fn variants(&self, shape: ShapeId) -> &'a [Variant] {
        let shape = &self.shapes[shape];
        if shape.free { &[] } else { &shape.variants }
    }

    fn kind(&self, shape: ShapeId, depth: usize) -> String {
        // A bound in the prompt invites the model to bend a value that it reads, as one in the mask would.
        let show_bounds = self.shapes[shape].is_inferred();
        let mut kinds = indexmap::IndexSet::new();
        for variant in self.variants(shape).iter().filter(|_| depth < 4) {
            kinds.insert(match variant {
                Variant::Constant(value) => inline(value),
                Variant::Number { integer, bounds } => {
                    let bounds =
                        bounds.iter().filter(|_| show_bounds).map(|(bound, limit)| format!(", {bound} {limit}"));
                    format!("{}{}", number_type(*integer), bounds.collect::<String>())
                }
                Variant::Text(text) => text_kind(text),
                Variant::List(list) => {
                    let items: Vec<_> =
                        list.leading.iter().chain(&list.rest).map(|&item| self.kind(item, depth + 1)).collect();
                    let most = list.max_items.filter(|_| show_bounds).map(|most| format!("at most {most} of "));
                    format!("list of {}{}", most.unwrap_or_default(), items.join(", then "))
                }
                Variant::Record(RecordShape { entries: Some(entries), .. }) => {
                    format!("object with keys to {}", self.kind(*entries, depth + 1))
                }
                Variant::Record(_) => "object".into(),
            });
        }
        if kinds.is_empty() { "any value".into() } else { Vec::from_iter(kinds).join(" | ") }
    }

    /// Lists the fields of every record in a shape, and in its items.
    fn list_fields(&mut self, shape: ShapeId, depth: usize) {
        if depth >= MAX_LIST_DEPTH {
            return;
        }
        let mut records = Vec::new();
        let mut pending = indexmap::IndexSet::from([shape]);
        let mut done = 0;
        while let Some(&shape) = pending.get_index(done) {
            for variant in self.variants(shape) {
                match variant {
                    Variant::List(list) => pending.extend(list.leading.iter().chain(&list.rest)),
                    Variant::Record(record) => {
                        pending.extend(record.entries);
                        records.extend((!record.fields.is_empty()).then_some(record));
                    }
                    _ => {}
                }
            }
            done += 1;
        }
        let indent = "  ".repeat(depth);
        for (index, &record) in records.iter().enumerate() {
            if records.len() > 1 {
                let _ = write!(self.text, "\n{indent}{}:", if index == 0 { "either" } else { "or" });
            }
            if !self.listed.insert(record) {
                let names: Vec<_> = record.fields.iter().map(|field| &*field.name).collect();
                let _ = write!(self.text, "\n{indent}- as above: {}", names.join(", "));
                continue;
            }
            for field in &record.fields {
                let absent = match self.shapes.decline_word(field) {
                    Some("null") if self.masked => " | null",
                    Some(_) if !self.masked => ", optional",
                    _ => "",
                };
                let line = format!("\n{indent}- {} ({}{absent})", field.name, self.kind(field.shape, 0));
                self.text += &line;
                self.text
                    .extend(self.shapes[field.shape].description.iter().map(|description| format!(": {description}")));
                self.list_fields(field.shape, depth + 1);
            }
        }
    }
}

fn text_kind(text: &TextShape) -> String {
    let kind = match (text.format.as_deref(), &text.pattern) {
        (Some("date"), _) => "date as YYYY-MM-DD".into(),
        (Some("time"), _) => "time as HH:MM:SSZ".into(),
        (Some("date-time"), _) => "date and time as YYYY-MM-DDTHH:MM:SSZ".into(),
        (Some(format), _) => format!("{format} string"),
        (None, Some(pattern)) => format!("string matching {pattern}"),
        (None, None) => "string".into(),
    };
    kind + &text.max_length.map(|most| format!(" of at most {most} characters")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_model_reads_a_document_the_same_however_it_was_saved() {
        assert_eq!(super::document("\nTotal:\u{a0}1\u{202f}200 \r\nPaid\r\n").content, "Total: 1 200\nPaid");
    }
}
