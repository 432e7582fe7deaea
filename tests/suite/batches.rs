//! Batch jobs through the binary: users' files in, nothing lost, and results that can be checked.
#![cfg(feature = "model")]

use crate::binary::{FLAG, Folder, Run};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};

const TINY: [&str; 5] = ["extract", "-m", "tiny", "-s", FLAG];

pub fn rows(count: usize) -> String {
    (0..count).map(|number| format!("{}\n", json!({"id": number / 2, "text": format!("Parcel {number}")}))).collect()
}

/// Runs a job, and returns its summary.
pub fn job(folder: &Folder, arguments: &[&str]) -> (Run, Value) {
    let _ = std::fs::remove_file(folder.path("summary.json"));
    let run = folder.extract(&[arguments, &["--summary", "summary.json"]].concat());
    assert!(run.status < 2, "{}", run.errors);
    (run, serde_json::from_str(&folder.read("summary.json")).unwrap())
}

pub fn assert_refused(run: Run, cause: &str) {
    assert!(run.status == 2 && run.errors.contains(cause), "{cause}: {}", run.errors);
}

/// A job on standard input that has been given some rows, and has written that many lines.
pub fn start_on_pipe(folder: &Folder, given: usize) -> Child {
    let mut command = folder.command(&TINY);
    let mut child = command.args(["--input-format", "jsonl", "-o", "out.jsonl"]).stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(rows(given).as_bytes()).unwrap();
    while !folder.path("out.jsonl").exists() || folder.read("out.jsonl").lines().count() < given {
        assert_eq!(child.try_wait().unwrap(), None);
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    child
}

#[test]
fn a_table_on_a_pipe_flows_and_a_closed_pipe_ends_quietly() {
    let folder = Folder::with(&[]);
    let mut command = folder.command(&TINY);
    command.args(["--input-format", "csv"]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(b"id,text\r\n1,one\r\n").unwrap();
    assert!(BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap().starts_with(r#"{"id": "1""#));
    child.stdin.as_mut().unwrap().write_all(b"2,two\r\n").unwrap();
    let ended = child.wait_with_output().unwrap();
    assert!(ended.status.success() && ended.stderr.is_empty());
}

#[test]
fn a_job_cut_at_any_byte_goes_on_to_the_same_bytes() {
    let mut rng = fastrand::Rng::with_seed(1);
    for out in ["out.jsonl", "out.csv"] {
        let folder = Folder::with(&[("in.jsonl", format!("{{broken\n{}", rows(12)).as_bytes())]);
        let arguments = ["in.jsonl", "-o", out, "--review", "page.html"];
        let (_, whole) = job(&folder, &arguments);
        let names = [&format!("{out}.state"), out, "page.html"];
        let files = names.map(|name| folder.read(name).into_bytes());
        for _ in 0..8 {
            let header = files[0].iter().position(|&byte| byte == b'\n').unwrap();
            folder.write(names[0], &files[0][..rng.usize(header + 1..files[0].len())]);
            (1..3).for_each(|at| folder.write(names[at], &files[at][..rng.usize(..files[at].len())]));
            let stored = folder
                .read(names[0])
                .split_inclusive('\n')
                .filter(|line| line.starts_with(r#"{"document""#) && line.ends_with('\n'))
                .count();
            let (run, summary) = job(&folder, &[&arguments[..], &["--batch", "3", "--threads", "1"]].concat());
            assert!((1..3).all(|at| folder.read(names[at]).as_bytes() == files[at]));
            assert_eq!((run.status, &summary["resumed"]), (1, &json!(stored)));
            assert!(["documents", "failures", "reply_tokens"].iter().all(|name| summary[name] == whole[name]));
        }
    }
}

#[test]
fn a_job_on_standard_input_has_its_output_alone_and_survives_a_kill() {
    let folder = Folder::with(&[("in.jsonl", rows(6).as_bytes())]);
    let mut child = start_on_pipe(&folder, 3);
    assert_refused(folder.extract(&["in.jsonl", "-o", "./out.jsonl", "--overwrite"]), "another run");
    child.kill().unwrap();
    child.wait().unwrap();
    folder.write("out.jsonl", folder.read("out.jsonl") + "{\"id\": \"torn");
    let mut child = start_on_pipe(&folder, 6);
    assert!(child.wait().unwrap().success());
    assert_eq!(folder.read("out.jsonl"), folder.extract(&["in.jsonl"]).out);
    assert_eq!(folder.read("out.jsonl.state").matches("\"document\"").count(), 6);
}

#[test]
fn nothing_that_changed_is_mixed_with_old_results() {
    let folder = Folder::with(&[("in/b.txt", b"Fire!"), ("in/c.txt", b"Calm."), ("mine.html", b"mine")]);
    let same = ["in", "-o", "in/out.jsonl"];
    let with = |more: &[&str]| folder.extract(&[&same, more].concat());
    job(&folder, &same);
    let first = folder.read("in/out.jsonl");
    assert_refused(
        folder.run(&[&["extract", "-m", "tiny", "-s", "calm bool"], &same[..]].concat()),
        "different schema",
    );
    assert_refused(with(&["--seed", "1"]), "different model, examples or limits");
    assert_refused(with(&["--review", "mine.html"]), "mine.html");
    assert_refused(with(&["--summary", "mine.html"]), "mine.html");
    assert_refused(folder.extract(&["in/b.txt", "-o", "in/out.jsonl"]), "--update");
    folder.write("in/b.txt", "Fire, and a flood as well!");
    assert_refused(with(&[]), "--update");
    assert_eq!((folder.read("in/out.jsonl"), folder.read("mine.html")), (first, "mine".into()));

    folder.write("in/a.txt", "New.");
    folder.write("in/b.txt", "Out.");
    assert_eq!(job(&folder, &[&same[..], &["--update"]].concat()).1["resumed"], 1);
    let fresh = folder.extract(&["in/a.txt", "in/b.txt", "in/c.txt"]).out;
    assert_eq!(folder.read("in/out.jsonl"), fresh);

    folder.write("in/out.jsonl", fresh.replace("urgent", "edited"));
    assert_refused(with(&[]), "has been edited");
    assert_refused(with(&["--retry-failed"]), "has been edited");
    assert_eq!(job(&folder, &[&same[..], &["--overwrite"]].concat()).1["resumed"], 0);
    folder.write("in/out.jsonl.state", "{\"formwork_state\": 99, \"schema\": \"\", \"method\": \"\"}\n");
    assert_refused(with(&[]), "upgrade formwork");
}

#[test]
fn failures_are_retried_alone() {
    let folder = Folder::with(&[("a.txt", b"Short."), ("b.txt", "Long. ".repeat(400).as_bytes())]);
    let first = ["a.txt", "b.txt", "-o", "out.jsonl", "--token-budget", "600"];
    assert_eq!(job(&folder, &first).1["failures"], json!({"budget_exceeded": 1}));
    assert_refused(folder.extract(&["b.txt", "-o", "out.jsonl", "--retry-failed"]), "a.txt has a result");
    let (run, summary) = job(&folder, &[&first[..4], &["--retry-failed"]].concat());
    assert_eq!((run.status, &summary["resumed"], &summary["succeeded"]), (0, &json!(1), &json!(2)));
    assert_eq!(Run { out: folder.read("out.jsonl"), ..run }.column("/retried_with"), json!([null, "tiny"]));
    assert_eq!(job(&folder, &first).1["resumed"], 2);
    let other_schema = ["extract", "-m", "tiny", "-s", "calm bool", "a.txt", "-o", "out.jsonl", "--retry-failed"];
    assert_refused(folder.run(&other_schema), "different schema");
}

#[test]
fn a_sheet_has_flat_fields_failures_and_no_formula() {
    let fixed = |json: &str| json!({"const": formwork::parse_json(json).unwrap()});
    let record = |fields: Value| json!({"type": "object", "required": fields.as_object().unwrap().keys().collect::<Vec<_>>(), "properties": fields});
    let lines = json!({"type": "array", "minItems": 2, "items": false, "prefixItems": [
        record(json!({"name": fixed("\"@SUM(A1)\""), "price": fixed("1.5")})),
        record(json!({"name": fixed("\"b\\nc\""), "price": fixed("2")})),
    ]});
    let schema = record(json!({"id": fixed("-5"), "to": record(json!({"city": fixed("\" =1+1\"")})), "lines": lines}));
    let folder = Folder::with(&[("in.csv", b"id,Note,text\n=cmd,+x,Zo\xc3\xab\n7,-2.50,\n")]);
    let run =
        folder.run(&["extract", "-m", "tiny", "-s", &schema.to_string(), "in.csv", "--carry", "note", "-o", "out.CSV"]);
    assert_eq!(run.status, 1, "{}", run.errors);
    let sheet = folder.read("out.CSV");
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(sheet.as_bytes());
    let table: Vec<Vec<String>> = reader.deserialize().map(Result::unwrap).collect();
    assert!(sheet.starts_with('\u{feff}'));
    assert_eq!(table[0], ["id", "ok", "value.id", "to.city", "lines.name", "lines.price", "note", "error", "warnings"]);
    assert_eq!(table[1][..8], ["'=cmd", "true", "-5", "' =1+1", "'@SUM(A1)\nb c", "1.5\n2", "'+x", ""]);
    assert_eq!(table[2], ["7", "false", "", "", "", "", "-2.50", "bad_input: the document is empty", ""]);
}

#[test]
fn the_summary_names_the_field_to_reword_and_a_limit_fails_the_job() {
    let schema = r#"{"type": "object", "required": ["urgent"], "properties": {"urgent": {"type": "boolean", "not": {"const": true}}}}"#;
    let folder = Folder::with(&[("in.jsonl", rows(20).as_bytes())]);
    let command = ["extract", "-m", "tiny", "-s", schema, "in.jsonl", "--temperature", "50", "--max-attempts", "30"];
    let run = folder.run(&[&command[..], &["--summary", "summary.json", "--max-repair-rate", "100%"]].concat());
    let summary: Value = serde_json::from_str(&folder.read("summary.json")).unwrap();
    let repaired = run.column("/attempts").as_array().unwrap().iter().filter(|attempts| **attempts != 1).count();
    assert_eq!((run.status, summary["repair_rate"].as_f64()), (0, Some(repaired as f64 / 20.0)), "{}", run.out);
    assert_eq!(summary["failing_fields"], json!([{"field": "urgent", "documents": repaired}]));
    assert!(run.errors.contains("Reword the description of \"urgent\""), "{}", run.errors);
    assert_eq!(folder.run(&[&command[..], &["--max-repair-rate", "0.1"]].concat()).status, 1);
}

#[test]
fn a_revision_replaces_only_files_that_are_its_own() {
    let solved = "{\"id\": 1, \"text\": \"a\", \"gold\": {}}\n";
    let folder = Folder::with(&[("a.txt", b"Fire!"), ("mine", solved.as_bytes())]);
    let same = ["a.txt", "-o", "out.jsonl", "--max-tokens", "1"];
    let own = [&same[..], &["--review", "page.html", "--rejects", "log.jsonl"]].concat();
    job(&folder, &own);
    assert!(!folder.read("log.jsonl").is_empty());
    for mode in ["--update", "--retry-failed"] {
        for option in ["--review", "--rejects"] {
            assert_refused(folder.extract(&[&same[..], &[mode, option, "mine"]].concat()), "mine exists");
        }
        folder.write("a.txt", mode);
        job(&folder, &[&own[..], &[mode]].concat());
    }
    assert_eq!(folder.read("mine"), solved);
}

#[test]
fn a_retry_drops_no_row() {
    for out in ["out.jsonl", "out.csv"] {
        let (all, folder) = (format!("{{broken\n{}", rows(2)), Folder::with(&[]));
        let piped = |input: &str, more: &[&str]| {
            folder.write("in", input);
            let mut command = folder.command(&[&TINY[..], &["--input-format", "jsonl", "-o", out], more].concat());
            command.stdin(std::fs::File::open(folder.path("in")).unwrap()).output().unwrap().status.code()
        };
        assert_eq!(piped(&all, &[]), Some(1));
        let first = folder.read(out);
        for wrong in ["{broken\n", &all.replace("Parcel", "Letter")] {
            assert_eq!((piped(wrong, &["--retry-failed"]), &folder.read(out)), (Some(2), &first));
        }
        assert_eq!(piped(&all.replace("{broken", r#"{"text": "Mended"}"#), &["--retry-failed"]), Some(0));
        assert_eq!(folder.read(out).lines().count(), first.lines().count());
    }
}

#[test]
fn an_edited_last_row_is_not_taken_for_a_torn_one() {
    let folder = Folder::with(&[("in.jsonl", rows(2).as_bytes())]);
    job(&folder, &["in.jsonl", "-o", "out.csv"]);
    let edited = folder.read("out.csv").trim_end().to_owned() + "checked";
    folder.write("out.csv", &edited);
    assert_refused(folder.extract(&["in.jsonl", "-o", "out.csv"]), "has been edited");
    assert_eq!(folder.read("out.csv"), edited);
}

#[test]
fn a_finished_job_that_went_on_and_was_killed_can_be_updated() {
    let folder = Folder::with(&[("in.jsonl", rows(5).as_bytes())]);
    assert!(start_on_pipe(&folder, 2).wait().unwrap().success());
    let mut child = start_on_pipe(&folder, 4);
    child.kill().unwrap();
    child.wait().unwrap();
    let (update, written) = (["in.jsonl", "-o", "out.jsonl", "--update"], folder.read("out.jsonl"));
    folder.write("out.jsonl", written.replace("urgent", "edited"));
    assert_refused(folder.extract(&update), "has been edited");
    folder.write("out.jsonl", written);
    assert_eq!(job(&folder, &update).1["resumed"], 4);
}

#[cfg(target_os = "linux")]
#[test]
fn a_run_does_not_read_its_own_redirected_output() {
    let folder = Folder::with(&[("in/a.jsonl", rows(3).as_bytes()), ("in/b.jsonl", b"\"earlier\"\n")]);
    let output = std::fs::File::options().append(true).open(folder.path("in/b.jsonl")).unwrap();
    let arguments = ["validate", "--schema", r#"{"type": "object"}"#, "--failures-only", "in"];
    assert!(folder.command(&arguments).stdout(output).output().unwrap().status.success());
}

#[cfg(unix)]
#[test]
fn rules_on_a_pipe_count_in_what_a_job_is() {
    let folder = Folder::with(&[("in.jsonl", rows(1).as_bytes())]);
    let status = |rules: &str| {
        let arguments = ["extract", "-m", "tiny", "-s", FLAG, "in.jsonl", "-o", "out.jsonl", "--rules", "/dev/stdin"];
        let mut job = folder.command(&arguments).stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        job.stdin.take().unwrap().write_all(rules.as_bytes()).unwrap();
        job.wait().unwrap().code()
    };
    assert_eq!([r#"["true"]"#, r#"["false"]"#].map(status), [Some(0), Some(2)]);
}
