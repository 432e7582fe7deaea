//! The numbers that a text states. Where a spelling has two readings, as 1.234 has, both count.

use super::words::{Span, words};
use bigdecimal::BigDecimal;

const UNITS: &str = "zero one two three four five six seven eight nine ten \
                     eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen";
const TENS: &str = "twenty thirty forty fifty sixty seventy eighty ninety";
const ORDINAL_UNITS: &str = "zeroth first second third fourth fifth sixth seventh eighth ninth tenth \
                             eleventh twelfth thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth";
const ORDINAL_TENS: &str = "twentieth thirtieth";
const MAX_FIGURE_BYTES: usize = 1000;

pub fn scan(text: &str) -> impl Iterator<Item = (BigDecimal, Span)> {
    let mut found = Vec::new();
    let mut at = 0;
    while let Some(offset) = text[at..].find(|character: char| character.is_ascii_digit()) {
        let start = at + offset;
        at = start + figure_length(&text[start..], false);
        found.extend(readings(text, start..at));
        // "1 250" may be one figure or two.
        let spaced_end = start + figure_length(&text[start..], true);
        if spaced_end > at {
            found.extend(readings(text, start..spaced_end));
        }
    }
    found.into_iter().chain(in_words(text, UNITS, TENS).into_iter().map(|(number, span)| (number.into(), span)))
}

/// Digits, and the separators that stand between digits.
fn figure_length(text: &str, spaces_group: bool) -> usize {
    let digits = |from: usize| text[from..].bytes().take_while(u8::is_ascii_digit).count();
    let mut length = digits(0);
    while let Some(separator) = text[length..].chars().next().filter(|_| length < MAX_FIGURE_BYTES) {
        let group = digits(length + separator.len_utf8());
        match separator {
            '.' | ',' if group > 0 => {}
            '\'' | '’' | '\u{a0}' | '\u{202f}' if group == 3 => {}
            ' ' if spaces_group && group == 3 => {}
            _ => break,
        }
        length += separator.len_utf8() + group;
    }
    length
}

fn readings(text: &str, span: Span) -> Vec<(BigDecimal, Span)> {
    let (before, figure, after) = (&text[..span.start], &text[span.clone()], &text[span.end..]);
    if figure.len() > MAX_FIGURE_BYTES {
        return Vec::new();
    }
    let bare_fraction = before
        .strip_suffix('.')
        .is_some_and(|before| !before.ends_with(|last: char| last.is_alphanumeric() || last == '.'));
    let mut sizes: Vec<_> = ['.', ','].into_iter().filter_map(|point| read(figure, point)).collect();
    sizes.dedup();
    if bare_fraction {
        sizes.extend(format!("0.{figure}").parse());
    }
    if sizes.is_empty() {
        // Not one number, so a list or a date: 3,12.50 or 24.12.2026.
        let mark =
            if figure.contains(',') { ',' } else { figure.chars().find(|mark| !mark.is_ascii_digit()).unwrap_or(',') };
        let mut start = span.start;
        let part = |part: &str| {
            let span = start..start + part.len();
            start = span.end + mark.len_utf8();
            if part.len() < figure.len() { readings(text, span) } else { Vec::new() }
        };
        return figure.split(mark).flat_map(part).collect();
    }
    let unpriced = before.trim_end_matches(['$', '€', '£', '¥']);
    let minus = unpriced.strip_suffix(['-', '−', '–']).filter(|before| !before.ends_with(char::is_alphanumeric));
    // Ledgers also write a negative as (12.50), 12.50- or "- 12.50", but prose uses those marks otherwise.
    let maybe_minus =
        (unpriced.ends_with('(') && after.starts_with(')')) || after.starts_with('-') || unpriced.ends_with("- ");
    let signed = |size: BigDecimal| match minus {
        Some(before) => vec![(-size, before.len()..span.end)],
        None if maybe_minus => vec![(-&size, span.clone()), (size, span.clone())],
        None => vec![(size, span.clone())],
    };
    sizes.into_iter().flat_map(signed).collect()
}

/// Reads a figure with `point` as its decimal mark, if its other marks then group thousands or lakhs.
fn read(figure: &str, point: char) -> Option<BigDecimal> {
    let (whole, fraction) = figure.split_once(point).unwrap_or((figure, "0"));
    let groups: Vec<_> = whole.split(|character: char| !character.is_ascii_digit()).collect();
    let grouped = match &groups[..] {
        [first, middle @ .., last] => {
            first.len() <= 3
                && !first.starts_with('0')
                && last.len() == 3
                && middle.iter().all(|group| matches!(group.len(), 2 | 3))
        }
        _ => true,
    };
    (grouped && fraction.bytes().all(|byte| byte.is_ascii_digit()))
        .then(|| format!("{}.{fraction}", groups.concat()).parse().ok())?
}

/// English ordinals up to the thirty-ninth.
pub fn ordinals(text: &str) -> Vec<(u32, Span)> {
    in_words(text, ORDINAL_UNITS, ORDINAL_TENS)
}

/// English numbers below a hundred, whose last word is one of these.
fn in_words(text: &str, units: &str, tens: &str) -> Vec<(u32, Span)> {
    let value = |names: &str, span: &Span| {
        names.split(' ').position(|name| name.eq_ignore_ascii_case(&text[span.clone()])).map(|index| index as u32)
    };
    let (mut found, mut words) = (Vec::new(), words(text).peekable());
    while let Some(span) = words.next() {
        let compound = value(TENS, &span).zip(words.peek()).and_then(|(tens, next)| {
            let unit = value(units, next).filter(|unit| (1..10).contains(unit) && next.start == span.end + 1)?;
            Some((20 + 10 * tens + unit, span.start..next.end))
        });
        if compound.is_some() {
            words.next();
        }
        let single = || value(units, &span).or_else(|| Some(20 + 10 * value(tens, &span)?));
        found.extend(compound.or_else(|| Some((single()?, span.clone()))));
    }
    found
}
