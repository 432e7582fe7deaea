//! Finds the one answer in a raw reply, among prose, code fences and think blocks.
//!
//! The scan never goes back over text that the parser has read, so its time is linear.

use crate::json::{self, Dialect, ParseError, Parsed, Problem};
use crate::schema::fault::{Kind, Rejection};
use jsonschema::json::{Node, Object, cmp};
use std::ops::Range;

/// Limits on the JSON values, whole or broken, and on the opening brackets that one reply may hold.
const MAX_FINDINGS: usize = 1000;
const MAX_BRACKETS: usize = 500_000;
/// A `{` with a colon this close after it was meant as JSON, even if its key does not parse, as in curly quotes.
const MAX_ODD_KEY_BYTES: usize = 40;
/// How far before and after a value to look for signs that it is a member of a larger object.
const NEARBY_BYTES: usize = 500;
const THINK_OPENER: &str = "<think>";
const THINK_CLOSER: &str = "</think>";

/// How well a candidate fits the schema, from worst to best. Business rules do not count.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    WrongType,
    Flawed,
    Whole,
}

#[derive(Default)]
struct Findings<'a> {
    /// Where the text after the last think block starts.
    answer_start: usize,
    values: Vec<Parsed<'a>>,
    /// Spans that look like JSON but do not parse.
    broken: Vec<(Range<usize>, ParseError)>,
}

/// Returns the only candidate that fits. If none does, returns the likeliest, so that its errors can be reported.
pub fn recover<'a>(
    reply: &'a str,
    dialect: Dialect,
    fit: impl Fn(&mut Parsed) -> Fit,
) -> Result<Parsed<'a>, Rejection> {
    // Try a lone scalar before scanning, since brackets and think tags inside a string are only text.
    if let Some(scalar) = lone_scalar(reply, dialect) {
        return Ok(scalar);
    }
    let Findings { answer_start, mut values, broken } = scan(reply, dialect)?;
    let answer = &reply[answer_start..];
    if values.len() == 1 && broken.is_empty() && unfenced(answer) == values[0].source() {
        return Ok(values.remove(0));
    }
    if let Some(scalar) = lone_scalar(answer, dialect) {
        return Ok(scalar);
    }

    let mut ranked: Vec<_> = values.into_iter().map(|mut value| (fit(&mut value), value)).collect();
    ranked.sort_by_key(|(fit, value)| (*fit, value.source().len()));
    let syntax = |(_, error): &(_, ParseError)| Rejection::new(Kind::Syntax, error.describe(reply));
    let longest_broken = broken.iter().max_by_key(|(span, _)| span.len());
    match ranked.pop() {
        Some((Fit::Whole, answer)) => {
            let mut rivals = ranked.iter().filter(|(fit, _)| *fit == Fit::Whole).peekable();
            if rivals.peek().is_some() {
                let value = answer.root().value();
                if rivals.any(|(_, rival)| !cmp::equal(&rival.root().value(), &value)) {
                    return Err(Rejection::new(Kind::Ambiguous, "the reply holds several different answers"));
                }
            }
            // Broken JSON with the same keys after the answer may be a correction of it, so neither is trusted.
            let correction =
                broken.iter().find(|(span, _)| span.start >= answer.end() && resembles(&reply[span.clone()], &answer));
            correction.map_or(Ok(answer), |broken| Err(syntax(broken)))
        }
        Some((Fit::Flawed, answer)) if longest_broken.is_none_or(|(span, _)| span.len() < answer.source().len()) => {
            Ok(answer)
        }
        _ if let Some(broken) = longest_broken => Err(syntax(broken)),
        // `[2]` in the middle of prose is a footnote. With a quotation mark in it, or at the end, it is a wrong answer.
        Some((_, answer)) if answer.source().contains(['"', '\'']) || unfenced(reply).ends_with(answer.source()) => {
            Ok(answer)
        }
        _ => Err(Rejection::new(Kind::NoJson, "the reply holds no JSON")),
    }
}

