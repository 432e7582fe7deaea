//! From a JSON value with exact numbers to a Rust type.

use serde::de::DeserializeOwned;
use serde_json::Value;

pub fn deserialise<T: DeserializeOwned>(value: &Value) -> Result<T, String> {
    // Only from text does serde say which number is wrong. But inside a tagged enum or a flattened struct it takes a
    // float for a map, unless that comes as a value and is spelt 12.5, not 12.50.
    serde_json::from_str(&value.to_string())
        .or_else(|error| T::deserialize(with_plain_floats(value)).map_err(|_| error.to_string()))
}

fn with_plain_floats(value: &Value) -> Value {
    match value {
        Value::Number(number) if number.is_f64() => number.as_f64().into(),
        Value::Array(items) => items.iter().map(with_plain_floats).collect(),
        Value::Object(members) => members.iter().map(|(key, member)| (key, with_plain_floats(member))).collect(),
        _ => value.clone(),
    }
}
