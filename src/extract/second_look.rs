//! For a field that no piece of a long document found after its name: the few short passages that use its words most.
//!
//! A small model passes over one clause in a page, and finds it in a paragraph when asked for nothing else.

use super::merge::Piece;
use super::pieces;
use super::sources::{self, name_stems, stem};
use crate::evidence::{Document, Span, words};
use crate::schema::shape::{ShapeId, Shapes, Variant};
use serde_json::Value;
use std::collections::{HashMap, HashSet};

const PASSAGE_BYTES: usize = 700;
const PASSAGES_PER_FIELD: usize = 2;
/// How much more a word of a field's name counts than one of its description.
const NAME_WEIGHT: f32 = 4.0;

/// The keys that lead to a field, and its shape.
pub type Wanted = (Vec<String>, ShapeId);

/// The strings and numbers outside lists that no piece has read from a place that the field's name leads up to.
pub fn unsettled(shapes: &Shapes, pieces: &[Piece], document: &Document) -> Vec<Wanted> {
    let values: Vec<_> = pieces.iter().map(|piece| &piece.answer.value).collect();
    let evidence = pieces.iter().flat_map(|piece| &piece.answer.evidence);
    let labelled = evidence.filter(|(path, place)| path.row().is_none() && sources::is_labelled(path, place, document));
    let settled: HashSet<Vec<_>> = labelled.map(|(path, _)| path.keys().map(String::from).collect()).collect();
    let (mut found, mut pending) = (Vec::new(), vec![(Vec::new(), shapes.root, values)]);
    let mut records = HashSet::new();
    while let Some((keys, id, mut values)) = pending.pop() {
        values.retain(|value| !value.is_null());
        let variants: Vec<_> =
            shapes[id].variants.iter().filter(|variant| **variant != Variant::Constant(Value::Null)).collect();
        match variants[..] {
            // A record that contains itself cannot be narrowed to one field.
            [Variant::Record(record)] if !values.is_empty() && records.insert(id) => {
                pending.extend(record.fields.iter().rev().map(|field| {
                    let members = values.iter().map(|value| &value[&field.name]).collect();
                    ([&keys[..], std::slice::from_ref(&field.name)].concat(), field.shape, members)
                }))
            }
            [Variant::Text(_) | Variant::Number { .. }]
                if !settled.contains(&keys) && !keys.is_empty() && !shapes[id].is_inferred() =>
            {
                found.push((keys, id))
            }
            _ => {}
        }
    }
    found
}

/// A document in short passages, with the stems of their words counted.
pub struct Index(Vec<(Span, HashMap<String, f32>)>);

fn stems(text: &str) -> impl Iterator<Item = String> {
    words(text).filter(|span| span.len() > 2).map(|span| stem(&text[span]))
}

impl Index {
    pub fn new(document: &Document) -> Self {
        let count = |span: Span| {
            let mut counts = HashMap::new();
            stems(&document.text[span.clone()]).for_each(|stem| *counts.entry(stem).or_default() += 1.0);
            (span, counts)
        };
        Self(pieces::split(&document.text, 0..document.text.len(), PASSAGE_BYTES).into_iter().map(count).collect())
    }

    /// Ranked as BM25 would, of those that have every word of the name.
    pub fn passages(&self, name: &str, description: &str) -> Vec<Span> {
        let name = name_stems(name);
        let rarity = |stem: &String| {
            (self.0.len() as f32 / self.0.iter().filter(|(_, counts)| counts.contains_key(stem)).count().max(1) as f32)
                .ln()
        };
        let weighted =
            stems(description).map(|stem| (stem, 1.0)).chain(name.iter().map(|stem| (stem.clone(), NAME_WEIGHT)));
        let query: Vec<_> = indexmap::IndexMap::<_, _>::from_iter(weighted)
            .into_iter()
            .map(|(stem, weight)| (weight * rarity(&stem), stem))
            .collect();
        let score = |counts: &HashMap<String, f32>| {
            query
                .iter()
                .filter_map(|(weight, stem)| counts.get(stem).map(|count| weight * count / (count + 1.0)))
                .sum::<f32>()
        };
        let named =
            self.0.iter().filter(|(_, counts)| !name.is_empty() && name.iter().all(|stem| counts.contains_key(stem)));
        let mut ranked: Vec<_> = named.map(|(span, counts)| (score(counts), span)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        ranked.into_iter().take(PASSAGES_PER_FIELD).map(|(_, span)| span.clone()).collect()
    }
}
