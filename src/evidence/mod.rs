//! What a text states: its words, figures, dates and addresses, in the spellings that people use.

mod addresses;
pub mod codes;
mod date_basis;
mod dates;
mod figures;
mod indexed;
pub mod labels;
pub mod normalise;
mod passages;
#[cfg(test)]
mod tests;
mod times;
mod words;

pub use addresses::addresses_in;
pub use date_basis::has_basis;
pub use dates::{DateOrder, OrderProblem, day_of};
pub use figures::scan as figures_in;
pub use indexed::IndexedText;
pub use passages::{Edge, Passage};
pub use times::time_of_day;
pub use words::{Span, overlap, words};
