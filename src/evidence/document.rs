//! Finds a value in a document, allowing for spacing, case, and the usual spellings of numbers and dates.

use super::dates::{Dates, day_of};
use super::passages::Quotable;
use super::times::{self, Clock, clock_of};
use super::{addresses, figures};
use bigdecimal::BigDecimal;
use serde_json::Value;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::OnceLock;

const CHARACTER_BLOCK: usize = 1024;

/// Bytes of the document.
pub type Span = Range<usize>;

pub fn overlap(one: &Span, other: &Span) -> bool {
    one.start < other.end && other.start < one.end
}

pub struct Document {
    pub text: String,
    /// Built on first use, so a document that is refused as too long never pays for it.
    index: OnceLock<Index>,
    quotable: OnceLock<Quotable>,
    dates: OnceLock<Dates>,
    times: OnceLock<HashMap<Clock, Vec<Span>>>,
    /// For each block of bytes, so that a long document with many sources is not counted through for each.
    characters_before: OnceLock<Vec<usize>>,
}

struct Index {
    folded: Folded,
    figures: HashMap<BigDecimal, Vec<Span>>,
}

/// A text in lower case and without blanks.
pub(super) struct Folded {
    text: String,
    /// For each byte, where its character starts in the original.
    origins: Vec<usize>,
}

impl Folded {
    pub fn new(original: &str, keep: impl Fn(char) -> bool) -> Self {
        let (mut text, mut origins) = (String::new(), Vec::new());
        for (at, character) in original.char_indices().filter(|&(_, character)| keep(character)) {
            text.extend(fold(character));
            origins.resize(text.len(), at);
        }
        Self { text, origins }
    }

    /// The places in the original that fold to `wanted`, overlapping ones too.
    pub fn find(&self, wanted: &str, original: &str) -> impl Iterator<Item = Span> {
        let next_from =
            move |from: usize| Some(from + memchr::memmem::find(self.text.as_bytes().get(from..)?, wanted.as_bytes())?);
        let starts =
            std::iter::successors(next_from(0).filter(|_| !wanted.is_empty()), move |start| next_from(start + 1));
        starts.map(|at| self.origins[at]..original.ceil_char_boundary(self.origins[at + wanted.len() - 1] + 1))
    }
}

pub(super) fn fold(character: char) -> impl Iterator<Item = char> {
    let plain = match character {
        '‘' | '’' => '\'',
        '“' | '”' => '"',
        '‐'..='―' | '−' => '-',
        other => other,
    };
    plain.to_lowercase().filter(|character| !character.is_whitespace())
}

/// Whether two neighbours are parts of one word or one number. Scripts without spaces part anywhere.
pub(super) fn joined(left: char, right: char) -> bool {
    let in_word = |character: char| {
        let is_accent = ('\u{300}'..='\u{36f}').contains(&character);
        (character.is_alphabetic() || is_accent)
            && !matches!(character, '\u{e00}'..='\u{eff}' | '\u{2e80}'..='\u{d7af}' | '\u{f900}'..)
    };
    (in_word(left) && in_word(right)) || (left.is_numeric() && right.is_numeric())
}

impl Document {
    pub fn new(text: String) -> Self {
        Self {
            text,
            index: OnceLock::new(),
            quotable: OnceLock::new(),
            dates: OnceLock::new(),
            times: OnceLock::new(),
            characters_before: OnceLock::new(),
        }
    }

    pub fn dates(&self) -> &Dates {
        self.dates.get_or_init(|| Dates::scan(&self.text))
    }

    pub fn clock_places(&self, clock: Clock) -> &[Span] {
        self.times.get_or_init(|| times::scan(&self.text)).get(&clock).map_or(&[], Vec::as_slice)
    }

    pub fn emails(&self) -> impl Iterator<Item = &str> {
        addresses::emails_in(&self.text)
    }

    pub fn figures(&self) -> impl Iterator<Item = &BigDecimal> {
        self.index().figures.keys()
    }

    pub(super) fn quotable(&self) -> &Quotable {
        self.quotable.get_or_init(|| Quotable::new(&self.text))
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| {
            let mut figures = HashMap::<_, Vec<_>>::new();
            figures::scan(&self.text).for_each(|(figure, span)| figures.entry(figure).or_default().push(span));
            Index { folded: Folded::new(&self.text, |_| true), figures }
        })
    }

    /// Every place that has this text, even inside a word.
    pub fn fragments(&self, text: &str) -> Vec<Span> {
        self.index().folded.find(&text.chars().flat_map(fold).collect::<String>(), &self.text).collect()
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
                if places.is_empty() {
                    places = match day_of(text) {
                        Some(day) => self.dates().places(day),
                        None => clock_of(text).map(|clock| self.clock_places(clock).to_vec()).unwrap_or_default(),
                    };
                }
                if places.is_empty() && addresses::addresses_in(text).next() == Some(text) {
                    places = self.address_places(text);
                }
                places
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
        let block = span.start / CHARACTER_BLOCK;
        let starts = |bytes: &[u8]| bytes.iter().filter(|&&byte| byte & 0xc0 != 0x80).count();
        let running = |sum: &mut usize, bytes| Some(std::mem::replace(sum, *sum + starts(bytes)));
        let before = self
            .characters_before
            .get_or_init(|| self.text.as_bytes().chunks(CHARACTER_BLOCK).scan(0, running).collect());
        let start = before[block] + starts(&self.text.as_bytes()[block * CHARACTER_BLOCK..span.start]);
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
