//! The sheets of Excel's files.

use super::flow::{Flow, Position, Style};
use super::number_format::CellFormat;
use super::workbook::{Sheet, short_date};
use super::{office, text, xml};
use anyhow::{Context, Result};
use office_oxide::cfb::CfbReader;
use office_oxide::xlsx::{Cell, CellRef, CellValue, SheetState, Worksheet, XlsxDocument};
use office_oxide::{DocumentFormat, xls};
use regex::{Captures, Regex};
use std::collections::HashMap;
use std::io::Cursor;
use std::sync::LazyLock;

const MAX_COLUMNS: usize = 16_384;

pub fn read(bytes: Vec<u8>, format: DocumentFormat) -> Result<Vec<Sheet>> {
    if text::normalised(&bytes[..bytes.len().min(64)])?.trim_ascii_start().starts_with(b"<") {
        return read_xml(&bytes);
    }
    let formats = xls_formats(&bytes).unwrap_or_default();
    let file = office::open(bytes, format)?;
    if let Some(book) = file.as_xls() {
        return Ok(book.sheets.iter().filter(|sheet| !sheet.hidden).map(|sheet| xls_sheet(sheet, &formats)).collect());
    }
    let book = file.as_xlsx().context("it is not a workbook")?;
    let (formats, visible) =
        (xlsx_formats(book), book.worksheets.iter().filter(|sheet| sheet.state == SheetState::Visible));
    Ok(visible.map(|sheet| xlsx_sheet(book, sheet, &formats)).collect())
}

fn xlsx_formats(book: &XlsxDocument) -> Vec<CellFormat> {
    let Some(styles) = &book.styles else { return Vec::new() };
    let formats = (0..).zip(&styles.cell_formats).map(|(index, format)| {
        let (id, is_struck) = (format.number_format_id, styles.font_for(index).is_some_and(|font| font.strike));
        CellFormat::new(id, styles.number_formats.get(&id).map(String::as_str), book.workbook.date1904, is_struck)
    });
    formats.collect()
}

/// The parser keeps these to itself, so they are taken from the records that open the workbook (MS-XLS 2.4).
fn xls_formats(bytes: &[u8]) -> Option<Vec<CellFormat>> {
    const DATE_1904: usize = 0x22;
    const FONT: usize = 0x31;
    const FORMAT: usize = 0x41e;
    const CELL_STYLE: usize = 0xe0;
    const END: usize = 0x0a;
    let stream = CfbReader::new(Cursor::new(bytes)).ok()?.open_stream("Workbook").ok()?;
    let word = |bytes: &[u8], at: usize| Some(usize::from(u16::from_le_bytes([*bytes.get(at)?, *bytes.get(at + 1)?])));
    let (mut rest, mut counts_from_1904, mut struck, mut codes) = (&stream[..], false, Vec::new(), HashMap::new());
    let mut formats = Vec::new();
    loop {
        let (kind, (record, after)) = (word(rest, 0)?, rest.get(4..)?.split_at_checked(word(rest, 2)?)?);
        match kind {
            DATE_1904 => counts_from_1904 = word(record, 0)? == 1,
            FONT => struck.push(word(record, 2)? & 8 != 0),
            FORMAT if record.get(4)? & 1 == 1 => {
                codes.insert(word(record, 0)?, encoding_rs::UTF_16LE.decode(&record[5..]).0.into_owned());
            }
            FORMAT => drop(codes.insert(word(record, 0)?, record[5..].iter().map(|&byte| char::from(byte)).collect())),
            CELL_STYLE => {
                // No font has the number 4.
                let (font, id) = (word(record, 0)?, word(record, 2)?);
                let is_struck = struck.get(font - usize::from(font > 4)) == Some(&true);
                formats.push(CellFormat::new(
                    id as u32,
                    codes.get(&id).map(String::as_str),
                    counts_from_1904,
                    is_struck,
                ));
            }
            END => return Some(formats),
            _ => {}
        }
        rest = after;
    }
}

/// A cell's text, with the marks of what is raised or struck out.
fn marked<'a>(runs: impl IntoIterator<Item = (&'a str, Position)>, format: &CellFormat) -> String {
    let mut flow = Flow::default();
    for (text, position) in runs {
        flow.write(text, Style { is_struck: format.is_struck, position });
    }
    flow.text()
}

