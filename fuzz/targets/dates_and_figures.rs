//! Finding dates and figures in a text, through the loop with a scripted model.
//!
//! The input's first six bytes choose a date, an amount and their spellings. The rest is the text around them.
#![no_main]

use chrono::{Datelike, NaiveDate};
use formwork::testing::ScriptedGenerator;
use formwork::{Extraction, Extractor, Options, Schema, Task};
use std::sync::LazyLock;

static TASK: LazyLock<Task> = LazyLock::new(|| {
    let schema = Schema::from_field_list("due date?, total number?, sent datetime?").unwrap();
    Task::new(schema, &[], Options { max_attempts: 1, ..Options::default() }).unwrap()
});

fn extract(text: &str, date: NaiveDate, total: &str) -> Option<Extraction> {
    let reply = format!(r#"{{"due": "{date}", "total": {total}, "sent": "{date}T15:30:00Z"}}"#);
    let found = Extractor::new(ScriptedGenerator::new([reply]), TASK.clone()).extract(text).ok()?;
    for &(start, end) in found.sources.values() {
        assert!(start < end && end <= text.chars().count(), "{:?}", found.sources);
    }
    Some(found)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&[day, year, thousands, cents, date_style, number_style], rest)) = input.split_first_chunk() else {
        return;
    };
    // A text with a NUL is refused as binary.
    let noise = &String::from_utf8_lossy(rest).replace('\0', " ");
    let date = NaiveDate::from_yo_opt(1990 + i32::from(year % 50), 1 + u32::from(day) * 364 / 255).unwrap();
    let (thousands, units, cents) = (1 + u32::from(thousands), 3 * u32::from(cents), cents % 100);
    let total = format!("{thousands}{units:03}.{cents:02}");

    // The text alone must not crash anything, and an amount is never changed.
    if let Some(found) = extract(noise, date, &total) {
        assert_eq!(found.value["total"].to_string(), total);
    }

    // Whatever else a text holds, a date and an amount that it states plainly are kept, and get a source.
    let (year, month, day) = (date.year(), date.month(), date.day());
    let name = chrono::Month::try_from(month as u8).unwrap().name();
    let dates = [
        date.to_string(),
        format!("{day} {name} {year}"),
        format!("{name} {day}, {year}"),
        format!("{day} {} {year}", &name[..3]),
    ];
    let (group, point) = [("", '.'), (",", '.'), (".", ','), ("'", '.'), (" ", ',')][usize::from(number_style) % 5];
    let stated =
        format!("Due: {}\nTotal: {thousands}{group}{units:03}{point}{cents:02}", dates[usize::from(date_style) % 4]);
    let (before, after) = noise.split_at(noise.floor_char_boundary(noise.len() / 2));
    let found = extract(&format!("{before}\n\n{stated}\n\nNote: {after}"), date, &total).unwrap();
    assert_eq!(found.value["due"], date.to_string(), "{stated}");
    assert!(found.sources.contains_key("/due") && found.sources.contains_key("/total"), "{stated}");
});
