//! Properties over seeded random texts. Each value is spelt by code that shares nothing with what finds it.

use super::{DateOrder, IndexedText, addresses_in, day_of, has_basis, time_of_day, words};
use chrono::{Days, NaiveDate};
use fastrand::Rng;
use serde_json::Value;

const ROUNDS: usize = 300;

fn pick<'a>(rng: &mut Rng, items: &[&'a str]) -> &'a str {
    items[rng.usize(..items.len())]
}

/// Pieces of figures, dates, addresses and scripts, run together.
fn noise(rng: &mut Rng) -> String {
    let pieces: Vec<_> =
        "a|Zoë|İ|ß|ΟΔΟΣ|抹茶|🥐|e\u{301}| | |\n|\u{a0}|’|–|-|.|,|/|:|(|)|\"|\\|@|0|7|12|2026|000|May|first|pm|www.|.org"
            .split('|')
            .collect();
    (0..rng.usize(1..30)).map(|_| pick(rng, &pieces)).collect()
}

/// What stands at each place of a value, in a sentence that spells it so.
fn found(spelling: &str, value: Value) -> Vec<String> {
    let text = IndexedText::new(format!("Für 🥐: {spelling} in all"));
    text.places(&value).iter().map(|place| text.text[place.clone()].to_owned()).collect()
}

fn random_day(rng: &mut Rng) -> NaiveDate {
    NaiveDate::from_ymd_opt(1970, 1, 1).unwrap() + Days::new(rng.u64(..35_000))
}

fn parts(day: NaiveDate) -> [usize; 3] {
    let parts: Vec<_> = day.to_string().split('-').map(|part| part.parse().unwrap()).collect();
    parts.try_into().unwrap()
}

#[test]
fn an_amount_is_found_however_it_is_grouped_and_its_neighbours_are_not() {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..ROUNDS {
        let digits = rng.u32(1..10);
        let (whole, cents) = (rng.u64(..10u64.pow(digits)), rng.u8(1..100));
        let plain = whole.to_string();
        let groups: Vec<_> = plain.as_bytes().rchunks(3).rev().map(|group| str::from_utf8(group).unwrap()).collect();
        for (separator, point) in
            [("", '.'), ("", ','), (",", '.'), (".", ','), ("'", '.'), (" ", ','), ("\u{a0}", ',')]
        {
            let spelling = format!("{}{point}{cents:02}", groups.join(separator));
            let amount = |sign: &str, whole: u64| format!("{sign}{whole}.{cents:02}").parse::<Value>().unwrap();
            assert_eq!(found(&spelling, amount("", whole)), [&*spelling]);
            assert!(found(&spelling, amount("", whole + 1)).is_empty(), "{spelling}");
            assert!(found(&spelling, amount("-", whole)).is_empty(), "{spelling}");
            assert_eq!(found(&format!("-{spelling}"), amount("-", whole)), [format!("-{spelling}")]);
        }
    }
}

#[test]
fn a_day_is_found_in_each_spelling_and_the_next_day_is_not() {
    let months: Vec<_> =
        "January February March April May June July August September October November December".split(' ').collect();
    let rng = &mut Rng::with_seed(2);
    for date in (0..ROUNDS).map(|_| random_day(rng)) {
        let [year, month, day] = parts(date);
        let name = months[month - 1];
        let spellings = [
            format!("{day} {name} {year}"),
            format!("{name} {day}, {year}"),
            format!("{day:02}-{}-{year}", &name[..3]),
            format!("{day:02}.{month:02}.{year}"),
            format!("{month}/{day}/{year}"),
            format!("{year}/{month:02}/{day:02}"),
        ];
        for spelling in &spellings {
            assert_eq!(found(spelling, date.to_string().into()), [&**spelling]);
            assert!(found(spelling, (date + Days::new(1)).to_string().into()).is_empty(), "{spelling}");
        }
        assert_eq!(day_of(&spellings[0]), Some(date));
    }
}

