//! Batch jobs through the binary: users' files in, nothing lost, and results that can be checked.
#![cfg(feature = "model")]

use crate::binary::{FLAG, Folder, Run};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};

const TINY: [&str; 5] = ["extract", "-m", "tiny", "-s", FLAG];

fn sample(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/documents/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

pub fn rows(count: usize) -> String {
    (0..count).map(|number| format!("{}\n", json!({"id": number / 2, "text": format!("Parcel {number}")}))).collect()
}

/// The text of a file, and the warnings about it.
fn read(name: &str, bytes: &[u8]) -> (Value, Value) {
    let run = Folder::with(&[(name, bytes)]).extract(&[name, "--with-text"]);
    assert_eq!(run.status, 0, "{name}: {}", run.out);
    (run.column("/text")[0].take(), run.column("/warnings")[0].take())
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
fn each_format_gives_its_text_with_rows_whole_and_names_what_it_left() {
    let (text, warnings) = read("a.PDF", &sample("pages.pdf"));
    assert_eq!(
        text,
        "Copy paper\t4\t87.60\nEnvelopes\t10\t32.50\nAda Byron\n\nRecognised text\n\nSideways\trow\nbelow"
    );
    assert_eq!(warnings, json!(["page 2 has no text, and was not read: a scan needs OCR first"]));

    let text = read("a.htm", &sample("receipt.html")).0;
    assert_eq!(text, "Receipt\nCafé Müller\nCopy paper A4 box\t4\t87.60\nEnvelopes\t\t32.50\nThank you\na  b\nc");

    let (text, warnings) = read("a.eml", &sample("order.eml"));
    assert_eq!(
        text,
        "From: Zoë Müller <zoe@example.org>\nTo: orders@example.com, Ada <ada@example.com>\n\
        Date: Wed, 17 Jun 2026 09:30:00 +0200\nSubject: Order № 5083\n\nPlease send:\nCopy paper\t€87.60"
    );
    let returns = String::from_utf8(sample("order.eml")).unwrap().replace('\n', "\r");
    assert_eq!(read("a.eml", returns.as_bytes()).0, text);
    assert_eq!(warnings, json!(["the attachment \"terms.pdf\" was not read"]));

    for (name, file) in [("a.docx", "invoice.docx"), ("no-ending", "invoice.pdf")] {
        let text = read(name, &sample(file)).0.as_str().unwrap().to_owned();
        let parts =
            ["Northgate", "Müller & Söhne, office files", "\t4\t87.60\n", "€219.08", "30 days", "VAT DE", "Boxed"];
        assert!(parts.iter().all(|part| text.contains(part)), "{text}");
        assert!(name != "a.docx" || !text.contains("DELETED"));
    }
}

#[test]
fn a_file_that_cannot_be_read_is_one_line_and_the_batch_goes_on() {
    let cut = |name| sample(name)[..600].to_vec();
    let folder = Folder::with(&[
        ("in/a.pdf", &sample("scan.pdf")),
        ("in/b.pdf", &cut("invoice.pdf")),
        ("in/c.docx", &cut("invoice.docx")),
        ("in/d.eml", b"No header here."),
        ("in/e.jpg", b"\xff\xd8\xff\xe0\x10JFIF"),
        ("in/f.html", "<div>".repeat(1_000_000).as_bytes()),
        ("in/g.txt", b"Fine."),
    ]);
    let run = folder.extract(&["in", "--read-timeout", "2"]);
    let causes = ["a scan needs OCR", "b.pdf", "c.docx", "e-mail", "binary data", "read timeout"];
    for (line, cause) in run.out.lines().zip(causes) {
        assert!(line.contains("bad_input") && line.contains(cause), "{line}");
    }
    assert_eq!((run.status, run.column("/ok")), (1, json!([false, false, false, false, false, false, true])));
}

#[test]
fn files_as_people_save_them_read_like_clean_ones() {
    let files = [
        ("a.txt", "Zoë’s\n€5"),
        ("a.jsonl", "{\"id\": 1, \"text\": \"Zoë’s\\n€5\"}\n"),
        ("b.jsonl", "[\n  {\n    \"Text\": \"Zoë’s\\n€5\"\n  }\n]\n"),
        ("a.csv", "Parcels, north, 2026\n\nID,TEXT\n1,\"Zoë’s\n€5\"\n,\nID,TEXT\n"),
        ("b.csv", "sep=;\ntext;id\n\"Zoë’s\n€5\";1\n"),
        ("c.csv", "text, id\n\"Zoë’s\n€5\", 1\n"),
        ("a.html", "<p>Zoë’s<p>€5"),
    ];
    let savings: [fn(&str) -> Vec<u8>; 5] = [
        |text| format!("\u{feff}{text}").into(),
        |text| text.replace('\n', "\r\n").into(),
        |text| text.replace('\n', "\r").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
        |text| text.replace('’', "\u{92}").replace('€', "\u{80}").chars().map(|character| character as u8).collect(),
    ];
    let folder = Folder::with(&[]);
    for (name, text) in files {
        savings.iter().enumerate().for_each(|(way, save)| folder.write(&format!("{way}{name}"), save(text)));
    }
    assert_eq!(folder.extract(&[".", "--with-text"]).column("/text"), json!(vec!["Zoë’s\n€5"; 35]));
}

#[test]
fn an_ambiguous_table_names_the_option_that_settles_it() {
    let folder = Folder::with(&[("one.csv", b"text\nred, green\n"), ("two.csv", b"Text,TEXT\na,b\n")]);
    assert!(folder.extract(&["one.csv"]).out.contains("set the separator"));
    assert_eq!(folder.extract(&["one.csv", "--separator", ";", "--with-text"]).column("/text"), json!(["red, green"]));
    folder.write("typed.csv", "id, text\n1, red\n2, \"green\"\n");
    assert_eq!(folder.extract(&["typed.csv", "--with-text"]).column("/text"), json!(["red", null]));
    assert!(folder.extract(&["two.csv"]).out.contains("several columns"));
    assert_eq!(folder.extract(&["two.csv", "--text-field", "TEXT", "--with-text"]).column("/text"), json!(["b"]));
    assert!(folder.extract(&["one.csv", "--carry", "price"]).out.contains("no column is headed \\\"price"));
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

#[test]
fn neither_part_of_a_mail_hides_the_other() {
    let stub = "Please view this mail in an HTML client.";
    let (offer, invoice) = ("We thank you for your order of ropes and tents.", "Total 980 EUR");
    let cases = [
        (stub, offer, format!("{offer}\n\n{stub}")),
        (stub, invoice, format!("{stub}\n\n{invoice}")),
        (offer, offer, offer.to_owned()),
        (&format!("We thank you for your order\n{invoice}"), offer, format!("{offer}\n\n{invoice}")),
    ];
    for (plain, rich, body) in cases {
        let mail = format!(
            "Subject: s\nContent-Type: multipart/alternative; boundary=B\n\n--B\nContent-Type: text/plain\n\n{plain}\n\
            --B\nContent-Type: text/html\n\n<p>{rich}</p>\n--B--\n"
        );
        assert_eq!(read("a.eml", mail.as_bytes()).0, format!("Subject: s\n\n{body}"));
    }
}

#[test]
fn damaged_text_and_other_code_pages_are_refused_and_not_garbled() {
    let cut = &"Zoë paid 5 €".as_bytes()[..14];
    let folder = Folder::with(&[
        ("in/a", cut),
        ("in/b", b"\xd1\xf7\xe5\xf2 17"),
        ("in/c", b"\x84Fu\xdf\x93, Gr\xf6\xdfe"),
        ("in/~$d.docx", b""),
        ("in/Thumbs.db", b"\0"),
    ]);
    let run = folder.extract(&["in", "--with-text"]);
    assert_eq!(run.column("/error/reason"), json!(["bad_input", "bad_input", null]));
    assert!(run.out.contains("save it as UTF-8") && run.out.contains("„Fuß“, Größe"), "{}", run.out);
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

#[test]
fn a_page_keeps_numbers_apart_and_shows_what_is_chosen() {
    let page = "<p>$19<sup>99</sup>, 10<sup>6</sup>, 1<sup>st</sup><p><del>100</del><ins>80</ins><p><s>100</s>80\
        <p><input type=radio value=yes><input type=RADIO value=no checked><input type=checkbox checked>Paid\
        <p><select><option>A<option selected>B</select><select><option>C<option>D</select>";
    assert_eq!(
        read("a.html", page.as_bytes()).0,
        "$19.99, 10^6, 1st\n80\n[struck out: 100] 80\n[ ] yes [x] no [x] Paid\nB C"
    );
}

#[test]
fn no_row_is_cut_short_or_lost_unnoticed() {
    let cases = [
        ("a.csv", "id,text,note\n1,Total is 1,250 euros,\n2,fine,,\n", json!([null, "fine"]), "more cells"),
        ("b.csv", "Text\nid;text\n1;hello\n", json!(["hello"]), ""),
        ("c.csv", "Text\n\nJune\nid,text\n1,hello\n", json!(["hello"]), ""),
        ("a.tsv", "id\ttext\n1\t\"Great, he said\n2\tsecond\n3\t15\"\n", json!([null, null, null]), "quotation"),
        ("b.tsv", "id\ttext\n1\t\"two\nlines\"\n", json!(["two\nlines"]), ""),
        ("a.jsonl", "[{\"text\": \"a\"},\n", json!(["a", null]), "cut off"),
        ("b.jsonl", "[{\"text\": \"a\"}", json!(["a", null]), "cut off"),
    ];
    for (name, file, texts, cause) in cases {
        let run = Folder::with(&[(name, file.as_bytes())]).extract(&[name, "--with-text"]);
        assert!(run.column("/text") == texts && run.out.contains(cause), "{name}: {}", run.out);
    }
}
