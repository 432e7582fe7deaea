//! Each kind of file gives the text that it shows, or says why it cannot.
#![cfg(feature = "model")]

use crate::binary::{Folder, Run};
use formwork::document::{Document, Inputs};
use serde_json::{Value, json};
use std::io::{Cursor, Write};

fn sample(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/documents/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn run(name: &str, bytes: &[u8], options: &[&str]) -> Run {
    Folder::with(&[(name, bytes)]).run(&[&["read", name], options].concat())
}

/// The text of a file, and the warnings about it.
fn read(name: &str, bytes: &[u8]) -> (Value, Value) {
    let run = run(name, bytes, &[]);
    assert_eq!(run.status, 0, "{name}: {}", run.out);
    (run.column("/text")[0].take(), run.column("/warnings")[0].take())
}

fn document(name: &str, bytes: &[u8]) -> Document {
    let folder = Folder::with(&[(name, bytes)]);
    let inputs = formwork::document::read(&Inputs::new([folder.path(name)]), &crate::binary::without_ocr()).unwrap();
    let [input] = &inputs.collect::<Vec<_>>()[..] else { panic!("{name} is not one document") };
    input.document.clone().unwrap()
}

/// The number of header rows and the cells of a document's last table.
fn last_table(document: &Document) -> (usize, Vec<Vec<&str>>) {
    let table = document.tables.last().unwrap();
    (
        table.header_rows,
        table.rows.iter().map(|row| row.iter().map(|cell| &document.text[cell.clone()]).collect()).collect(),
    )
}

fn part_names(document: &Document) -> Vec<&str> {
    document.parts.iter().map(|part| &*part.name).collect()
}

fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// A mail whose attachments are each given by their headers and their raw bytes.
fn mail(subject: &str, attachments: &[(&str, &[u8])]) -> Vec<u8> {
    let boundary = format!("=={subject}==");
    let mut mail =
        format!("Subject: {subject}\nContent-Type: multipart/mixed; boundary=\"{boundary}\"\n\n").into_bytes();
    mail.extend(format!("--{boundary}\n\nSee below.").bytes());
    for (headers, bytes) in attachments {
        mail.extend(format!("\n--{boundary}\n{headers}\n\n").bytes().chain(bytes.iter().copied()));
    }
    mail.extend(format!("\n--{boundary}--\n").bytes());
    mail
}

fn file_named(name: &str) -> String {
    format!("Content-Type: application/octet-stream\nContent-Disposition: attachment; filename={name}")
}

#[test]
fn each_format_gives_its_text_with_rows_whole_and_names_what_it_left() {
    let (text, warnings) = read("a.PDF", &sample("pages.pdf"));
    assert_eq!(
        text,
        "Copy paper\t4\t87.60\nEnvelopes\t10\t32.50\nAda Byron\n\nRecognised text\n\nSideways\trow\nbelow"
    );
    assert!(
        warnings[0].as_str().unwrap().starts_with("page 2 has no text, and was not read: the OCR models could not")
    );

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
    assert!(warnings[0].as_str().unwrap().starts_with("the attachment \"terms.pdf\" was not read: "));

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
    let causes = ["the OCR models could not", "b.pdf", "c.docx", "e-mail", "e.jpg", "read timeout"];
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
fn damaged_utf8_is_refused_and_older_encodings_are_not_garbled() {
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

#[test]
fn no_reader_invents_or_drops() {
    for line in String::from_utf8(sample("formats/cases/cases.jsonl")).unwrap().lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let name = case["file"].as_str().unwrap();
        let text = document(name, &sample(&format!("formats/cases/{name}"))).text;
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let found = |list: &str| {
            case[list].as_array().unwrap().iter().map(|part| text.contains(part.as_str().unwrap())).collect::<Vec<_>>()
        };
        assert!(!found("holds").contains(&false) && !found("lacks").contains(&true), "{name}: {text}");
    }
}

#[test]
fn a_letter_reads_alike_however_libreoffice_saved_it() {
    let expected = "Kiln & Söhne\nTo Michał Żółć, Москва, 東京\nThe fee is EUR 250^1 a year.\n\
        Rent is [struck out: 1,800] 1,650 for 10^2 lots of 50 μg.\nWrite to Ivy today. <ivy@kiln.example>\n\
        7. Payment\n7.a) Monthly\n7.b) In advance\nYear\tItem\tDebit\tCredit\n2025\tOak shelf, oiled\t41.00\n\
        2025\tRefund\t\t9.50\nTotal\t\t41.00\t9.50\n8. Notice\nArea A=3r^2\n1 Tax is extra.\nVAT PL 5512";
    for ending in ["fodt", "odt", "docx", "rtf", "doc"] {
        // With no ending, its content must tell its kind.
        let letter = document("letter", &sample(&format!("formats/letter.{ending}")));
        let (header_rows, rows) = last_table(&letter);
        assert_eq!((header_rows, &rows[2][..]), (1, &["2025", "Refund", "", "9.50"][..]), "{ending}");
        if ending == "doc" {
            assert!(letter.text.contains("[struck out: 1,800] 1,650 for 10^2 lots of 50 "), "{}", letter.text);
            assert!(letter.text.contains("\nPayment") && letter.warnings[0].message.contains("automatic numbers"));
        } else {
            assert_eq!((&*letter.text.replace("^(2)", "^2"), letter.warnings.len()), (expected, 0), "{ending}");
        }
    }
}

#[test]
fn slides_leave_out_what_is_hidden() {
    for ending in ["odp", "pptx"] {
        let text = document("slides", &sample(&format!("formats/slides.{ending}"))).text;
        assert_eq!(text, "Now [struck out: 80] 65 a month\n\nPlan\tSeats\nBasic\t12", "{ending}");
    }
}

#[test]
fn a_sheet_without_a_text_column_is_one_document_with_its_numbers_as_shown() {
    for ending in ["xlsx", "xls", "ods"] {
        let book = document("book", &sample(&format!("formats/book.{ending}")));
        assert_eq!(
            book.text,
            "Statement, Café Müller\nAccount\t00417\nWorked\t37:30\nDate\tNote\tRate\tAmount\n\
            2026-03-04\tRent\t\t-1,250.50 €\n2026-03-05\tFee\t19%\t1.01 €\n\tSum\t0.3",
            "{ending}"
        );
        assert_eq!((last_table(&book).0, last_table(&book).1.len()), (1, 4));
    }
}

#[test]
fn a_sheet_with_a_text_column_gives_the_rows_that_its_csv_file_does() {
    for ending in ["csv", "xlsx", "xls", "ods"] {
        let (name, bytes) = (format!("t.{ending}"), sample(&format!("formats/tickets.{ending}")));
        let rows = run(&name, &bytes, &[]);
        let second = format!("{name}:{}", if ending == "csv" { 6 } else { 5 });
        assert_eq!(
            (rows.column("/id"), rows.column("/text")),
            (json!(["7", second]), json!(["Zoë’s\nparcel", "Late"]))
        );
        let carried = Folder::with(&[(&name, &bytes)]).extract(&[&name, "--carry", "town"]);
        assert_eq!(carried.column("/input/town"), json!(["Hull", "Łódź"]));
        assert!(run(&name, &bytes, &["--text-field", "body"]).out.contains("no column is headed"));
        let whole = run(&name, &bytes, &["--text-field", ""]).column("/text");
        assert_eq!(whole, json!(["Tickets\nID\tText\tTown\n7\tZoë’s parcel\tHull\n\tLate\tŁódź"]));
    }
}

#[test]
fn a_banks_export_is_one_table_whatever_it_is_saved_as() {
    let excel = r#"<?xml version="1.0"?><Workbook xmlns="urn:schemas-microsoft-com:office:spreadsheet"><Worksheet><Table>
        <Row><Cell><Data>Tag</Data></Cell><Cell><Data>Soll</Data></Cell><Cell><Data>Haben</Data></Cell></Row>
        <Row><Cell><Data>04.03.2026</Data></Cell><Cell Index="3"><Data>1.250,50</Data></Cell></Row></Table></Worksheet></Workbook>"#;
    let files = [
        ("a.csv", "Konto:;4711\nStand:;1,50\n\nTag;Soll;Haben\n04.03.2026;;1.250,50\n"),
        ("b.csv", "Tag,Soll,Haben\n\n04.03.2026,,\"1.250,50\"\nTag,Soll,Haben\n"),
        ("a.xls", "Tag\tSoll\tHaben\r\n04.03.2026\t\t1.250,50\r\n"),
        ("b.xls", "<table><tr><td>Tag<td>Soll<td>Haben<tr><td>04.03.2026<td><td>1.250,50</table>"),
        ("c.xls", excel),
    ];
    for (name, file) in files {
        let rows = vec![vec!["Tag", "Soll", "Haben"], vec!["04.03.2026", "", "1.250,50"]];
        assert_eq!(last_table(&document(name, file.as_bytes())), (1, rows), "{name}");
    }
    assert!(run("a.csv", b"id,body\n1,Late again\n", &[]).out.contains("set the text field"));
}

#[test]
fn a_mail_is_read_with_what_it_holds_and_names_what_it_could_not() {
    let packed = zip(&[("in/a.txt", b"Packed.")]);
    let inner = mail("Order", &[(&file_named("files.zip"), &packed)]);
    let outer = mail(
        "Fwd",
        &[
            (&file_named("invoice.bin"), &sample("invoice.pdf")),
            (&file_named("broken.docx"), &sample("invoice.docx")[..600]),
            ("Content-Type: image/gif\nContent-ID: <logo>", b"GIF89a\x01\0\x01\0"),
            ("Content-Type: text/csv; name=a.csv", b"Ort;Betrag\nK\xf6ln;4,50"),
            ("Content-Type: message/rfc822", &inner),
        ],
    );
    let read = document("a.eml", &outer);
    assert_eq!(part_names(&read), ["invoice.bin", "a.csv", "Order", "Order/files.zip", "Order/files.zip/in/a.txt"]);
    for (text, part) in [("219.08", "invoice.bin"), ("Köln\t4,50", "a.csv"), ("Packed.", "Order/files.zip/in/a.txt")] {
        let at = read.text.find(text).unwrap();
        assert_eq!(read.part(at..at + 1), Some(part));
    }
    let [warning] = &read.warnings[..] else { panic!("{:?}", read.warnings) };
    assert!(warning.message.starts_with("the attachment \"broken.docx\" was not read: "));
}

#[test]
fn an_outlook_mail_reads_like_any_other() {
    let read = document("order", &sample("formats/order.msg"));
    assert_eq!(
        read.text,
        "From: Pia Lund <pia@north.example>\nCc: Ada <ada@south.example>\nDate: Tue, 3 Mar 2026 09:00:00 +0000\n\
        Subject: Счет 17\n\nИтого [struck out: 90] 84\n\nSubject: Receipt 5512\n\nYou paid 84.20.\n\nItem\tPrice\nRope\t4,50"
    );
    assert_eq!(part_names(&read), ["Receipt", "items.csv"]);
}

#[test]
fn an_archive_gives_each_member_and_a_bad_one_costs_only_itself() {
    let separator = "From pia@north.example Tue Mar  3 09:00:00 2026";
    let mailbox = format!("{separator}\nSubject: A\n\n>From here\nFrom there\n\n{separator}\nSubject: B\n\nTwo\n");
    let texts = json!(["Subject: A\n\nFrom here\nFrom there", "Subject: B\n\nTwo"]);
    assert_eq!(run("Inbox", mailbox.as_bytes(), &[]).column("/text"), texts);
    let slow = "<div>".repeat(1_000_000);
    let archive = zip(&[
        ("z.txt", b"Last."),
        ("__MACOSX/._z.txt", b"\0\x05"),
        ("a/cut.zip", &zip(&[("lost.txt", b"Lost.")])[..30]),
        ("a/inner.zip", &zip(&[("mail.mbox", mailbox.as_bytes()), ("slow.html", slow.as_bytes())])),
        ("rows.csv", b"text\none\n"),
        ("word/notes.txt", b"No Word file."),
    ]);
    let read = run("in.zip", &archive, &["--read-timeout", "2"]);
    let ids = "a/cut.zip a/inner.zip/mail.mbox/1 a/inner.zip/mail.mbox/2 a/inner.zip/slow.html rows.csv:2 word/notes.txt z.txt";
    assert_eq!(read.column("/id"), ids.split(' ').map(|id| format!("in.zip/{id}")).collect::<Value>());
    assert_eq!(read.column("/ok"), json!([false, true, true, false, true, true, true]));
}

#[test]
fn archives_and_mails_are_opened_only_within_their_limits() {
    let nested = |depth| (0..depth).fold(b"Core.".to_vec(), |inner, _| zip(&[("a", &inner)]));
    assert_eq!(run("a", &nested(8), &[]).column("/text"), json!(["Core."]));
    assert!(run("a", &nested(9), &[]).out.contains("limit of 8 mails or archives"));
    let chain = (0..12).fold(b"Subject: Core\n\n".to_vec(), |inner, number| {
        mail(&number.to_string(), &[("Content-Type: message/rfc822", &inner)])
    });
    assert!(read("a.eml", &chain).1.to_string().contains("limit of 8"));

    // The central directory gives each member's unpacked size, 24 bytes into its record.
    let stating = |count: usize, size: u32| {
        let names: Vec<_> = (0..count).map(|number| number.to_string()).collect();
        let mut archive = zip(&names.iter().map(|name| (&**name, &b"Some text."[..])).collect::<Vec<_>>());
        for at in memchr::memmem::find_iter(&archive.clone(), b"PK\x01\x02") {
            archive[at + 24..at + 28].copy_from_slice(&size.to_le_bytes());
        }
        run("a.zip", &archive, &[]).out
    };
    assert!(stating(1, 300 << 20).contains("limit of 256 MB"));
    assert!(stating(11, 200 << 20).contains("limit of 2 GB"));
    assert!(stating(1, 4).contains("damaged"));
}

#[test]
fn a_kind_that_is_not_read_is_named_and_text_stays_text() {
    let refused: [(&str, &[u8], &str); 5] = [
        ("a.jpg", b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "(.heic), is not read; save it as JPEG or PNG"),
        ("a.zip", b"Rar!\x1a\x07\x01\0\x33\x92", "(.rar), is not read; unpack it first"),
        ("a.txt", b"%!PS-Adobe-3.0\n(Total) show", "PostScript"),
        ("a.txt", b"T\0o\0t\0a\0l\0", "UTF-16 without a byte-order mark"),
        ("a.eml", b"Subject: s\nContent-Type: application/pkcs7-mime\n\nMIAGCSqG", "encrypted"),
    ];
    for (name, bytes, cause) in refused {
        let run = run(name, bytes, &[]);
        assert!(run.status == 1 && run.out.contains(cause), "{cause}: {}", run.out);
    }
    let texts = [
        "BMW, 4 days",
        "MZ 250 for sale",
        "From: Pia\nSubject: Hi\n\n 1=3D",
        "<div align=center>\n# Title\n",
        "From me",
    ];
    for text in texts {
        assert_eq!(read("a.txt", text.as_bytes()).0, text);
    }
    let page = "<!DOCTYPE html><p>Hello";
    assert_eq!(read("a.pdf", page.as_bytes()).0, "Hello");
    assert_eq!(run("a.html", page.as_bytes(), &["--input-format", "text"]).column("/text"), json!([page]));
}

#[test]
fn xml_and_saved_pages_give_no_markup() {
    let invoice = b"<?xml version='1.0' encoding='iso-8859-2'?><r:Invoice xmlns:r='urn:r'><IssueDateTime><DateTimeString \
        format='102'>20260304</DateTimeString></IssueDateTime><Seller><Name>\xa3\xf3d\xbc &amp; Co</Name><IBANCode>PL61</IBANCode>\
        <Note/></Seller><GrandTotalAmount currencyID='EUR'>529.87</GrandTotalAmount></r:Invoice>";
    assert_eq!(
        read("a", invoice).0,
        "Invoice\n Issue Date Time / Date Time String: 2026-03-04\n Seller\n  Name: Łódź & Co\n  IBAN Code: PL61\n \
        Grand Total Amount: 529.87 (currency ID EUR)"
    );
    let page = b"From: <Saved by Blink>\nContent-Type: multipart/related; boundary=B\n\n--B\nContent-Type: text/html\n\
        Content-Transfer-Encoding: quoted-printable\n\n<p class=3Da>Gr=C3=BC=\n=C3=9Fe\n--B\nContent-Type: text/css\n\np {}\n--B--\n";
    assert_eq!(read("a", page), (json!("Grüße"), json!([])));
}

#[test]
fn a_page_is_read_as_its_styles_show_it() {
    let pages = [
        ("<style>.a{display:none}.a.b{display:inline}</style><i class=a>1</i><i class='a b'>2</i><i hidden>3</i>", "2"),
        ("<div style='font-size:0'>4<p style='font-size:9pt'>Shown</div>", "Shown"),
        ("<style>.old{text-decoration:line-through}</style><b class=old>9</b>7", "[struck out: 9] 7"),
        ("<b class=whole>19</b><b class=cents>99</b>, <b>1</b><b>250</b>", "19 99, 1250"),
        ("$250<sup><a href=#n>12</a></sup>, 4.<sup>5</sup> H<sub>2</sub>O", "$250^12, 4.^5 H2O"),
        ("<ol type=I reversed><li>a<li hidden>b<li><p>c<ul><li>d</ul></ol>", "II. a\nI. c\nd"),
        (
            "<a href='https://a.example/x'>Pay</a> at <a href='https://b.example/'>b.example</a>",
            "Pay at b.example <https://a.example/x>",
        ),
        ("2<math><mfrac><mn>1</mn><mrow><mi>n</mi><mo>+</mo><mn>1</mn></mrow></mfrac></math>", "2 1/(n+1)"),
        ("<table><tr><td colspan=2>a<td rowspan=0>b<tr><td>c<td>d</table>", "a\t\tb\nc\td\tb"),
    ];
    for (page, text) in pages {
        assert_eq!(document("a.html", page.as_bytes()).text, text);
    }
}

#[test]
fn a_text_that_declares_no_encoding_is_read_in_its_own() {
    let western = [
        "Total £120",
        "Cost £££",
        "1\u{a0}250\u{a0}€",
        "«\u{a0}été\u{a0}»",
        "¡Hola!",
        "5 µg ±1",
        "naïve",
        "können äöüß",
    ];
    let others = [
        (encoding_rs::WINDOWS_1250, "Sprzedawca: Michał Żółć, Łódź. Razem 120 zł"),
        (encoding_rs::WINDOWS_1251, "Счет на оплату № 17"),
        (encoding_rs::GBK, "发票金额合计人民币一百元"),
    ];
    for (encoding, text) in western.map(|text| (encoding_rs::WINDOWS_1252, text)).into_iter().chain(others) {
        assert_eq!(document("a.txt", &encoding.encode(text).0).text, text);
    }
}

#[test]
fn a_number_keeps_its_digits_and_its_sign_in_any_format() {
    let cells = [
        ("0.##", "1234.5", "1234.5"),
        ("General", "4006381333931", "4006381333931"),
        ("&quot;INV-&quot;0000", "417", "INV-0417"),
        ("#,##0.00;[Red]#,##0.00", "-2.675", "-2.68"),
        ("#,##0.00_);(#,##0.00)", "-1500", "(1,500.00)"),
        ("#,##0.00\\ [$€-407]", "1234.5", "1,234.50 €"),
        ("#,##0,", "1234567", "1,235"),
        ("mmm-yy", "46085", "Mar-26"),
        ("m/d/yy h:mm", "46085.4", "2026-03-04 09:36"),
    ];
    let (mut codes, mut styles, mut rows) = (String::new(), String::new(), String::new());
    for (index, (code, number, _)) in cells.iter().enumerate() {
        codes += &format!(r#"<numFmt numFmtId="{}" formatCode="{code}"/>"#, 164 + index);
        styles += &format!(r#"<xf numFmtId="{}"/>"#, 164 + index);
        rows += &format!(r#"<row r="{0}"><c r="A{0}" s="{index}"><v>{number}</v></c></row>"#, index + 1);
    }
    let styles = format!("<styleSheet><numFmts>{codes}</numFmts><cellXfs>{styles}</cellXfs></styleSheet>");
    let sheet = format!("<worksheet><sheetData>{rows}</sheetData></worksheet>");
    let mut book = zip::ZipArchive::new(Cursor::new(sample("formats/book.xlsx"))).unwrap();
    let members: Vec<_> = (0..book.len())
        .map(|index| {
            let member = book.by_index(index).unwrap();
            let name = member.name().unwrap().into_owned();
            match &*name {
                "xl/styles.xml" => (name, styles.clone()),
                "xl/worksheets/sheet1.xml" => (name, sheet.clone()),
                _ => (name, std::io::read_to_string(member).unwrap()),
            }
        })
        .collect();
    let book = zip(&members.iter().map(|(name, text)| (&**name, text.as_bytes())).collect::<Vec<_>>());
    assert_eq!(document("a.xlsx", &book).text, cells.map(|(.., shown)| shown).join("\n"));
}

#[test]
fn a_table_in_an_older_encoding_is_decoded_as_a_whole() {
    let tables = [
        (encoding_rs::SHIFT_JIS, ["請求書を送ります", "東京"]),
        (encoding_rs::WINDOWS_1251, ["Счет на оплату товара", "я"]),
        (encoding_rs::WINDOWS_1250, ["Zażółć gęślą jaźń, proszę", "ł"]),
        (encoding_rs::WINDOWS_1252, ["Größe äöüß, bitte prüfen", "£5"]),
    ];
    for (encoding, texts) in tables {
        // Enough rows that characters straddle the reader's chunks.
        let rows = format!("\"{}\"\r\n{}\r\n", texts[0], texts[1]).repeat(6000);
        let read = run("a.csv", &encoding.encode(&format!("text\r\n{rows}")).0, &[]);
        assert!(read.column("/text") == json!(texts.repeat(6000)), "{}", encoding.name());
    }
    let joined = ["text\nZoë\n".as_bytes(), b"K\xf6ln\n", "5 €\n".as_bytes()].concat();
    assert_eq!(run("a.csv", &joined, &[]).column("/text"), json!(["Zoë", "Köln", "5 €"]));
}

#[test]
fn a_file_that_is_cut_or_damaged_anywhere_gets_one_line_and_a_cut_one_is_never_taken_for_whole() {
    let (mut rng, folder) = (fastrand::Rng::with_seed(16), Folder::with(&[]));
    let names = "letter.docx letter.doc letter.odt letter.rtf book.xlsx book.xls book.ods slides.pptx order.msg";
    for name in names.split(' ') {
        let bytes = sample(&format!("formats/{name}"));
        for round in 0..4 {
            folder.write(&format!("cut{round}{name}"), &bytes[..rng.usize(20..bytes.len() * 3 / 4)]);
            let mut damaged = bytes.clone();
            for _ in 0..8 {
                damaged[rng.usize(8..bytes.len())] = rng.u8(..);
            }
            folder.write(&format!("damaged{round}{name}"), damaged);
        }
    }
    let read = folder.run(&["read", "."]);
    assert_eq!(read.out.lines().count(), 72, "{}", read.out);
    for line in read.out.lines().take(36) {
        assert!(line.contains("bad_input"), "{line}");
    }
}
