//! Seeded random JSON and schemas, and the cases in `tests/cases`.
#![allow(dead_code)]

use fastrand::Rng;
use serde_json::{Map, Value, json};

pub fn cases(name: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(format!("{}/tests/cases/{name}.jsonl", env!("CARGO_MANIFEST_DIR"))).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn document_case(id: &str) -> Value {
    cases("documents").into_iter().find(|case| case["id"] == id).unwrap()
}

/// `FUZZ=100` runs a property a hundred times as long.
pub fn rounds(usual: usize) -> usize {
    usual * std::env::var("FUZZ").map_or(1, |factor| factor.parse().unwrap())
}

pub fn pick<T: Clone>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())].clone()
}

/// Made of the pieces that mislead a careless extractor.
pub fn random_text(rng: &mut Rng) -> String {
    let pieces = [
        "a", "Zoë", " ", "\"", "'", "\\", "\n", "{", "}", "[", "]", ",", ":", "//", "/*", "```", "<think>", "</think>",
        "None", "🥐", "\u{1}", "7",
    ];
    (0..rng.usize(..6)).map(|_| pick(rng, &pieces)).collect()
}

const KEYS: [&str; 4] = ["a", "b", "c", "d e"];

pub fn random_value(rng: &mut Rng, depth: usize) -> Value {
    match rng.usize(..if depth == 0 { 4 } else { 7 }) {
        0 => pick(rng, &[json!(null), json!(true), json!(false)]),
        1 => rng.i8(-3..8).into(),
        2 => pick(rng, &["12.50", "-0.07", "73400918226450017733", "1.5e+30", "90071992547409.93", "2.0"])
            .parse()
            .unwrap(),
        3 => random_text(rng).into(),
        4 => (0..rng.usize(..4)).map(|_| random_value(rng, depth - 1)).collect(),
        _ => (0..rng.usize(..4)).map(|_| (pick(rng, &KEYS), random_value(rng, depth - 1))).collect(),
    }
}

/// Any mix of keywords, sensible or not.
pub fn random_schema(rng: &mut Rng, depth: usize) -> Value {
    let types = ["object", "array", "string", "integer", "number", "boolean", "null"];
    let mut schema = Map::new();
    for _ in 0..rng.usize(1..4) {
        let inner = |rng: &mut Rng| if rng.u8(..12) == 0 { rng.bool().into() } else { random_schema(rng, depth - 1) };
        let (keyword, value) = match rng.usize(..if depth == 0 { 7 } else { 13 }) {
            0 | 1 => ("type", pick(rng, &types).into()),
            2 => ("type", json!([pick(rng, &types[..6]), "null"])),
            3 => ("enum", json!([random_value(rng, 1), "other"])),
            4 => (
                pick(rng, &["minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "minProperties"]),
                rng.u8(..4).into(),
            ),
            5 => ("required", json!([pick(rng, &KEYS)])),
            6 => pick(
                rng,
                &[
                    ("uniqueItems", json!(true)),
                    ("pattern", json!("^(?!a)")),
                    ("multipleOf", json!(0.07)),
                    ("additionalProperties", json!(false)),
                ],
            ),
            7 | 8 => ("properties", (0..rng.usize(1..4)).map(|_| (pick(rng, &KEYS), inner(rng))).collect()),
            9 => (pick(rng, &["items", "additionalProperties", "not", "contains", "if", "then"]), inner(rng)),
            10 => ("items", if rng.bool() { json!({"$ref": "#"}) } else { inner(rng) }),
            11 => ("patternProperties", json!({"^[ab]": inner(rng)})),
            _ => (pick(rng, &["anyOf", "oneOf", "allOf", "prefixItems"]), json!([inner(rng), inner(rng)])),
        };
        schema.insert(keyword.into(), value);
    }
    schema.into()
}

/// The validator's own route through `serde_json`, which shares nothing with our parser.
pub fn oracle(schema: &Value) -> jsonschema::Validator {
    jsonschema::options().should_validate_formats(true).build(schema).unwrap()
}
