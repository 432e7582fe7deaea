//! From a file to its documents. One that cannot be read still has its id, and the cause.

use super::formats::{Parsed, Request, archive, kind, text};
use super::lines::stream;
use super::ocr::models::ModelFiles;
use super::sandbox::Sandbox;
use super::{Document, Format, InputFile, Inputs, MAX_DOCUMENT_BYTES};
use crate::hub::OnDownload;
use anyhow::{Result, anyhow};
use serde_json::{Map, Value};
use std::io::{BufRead, BufReader, Cursor, Read};
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::mpsc::sync_channel;
use std::time::Duration;

/// A document as it was found among the inputs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Input {
    /// A file's path, `FILE/MEMBER` within an archive, or a row's own id, or else `FILE:LINE`.
    pub id: Value,
    /// The document, or why it cannot be read.
    pub document: Result<Document, String>,
    /// The row's other columns that [`ReadOptions::carry`] names.
    pub carried: Map<String, Value>,
}

impl Input {
    pub fn new(id: impl Into<Value>, document: Result<impl Into<Document>, String>) -> Self {
        Self { id: id.into(), document: document.map(Into::into), carried: Map::new() }
    }

    fn unreadable(name: &str, cause: impl std::fmt::Display) -> Self {
        Self::new(name, Err::<Document, _>(format!("cannot read {name}: {cause:#}")))
    }
}

#[derive(Clone, Debug)]
pub struct ReadOptions {
    /// The field or column that holds each row's document. A table that has no column of the default name is one
    /// document, and so is any table if this is empty.
    pub text_field: String,
    pub id_field: String,
    /// Other fields or columns to keep with each row.
    pub carry: Vec<String>,
    /// What parts a table's cells. By default, the comma, semicolon, tab or bar in its header.
    pub separator: Option<u8>,
    /// Time for reading one file, unless it is plain text. It starts again with each member, and each step of OCR.
    pub timeout: Duration,
    /// A folder with a PP-OCR detector and recogniser in ONNX. Without one, they are downloaded when first needed.
    pub ocr: Option<PathBuf>,
    /// How many threads OCR uses.
    pub threads: usize,
    pub on_download: OnDownload,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            text_field: "text".into(),
            id_field: "id".into(),
            carry: Vec::new(),
            separator: None,
            timeout: Duration::from_secs(60),
            ocr: None,
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            on_download: OnDownload::default(),
        }
    }
}

/// Takes each document, and breaks when it wants no more.
pub(super) type Taker<'a> = &'a mut dyn FnMut(Input) -> ControlFlow<()>;

/// Reads files one after another, and keeps what they can share.
pub struct Reader {
    options: ReadOptions,
    sandbox: Sandbox,
}

impl Reader {
    pub fn new(options: &ReadOptions) -> Self {
        let ReadOptions { ocr, threads, on_download, .. } = options.clone();
        let ocr_setup = move || {
            let files = ocr.map_or_else(|| ModelFiles::download(&on_download), |folder| ModelFiles::in_folder(&folder));
            files.map(|files| (files, threads.max(1))).map_err(|cause| format!("{cause:#}"))
        };
        Self { options: options.clone(), sandbox: Sandbox::new(options.timeout, ocr_setup) }
    }

    /// Hands over each of a file's documents, as soon as it is read.
    pub fn read(&mut self, file: &InputFile, take: Taker) -> ControlFlow<()> {
        // A reader that died would look like the end of the input.
        match catch_unwind(AssertUnwindSafe(|| self.read_file(file, take))) {
            Ok(Ok(flow)) => flow,
            Ok(Err(cause)) => take(Input::unreadable(&file.name, cause)),
            Err(_) => take(Input::unreadable(&file.name, "its reader failed")),
        }
    }

    /// Rows and mailboxes are streamed, so they may be of any size. Plain text needs no parser.
    fn read_file(&mut self, file: &InputFile, take: Taker) -> Result<ControlFlow<()>> {
        let (name, mut source) = (&*file.name, BufReader::with_capacity(kind::HEAD_BYTES, file.open()?));
        match kind::of_head(source.fill_buf()?, file.format, file.is_forced) {
            Some(format) if format.has_rows() => return self.options.read_lines(name, format, stream(source), take),
            Some(Format::Mbox) => return Ok(self.read_mailbox(name, source, take)),
            _ => {}
        }
        let bytes = crate::read_bytes(source, MAX_DOCUMENT_BYTES)?;
        // A pipe may have given only a few bytes at first.
        if kind::of_head(&bytes, file.format, file.is_forced) == Some(Format::Text) {
            return Ok(take(Input::new(name, Ok(text::plain(&bytes)?))));
        }
        self.parse(name, &Request { format: file.format, is_forced: file.is_forced }, &bytes, take)
    }

    fn read_mailbox(&mut self, name: &str, mailbox: impl Read, take: Taker) -> ControlFlow<()> {
        let mut mails = archive::mails(mailbox).peekable();
        if mails.peek().is_none() {
            return take(Input::unreadable(name, "it holds no mails"));
        }
        mails.try_for_each(|mail| {
            let (name, request) = (format!("{name}/{}", mail.name), Request { format: mail.format, is_forced: true });
            let read = mail.bytes.and_then(|bytes| self.parse(&name, &request, &bytes, take));
            read.unwrap_or_else(|cause| take(Input::unreadable(&name, cause)))
        })
    }

    fn parse(&mut self, name: &str, request: &Request, bytes: &[u8], take: Taker) -> Result<ControlFlow<()>> {
        self.sandbox.parse(request, bytes, &mut |member, parsed| {
            let name = member.map_or_else(|| name.to_owned(), |member| format!("{name}/{member}"));
            let read = match parsed {
                Ok(Parsed::Document(document)) => Ok(take(Input::new(&*name, Ok(document)))),
                Ok(Parsed::Sheets(sheets)) => self.options.read_sheets(&name, sheets, take),
                Ok(Parsed::Rows(format, text)) => {
                    self.options.read_lines(&name, format, stream(Cursor::new(text)), take)
                }
                Err(cause) => Err(anyhow!(cause)),
            };
            read.unwrap_or_else(|cause| take(Input::unreadable(&name, cause)))
        })
    }
}

/// Every document of the inputs, in order. They are read on a thread, one ahead of the caller.
///
/// # Errors
/// If the only input is missing. Among several, one that is missing is an [`Input`] with that cause.
pub fn read(inputs: &Inputs, options: &ReadOptions) -> Result<impl Iterator<Item = Input> + use<>> {
    let (mut files, mut reader, (sender, documents)) =
        (inputs.document_files(&[])?, Reader::new(options), sync_channel(1));
    let mut send = move |input| sender.send(input).map_or(ControlFlow::Break(()), ControlFlow::Continue);
    std::thread::spawn(move || files.try_for_each(|file| reader.read(&file, &mut send)));
    Ok(documents.into_iter())
}

/// About how many documents the inputs hold, less the files that a run `writes`. `None` if some are rows on a pipe.
pub fn count(inputs: &Inputs, options: &ReadOptions, writes: &[std::path::PathBuf]) -> Option<u64> {
    let (mut reader, mut documents) = (Reader::new(options), 0);
    for file in inputs.document_files(writes).ok()? {
        if !file.format.has_rows() {
            documents += 1;
            continue;
        }
        file.location.as_ref()?;
        let _ = reader.read(&file, &mut |_| {
            documents += 1;
            ControlFlow::Continue(())
        });
    }
    Some(documents)
}
