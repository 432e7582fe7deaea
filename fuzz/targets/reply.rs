//! Finding the answer in a raw reply.
#![no_main]

use formwork::{Schema, json_line, parse_json};
use serde_json::json;
use std::sync::LazyLock;

static ANYTHING: LazyLock<Schema> = LazyLock::new(|| Schema::new(json!(true)).unwrap());
static RECORD: LazyLock<Schema> = LazyLock::new(|| Schema::new(json!({"type": "object", "required": ["a"]})).unwrap());

libfuzzer_sys::fuzz_target!(|reply: &str| {
    for schema in [&*ANYTHING, &*RECORD] {
        let Ok(value) = schema.read_reply(reply) else { continue };
        let line = schema.check_reply(reply).unwrap();
        assert!(!line.contains(['\n', '\r']));
        serde_json::from_str::<serde::de::IgnoredAny>(&line).unwrap();
        assert_eq!(parse_json(&line).as_ref(), Ok(&value));
        assert_eq!(schema.validate(&value), Ok(()));
    }

    // Strict JSON comes back as it is from any usual wrapping.
    if let Ok(value) = parse_json(reply) {
        for (before, after) in [("", ""), ("```json\n", "\n```"), ("<think>[0]</think>\n", "")] {
            assert_eq!(ANYTHING.read_reply(&format!("{before}{reply}{after}")).as_ref(), Ok(&value), "{before}");
        }
    }

    // No text within a string can mislead the search, and a reply that is cut there is never closed.
    let answer = json!({"a": reply, "b": [{"a": 1}]});
    let whole = format!("Sure: {}", json_line(&answer));
    assert_eq!(RECORD.read_reply(&format!("{whole}\nDone.")), Ok(answer));
    for end in [whole.floor_char_boundary(whole.len() / 2), whole.len() - 1] {
        assert!(RECORD.read_reply(&whole[..end]).is_err(), "{}", &whole[..end]);
    }
});
