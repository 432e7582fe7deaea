//! `formwork learn` and its adapters, on the tiny model.
#![cfg(feature = "model")]

use crate::binary::{Folder, Run};
use formwork::{Example, LearnOptions, ModelOptions, Progress, Schema};
use serde_json::{Value, json};
use std::sync::Mutex;
use std::time::Duration;

const SCHEMA: &str = "side left|right";

fn run(folder: &Folder, arguments: &str) -> Run {
    folder.run(&arguments.split(' ').map(|word| if word == "S" { SCHEMA } else { word }).collect::<Vec<_>>())
}

fn lines(rows: impl Iterator<Item = Value>) -> String {
    rows.map(|row| format!("{row}\n")).collect()
}

fn names(folder: &Folder) -> Vec<std::ffi::OsString> {
    std::fs::read_dir(folder.path("")).unwrap().map(|entry| entry.unwrap().file_name()).collect()
}

fn solved(numbers: std::ops::Range<usize>) -> impl Iterator<Item = Value> {
    numbers.map(|id| json!({"id": id, "text": format!("{id} {}", ["qqqq", "zzzz"][id % 2]), "gold": {"side": (["left", "right"][id % 2])}}))
}

#[test]
fn an_adapter_learns_what_the_base_model_cannot_know_and_is_bound_to_its_schema_and_base() {
    let folder = &Folder::with(&[]);
    folder.write("solved.jsonl", lines(solved(0..20)));
    folder.write("new.jsonl", lines(solved(20..30)));
    let Run { status, errors, .. } = run(
        folder,
        "learn -s S --examples solved.jsonl -m tiny --learning-rate 0.002 --epochs 8 --threads 1 -o adapter",
    );
    assert!(status == 0 && errors.contains("of memory") && errors.contains("and 1.000 after"), "{errors}");
    let right = |model: &str| {
        let results = run(folder, &format!("extract -s S -m {model} new.jsonl")).out;
        let is_right = |(line, solved): &(&str, Value)| line.parse::<Value>().unwrap()["value"] == solved["gold"];
        results.lines().zip(solved(20..30)).filter(is_right).count()
    };
    assert!(right("tiny") < 8 && right("adapter") == 10);

    let prompt_tokens = &run(folder, "extract -s S -m adapter --text qqqq").column("/usage/prompt_tokens")[0];
    let preview = run(folder, "extract -s S -m adapter --text qqqq --dry-run").out;
    assert!(preview.contains(&format!(": {prompt_tokens} prompt tokens")) && !preview.contains("side"), "{preview}");

    let refusal = |arguments: &str, cause: &str| {
        let Run { status, errors, .. } = run(folder, arguments);
        assert!(status == 2 && errors.contains(cause), "{errors}");
    };
    refusal("extract -s a,b -m adapter new.jsonl", "trained for another schema");
    refusal("learn -s S --examples solved.jsonl -m tiny -o adapter", "--overwrite");
    refusal("learn -s S --examples solved.jsonl -m tiny -o . --overwrite", "holds other files");
    let manifest = folder.read("adapter/formwork.json");
    for (old, new, cause) in [
        ("identity\": \"tiny", "identity\": \"other", "another base model"),
        ("version\": 1", "version\": 2", "format version is 2"),
    ] {
        folder.write("adapter/formwork.json", manifest.replace(old, new));
        refusal("extract -s S -m adapter new.jsonl", cause);
    }
}

#[test]
fn corrected_results_train_the_same_adapter_as_solved_examples_do() {
    let folder = &Folder::with(&[]);
    folder.write("solved.jsonl", lines(solved(0..5)));
    folder.write("4.txt", "4 qqqq");
    let result = |row: Value| json!({"id": if row["id"] == 4 { json!("4.txt") } else { row["id"].clone() }, "ok": true, "value": row["gold"]});
    folder.write("results.jsonl", lines(solved(0..5).map(result).chain([json!({"id": 9, "ok": false})])));
    let train = |arguments: &str| {
        let Run { status, errors, .. } =
            run(folder, &format!("learn -s S -m tiny --epochs 2 -o out --overwrite --examples {arguments}"));
        assert_eq!(status, 0, "{errors}");
        std::fs::read(folder.path("out/adapter_model.safetensors")).unwrap()
    };
    let adapter = train("solved.jsonl");
    assert!(adapter == train("results.jsonl solved.jsonl") && adapter != train("solved.jsonl --seed 1"));

    let lacking = run(folder, "learn -s S -m tiny -o other --examples results.jsonl");
    assert!(
        lacking.status == 2 && lacking.errors.contains("results.jsonl:1: the line has no \"text\""),
        "{}",
        lacking.errors
    );
    let broken = folder.read("solved.jsonl").replacen("right", "up", 1);
    folder.write("solved.jsonl", format!("\n{broken}"));
    let invalid = run(folder, "learn -s S -m tiny -o other --examples solved.jsonl");
    assert!(
        invalid.errors.contains("solved.jsonl:3: its value is not valid: side") && !folder.path("other").exists(),
        "{}",
        invalid.errors
    );
}

/// What a kill would leave is what is on disk at that moment, so the folder is watched all through training.
#[test]
fn nothing_lies_on_disk_until_training_is_over() {
    let (folder, steps_left) = (Folder::with(&[]), Mutex::new(usize::MAX));
    let example = |row: Value| Example { text: row["text"].as_str().unwrap().into(), gold: row["gold"].clone() };
    let (schema, examples) = (Schema::from_field_list(SCHEMA).unwrap(), solved(0..5).map(example).collect::<Vec<_>>());
    let report = |progress| match progress {
        Progress::Planned { steps, .. } => *steps_left.lock().unwrap() = steps,
        _ => *steps_left.lock().unwrap() -= 1,
    };
    let options = LearnOptions { epochs: 2, ..LearnOptions::default() };
    let model = ModelOptions { threads: 1, disk_cache: None, ..ModelOptions::default() };
    std::thread::scope(|scope| {
        let training =
            scope.spawn(|| formwork::learn("tiny", &schema, &examples, &folder.path("a"), &options, &model, report));
        while !training.is_finished() {
            std::thread::sleep(Duration::from_millis(1));
            let left = steps_left.lock().unwrap();
            assert!([0, usize::MAX].contains(&left) || names(&folder).is_empty());
        }
        training.join().unwrap().unwrap();
    });
    assert_eq!(names(&folder), ["a"]);
}

#[test]
fn a_kill_between_the_renames_of_a_swap_loses_no_adapter_and_is_cleaned_up() {
    let folder = &Folder::with(&[
        (".a.formwork-learn/old/formwork.json", b"old"),
        (".a.formwork-learn/new/adapter_model.safetensors", b"new"),
        ("solved.jsonl", lines(solved(0..5)).as_bytes()),
    ]);
    assert!(
        run(folder, "learn -s S -m tiny --examples solved.jsonl -o a").errors.contains("a exists; pass --overwrite")
    );
    assert_eq!(folder.read("a/formwork.json"), "old");
    assert!(!folder.path(".a.formwork-learn").exists());
}
