//! The rows of a CSV or TSV file, as people save them.

use super::MAX_DOCUMENT_BYTES;
use super::formats::csv::{quotes_are_sound, reader};
use super::formats::workbook::Sheet;
use super::lines::Stream;
use anyhow::Result;
use csv::ByteRecord;
use std::collections::VecDeque;
use std::io::{self, BufRead, Chain, Cursor, Read};

/// A header is looked for in this much of a table, below any title.
const HEADER_SEARCH_BYTES: u64 = 64 << 10;
const HEADER_SEARCH_LINES: usize = 40;

pub struct Row {
    pub line: u64,
    pub cells: Result<Vec<String>, String>,
}

pub struct CsvRows {
    pub header: Vec<String>,
    text_column: usize,
    separator: u8,
    /// The bytes are kept since the CSV reader forgives a stray quotation mark without a word.
    reader: csv::Reader<Recorder<Chain<Cursor<Vec<u8>>, Stream>>>,
    next_line: u64,
    ready: VecDeque<Row>,
}

/// The cells up to the last that is not blank.
fn width(row: &ByteRecord) -> usize {
    row.len() - row.iter().rev().take_while(|cell| cell.trim_ascii().is_empty()).count()
}

fn texts(row: &ByteRecord) -> Result<Vec<String>, String> {
    row.iter().map(|cell| Ok(crate::text_of(cell)?.into_owned())).collect()
}

fn unpadded(row: &ByteRecord) -> Result<Vec<String>, String> {
    if row.iter().any(|cell| cell.starts_with(b" \"")) {
        return Err(
            "a space stands before a cell's opening quotation mark, so it is unclear where the cell ends".into()
        );
    }
    texts(&row.iter().map(|cell| cell.strip_prefix(b" ").unwrap_or(cell)).collect())
}

fn names(row: &ByteRecord, wanted: &str) -> bool {
    texts(row).is_ok_and(|names| names.iter().any(|name| same_name(name, wanted)))
}

fn records(head: &[u8], separator: u8) -> Vec<ByteRecord> {
    reader(separator, head).into_byte_records().flatten().take(HEADER_SEARCH_LINES).collect()
}

/// Which row is the header: the first that names the text, if it names the id too or only a narrower title lies above it.
fn find_header(rows: &[ByteRecord], text_name: &str, id_name: &str) -> Option<usize> {
    let index = rows.iter().position(|row| names(row, text_name))?;
    let is_title = |row| width(row) < width(&rows[index]).max(2);
    (names(&rows[index], id_name) || rows[..index].iter().all(is_title)).then_some(index)
}

/// A wider header below row `title`: one that names the id too, or that comes next and is not spaced like prose.
fn header_below(title: usize, rows: &[ByteRecord], text_name: &str, id_name: &str) -> Option<usize> {
    let next = (title + 1..rows.len()).find(|&index| width(&rows[index]) > 0)?;
    (next..rows.len()).find(|&index| {
        let row = &rows[index];
        let is_prose = row.iter().any(|cell| cell.starts_with(b" "));
        width(row) > 1 && names(row, text_name) && (names(row, id_name) || (index == next && !is_prose))
    })
}

/// Which of a sheet's rows is the header, by the same rules.
pub fn header_of(sheet: &Sheet, text_name: &str, id_name: &str) -> Option<usize> {
    let rows: Vec<_> =
        sheet.rows.iter().take(HEADER_SEARCH_LINES).map(|(_, cells)| ByteRecord::from(&cells[..])).collect();
    let index = find_header(&rows, text_name, id_name)?;
    Some(header_below(index, &rows, text_name, id_name).filter(|_| width(&rows[index]) == 1).unwrap_or(index))
}

pub enum Table {
    Rows(Box<CsvRows>),
    /// No column has the text's name. It holds the whole file.
    Other(Box<dyn Read>),
}

impl CsvRows {
    pub fn open(mut stream: Stream, separators: &[u8], text_name: &str, id_name: &str) -> Result<Table> {
        let mut head = Vec::new();
        // Line by line, so that a pipe is not waited on for more than the header.
        for _ in 0..HEADER_SEARCH_LINES {
            let length = stream.by_ref().take(HEADER_SEARCH_BYTES - head.len() as u64).read_until(b'\n', &mut head)?;
            let header_with =
                |&separator| Some((separator, find_header(&records(&head, separator), text_name, id_name)?));
            let Some((mut separator, mut index)) = separators.iter().find_map(header_with) else { continue };
            let rows = records(&head, separator);
            // A lone cell may be a title that reads like the column's name.
            if width(&rows[index]) == 1 {
                if length > 0 && rows[index + 1..].iter().all(|row| width(row) == 0) {
                    continue;
                }
                let seen = [&head, stream.buffer()].concat();
                let below = |&separator| {
                    Some((separator, header_below(index, &records(&seen, separator), text_name, id_name)?))
                };
                (separator, index) = separators.iter().find_map(below).unwrap_or((separator, index));
            }
            let reader = reader(separator, Recorder::new(Cursor::new(head).chain(stream)));
            let mut table =
                Self { header: Vec::new(), text_column: 0, separator, reader, next_line: 1, ready: VecDeque::new() };
            for _ in 0..=index {
                table.header = table.read_record()?.and_then(|(record, ..)| texts(&record).ok()).unwrap_or_default();
            }
            table.text_column = table.header.iter().position(|name| same_name(name, text_name)).unwrap_or(0);
            return Ok(Table::Rows(Box::new(table)));
        }
        Ok(Table::Other(Box::new(Cursor::new(head).chain(stream))))
    }

