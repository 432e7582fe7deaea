//! What a document states: its words, figures, dates and addresses, in the spellings that people use.

mod addresses;
mod dates;
mod document;
mod figures;
mod passages;

pub use addresses::addresses_in;
pub use dates::{DateOrder, Doubt, day_of};
pub use document::{Document, Span, words};
pub use passages::{Edge, Passage};
