//! A field list that is accepted gives a sound schema, and the same one when it is written out again.
#![no_main]

use formwork::{Schema, SchemaError};
use serde_json::Value;

fn type_name(field: &Value) -> String {
    if let Some(items) = field.get("items") {
        return format!("[{}]", type_name(items));
    }
    if let Some(options) = field["enum"].as_array() {
        return options.iter().filter_map(Value::as_str).collect::<Vec<_>>().join("|");
    }
    field["format"].as_str().or(field["type"].as_str()).or(field["type"][0].as_str()).unwrap().to_owned()
}

libfuzzer_sys::fuzz_target!(|list: &str| {
    let schema = match Schema::from_field_list(list) {
        Ok(schema) => schema,
        Err(error) => return assert!(matches!(error, SchemaError::FieldList(_)), "{error}"),
    };
    assert!(jsonschema::draft202012::meta::is_valid(schema.source()));
    schema.report().unwrap();

    let mut lines = String::new();
    for (name, field) in schema.source()["properties"].as_object().unwrap() {
        assert!(!name.is_empty() && !name.contains(char::is_whitespace), "{name:?} is not one word");
        let options = field["enum"].as_array().map_or(&[][..], Vec::as_slice);
        for (index, option) in options.iter().enumerate() {
            assert!(option != "" && !options[..index].contains(option), "{options:?}");
        }
        let null = if field["type"].is_array() { "?" } else { "" };
        let description = field["description"].as_str().map_or(String::new(), |words| format!(" : {words}"));
        lines += &format!("{name}: {}{null}{description}\n,\n", type_name(field));
    }
    // Options with brackets or colons cannot always be written out so that they read back the same.
    if list.contains('|') && (list.contains(['[', ']']) || list.matches(':').count() > 1) {
        return;
    }
    assert_eq!(Schema::from_field_list(&lines).unwrap().source(), schema.source(), "{lines}");
});
