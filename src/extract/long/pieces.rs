//! Cuts a long text into overlapping pieces, at the most natural boundaries near the right size.

use crate::evidence::Span;
use crate::extract::guide::weights::pieces::{LEAD_DIVISOR, OVERLAP_DIVISOR};

/// A piece that is this short and still does not fit has no room beside the schema and the examples.
pub const MIN_BYTES: usize = 200;
/// From the best place to cut after, to the worst.
const BOUNDARIES: [&[&str]; 5] =
    [&["\n\n", "\n\r\n", "\x0c"], &["\n", "\r"], &[". ", "? ", "! ", "。"], &["; ", ", ", "、", "，"], &[" ", "\t"]];
/// Stands between the start of the document and the piece.
const GAP: &str = "\n[...]\n";

/// A piece of a document as the model reads it: after the start of the document, which says who speaks and what
/// the columns are.
#[derive(Clone)]
pub struct Excerpt {
    /// How many bytes of the document's start come first.
    pub lead: usize,
    pub span: Span,
}

impl Excerpt {
    pub fn new(text: &str, span: Span) -> Self {
        let most = span.len() / LEAD_DIVISOR;
        Self { lead: if span.start > most { boundary(text, most * 2 / 3..most) } else { 0 }, span }
    }

    pub fn text(&self, document: &str) -> String {
        [&document[..self.lead], if self.lead > 0 { GAP } else { "" }, &document[self.span.clone()]].concat()
    }

    /// Where a place in [`Self::text`] lies in the document.
    pub fn original(&self, place: &Span) -> Span {
        let skipped = if self.lead > 0 { self.lead + GAP.len() } else { 0 };
        match place.start < self.lead {
            true => place.start..place.end.min(self.lead),
            false => {
                self.span.start + place.start.saturating_sub(skipped)
                    ..self.span.start + place.end.saturating_sub(skipped)
            }
        }
    }
}

/// Pieces of at most `size` bytes that cover `span`, in order.
pub fn split(text: &str, span: Span, size: usize) -> Vec<Span> {
    let overlap = size / OVERLAP_DIVISOR;
    let (mut pieces, mut start) = (Vec::new(), span.start);
    while span.end - start > size {
        // The last two are made alike, or the very last could be a scrap.
        let reach = start + size.min((span.end - start) * 3 / 5);
        let end = boundary(text, start + (reach - start) * 2 / 3..reach);
        pieces.push(start..end);
        start = boundary(text, end - 2 * overlap..end - overlap / 2);
    }
    pieces.push(start..span.end);
    pieces
}

/// The last of the best places to cut within a window.
fn boundary(text: &str, window: Span) -> usize {
    let (start, end) = (text.floor_char_boundary(window.start), text.floor_char_boundary(window.end));
    let after_last = |marks: &&[&str]| {
        marks.iter().filter_map(|mark| Some(start + text[start..end].rfind(mark)? + mark.len())).max()
    };
    BOUNDARIES.iter().find_map(after_last).unwrap_or(end)
}
