//! Extraction into Rust types, and the order of outcomes.

use formwork::testing::ScriptedGenerator;
use formwork::{Extractor, Kind, Options, Reason, Schema, Task};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Invoice {
    /// Who sent it.
    vendor_name: String,
    order: Option<u64>,
    lines: Vec<Line>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Line {
    Goods { price: f64 },
    Note { text: String },
}

#[test]
fn one_definition_gives_the_prompt_the_validator_and_the_value() {
    let script = ScriptedGenerator::new([
        r#"{"vendorName": "Kestrel", "order": 18446744073709551615, "lines": [{"kind": "goods"}]}"#,
        r#"{"vendorName": "Kestrel", "order": 18446744073709551615, "lines": [{"kind": "goods", "price": 12.50}]}"#,
        "7",
    ]);
    let mut extractor = Extractor::typed(script.clone());
    let found = extractor.extract::<Invoice>("Kestrel, order 18446744073709551615: rope, 12.50").unwrap();
    let lines = vec![Line::Goods { price: 12.5 }];
    assert_eq!(found.value, Invoice { vendor_name: "Kestrel".into(), order: Some(u64::MAX), lines });
    assert_eq!((found.attempts, found.sources["/vendorName"]), (2, (0, 7)));
    let prompt = &script.calls()[0].messages[0].content;
    assert!(prompt.contains("Fields:\n- vendorName (string): Who sent it.\n- order"), "{prompt}");
    assert_eq!(extractor.extract::<u8>("7 dwarfs").unwrap().value, 7);
}

#[test]
fn what_only_serde_refuses_is_repaired() {
    let script = ScriptedGenerator::new(["5000000000", "12"]);
    let found = Extractor::typed(script.clone()).extract::<u32>("a dozen").unwrap();
    assert_eq!((found.value, found.attempts), (12, 2));
    assert!(script.calls()[1].messages.last().unwrap().content.contains("5000000000"));
}

#[test]
fn a_batch_keeps_its_order_and_its_failures() {
    let mut extractor = Extractor::typed(ScriptedGenerator::new(["1", "2"]));
    let outcomes = extractor.extract_all::<u8>(["1", " ", "2"]);
    let outcomes: Vec<_> =
        outcomes.map(|outcome| outcome.map(|found| found.value).map_err(|failure| failure.reason)).collect();
    assert_eq!(outcomes, [Ok(1), Err(Reason::BadInput), Ok(2)]);
}

#[test]
fn a_task_that_does_not_suit_its_type_fails() {
    let task = Task::new(Schema::of::<bool>().unwrap(), &[], Options::default()).unwrap();
    let mut extractor = Extractor::typed(ScriptedGenerator::new(["true"])).with_task::<u8>(task);
    assert_eq!(extractor.extract::<u8>("yes").unwrap_err().kind, Some(Kind::Schema));
}

#[test]
fn an_outcome_need_not_wait_for_an_earlier_one() {
    let task = Task::new(Schema::of::<u8>().unwrap(), &[], Options::default()).unwrap();
    let mut extractor = Extractor::new(ScriptedGenerator::new(["1"]), task);
    extractor.push(Ok("1".into()));
    extractor.push(Err("unreadable".into()));
    let order = std::iter::from_fn(|| extractor.poll_unordered()).map(|(number, outcome)| (number, outcome.is_ok()));
    assert_eq!(order.collect::<Vec<_>>(), [(1, false), (0, true)]);
}