    /// A record, the line that it starts on, and its bytes.
    fn read_record(&mut self) -> csv::Result<Option<(ByteRecord, u64, Vec<u8>)>> {
        let (mut record, start) = (ByteRecord::new(), self.reader.position().byte());
        if !self.reader.read_byte_record(&mut record)? {
            return Ok(None);
        }
        let length = (self.reader.position().byte() - start) as usize;
        let mut raw: Vec<_> = self.reader.get_mut().bytes.drain(..length).collect();
        let count_lines = |bytes: &[u8]| memchr::memchr_iter(b'\n', bytes).count() as u64;
        let blank = raw.iter().take_while(|&&byte| byte == b'\n').count();
        let line = self.next_line + count_lines(&raw[..blank]);
        self.next_line += count_lines(&raw);
        Ok(Some((record, line, raw.split_off(blank))))
    }

    /// The next row that is not blank.
    pub fn next_row(&mut self) -> csv::Result<Option<Row>> {
        while self.ready.is_empty()
            && let Some((record, line, raw)) = self.read_record()?
        {
            if quotes_are_sound(&raw, self.separator) {
                let lines = || raw.split(|&byte| byte == b'\n').filter(|text| !text.is_empty());
                let is_row = |text| memchr::memchr_iter(b'\t', text).count() + 1 == self.header.len();
                // Many programs quote nothing in a TSV file, so two stray marks can pair up.
                if self.separator == b'\t' && self.header.len() > 1 && lines().count() > 1 && lines().all(is_row) {
                    let cause = "quotation marks span lines that each have a row's cells, so it is unclear whether \
                        they are one row or several; save the table as CSV";
                    let numbered = (line..).zip(raw.split(|&byte| byte == b'\n')).filter(|(_, text)| !text.is_empty());
                    self.ready.extend(numbered.map(|(line, _)| Row { line, cells: Err(cause.into()) }));
                } else {
                    self.add(line, record);
                }
                continue;
            }
            // The quotation mark was only text, and the lines that it swallowed are rows, if they have a row's cells.
            let separator = self.separator;
            for (line, text) in
                (line..).zip(raw.split(|&byte| byte == b'\n')).filter(|(_, text)| !text.trim_ascii().is_empty())
            {
                let cells: ByteRecord = text.split(|&byte| byte == separator).collect();
                if cells.len() == self.header.len() {
                    self.add(line, cells);
                } else {
                    let cause = "a quotation mark here or above is not closed at the end of its cell";
                    self.ready.push_back(Row { line, cells: Err(cause.into()) });
                }
            }
        }
        Ok(self.ready.pop_front())
    }

    /// Whether the table was typed with a space after each separator.
    fn is_padded(&self) -> bool {
        self.header.len() > 1 && self.header[1..].iter().all(|name| name.starts_with(' '))
    }

    fn add(&mut self, line: u64, cells: ByteRecord) {
        let cells = match width(&cells) {
            0 => return,
            // An unquoted separator would otherwise cut the text short, unnoticed. Blank cells are spare only
            // if nothing follows the text.
            width if cells.len() > self.header.len() && width > self.text_column + 1 => Err(format!(
                "the row has more cells than the header; quote the cell that holds {:?}, or set the separator",
                char::from(self.separator)
            )),
            _ if self.is_padded() => unpadded(&cells),
            _ => texts(&cells),
        };
        // Exports that were joined repeat their header.
        if self.header.len() == 1 || cells.as_ref() != Ok(&self.header) {
            self.ready.push_back(Row { line, cells });
        }
    }
}

/// No column is wanted by the empty name.
pub fn same_name(found: &str, wanted: &str) -> bool {
    !wanted.is_empty() && found.trim().to_lowercase() == wanted.to_lowercase()
}

/// Keeps the bytes that a parser has read, until they are taken.
pub struct Recorder<R> {
    pub source: R,
    pub bytes: VecDeque<u8>,
}

impl<R> Recorder<R> {
    pub fn new(source: R) -> Self {
        Self { source, bytes: VecDeque::new() }
    }
}

impl<R: Read> Read for Recorder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.bytes.len() as u64 > MAX_DOCUMENT_BYTES {
            return Err(io::Error::other("a row is larger than the limit, so the rest was not read"));
        }
        self.source.read(buffer).inspect(|&length| self.bytes.extend(&buffer[..length]))
    }
}
