//! A Rust program gets what the command gives.
#![cfg(feature = "model")]

use crate::binary::Folder;
use formwork::batch::{BatchError, Event, Job, TaskSpec};
use formwork::document::{self, Inputs, ReadOptions};
use formwork::testing::ScriptedGenerator;
use formwork::{Model, ModelOptions, WarningKind};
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

#[test]
fn a_warning_has_a_path_and_a_kind_and_a_source_its_region() {
    let replies = ScriptedGenerator::new([r#"{"total": 219.08, "customer": "Nobody Ltd"}"#]);
    let spec = TaskSpec::open("total number, customer", &Default::default()).unwrap();
    let pdf = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/documents/invoice.pdf");
    let mut records = Vec::new();
    let job = Job::new(spec, Model::from_generator("script", replies), Inputs::new([pdf]));
    let summary = job.run(|event| {
        if let Event::Finished { record, .. } = event {
            records.push(record.clone());
        }
        Ok(())
    });
    assert_eq!(summary.unwrap().succeeded, 1);
    assert_eq!(records[0].doubts, [("/customer".to_owned(), vec![WarningKind::NoEvidence])].into());
    let line = json!(records[0]);
    assert_eq!(line["warnings"], json!([r#"customer: "Nobody Ltd" has no evidence in the text"#]));
    assert_eq!(line["doubts"], json!({"/customer": ["no_evidence"]}));
}
