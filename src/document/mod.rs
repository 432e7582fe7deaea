//! From files and folders to documents. It needs no language model.
//!
//! ```no_run
//! use formwork::document::{Inputs, ReadOptions, read};
//!
//! for input in read(&Inputs::new(["inbox"]), &ReadOptions::default())? {
//!     match input.document {
//!         Ok(document) => println!("{}: {}", input.id, document.text),
//!         Err(cause) => println!("{}: {cause}", input.id),
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod build;
mod content;
mod files;
mod format;
mod job_file;
pub(crate) mod lines;
mod recode;

#[cfg(feature = "documents")]
mod csv_rows;
#[cfg(feature = "documents")]
mod formats;
#[cfg(feature = "documents")]
mod layout;
#[cfg(feature = "documents")]
mod ocr;
#[cfg(feature = "documents")]
mod reader;
#[cfg(feature = "documents")]
mod rows;
#[cfg(feature = "documents")]
mod sandbox;

pub use content::{Block, BlockKind, Document, Page, Part, Region, Table, Word};
pub use files::{InputFile, Inputs};
pub use format::Format;
pub(crate) use job_file::JobFile;
#[cfg(feature = "documents")]
pub use {
    reader::{Input, ReadOptions, Reader, count, read},
    sandbox::enable_sandbox,
};

/// The largest file that is one document, and the longest line of a file of many.
pub const MAX_DOCUMENT_BYTES: u64 = 256 << 20;

/// A word that OCR read with less confidence than this is doubtful. docs/ocr.md has the error rates on both sides.
pub const DOUBTFUL_CONFIDENCE: f32 = 0.95;
