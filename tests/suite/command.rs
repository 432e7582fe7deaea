//! The binary, as a user runs it.
#![cfg(feature = "model")]

use crate::binary::{FLAG, Folder, Run};
use serde_json::json;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

#[test]
fn every_document_gets_one_line_in_order() {
    let rows = b"{\"id\": 7, \"text\": \"one\"}\r\n\n{\"id\": 7, \"text\": \" \"}\n{broken\n{\"body\": \"x\"}\n{\"Text\": \"two\"}";
    let folder =
        Folder::with(&[("in/b.jsonl", rows), ("in/a.txt", b"hello"), ("in/c.png", b"\x89PNG\0"), ("in/.hidden", b"x")]);
    let run = folder.extract(&["in", "missing.txt"]);
    assert_eq!(
        run.column("/id"),
        json!(["in/a.txt", 7, 7, "in/b.jsonl:4", "in/b.jsonl:5", "in/b.jsonl:6", "in/c.png", "missing.txt"])
    );
    let bad = "bad_input";
    assert_eq!((run.status, run.column("/error/reason")), (1, json!([null, null, bad, bad, bad, null, bad, bad])));
    assert_eq!(folder.extract(&["--text", "hello"]).status, 0);
}

#[test]
fn a_row_gives_the_same_line_in_any_format_and_batch() {
    let case = crate::common::document_case("batch-row-accounted-for");
    let text = case["text"].as_str().unwrap();
    let rows = [("a", text), ("b", ""), ("c", text), ("d", "Parcel Z, 1 kg"), ("e", text)];
    let jsonl: String = rows.iter().map(|(id, text)| format!("{}\n", json!({"id": id, "text": text}))).collect();
    let table = |separator: &str| {
        rows.iter()
            .map(|(id, text)| format!("{id}{separator}\"{}\"\r\n", text.replace('"', "\"\"")))
            .collect::<String>()
    };
    let untidy = format!("Parcels, March;\r\n\r\n ID ;Text\r\n{};\r\n", table(";"));
    let utf16: Vec<_> =
        format!("\u{feff}id\ttext\n{}", table("\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let plain = format!("\u{feff}id,text\n{}", table(","));
    let folder = Folder::with(&[
        ("a.jsonl", jsonl.as_bytes()),
        ("b.csv", plain.as_bytes()),
        ("c.CSV", untidy.as_bytes()),
        ("d.tsv", &utf16),
    ]);
    let extract =
        |file, batch| folder.run(&["extract", "-m", "tiny", "-s", &case["schema"].to_string(), file, "--batch", batch]);
    let expected = extract("a.jsonl", "1");
    assert_eq!(expected.column("/id"), json!(["a", "b", "c", "d", "e"]));
    let lines: Vec<_> = expected.out.lines().map(|line| &line[r#"{"id": "a""#.len()..]).collect();
    assert!(lines[0] == lines[2] && lines[0] == lines[4]);
    for (file, batch) in [("a.jsonl", "5"), ("b.csv", "2"), ("c.CSV", "3"), ("d.tsv", "16")] {
        assert_eq!(extract(file, batch).out, expected.out, "{file}");
    }
}

#[test]
fn a_broken_table_loses_no_text_silently() {
    let folder = Folder::with(&[
        ("commas.csv", b"id,text\r\n1,fine\r\n\r\n2,one, two\r\n"),
        ("open.csv", b"id,text\n1,\"never, closed\n2,fine\n"),
        ("quotes.tsv", b"id\ttext\n1\t\"Best ever\n2\tfine\n3\ta 27\" screen\n4\t\"Great\" product\n"),
        ("headless.csv", b"id,type,body\n1,text,Hello\n2,text,Bye\n"),
    ]);
    let details = |file| folder.extract(&[file]).column("/error/detail");
    assert_eq!(
        details("commas.csv"),
        json!([
            null,
            "commas.csv:4: the row has more cells than the header; quote the cell that holds ',', or set the separator"
        ])
    );
    assert_eq!(
        details("open.csv"),
        json!(["open.csv:2: a quotation mark here or above is not closed at the end of its cell", null])
    );
    assert_eq!(folder.extract(&["quotes.tsv"]).column("/id"), json!(["1", "2", "3", "4"]));
    assert!(folder.extract(&["quotes.tsv", "--dry-run"]).out.contains("\n\"Great\" product<"));
    assert!(details("headless.csv")[0].as_str().unwrap().contains("set the text field"));
}

#[test]
fn what_cannot_run_exits_with_2_and_names_the_cause() {
    let folder = Folder::with(&[
        ("broken.json", b"{\"type\": }"),
        ("wrong.jsonl", b"{\"text\": \"a\", \"gold\": {\"urgent\": 1}}"),
        ("kept.jsonl", b"mine"),
    ]);
    let cases = [
        (folder.extract(&["missing.txt"]), "cannot read missing.txt"),
        (folder.extract(&["--text", "a", "--examples", "wrong.jsonl"]), "urgent: expected boolean, got number"),
        (folder.run(&["extract", "-m", "tiny", "-s", r#"{"age": "int"}"#, "--text", "a"]), "a sample record"),
        (folder.extract(&["--text", "a", "-o", "sheet.XLSX"]), "end OUT in .csv"),
        (folder.extract(&["--text", "a", "--examples", "kept.jsonl"]), "kept.jsonl: line 1: it must be JSONL"),
        (folder.extract(&["--text", "a", "--device", "cuda"]), "no cuda device"),
        (folder.extract(&["--text", "a", "--kernel", "mmx"]), "portable"),
        (folder.extract(&["--text", "a", "--batch", "0"]), "--batch"),
        (folder.extract(&["--text", "a", "-o", "kept.jsonl"]), "--overwrite"),
        (folder.extract(&["kept.jsonl", "-o", "./kept.jsonl", "--overwrite"]), "both an input and an output"),
        (folder.run(&["extract", "-m", "tiny", "-s", "broken.json", "--text", "a"]), "line 1, column 10"),
        (
            folder.run(&["extract", "-m", "tiny", "-s", "missing.json", "--text", "a"]),
            "cannot read the schema missing.json",
        ),
        (folder.run(&["extract", "-m", "tiny", "-s", "invoices", "--text", "a"]), "invoices"),
        (folder.run(&["extract", "-m", "gpt-9", "-s", FLAG, "--text", "a"]), "gpt-9"),
        (folder.run(&["extract", "-s", FLAG, "--text", "a"]), "HF_HUB_OFFLINE"),
        (
            folder.run(&["schema", "check", r#"{"allOf": [{"type": "string"}, {"type": "null"}]}"#]),
            "no value can satisfy",
        ),
    ];
    for (run, cause) in cases {
        assert!(run.status == 2 && run.out.is_empty() && run.errors.contains(cause), "{cause}: {}", run.errors);
    }
    assert_eq!(folder.read("kept.jsonl"), "mine");
}

#[test]
fn a_context_without_room_for_a_piece_fails_with_the_length_and_the_limit() {
    let case = crate::common::document_case("longer-than-context");
    let run = Folder::with(&[]).extract(&["--context", "150", "--text", case["text"].as_str().unwrap()]);
    assert_eq!((run.status, run.column("/error/reason")), (1, json!(["bad_input"])));
    assert!(run.out.contains("the prompt has ") && run.out.contains("the context holds 150"), "{}", run.out);
}

#[test]
fn rejected_replies_are_logged_raw_and_a_dry_run_bounds_the_spend() {
    let folder = Folder::with(&[("rules.json", br#"[{"rule": "false", "message": "never"}]"#)]);
    let run =
        folder.extract(&["--text", "Fire!", "--rules", "rules.json", "--rejects", "log.jsonl", "--temperature", "1"]);
    assert_eq!(
        run.column("/error"),
        json!([{"reason": "validation_failed", "kind": "rule", "attempts": 3, "detail": "never"}])
    );
    let log = Run { out: folder.read("log.jsonl"), ..folder.extract(&["--help"]) };
    assert_eq!(
        (log.column("/attempt"), log.column("/errors/0")),
        (json!([1, 2, 3]), json!(["never", "never", "never"]))
    );
    assert!(log.column("/reply")[0].as_str().unwrap().contains("\"urgent\": "));

    let preview = folder.extract(&["--text", "Fire!", "--dry-run"]).out;
    assert!(preview.contains("<|im_start|>user\nFire!<|im_end|>"));
    let worst: u64 = preview.split_whitespace().nth_back(1).unwrap().parse().unwrap();
    assert!(worst > run.column("/usage/prompt_tokens")[0].as_u64().unwrap());
}

#[test]
fn the_model_picks_a_tool() {
    let run = Folder::with(&[]).run(&[
        "extract",
        "-m",
        "tiny",
        "--tool",
        "alarm=urgent bool",
        "--tool",
        "sort=size S|M",
        "--text",
        "Fire!",
    ]);
    let field = if run.column("/tool") == json!(["alarm"]) { "/value/urgent" } else { "/value/size" };
    assert!(run.status == 0 && run.column(field) != json!([null]), "{}", run.out);
}

#[test]
fn results_flow_while_standard_input_stays_open() {
    let folder = Folder::with(&[]);
    for arguments in [&["extract", "-m", "tiny", "-s", FLAG][..], &["validate", "-s", "text, id"]] {
        let mut child = folder
            .command(arguments)
            .args(["--input-format", "jsonl"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        for _ in 0..2 {
            writeln!(child.stdin.as_mut().unwrap(), r#"{{"id": "x", "text": "hello"}}"#).unwrap();
            assert!(lines.next().unwrap().unwrap().contains(r#""ok": true"#));
        }
        assert!(child.wait().unwrap().success());
    }
}

#[test]
fn validate_keeps_order_and_digits() {
    let rows: String = (0..30_000)
        .map(|number| if number % 1000 == 7 { "{\"n\": \"x\"}\n".into() } else { format!("{{\"n\":{number}.50}}\n") })
        .collect();
    let folder = Folder::with(&[
        ("rows.jsonl", rows.as_bytes()),
        ("one.json", b"{\n \"n\": 1.10\n}"),
        ("loose.json", b"{'n': 1}"),
    ]);
    let run = folder.run(&["validate", "-s", "n number", "rows.jsonl", "one.json", "loose.json"]);
    let lines: Vec<_> = run.out.lines().collect();
    assert_eq!((run.status, lines.len(), run.errors.trim()), (1, 30_002, "29971 valid, 31 failed"));
    assert!(
        lines[..30_000]
            .iter()
            .zip(1..)
            .all(|(line, number)| line.starts_with(&format!(r#"{{"id": "rows.jsonl:{number}""#)))
    );
    assert!(lines[29_999].contains(r#""value": {"n":29999.50}"#) && lines[30_000].contains(r#""value": {"n": 1.10}"#));
    assert!(lines[7].contains("n: expected number, got string") && lines[30_001].contains(r#""kind": "syntax""#));
}

#[test]
fn validate_reads_raw_replies() {
    let rows = b"\"Sure: {'n': 1}\"\n{\"id\": \"b\", \"reply\": \"```json\\n{\\\"n\\\": 2,}\\n```\"}\nIt is {\"n\": 3}\n{\"n\": 4\n{\"reply\": null, \"text\": \"{n: 9}\"}";
    let run = Folder::with(&[("rows.jsonl", rows), ("one.txt", b"Here:\n{\"n\": 5}")]).run(&[
        "validate",
        "-s",
        "n int",
        "--replies",
        "rows.jsonl",
        "one.txt",
    ]);
    assert_eq!((run.column("/value/n"), &run.column("/id")[1]), (json!([1, 2, 3, null, null, 5]), &json!("b")));
}

#[test]
fn schema_check_reports_and_tests_instances() {
    let folder = Folder::with(&[("instances.jsonl", b"{\"age\": 3, \"name\": \"a\"}\n{\"name\": 1, \"age\": 3}\n")]);
    assert_eq!(
        folder.run(&["schema", "check", "name, age int", "--accepts", "instances.jsonl"]).out,
        "{\"accepted\": true}\n{\"accepted\": false}\n"
    );
    let report = folder.run(&["schema", "check", "metadata"]).out;
    assert!(
        report.contains("mask       /properties/difficulty/enum")
            && report.contains("validator  /properties/title/maxLength"),
        "{report}"
    );
}

#[test]
#[cfg(not(feature = "cuda"))]
fn a_dry_run_opens_no_device() {
    let run = Folder::with(&[]).extract(&["--text", "a", "--device", "cuda", "--dry-run"]);
    assert_eq!(run.status, 0, "{}", run.errors);
}
