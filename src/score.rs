//! Precision, recall and F1 of values against gold records.
//!
//! A fact is a field that is not null, or one item of a list. Strings compare without case or
//! extra spacing, and numbers by their value.

use crate::json::{Path, decimal};
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;
use std::collections::BTreeMap;

const RESAMPLES: usize = 2000;

/// Counts of facts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Tally {
    pub right: usize,
    pub found: usize,
    pub wanted: usize,
}

/// Where one document's value and its gold record differ in one field.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Mistake {
    pub field: String,
    pub missed: Vec<Value>,
    pub wrong: Vec<Value>,
}

/// The score of the documents added so far.
#[derive(Clone, Debug, Default)]
pub struct Score {
    documents: Vec<Tally>,
    fields: IndexMap<String, Tally>,
    /// Each found fact that has a confidence, and whether it is right.
    ranked: Vec<(f64, bool)>,
}

impl Tally {
    pub fn precision(self) -> f64 {
        self.right as f64 / self.found.max(1) as f64
    }

    pub fn recall(self) -> f64 {
        self.right as f64 / self.wanted.max(1) as f64
    }

    pub fn f1(self) -> f64 {
        2.0 * self.right as f64 / (self.found + self.wanted).max(1) as f64
    }

    fn plus(self, other: Self) -> Self {
        Self { right: self.right + other.right, found: self.found + other.found, wanted: self.wanted + other.wanted }
    }
}

fn normal(value: &Value) -> String {
    match value {
        // Through upper case, so that ß and ss are one.
        Value::String(text) => {
            format!("{:?}", text.to_uppercase().to_lowercase().split_whitespace().collect::<Vec<_>>())
        }
        Value::Number(number) => decimal(number).normalized().to_string(),
        Value::Array(items) => format!("({})", items.iter().map(normal).collect::<Vec<_>>().join(",")),
        Value::Object(members) => {
            format!("{:?}", members.iter().map(|(key, member)| (key, normal(member))).collect::<BTreeMap<_, _>>())
        }
        _ => value.to_string(),
    }
}

/// For each field, its facts by their normal form, each with its place.
type Facts<'a> = IndexMap<String, IndexMap<String, (Path, &'a Value)>>;

fn gather<'a>(value: &'a Value, path: Path, facts: &mut Facts<'a>) {
    let mut add =
        |place, fact| facts.entry(path.to_string()).or_default().entry(normal(fact)).or_insert((place, fact)).1;
    match value {
        Value::Null => {}
        Value::Array(items) => items.iter().enumerate().for_each(|(index, item)| _ = add(path.index(index), item)),
        Value::Object(members) => members.iter().for_each(|(key, member)| gather(member, path.key(key), facts)),
        _ => _ = add(path.clone(), value),
    }
}

impl Score {
    /// Adds a document. One that failed finds nothing, so its value is null. `confidence` may be empty.
    pub fn add(&mut self, gold: &Value, value: &Value, confidence: &BTreeMap<String, f64>) -> Vec<Mistake> {
        let [wanted, found] = [gold, value].map(|value| {
            let mut facts = Facts::new();
            gather(value, Path::default(), &mut facts);
            facts
        });
        let (mut document, mut mistakes, none) = (Tally::default(), Vec::new(), IndexMap::new());
        for field in wanted.keys().chain(found.keys().filter(|field| !wanted.contains_key(*field))) {
            let [wanted, found] = [&wanted, &found].map(|facts| facts.get(field).unwrap_or(&none));
            let [missed, wrong]: [Vec<_>; 2] = [(wanted, found), (found, wanted)].map(|(these, those)| {
                these
                    .iter()
                    .filter(|(fact, _)| !those.contains_key(*fact))
                    .map(|(_, (_, value))| (*value).clone())
                    .collect()
            });
            let tally = Tally { right: found.len() - wrong.len(), found: found.len(), wanted: wanted.len() };
            document = document.plus(tally);
            self.fields.entry(field.clone()).and_modify(|sum| *sum = sum.plus(tally)).or_insert(tally);
            for (fact, (place, value)) in found {
                let of_leaf = |(leaf, _): &(Path, _)| confidence.get(&(place.pointer() + &leaf.pointer())).copied();
                let product: Option<f64> = Path::leaves(value).iter().map(of_leaf).product();
                self.ranked.extend(
                    product.filter(|_| !confidence.is_empty()).map(|product| (product, wanted.contains_key(fact))),
                );
            }
            if !missed.is_empty() || !wrong.is_empty() {
                mistakes.push(Mistake { field: field.clone(), missed, wrong });
            }
        }
        self.documents.push(document);
        mistakes
    }

    pub fn total(&self) -> Tally {
        self.documents.iter().copied().fold(Tally::default(), Tally::plus)
    }

    pub fn fields(&self) -> impl Iterator<Item = (&str, Tally)> {
        self.fields.iter().map(|(field, &tally)| (&**field, tally))
    }

    /// The 95% interval of F1, by a seeded bootstrap over documents.
    pub fn interval(&self) -> (f64, f64) {
        let (mut random, count) = (fastrand::Rng::with_seed(0), self.documents.len());
        let resample =
            |_| (0..count).map(|_| self.documents[random.usize(..count)]).fold(Tally::default(), Tally::plus).f1();
        let mut scores: Vec<_> = (0..RESAMPLES).map(resample).collect();
        scores.sort_by(f64::total_cmp);
        (scores[RESAMPLES / 40], scores[RESAMPLES - 1 - RESAMPLES / 40])
    }

    /// The chance that a right fact has a higher confidence than a wrong one, if there are both.
    pub fn confidence_auc(&self) -> Option<f64> {
        let mut ranked = self.ranked.clone();
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (mut wins, mut right, mut wrong) = (0.0, 0.0, 0.0);
        for tied in ranked.chunk_by(|a, b| a.0 == b.0) {
            let right_here = tied.iter().filter(|(_, right)| *right).count() as f64;
            let wrong_here = tied.len() as f64 - right_here;
            wins += right_here * (wrong + wrong_here / 2.0);
            (right, wrong) = (right + right_here, wrong + wrong_here);
        }
        (right * wrong > 0.0).then(|| wins / (right * wrong))
    }
}
