//! Whether something is a code, such as EUR or HB-2071, and not a word. The tests differ because each caller can afford
//! a different mistake.

use super::words::{Span, words};

/// Such as EUR or DE, which a document implies as often as it prints them.
pub fn is_short_code(text: &str) -> bool {
    text.len() <= 3 && !text.contains(char::is_lowercase) && words(text).count() == 1
}

/// Such as aB12, in which case may carry meaning.
pub fn mixes_letters_and_digits(word: &str) -> bool {
    word.contains(char::is_numeric) && word.contains(char::is_alphabetic)
}

/// Whether a text is distinctive enough not to turn up inside a longer word by chance, as a country code would.
pub fn is_numbered_code(text: &str) -> bool {
    text.len() > 2 && text.contains(|character: char| character.is_ascii_digit())
}

/// Whether the punctuation between two characters joins them into one code, as in 15/01/2018 or HB-2071.
///
/// This is the loose test, which also takes a time or a decimal comma. It only makes a passage less likely.
pub(super) fn joins_a_code(inner: char, gap: &str, beyond: char) -> bool {
    let between_digits = inner.is_ascii_digit() && beyond.is_ascii_digit();
    matches!(gap, "-" | "/" | "_") || (between_digits && matches!(gap, "." | "," | ":"))
}

/// Whether a span is only a part of a code such as `HB-2071-X`. A label may touch it, as in `No.2071`.
///
/// This is the strict test, on which a value is refused.
pub fn is_inside_code(text: &str, span: &Span) -> bool {
    fn goes_on(mut outwards: impl Iterator<Item = char>) -> bool {
        match [outwards.next(), outwards.next(), outwards.next()] {
            [_, Some('-' | '_' | '/'), Some(beyond)] => beyond.is_ascii_alphanumeric(),
            [Some(edge), Some('.'), Some(beyond)] => edge.is_ascii_digit() && beyond.is_ascii_digit(),
            [_, next, _] => next.is_some_and(|next| next.is_ascii_alphanumeric()),
        }
    }
    let (after_first, last) = (text.ceil_char_boundary(span.start + 1), text.floor_char_boundary(span.end - 1));
    goes_on(text[..after_first].chars().rev()) || goes_on(text[last..].chars())
}
