//! Gives each value its place in the document. Of several, it takes the one that suits its row or its field's name.

use super::form::Form;
use crate::Fault;
use crate::evidence::{Document, Span, clock_of, words};
use crate::json::{Path, excerpt};
use crate::schema::shape::{TextShape, Variant};
use serde_json::Value;
use std::collections::HashMap;

/// How far before a value its label may stand.
const LABEL_BYTES: usize = 160;
/// Words that share this many first letters count as one, as "governs" and "governing" do.
const STEM_LETTERS: usize = 5;

struct Fact {
    path: Path,
    places: Vec<Span>,
}

pub fn places(value: &Value, text: Option<&TextShape>, document: &Document) -> Vec<Span> {
    let mut places = match value.as_str().filter(|_| text.is_some_and(TextShape::is_address)) {
        Some(address) => document.address_places(address),
        None => document.places(value),
    };
    places.sort_by_key(|place| place.start);
    let exact = |span: &Span| value.as_str().is_none_or(|text| document.text[span.clone()] == *text);
    if places.iter().any(exact) {
        places.retain(exact);
    }
    places
}

/// The place of each string and number that is read from the document, and a note on each that has none.
pub fn locate(value: &mut Value, form: &Form, document: &Document) -> (Vec<(Path, Span)>, Vec<Fault>) {
    let (mut rows, mut notes) = (indexmap::IndexMap::<_, Vec<_>>::new(), Vec::new());
    form.shapes.walk_mut(form.shapes.root, value, &Path::default(), &mut |path, shape, variant, value| {
        let shape = &form.shapes[shape];
        if matches!(variant, Variant::Text(_) | Variant::Number { .. }) && !shape.is_inferred() && value != "" {
            match places(value, shape.text(), document) {
                places if places.is_empty() => {
                    notes.push(Fault::new(path.clone(), format!("{} has no evidence in the text", excerpt(value))))
                }
                places => {
                    // Midnight is how a date-time says that only the day is known.
                    let clock = value.as_str().and_then(clock_of).filter(|clock| *clock != [0; 3]);
                    if clock.is_some_and(|clock| document.clock_places(clock).is_empty()) {
                        let message = format!("the time of day in {} has no evidence in the text", excerpt(value));
                        notes.push(Fault::new(path.clone(), message));
                    }
                    rows.entry(path.row()).or_default().push(Fact { path: path.clone(), places });
                }
            }
        }
    });
    let line_ends: Vec<_> = memchr::memchr_iter(b'\n', document.text.as_bytes()).collect();
    // In lines, and then in bytes.
    let distance = |one: &Span, other: &Span| {
        let [line, other_line] = [one, other].map(|place| line_ends.partition_point(|&end| end < place.start));
        (line.abs_diff(other_line), one.start.abs_diff(other.start))
    };
    let nearest = |fact: &Fact, to: &Span| {
        let next = fact.places.partition_point(|place| place.start < to.start);
        let neighbours = fact.places[next.saturating_sub(2)..].iter().take(4);
        // The 4 of "4 x A4 paper" is not the one inside the name.
        let is_inside = |place: &Span| place != to && to.contains(&place.start);
        neighbours
            .min_by_key(|place| (distance(place, to).0, is_inside(place), distance(place, to).1))
            .expect("a fact has a place")
            .clone()
    };
    let mut uses = HashMap::<_, usize>::new();
    rows.values()
        .flatten()
        .for_each(|fact| *uses.entry((Vec::from_iter(fact.path.keys()), &fact.places[0])).or_default() += 1);
    // Such as a currency that a header names once for all rows. It says nothing of where a row lies.
    let is_shared = |fact: &Fact| uses[&(Vec::from_iter(fact.path.keys()), &fact.places[0])] > fact.places.len();
    let (mut evidence, mut latest_anchors) = (Vec::new(), HashMap::new());
    for (row, facts) in &rows {
        let Some(row) = row else {
            for Fact { path, places } in facts {
                let labelled =
                    places.iter().min_by_key(|place| std::cmp::Reverse(label_words_near(path, place, document)));
                evidence.extend(labelled.map(|place| (path.clone(), place.clone())));
            }
            continue;
        };
        // A row lies where its values are closest together, and of equal places at the next after the row before it.
        let rarest =
            &facts.iter().min_by_key(|fact| (is_shared(fact), fact.places.len())).expect("a row has a fact").places;
        let passed = latest_anchors.entry(Vec::from_iter(row.keys())).or_insert(0);
        let (behind, ahead) = rarest.split_at(rarest.partition_point(|place| place.start < *passed));
        let own: Vec<_> = facts.iter().filter(|fact| !is_shared(fact)).collect();
        let spread = |anchor: &&Span| own.iter().map(|fact| distance(&nearest(fact, anchor), anchor).0).sum::<usize>();
        let anchor = ahead.iter().chain(behind).min_by_key(spread).expect("a fact has a place");
        *passed = anchor.end;
        evidence.extend(facts.iter().map(|fact| (fact.path.clone(), nearest(fact, anchor))));
    }
    (evidence, notes)
}

pub fn stem(word: &str) -> String {
    word.to_lowercase().trim_end_matches('s').chars().take(STEM_LETTERS).collect()
}

/// In lower case, from `due_date`, `dueDate` or `DUE DATE`.
pub fn name_words(name: &str) -> Vec<String> {
    let is_camel = name.contains(char::is_lowercase);
    let spaced: String = name
        .chars()
        .flat_map(|letter| (is_camel && letter.is_uppercase()).then_some(' ').into_iter().chain([letter]))
        .collect();
    words(&spaced).map(|span| spaced[span].to_lowercase()).collect()
}

/// The stems of the words in a name that tell something.
pub fn name_stems(name: &str) -> Vec<String> {
    name_words(name).iter().filter(|word| word.len() > 2).map(|word| stem(word)).collect()
}

/// Whether every word of a field's name stands shortly before a place.
pub fn is_labelled(field: &Path, place: &Span, document: &Document) -> bool {
    label_words_near(field, place, document).1 == name_stems(field.keys().next_back().unwrap_or_default()).len()
}

/// How many words of a field's name stand before a place on its own line, and how many shortly before it at all.
pub fn label_words_near(field: &Path, place: &Span, document: &Document) -> (usize, usize) {
    let name = name_stems(field.keys().next_back().unwrap_or_default());
    let count_in = |text: &str| {
        name.iter().filter(|wanted| words(text).any(|span| stem(&text[span]).starts_with(*wanted))).count()
    };
    let before = &document.text[document.text.ceil_char_boundary(place.start.saturating_sub(LABEL_BYTES))..place.start];
    (count_in(before.rsplit('\n').next().unwrap_or_default()), count_in(before))
}

/// The best place that names each enum's chosen option, if any does.
pub fn named_options(value: &mut Value, form: &Form, document: &Document) -> Vec<(Path, Span)> {
    let mut named = Vec::new();
    form.shapes.walk_mut(form.shapes.root, value, &Path::default(), &mut |path, _, variant, value| {
        if let Variant::Constant(Value::String(_)) = variant {
            let best = document.places(value).into_iter().max_by_key(|place| label_words_near(path, place, document));
            named.extend(best.map(|place| (path.clone(), place)));
        }
    });
    named
}
