//! The dates that a text mentions, and the order in which it writes day and month.

use super::words::{Span, words};
use chrono::{Datelike, NaiveDate};
use regex::Regex;
use std::sync::LazyLock;

/// In English, German, French, Spanish, Italian, Portuguese and Dutch. Any start of three letters counts.
const MONTHS: [&str; 12] = [
    "january januar jänner janvier enero gennaio janeiro januari",
    "february februar février fevrier febrero febbraio fevereiro februari",
    "march märz maerz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre decembre diciembre dicembre dezembro",
];
const FILLERS: &str = "st nd rd th er of day the de del 年 月 日 년 월 일";
/// The widest gap within a date, as in "3rd day of May".
pub(super) const MAX_GAP_BYTES: usize = 12;
const MAX_DATE_BYTES: usize = 60;

/// How a date in figures, such as 03/04/26, is to be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
pub enum DateOrder {
    #[value(name = "dmy")]
    DayFirst,
    #[value(name = "mdy")]
    MonthFirst,
    #[value(name = "ymd")]
    YearFirst,
}

/// What is wrong with reading a date in figures as one did.
pub enum OrderProblem {
    /// The document's order gives this other date.
    Misread(NaiveDate),
    /// Nothing settles the order, and this other date is as likely.
    Ambiguous(NaiveDate),
}

/// One way to read a date in the text. It may lack a year, a month or a day.
#[derive(Clone)]
pub(super) struct Mention {
    pub span: Span,
    /// With its number of digits.
    pub year: Option<(u32, usize)>,
    pub month: Option<u32>,
    pub day: Option<u32>,
    /// The order that this reading assumes.
    order: Option<DateOrder>,
}

#[derive(Clone, Copy)]
enum Part {
    /// With its number of digits.
    Number(u32, usize),
    Month(u32),
    Word,
}

pub struct Dates {
    pub(super) mentions: Vec<Mention>,
}

impl Mention {
    pub fn has_year(&self, year: i32) -> bool {
        self.year.is_some_and(|(stated, digits)| stated as i32 == if digits == 2 { year % 100 } else { year })
            && (1900..2100).contains(&year) | self.year.is_some_and(|(_, digits)| digits == 4)
    }

    pub fn date(&self) -> Option<NaiveDate> {
        // As POSIX reads a year of two digits.
        let century = |(year, digits)| {
            year + if digits == 4 {
                0
            } else if year < 69 {
                2000
            } else {
                1900
            }
        };
        NaiveDate::from_ymd_opt(century(self.year?) as i32, self.month?, self.day?)
    }

    fn is(&self, date: NaiveDate) -> bool {
        self.has_year(date.year()) && (self.month, self.day) == (Some(date.month()), Some(date.day()))
    }
}

fn part(word: &str) -> Part {
    let lower = word.to_lowercase();
    let names_month =
        |names: &&str| lower.chars().count() >= 3 && names.split(' ').any(|name| name.starts_with(&lower));
    match (word.parse(), MONTHS.iter().position(names_month)) {
        (Ok(number), _) => Part::Number(number, word.len()),
        (_, Some(month)) => Part::Month(month as u32 + 1),
        _ => Part::Word,
    }
}

