//! Spans of a text, and where its words begin and end.

use std::ops::Range;

/// A range of bytes in a text.
pub type Span = Range<usize>;

pub fn overlap(one: &Span, other: &Span) -> bool {
    one.start < other.end && other.start < one.end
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

/// The runs of letters and the runs of digits in a text.
pub fn words(text: &str) -> impl Iterator<Item = Span> {
    let mut characters = text.char_indices().peekable();
    std::iter::from_fn(move || {
        let (start, first) = characters.find(|(_, character)| character.is_alphanumeric())?;
        while characters.next_if(|&(_, next)| joined(first, next)).is_some() {}
        Some(start..characters.peek().map_or(text.len(), |&(end, _)| end))
    })
}
