//! Turns documents into validated JSON with an open-weights model on your own machine.
//!
//! A [`Schema`] says what is valid, a [`Generator`] writes replies, and an [`Extractor`] runs the
//! loop between them: prompt, recover, validate, repair. The result is a valid value or a typed
//! [`Failure`], never a part of one.
//!
//! ```
//! use formwork::{Extractor, testing::ScriptedGenerator};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Person {
//!     name: String,
//!     /// In years.
//!     age: u8,
//! }
//!
//! // For a real model: `formwork::load_model("smollm2-360m", &ModelOptions::default())?`
//! let generator = ScriptedGenerator::new([r#"{"name": "Ada", "age": 36}"#]);
//! let found = Extractor::typed(generator).extract::<Person>("Ada died at 36.")?;
//! assert_eq!(found.value.age, 36);
//! assert_eq!(found.sources["/name"], (0, 3));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A schema that is known only at run time goes into a [`Task`], and gives JSON values:
//!
//! ```
//! use formwork::{Extractor, Options, Schema, Task, testing::ScriptedGenerator};
//!
//! let task = Task::new(Schema::from_field_list("name, age int")?, &[], Options::default())?;
//! let generator = ScriptedGenerator::new([r#"{"name": "Ada", "age": 36}"#]);
//! let found = Extractor::new(generator, task).extract("Ada died at 36.")?;
//! assert_eq!(found.value["age"], 36);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![warn(clippy::print_stdout, clippy::print_stderr)]
#![cfg_attr(not(feature = "model"), allow(dead_code))]

mod evidence;
mod extract;
mod fault;
pub mod generate;
mod json;
mod outline;
mod recover;
#[cfg(feature = "remote")]
mod remote;
mod schema;
mod score;
pub mod testing;

#[cfg(feature = "model")]
mod engine;
#[cfg(feature = "model")]
mod grammar;
#[cfg(feature = "model")]
mod kernels;
#[cfg(feature = "model")]
mod learn;
#[cfg(feature = "model")]
mod lm;
#[cfg(feature = "model")]
mod load;
#[cfg(feature = "model")]
mod model;
#[cfg(feature = "model")]
mod serve;
#[cfg(feature = "model")]
mod store;
#[cfg(feature = "model")]
mod text;

pub use evidence::DateOrder;
pub use extract::{
    Clock, Example, Extraction, Extractor, Failure, Options, Outcome, Reason, RejectedReply, Task, TaskError, Typed,
};
pub use fault::{Fault, Kind, Rejection};
pub use generate::{Generator, Usage};
pub use json::{Path, inline as json_line, parse_value as parse_json};
#[doc(hidden)]
pub use outline::Outline;
#[cfg(feature = "remote")]
pub use remote::{Remote, RemoteError};
pub use schema::{Draft, Enforcer, KeywordUse, ReadySchema, Report, Schema, SchemaError, SchemaOptions};
pub use score::{Mistake, Score, Tally};
#[cfg(feature = "model")]
#[doc(hidden)]
pub use serve::{Server, ServerOptions};
#[cfg(feature = "model")]
pub use {
    grammar::Acceptor,
    kernels::Kernel,
    learn::{LearnError, LearnOptions, Learnt, Progress, check_adapter, learn},
    load::{CatalogueEntry, Device, Family, LoadError, ModelOptions, load_model, load_prompter, model_identity},
    store::DiskCache,
    text::Prompter,
};

/// The parts below the text level, for this crate's benchmarks and tests.
#[cfg(feature = "model")]
#[doc(hidden)]
pub mod internals {
    pub use crate::grammar::{Grammars, Writer};
    pub use crate::lm::{Cache, Feed, LanguageModel, Logits, Wanted};
    pub use crate::load::tiny::SEED as TINY_SEED;
    pub use crate::load::tiny_files::{tiny_files, tiny_gguf};
    pub use crate::load::{load_decoder, load_reference};
}

/// Drops a byte-order mark, and turns the UTF-16 that it may announce into UTF-8.
#[doc(hidden)]
pub fn decoded(bytes: impl std::io::Read) -> impl std::io::Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// Decodes UTF-8 or Windows-1252.
#[doc(hidden)]
pub fn text_of(bytes: &[u8]) -> Result<std::borrow::Cow<'_, str>, String> {
    match str::from_utf8(bytes) {
        Ok(text) => Ok(text.into()),
        Err(_) if bytes.iter().any(|byte| matches!(byte, 0..=8 | 14..=25)) => Err("it is binary data, not text".into()),
        Err(_) => Ok(encoding_rs::WINDOWS_1252.decode_without_bom_handling(bytes).0),
    }
}

/// Reads all the bytes, unless there are more than `max_bytes`.
#[doc(hidden)]
pub fn read_bytes(source: impl std::io::Read, max_bytes: u64) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if std::io::Read::read_to_end(&mut source.take(max_bytes + 1), &mut bytes)? as u64 > max_bytes {
        return Err(std::io::Error::other(format!("it is larger than the limit of {} MB", max_bytes >> 20)));
    }
    Ok(bytes)
}

/// Reads a whole text, unless it is longer than `max_bytes`.
#[doc(hidden)]
pub fn read_text(bytes: impl std::io::Read, max_bytes: u64) -> std::io::Result<String> {
    Ok(text_of(&read_bytes(decoded(bytes), max_bytes)?).map_err(std::io::Error::other)?.into_owned())
}

/// Whether a URL's host is this machine.
fn is_loopback(url: &url::Url) -> bool {
    match url.host() {
        Some(url::Host::Domain(name)) => name == "localhost",
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}
