//! Columns, tables, labels and running headers, from where the words stand.
#![cfg(feature = "documents")]

use crate::pdf_writer::{CHARACTER, Pdf, lines, page_text, rule, text};
use fastrand::Rng;
use formwork::document::{BlockKind, Document};

fn tables(document: &Document) -> Vec<Vec<Vec<&str>>> {
    let cells = |row: &Vec<std::ops::Range<usize>>| row.iter().map(|cell| &document.text[cell.clone()]).collect();
    document.tables.iter().map(|table| table.rows.iter().map(cells).collect()).collect()
}

fn row(y: f64, cells: &[(f64, &str)]) -> String {
    cells.iter().map(|(x, cell)| text(*x, y, cell)).collect()
}

/// A random ledger, drawn in one of the ways that ledgers are.
struct Ledger {
    rng: Rng,
    /// Where the one-line cells stand beside a wrapped one: 0 at its top, and 1 at its bottom.
    sink: f64,
    padding: f64,
    is_ruled: bool,
    repeats_header: bool,
    /// How far a word may be off its place, as in a scan.
    noise: f64,
}

impl Ledger {
    const HEADER: [&str; 5] = ["Day", "Details", "Out", "In", "Left"];
    /// The left edges of the first two columns, and the right edges of the others.
    const EDGES: [f64; 5] = [40.0, 120.0, 400.0, 480.0, 560.0];

    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (sink, is_ruled) = ([0.0, 0.0, 0.5, 1.0][rng.usize(..4)], rng.bool());
        // With neither rules nor spacing, only figures at the top of a row tell where it starts.
        let padding = if sink == 0.0 && !is_ruled && rng.bool() { 0.0 } else { 5.0 };
        Self { sink, padding, is_ruled, repeats_header: rng.bool(), noise: [0.0, 0.4][rng.usize(..2)], rng }
    }

    fn entry(&mut self) -> [Vec<String>; 5] {
        let words = ["Rent", "for", "Alder", "Yard", "ref", "oak", "Transfer", "Mill", "and", "Sons"];
        let rng = &mut self.rng;
        let details = (0..[1, 1, 2, 3][rng.usize(..4)])
            .map(|_| (0..rng.usize(1..4)).map(|_| words[rng.usize(..10)]).collect::<Vec<_>>().join(" "))
            .collect();
        let mut amount = || vec![format!("{}.{:02}", rng.u32(..100_000) >> rng.u32(..12), rng.u32(..100))];
        let mut entry = [vec![], details, amount(), amount(), amount()];
        entry[0] = vec![format!("{:02}/03/2026", rng.u32(1..29))];
        entry[2 + usize::from(rng.u8(..4) > 0)].clear();
        entry
    }

    fn draw(&mut self, cells: &[Vec<String>; 5], y: &mut f64) -> String {
        let (mut content, height) = (String::new(), 11.0 * (cells[1].len() - 1) as f64);
        for (column, cell) in cells.iter().enumerate() {
            for (index, line) in cell.iter().enumerate() {
                let mut x = Self::EDGES[column] - if column > 1 { CHARACTER * line.len() as f64 } else { 0.0 };
                let down = if column == 1 { 11.0 * index as f64 } else { self.sink * height };
                for word in line.split(' ') {
                    let [dx, dy] = [(); 2].map(|()| self.noise * (2.0 * self.rng.f64() - 1.0));
                    content += &text(x + dx, *y + down + dy, &format!("{word} "));
                    x += CHARACTER * (word.len() + 1) as f64;
                }
            }
        }
        if self.is_ruled {
            content += &rule(35.0, *y + height + 4.5, 565.0, *y + height + 4.5);
        }
        *y += height + 11.0 + self.padding;
        content
    }
}

#[test]
fn a_table_keeps_its_cells_and_goes_on_across_pages() {
    for seed in 0..60 {
        let mut ledger = Ledger::new(seed);
        let (mut pages, mut expected) = (Vec::new(), vec![Ledger::HEADER.map(String::from).to_vec()]);
        for (page, count) in [12, 18, ledger.rng.usize(1..5)].into_iter().enumerate() {
            let (mut content, mut y) = (row(40.0, &[(40.0, "Alder Bank"), (480.0, &format!("Sheet {page}"))]), 100.0);
            if page == 0 || ledger.repeats_header {
                content += &ledger.draw(&Ledger::HEADER.map(|heading| vec![heading.into()]), &mut y);
            }
            for _ in 0..count {
                let entry = ledger.entry();
                content += &ledger.draw(&entry, &mut y);
                expected.push(entry.iter().map(|cell| cell.join(" ")).collect());
            }
            pages.push(content + &text(40.0, y + 20.0, "Please tell us of any mistake within sixty days."));
        }
        let document = Pdf::of(&pages).read();
        assert_eq!(tables(&document), [expected], "seed {seed}:\n{}", document.text);
    }
}

