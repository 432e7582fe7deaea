//! A PDF is read as it is seen: nothing invented, and nothing lost in silence.
#![cfg(feature = "documents")]

use crate::pdf_writer::{Pdf, lines, page_text, read, rule, stream, text, warnings};
use formwork::document::Region;
use std::io::Write;

#[test]
fn files_that_were_misread_give_what_they_show() {
    let cases = [
        ("blanks", "Name: Ada Rook Born: 4 May 1988 Town: Ludlow"),
        ("bold-glyph", "Amount due 1,250.00"),
        ("bold-piece", "Order no. 58812"),
        ("form-value", "Surname Okonedo Policy number PX-44810"),
        ("off-page", "Payslip for Ada Rook, net 2,110.00"),
        ("overflow", "Service contract no 55817 300.00"),
        ("pdf-box", "[ ] Smoker [x] Non-smoker"),
        ("pdf-strike", "The notice period is 60 days."),
        ("rtl", "חשבונית מס שם הלקוח נועה ברק"),
        ("tex-accent", "Facture du 10 août 2025, client René Aubry"),
        ("tracking", "INVOICE 20417"),
        ("wrapped-cell", "Item Qty Amount Oak shelf with brass brackets, oiled 2 118.00 Delivery 1 15.00"),
    ];
    let words = |name: &str| {
        let bytes = std::fs::read(format!("{}/tests/documents/pdf/{name}.pdf", env!("CARGO_MANIFEST_DIR"))).unwrap();
        read(&bytes).unwrap().text.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    for (name, expected) in cases {
        assert_eq!(words(name), expected);
    }
    assert!(words("sideways").ends_with("often are. Route Trips Fares North 412 9,300 South 288 6,150"));
    let columns = words("columns");
    assert!(columns.contains("monthly rent of 940 pounds") && columns.contains("deposit of 1,880 pounds"));
}

#[test]
fn text_that_cannot_be_seen_is_left_out() {
    let secret = text(50.0, 200.0, "Pay 900.00");
    let hidings = [
        format!("1 g {secret}"),
        format!("3 Tr {secret}"),
        format!("0 0 10 10 re W n {secret}"),
        format!("{secret} 1 g 40 590 200 30 re f"),
        format!("{secret} 40 590 200 30 re f"),
        format!("0.2 0.4 0.6 rg 40 590 200 30 re f {secret}"),
        secret.replace("10 Tf", "0.2 Tf"),
    ];
    for hidden in hidings {
        assert_eq!(page_text(text(50.0, 100.0, "The total is 12.00") + &hidden), "The total is 12.00", "{hidden}");
    }
}

#[test]
fn text_that_only_looks_hidden_is_kept() {
    let line = text(50.0, 200.0, "Pay 900.00");
    let picture = "q 600 0 0 800 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G /F /AHx ID ff> EI Q\n";
    let showings = [
        format!("40 590 200 30 re f 1 g {line}"),
        format!("{line} 40 590 200 30 re S"),
        format!("{line} 30 580 220 50 re 40 590 200 30 re f*"),
        format!("{line} 1 g 40 590 200 30 re f 0 g {line}"),
        format!("{picture} 3 Tr {line}"),
        format!("1 g {line} {picture}"),
        line.clone() + &rule(50.0, 201.5, 110.0, 201.5),
        line.clone() + &rule(20.0, 197.0, 500.0, 197.0),
        // Clipped within the figure, which must not become 900.
        format!("40 590 52 30 re W n {line}"),
    ];
    for shown in showings {
        let document = Pdf::of(std::slice::from_ref(&shown)).read();
        assert_eq!((&*document.text, warnings(&document)), ("Pay 900.00", vec![]), "{shown}");
    }
}

#[test]
fn figures_keep_their_own_digits() {
    let raised = "BT /F 10 Tf 50 700 Td (EUR 250) Tj /F 6 Tf 4 Ts (1) Tj /F 10 Tf 0 Ts ( net) Tj ET";
    assert_eq!(page_text(raised.into()), "EUR 250^1 net");
    assert_eq!(page_text("BT /F 10 Tf 50 700 Td [(1) -400 (0) -400 (2) -400 (0)] TJ ET".into()), "1 0 2 0");
    let cells = text(50.0, 100.0, "12") + &text(62.5, 100.0, "34");
    assert_eq!(page_text(cells.clone()), "1234");
    assert_eq!(page_text(cells + &rule(62.2, 80.0, 62.2, 120.0)), "12\t34");
    // The hidden end of one cell shares digits and their places with the next.
    let clipped = format!("q 40 690 68 30 re W n {} Q\n", text(50.0, 100.0, "Bills 133, 142, 156, 164"));
    assert_eq!(page_text(clipped + &text(116.0, 100.0, "940")), "Bills 133, 940");
    assert_eq!(page_text(text(50.0, 100.0, "Total........1100.00")), "Total\t1100.00");
}

#[test]
fn fields_and_marks_over_a_page_count() {
    let annotations = [
        "/Subtype /Widget /FT /Ch /V (uk) /Opt [[(de) (Germany)] [(uk) (Britain)]] /Rect [150 695 300 711]",
        "/Subtype /Widget /Parent 4 0 R /Rect [150 665 300 681]",
        "/Subtype /Widget /FT /Tx /Ff 8192 /V (hunter2) /Rect [150 635 300 651]",
        "/Subtype /Widget /FT /Tx /F 2 /V (unseen) /Rect [350 635 500 651]",
        "/Subtype /StrikeOut /Rect [0 0 600 800] /QuadPoints [74 619 86 619 74 607 86 607]",
    ];
    let labels = [(100.0, "Country"), (130.0, "Name"), (160.0, "Password"), (190.0, "Net 30 60")];
    let pdf = Pdf {
        page_entries: format!("/Annots [<< {} >>]", annotations.join(" >> << ")),
        objects: vec!["<< /FT /Tx /V <FEFF005A006F00EB> >>".into()],
        ..Pdf::of(&[labels.map(|(y, label)| text(50.0, y, label)).concat()])
    };
    assert_eq!(pdf.read().text, "Country\tBritain\nName\tZoë\nPassword\nNet\t60");
}

fn numbered_pages(count: usize) -> Pdf {
    let page = |number| lines(50.0, 300.0, &[&format!("Start of {number}"), &format!("End of {number}")]);
    Pdf::of(&(1..=count).map(page).collect::<Vec<_>>())
}

fn position(bytes: &[u8], part: &str) -> usize {
    bytes.windows(part.len()).position(|window| window == part.as_bytes()).unwrap()
}

#[test]
fn a_cut_file_names_its_missing_pages() {
    let bytes = numbered_pages(50).bytes();
    let document = read(&bytes[..position(&bytes, "36 0 obj")]).unwrap();
    assert!(document.text.ends_with("End of 16"));
    assert_eq!(warnings(&document), ["the file is cut off: pages 17 to 50 are missing"]);

    // Wherever it is cut, the result is the whole text, a warning or an error.
    let (bytes, whole) = (numbered_pages(3).bytes(), numbered_pages(3).read());
    assert_eq!(whole.warnings, []);
    for length in (10..bytes.len()).step_by(7) {
        if let Ok(document) = read(&bytes[..length]) {
            assert!(document.text == whole.text || !document.warnings.is_empty(), "{length}");
        }
    }
}

#[test]
fn a_lost_page_does_not_renumber_the_others() {
    let mut bytes = numbered_pages(3).bytes();
    let start = position(&bytes, "6 0 obj");
    bytes[start..start + 40].fill(b' ');
    let document = read(&bytes).unwrap();
    assert_eq!(document.pages.iter().map(|page| page.number).collect::<Vec<_>>(), [1, 3]);
    assert_eq!(warnings(&document), ["the file is damaged: page 2 is missing"]);
}

#[test]
fn a_damaged_page_is_named() {
    let content: String = (0..50).map(|row| text(50.0, 50.0 + 12.0 * f64::from(row), &format!("Row {row}"))).collect();
    let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(content.as_bytes()).unwrap();
    let packed = encoder.finish().unwrap();
    let with_second = |content: Vec<u8>| {
        let mut pdf = numbered_pages(3);
        pdf.pages[1] = content;
        warnings(&pdf.read())
    };
    assert!(with_second(stream("/Filter /FlateDecode", &packed)).is_empty());
    assert!(with_second(stream("/Filter /FlateDecode", &packed[..packed.len() - 4])).is_empty());

    let mut flipped = packed.clone();
    flipped[packed.len() / 2] ^= 0x55;
    let damaged = [
        stream("/Filter /FlateDecode", &flipped),
        stream("/Filter /FlateDecode", &packed[..packed.len() / 2]),
        stream("", content.replace("Row 20)", "Row 20").as_bytes()),
        stream("", content.replace("(Row 20) Tj ET", "ET /a /b l").as_bytes()),
    ];
    for content in damaged {
        assert_eq!(with_second(content)[0], "the file is damaged: page 2 is read only in part");
    }
}

#[test]
fn a_span_leads_to_its_boxes_on_the_page_as_shown() {
    let mut pdf = Pdf::of(&[text(60.0, 400.0, "First"), lines(60.0, 88.0, &["Pay to Ada Rook of", "Ludlow"])]);
    let regions = |pdf: &Pdf| {
        let document = pdf.read();
        let span = document.text.find("Ada").unwrap()..document.text.len();
        assert_eq!((document.confidence(span.clone()), document.part(span.clone())), (None, None));
        document.regions(span)
    };
    let on_second = |bounds| Region { page: 2, bounds };
    assert_eq!(regions(&pdf), [[0.17, 0.1, 0.28, 0.1125], [0.1, 0.115, 0.16, 0.1275]].map(on_second));
    pdf.page_entries = "/Rotate 90".into();
    assert_eq!(regions(&pdf), [[0.8875, 0.17, 0.9, 0.28], [0.8725, 0.1, 0.885, 0.16]].map(on_second));
}

#[test]
fn an_attached_invoice_is_read_and_other_files_are_named() {
    let file = |name: &str| format!("({name}) << /F ({name}) /EF << /F 4 0 R >> >>");
    let pdf = Pdf {
        catalogue: format!("/Names << /EmbeddedFiles << /Names [{} {}] >> >>", file("factur-x.xml"), file("a.bin")),
        objects: vec![stream("", b"<Invoice><ID>5083</ID><Total>12.00</Total></Invoice>")],
        ..Pdf::of(&[text(50.0, 100.0, "Invoice")])
    };
    let document = pdf.read();
    let number = document.text.find("5083").unwrap();
    assert_eq!(document.part(number..number + 4), Some("factur-x.xml"));
    assert!(!document.text.contains('<'));
    assert_eq!(warnings(&document), ["the attachment \"a.bin\" was not read"]);
}
