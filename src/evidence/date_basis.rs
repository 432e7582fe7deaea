//! Whether a date that a text does not state follows from those that it does.

use super::dates::{MAX_GAP_BYTES, Mention};
use super::indexed::IndexedText;
use super::words::Span;
use chrono::{Datelike, Months, NaiveDate};
use regex::Regex;
use std::collections::HashSet;
use std::sync::LazyLock;

/// How far a word such as "next Friday" can lead from a stated date.
const NEARBY_DAYS: i64 = 92;

/// Whether a date that the document does not state could be worked out from what it does.
pub fn has_basis(date: NaiveDate, document: &IndexedText) -> bool {
    let mentions = &document.dates().mentions;
    let states = |number: i64| document.states(&number.into());
    let years: Vec<_> = mentions.iter().filter_map(|mention| mention.date()).map(|date| date.year()).collect();
    let plausible_year = states(date.year().into())
        || years.iter().any(|year| year.abs_diff(date.year()) <= 1)
        || (years.is_empty() && (1990..2100).contains(&date.year()));
    let at_an_end = date.day() == 1 || date.succ_opt().is_some_and(|next| next.day() == 1);
    let mut days = document.places(&date.day().into()).to_vec();
    days.sort_by_key(|place| place.start);
    let completes = |mention: &Mention| {
        let (year, month, day) =
            (mention.has_year(date.year()), mention.month == Some(date.month()), mention.day == Some(date.day()));
        let in_a_range = || {
            let first = days.partition_point(|place| place.start + 2 * MAX_GAP_BYTES < mention.span.start);
            days.get(first).is_some_and(|place| place.start <= mention.span.start + 2 * MAX_GAP_BYTES)
        };
        match (mention.year, mention.month) {
            (None, _) => month && plausible_year && (day || in_a_range()),
            (_, None) => year && day,
            _ => year && month && ((at_an_end && mention.day.is_none()) || in_a_range()),
        }
    };
    let anchor = |mention: &Mention| {
        let yearless = || {
            NaiveDate::from_ymd_opt(date.year(), mention.month?, mention.day?)
                .filter(|_| mention.year.is_none() && plausible_year)
        };
        mention.date().or_else(yearless)
    };
    let ends_a_year = matches!((date.month(), date.day()), (1, 1) | (12, 31)) && states(date.year().into());
    let (anchors, units): (HashSet<_>, _) = (mentions.iter().filter_map(anchor).collect(), units_named(&document.text));
    ends_a_year
        || mentions.iter().any(completes)
        || anchors.into_iter().any(|anchor| is_a_period_apart([anchor, date], units, document))
}

/// Whether the document names the time between two dates, as "net 30", "two years" or "next Friday" do.
fn is_a_period_apart([anchor, date]: [NaiveDate; 2], units: [bool; 4], document: &IndexedText) -> bool {
    let [weeks, months, years, relative] = units;
    let in_a_date = |place: &Span| document.dates().near(place).any(|mention| mention.span.contains(&place.start));
    let states = |count: i64| document.places(&count.into()).iter().any(|place| !in_a_date(place));
    // "A month" needs no figure.
    let counted = |count: i64| count == 1 || states(count);
    let (first, last) = (anchor.min(date), anchor.max(date));
    let days = (last - first).num_days();
    // A term often ends on the day before its anniversary.
    let is_whole = |count: &i64| {
        first
            .checked_add_months(Months::new(*count as u32))
            .is_some_and(|end| (0..=1).contains(&(end - last).num_days()))
    };
    let whole_months = [days / 31, days * 4 / 121, days * 4 / 121 + 1].into_iter().find(is_whole);
    states(days)
        || (weeks && days % 7 == 0 && counted(days / 7))
        || whole_months
            .is_some_and(|count| (months && counted(count)) || (years && count % 12 == 0 && counted(count / 12)))
        || (relative && days <= NEARBY_DAYS)
}

/// Whether a text speaks of weeks, of months, of years, and of days near another.
fn units_named(text: &str) -> [bool; 4] {
    static UNITS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        [
                r"week|woche|semaine|semana",
                r"month|monat|mois\b|mes(es|i)?\b|quarter",
                r"year|annual|anniversary|jahr|ans?née|años?\b",
                r"tomorrow|yesterday|next\b|fortnight|end of|eom\b|(business|working) day|(mon|tues|wednes|thurs|fri|satur|sun)day",
            ]
            .map(|unit| Regex::new(&format!(r"(?i)\b({unit})")).unwrap())
    });
    UNITS.each_ref().map(|unit| unit.is_match(text))
}
