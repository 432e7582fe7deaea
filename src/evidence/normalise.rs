//! The ways in which two spellings count as one, from the strictest to the loosest.
//!
//! | Function | Ignores | Used to |
//! | --- | --- | --- |
//! | [`with_single_spaces`] | The kind and width of spaces | Tell a verbatim copy |
//! | [`lowercase_but_codes`] | Case, except in codes | Tell rival values apart |
//! | [`fold`] | Case, spaces, and the style of quotes and dashes | Find a value in a text |
//! | [`without_marks`] | Punctuation too, but not symbols such as $ and % | Follow a passage as it is written |
//! | [`letters_and_digits`] | Symbols too | Know a value again after it was respelt |
//! | [`stem`] | A word's ending | Match a field's name with a label |

use super::codes::mixes_letters_and_digits;
use super::words::Span;

/// Words that share this many first letters count as one, as "governs" and "governing" do.
const STEM_LETTERS: usize = 5;

pub fn with_single_spaces(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

pub fn lowercase_but_codes(text: &str) -> String {
    let word = |word: &str| if mixes_letters_and_digits(word) { word.to_owned() } else { word.to_lowercase() };
    text.split_inclusive(|character: char| !character.is_alphanumeric()).map(word).collect()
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

/// Whether a character is punctuation or a space.
pub(super) fn is_mark(character: char) -> bool {
    character.is_control() || fold(character).all(|plain| r#".,:;!?-_/\'"()"#.contains(plain))
}

pub(super) fn without_marks(text: &str) -> String {
    text.chars().filter(|&character| !is_mark(character)).flat_map(fold).collect()
}

pub fn letters_and_digits(text: &str) -> String {
    text.chars().filter(|character| character.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

pub fn stem(word: &str) -> String {
    word.to_lowercase().trim_end_matches('s').chars().take(STEM_LETTERS).collect()
}

/// A text after [`fold`], which still knows where each character came from.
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
