//! Whether the words before a place in a text are those of a field's name, as "Total due:" is for `total_due`.

use super::normalise::stem;
use super::words::{Span, words};

/// In lower case, from `due_date`, `dueDate` or `DUE DATE`.
pub fn name_words(name: &str) -> Vec<String> {
    let is_camel = name.contains(char::is_lowercase);
    let mut spaced = String::new();
    for letter in name.chars() {
        if is_camel && letter.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(letter);
    }
    words(&spaced).map(|span| spaced[span].to_lowercase()).collect()
}

/// The stems of the words in a name, less those as short as "of" and "id".
pub fn name_stems(name: &str) -> Vec<String> {
    name_words(name).iter().filter(|word| word.len() > 2).map(|word| stem(word)).collect()
}

/// The stems of the words shortly before a place.
pub struct Label {
    stems: Vec<String>,
    /// How many of them lie on earlier lines.
    above: usize,
}

/// How many words of a name a [`Label`] has. The greater is the better match.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct LabelMatch {
    pub on_the_line: usize,
    pub in_all: usize,
}

impl Label {
    pub fn before(place: &Span, text: &str, reach_bytes: usize) -> Self {
        let before = &text[text.ceil_char_boundary(place.start.saturating_sub(reach_bytes))..place.start];
        let line_start = before.rfind('\n').unwrap_or(0);
        Self {
            stems: words(before).map(|span| stem(&before[span])).collect(),
            above: words(&before[..line_start]).count(),
        }
    }

    pub fn matching(&self, name_stems: &[String]) -> LabelMatch {
        let count_in = |stems: &[String]| {
            name_stems.iter().filter(|wanted| stems.iter().any(|stem| stem.starts_with(*wanted))).count()
        };
        LabelMatch { on_the_line: count_in(&self.stems[self.above..]), in_all: count_in(&self.stems) }
    }
}
