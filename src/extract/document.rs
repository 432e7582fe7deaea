//! Finds a value in a document, allowing for spacing, case, and the usual spellings of numbers and dates.

use super::{dates, figures};
use bigdecimal::BigDecimal;
use serde_json::Value;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::OnceLock;

/// Bytes of the document.
pub type Span = Range<usize>;

pub struct Document {
    pub text: String,
    /// Built on first use, so a document that is refused as too long never pays for it.
    index: OnceLock<Index>,
}

struct Index {
    /// The text in lower case and without blanks.
    folded: String,
    /// For each byte of `folded`, where its character starts in the text.
    origins: Vec<usize>,
    figures: HashMap<BigDecimal, Vec<Span>>,
}

fn fold(character: char) -> impl Iterator<Item = char> {
    let plain = match character {
        '‘' | '’' => '\'',
        '“' | '”' => '"',
        '‐'..='―' | '−' => '-',
        other => other,
    };
    plain.to_lowercase().filter(|character| !character.is_whitespace())
}

/// Whether two neighbours are parts of one word or one number. Scripts without spaces part anywhere.
fn joined(left: char, right: char) -> bool {
    let in_word = |character: char| {
        character.is_alphabetic()
            && !matches!(character, '\u{e00}'..='\u{eff}' | '\u{2e80}'..='\u{d7af}' | '\u{f900}'..)
    };
    (in_word(left) && in_word(right)) || (left.is_numeric() && right.is_numeric())
}

impl Document {
    pub fn new(text: String) -> Self {
        Self { text, index: OnceLock::new() }
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| {
            let (mut folded, mut origins) = (String::new(), Vec::new());
            for (at, character) in self.text.char_indices() {
                folded.extend(fold(character));
                origins.resize(folded.len(), at);
            }
            let mut figures = HashMap::<_, Vec<_>>::new();
            figures::scan(&self.text).for_each(|(figure, span)| figures.entry(figure).or_default().push(span));
            Index { folded, origins, figures }
        })
    }

    /// Every place that has this text, even inside a word.
    pub fn fragments(&self, text: &str) -> Vec<Span> {
        let (Index { folded, origins, .. }, wanted) = (self.index(), text.chars().flat_map(fold).collect::<String>());
        let span = |at: usize| origins[at]..self.text.ceil_char_boundary(origins[at + wanted.len() - 1] + 1);
        if wanted.is_empty() { Vec::new() } else { folded.match_indices(&wanted).map(|(at, _)| span(at)).collect() }
    }

    /// Every place that states a string or a number as a whole.
    pub fn places(&self, value: &Value) -> Vec<Span> {
        match value {
            Value::Number(number) => {
                self.index().figures.get(&crate::json::decimal(number)).cloned().unwrap_or_default()
            }
            Value::String(text) => {
                let is_boundary = |at: usize| {
                    let neighbours = self.text[..at].chars().next_back().zip(self.text[at..].chars().next());
                    !neighbours.is_some_and(|(left, right)| joined(left, right))
                };
                let mut places = self.fragments(text);
                places.retain(|span| is_boundary(span.start) && is_boundary(span.end));
                if places.is_empty() { dates::places(&self.text, text) } else { places }
            }
            _ => Vec::new(),
        }
    }

    /// Whether a span is only a part of a code such as `HB-2071-X`. A label may touch it, as in `No.2071`.
    pub fn is_inside_code(&self, span: &Span) -> bool {
        fn goes_on(mut outwards: impl Iterator<Item = char>) -> bool {
            match [outwards.next(), outwards.next(), outwards.next()] {
                [_, Some('-' | '_' | '/'), Some(beyond)] => beyond.is_ascii_alphanumeric(),
                [Some(edge), Some('.'), Some(beyond)] => edge.is_ascii_digit() && beyond.is_ascii_digit(),
                [_, next, _] => next.is_some_and(|next| next.is_ascii_alphanumeric()),
            }
        }
        let (after_first, last) =
            (self.text.ceil_char_boundary(span.start + 1), self.text.floor_char_boundary(span.end - 1));
        goes_on(self.text[..after_first].chars().rev()) || goes_on(self.text[last..].chars())
    }

    /// A span in characters, as results give it.
    pub fn characters(&self, span: Span) -> (usize, usize) {
        let start = self.text[..span.start].chars().count();
        (start, start + self.text[span].chars().count())
    }
}

/// The runs of letters and the runs of digits in a text.
pub fn words(text: &str) -> impl Iterator<Item = Span> {
    let mut characters = text.char_indices().peekable();
    std::iter::from_fn(move || {
        let (start, first) = characters.find(|(_, character)| character.is_alphanumeric())?;
        while characters.next_if(|&(_, next)| joined(first, next)).is_some() {}
        Some(start..characters.peek().map_or(text.len(), |&(end, _)| end))
    })
}