fn scan(reply: &str, dialect: Dialect) -> Result<Findings<'_>, Rejection> {
    let mut found = Findings::default();
    // A bracket that starts the reply is reported as broken JSON if nothing better turns up.
    let (mut at, mut lone_opener, mut brackets) = (0, None, 0);
    let first_character = unfenced(reply).as_ptr();
    while let Some(offset) = memchr::memchr3(b'{', b'[', b'<', &reply.as_bytes()[at..]) {
        let start = at + offset;
        let rest = &reply[start..];
        if rest.starts_with('<') {
            let is_first_block = found.answer_start == 0;
            at = start + 1;
            if rest.starts_with(THINK_CLOSER) {
                // Some chat templates put `<think>` in the prompt, so all the text before a lone `</think>` is reasoning.
                at = start + THINK_CLOSER.len();
                found = Findings { answer_start: at, ..Findings::default() };
            } else if rest.starts_with(THINK_OPENER) {
                let length = rest
                    .find(THINK_CLOSER)
                    .ok_or_else(|| Rejection::new(Kind::Truncated, "the reply ends inside its think block"))?;
                at = start + length + THINK_CLOSER.len();
                found.answer_start = at;
            }
            // A string may be the whole answer after the reasoning, too. One look keeps the scan linear.
            if is_first_block && found.answer_start > 0 && lone_scalar(&reply[at..], dialect).is_some() {
                break;
            }
            continue;
        }
        brackets += 1;
        if brackets > MAX_BRACKETS {
            return Err(Rejection::new(Kind::Syntax, format!("more than {MAX_BRACKETS} brackets open no JSON")));
        }
        let outcome = json::parse_prefix(reply, start, dialect).and_then(|value| reject_fragment(reply, start, value));
        match outcome {
            Ok(value) => {
                at = value.end();
                found.values.push(value);
            }
            Err(error) => {
                let meant_as_json = looks_like_json(rest.as_bytes(), error.at - start);
                let end = if meant_as_json { balanced_end(reply, start).max(error.at) } else { error.at };
                let end = reply.ceil_char_boundary(end.max(start + 1));
                if found.answer_start == 0
                    && let Some(closer) = swallowed_closer(reply, start..end, error.at)
                {
                    at = closer;
                    continue;
                }
                at = end;
                match error.problem {
                    Problem::Cut => return Err(Rejection::new(Kind::Truncated, error.describe(reply))),
                    Problem::TooDeep | Problem::HugeText => {
                        return Err(Rejection::new(Kind::Syntax, error.describe(reply)));
                    }
                    _ if meant_as_json => found.broken.push((start..end, error)),
                    _ if rest.as_ptr() == first_character => lone_opener = Some((start..end, error)),
                    _ => {}
                }
            }
        }
        if found.values.len() + found.broken.len() > MAX_FINDINGS {
            return Err(Rejection::new(
                Kind::Ambiguous,
                format!("the reply holds more than {MAX_FINDINGS} pieces of JSON"),
            ));
        }
    }
    if found.values.is_empty() && found.broken.is_empty() && found.answer_start == 0 {
        found.broken.extend(lone_opener);
    }
    Ok(found)
}

/// Finds a `</think>` that broken JSON runs into. That JSON was an unfinished draft in the model's reasoning.
fn swallowed_closer(reply: &str, span: Range<usize>, error_at: usize) -> Option<usize> {
    let at_error = reply.as_bytes()[error_at..].starts_with(THINK_CLOSER.as_bytes()).then_some(error_at);
    at_error.or_else(|| reply[span.clone()].find("\n</think>").map(|offset| span.start + offset))
}

/// Refuses a value that parses but is a member of an object whose braces are missing, as in `"a": 1, "b": {...}`.
fn reject_fragment<'a>(reply: &str, start: usize, value: Parsed<'a>) -> Result<Parsed<'a>, ParseError> {
    let before = reply[reply.floor_char_boundary(start.saturating_sub(NEARBY_BYTES))..start].trim_end();
    let after = reply[value.end()..reply.floor_char_boundary(value.end() + NEARBY_BYTES)].trim_start();
    let follows_member =
        before.strip_suffix(':').and_then(|before| before.rsplit_once(',')).is_some_and(|(_, key)| is_quoted(key));
    let closes_object = before.ends_with(':') && after.starts_with('}');
    let precedes_member =
        after.strip_prefix(',').and_then(|after| after.split_once(':')).is_some_and(|(key, _)| is_quoted(key));
    let starts_members =
        before.strip_suffix(':').is_some_and(|before| before.ends_with(['"', '\''])) && after.starts_with(',');
    if follows_member || closes_object || precedes_member || starts_members {
        return Err(ParseError {
            problem: Problem::Expected("one pair of braces around all the members"),
            at: value.end(),
        });
    }
    Ok(value)
}

fn is_quoted(text: &str) -> bool {
    ['"', '\''].into_iter().any(|quote| {
        text.trim()
            .strip_prefix(quote)
            .and_then(|text| text.strip_suffix(quote))
            .is_some_and(|key| !key.contains(quote))
    })
}

/// Tells broken JSON from a bracket in prose. `text` starts at the bracket, and its first `parsed` bytes were valid.
fn looks_like_json(text: &[u8], parsed: usize) -> bool {
    let first_mark = text.iter().skip(1).take(MAX_ODD_KEY_BYTES).find(|byte| b":{}[]".contains(byte));
    (text[0] == b'{' && first_mark == Some(&b':')) || text[..parsed].iter().skip(1).any(|byte| b"\":,{[".contains(byte))
}

/// Where the bracket at `start` closes, or its code fence does, so that nothing inside a broken
/// value is taken for the answer.
fn balanced_end(reply: &str, start: usize) -> usize {
    let (bytes, mut depth, mut in_string, mut at) = (reply.as_bytes(), 0, false, start);
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'\n' if bytes[at + 1..].starts_with(b"```") => return at,
            b'\n' => in_string = false,
            b'\\' => at += 1,
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string && depth == 1 => return at + 1,
            b'}' | b']' if !in_string => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    bytes.len()
}

/// Whether broken JSON has a key of the answer or, like the answer, is a list.
fn resembles(broken: &str, answer: &Parsed) -> bool {
    match answer.root().as_object() {
        Some(object) => object.members().take(16).any(|(key, _)| broken.contains(key)),
        None => broken.starts_with('['),
    }
}

/// The text without the blanks and the code fence around it.
fn unfenced(text: &str) -> &str {
    let text = text.trim();
    let fenced = text.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    fenced.map_or(text, |inner| inner.split_once('\n').map_or(inner, |(_language, body)| body).trim())
}

/// A string, number or literal counts only as the whole answer, since prose is full of them.
fn lone_scalar(answer: &str, dialect: Dialect) -> Option<Parsed<'_>> {
    let text = Some(unfenced(answer)).filter(|text| !text.starts_with(['{', '[', '/', '#']))?;
    json::parse_prefix(text, 0, dialect).ok().filter(|scalar| scalar.end() == text.len())
}