fn xlsx_sheet(book: &XlsxDocument, source: &Worksheet, formats: &[CellFormat]) -> Sheet {
    let mut sheet = Sheet::named(&source.name);
    for row in &source.rows {
        let mut cells = Vec::new();
        for cell in &row.cells {
            let (column, text) = (cell.reference.col as usize, xlsx_cell(book, cell, formats));
            if !text.is_empty() {
                cells.resize(cells.len().max(column + 1), String::new());
                cells[column] = text;
            }
        }
        sheet.push(row.index.into(), cells);
    }
    for range in &source.merged_cells {
        if let Some((Some(first), Some(last))) =
            range.split_once(':').map(|(a, b)| (CellRef::parse(a), CellRef::parse(b)))
        {
            sheet.fill_down(u64::from(first.row) + 1, u64::from(last.row) + 1, first.col as usize);
        }
    }
    sheet.notes.extend(source.text_shapes.iter().map(|shape| shape.text.clone()));
    for comment in source.comments.iter() {
        sheet.notes.push(format!("{} {}", office::comment_label(comment.author.as_deref()), comment.text));
    }
    let margins = [&source.header_footer.odd_header, &source.header_footer.odd_footer];
    sheet
        .notes
        .extend(margins.into_iter().flatten().map(|margin| without_codes(margin)).filter(|text| !text.is_empty()));
    sheet
}

/// A page's header or footer, less the codes for its fonts, and less any of its three parts that numbers the page.
fn without_codes(margin: &str) -> String {
    static CODE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"&(&)|&(?:"[^"]*"|K[0-9A-Fa-f+-]{6}|[0-9]{1,3}|[A-Z])"#).expect("it is valid"));
    let text = CODE.replace_all(margin, |code: &Captures| match &code[0] {
        "&&" => "&",
        "&L" | "&C" | "&R" => "\n",
        "&P" => "\0",
        _ => "",
    });
    text.lines().filter(|part| !part.contains('\0') && !part.trim().is_empty()).collect::<Vec<_>>().join("\n")
}

fn xlsx_cell(book: &XlsxDocument, cell: &Cell, formats: &[CellFormat]) -> String {
    let general = CellFormat::default();
    let format = formats.get(cell.style_index.unwrap_or(0) as usize).unwrap_or(&general);
    let runs = match cell.value {
        CellValue::SharedString(index) => {
            book.shared_strings.get_shared(index).and_then(|text| text.rich_text.as_ref())
        }
        _ => cell.rich_runs(),
    };
    let text = match (&cell.value, runs) {
        (CellValue::Number(number), _) => format.show(*number),
        (CellValue::Date(date), _) => short_date(&date.to_iso_string()),
        // A program that writes formulas may store no result, and then Excel works it out.
        (CellValue::Empty, _) => cell.formula().map(|formula| format!("={formula}")).unwrap_or_default(),
        (_, Some(runs)) if !runs.is_empty() => {
            return marked(runs.iter().map(|run| (&*run.text, office::position(&run.vert_align))), format);
        }
        _ => book.format_cell_value(cell),
    };
    marked([(&*text, Position::Normal)], format)
}

fn xls_sheet(source: &xls::Sheet, formats: &[CellFormat]) -> Sheet {
    let mut sheet = Sheet::named(&source.name);
    for (index, (values, styles)) in source.rows.iter().zip(&source.xf).enumerate() {
        let cells = values.iter().zip(styles).map(|(value, &style)| match (value, formats.get(usize::from(style))) {
            (xls::CellValue::Number(number), Some(format)) => {
                marked([(&*format.show(*number), Position::Normal)], format)
            }
            (_, Some(format)) => marked([(&*value.as_text(), Position::Normal)], format),
            // Excel 95 and older.
            (_, None) => source.formats.display(value, style).into_owned(),
        });
        sheet.push(index as u64 + 1, cells.collect());
    }
    for &(first, last, column, _) in &source.merged_cells {
        sheet.fill_down(u64::from(first) + 1, u64::from(last) + 1, column.into());
    }
    for comment in &source.comments {
        sheet.notes.push(format!("{} {}", office::comment_label(comment.author.as_deref()), comment.text));
    }
    sheet
}

/// Excel 2003's XML, which many programs export under the ending `.xls`. Its numbers are taken as they are stored.
fn read_xml(bytes: &[u8]) -> Result<Vec<Sheet>> {
    let text = text::of_markup(bytes)?;
    let mut sheets = Vec::new();
    for source in xml::children(xml::parse(text.trim_start())?.root_element(), "Worksheet") {
        let (mut sheet, mut number) = (Sheet::named(xml::attribute(source, "Name").unwrap_or_default()), 0);
        for row in xml::children(source, "Table").flat_map(|table| xml::children(table, "Row")) {
            let mut cells = Vec::new();
            for cell in xml::children(row, "Cell") {
                let column = xml::number(cell, "Index").map_or(0, |index| index.saturating_sub(1).min(MAX_COLUMNS));
                cells.resize(cells.len().max(column), String::new());
                cells.push(xml::children(cell, "Data").next().map_or_else(String::new, |data| {
                    let is_date = xml::attribute(data, "Type") == Some("DateTime");
                    if is_date { short_date(&xml::all_text(data)) } else { xml::all_text(data) }
                }));
                let covered = xml::number(cell, "MergeAcross").unwrap_or(0).min(MAX_COLUMNS);
                cells.resize(cells.len() + covered, String::new());
            }
            number = xml::number(row, "Index").map_or(number + 1, |index| index as u64);
            sheet.push(number, cells);
        }
        sheets.push(sheet);
    }
    Ok(sheets)
}
