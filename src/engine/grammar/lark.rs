//! Writes shapes as a grammar in llguidance's Lark dialect.
//!
//! A model may write each object and list on one line or indented, as it was trained to. Once it
//! has chosen, the punctuation and the next key are forced, and so cost no step of their own.

use crate::json::inline;
use crate::schema::shape::{
    ListShape, MAX_MASKED_ITEMS, RecordShape, Shape, ShapeId, Shapes, TextShape, Variant, number_type,
};
use indexmap::IndexSet;
use serde_json::Value;

const TERMINALS: &str = r#"
CHARACTER: /[^"\\\x00-\x1F]|\\["\\\/bfnrt]|\\u([0-9a-cA-Ce-fE-F][0-9a-fA-F]{3}|[dD][0-7][0-9a-fA-F]{2}|[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})/
STRING: "\"" CHARACTER* "\""
FILLED_STRING: "\"" CHARACTER+ "\""
DAY: /[0-9]{4}-[0-9]{2}-[0-9]{2}/
CLOCK: /[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,16})?([zZ]|[+-][0-9]{2}:[0-9]{2})/
DATE: "\"" DAY "\""
TIME: "\"" CLOCK "\""
DATE_TIME: "\"" DAY /[tT]/ CLOCK "\""
INTEGER: /-?(0|[1-9][0-9]*)/
NUMBER: /-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]{1,3})?/
LINE: /\n[ \t]{0,64}/
"#;

/// What stands inside the brackets, and what parts the items: on one line, and indented.
const STYLES: [(&str, &str); 2] = [("", r#""," " ""#), ("LINE", r#""," LINE"#)];

/// With `bounds`, numbers that the model makes up are held to their bounds.
pub fn grammar(shapes: &Shapes, bounds: bool) -> String {
    let mut lark = Lark { shapes, bounds, wanted: IndexSet::new(), text: String::new(), rules: 0 };
    let start = lark.name(shapes.root);
    let mut done = 0;
    while let Some(&shape) = lark.wanted.get_index(done) {
        lark.define(shape);
        done += 1;
    }
    format!("start: {start}\n{}{TERMINALS}", lark.text)
}

struct Lark<'a> {
    shapes: &'a Shapes,
    bounds: bool,
    wanted: IndexSet<ShapeId>,
    text: String,
    rules: usize,
}

/// A Lark string has JSON's syntax, but may not hold a raw DEL.
fn literal(text: &str) -> String {
    inline(text).replace('\x7f', "\\u007f")
}

/// Brackets and commas are lexemes of their own, so that a constant can share a start with an object.
fn constant(value: &Value) -> String {
    let separator = format!(" {} ", STYLES[0].1);
    match value {
        Value::Array(items) => {
            format!(r#""[" {} "]""#, items.iter().map(constant).collect::<Vec<_>>().join(&separator))
        }
        Value::Object(members) => {
            let members: Vec<_> =
                members.iter().map(|(name, member)| format!("{} {}", key(name), constant(member))).collect();
            format!(r#""{{" {} "}}""#, members.join(&separator))
        }
        _ => literal(&inline(value)),
    }
}

fn key(name: &str) -> String {
    format!(r#"{} ": ""#, literal(&inline(name)))
}

fn text(text: &TextShape) -> &'static str {
    match text.format.as_deref() {
        Some("date") => "DATE",
        Some("time") => "TIME",
        Some("date-time") => "DATE_TIME",
        _ if text.non_empty => "FILLED_STRING",
        _ => "STRING",
    }
}

impl Lark<'_> {
    fn name(&mut self, shape: ShapeId) -> String {
        self.wanted.insert(shape);
        format!("shape_{shape}")
    }

    fn rule(&mut self, body: &str) -> String {
        self.rules += 1;
        self.text += &format!("part_{}: {body}\n", self.rules);
        format!("part_{}", self.rules)
    }

    fn define(&mut self, id: ShapeId) {
        let shape = &self.shapes[id];
        let (mut choices, mut scalars) = (IndexSet::new(), Vec::new());
        for variant in &shape.variants {
            match variant {
                Variant::Constant(value @ (Value::Array(_) | Value::Object(_))) => choices.extend([constant(value)]),
                Variant::Constant(value) => scalars.push(constant(value)),
                Variant::Number { integer, bounds } if shape.is_inferred() && self.bounds && !bounds.is_empty() => {
                    let mut schema = Value::Object(bounds.clone());
                    schema["type"] = number_type(*integer).into();
                    schema["x-guidance"] = serde_json::json!({"whitespace_flexible": false});
                    choices.extend([self.rule(&format!("%json {schema}"))]);
                }
                Variant::Number { integer, .. } => {
                    choices.extend([if *integer { "INTEGER" } else { "NUMBER" }.to_owned()])
                }
                Variant::Text(shape) => choices.extend([text(shape).to_owned()]),
                Variant::List(list) => choices.extend(self.list(list, shape)),
                Variant::Record(record) => choices.extend(self.record(record)),
            }
        }
        if !scalars.is_empty() {
            // As one lexeme, a long enum costs the parser no more than a short one.
            self.text += &format!("CHOICE_{id}: {}\n", scalars.join(" | "));
            choices.insert(format!("CHOICE_{id}"));
        }
        self.text += &format!("shape_{id}: {}\n", Vec::from_iter(choices).join(" | "));
    }

    fn list(&mut self, list: &ListShape, shape: &Shape) -> Vec<String> {
        let mut choices = Vec::from_iter((list.min_items == 0).then(|| r#""[" "]""#.to_owned()));
        let Some(first) = list.item(0).filter(|_| list.max_items != Some(0)).map(|first| self.name(first)) else {
            return choices;
        };
        let most =
            list.max_items.filter(|&most| shape.is_inferred() && most <= MAX_MASKED_ITEMS && list.leading.is_empty());
        for (padding, separator) in STYLES {
            let mut others = match (list.rest.map(|rest| self.name(rest)), most) {
                (None, _) | (_, Some(1)) => String::new(),
                (Some(rest), Some(most)) => format!("({separator} {rest}){{0,{}}}", most - 1),
                (Some(rest), None) => format!("({separator} {rest})*"),
            };
            for &item in list.leading.iter().skip(1).rev() {
                let body = format!("{separator} {} {others}", self.name(item));
                others = format!("{}?", self.rule(&body));
            }
            choices.push(format!(r#""[" {padding} {first} {others} {padding} "]""#));
        }
        choices
    }

    fn record(&mut self, record: &RecordShape) -> Vec<String> {
        let mut fields = Vec::new();
        for field in &record.fields {
            let value = self.name(field.shape);
            let value = self
                .shapes
                .decline_word(field)
                .map_or(value.clone(), |word| self.rule(&format!("{value} | {}", literal(word))));
            fields.push(format!("{} {value}", key(&field.name)));
        }
        let entry = record.entries.map(|entries| format!(r#"STRING ": " {}"#, self.name(entries)));
        let mut choices = Vec::from_iter(fields.is_empty().then(|| r#""{" "}""#.to_owned()));
        if fields.is_empty() {
            fields.extend(entry.clone());
        }
        for (padding, separator) in STYLES.into_iter().filter(|_| !fields.is_empty()) {
            let entries = entry.as_ref().map(|entry| format!("({separator} {entry})*")).unwrap_or_default();
            choices
                .push(format!(r#""{{" {padding} {} {entries} {padding} "}}""#, fields.join(&format!(" {separator} "))));
        }
        choices
    }
}
