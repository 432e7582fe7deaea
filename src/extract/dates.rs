//! Finds an ISO date in the spellings that documents use.

use super::document::{Span, words};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const FILLERS: [&str; 10] = ["st", "nd", "rd", "th", "of", "day", "the", "年", "月", "日"];
/// The widest gap within a date, as in "3rd day of May".
const MAX_GAP_BYTES: usize = 12;

/// The places that state the day of a date or date-time, in any usual order.
pub fn places(text: &str, value: &str) -> Vec<Span> {
    let Some([year, month, day]) = iso_day(value) else { return Vec::new() };
    let word = |span: &Span| text[span.clone()].to_lowercase();
    let number = |span: &Span| text[span.clone()].parse::<usize>().ok();
    let is_year = |span: &Span| number(span) == Some(if span.len() == 2 { year % 100 } else { year });
    let is_day = |span: &Span| span.len() <= 2 && number(span) == Some(day);
    let is_month =
        |span: &Span| number(span) == Some(month) || (span.len() >= 3 && MONTHS[month - 1].starts_with(&word(span)));
    let parts: Vec<_> = words(text).filter(|span| !FILLERS.contains(&&*word(span))).collect();
    let matches = |[a, b, c]: &&[Span; 3]| {
        let close = b.start - a.end <= MAX_GAP_BYTES && c.start - b.end <= MAX_GAP_BYTES;
        close
            && [[a, b, c], [b, a, c], [c, b, a]]
                .iter()
                .any(|[day, month, year]| is_day(day) && is_month(month) && is_year(year))
    };
    parts.array_windows().filter(matches).map(|[first, _, last]| first.start..last.end).collect()
}

pub fn is_iso(value: &str) -> bool {
    iso_day(value).is_some()
}

fn iso_day(value: &str) -> Option<[usize; 3]> {
    let (day, time) = value.split_at_checked(10)?;
    let parts: Vec<usize> = day.split('-').map(|part| part.parse().ok()).collect::<Option<_>>()?;
    parts.try_into().ok().filter(|[_, month, _]: &[usize; 3]| {
        (1..=12).contains(month) && (time.is_empty() || time.starts_with(['T', 't']))
    })
}