/// The readings of the date that `parts` begin with, and how many of them it takes.
fn read(text: &str, parts: &[(Part, Span)]) -> (Vec<Mention>, usize) {
    use {DateOrder::*, Part::*};
    let close =
        1 + parts.windows(2).take(2).take_while(|pair| pair[1].1.start - pair[0].1.end <= MAX_GAP_BYTES).count();
    let kinds: Vec<_> = parts[..close].iter().map(|(part, _)| *part).collect();
    let gap = |after: usize| text[parts[after].1.end..parts[after + 1].1.start].trim();
    let in_figures = || gap(0) == gap(1) && ["/", "-", ".", "", "–"].contains(&gap(0));
    let either_order = |first, second, year| {
        vec![(year, Some(second), Some(first), Some(DayFirst)), (year, Some(first), Some(second), Some(MonthFirst))]
    };
    // In "4 March 10:30", "March 3, 10am" and "March 10-12", the last number is no year.
    let is_year = |digits: usize| {
        let is_hour = text[parts[2].1.end..].starts_with(|next: char| next == ':' || next.is_alphabetic());
        digits == 4 || (digits == 2 && !is_hour && (gap(0) == gap(1) || !["-", "–"].contains(&gap(1))))
    };
    let (readings, taken) = match kinds[..] {
        [Number(year, 4), Number(month, ..=2), Number(day, ..=2)] if in_figures() || !gap(0).is_ascii() => {
            (vec![(Some((year, 4)), Some(month), Some(day), None)], 3)
        }
        [Number(year, 4), Month(month), Number(day, ..=2)] => {
            (vec![(Some((year, 4)), Some(month), Some(day), None)], 3)
        }
        [Number(day, ..=2), Month(month), Number(year, digits)]
        | [Month(month), Number(day, ..=2), Number(year, digits)]
            if is_year(digits) =>
        {
            (vec![(Some((year, digits)), Some(month), Some(day), None)], 3)
        }
        [Number(first, width @ ..=2), Number(second, ..=2), Number(last, digits)]
            if in_figures() && is_year(digits) =>
        {
            let mut readings = either_order(first, second, Some((last, digits)));
            readings.extend((width == 2 && digits == 2).then_some((
                Some((first, 2)),
                Some(second),
                Some(last),
                Some(YearFirst),
            )));
            (readings, 3)
        }
        [Number(all, 8), ..] => {
            let mut readings = either_order(all / 1_000_000, all / 10_000 % 100, Some((all % 10_000, 4)));
            readings.push((Some((all / 10_000, 4)), Some(all / 100 % 100), Some(all % 100), None));
            readings.retain(|(year, ..)| year.is_some_and(|(year, _)| (1900..2100).contains(&year)));
            (readings, 1)
        }
        // A month in a language that is not listed.
        [Number(day, ..=2), Word, Number(year @ 1900..2100, 4)] => (vec![(Some((year, 4)), None, Some(day), None)], 3),
        [Month(month), Number(year, 4), ..] => (vec![(Some((year, 4)), Some(month), None, None)], 2),
        [Number(month, ..=2), Number(year, 4), ..] if gap(0) == "/" => {
            (vec![(Some((year, 4)), Some(month), None, None)], 2)
        }
        [Number(day, ..=2), Month(month), ..] | [Month(month), Number(day, ..=2), ..] => {
            (vec![(None, Some(month), Some(day), None)], 2)
        }
        [Number(first, ..=2), Number(second, ..=2), ..] if ["/", "月"].contains(&gap(0)) => {
            (either_order(first, second, None), 2)
        }
        _ => return (Vec::new(), 1),
    };
    let span = parts[0].1.start..parts[taken - 1].1.end;
    let mentions =
        readings.into_iter().map(|(year, month, day, order)| Mention { span: span.clone(), year, month, day, order });
    // A leap year, so that every day that exists passes.
    let exists = |mention: &Mention| {
        NaiveDate::from_ymd_opt(2000, mention.month.unwrap_or(1), mention.day.unwrap_or(1)).is_some()
    };
    let mentions: Vec<_> = mentions.filter(exists).collect();
    // A whole date may begin inside a partial one, as in "No. 7 May 4, 2026".
    let taken = if mentions.iter().any(|mention| {
        mention.year.is_some_and(|(_, digits)| digits == 4 || !gap(0).is_empty()) && mention.date().is_some()
    }) {
        taken
    } else {
        1
    };
    (mentions, taken)
}

/// The day that a value is, if it is an ISO date or date-time, or one date in any spelling that has one reading.
pub fn day_of(value: &str) -> Option<NaiveDate> {
    let iso = value.split_at_checked(10).filter(|(_, time)| time.is_empty() || time.starts_with(['T', 't']));
    iso.and_then(|(day, _)| day.parse().ok()).or_else(|| {
        let spelt = value.len() <= MAX_DATE_BYTES && value.contains(|character: char| !character.is_ascii_digit());
        let whole = |mention: &&Mention| {
            mention.span == (0..value.len()) && mention.year.is_some_and(|(_, digits)| digits == 4)
        };
        spelt.then(|| Dates::scan(value))?.mentions.iter().filter(whole).find_map(Mention::date)
    })
}

impl Dates {
    pub fn scan(text: &str) -> Self {
        let is_filler = |word: &str| FILLERS.split(' ').any(|filler| filler.eq_ignore_ascii_case(word));
        let mut parts: Vec<_> = words(text)
            .filter(|span| !is_filler(&text[span.clone()]))
            .map(|span| (part(&text[span.clone()]), span))
            .collect();
        for (day, span) in super::figures::ordinals(text) {
            let covered = parts.partition_point(|(_, word)| word.start < span.start)
                ..parts.partition_point(|(_, word)| word.end <= span.end);
            parts[covered].iter_mut().for_each(|part| *part = (Part::Number(day, 2), span.clone()));
        }
        parts.dedup_by_key(|(_, span)| span.start);
        let (mut mentions, mut rest) = (Vec::new(), &parts[..]);
        while !rest.is_empty() {
            let (found, taken) = read(text, rest);
            mentions.extend(found);
            rest = &rest[taken..];
        }
        Self { mentions }
    }

