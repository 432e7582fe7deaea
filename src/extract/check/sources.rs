//! Gives each value its place in the document. Of several, it takes the one that suits its row or its field's name.
//!
//! A list may hold one value thousands of times. So equal values share their places, and rows that hold the same
//! values share their search.

use crate::evidence::labels::{Label, LabelMatch, name_stems};
use crate::evidence::{IndexedText, Span, time_of_day};
use crate::extract::guide::weights::check::LABEL_BYTES;
use crate::json::{Path, excerpt};
use crate::schema::shape::{Shapes, TextShape, Variant};
use crate::warning::{Warning, WarningKind};
use indexmap::IndexMap;
use serde_json::Value;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

/// A value that the document states.
struct Fact {
    path: Path,
    /// An index into [`Locator::places`].
    value: usize,
}

struct Locator<'a> {
    document: &'a IndexedText,
    /// The places of each distinct value, in order, by the value and whether it is an address.
    places: IndexMap<(Value, bool), Vec<Span>>,
    line_ends: Vec<usize>,
}

/// Whether the document states a value, which is of this shape if it is a string.
pub fn is_stated(value: &Value, text: Option<&TextShape>, document: &IndexedText) -> bool {
    match value.as_str() {
        Some(address) if text.is_some_and(TextShape::is_address) => !document.address_places(address).is_empty(),
        _ => document.states(value),
    }
}

/// In order. If some are spelt exactly as the value is, only those.
fn places(value: &Value, is_address: bool, document: &IndexedText) -> Vec<Span> {
    let mut places = match value.as_str() {
        Some(address) if is_address => document.address_places(address),
        _ => document.places(value).to_vec(),
    };
    places.sort_by_key(|place| place.start);
    let exact = |span: &Span| value.as_str().is_none_or(|text| document.text[span.clone()] == *text);
    if places.iter().any(exact) {
        places.retain(exact);
    }
    places
}

/// The place of each string and number that is read from the document, and a warning for each that has none.
pub fn locate(value: &mut Value, shapes: &Shapes, document: &IndexedText) -> (Vec<(Path, Span)>, Vec<Warning>) {
    let (mut rows, mut warnings, mut known) = (IndexMap::<_, Vec<_>>::new(), Vec::new(), IndexMap::new());
    shapes.walk_mut(shapes.root, value, &Path::default(), &mut |path, shape, variant, value| {
        let shape = &shapes[shape];
        if !matches!(variant, Variant::Text(_) | Variant::Number { .. }) || shape.is_inferred() || value == "" {
            return;
        }
        let mut lacks = |what: &str| {
            let message = format!("{what}{} has no evidence in the text", excerpt(value));
            warnings.push(Warning::new(path.clone(), WarningKind::NoEvidence, message));
        };
        let is_address = shape.text().is_some_and(TextShape::is_address);
        let entry = known.entry((value.clone(), is_address));
        let fact = Fact { path: path.clone(), value: entry.index() };
        if entry.or_insert_with(|| places(value, is_address, document)).is_empty() {
            return lacks("");
        }
        // Midnight is how a date-time says that only the day is known.
        let time = value.as_str().and_then(time_of_day);
        if time.is_some_and(|time| time != [0; 3] && document.time_places(time).is_empty()) {
            lacks("the time of day in ");
        }
        rows.entry(path.row()).or_default().push(fact);
    });
    let line_ends = memchr::memchr_iter(b'\n', document.text.as_bytes()).collect();
    (Locator { document, places: known, line_ends }.place_all(&rows), warnings)
}

