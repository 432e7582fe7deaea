//! Retrieval: finds the few short passages of a long document in which to ask again for a field that its pieces missed.

use super::merge::Piece;
use super::pieces;
use crate::evidence::labels::name_stems;
use crate::evidence::normalise::stem;
use crate::evidence::{IndexedText, Span, words};
use crate::extract::check::sources;
use crate::extract::guide::weights::retrieval::*;
use crate::schema::shape::{ShapeId, Shapes, Variant};
use serde_json::Value;
use std::collections::{HashMap, HashSet};

pub struct MissedField {
    /// The keys that lead to it.
    pub keys: Vec<String>,
    pub shape: ShapeId,
}

/// The strings and numbers outside lists that no piece has found after the words of their names.
pub fn missed_fields(shapes: &Shapes, pieces: &[Piece], document: &IndexedText) -> Vec<MissedField> {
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
                found.push(MissedField { keys, shape: id })
            }
            _ => {}
        }
    }
    found
}

/// A document in short passages. Each counts those of its stems that a field's name or description has.
pub struct Index(Vec<(Span, HashMap<String, f32>)>);

fn stems(text: &str) -> impl Iterator<Item = String> {
    words(text).filter(|span| span.len() > 2).map(|span| stem(&text[span]))
}

impl Index {
    pub fn new(document: &IndexedText, shapes: &Shapes) -> Self {
        let mut wanted: HashSet<_> =
            shapes.nodes.iter().flat_map(|shape| &shape.description).flat_map(|text| stems(text)).collect();
        for variant in shapes.variants() {
            if let Variant::Record(record) = variant {
                wanted.extend(record.fields.iter().flat_map(|field| name_stems(&field.name)));
            }
        }
        let count = |span: Span| {
            let mut counts = HashMap::new();
            for stem in stems(&document.text[span.clone()]).filter(|stem| wanted.contains(stem)) {
                *counts.entry(stem).or_default() += 1.0;
            }
            (span, counts)
        };
        Self(pieces::split(&document.text, 0..document.text.len(), PASSAGE_BYTES).into_iter().map(count).collect())
    }

    /// Of the passages that have every word of the name, the best by a score like BM25.
    pub fn best_for(&self, name: &str, description: &str) -> Vec<Span> {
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
