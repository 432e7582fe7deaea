//! What the real grammar admits.
#![cfg(feature = "model")]

use crate::common::{document_case, oracle, random_schema, random_value};
use fastrand::Rng;
use formwork::{Acceptor, Schema, SchemaError};
use serde_json::{Value, json};

fn acceptor(schema: &Value) -> Acceptor {
    Acceptor::new(&Schema::new(schema.clone()).unwrap()).unwrap()
}

#[test]
fn every_valid_value_is_admitted() {
    let (rng, mut valid, mut refused) = (&mut Rng::with_seed(1), 0, 0);
    for _ in 0..crate::common::rounds(1500) {
        let source = random_schema(rng, 2);
        let (acceptor, oracle) = (Acceptor::new(&Schema::new(source.clone()).unwrap()), oracle(&source));
        assert!(matches!(acceptor, Ok(_) | Err(SchemaError::Unsatisfiable(_))), "{source}: {:?}", acceptor.err());
        for value in (0..30).map(|_| random_value(rng, 2)) {
            let accepted = acceptor.as_ref().is_ok_and(|acceptor| acceptor.accepts(&value));
            assert!(accepted || !oracle.is_valid(&value), "{source} does not admit {value}");
            valid += usize::from(oracle.is_valid(&value));
            refused += usize::from(!accepted);
        }
    }
    assert!(valid > 3000 && refused > 3000, "{valid} valid and {refused} refused say too little");
}

#[test]
fn spacing_is_what_models_write_and_is_bounded() {
    let grammar = acceptor(&document_case("list-not-emptied")["schema"]);
    let value = json!({"purchases": [{"item": "clamp", "count": 3}, {"item": "disc", "count": 12}]});
    assert!(grammar.accepts_reply(&formwork::json_line(&value)) && grammar.accepts_reply(&format!("{value:#}")));
    assert!(grammar.accepts_reply("{\"purchases\": [\n    {\"item\": \"clamp\", \"count\": 3}\n]}"));
    for blanks in [" ".repeat(100), "\n\n".into()] {
        assert!(!grammar.accepts_reply(&format!("{{\n{blanks}\"purchases\": []\n}}")));
    }
}

#[test]
fn strings_take_escapes_but_no_raw_control_character() {
    let grammar = acceptor(&document_case("quotes-then-whitespace")["schema"]);
    assert!(grammar.accepts(&json!({"notice": "The 27\" screens marked \"spare\" are in F:\\stock\\spares.\n\u{7f}"})));
    for text in ["a\nb", "a\tb", "\\ud83e", "\\x"] {
        assert!(!grammar.accepts_reply(&format!("{{\"notice\": \"{text}\"}}")), "{text}");
    }
}

#[test]
fn structure_is_masked_and_bounds_are_not() {
    let grammar = acceptor(&document_case("true-value-out-of-range")["schema"]);
    assert!(grammar.accepts(&json!({"room_celsius": -3, "guests": 245, "undeclared": 1})));
    for value in [
        json!({"guests": 2}),
        json!({"guests": "2", "room_celsius": 1}),
        json!({"guests": 2.5, "room_celsius": 1}),
        json!([]),
    ] {
        assert!(!grammar.accepts(&value), "{value}");
    }
    assert!(!grammar.accepts_reply(r#"{"guests": 1, "room_celsius": 1, "undeclared": 1}"#));

    let grammar = acceptor(&document_case("zod-patterns-and-unique")["schema"]);
    let booking = |day: &str| json!({"reply_to": "front-desk@example.org", "reference": "HB-2071-X", "days": [day]});
    assert!(grammar.accepts(&booking("Tue")) && !grammar.accepts(&booking("Tuesday")));
}

#[test]
fn no_optional_field_can_be_skipped_unoffered() {
    let grammar = acceptor(&document_case("optional-fields-out-of-order")["schema"]);
    assert!(!grammar.accepts_reply(r#"{"opens": "09:30"}"#));
    assert!(grammar.accepts(&json!({"opens": "09:30"})) && !grammar.accepts(&json!({"opens": null})));
}

#[test]
fn a_schemas_own_guidance_options_change_nothing() {
    let grammar = acceptor(
        &json!({"type": "array", "x-guidance": {"whitespace_flexible": true}, "x-source": "inferred", "maxItems": 2, "items": {"type": "integer", "maximum": 5}}),
    );
    assert!(grammar.accepts(&json!([1, 5])));
    for reply in ["[1,      5]", "[6]", "[1, 1, 1]"] {
        assert!(!grammar.accepts_reply(reply), "{reply}");
    }
    assert!(
        acceptor(&json!({"type": "integer", "x-source": "inferred", "minimum": i64::MIN, "maximum": i64::MAX}))
            .accepts(&json!(7))
    );
}

/// `tests/schemas/generate.sh` makes these files with the real libraries.
#[test]
fn schemas_from_pydantic_and_zod_load_unedited() {
    let order = json!({
        "id": "3f2b8c1e-9d4a-4b6e-8a57-0c1d2e3f4a5b", "email": "buyer@example.org", "placed": "2026-03-04", "code": "HB-2071", "status": "open",
        "payment": {"method": "card", "last4": "1234"}, "position": [1.5, 2], "prices": {"rope": 4.35},
        "part": {"name": "bicycle", "parts": [{"name": "chain", "parts": []}]}, "note": null,
    });
    let changes = [
        ("/status", json!("lost"), false),
        ("/payment", json!({"method": "cash"}), false),
        ("/part/parts/0/name", json!(1), false),
        ("/prices/rope", json!("free"), false),
        ("/position/1", json!("north"), false),
        ("/placed", json!("2027-02-29"), true),
        ("/email", json!("example.org"), true),
        ("/code", json!("HB-20"), true),
        ("/prices/rope", json!(4.351), true),
    ];
    for name in ["pydantic", "zod-2020-12", "zod-7", "zod-4"] {
        let schema =
            Schema::open(&format!("{}/tests/schemas/{name}.json", env!("CARGO_MANIFEST_DIR")), &Default::default())
                .unwrap();
        let grammar = Acceptor::new(&schema).unwrap();
        assert_eq!((schema.validate(&order), grammar.accepts(&order)), (Ok(()), true), "{name}");
        for (pointer, value, admitted) in &changes {
            let mut changed = order.clone();
            *changed.pointer_mut(pointer).unwrap() = value.clone();
            assert_eq!(
                (schema.validate(&changed).is_ok(), grammar.accepts(&changed)),
                (false, *admitted),
                "{name} {pointer}"
            );
        }
    }
}