    /// The mentions that may touch a span.
    pub(super) fn near(&self, span: &Span) -> impl Iterator<Item = &Mention> + Clone {
        let first =
            self.mentions.partition_point(|mention| mention.span.start < span.start.saturating_sub(MAX_DATE_BYTES));
        self.mentions[first..].iter().take_while(|mention| mention.span.start < span.end)
    }

    /// Where the dates with a year lie that may touch a span.
    pub fn spans_around(&self, span: &Span) -> impl Iterator<Item = &Span> + Clone {
        self.near(span).filter(|mention| mention.year.is_some()).map(|mention| &mention.span)
    }

    pub fn has_years(&self) -> bool {
        self.mentions.iter().any(|mention| mention.year.is_some())
    }

    pub fn places(&self, date: NaiveDate) -> Vec<Span> {
        let mut places: Vec<_> =
            self.mentions.iter().filter(|mention| mention.is(date)).map(|mention| mention.span.clone()).collect();
        places.dedup();
        places
    }

    /// The order that a text settles: by a legend, by dates such as 25/03/2026, or by full stops, which only day-first dates use.
    pub fn order(&self, text: &str) -> Option<DateOrder> {
        use DateOrder::*;
        static LEGEND: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?i)\b(dd[/.-]mm[/.-]yy|mm[/.-]dd[/.-]yy|yy[/.-]mm[/.-]dd)").unwrap());
        let legends = LEGEND.find_iter(text).map(|legend| match legend.as_str().as_bytes()[0].to_ascii_lowercase() {
            b'd' => DayFirst,
            b'm' => MonthFirst,
            _ => YearFirst,
        });
        // A version or a sort code, such as 10.11.12 or 20-12-45, may not settle how to read what is surely a date.
        let is_sure = |mention: &Mention| {
            let spelling = &text[mention.span.clone()];
            mention.order.is_some()
                && mention.year.is_some_and(|(_, digits)| digits == 4 || spelling.contains('/'))
                && spelling.contains(['/', '-', '.'])
        };
        let has_sure = self.mentions.iter().any(is_sure);
        let spellings = self.mentions.chunk_by(|a, b| a.span == b.span);
        let proofs = spellings.filter(|readings| !has_sure || readings.iter().any(is_sure)).filter_map(|readings| {
            let spelling = &text[readings[0].span.clone()];
            // Sections and versions, such as 4.2.10, look like dates.
            let is_dotted = spelling.contains('.');
            let mut usual = readings.iter().filter(|reading| {
                reading.year.is_some()
                    && reading.order != Some(YearFirst)
                    && (!is_dotted || spelling.len() >= "01.02.03".len())
            });
            match (usual.next()?, usual.next()) {
                (only, None) if spelling.contains(['/', '-', '.']) => only.order,
                (first, _) => first.order.filter(|_| is_dotted),
            }
        });
        let agreed = |mut orders: Vec<DateOrder>| {
            orders.dedup();
            orders.pop().filter(|_| orders.is_empty())
        };
        agreed(legends.collect()).or_else(|| agreed(proofs.collect()))
    }

    /// `None` unless the text states this date only under some order, and that order is wrong or unsettled.
    pub fn order_problem(&self, date: NaiveDate, settled: Option<DateOrder>) -> Option<(OrderProblem, Span)> {
        let problem_at = |read: &Mention| {
            let others = self.near(&read.span).filter(|other| other.span == read.span && !other.is(date));
            let mut rivals = others.filter_map(|other| Some((other.order?, other.date()?)));
            let problem = match settled {
                Some(_) => OrderProblem::Misread(rivals.find(|&(order, _)| Some(order) == settled)?.1),
                None => OrderProblem::Ambiguous(rivals.find(|&(order, _)| order != DateOrder::YearFirst)?.1),
            };
            read.order.map(|_| (problem, read.span.clone()))
        };
        let problems: Option<Vec<_>> =
            self.mentions.iter().filter(|mention| mention.is(date)).map(problem_at).collect();
        problems?.into_iter().next()
    }
}
