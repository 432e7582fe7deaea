//! Files of examples, as people save them.

use formwork::Example;
use serde_json::{Value, json};

fn read(text: &str) -> Result<Vec<(String, Value)>, String> {
    let examples = Example::read_lines(text).map_err(|error| error.to_string())?;
    Ok(examples.into_iter().map(|example| (example.text, example.gold)).collect())
}

#[test]
fn any_line_end_and_one_array_give_the_same_examples() {
    let rows = [json!({"text": "a,\r\n]", "gold": [1]}), json!({"text": "b", "gold": null})];
    let (lines, pretty) = (format!("{}\n\n{}\n", rows[0], rows[1]), format!("\n{:#}\n", json!(rows)));
    for text in [lines, pretty, json!(rows).to_string()] {
        for line_end in ["\n", "\r\n", "\r"] {
            let expected = vec![("a,\r\n]".into(), json!([1])), ("b".into(), Value::Null)];
            assert_eq!(read(&text.replace('\n', line_end)), Ok(expected), "{text}");
        }
    }
}

#[test]
fn a_file_without_examples_is_refused_and_a_bad_record_is_named_by_its_line() {
    for text in ["", " \r\n", "[]"] {
        assert_eq!(read(text), Err("it holds no examples".into()));
    }
    let good = r#"{"text": "a", "gold": 1}"#;
    for text in [format!("{good}\r\r{{}}"), format!("[\r\n{good},\r\n{{}}]"), format!("[\n{good}\n{good}]")] {
        assert!(read(&text).unwrap_err().starts_with("line 3: "), "{text}");
    }
}

#[cfg(feature = "model")]
#[test]
fn the_command_refuses_an_empty_file_and_scores_against_an_array() {
    let gold = json!([{"id": "a", "text": "Fire!", "gold": {"urgent": true}}]).to_string();
    let result = json!({"id": "a", "ok": true, "value": {"urgent": true}}).to_string();
    let folder = crate::binary::Folder::with(&[
        ("none.jsonl", b""),
        ("gold.json", gold.as_bytes()),
        ("out.jsonl", result.as_bytes()),
    ]);
    let run = folder.extract(&["--examples", "none.jsonl", "--text", "Fire!"]);
    assert!(run.status == 2 && run.errors.contains("none.jsonl: it holds no examples"), "{}", run.errors);
    let run = folder.run(&["eval", "-s", crate::binary::FLAG, "--gold", "gold.json", "out.jsonl", "--json"]);
    assert_eq!(serde_json::from_str::<Value>(&run.out).unwrap()["f1"].as_f64(), Some(1.0), "{}", run.out);
}
