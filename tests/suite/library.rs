//! A Rust program gets what the command gives.
#![cfg(feature = "model")]

use crate::binary::Folder;
use formwork::batch::{BatchError, Event, Job, TaskSpec};
use formwork::document::{self, Inputs, ReadOptions};
use formwork::testing::ScriptedGenerator;
use formwork::{Model, ModelOptions, Record, WarningKind};
use serde_json::{Value, json};

fn samples() -> Folder {
    let folder = Folder::with(&[("in/rows.csv", b"id,text\n1,Ada King\n2,\n")]);
    for name in ["invoice.pdf", "invoice.docx", "receipt.html"] {
        let sample = format!("{}/tests/documents/{name}", env!("CARGO_MANIFEST_DIR"));
        std::fs::copy(sample, folder.path("in").join(name)).unwrap();
    }
    folder
}

#[test]
fn a_folder_is_read_as_the_command_reads_it() {
    let folder = samples();
    let inputs = document::read(&Inputs::new([folder.path("in")]), &ReadOptions::default()).unwrap();
    let texts: Value = inputs.map(|input| input.document.unwrap().text).collect();
    assert_eq!(texts.as_array().unwrap().len(), 5);
    assert_eq!(texts, folder.run(&["read", "in"]).column("/text"));
}

#[test]
fn a_job_that_the_library_began_is_finished_by_the_command() {
    let folder = samples();
    let (input, mut lines) = (folder.path("in"), String::new());
    let model = Model::open("tiny", None, &ModelOptions { disk_cache: None, ..ModelOptions::default() }).unwrap();
    let mut job = Job::new(TaskSpec::open("contact", &Default::default()).unwrap(), model, Inputs::new([&input]));
    (job.outputs.results, job.spec.options.max_reply_tokens) = (Some(folder.path("out.jsonl")), Some(40));
    let stopped = job.run(|event| {
        if let Event::Finished { record, .. } = event {
            lines += &record.line();
        }
        if lines.lines().count() < 2 { Ok(()) } else { Err(std::io::ErrorKind::Interrupted.into()) }
    });
    assert!(matches!(stopped, Err(BatchError::Io(_))));
    assert_eq!(folder.read("out.jsonl"), lines);

    let command = ["extract", "-m", "tiny", "-s", "contact", "--max-tokens", "40", input.to_str().unwrap()];
    let resumed = folder.run(&[&command[..], &["-o", "out.jsonl"]].concat());
    assert!(resumed.errors.contains("done in an earlier run"), "{}", resumed.errors);
    assert_eq!(folder.read("out.jsonl"), folder.run(&command).out);
}

fn extract(file: &std::path::Path, schema: &str, reply: &str) -> Record {
    let model = Model::from_generator("script", ScriptedGenerator::new([reply]));
    let job = Job::new(TaskSpec::open(schema, &Default::default()).unwrap(), model, Inputs::new([file]));
    let mut found = None;
    let summary = job.run(|event| {
        if let Event::Finished { record, .. } = event {
            found = Some(record.clone());
        }
        Ok(())
    });
    assert_eq!(summary.unwrap().succeeded, 1);
    found.unwrap()
}

#[test]
fn a_warning_has_a_path_and_a_kind_and_a_source_its_region() {
    let pdf = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/documents/invoice.pdf");
    let record = extract(pdf.as_ref(), "total number, customer", r#"{"total": 219.08, "customer": "Nobody Ltd"}"#);
    assert_eq!(record.doubts, [("/customer".to_owned(), vec![WarningKind::NoEvidence])].into());
    let line = json!(record);
    assert_eq!(line["warnings"], json!([r#"customer: "Nobody Ltd" has no evidence in the text"#]));
    assert_eq!(line["doubts"], json!({"/customer": ["no_evidence"]}));
    // By `pdftotext -bbox`, the figure ends at 0.342 of the width, and lies from 0.150 to 0.169 of the height.
    let region = record.regions.as_ref().unwrap()["/total"][0];
    let [_, top, right, bottom] = region.bounds;
    assert!(region.page == 1 && (right - 0.342).abs() < 0.005 && top < 0.16 && 0.16 < bottom, "{region:?}");
    assert_eq!(line["regions"]["/total"][0]["box"].as_array().unwrap().len(), 4);
}

#[test]
fn a_source_in_an_attachment_names_it() {
    let mail = "Subject: Order 12572103\nContent-Type: multipart/mixed; boundary=B\n\n--B\nContent-Type: text/plain\n\n\
        See the bill.\n--B\nContent-Type: text/plain\nContent-Disposition: attachment; filename=bill.txt\n\nTotal 84.10\n--B--\n";
    let folder = Folder::with(&[("a.eml", mail.as_bytes())]);
    let record = extract(&folder.path("a.eml"), "order int, total number", r#"{"order": 12572103, "total": 84.10}"#);
    assert_eq!((record.parts, record.regions), ([("/total".to_owned(), "bill.txt".to_owned())].into(), None));
}
