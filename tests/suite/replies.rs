//! From raw replies to verdicts.

use crate::common::{cases, pick, random_text, random_value};
use fastrand::Rng;
use formwork::{Kind, Schema, parse_json};
use serde_json::{Value, json};

fn anything() -> Schema {
    Schema::new(json!(true)).unwrap()
}

fn random_object(rng: &mut Rng) -> Value {
    json!({"answer": random_value(rng, 3), random_text(rng): random_value(rng, 1)})
}

#[test]
fn every_case_gives_its_expected_outcome() {
    for case in cases("replies") {
        let (id, expect) = (&case["id"], &case["expect"]);
        match Schema::new(case["schema"].clone()).unwrap().read_reply(case["reply"].as_str().unwrap()) {
            Ok(value) => assert_eq!(value.to_string(), expect["value"].to_string(), "{id}"),
            Err(rejection) => {
                assert_eq!(json!(rejection.kind), expect["kind"], "{id}: {rejection}");
                for mention in expect["mentions"].as_array().unwrap() {
                    assert!(rejection.to_string().contains(mention.as_str().unwrap()), "{id}: {rejection}");
                }
            }
        }
    }
}

#[test]
fn a_part_never_stands_in_for_the_whole() {
    let schema = Schema::new(json!({"type": "object", "required": ["name"]})).unwrap();
    let cases = [
        (r#"{"name": "bicycle" "parts": [{"name": "chain"}]}"#, Kind::Syntax),
        (r#"{"name": "bicycle"}, "parts": []}"#, Kind::Syntax),
        (r#""name": "bicycle", "part": {"name": "chain"}}"#, Kind::Syntax),
        (r#"{1: {"name": "chain"}}"#, Kind::Syntax),
        (r#""name": "bicycle", "part": {"name": "chain"}"#, Kind::Syntax),
        ("'name': 'bicycle', 'part': {'name': 'chain'}}", Kind::Syntax),
        ("name: 'bicycle', part: {name: 'chain'}}", Kind::Syntax),
        (r#"{"name": "a"} Sorry: {"name": "b" "c"}"#, Kind::Syntax),
        (r#"{"name": "a"} Sorry: {"name": "b"#, Kind::Truncated),
        (r#"<think>maybe {"name": "a"}"#, Kind::Truncated),
        (r#"[{"name": "a"}]"#, Kind::Schema),
        (r#"{"name": NaN}"#, Kind::Syntax),
        (r#"{"name": undefined}"#, Kind::Syntax),
        (r#"{"name": "the "big" one"}"#, Kind::Syntax),
        (r#"{"name": "C:\data"}"#, Kind::Syntax),
        (r#"{"name": "\ud83e"}"#, Kind::Syntax),
        ("See note [2], it has no name.", Kind::NoJson),
        ("", Kind::NoJson),
    ];
    for (reply, kind) in cases {
        assert_eq!(schema.read_reply(reply).map_err(|rejection| rejection.kind), Err(kind), "{reply}");
    }
}

#[test]
fn noise_around_the_answer_is_passed_over() {
    let schema = Schema::from_field_list("n int").unwrap();
    let replies = [
        "The form is {\"n\": ...}. Filled in:\n{\"n\": 4}",
        "{\"n\": 4}\nAgain:\n```\n{ \"n\" : 4 }\n```",
        "Draft: {\"n\": \"fi\n</think>\n{\"n\": 4}",
        "Draft: {\"n\": 5, </think>{\"n\": 4}",
        "It's in [the user's text] and [1, see below]: {n: 4} :-[ bye",
        "\u{feff}```json\r\n{\"n\": 4 # nights\r\n}\r\n```",
    ];
    for reply in replies {
        assert_eq!(schema.read_reply(reply), Ok(json!({"n": 4})), "{reply}");
    }
    assert_eq!(anything().read_reply("<think>7?</think> ```json\n\"[4]\"\n```"), Ok(json!("[4]")));
    for text in ["[", "a {", "<think>", "[1] </think> [2]"] {
        assert_eq!(anything().read_reply(&format!("<think>[0]</think>\n{}", json!(text))), Ok(json!(text)));
    }
}

/// Writes a value with every slip that has one reading.
fn sloppy(rng: &mut Rng, value: &Value) -> String {
    let blank = pick(rng, &["", " ", "\n", " /* \"{ */ ", " // it's ]\n"]);
    let list = |parts: Vec<String>, comma: bool| parts.join(",") + if comma && !parts.is_empty() { "," } else { "" };
    let text = match value {
        Value::Array(items) => format!("[{}]", list(items.iter().map(|item| sloppy(rng, item)).collect(), rng.bool())),
        Value::Object(members) => {
            let members = members
                .iter()
                .map(|(key, member)| format!("{}:{}", sloppy(rng, &json!(key)), sloppy(rng, member)))
                .collect();
            format!("{{{}}}", list(members, rng.bool()))
        }
        Value::String(text) if rng.bool() => format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'")),
        Value::Null if rng.bool() => "None".into(),
        Value::Bool(true) if rng.bool() => "True".into(),
        _ => value.to_string(),
    };
    text + blank
}

#[test]
fn any_value_survives_slips_and_wrapping() {
    let (rng, schema) =
        (&mut Rng::with_seed(1), Schema::new(json!({"type": "object", "required": ["answer"]})).unwrap());
    let wrappers = [
        ("", ""),
        ("```json\n", "\n```"),
        ("Here [1] it is, {really}: ", "\nThat's {\"all\": 1}."),
        ("<think>{\"answer\": 0}</think>", ""),
    ];
    for _ in 0..3000 {
        let (value, (before, after)) = (random_object(rng), pick(rng, &wrappers));
        let reply = format!("{before}{}{after}", sloppy(rng, &value));
        assert_eq!(schema.read_reply(&reply).as_ref(), Ok(&value), "{reply}");
        assert_eq!(serde_json::from_str::<Value>(&schema.check_reply(&reply).unwrap()).unwrap(), value);
    }
}

#[test]
fn a_cut_reply_is_never_completed() {
    let (rng, schema) = (&mut Rng::with_seed(2), anything());
    for _ in 0..400 {
        let reply = format!("Sure: {:#}", random_object(rng));
        for (end, _) in reply.char_indices().skip("Sure: {".len()) {
            assert_eq!(
                schema.read_reply(&reply[..end]).map_err(|rejection| rejection.kind),
                Err(Kind::Truncated),
                "{}",
                &reply[..end]
            );
        }
    }
}

#[test]
fn fuzzed_text_never_panics_and_the_strict_parser_agrees_with_serde() {
    let (rng, schema) = (&mut Rng::with_seed(3), anything());
    for _ in 0..crate::common::rounds(30_000) {
        let value = random_value(rng, 3);
        let mut text = if rng.bool() { value.to_string() } else { sloppy(rng, &value) };
        for _ in 0..rng.usize(..4) {
            let start = text.floor_char_boundary(rng.usize(..=text.len()));
            let end = text.floor_char_boundary(start + rng.usize(..3));
            let noise = if rng.bool() {
                random_text(rng)
            } else {
                pick(rng, &["", "0", "-", ".", "e", "\\u", "d83e", "\t", "#"]).into()
            };
            text.replace_range(start..end, &noise);
        }
        match (parse_json(&text), serde_json::from_str::<Value>(&text)) {
            (Ok(ours), theirs) => {
                assert_eq!(Some(&ours), theirs.as_ref().ok(), "{text}");
                assert_eq!(schema.read_reply(&text), Ok(ours), "{text}");
            }
            (Err(cause), theirs) => {
                assert!(theirs.is_err() || cause.contains("twice") || cause.contains("limit"), "{text}: {cause}")
            }
        }
        if let Ok(line) = schema.check_reply(&text) {
            assert!(!line.contains('\n') && serde_json::from_str::<Value>(&line).is_ok(), "{text}");
        }
    }
}

#[test]
fn floods_and_deep_nesting_are_refused() {
    let schema = Schema::from_field_list("n int").unwrap();
    for piece in [
        "{",
        "[",
        "}",
        "\"",
        "'",
        "```",
        "```json\n",
        "{\"a\":",
        "{\"",
        "{/*",
        "{x ",
        "[1]",
        "<think>",
        "</think>",
        "{},\"",
        "{\"\n</think>",
        "9",
    ] {
        assert!(schema.read_reply(&piece.repeat(1_000_000 / piece.len())).is_err(), "{piece}");
    }
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    assert!(anything().check_json(&deep).unwrap_err().to_string().contains("deeper than the limit"));
    assert!(anything().check_json("1e999999999").unwrap_err().to_string().contains("limit"));
}
