//! Limits on a schema that a model fills in, since its prompt and its grammar spell out every field and option.

use super::SchemaError;
use super::limits::at_most;
use super::resolve::LOOKUP_STEPS;
use super::shape::{Shape, ShapeId, Shapes, Variant};
use crate::json::{self, budget};
use std::collections::HashSet;

const MAX_FIELDS: usize = 5_000;
const MAX_OPTIONS: usize = 50_000;
const MAX_TEXT_BYTES: usize = 4_000_000;
/// How many lists and maps within each other a prompt spells out for each field, even if they repeat.
const SPELT_OUT_DEPTH: usize = 4;
/// About the words that say what kind a value is.
const BYTES_PER_KIND: usize = 16;

#[derive(Default)]
pub struct Counts {
    fields: usize,
    options: usize,
}

impl Counts {
    pub fn add(&mut self, shape: &Shape) -> Result<(), SchemaError> {
        for variant in &shape.variants {
            match variant {
                Variant::Record(record) => self.fields += record.fields.len(),
                Variant::List(list) => self.fields += list.leading.len(),
                Variant::Constant(_) => self.options += 1,
                _ => {}
            }
        }
        at_most(self.fields, MAX_FIELDS, "fields for a model to fill in")?;
        at_most(self.options, MAX_OPTIONS, "options for a model to choose from")
    }
}

impl Shapes {
    pub(super) fn check_limits(&self) -> Result<(), SchemaError> {
        self.check_depth(self.root, 0, &mut HashSet::new())?;
        let records = self.variants().filter_map(|variant| match variant {
            Variant::Record(record) => Some(&record.fields),
            _ => None,
        });
        let mut bytes = 0;
        for shape in records.flatten().map(|field| field.shape).chain([self.root]) {
            bytes += self[shape].description.as_ref().map_or(0, String::len);
            self.add_text(shape, 0, &mut HashSet::new(), &mut bytes);
            at_most(bytes, MAX_TEXT_BYTES, "bytes when it is written out for a model")?;
        }
        Ok(())
    }

    /// Goes the way of the grammar's compiler, which recurses into each shape where it first meets it. The grammar
    /// nests each item of a tuple in the one before it.
    fn check_depth(&self, shape: ShapeId, depth: usize, seen: &mut HashSet<ShapeId>) -> Result<(), SchemaError> {
        at_most(depth, json::MAX_DEPTH, "levels of objects, lists and items of tuples")?;
        if !seen.insert(shape) {
            return Ok(());
        }
        for variant in &self[shape].variants {
            let parts: Vec<_> = match variant {
                Variant::List(list) => (1..).zip(list.leading.iter().chain(&list.rest)).collect(),
                Variant::Record(record) => record
                    .fields
                    .iter()
                    .map(|field| &field.shape)
                    .chain(&record.entries)
                    .map(|part| (1, part))
                    .collect(),
                _ => continue,
            };
            for (levels, &part) in parts {
                self.check_depth(part, depth + levels, seen)?;
            }
        }
        Ok(())
    }

    /// Adds the most that a prompt could say of a field's kind.
    fn add_text(&self, shape: ShapeId, depth: usize, seen: &mut HashSet<ShapeId>, bytes: &mut usize) {
        budget::spend(LOOKUP_STEPS);
        *bytes += BYTES_PER_KIND;
        let is_new = seen.insert(shape);
        let is_too_deep = (depth >= SPELT_OUT_DEPTH && !is_new) || depth > json::MAX_DEPTH;
        if self[shape].free || is_too_deep || *bytes > MAX_TEXT_BYTES {
            return;
        }
        for variant in &self[shape].variants {
            let (own_bytes, parts): (usize, Vec<_>) = match variant {
                Variant::Constant(value) => (json::size(value), Vec::new()),
                Variant::Number { bounds, .. } => (bounds.values().map(json::size).sum(), Vec::new()),
                Variant::Text(text) => (text.format.iter().chain(&text.pattern).map(String::len).sum(), Vec::new()),
                Variant::List(list) => (0, list.leading.iter().chain(&list.rest).collect()),
                Variant::Record(record) => {
                    (record.fields.iter().map(|field| field.name.len() + 2).sum(), record.entries.iter().collect())
                }
            };
            *bytes += BYTES_PER_KIND + own_bytes;
            for &part in parts {
                self.add_text(part, depth + 1, seen, bytes);
            }
        }
    }
}
