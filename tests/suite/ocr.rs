//! OCR, and the process in which files are parsed.
//!
//! The ignored tests need the models: `FORMWORK_OCR=FOLDER cargo test --release --test suite ocr:: -- --ignored`.
#![cfg(feature = "model")]

use crate::binary::Folder;
use crate::mock_hub::Hub;
use formwork::document::{DOUBTFUL_CONFIDENCE, Document, Inputs, ReadOptions, read};
use image::DynamicImage;
use serde_json::{Value, json};
use std::io::{Cursor, Write};
use std::path::PathBuf;

const RECEIPT: &str = "Müller & Söhne, Köln Item Quantity Amount Copy paper 12 54.00 Returned toner 3 -87.60 \
                       Desk lamp 7 219.08";
const DETECTOR: &str = "PP-OCRv6_small_det_onnx/inference.onnx";
const RECOGNISER: &str = "PP-OCRv6_small_rec_onnx/inference.onnx";
const ALPHABET: &str = "PP-OCRv6_small_rec_onnx/inference.yml";

fn sample(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/documents/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn picture(name: &str) -> Vec<u8> {
    sample(&format!("pictures/{name}"))
}

fn receipt() -> DynamicImage {
    image::load_from_memory(&picture("receipt.png")).unwrap()
}

fn png(picture: &DynamicImage) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    picture.write_to(&mut bytes, image::ImageFormat::Png).unwrap();
    bytes.into_inner()
}

fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        zip.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn models() -> PathBuf {
    std::fs::canonicalize(std::env::var("FORMWORK_OCR").expect("FORMWORK_OCR names RapidOCR's models")).unwrap()
}

/// Through the library, whose parsers run on a thread.
fn read_with(threads: usize, bytes: &[u8]) -> Document {
    let folder = Folder::with(&[("file", bytes)]);
    let options = ReadOptions { ocr: Some(models()), threads, ..ReadOptions::default() };
    read(&Inputs::new([folder.path("file")]), &options).unwrap().next().unwrap().document.unwrap()
}

fn scan(bytes: &[u8]) -> Document {
    read_with(2, bytes)
}

fn words(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn span(document: &Document, text: &str) -> std::ops::Range<usize> {
    let start = document.text.find(text).unwrap_or_else(|| panic!("no {text} in {:?}", document.text));
    start..start + text.len()
}

/// `expected` is the box around the ink of the word, as shares of the page.
fn assert_box(document: &Document, word: &str, expected: [f32; 4]) {
    let found = document.regions(span(document, word))[0].bounds;
    let margin = (expected[2] - expected[0]).min(expected[3] - expected[1]) * 0.7;
    assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < margin), "{found:?} is not {expected:?}");
}

