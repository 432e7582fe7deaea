//! The rows of a CSV or TSV file, as people save them.

use super::inputs::MAX_DOCUMENT_BYTES;
use csv::ByteRecord;
use std::collections::VecDeque;
use std::io::{self, Cursor, Read};

/// A header is looked for in this much of a table, below any title.
const HEADER_SEARCH_BYTES: u64 = 64 << 10;
const HEADER_SEARCH_ROWS: usize = 20;

pub struct Row {
    pub line: u64,
    pub cells: Result<ByteRecord, &'static str>,
}

pub struct Table {
    pub header: Vec<String>,
    separator: u8,
    reader: csv::Reader<Recorder>,
    next_line: u64,
    ready: VecDeque<Row>,
}

/// Keeps the bytes that were read, since the CSV reader forgives a stray quotation mark without a word.
struct Recorder {
    source: Box<dyn Read>,
    bytes: VecDeque<u8>,
}

impl Read for Recorder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.bytes.len() as u64 > MAX_DOCUMENT_BYTES {
            return Err(io::Error::other("a row is larger than the limit, so the rest was not read"));
        }
        self.source.read(buffer).inspect(|&length| self.bytes.extend(&buffer[..length]))
    }
}

fn reader<R: Read>(separator: u8, source: R) -> csv::Reader<R> {
    csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(source)
}

/// The cells up to the last that is not blank.
fn width(row: &ByteRecord) -> usize {
    row.len() - row.iter().rev().take_while(|cell| cell.trim_ascii().is_empty()).count()
}

impl Table {
    /// The header is the first row with a cell that `is_wanted`, if only narrower rows, such as a title, lie above it.
    pub fn open(
        file: impl Read + 'static,
        prefer_tabs: bool,
        is_wanted: impl Fn(&str) -> bool,
    ) -> anyhow::Result<Option<Self>> {
        let (mut file, mut head) = (formwork::decoded(file), Vec::new());
        file.by_ref().take(HEADER_SEARCH_BYTES).read_to_end(&mut head)?;
        let names =
            |row: &ByteRecord| row.iter().map(|cell| String::from_utf8_lossy(cell).into_owned()).collect::<Vec<_>>();
        let header_with = |&separator: &u8| {
            let rows: Vec<_> =
                reader(separator, &head[..]).into_byte_records().take(HEADER_SEARCH_ROWS).flatten().collect();
            let index = rows.iter().position(|row| names(row).iter().any(|name| is_wanted(name)))?;
            let is_title = |row| width(row) < width(&rows[index]).max(2);
            rows[..index].iter().all(is_title).then(|| (separator, index, names(&rows[index])))
        };
        let separators = if prefer_tabs { b"\t,;|" } else { b",;\t|" };
        let Some((separator, index, header)) = separators.iter().find_map(header_with) else { return Ok(None) };
        let recorder = Recorder { source: Box::new(Cursor::new(head).chain(file)), bytes: VecDeque::new() };
        let mut table =
            Self { header, separator, reader: reader(separator, recorder), next_line: 1, ready: VecDeque::new() };
        for _ in 0..=index {
            table.read_record()?;
        }
        Ok(Some(table))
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
        let blank = raw.iter().take_while(|byte| b"\r\n".contains(byte)).count();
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
                self.add(line, record);
                continue;
            }
            // The quotation mark was only text, and the lines that it swallowed are rows, if they have a row's cells.
            let separator = self.separator;
            for (line, text) in
                (line..).zip(raw.split(|&byte| byte == b'\n')).filter(|(_, text)| !text.trim_ascii().is_empty())
            {
                let cells: ByteRecord =
                    text.strip_suffix(b"\r").unwrap_or(text).split(|&byte| byte == separator).collect();
                if cells.len() == self.header.len() {
                    self.add(line, cells);
                } else {
                    self.ready.push_back(Row {
                        line,
                        cells: Err("a quotation mark here or above is not closed at the end of its cell"),
                    });
                }
            }
        }
        Ok(self.ready.pop_front())
    }

    fn add(&mut self, line: u64, cells: ByteRecord) {
        match width(&cells) {
            0 => {}
            // An unquoted separator would otherwise cut the text short, unnoticed.
            width if width > self.header.len() => {
                self.ready.push_back(Row { line, cells: Err("the row has more cells than the header") })
            }
            _ => self.ready.push_back(Row { line, cells: Ok(cells) }),
        }
    }
}

/// Whether each cell that opens with a quotation mark closes with one.
fn quotes_are_sound(row: &[u8], separator: u8) -> bool {
    let (mut bytes, mut at_cell_start) = (row.iter().copied().peekable(), true);
    while let Some(byte) = bytes.next() {
        if at_cell_start && byte == b'"' {
            loop {
                if !bytes.any(|byte| byte == b'"') {
                    return false;
                }
                if bytes.next_if_eq(&b'"').is_none() {
                    break;
                }
            }
            while bytes.next_if_eq(&b' ').is_some() {}
            if bytes.peek().is_some_and(|next| ![separator, b'\r', b'\n'].contains(next)) {
                return false;
            }
        }
        at_cell_start = byte == separator;
    }
    true
}
