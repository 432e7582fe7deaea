//! The short way to write a schema: `name, age int, email?, tags []`.

use super::SchemaError;
use indexmap::IndexSet;
use serde_json::{Map, Value, json};

const LINE_ENDS: [char; 2] = ['\n', '\r'];
const TYPES: &str = "str, int, number, bool, date, time, datetime, email, url, a|b|c, or one of them in []";

/// Tells a field list from the name of a file that is missing.
pub fn is_plausible(text: &str) -> bool {
    let names = text.split([',', '\n']).filter_map(|field| field.split([' ', ':']).find(|word| !word.is_empty()));
    !text.ends_with(".json") && !names.take(1).any(|name| name.contains(['.', '/', '\\']))
}

/// Fields are parted by commas or, if there are several lines, by lines, so that a description may hold commas.
pub fn to_schema(list: &str) -> Result<Value, SchemaError> {
    let separators = if list.trim().contains(LINE_ENDS) { &LINE_ENDS[..] } else { &[','] };
    let mut properties = Map::new();
    for field in
        list.split(separators).map(|field| field.trim().trim_end_matches(',')).filter(|field| !field.is_empty())
    {
        let (name, schema) = parse_field(field).map_err(SchemaError::FieldList)?;
        if properties.insert(name.to_owned(), schema).is_some() {
            return Err(SchemaError::FieldList(format!("{name:?} is listed twice")));
        }
    }
    if properties.is_empty() {
        return Err(SchemaError::FieldList("it names no field".into()));
    }
    let required: Vec<_> = properties.keys().cloned().collect();
    Ok(json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false}))
}

fn parse_field(field: &str) -> Result<(&str, Value), String> {
    let (head, description) = field.split_once(':').unwrap_or((field, ""));
    let ends_name = |character: char| character.is_whitespace() || "[?".contains(character);
    let (name, kind) = head.split_at(head.find(ends_name).unwrap_or(head.len()));
    // `age: int` names a type, not a description, and `age: int: in years` gives both.
    let (first_part, rest) = description.split_once(": ").unwrap_or((description, ""));
    let is_type = kind.replace('?', "").trim().is_empty()
        && !first_part.trim().is_empty()
        && parse_type(first_part.replace('?', "").trim()).is_some();
    let (kind, description) =
        if is_type { (format!("{kind}{first_part}"), rest) } else { (kind.to_owned(), description) };
    if name.is_empty() {
        return Err(format!("{field:?} has no name"));
    }
    let mut schema = parse_type(kind.replace('?', "").trim()).ok_or_else(|| {
        format!("{name}: {:?} is not a type; use {TYPES}, and join the words of a name with _", kind.trim())
    })?;
    if kind.contains('?') {
        schema["type"] = json!([schema["type"], "null"]);
        if let Some(Value::Array(options)) = schema.get_mut("enum") {
            options.push(Value::Null);
        }
    }
    if !description.trim().is_empty() {
        schema["description"] = description.trim().into();
    }
    Ok((name, schema))
}

fn parse_type(kind: &str) -> Option<Value> {
    let item =
        kind.strip_suffix("[]").or(kind.strip_prefix("[]")).or_else(|| kind.strip_prefix('[')?.strip_suffix(']'));
    if let Some(item) = item.filter(|item| item.matches('[').count() < 8) {
        return Some(json!({"type": "array", "items": parse_type(item.trim())?}));
    }
    if kind.contains('|') {
        let options: IndexSet<_> = kind.split('|').map(str::trim).filter(|option| !option.is_empty()).collect();
        return (options.len() > 1).then(|| json!({"type": "string", "enum": Vec::from_iter(options)}));
    }
    let formatted = |format: &str| json!({"type": "string", "format": format});
    Some(match &*kind.to_lowercase() {
        "" | "str" | "string" | "text" => json!({"type": "string"}),
        "int" | "integer" => json!({"type": "integer"}),
        "number" | "num" | "float" | "decimal" => json!({"type": "number"}),
        "bool" | "boolean" => json!({"type": "boolean"}),
        "datetime" | "date-time" => formatted("date-time"),
        "url" | "uri" => formatted("uri"),
        format @ ("date" | "time" | "email") => formatted(format),
        _ => return None,
    })
}
