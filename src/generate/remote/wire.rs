//! A request in the terms of other servers' grammars, which know only JSON and JSON Schema.

use crate::generate::{Message, Request, Role};
use crate::json::OMITTED;
use crate::schema::shape::{Shape, ShapeId, Shapes, Variant, number_type};
use indexmap::IndexSet;
use regex::{Captures, Regex};
use serde_json::{Map, Value, json};
use std::sync::LazyLock;

/// The messages, with `null` wherever an example or a local attempt left out a nullable key.
pub fn messages(request: &Request) -> Vec<Message> {
    static STRING_OR_OMITTED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!(r#""(?:[^"\\]|\\.)*"|: {OMITTED}\b"#)).unwrap());
    let as_json = |found: &Captures| if found[0].starts_with('"') { found[0].to_owned() } else { ": null".to_owned() };
    let message = |message: &Message| match message.role {
        Role::Assistant if request.constraint.is_some() => {
            Message::new(message.role, STRING_OR_OMITTED.replace_all(&message.content, as_json))
        }
        _ => message.clone(),
    };
    request.messages().map(message).collect()
}

/// What our own mask admits. The user's schema would not do: a server's mask bends a value to fit
/// its bounds, skips optional keys, and invents a required fact rather than decline it.
pub fn schema(shapes: &Shapes) -> Value {
    let mut writer = Writer { shapes, referred: IndexSet::new() };
    let (mut root, mut definitions) = (writer.define(shapes.root), Map::new());
    while let Some(&shape) = writer.referred.get_index(definitions.len()) {
        definitions.insert(format!("shape{shape}"), writer.define(shape));
    }
    if !definitions.is_empty() {
        root["$defs"] = definitions.into();
    }
    root
}

struct Writer<'a> {
    shapes: &'a Shapes,
    referred: IndexSet<ShapeId>,
}

impl Writer<'_> {
    /// A container is referred to, since it may hold itself.
    fn part(&mut self, shape: ShapeId) -> Value {
        if !self.shapes[shape].variants.iter().any(|variant| matches!(variant, Variant::List(_) | Variant::Record(_))) {
            return self.define(shape);
        }
        self.referred.insert(shape);
        json!({"$ref": format!("#/$defs/shape{shape}")})
    }

    fn define(&mut self, shape: ShapeId) -> Value {
        let shape = &self.shapes[shape];
        let (mut choices, mut strings) = (Vec::new(), Vec::new());
        for variant in &shape.variants {
            match variant {
                Variant::Constant(string @ Value::String(_)) => strings.push(string),
                _ => choices.push(self.variant(variant, shape)),
            }
        }
        choices.extend((!strings.is_empty()).then(|| json!({"type": "string", "enum": strings})));
        if choices.len() == 1 { choices.remove(0) } else { json!({"anyOf": choices}) }
    }

    fn variant(&mut self, variant: &Variant, shape: &Shape) -> Value {
        match variant {
            Variant::Constant(Value::Null) => json!({"type": "null"}),
            Variant::Constant(Value::Bool(flag)) => json!({"type": "boolean", "enum": [flag]}),
            Variant::Constant(constant) => json!({"const": constant}),
            Variant::Number { integer, bounds } => {
                let mut schema = Value::Object(if shape.is_inferred() { bounds.clone() } else { Map::new() });
                schema["type"] = number_type(*integer).into();
                schema
            }
            Variant::Text(text) if text.is_calendar() => json!({"type": "string", "format": text.format}),
            Variant::Text(_) => json!({"type": "string"}),
            Variant::List(list) => {
                let mut schema = json!({"type": "array"});
                if !list.leading.is_empty() {
                    schema["prefixItems"] = list.leading.iter().map(|&item| self.part(item)).collect();
                }
                match list.rest {
                    Some(rest) => schema["items"] = self.part(rest),
                    None => schema["maxItems"] = list.leading.len().into(),
                }
                schema
            }
            Variant::Record(record) => {
                let mut properties = Map::new();
                for field in &record.fields {
                    let value = self.part(field.shape);
                    let declines = self.shapes.decline_word(field) == Some("null");
                    let value = if declines { json!({"anyOf": [value, {"type": "null"}]}) } else { value };
                    properties.insert(field.name.clone(), value);
                }
                let required: Vec<_> = properties.keys().collect();
                let others = record.entries.map_or(false.into(), |entries| self.part(entries));
                json!({"type": "object", "properties": properties, "required": required, "additionalProperties": others})
            }
        }
    }
}
