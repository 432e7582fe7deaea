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

pub mod batch;
pub mod document;
mod encoding;
mod evidence;
mod extract;
pub mod generate;
mod json;
mod record;
mod schema;
mod score;
pub mod testing;
mod warning;

#[cfg(feature = "model")]
mod digest;
#[cfg(feature = "model")]
mod engine;
#[cfg(feature = "hub")]
mod hub;
#[cfg(feature = "model")]
mod kernels;
#[cfg(feature = "model")]
mod learn;
#[cfg(feature = "model")]
mod load;
#[cfg(feature = "model")]
mod lru;
#[cfg(feature = "model")]
mod model;
#[cfg(feature = "model")]
mod provider;
#[cfg(feature = "model")]
mod serve;

#[cfg(feature = "documents")]
use encoding::read_bytes;
#[doc(hidden)]
pub use encoding::read_text;
use encoding::{decoded, text_of};
pub use evidence::DateOrder;
pub use extract::{
    Clock, Example, Extraction, Extractor, Failure, Options, Outcome, Reason, RejectedReply, Task, TaskError, Typed,
};
#[cfg(feature = "remote")]
pub use generate::remote::{Remote, RemoteError};
pub use generate::{Generator, Usage};
#[cfg(feature = "hub")]
pub use hub::{Download, OnDownload};
pub use json::{Path, inline as json_line, parse_value as parse_json};
pub use record::{Record, Reject};
pub use schema::fault::{Fault, Kind, Rejection};
pub use schema::{Draft, Enforcer, KeywordUse, ReadySchema, Report, Schema, SchemaError, SchemaOptions};
pub use score::{Mistake, Score, Tally};
#[cfg(feature = "model")]
#[doc(hidden)]
pub use serve::{Server, ServerOptions};
pub use warning::{Doubts, Warning, WarningKind};
#[cfg(feature = "model")]
pub use {
    engine::grammar::Acceptor,
    engine::tokenizer::Prompter,
    kernels::Kernel,
    learn::{LearnError, LearnOptions, Learnt, Progress, adapter_prefix, learn},
    load::{CatalogueEntry, Device, Family, LoadError, ModelOptions, load_model, load_prompter, model_identity},
    model::disk_cache::DiskCache,
    provider::Model,
};

/// The parts below the text level, for this crate's benchmarks and tests.
#[cfg(feature = "model")]
#[doc(hidden)]
pub mod internals {
    pub use crate::engine::grammar::{GrammarState, Grammars};
    pub use crate::load::tiny::SEED as TINY_SEED;
    pub use crate::load::tiny_files::{tiny_files, tiny_gguf};
    pub use crate::load::{load_decoder, load_reference};
    pub use crate::model::lm::{Cache, Feed, LanguageModel, LogitSelection, Logits};
}