#[test]
fn only_a_day_past_the_twelfth_settles_the_order() {
    let rng = &mut Rng::with_seed(3);
    for [year, month, day] in (0..ROUNDS).map(|_| parts(random_day(rng))) {
        for (order, first, second) in [(DateOrder::DayFirst, day, month), (DateOrder::MonthFirst, month, day)] {
            let text = IndexedText::new(format!("Due {first:02}/{second:02}/{year}"));
            assert_eq!(text.dates().order(&text.text), (day > 12).then_some(order), "{}", text.text);
        }
    }
}

#[test]
fn a_term_in_days_is_a_basis_for_its_own_end_alone() {
    let rng = &mut Rng::with_seed(4);
    for _ in 0..ROUNDS {
        let (start, term) = (random_day(rng), rng.u64(45..200));
        let text = IndexedText::new(format!("Issued {start}, and payable after {term} days"));
        assert!(has_basis(start + Days::new(term), &text), "{}", text.text);
        let later = start + Days::new(term + 800);
        assert!(!has_basis(later, &text), "{later} from {}", text.text);
    }
}

#[test]
fn a_time_is_found_on_either_clock() {
    for (hour, minute) in (0..24).flat_map(|hour| [(hour, 0), (hour, 7), (hour, 59)]) {
        let iso = |hour: u32| Value::from(format!("{hour:02}:{minute:02}:00Z"));
        let twelve = format!("{}:{minute:02} {}", (hour + 11) % 12 + 1, if hour < 12 { "am" } else { "pm" });
        assert_eq!(found(&twelve, iso(hour)), [&*twelve]);
        assert!(found(&twelve, iso((hour + 12) % 24)).is_empty(), "{twelve}");
        assert_eq!(found(&format!("{hour:02}:{minute:02}"), iso(hour)).len(), 1);
    }
}

#[test]
fn any_run_of_words_is_a_passage_at_every_character_of_its_writing() {
    let rng = &mut Rng::with_seed(5);
    for _ in 0..ROUNDS {
        let vocabulary = ["Zoë", "mill", "LANE", "27", "Łódź", "抹茶", "o’clock"];
        let all: Vec<_> = (0..8).map(|_| pick(rng, &vocabulary)).collect();
        let text = IndexedText::new(all.join(pick(rng, &[" ", ", ", "\n", " - "])));
        let start = rng.usize(..all.len());
        let copy = all[start..rng.usize(start + 1..=all.len())].join(" ").to_uppercase();
        for end in (1..=copy.len()).filter(|&end| copy.is_char_boundary(end)) {
            let passages = text.passages(&copy.as_bytes()[..end], end == copy.len());
            assert!(passages.is_some_and(|found| !found.is_empty()), "{} in {}", &copy[..end], text.text);
        }
        let single_spaced = text.text.replace('\n', " ");
        assert!(single_spaced.contains(&text.quote(&copy).unwrap()), "{copy} in {}", text.text);
        assert_eq!(text.quote(&format!("{copy} zebra")), None);
    }
}

#[test]
fn every_place_in_any_text_is_whole_characters_and_counts_them_rightly() {
    let (rng, mut places) = (&mut Rng::with_seed(6), 0);
    for _ in 0..ROUNDS {
        let text = IndexedText::new("é".repeat(rng.usize(..2) * 600) + &noise(rng));
        let ends: Vec<_> = text.text.char_indices().map(|(at, _)| at).rev().take(40).collect();
        let (start, other) = (ends[rng.usize(..ends.len())], noise(rng));
        let mut values: Vec<Value> = vec![text.text[start..].into(), other.clone().into(), 7.into(), (-12).into()];
        values.extend(words(&text.text).map(|word| text.text[word].into()));
        for place in values.iter().flat_map(|value| text.places(value).to_vec()) {
            let (before, inside) = (text.text[..place.start].chars().count(), text.text[place.clone()].chars().count());
            assert!(inside > 0);
            assert_eq!(text.characters(place), (before, before + inside));
            places += 1;
        }
        // None of these may panic.
        text.passages(&other.as_bytes()[..rng.usize(..=other.len())], rng.bool());
        text.quote(&other);
        text.dates().order(&text.text);
        has_basis(random_day(rng), &text);
        time_of_day(&other);
        for address in addresses_in(&text.text) {
            text.address_places(address);
        }
    }
    assert!(places > 5 * ROUNDS, "{places} places say too little");
}
