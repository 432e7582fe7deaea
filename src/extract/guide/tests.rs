//! What the guide makes of a document, and what examples teach it.

use super::field_stats::Fields;
use super::steering::Steering;
use crate::evidence::IndexedText;
use crate::extract::example::Example;
use crate::generate::guide::{Assessment, Guide};
use crate::schema::Schema;
use crate::schema::shape::Shapes;
use serde_json::{Value, json};
use std::sync::Arc;

/// The guide for a text, after `written`.
fn guide(schema: &Value, examples: &[(&str, Value)], text: &str, written: &str) -> Steering {
    let shapes = Shapes::clone(&Schema::new(schema.clone()).unwrap().shapes().unwrap());
    let examples: Vec<_> =
        examples.iter().map(|(text, gold)| Example { text: (*text).into(), gold: gold.clone() }).collect();
    let fields = Fields::learn(shapes, &examples, false);
    let mut guide = Steering::new(Arc::new(fields), Arc::new(IndexedText::new(text.into())));
    guide.read(written.as_bytes());
    guide
}

/// The guide's view of a whole reply, written as one piece.
fn assess(schema: &Value, examples: &[(&str, Value)], text: &str, reply: impl Into<Value>) -> Assessment {
    guide(schema, examples, text, "").assess(format!("{}\n", reply.into()).as_bytes())
}

fn list_of(items: &Value) -> Value {
    json!({"type": "array", "items": items})
}

fn assert_close(found: f32, expected: f32) {
    assert!((found - expected).abs() < 0.01, "{found} is not {expected}");
}

#[test]
fn a_list_ends_after_two_rows_that_only_decline() {
    let copied = json!({"type": "string", "x-source": "copied"});
    let row = json!({"type": "object", "properties": {"a": copied, "b": copied}, "required": ["a", "b"]});
    let goes_on = |rows: &[&str]| {
        guide(&list_of(&row), &[], "rope and tent", &format!("[{}", rows.join(", "))).assess(b",").logit_bias > -20.0
    };
    let (empty, half) = (r#"{"a": null, "b": null}"#, r#"{"a": "rope", "b": null}"#);
    assert!(!goes_on(&[half, empty, empty]));
    assert!(goes_on(&[half, empty]) && goes_on(&[half, half]) && goes_on(&[empty, half, empty]));
}

#[test]
fn a_value_does_not_end_where_the_document_only_has_the_same_mark() {
    let mut number = guide(&list_of(&json!({"type": "number"})), &[], "Total 1,234.50", "[1");
    assert!(number.assess(b",").logit_bias < number.assess(b"2").logit_bias - 5.0);
    let copies = list_of(&json!({"type": "string", "x-source": "copied"}));
    let mut string = guide(&copies, &[], r#"The 27" screens marked "spare""#, r#"["The 27"#);
    assert!(string.assess(b"\"").logit_bias < string.assess(b"\\\"").logit_bias - 4.0);
    assert_eq!(guide(&copies, &[], r#"Marked "spare" today"#, r#"["spare"#).assess(b"\"").logit_bias, 0.0);
}

#[test]
fn three_examples_that_copy_forbid_what_is_no_passage() {
    let (string, names) = (json!({"type": "string"}), ["Wren", "Finch", "Robin"].map(|name| (name, json!(name))));
    let is_allowed = |examples, name: &str| assess(&string, examples, "Lark", name).logit_bias.is_finite();
    assert!(is_allowed(&names, "Lark") && !is_allowed(&names, "Swift"));
    assert!(is_allowed(&names[..2], "Swift"));
    let penalty = |examples, name: &str| assess(&string, examples, "Lark", name).null_penalty;
    assert_eq!([penalty(&names[..2], "Swift"), penalty(&[], "Swift"), penalty(&names[..2], "Lark")], [4.0, 2.0, 0.0]);
}

#[test]
fn the_more_often_examples_fill_a_field_the_less_a_value_is_favoured() {
    let bias = |filled: usize| {
        let examples: Vec<_> = (0..4).map(|at| ("Room 7", if at < filled { json!(7) } else { Value::Null })).collect();
        assess(&json!({"type": ["integer", "null"]}), &examples, "Room 9", 9).logit_bias
    };
    // Even odds leave only the bias for being in the text. Odds of 4.5 to 0.5 move it by 0.7 of their logarithm.
    assert_close(bias(2), 1.3);
    assert_close(bias(4), 1.3 - 0.7 * 9f32.ln());
    assert_close(bias(0), 1.3 + 0.7 * 9f32.ln());
}

#[test]
fn a_named_option_is_favoured_as_far_as_the_examples_bear_that_out() {
    let lead = |examples: &[(&str, Value)]| {
        let bias = |option: &str| assess(&json!({"enum": ["tea", "milk"]}), examples, "One tea", option).logit_bias;
        bias("tea") - bias("milk")
    };
    // With no examples: 0.6 to 0.1 for being named, against 0.4 to 0.9 for not.
    assert_close(lead(&[]), 13.5f32.ln());
    assert!(lead(&vec![("Some milk", json!("milk")); 4]) > lead(&[]) + 2.0);
    assert!(lead(&vec![("Anything but tea", json!("milk")); 4]) < 0.0);
}

#[test]
fn examples_teach_where_a_passage_starts_and_ends() {
    let addresses = ["1 Mill Road\nOld Marbury", "7 Quay Road\nNew Harbour", "4 Hill Road\nEast Barrow"];
    let texts = addresses.map(|address| format!("Shop\n{address}\nTotal due"));
    let examples: Vec<_> = texts.iter().zip(addresses).map(|(text, address)| (&**text, json!(address))).collect();
    let copied = json!({"type": "string", "x-source": "copied"});
    let text = "Shop\n9 Fern Road\nWest Harbour\nTotal due";
    let right = "9 Fern Road\nWest Harbour";
    for wrong in ["9 Fern Road", "Fern Road\nWest Harbour", "9 Fern Road\nWest", "9 Fern Road\nWest Harbour\nTotal due"]
    {
        let lead = |examples| {
            assess(&copied, examples, text, right).logit_bias - assess(&copied, examples, text, wrong).logit_bias
        };
        assert!(lead(&examples) > 2.0, "{wrong}");
        assert_eq!(lead(&examples[..2]), 0.0, "two examples teach nothing of {wrong}");
    }
}