impl Locator<'_> {
    /// The facts come by the row of a list that they lie in, if any.
    fn place_all(&self, rows: &IndexMap<Option<Path>, Vec<Fact>>) -> Vec<(Path, Span)> {
        let column_and_place = |fact| self.column_and_first_place(fact);
        let mut uses = HashMap::<_, usize>::new();
        for fact in rows.values().flatten() {
            *uses.entry(column_and_place(fact)).or_default() += 1;
        }
        // Such as a currency that a header names once for all rows. It says nothing of where a row lies.
        let is_shared = |fact| uses[&column_and_place(fact)] > self.places[fact.value].len();
        let (mut evidence, mut passed, mut searches) = (Vec::new(), HashMap::new(), HashMap::new());
        for (row, facts) in rows {
            let Some(row) = row else {
                evidence.extend(self.place_by_labels(facts));
                continue;
            };
            let rarest = facts.iter().min_by_key(|&fact| (is_shared(fact), self.places[fact.value].len()));
            let mut own = BTreeMap::<_, usize>::new();
            for fact in facts.iter().filter(|&fact| !is_shared(fact)) {
                *own.entry(fact.value).or_default() += 1;
            }
            let anchors = searches
                .entry((rarest.expect("a row has a fact").value, own))
                .or_insert_with_key(|(rarest, own)| self.tightest_anchors(*rarest, own));
            // Of equally good places, a row takes the next after the row before it.
            let passed = passed.entry(Vec::from_iter(row.keys())).or_insert(0);
            let anchor = *anchors.get(anchors.partition_point(|place| place.start < *passed)).unwrap_or(&anchors[0]);
            *passed = anchor.end;
            evidence.extend(facts.iter().map(|fact| (fact.path.clone(), self.nearest(fact.value, anchor).clone())));
        }
        evidence
    }

    fn column_and_first_place<'f>(&self, fact: &'f Fact) -> (Vec<&'f str>, &Span) {
        (fact.path.keys().collect(), &self.places[fact.value][0])
    }

    /// For facts outside lists: the first of the places that best follow the words of the field's name.
    fn place_by_labels(&self, facts: &[Fact]) -> Vec<(Path, Span)> {
        let (mut placed, mut labels) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for Fact { path, value } in facts {
            let (places, name) = (&self.places[*value], field_stems(path));
            let labels =
                labels.entry(value).or_insert_with(|| places.iter().map(|place| label(place, self.document)).collect());
            let best = places.iter().zip(labels.iter()).min_by_key(|(_, label)| Reverse(label.matching(&name)));
            placed.extend(best.map(|(place, _)| (path.clone(), place.clone())));
        }
        placed
    }

    /// The places of a row's rarest value around which its values, each with its count, lie on the fewest lines.
    fn tightest_anchors(&self, rarest: usize, values: &BTreeMap<usize, usize>) -> Vec<&Span> {
        let spread = |anchor: &Span| -> usize {
            values.iter().map(|(&value, count)| count * self.lines_apart(self.nearest(value, anchor), anchor)).sum()
        };
        let spreads: Vec<_> = self.places[rarest].iter().map(spread).collect();
        let least = spreads.iter().min();
        let tightest = self.places[rarest].iter().zip(&spreads).filter(|&(_, spread)| Some(spread) == least);
        tightest.map(|(place, _)| place).collect()
    }

    /// A value's place that is fewest lines from another place, and then fewest bytes.
    fn nearest(&self, value: usize, to: &Span) -> &Span {
        let places = &self.places[value];
        let next = places.partition_point(|place| place.start < to.start);
        // The 4 of "4 x A4 paper" is not the one inside the name.
        let is_inside = |place: &Span| place != to && to.contains(&place.start);
        let neighbours = places[next.saturating_sub(2)..].iter().take(4);
        neighbours
            .min_by_key(|place| (self.lines_apart(place, to), is_inside(place), place.start.abs_diff(to.start)))
            .expect("a fact has a place")
    }

    fn lines_apart(&self, one: &Span, other: &Span) -> usize {
        let [one, other] = [one, other].map(|place| self.line_ends.partition_point(|&end| end < place.start));
        one.abs_diff(other)
    }
}

fn field_stems(field: &Path) -> Vec<String> {
    name_stems(field.keys().next_back().unwrap_or_default())
}

fn label(place: &Span, document: &IndexedText) -> Label {
    Label::before(place, &document.text, LABEL_BYTES)
}

/// How many words of a field's name stand shortly before a place.
pub fn label_match(field: &Path, place: &Span, document: &IndexedText) -> LabelMatch {
    label(place, document).matching(&field_stems(field))
}

/// Whether all of them do.
pub fn is_labelled(field: &Path, place: &Span, document: &IndexedText) -> bool {
    label_match(field, place, document).in_all == field_stems(field).len()
}

/// The best place that names each enum's chosen option, if any does.
pub fn named_options(value: &mut Value, shapes: &Shapes, document: &IndexedText) -> Vec<(Path, Span)> {
    let (mut named, mut known) = (Vec::new(), HashMap::new());
    shapes.walk_mut(shapes.root, value, &Path::default(), &mut |path, _, variant, value| {
        if let Variant::Constant(Value::String(option)) = variant {
            let best = known.entry((field_stems(path), option.clone())).or_insert_with(|| {
                document.places(value).iter().max_by_key(|place| label_match(path, place, document)).cloned()
            });
            named.extend(best.clone().map(|place| (path.clone(), place)));
        }
    });
    named
}
