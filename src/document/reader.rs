//! From a file to its documents. One that cannot be read still has its id, and the cause.

use super::sandbox::Sandbox;
use super::{Document, Format, InputFile, Inputs, MAX_DOCUMENT_BYTES, formats};
use anyhow::Result;
use serde_json::{Map, Value};
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::sync_channel;
use std::time::Duration;

/// A document as it was found among the inputs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Input {
    /// A file's path, or a row's own id, or else `FILE:LINE`.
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

    pub(crate) fn unreadable(file: &InputFile, cause: impl std::fmt::Display) -> Self {
        Self::new(&*file.name, Err::<Document, _>(file.unreadable(cause)))
    }
}

#[derive(Clone, Debug)]
pub struct ReadOptions {
    /// The field or column that holds each row's document.
    pub text_field: String,
    pub id_field: String,
    /// Other fields or columns to keep with each row.
    pub carry: Vec<String>,
    /// What parts a table's cells. By default, the comma, semicolon, tab or bar in its header.
    pub separator: Option<u8>,
    /// Time for reading one file, unless it is plain text.
    pub timeout: Duration,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            text_field: "text".into(),
            id_field: "id".into(),
            carry: Vec::new(),
            separator: None,
            timeout: Duration::from_secs(60),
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
        Self { options: options.clone(), sandbox: Sandbox::new(options.timeout) }
    }

    /// Hands over each of a file's documents, as soon as it is read.
    pub fn read(&mut self, file: &InputFile, take: Taker) -> ControlFlow<()> {
        let read = || match file.format {
            Format::Jsonl => self.options.read_json(file, take),
            Format::Csv | Format::Tsv => self.options.read_table(file, take),
            _ => self.read_whole(file, take),
        };
        // A reader that died would look like the end of the input.
        match catch_unwind(AssertUnwindSafe(read)) {
            Ok(Ok(flow)) => flow,
            Ok(Err(cause)) => take(Input::unreadable(file, cause)),
            Err(_) => take(Input::unreadable(file, "its reader failed")),
        }
    }

    fn read_whole(&mut self, file: &InputFile, take: Taker) -> Result<ControlFlow<()>> {
        let bytes = crate::read_bytes(file.open()?, MAX_DOCUMENT_BYTES)?;
        // A PDF that comes down a pipe has no name, and may well be all ASCII.
        let format = if bytes.starts_with(b"%PDF-") { Format::Pdf } else { file.format };
        if format == Format::Text {
            return Ok(take(Input::new(&*file.name, Ok(formats::plain(&bytes)?))));
        }
        self.sandbox.parse(&formats::Request { format }, &bytes, &mut |_member, parsed| {
            take(Input::new(&*file.name, parsed.map_err(|cause| file.unreadable(cause))))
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
