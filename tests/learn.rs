//! `formwork learn` and its adapters, on the tiny model.
#![cfg(feature = "model")]

use serde_json::{Value, json};
use std::fs;
use std::path::Path;
use std::process::Command;

const SCHEMA: &str = "side left|right";

/// The exit status, the output and the errors.
fn run(folder: &Path, arguments: &str) -> (i32, String, String) {
    let arguments = arguments.split(' ').map(|word| if word == "S" { SCHEMA } else { word });
    let mut command = Command::new(env!("CARGO_BIN_EXE_formwork"));
    let output =
        command.current_dir(folder).env("FORMWORK_CACHE", folder.join(".cache")).args(arguments).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

fn write_lines(path: &Path, rows: impl Iterator<Item = Value>) {
    fs::write(path, rows.map(|row| format!("{row}\n")).collect::<String>()).unwrap();
}

fn solved(numbers: std::ops::Range<usize>) -> impl Iterator<Item = Value> {
    numbers.map(|id| json!({"id": id, "text": format!("{id} {}", ["qqqq", "zzzz"][id % 2]), "gold": {"side": (["left", "right"][id % 2])}}))
}

#[test]
fn an_adapter_learns_what_the_base_model_cannot_know_and_is_bound_to_its_schema_and_base() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    write_lines(&folder.join("solved.jsonl"), solved(0..20));
    write_lines(&folder.join("new.jsonl"), solved(20..30));
    let (status, _, errors) = run(
        folder,
        "learn -s S --examples solved.jsonl -m tiny --learning-rate 0.01 --epochs 8 --threads 1 -o adapter",
    );
    assert!(status == 0 && errors.contains("of memory") && errors.contains("and 1.000 after"), "{errors}");
    let right = |model: &str| {
        let (_, results, _) = run(folder, &format!("extract -s S -m {model} new.jsonl"));
        let is_right = |(line, solved): &(&str, Value)| line.parse::<Value>().unwrap()["value"] == solved["gold"];
        results.lines().zip(solved(20..30)).filter(is_right).count()
    };
    assert!(right("tiny") < 8 && right("adapter") == 10);

    let refusal = |arguments: &str, cause: &str| {
        let (status, _, errors) = run(folder, arguments);
        assert!(status == 2 && errors.contains(cause), "{errors}");
    };
    refusal("extract -s a,b -m adapter new.jsonl", "trained for another schema");
    refusal("learn -s S --examples solved.jsonl -m tiny -o adapter", "--overwrite");
    refusal("learn -s S --examples solved.jsonl -m tiny -o . --overwrite", "holds other files");
    let (path, manifest) =
        (folder.join("adapter/formwork.json"), fs::read_to_string(folder.join("adapter/formwork.json")).unwrap());
    for (old, new, cause) in [
        ("identity\": \"tiny", "identity\": \"other", "another base model"),
        ("version\": 1", "version\": 2", "format version is 2"),
    ] {
        fs::write(&path, manifest.replace(old, new)).unwrap();
        refusal("extract -s S -m adapter new.jsonl", cause);
    }
}

#[test]
fn corrected_results_train_the_same_adapter_as_solved_examples_do() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    write_lines(&folder.join("solved.jsonl"), solved(0..5));
    fs::write(folder.join("4.txt"), "4 qqqq").unwrap();
    let result = |row: Value| json!({"id": if row["id"] == 4 { json!("4.txt") } else { row["id"].clone() }, "ok": true, "value": row["gold"]});
    write_lines(&folder.join("results.jsonl"), solved(0..5).map(result).chain([json!({"id": 9, "ok": false})]));
    let train = |arguments: &str| {
        let (status, _, errors) =
            run(folder, &format!("learn -s S -m tiny --epochs 2 -o out --overwrite --examples {arguments}"));
        assert_eq!(status, 0, "{errors}");
        fs::read(folder.join("out/adapter_model.safetensors")).unwrap()
    };
    let adapter = train("solved.jsonl");
    assert!(adapter == train("results.jsonl solved.jsonl") && adapter != train("solved.jsonl --seed 1"));

    let lacking = run(folder, "learn -s S -m tiny -o other --examples results.jsonl");
    assert!(lacking.0 == 2 && lacking.2.contains("results.jsonl:1: the line has no \"text\""), "{}", lacking.2);
    let lines = fs::read_to_string(folder.join("solved.jsonl")).unwrap().replacen("right", "up", 1);
    fs::write(folder.join("solved.jsonl"), format!("\n{lines}")).unwrap();
    let invalid = run(folder, "learn -s S -m tiny -o other --examples solved.jsonl");
    assert!(
        invalid.2.contains("solved.jsonl:3: its value is not valid: side") && !folder.join("other").exists(),
        "{}",
        invalid.2
    );
}
