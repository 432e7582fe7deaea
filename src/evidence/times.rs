//! The times of day that a text mentions.

use super::words::Span;
use regex::Regex;
use std::collections::HashMap;
use std::sync::LazyLock;

/// Hours, minutes and seconds.
pub type TimeOfDay = [u32; 3];

/// The time of day in an ISO time or date-time.
pub fn time_of_day(value: &str) -> Option<TimeOfDay> {
    static ISO: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)^(?:\d{4}-\d\d-\d\dT)?(\d\d):(\d\d):(\d\d)(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)?$").unwrap()
    });
    Some(ISO.captures(value)?.extract().1.map(|part| part.parse().expect("it is two digits")))
}

/// Each time with its places. One without "am" or "pm" may lie in either half of the day.
pub fn scan(text: &str) -> HashMap<TimeOfDay, Vec<Span>> {
    static TIME: LazyLock<Regex> = LazyLock::new(|| {
        let figures = r"([0-9]+)(?:[:.h]([0-9]{2})(?::([0-9]{2}))?)?";
        Regex::new(&format!(r"(?i){figures}(?:\s?([ap])(?:\.m\.|m\b)|\s?(h|hrs|uhr|o.clock)\b)?|\b(noon|midday)\b"))
            .unwrap()
    });
    let mut times = HashMap::<_, Vec<_>>::new();
    for found in TIME.captures_iter(text).filter(|found| found.iter().skip(2).any(|part| part.is_some())) {
        let number = |group| found.get(group).and_then(|digits| digits.as_str().parse::<u32>().ok());
        let hours = match (number(1), found.get(4)) {
            (None, _) => Vec::from_iter(found.get(6).map(|_| 12)),
            (Some(hour), Some(half)) if half.as_str().eq_ignore_ascii_case("p") => vec![hour % 12 + 12],
            (Some(hour), Some(_)) => vec![hour % 12],
            (Some(hour @ 1..=11), None) if !found[1].starts_with('0') => vec![hour, hour + 12],
            (Some(hour), None) => vec![hour],
        };
        for hour in hours {
            let time = [hour, number(2).unwrap_or(0), number(3).unwrap_or(0)];
            times.entry(time).or_default().push(found.get_match().range());
        }
    }
    times
}
