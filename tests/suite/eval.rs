//! `formwork eval`, on figures that were worked out without it.

use serde_json::{Value, json};

const GOLD: &str = r#"{"id": 1, "gold": {"name": "Straße  Eins", "sum": 12.0, "tags": [{"a": 1, "b": "x"}, {"a": 2, "b": "y"}]}}
{"id": "b", "gold": {"name": "Bo", "sum": null, "tags": []}}
{"id": "c", "gold": {"name": "Cy", "sum": 1, "tags": []}}
"#;
const RESULTS: &str = r#"{"id": "b", "ok": true, "value": {"name": "Bo", "sum": 3, "tags": []}, "confidence": {"/name": 0.4, "/sum": 0.5}}

{"id": "1", "ok": true, "value": {"name": "STRASSE eins", "sum": 12, "tags": [{"b": "X", "a": 1}, {"a": 1, "b": "x"}]}, "confidence": {"/name": 0.9, "/sum": 0.5, "/tags/0/a": 0.9, "/tags/0/b": 0.9}}
{"id": "c", "ok": false, "error": {"detail": "no luck"}}
{"id": "stranger", "ok": true, "value": {"name": "Di"}}
"#;

fn eval(results: &str, flags: &[&str]) -> crate::binary::Run {
    let folder = crate::binary::Folder::with(&[("gold.jsonl", GOLD.as_bytes()), ("results.jsonl", results.as_bytes())]);
    folder.run(&[&["eval", "--schema", "{}", "--gold", "gold.jsonl", "results.jsonl"], flags].concat())
}

#[test]
fn facts_are_counted_by_field_and_a_failure_finds_nothing() {
    let report: Value = serde_json::from_str(&eval(RESULTS, &["--json"]).out).unwrap();
    assert_eq!(report["facts"], json!({"right": 4, "found": 5, "wanted": 7}));
    assert_eq!(
        [&report["precision"], &report["recall"], &report["f1"]].map(Value::as_f64),
        [0.8, 0.571, 0.667].map(Some)
    );
    assert_eq!(report["fields"]["sum"]["facts"], json!({"right": 1, "found": 2, "wanted": 2}));
    // The one wrong fact ranks below two right ones, ties with one, and lies above one.
    assert_eq!(report["confidence_auc"].as_f64(), Some(0.625));
    let interval: [f64; 2] = serde_json::from_value(report["f1_interval"].clone()).unwrap();
    assert!(interval[0] < 0.5 && 0.8 < interval[1] && interval[1] <= 0.857, "{interval:?}");

    let table = eval(RESULTS, &[]).out;
    assert!(
        table.contains("mistakes:\nc\n  failed: no luck") && table.contains("sum: expected nothing, got 3"),
        "{table}"
    );
}

#[test]
fn files_that_do_not_belong_together_are_refused() {
    for (results, cause) in
        [(r#"{"id": "z", "ok": false}"#, "no result has the id"), (GOLD, "results.jsonl:1: the line has no \"ok\"")]
    {
        let output = eval(results, &[]);
        assert!(output.status == 2 && output.errors.contains(cause));
    }
}
