//! The regular expressions of a schema.

use jsonschema::Validator;
use jsonschema_regex::Search;
use serde_json::json;
use std::sync::{Arc, OnceLock};

pub const MAX_BYTES: usize = 20_000;
/// The states that a class such as `\p{L}` compiles to, and those of any other class, which may hold all of UTF-8.
const PROPERTY_STATES: usize = 400;
const CLASS_STATES: usize = 10;

/// Roughly the size of a compiled pattern, in states of about 100 bytes. Finding out by compiling it would take too long.
pub fn states(pattern: &str) -> usize {
    let estimate = written_out(pattern);
    if estimate <= PROPERTY_STATES {
        return estimate;
    }
    // The validator does not write out every count: for `^.{0,65535}$` it just counts characters.
    let translated = jsonschema_regex::to_rust_regex(pattern).ok();
    let compiled = match translated.and_then(|translated| jsonschema_regex::search_form(pattern, &translated)) {
        Some(Search::RepeatedClass(_)) => PROPERTY_STATES,
        Some(Search::Collapsed(collapsed)) => written_out(&collapsed).min(estimate),
        None => estimate,
    };
    compiled.max(pattern.len())
}

/// The states of a pattern's atoms, each as often as its counts repeat it.
fn written_out(pattern: &str) -> usize {
    let (mut rest, mut outer_groups, mut sum, mut last_atom) = (pattern, Vec::new(), 0usize, 0usize);
    while let Some(first) = rest.chars().next() {
        let (length, states) = match first {
            '(' => {
                outer_groups.push(std::mem::take(&mut sum));
                (1, 1)
            }
            ')' => (1, std::mem::replace(&mut sum, outer_groups.pop().unwrap_or(0))),
            '{' if let Some((length, count)) = count(rest) => {
                (length, last_atom.saturating_mul(count.saturating_sub(1)))
            }
            '[' => class(rest),
            '\\' => escape(rest),
            '.' => (1, CLASS_STATES),
            _ => (first.len_utf8(), first.len_utf8()),
        };
        last_atom = if first == '{' { last_atom.saturating_add(states) } else { states };
        (rest, sum) = (&rest[length..], sum.saturating_add(states));
    }
    outer_groups.into_iter().fold(sum, usize::saturating_add)
}

/// The length of the `{2,5}` that a text starts with, and its larger number.
fn count(text: &str) -> Option<(usize, usize)> {
    let end = text[1..].find(|character: char| !character.is_ascii_digit() && !", ".contains(character))? + 1;
    let largest = text[1..end].split(',').filter_map(|number| number.trim().parse().ok()).max()?;
    text[end..].starts_with('}').then_some((end + 1, largest))
}

/// The length and the states of the escape that a text starts with.
fn escape(text: &str) -> (usize, usize) {
    let Some(letter) = text[1..].chars().next() else { return (1, 1) };
    let braces = if "pPux".contains(letter) && text[2..].starts_with('{') { text.find('}') } else { None };
    let states = match letter {
        'p' | 'P' => PROPERTY_STATES,
        's' | 'S' | 'D' | 'W' => CLASS_STATES,
        _ => 1,
    };
    (braces.map_or(1 + letter.len_utf8(), |end| end + 1), states)
}

/// The length and the states of the class in brackets that a text starts with.
fn class(text: &str) -> (usize, usize) {
    let (mut at, mut states) = (1, if text.starts_with("[^") { CLASS_STATES } else { 1 });
    let mut property_states = 0;
    while let Some(next) = text[at..].chars().next().filter(|&next| next != ']') {
        let (length, more) = if next == '\\' { escape(&text[at..]) } else { (next.len_utf8(), next.len_utf8() - 1) };
        at += length;
        // Several properties merge into one set of ranges.
        if more == PROPERTY_STATES { property_states = more } else { states += more }
    }
    (text.len().min(at + 1), states + property_states)
}

/// The pattern of some of a map's keys. It is compiled on first use, and once for all its clones.
#[derive(Clone, Debug)]
pub struct KeyPattern(Arc<(String, OnceLock<Option<Validator>>)>);

impl KeyPattern {
    pub fn new(pattern: &str) -> Self {
        Self(Arc::new((pattern.to_owned(), OnceLock::new())))
    }

    pub fn matches(&self, key: &str) -> bool {
        let (pattern, compiled) = &*self.0;
        let compiled = compiled.get_or_init(|| jsonschema::validator_for(&json!({"pattern": pattern})).ok());
        compiled.as_ref().is_some_and(|validator| validator.is_valid(&key.into()))
    }
}

impl PartialEq for KeyPattern {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0.0 == other.0.0
    }
}
