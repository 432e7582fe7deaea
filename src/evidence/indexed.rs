//! Finds a value in a document, allowing for spacing, case, and the usual spellings of numbers and dates.

use super::dates::{Dates, day_of};
use super::normalise::{Folded, fold, is_mark};
use super::times::{self, TimeOfDay, time_of_day};
use super::words::{Span, joined};
use super::{addresses, figures};
use bigdecimal::BigDecimal;
use serde_json::Value;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

const CHARACTER_BLOCK: usize = 1024;

/// A text, with indexes of what it states. Each is built on first use, so a text that is refused never pays for it.
pub struct IndexedText {
    pub text: String,
    index: OnceLock<Index>,
    quotable: OnceLock<Quotable>,
    dates: OnceLock<Dates>,
    times: OnceLock<HashMap<TimeOfDay, Vec<Span>>>,
    /// The places of each string that was looked up, since a list may hold the same one thousands of times.
    strings: Mutex<HashMap<String, Arc<[Span]>>>,
    /// The count of characters before each block of bytes, which makes [`Self::characters`] quick on a long text.
    characters_before: OnceLock<Vec<usize>>,
}

struct Index {
    folded: Folded,
    figures: HashMap<BigDecimal, Arc<[Span]>>,
}

/// The index for passages, in which punctuation does not count.
pub(super) struct Quotable {
    pub letters: Folded,
    /// The longest run of punctuation and spaces.
    pub most_marks: usize,
}

impl IndexedText {
    pub fn new(text: String) -> Self {
        Self {
            text,
            index: OnceLock::new(),
            quotable: OnceLock::new(),
            dates: OnceLock::new(),
            times: OnceLock::new(),
            strings: Mutex::default(),
            characters_before: OnceLock::new(),
        }
    }

    pub fn dates(&self) -> &Dates {
        self.dates.get_or_init(|| Dates::scan(&self.text))
    }

    pub fn time_places(&self, time: TimeOfDay) -> &[Span] {
        self.times.get_or_init(|| times::scan(&self.text)).get(&time).map_or(&[], Vec::as_slice)
    }

    pub fn emails(&self) -> impl Iterator<Item = &str> {
        addresses::emails_in(&self.text)
    }

    pub fn figures(&self) -> impl Iterator<Item = &BigDecimal> {
        self.index().figures.keys()
    }

    pub(super) fn quotable(&self) -> &Quotable {
        self.quotable.get_or_init(|| {
            let runs = self.text.split(|character| !is_mark(character)).map(|marks| marks.chars().count());
            Quotable {
                letters: Folded::new(&self.text, |character| !is_mark(character)),
                most_marks: runs.max().unwrap_or(0),
            }
        })
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| {
            let mut figures = HashMap::<_, Vec<_>>::new();
            for (figure, span) in figures::scan(&self.text) {
                figures.entry(figure).or_default().push(span);
            }
            let figures = figures.into_iter().map(|(figure, places)| (figure, places.into())).collect();
            Index { folded: Folded::new(&self.text, |_| true), figures }
        })
    }

    /// Every place that has this text, even inside a word.
    pub fn fragments(&self, text: &str) -> Vec<Span> {
        self.index().folded.find(&text.chars().flat_map(fold).collect::<String>(), &self.text).collect()
    }

    /// The places that hold an address, with or without its scheme, `www.` and last slash.
    pub fn address_places(&self, address: &str) -> Vec<Span> {
        addresses::places(address, &self.text, &self.index().folded)
    }

    pub fn states(&self, value: &Value) -> bool {
        !self.places(value).is_empty()
    }

    /// Every place that states a string or a number as a whole.
    pub fn places(&self, value: &Value) -> Arc<[Span]> {
        match value {
            Value::Number(number) => {
                self.index().figures.get(&crate::json::decimal(number)).cloned().unwrap_or_default()
            }
            Value::String(text) => {
                let mut known = self.strings.lock().unwrap_or_else(PoisonError::into_inner);
                Arc::clone(known.entry(text.clone()).or_insert_with(|| self.find_string(text).into()))
            }
            _ => Arc::default(),
        }
    }

    fn find_string(&self, text: &str) -> Vec<Span> {
        let is_boundary = |at: usize| {
            let neighbours = self.text[..at].chars().next_back().zip(self.text[at..].chars().next());
            !neighbours.is_some_and(|(left, right)| joined(left, right))
        };
        let mut places = self.fragments(text);
        places.retain(|span| is_boundary(span.start) && is_boundary(span.end));
        if places.is_empty() {
            places = match day_of(text) {
                Some(day) => self.dates().places(day),
                None => time_of_day(text).map(|time| self.time_places(time).to_vec()).unwrap_or_default(),
            };
        }
        if places.is_empty() && addresses::addresses_in(text).next() == Some(text) {
            places = self.address_places(text);
        }
        places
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
