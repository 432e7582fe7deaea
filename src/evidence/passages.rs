//! Finds the passage that a half-written JSON string is quoting.
//!
//! Case, spacing and punctuation do not count while the model writes. A model often respells those, and
//! refusing one comma would send it to another passage. The finished value is spelt as the document has it.

use super::codes::joins_a_code;
use super::indexed::IndexedText;
use super::normalise::{fold, is_mark, with_single_spaces, without_marks};
use super::words::{Span, joined, words};
use crate::json::blank_escapes;

/// A string that ends in twice this many marks, and twice the longest run in the document, is looping.
const FREE_MARKS: usize = 3;

/// A place that a string may be quoting, from its first letter or digit to its last.
pub struct Passage {
    pub span: Span,
    pub start: Edge,
    pub end: Edge,
}

#[derive(Clone, Copy, Default)]
pub struct Edge {
    pub of_line: bool,
    pub of_date: bool,
    /// As within 15/01/2018 or HB-2071.
    pub inside_code: bool,
}

/// Between digits a mark can change a figure: 1.5 is not 15, though 1,234 is 1234.
fn has_the_same_decimals(one: &str, other: &str) -> bool {
    // After how many digits each run of digits ends, and whether a decimal mark follows it.
    let breaks = |text: &str| {
        let runs = words(text).filter(|span| text.as_bytes()[span.start].is_ascii_digit());
        let end = |digits: &mut usize, run: Span| {
            *digits += run.len();
            let fraction = text[run.end..]
                .strip_prefix(['.', ','])
                .map_or(0, |rest| rest.bytes().take_while(u8::is_ascii_digit).count());
            Some((*digits, !matches!(fraction, 0 | 3)))
        };
        runs.scan(0, end).collect::<Vec<_>>()
    };
    let [one, other] = [one, other].map(breaks);
    let are_kept = |own: &[(usize, bool)], others: &[(usize, bool)]| {
        own.iter().all(|&(at, is_decimal)| !is_decimal || others.iter().any(|&(other, _)| other == at))
    };
    are_kept(&one, &other) && are_kept(&other, &one)
}

impl IndexedText {
    /// The passages that begin with what follows a string's opening mark, or if it is `closed`, that
    /// are just that. A passage is cut only between words. `None` if no letter is written yet.
    pub fn passages(&self, written: &[u8], closed: bool) -> Option<Vec<Passage>> {
        let whole = written.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let Some(unescaped) = blank_escapes(whole) else { return Some(Vec::new()) };
        let unfinished = &written[whole.len()..];
        // Typographic marks all begin with these bytes.
        let may_be_a_mark = "‘".as_bytes().starts_with(unfinished) && unfinished.len() < 3;
        let trailing_marks = unescaped.chars().rev().take_while(|&character| is_mark(character)).count();
        if trailing_marks > 2 * self.quotable().most_marks.max(FREE_MARKS) || unfinished.len() > 3 {
            return Some(Vec::new());
        }
        let mut passages = self.find_passages(&unescaped, closed || trailing_marks > 0)?;
        passages.retain(|passage| {
            may_be_a_mark
                || self.text[passage.span.end..].trim_start_matches(is_mark).as_bytes().starts_with(unfinished)
        });
        Some(passages)
    }

    fn find_passages(&self, text: &str, ends_a_word: bool) -> Option<Vec<Passage>> {
        let wanted = without_marks(text);
        if wanted.is_empty() {
            return None;
        }
        let passage = |span: Span| {
            let (before, after) = (self.text[..span.start].chars().rev(), self.text[span.end..].chars());
            let dated = self.dates().spans_around(&span);
            let start = edge(
                self.text[span.start..].chars().next()?,
                before,
                dated.clone().any(|date| date.start == span.start),
            )?;
            let end =
                edge(self.text[..span.end].chars().next_back()?, after, dated.clone().any(|date| date.end == span.end));
            Some(Passage { start, end: end.or((!ends_a_word).then(Edge::default))?, span: span.clone() })
        };
        let spans = self.quotable().letters.find(&wanted, &self.text);
        Some(
            spans
                .filter(|span| !ends_a_word || has_the_same_decimals(&self.text[span.clone()], text))
                .filter_map(passage)
                .collect(),
        )
    }

    /// The passages that are exactly a text, give or take their spacing.
    pub fn verbatim(&self, text: &str) -> Vec<Passage> {
        let mut passages = self.find_passages(text, true).unwrap_or_default();
        passages.retain(|passage| self.spell(passage, text) == with_single_spaces(text));
        passages
    }

    /// A text as the document spells it, if it is a passage in any spelling.
    pub fn quote(&self, text: &str) -> Option<String> {
        let spellings: Vec<_> =
            self.find_passages(text, true)?.iter().map(|passage| self.spell(passage, text)).collect();
        let plain = with_single_spaces(text);
        let agreement = |spelling: &String| spelling.chars().zip(plain.chars()).filter(|(a, b)| a == b).count();
        // A text that is verbatim keeps its line breaks.
        if spellings.contains(&plain) {
            Some(text.trim().to_owned())
        } else {
            spellings.into_iter().rev().max_by_key(agreement)
        }
    }

    /// A passage, with those marks at its ends that the text has too.
    fn spell(&self, Passage { span, .. }: &Passage, text: &str) -> String {
        fn shared(document: impl Iterator<Item = char>, text: impl Iterator<Item = char>) -> usize {
            let mut marks = text.flat_map(fold).peekable();
            let (mut bytes, mut taken) = (0, 0);
            for character in document {
                bytes += character.len_utf8();
                match fold(character).next() {
                    None if marks.peek().is_some() => {}
                    Some(mark) if marks.next_if_eq(&mark).is_some() => taken = bytes,
                    _ => break,
                }
            }
            taken
        }
        let leading = &text[..text.len() - text.trim_start_matches(is_mark).len()];
        let trailing = &text[text.trim_end_matches(is_mark).len()..];
        let start = span.start - shared(self.text[..span.start].chars().rev(), leading.chars().rev());
        let end = span.end + shared(self.text[span.end..].chars(), trailing.chars());
        with_single_spaces(&self.text[start..end])
    }
}

/// Describes the end of a passage whose last character is `inner`. `None` if that is inside a word.
fn edge(inner: char, outwards: impl Iterator<Item = char> + Clone, of_date: bool) -> Option<Edge> {
    let gap: String = outwards.clone().take_while(|&character| is_mark(character)).collect();
    let beyond = outwards.clone().find(|&character| !is_mark(character));
    let inside_code = beyond.is_some_and(|beyond| joins_a_code(inner, &gap, beyond));
    let in_word = gap.is_empty() && beyond.is_some_and(|beyond| joined(inner, beyond));
    (!in_word).then(|| Edge { of_line: beyond.is_none() || gap.contains(['\n', '\r']), of_date, inside_code })
}