#[test]
fn a_row_may_start_with_its_date_and_end_with_its_amount() {
    let content = row(100.0, &[(40.0, "Date"), (120.0, "Details"), (300.0, "Paid")])
        + &lines(40.0, 112.0, &["02 Mar", "", "", "", "03 Mar"])
        + &lines(120.0, 112.0, &["Mill Stores", "Ludlow", "Oak Cafe", "Leeds", "Rent", "Alder Yard"])
        + &lines(300.0, 112.0, &["", "12.00", "", "14.50", "", "90.00"]);
    let expected = "Date\tDetails\tPaid\n02 Mar\tMill Stores Ludlow\t12.00\n\tOak Cafe Leeds\t14.50\n03 Mar\tRent Alder Yard\t90.00";
    assert_eq!(page_text(content), expected);
}

#[test]
fn a_cell_that_a_page_break_cuts_stays_whole() {
    let header = row(100.0, &[(40.0, "Item"), (300.0, "Qty"), (400.0, "Amount")]);
    let item = |y, name| row(y, &[(40.0, name), (300.0, "1"), (400.0, "10.00")]);
    let first = [header.clone(), item(116.0, "Oak shelf,"), text(40.0, 127.0, "oiled"), item(143.0, "Ash table,")];
    let document = Pdf::of(&[first.concat(), header + &text(40.0, 116.0, "waxed") + &item(132.0, "Stool")]).read();
    let names: Vec<&str> = tables(&document)[0].iter().map(|row| row[0]).collect();
    assert_eq!(names, ["Item", "Oak shelf, oiled", "Ash table, waxed", "Stool"]);
    let regions = document.regions(document.tables[0].rows[2][0].clone());
    assert_eq!(regions.iter().map(|region| region.page).collect::<Vec<_>>(), [1, 2]);
}

#[test]
fn a_typed_report_is_a_table() {
    let report =
        ["Item       Debit  Credit", "--------- ------  ------", "Rent      900.00", "Refund             12.00"];
    assert_eq!(page_text(lines(40.0, 100.0, &report)), "Item\tDebit\tCredit\nRent\t900.00\nRefund\t\t12.00");
}

#[test]
fn cells_that_nearly_touch_are_told_apart_by_their_edges() {
    let content = row(100.0, &[(40.0, "Day"), (170.0, "Paid "), (201.0, "Details")])
        + &row(114.0, &[(40.0, "02/03"), (158.0, "112.50 "), (201.0, "Oak Cafe")])
        + &row(128.0, &[(40.0, "03/03"), (170.0, "9.00 "), (201.0, "Mill Stores")]);
    assert_eq!(page_text(content), "Day\tPaid\tDetails\n02/03\t112.50\tOak Cafe\n03/03\t9.00\tMill Stores");
}

#[test]
fn only_what_repeats_is_furniture() {
    let page = |number: usize| {
        let footer =
            text(40.0, 750.0, &format!("Total {}.00", 7 * number)) + &text(40.0, 780.0, &format!("Page {number} of 3"));
        text(40.0, 40.0, "Alder Bank") + &text(40.0, 400.0, "Thank you") + &footer
    };
    let document = Pdf::of(&[1, 2, 3].map(page)).read();
    let furniture = document.blocks.iter().filter(|block| block.kind == BlockKind::Furniture);
    let texts: Vec<&str> = furniture.map(|block| &document.text[block.span.clone()]).collect();
    assert_eq!(texts, ["Alder Bank", "Page 2 of 3", "Alder Bank", "Page 3 of 3"]);
}

