//! The strict parser against serde_json, and validation over its tokens against validation over serde_json's tree.
#![no_main]

use formwork::{Schema, json_line, parse_json};
use serde_json::{Value, json};
use std::sync::LazyLock;

/// With `arbitrary_precision`, serde_json reads an object with this key as a number.
const SERDE_NUMBER_KEY: &str = "$serde_json::private";

static VALIDATORS: LazyLock<Vec<(Schema, jsonschema::Validator)>> = LazyLock::new(|| {
    let inner = json!({"$ref": "#"});
    let schemas = [
        json!({"type": ["integer", "array"], "items": inner, "uniqueItems": true}),
        json!({"maximum": 100, "exclusiveMinimum": -0.5, "multipleOf": 0.25, "minLength": 2, "maxItems": 3}),
        json!({"required": ["a"], "properties": {"a": {"enum": [1, "é", [null]]}}, "additionalProperties": inner}),
    ];
    schemas.map(|schema| (Schema::new(schema.clone()).unwrap(), jsonschema::validator_for(&schema).unwrap())).into()
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    match (parse_json(text), serde_json::from_str::<Value>(text)) {
        (Ok(ours), _) if json_line(&ours).contains(SERDE_NUMBER_KEY) => {}
        (Ok(ours), Ok(theirs)) => {
            assert_eq!(ours, theirs);
            assert_eq!(parse_json(&json_line(&ours)).as_ref(), Ok(&ours));
            for (schema, oracle) in &*VALIDATORS {
                assert_eq!(schema.check_json(text).is_ok(), oracle.is_valid(&theirs), "{}", schema.source());
            }
        }
        // Its limit on depth is one less than ours.
        (Ok(_), Err(error)) => assert!(error.to_string().contains("recursion limit"), "{error}"),
        (Err(cause), Ok(_)) => assert!(cause.contains("twice") || cause.contains("limit"), "{cause}"),
        (Err(_), Err(_)) => {}
    }
});
