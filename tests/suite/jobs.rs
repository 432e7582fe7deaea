//! A folder as an inbox, and the ways in which a job could lose or leak what is not its to lose.
#![cfg(feature = "model")]

use crate::batches::{assert_refused, job, rows, start_on_pipe};
use crate::binary::{FLAG, Folder};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::fs;

fn inbox() -> Folder {
    Folder::with(&[("in/m.txt", b"Fire!"), ("in/n.txt", b"Calm.")])
}

/// One member of each line, with paths as Unix spells them.
fn column(folder: &Folder, name: &str, member: &str) -> Value {
    let text = folder.read(name).replace(r"\\", "/");
    text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()[member].take()).collect()
}

/// How many texts have gone to the model, in all runs.
fn extractions(folder: &Folder, output: &str) -> usize {
    folder.read(&format!("{output}.state")).lines().filter(|line| line.starts_with(r#"{"document": "#)).count()
}

#[test]
fn the_same_command_does_just_the_new_files_however_the_folder_is_named() {
    let folder = inbox();
    job(&folder, &["in", "-o", "out.jsonl"]);
    let first = folder.read("out.jsonl");
    folder.write("in/a.txt", "Sorts first.");
    assert_eq!(job(&folder, &["./in/", "-o", "out.jsonl"]).1["resumed"], 2);
    assert!(folder.read("out.jsonl").starts_with(&first));
    assert_eq!(column(&folder, "out.jsonl", "id"), json!(["in/m.txt", "in/n.txt", "./in/a.txt"]));

    let second = folder.read("out.jsonl");
    fs::create_dir(folder.path("in/done")).unwrap();
    fs::rename(folder.path("in/m.txt"), folder.path("in/done/renamed.txt")).unwrap();
    fs::remove_file(folder.path("in/n.txt")).unwrap();
    let (run, summary) = job(&folder, &[folder.path("in").to_str().unwrap(), "-o", "out.jsonl"]);
    assert_eq!((run.status, &summary["resumed"], &summary["gone"]), (0, &json!(3), &json!(1)));
    assert_eq!((folder.read("out.jsonl"), extractions(&folder, "out.jsonl")), (second, 3));

    job(&folder, &["in", "-o", "out.jsonl", "--update"]);
    assert_eq!(column(&folder, "out.jsonl", "id"), json!(["in/a.txt", "in/done/renamed.txt"]));
    assert_eq!(extractions(&folder, "out.jsonl"), 3);
}

#[test]
fn a_copy_is_named_as_one_and_a_changed_file_by_its_name() {
    let folder = inbox();
    job(&folder, &["in", "-o", "out.jsonl"]);
    folder.write("in/a.txt", "Calm.");
    job(&folder, &["in", "-o", "out.jsonl"]);
    assert_eq!(column(&folder, "out.jsonl", "warnings"), json!([[], [], ["the file is a copy of in/n.txt"]]));
    assert_eq!(column(&folder, "out.jsonl", "doubts")[2], json!({"": ["duplicate"]}));
    assert_eq!(extractions(&folder, "out.jsonl"), 2);

    folder.write("in/m.txt", "Flood!");
    folder.write("in/z.txt", "New all the same.");
    assert_refused(folder.extract(&["in", "-o", "out.jsonl"]), "m.txt has changed");
    assert_eq!(column(&folder, "out.jsonl", "id")[3], "in/z.txt");
}

#[test]
fn a_file_that_was_half_copied_gets_its_result_in_its_own_row() {
    let folder = Folder::with(&[("in/a.txt", b""), ("in/b.txt", b"Calm.")]);
    assert_eq!(job(&folder, &["in", "-o", "out.jsonl"]).0.status, 1);
    folder.write("in/a.txt", "Whole now.");
    assert_eq!(job(&folder, &["in", "-o", "out.jsonl"]).0.status, 0);
    assert_eq!(folder.read("out.jsonl"), folder.extract(&["in"]).out);
}

#[test]
fn any_run_of_arrivals_moves_and_removals_gives_each_document_one_row() {
    let (mut rng, folder) = (fastrand::Rng::with_seed(5), Folder::with(&[("in/.keep", b"")]));
    let (mut present, mut seen) = (Vec::<(String, String)>::new(), BTreeSet::new());
    for day in 0..12 {
        for change in 0..3 {
            let name = format!("in/{}-{day}-{change}.txt", rng.alphabetic());
            let chosen = (!present.is_empty()).then(|| rng.usize(..present.len()));
            match (rng.u8(..4), chosen) {
                (0, Some(at)) => fs::remove_file(folder.path(&present.remove(at).0)).unwrap(),
                (1, Some(at)) => {
                    fs::rename(folder.path(&present[at].0), folder.path(&name)).unwrap();
                    present[at].0 = name;
                }
                _ => {
                    present.push((name.clone(), format!("Parcel {day} {change}")));
                    folder.write(&name, &present[present.len() - 1].1);
                }
            }
        }
        seen.extend(present.iter().map(|(_, text)| text.clone()));
        job(&folder, &[["in", "./in"][day % 2], "-o", "out.jsonl", "--with-text"]);
        let mut texts: Vec<String> = serde_json::from_value(column(&folder, "out.jsonl", "text")).unwrap();
        texts.sort();
        assert_eq!((texts, extractions(&folder, "out.jsonl")), (Vec::from_iter(seen.clone()), seen.len()));
    }
}

#[test]
fn an_edit_survives_every_run_but_an_overwrite() {
    let edits: [fn(&str) -> String; 3] = [
        |sheet| sheet.replacen("true", "sure", 1),
        |sheet| format!("{sheet}a row of my own\n"),
        |sheet| format!("{sheet}and one without its end"),
    ];
    for (edit, is_stopped) in edits.into_iter().flat_map(|edit| [(edit, false), (edit, true)]) {
        let folder = Folder::with(&[("in.jsonl", rows(4).as_bytes())]);
        let mut child = start_on_pipe(&folder, 2);
        if is_stopped {
            child.kill().unwrap();
        }
        child.wait().unwrap();
        let edited = edit(&folder.read("out.jsonl"));
        folder.write("out.jsonl", &edited);
        for mode in [&[][..], &["--update"], &["--retry-failed"], &["--retry-failed", "--update"]] {
            assert_refused(folder.extract(&[&["in.jsonl", "-o", "out.jsonl"], mode].concat()), "has been edited");
            assert_eq!(folder.read("out.jsonl"), edited);
        }
        fs::rename(folder.path("out.jsonl"), folder.path("mine.jsonl")).unwrap();
        let state = folder.read("out.jsonl.state");
        assert_refused(folder.extract(&["in.jsonl", "-o", "out.jsonl", "--update", "--seed", "3"]), "different model");
        assert_eq!((folder.read("out.jsonl.state"), folder.path("out.jsonl").exists()), (state, false));
        job(&folder, &["in.jsonl", "-o", "out.jsonl", "--update"]);
        assert_eq!(
            (folder.read("out.jsonl"), extractions(&folder, "out.jsonl")),
            (folder.extract(&["in.jsonl"]).out, 4)
        );
    }
}

/// Windows lets no editor save a file that a job has locked.
#[cfg(unix)]
#[test]
fn an_output_that_is_saved_over_while_the_job_runs_stops_it() {
    use std::io::Write;
    for (is_replaced, more_rows) in [(true, 2), (true, 0), (false, 2), (false, 0)] {
        let folder = Folder::with(&[]);
        let mut child = start_on_pipe(&folder, 2);
        let edited = folder.read("out.jsonl").replace("urgent", "edited");
        if is_replaced {
            fs::remove_file(folder.path("out.jsonl")).unwrap();
        }
        folder.write("out.jsonl", &edited);
        let _ = child.stdin.as_mut().unwrap().write_all(&rows(2 + more_rows).as_bytes()[rows(2).len()..]);
        assert_eq!(child.wait().unwrap().code(), Some(2));
        assert!(folder.read("out.jsonl").starts_with(&edited));
    }
}

#[test]
fn an_update_from_an_empty_folder_or_file_is_refused() {
    let folder = inbox();
    job(&folder, &["in", "-o", "out.csv"]);
    let sheet = folder.read("out.csv");
    fs::rename(folder.path("in"), folder.path("away")).unwrap();
    fs::create_dir(folder.path("in")).unwrap();
    folder.write("none.jsonl", "");
    for inputs in [&["in"][..], &["in", "away/m.txt"], &["unmounted", "away/m.txt"], &["none.jsonl"]] {
        assert_refused(folder.extract(&[inputs, &["-o", "out.csv", "--update"]].concat()), "no documents");
        assert_eq!(folder.read("out.csv"), sheet);
    }
}

#[test]
fn no_output_replaces_a_file_that_the_run_reads() {
    let solved = r#"{"text": "a", "gold": {"urgent": true}}"#;
    let files: [(&str, &[u8]); 5] = [
        ("in/m.txt", b"Fire!"),
        ("solved.jsonl", solved.as_bytes()),
        ("rules.json", br#"["true"]"#),
        ("schema.json", br#"{"$ref": "part.json"}"#),
        ("part.json", br#"{"type": "object", "properties": {"urgent": {"type": "boolean"}}}"#),
    ];
    let folder = Folder::with(&files);
    fs::hard_link(folder.path("in/m.txt"), folder.path("link")).unwrap();
    let command = "extract -m tiny -s schema.json --examples solved.jsonl --rules rules.json in --overwrite";
    for output in files.map(|(name, _)| name).into_iter().chain(["link"]) {
        for option in ["-o", "--rejects"] {
            let arguments: Vec<_> = command.split(' ').chain([option, output]).collect();
            assert_refused(folder.run(&arguments), "both an input and an output");
        }
    }
    assert_refused(folder.run(&["validate", "-s", FLAG, "in/m.txt", "-o", "link", "--overwrite"]), "both an input");
    assert!(files.iter().all(|(name, bytes)| folder.read(name).as_bytes() == *bytes));
}

#[test]
fn what_other_jobs_left_in_a_folder_is_no_document() {
    let folder = inbox();
    let left = "-o in/old.csv --review in/old.html --summary in/old.json --rejects in/old.log --max-tokens 1 in";
    assert_eq!(folder.extract(&left.split(' ').collect::<Vec<_>>()).status, 1);
    job(&folder, &["in", "-o", "in/older.jsonl"]);
    assert_eq!(job(&folder, &["in", "-o", "out.jsonl"]).1["documents"], 2);
}

#[test]
fn a_document_that_is_too_long_is_kept_nowhere() {
    let folder = Folder::with(&[("in/a.txt", "word ".repeat(300_000).as_bytes())]);
    job(&folder, &["in", "-o", "out.jsonl", "--review", "page.html", "--with-text", "--max-document-mb", "1"]);
    assert!(folder.read("out.jsonl").contains("1500000 bytes"));
    assert!(["out.jsonl", "out.jsonl.state", "page.html"].iter().all(|name| folder.read(name).len() < 50_000));
}

#[test]
fn results_of_another_version_are_kept_and_counted() {
    let folder = inbox();
    assert_eq!(job(&folder, &["in", "-o", "out.jsonl"]).1["from_other_versions"], 0);
    let version = format!("\"{}+", env!("CARGO_PKG_VERSION"));
    folder.write("out.jsonl.state", folder.read("out.jsonl.state").replace(&version, &version.replace('+', "-")));
    folder.write("in/a.txt", "New.");
    let (run, summary) = job(&folder, &["in", "-o", "out.jsonl"]);
    assert_eq!((&summary["resumed"], &summary["from_other_versions"]), (&json!(2), &json!(2)));
    assert!(run.errors.contains("another version"));
}

#[test]
fn an_update_that_is_cut_at_any_point_goes_on_to_the_same_bytes() {
    let folder = inbox();
    job(&folder, &["in", "-o", "out.csv"]);
    let (old_sheet, old_state) = (folder.read("out.csv"), folder.read("out.csv.state"));
    folder.write("in/a.txt", "Sorts first.");
    let update = ["in", "-o", "out.csv", "--update", "--with-text"];
    job(&folder, &update);
    let (sheet, state) = (folder.read("out.csv"), folder.read("out.csv.state"));
    let ends =
        state.match_indices('\n').map(|(at, _)| at + 1).filter(|end| (old_state.len()..state.len()).contains(end));
    for end in ends {
        let is_rewriting = state[old_state.len()..end].contains(r#""rewrite": true"#);
        let sheets = [&old_sheet[..], "", &sheet[..sheet.len() / 2], &sheet];
        for left in &sheets[..if is_rewriting { 4 } else { 1 }] {
            folder.write("out.csv.state", &state[..end + 5]);
            folder.write("out.csv", left);
            job(&folder, &update);
            assert_eq!(folder.read("out.csv"), sheet);
        }
    }
}

#[test]
fn no_separator_lays_a_formula_bare() {
    let notes = ["Ada;=1+1;", "a\t@SUM(A1)", "a\n+cmd", "b; \"=2", "-5\n*A1"];
    let lines: String = notes.iter().map(|note| format!("{}\n", json!({"text": "a", "note": note}))).collect();
    let folder = Folder::with(&[("in.jsonl", (lines + r#"{"text": "a", "note": "-5\n-3.50"}"#).as_bytes())]);
    job(&folder, &["in.jsonl", "--carry", "note", "-o", "out.csv"]);
    let sheet = folder.read("out.csv");
    let (dangerous, numbers) = sheet.split_once("in.jsonl:6").unwrap();
    for separator in [b',', b';', b'\t'] {
        let reader = csv::ReaderBuilder::new().delimiter(separator).flexible(true).from_reader(dangerous.as_bytes());
        for row in reader.into_records().map(Result::unwrap) {
            assert!(!row.iter().any(|cell| cell.trim_start().starts_with(['=', '+', '-', '@'])), "{row:?}");
        }
    }
    assert!(numbers.contains("\"-5\n-3.50\""));
}

#[test]
fn a_dry_run_shows_terminal_escapes_as_text() {
    let run = Folder::with(&[]).extract(&["--dry-run", "--text", "a\u{1b}[2J b\u{9b}31m"]);
    assert!(run.out.contains(r"a\u001b[2J b\u009b31m"), "{}", run.out);
}

#[cfg(unix)]
#[test]
fn no_file_of_a_job_is_more_open_than_its_output() {
    use std::os::unix::fs::PermissionsExt;
    let folder = inbox();
    let mode = |name| folder.path(name).metadata().unwrap().permissions().mode() & 0o777;
    let set_mode = |name, mode| fs::set_permissions(folder.path(name), PermissionsExt::from_mode(mode)).unwrap();
    let arguments = ["in", "-o", "out.csv", "--review", "page.html", "--rejects", "log"];
    job(&folder, &arguments);
    assert_eq!([mode("out.csv.state"), mode("log")], [0o600; 2]);
    for (name, mode) in [("out.csv", 0o600), ("out.csv.state", 0o644), ("page.html", 0o644)] {
        set_mode(name, mode);
    }
    job(&folder, &arguments);
    assert_eq!(["out.csv.state", "page.html", "summary.json"].map(mode), [0o600; 3]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_standard_error_is_status_2_and_names_that_are_not_utf_8_stay_apart() {
    use std::os::unix::ffi::OsStrExt;
    let folder = inbox();
    for arguments in
        [&["extract", "-m", "tiny", "-s", FLAG, "in"][..], &["validate", "-s", FLAG, "in"], &["read", "absent"]]
    {
        let full = fs::File::options().write(true).open("/dev/full").unwrap();
        assert_eq!(folder.command(arguments).stderr(full).output().unwrap().status.code(), Some(2));
    }
    for (name, text) in [(b"caf\xe9.txt", "One."), (b"caf\xe8.txt", "Two.")] {
        fs::write(folder.path("in").join(std::ffi::OsStr::from_bytes(name)), text).unwrap();
    }
    assert_eq!(
        folder.extract(&["in"]).column("/id"),
        json!([r"in/caf\xe8.txt", r"in/caf\xe9.txt", "in/m.txt", "in/n.txt"])
    );
    job(&folder, &["in", "-o", "out.jsonl"]);
    assert_eq!(job(&folder, &["in", "-o", "out.jsonl"]).1["resumed"], 4);
}
