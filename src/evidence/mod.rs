//! What a document states: its words, figures, dates and addresses, in the spellings that people use.

mod addresses;
mod dates;
mod document;
mod figures;
mod passages;
mod times;

pub use addresses::addresses_in;
pub use dates::{DateOrder, Doubt, day_of};
pub use document::{Document, Span, overlap, words};
pub use passages::{Edge, Passage};
pub use times::clock_of;
