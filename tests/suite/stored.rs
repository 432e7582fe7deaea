//! Job states and adapters that an earlier version wrote must open whole. `tests/stored/generate.sh` says how they were made.
#![cfg(feature = "model")]

use crate::binary::Folder;
use serde_json::Value;
use std::path::Path;

const SAMPLES: [&str; 5] = ["invoice.pdf", "pages.pdf", "invoice.docx", "receipt.html", "order.eml"];

fn tests() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests"))
}

fn copy_of(name: &str) -> Folder {
    let (folder, stored) = (Folder::with(&[]), tests().join("stored").join(name));
    for entry in walkdir::WalkDir::new(&stored).min_depth(1) {
        let entry = entry.unwrap();
        let copy = folder.path("").join(entry.path().strip_prefix(&stored).unwrap());
        if entry.file_type().is_dir() {
            std::fs::create_dir(copy).unwrap();
        } else {
            std::fs::copy(entry.path(), copy).unwrap();
        }
    }
    folder
}

fn jobs() -> Folder {
    let folder = copy_of("job-state-1");
    for name in SAMPLES {
        std::fs::copy(tests().join("documents").join(name), folder.path("inbox").join(name)).unwrap();
    }
    folder
}

fn json_rows(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Each line of JSONL, or each row of a sheet with its cells under their columns' names.
fn rows(folder: &Folder, name: &str) -> Vec<Value> {
    if !name.ends_with(".csv") {
        return json_rows(&folder.read(name));
    }
    let mut sheet = csv::Reader::from_path(folder.path(name)).unwrap();
    let header = sheet.headers().unwrap().clone();
    sheet.records().map(|cells| header.iter().zip(&cells.unwrap()).collect()).collect()
}

/// A later version may add members and rows, but may not change or drop any.
fn assert_kept(before: &[Value], after: &[Value]) {
    assert!(!before.is_empty() && before.len() <= after.len(), "{before:?} became {after:?}");
    for (old, new) in before.iter().zip(after) {
        for (member, value) in old.as_object().unwrap() {
            // What is wrong with an input is not stored, so its words may change.
            if !(member == "error" && value["reason"] == "bad_input") {
                assert_eq!(new.get(member), Some(value), "{member} of {}", old["id"]);
            }
        }
    }
}

/// Repeats a stored job's command twice, since the first run may rewrite the state in a later format.
fn assert_resumes(folder: &Folder, output: &str, arguments: &str, stored: u64, documents: usize) {
    let before = rows(folder, output);
    for run_number in 0..2 {
        let summary = format!("{output}-{run_number}.json");
        let command = format!("extract --model tiny --schema schema.json {arguments} -o {output} --summary {summary}");
        let mut command = folder.command(&command.split(' ').collect::<Vec<_>>());
        let run = command.stdin(std::fs::File::open(folder.path("rows.jsonl")).unwrap()).output().unwrap();
        assert_eq!(run.status.code(), Some(1), "{}", String::from_utf8_lossy(&run.stderr));

        let after = rows(folder, output);
        assert_eq!(after.len(), documents);
        assert_kept(&before, &after);
        let unreadable = after.iter().filter(|row| row["error"]["reason"] == "bad_input").count();
        let resumed = if run_number == 0 { stored } else { (documents - unreadable) as u64 };
        assert_eq!(rows(folder, &summary)[0]["resumed"], resumed, "run {run_number}");
    }
}

#[test]
fn a_stored_job_over_rows_keeps_its_results_carried_column_and_rejects() {
    let folder = jobs();
    let rejects = rows(&folder, "out-rejects.jsonl");
    assert_resumes(&folder, "out-rows.jsonl", "rows.jsonl --carry desk --rejects out-rejects.jsonl", 5, 6);
    assert_eq!(rows(&folder, "out-rejects.jsonl"), rejects);
}

#[test]
fn a_stored_job_over_a_folder_keeps_its_sources_and_the_text_that_they_point_into() {
    assert_resumes(&jobs(), "out-inbox.jsonl", "inbox --with-text", 8, 8);
}

#[test]
fn a_stored_sheet_keeps_every_cell() {
    assert_resumes(&jobs(), "out-sheet.csv", "rows.csv inbox --carry desk", 11, 11);
}

#[test]
fn a_stored_job_that_was_killed_does_only_the_rest() {
    assert_resumes(&jobs(), "out-unfinished.jsonl", "--input-format jsonl --carry desk", 3, 6);
}

#[test]
fn a_stored_adapter_gives_its_recorded_values() {
    let folder = copy_of("adapter-1");
    let values = |model| folder.run(&["extract", "-m", model, "-s", "side left|right", "new.jsonl"]).column("/value");
    let recorded: Value = rows(&folder, "results.jsonl").iter().map(|row| row["value"].clone()).collect();
    assert_eq!(values("adapter"), recorded);
    assert_ne!(values("tiny"), recorded, "the base model must not know the answers");
}
