//! A spreadsheet's number as its cell shows it.

use office_oxide::xlsx::DateTimeValue;
use office_oxide::xlsx::date::is_date_format_id;
use ssfmt::ast::{DatePart, FormatPart};
use ssfmt::{DateSystem, FormatOptions, NumberFormat};

#[derive(Default)]
pub struct CellFormat {
    /// `None` is Excel's "General".
    code: Option<NumberFormat>,
    counts_from_1904: bool,
    /// The library would cut a whole number off at its thousands, where Excel rounds it.
    is_in_thousands: bool,
    pub is_struck: bool,
}

impl CellFormat {
    /// A format is `stated` by the workbook, or else built in under its id.
    pub fn new(id: u32, stated: Option<&str>, counts_from_1904: bool, is_struck: bool) -> Self {
        // The currency and the calendar of some are those of the computer that shows them.
        let built_in = match id {
            5 | 6 | 41 | 42 => Some("#,##0"),
            7 | 8 | 43 | 44 => Some("#,##0.00"),
            32..=35 => Some("hh:mm:ss"),
            _ => ssfmt::format_code_from_id(id).or(is_date_format_id(id).then_some("yyyy-mm-dd")),
        };
        let code = stated.or(built_in).filter(|code| *code != "@" && !code.to_ascii_lowercase().ends_with("general"));
        let is_in_thousands =
            code.is_some_and(|code| code.split("0,").skip(1).any(|rest| !rest.starts_with(['0', '#'])));
        Self {
            is_in_thousands,
            code: code.and_then(|code| NumberFormat::parse(code).ok()),
            counts_from_1904,
            is_struck,
        }
    }

    pub fn show(&self, number: f64) -> String {
        // Excel works with 15 digits, so it shows 0.1 + 0.2 as 0.3.
        let number: f64 = format!("{number:.14e}").parse().unwrap_or(number);
        let Some(code) = &self.code else { return number.to_string() };
        // `;;;` hides a cell.
        if code.sections().len() > 2 && code.sections().iter().all(|section| section.parts.is_empty()) {
            return String::new();
        }
        if let Some(date) = self.date(code, number) {
            return date;
        }
        let date_system = if self.counts_from_1904 { DateSystem::Date1904 } else { DateSystem::Date1900 };
        let options = FormatOptions { date_system, ..FormatOptions::default() };
        // It also rounds 2.675 up, though the nearest binary fraction lies below.
        let raised =
            if number.fract() == 0.0 && !self.is_in_thousands { number } else { number * (1.0 + 4.0 * f64::EPSILON) };
        let shown = |number| Some(code.try_format(number, &options).ok()?.trim().to_owned());
        match shown(raised) {
            // The format marks a negative only by its colour.
            Some(text) if number < 0.0 && shown(-raised).as_ref() == Some(&text) => format!("-{text}"),
            Some(text) if number == 0.0 || !text.is_empty() => text,
            _ => number.to_string(),
        }
    }

    /// A day is written as `2026-03-04`, since most formats leave the order of day and month in doubt.
    fn date(&self, code: &NumberFormat, number: f64) -> Option<String> {
        let parts = &code.sections().first()?.parts;
        let has = |either: [DatePart; 2]| either.into_iter().any(|part| parts.contains(&FormatPart::DatePart(part)));
        if !has([DatePart::Day, DatePart::Day2]) {
            return None;
        }
        let moment = DateTimeValue::from_serial(number, self.counts_from_1904)?;
        let mut text = format!("{:04}-{:02}-{:02}", moment.year, moment.month, moment.day);
        if has([DatePart::Hour, DatePart::Hour2]) {
            text += &format!(" {:02}:{:02}", moment.hour, moment.minute);
        }
        if has([DatePart::Second, DatePart::Second2]) {
            text += &format!(":{:02}", moment.second);
        }
        Some(text)
    }
}