/// Runs `formwork read` on files in a folder, against a hub.
fn read_from(hub: &Hub, files: &[(&str, &[u8])], flags: &[&str]) -> (Vec<Value>, String) {
    let folder = Folder::with(files);
    let mut command = hub.command(&[&["read", "."], flags].concat());
    let output = command.current_dir(folder.path("")).output().unwrap();
    let lines = output.stdout.split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
    (lines.map(|line| serde_json::from_slice(line).unwrap()).collect(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn the_models_are_fetched_only_when_needed_and_once_and_the_wait_is_not_timed() {
    let hub = Hub::new();
    let (results, _) = read_from(&hub, &[("a.pdf", &sample("invoice.pdf"))], &[]);
    assert_eq!((&results[0]["ok"], hub.take_requests().len()), (&json!(true), 0));

    let photos = [("a.png", &picture("receipt.png")[..]), ("b.pdf", &picture("scan.pdf"))];
    let (results, _) = read_from(&hub, &photos, &[]);
    assert_eq!((results.len(), hub.take_requests().len()), (2, 1));
    for result in results {
        let cause = result["error"]["detail"].as_str().unwrap();
        assert!(cause.contains("could not be downloaded") && cause.contains("the OCR folder"), "{cause}");
    }

    let hub = Hub::new();
    for file in [DETECTOR, RECOGNISER, ALPHABET] {
        hub.serve(file, "no model");
    }
    hub.state.lock().unwrap().refusals.push_back("429 Busy\r\nretry-after: 4");
    let (results, _) = read_from(&hub, &photos[..1], &["--read-timeout", "3"]);
    assert!(results[0]["error"]["detail"].as_str().unwrap().contains("cannot load"), "{results:?}");
}

#[test]
fn a_wrong_folder_says_what_it_lacks() {
    let folder = Folder::with(&[
        ("a.png", &picture("receipt.png")),
        ("half/v6_det.onnx", b""),
        ("half/correct.onnx", b""),
        ("twice/det.onnx", b""),
        ("twice/rec.onnx", b""),
        ("twice/korean_rec/inference.onnx", b""),
    ]);
    for (name, cause) in [("none", "does not exist"), ("half", "no recogniser"), ("twice", "more than one recogniser")]
    {
        let run = folder.run(&["read", "a.png", "--ocr", name]);
        assert!(run.status == 1 && run.out.contains(cause), "{}", run.out);
    }
}

#[test]
fn a_member_that_hangs_costs_only_itself_in_a_process_and_on_a_thread() {
    let slow = "<div>".repeat(1_000_000);
    let members = [("a.html", &b"<p>One"[..]), ("b.html", slow.as_bytes()), ("c.html", b"<p>Three")];
    let folder = Folder::with(&[("in/a.zip", &zip(&members)), ("in/b.html", b"<p>Four")]);
    let run = folder.run(&["read", "in", "--read-timeout", "2"]);
    assert_eq!(run.column("/text"), json!(["One", null, "Three", "Four"]));
    assert!(run.column("/error/detail")[1].as_str().unwrap().contains("b.html: it took longer"), "{}", run.out);

    let options = ReadOptions { timeout: std::time::Duration::from_secs(2), ..ReadOptions::default() };
    let inputs = read(&Inputs::new([folder.path("in")]), &options).unwrap();
    assert_eq!(
        inputs.map(|input| json!(input.document.ok().map(|it| it.text))).collect::<Value>(),
        run.column("/text")
    );
}

#[test]
#[cfg(target_os = "linux")]
fn one_process_parses_every_file_and_ends_with_its_parent() {
    use std::io::BufRead;
    let slow = "<div>".repeat(1_000_000);
    let folder = Folder::with(&[("a.html", b"<p>One"), ("b.html", b"<p>Two"), ("c.html", slow.as_bytes())]);
    let mut parent = folder.command(&["read", "."]).stdout(std::process::Stdio::piped()).spawn().unwrap();
    let mut lines = std::io::BufReader::new(parent.stdout.take().unwrap()).lines();
    let mut children = || {
        lines.next().unwrap().unwrap();
        let state = |entry: std::fs::DirEntry| std::fs::read_to_string(entry.path().join("status")).ok();
        let states = std::fs::read_dir("/proc").unwrap().flatten().filter_map(state);
        let ours = states.filter(|state| state.contains(&format!("\nPPid:\t{}\n", parent.id())));
        ours.filter_map(|state| Some(state.split_once("\nPid:\t")?.1.lines().next()?.to_owned())).collect::<Vec<_>>()
    };
    let (first, second) = (children(), children());
    parent.kill().and_then(|()| parent.wait()).unwrap();
    assert_eq!((first.len(), &first), (1, &second));
    let has_ended = |_| {
        std::thread::sleep(std::time::Duration::from_millis(50));
        std::fs::read_to_string(format!("/proc/{}/status", first[0])).map_or(true, |state| state.contains("zombie"))
    };
    assert!((0..200).any(has_ended));
}

#[test]
#[ignore = "needs the OCR models"]
fn each_kind_of_picture_is_read_with_its_table() {
    for name in ["receipt.png", "receipt.webp", "exif.jpg", "skewed.jpg"] {
        let document = scan(&picture(name));
        assert_eq!((&*words(&document.text), &document.warnings[..]), (RECEIPT, &[][..]), "{name}");
        assert!(document.text.contains("\nReturned toner\t3\t-87.60\n"), "{name}: {:?}", document.text);
        assert!(document.confidence(span(&document, "219.08")).unwrap() >= DOUBTFUL_CONFIDENCE, "{name}");
    }
    for name in ["pages.tif", "scan.pdf"] {
        let document = scan(&picture(name));
        assert_eq!(words(&document.text), format!("{RECEIPT} Pay within thirty days"), "{name}");
        assert_eq!(document.regions(span(&document, "thirty"))[0].page, 2);
    }
}

#[test]
#[ignore = "needs the OCR models"]
fn a_turned_page_reads_the_same_and_its_boxes_turn_with_it() {
    let (mut page, mut ink) = (receipt(), [471.0 / 600.0, 194.0 / 250.0, 546.0 / 600.0, 211.0 / 250.0]);
    assert_box(&scan(&picture("exif.jpg")), "219.08", ink);
    for _ in 0..3 {
        (page, ink) = (page.rotate90(), [1.0 - ink[3], ink[0], 1.0 - ink[1], ink[2]]);
        let document = scan(&png(&page));
        assert_eq!(words(&document.text), RECEIPT);
        assert_box(&document, "219.08", ink);
    }
}

#[test]
#[ignore = "needs the OCR models"]
fn a_column_of_quantities_is_not_one_figure() {
    let text = words(&scan(&picture("column.png")).text);
    assert!(text.contains("paper 1 14.50 Toner 2 24.50") && text.ends_with("Pencils 4 64.50"), "{text}");
}

#[test]
#[ignore = "needs the OCR models"]
fn small_text_on_a_large_photo_is_found() {
    let mut table = image::GrayImage::from_pixel(4000, 3000, [255].into());
    image::imageops::replace(&mut table, &receipt().into_luma8(), 3000, 400);
    assert_eq!(words(&scan(&png(&table.into())).text), RECEIPT);
}

#[test]
#[ignore = "needs the OCR models"]
fn what_cannot_be_read_is_never_confident() {
    let document = scan(&picture("cyrillic.png"));
    assert!(document.warnings[0].message.contains("a script that the recogniser lacks"), "{document:?}");
    for word in document.words.iter().filter(|word| word.confidence.unwrap() >= DOUBTFUL_CONFIDENCE) {
        assert_eq!(&document.text[word.span.clone()], "3450.00");
    }
}

#[test]
#[ignore = "needs the OCR models"]
fn threads_and_the_sandbox_change_nothing() {
    let photo = picture("skewed.jpg");
    let alone = read_with(1, &photo);
    assert_eq!(alone, read_with(5, &photo));
    let folder = Folder::with(&[("a.zip", &zip(&[("a.jpg", &photo)]))]);
    let run = folder.run(&["read", "a.zip", "--ocr", models().to_str().unwrap()]);
    assert_eq!(run.column("/text"), json!([alone.text]));
}

#[test]
#[ignore = "needs the OCR models"]
fn baidus_files_are_downloaded_and_then_read_offline_or_from_a_folder() {
    let model = |name| std::fs::read(models().join(name)).unwrap();
    // Baidu's recogniser has no alphabet in its metadata, so this one's is moved to a file.
    let mut recogniser = model("PP-OCRv6_rec_small.onnx");
    let characters = rten::Model::load(recogniser.clone()).unwrap().metadata().get("character").unwrap().to_owned();
    let key = memchr::memmem::rfind(&recogniser, b"character").unwrap();
    recogniser[key] = b'_';
    let items: Vec<_> = characters.lines().map(|each| format!("  - '{}'\n", each.replace('\'', "''"))).collect();
    let alphabet = format!("PostProcess:\n  name: CTCLabelDecode\n  character_dict:\n{}", items.concat());
    let files =
        [(DETECTOR, &model("PP-OCRv6_det_small.onnx")[..]), (RECOGNISER, &recogniser), (ALPHABET, alphabet.as_bytes())];

    let (hub, photo) = (Hub::new(), picture("receipt.png"));
    for (name, bytes) in files {
        hub.serve(name, bytes);
    }
    let run = |flags: &[&str]| {
        let (results, errors) = read_from(&hub, &[("a.png", &photo)], flags);
        assert_eq!(words(results[0]["text"].as_str().unwrap_or_default()), RECEIPT, "{results:?}");
        (errors.contains("Downloading"), !hub.take_requests().is_empty())
    };
    assert_eq!(run(&["--ocr", Folder::with(&files).path("").to_str().unwrap()]), (false, false));
    assert_eq!(run(&[]), (true, true));
    assert_eq!(run(&[]), (false, false));
}