#[test]
fn a_value_below_its_label_joins_it() {
    let two_rows = |first: [&str; 2], second: [&str; 2]| {
        [(100.0, first), (113.0, second)].map(|(y, [left, right])| row(y, &[(40.0, left), (300.0, right)])).concat()
    };
    assert_eq!(page_text(two_rows(["Number", "Due"], ["5083", "1 May 2026"])), "Number\t5083\tDue\t1 May 2026");
    let addresses = two_rows(["Bill to:", "Ship to:"], ["Ada Rook", "Ben Oak"])
        + &row(125.0, &[(40.0, "Ludlow"), (300.0, "Leeds")]);
    assert_eq!(page_text(addresses), "Bill to: Ada Rook\tLudlow\tShip to: Ben Oak\tLeeds");
    let boxes = [35.0, 295.0, 500.0].map(|x| rule(x, 88.0, x, 120.0)).concat()
        + &[88.0, 120.0].map(|y| rule(35.0, y, 500.0, y)).concat();
    assert_eq!(page_text(two_rows(["Buyer", "Seller"], ["Ada", "Ben"]) + &boxes), "Buyer\tAda\tSeller\tBen");
    // These stand beside their labels already.
    assert_eq!(page_text(two_rows(["Name", "Ada Rook"], ["Born", "4 May 1988"])), "Name\tAda Rook\nBorn\t4 May 1988");
}

#[test]
fn columns_of_prose_are_read_in_turn_and_a_total_below_them_stays_whole() {
    let left = ["The tenant shall pay a rent of", "nine hundred pounds on the first", "day of each month of the term."];
    let right =
        ["The landlord shall hold a sum of", "two hundred pounds until the end", "of the term, and then repay it."];
    let title = "A lease of the rooms over the shop in Alder Yard, Ludlow, for one year";
    let content = text(40.0, 70.0, title) + &lines(40.0, 100.0, &left) + &lines(300.0, 100.0, &right);
    let total = row(160.0, &[(40.0, "Due now"), (400.0, "1,100.00")]);
    assert_eq!(page_text(content + &total), [&[title][..], &left, &right, &["Due now\t1,100.00"]].concat().join("\n"));
}

#[test]
fn every_word_is_written_once_however_the_page_is_strewn() {
    for seed in 0..40 {
        let (mut rng, mut content, mut expected) = (Rng::with_seed(seed), String::new(), Vec::new());
        let mut y = 30.0;
        while y < 760.0 {
            for column in 0..6 {
                let word = ["Item", "Name:", "12.50", "7", "for the rest of", "01/03/2026"][rng.usize(..6)];
                if rng.u8(..3) > 0 {
                    content += &text(10.0 + 98.0 * f64::from(column), y + 3.0 * rng.f64(), word);
                    expected.extend(word.split(' '));
                }
            }
            if rng.u8(..4) == 0 {
                let x = 7.0 + 98.0 * f64::from(rng.u8(..6));
                content += &(rule(0.0, y + 5.0, 600.0, y + 5.0) + &rule(x, y - 60.0, x, y + 60.0));
            }
            y += 13.0 + f64::from(rng.u8(..3) * rng.u8(..8));
        }
        let document = Pdf::of(&[content.clone(), content]).read();
        let mut found: Vec<&str> = document.words.iter().map(|word| &document.text[word.span.clone()]).collect();
        assert_eq!(found, document.text.split_whitespace().collect::<Vec<_>>());
        expected = expected.repeat(2);
        found.sort_unstable();
        expected.sort_unstable();
        assert_eq!(found, expected, "seed {seed}");
        assert!(document.tables.iter().all(|table| table.rows.iter().all(|row| row.len() == table.rows[0].len())));
    }
}

#[test]
fn a_part_keeps_its_shape_within_another_document() {
    let mut inner = Document::default();
    inner.push_table(
        &[
            vec!["Item".into(), String::new(), "Out".into(), "In".into()],
            vec!["Oak\nshelf".into(), " ".into(), String::new(), "4".into()],
        ],
        1,
    );
    inner.push_part("scan.pdf", Pdf::of(&[text(60.0, 88.0, "Paid")]).read());
    let mut outer = Document::default();
    outer.push_text("Dear Ada");
    outer.push_part("order.eml", inner);
    assert_eq!(outer.text, "Dear Ada\n\nItem\tOut\tIn\nOak shelf\t\t4\n\nPaid");
    assert_eq!(tables(&outer), [[["Item", "Out", "In"], ["Oak shelf", "", "4"]]]);
    let paid = outer.text.len() - 4..outer.text.len();
    assert_eq!(
        [0..4, 10..14, paid.clone()].map(|span| outer.part(span)),
        [None, Some("order.eml"), Some("order.eml/scan.pdf")]
    );
    assert_eq!(outer.regions(paid)[0].bounds, [0.1, 0.1, 0.14, 0.1125]);
}
