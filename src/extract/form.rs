//! What the model is asked to fill in: for a whole document, or for one piece of a long one.

use super::habits::{self, Habit};
use super::second_look::Wanted;
use super::{Example, Options, prompt};
use crate::generate::{Message, Role};
use crate::schema::shape::{Shape, ShapeId, Shapes, Source, Variant};
use crate::{Schema, SchemaError};
use indexmap::IndexSet;
use serde_json::Value;
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Whole,
    Piece,
}

pub struct Form {
    pub extent: Extent,
    /// The schema's shapes, each with its source settled.
    pub shapes: Arc<Shapes>,
    pub habits: Vec<Habit>,
    /// The schema, with a grammar that also lets a reply say that the document lacks a required fact.
    pub constraint: Schema,
    pub opening: Arc<[Message]>,
    /// What follows the text, if only one field is asked for.
    pub question: Option<String>,
}

impl Form {
    pub fn new(schema: &Schema, examples: &[Example], options: &Options, extent: Extent) -> Result<Self, SchemaError> {
        let mut shapes = Shapes::clone(&*schema.shapes()?);
        if !options.grounded {
            shapes.nodes.iter_mut().for_each(|shape| shape.source = Some(Source::Inferred));
        }
        if extent == Extent::Piece {
            ask_only_for_what_is_there(&mut shapes);
        }
        Self::of_shapes(shapes, schema, examples, options, extent)
    }

    /// Asks a passage for one field alone, which must be copied from it.
    pub fn for_one_field(&self, (keys, id): &Wanted, schema: &Schema, options: &Options) -> Result<Self, SchemaError> {
        let (mut shapes, mut shape) = (Shapes::clone(&self.shapes), self.shapes.root);
        for key in keys {
            for variant in &mut shapes.nodes[shape].variants {
                if let Variant::Record(record) = variant {
                    record.fields.retain(|field| field.name == *key);
                    record.entries = None;
                    shape = record.fields[0].shape;
                }
            }
        }
        let field = &mut shapes.nodes[*id];
        field.source = field
            .source
            .or(field.text().is_none_or(|text| !text.is_calendar() && !text.is_address()).then_some(Source::Copied));
        let question = Some(format!("Find {}: {}", keys.join("."), field.description.as_deref().unwrap_or_default()));
        Ok(Self { question, ..Self::of_shapes(shapes, schema, &[], options, Extent::Piece)? })
    }

    fn of_shapes(
        mut shapes: Shapes,
        schema: &Schema,
        examples: &[Example],
        options: &Options,
        extent: Extent,
    ) -> Result<Self, SchemaError> {
        let habits = habits::learn(&mut shapes, examples, extent);
        let instructions = prompt::instructions(&schema.replied_as(shapes.clone()), options.masked, extent)?;
        let mut opening = vec![Message::new(Role::System, instructions)];
        opening.extend(examples.iter().flat_map(|example| prompt::solved_turns(example, &shapes, options.masked)));
        let constraint = schema.replied_as(allow_declining(shapes.clone()));
        Ok(Self { extent, shapes: Arc::new(shapes), habits, constraint, opening: opening.into(), question: None })
    }

    pub fn may_decline(&self, shape: ShapeId) -> bool {
        needs_evidence(&self.shapes[shape])
    }
}

fn needs_evidence(shape: &Shape) -> bool {
    let is_read = |variant: &Variant| match variant {
        Variant::Text(text) => shape.is_copied() || text.is_address() || text.is_date(),
        Variant::Number { .. } => shape.is_copied(),
        _ => false,
    };
    !shape.is_inferred() && shape.variants.iter().any(is_read)
}

/// Without this, a mask would force an invention, or a wrong passage.
fn allow_declining(mut shapes: Shapes) -> Shapes {
    let declinable: Vec<_> = shapes.nodes.iter().map(|shape| needs_evidence(shape) && !shape.is_nullable()).collect();
    for variant in shapes.nodes.iter_mut().flat_map(|shape| &mut shape.variants) {
        if let Variant::Record(record) = variant {
            record.fields.iter_mut().for_each(|field| field.required &= !declinable[field.shape]);
        }
    }
    if declinable[shapes.root] {
        shapes.nodes[shapes.root].variants.push(Variant::Constant(Value::Null));
    }
    shapes
}

/// A piece may lack any fact, and any row. A row that it has must still be whole.
fn ask_only_for_what_is_there(shapes: &mut Shapes) {
    let is_fact = |shape: &Shape| match &shape.variants[..] {
        [Variant::Constant(_) | Variant::List(_) | Variant::Record(_)] => false,
        _ => !shape.is_nullable(),
    };
    let facts: Vec<_> = shapes.nodes.iter().map(is_fact).collect();
    let (mut outside_lists, mut done) = (IndexSet::from([shapes.root]), 0);
    while let Some(&shape) = outside_lists.get_index(done) {
        for variant in &mut shapes.nodes[shape].variants {
            match variant {
                Variant::List(list) => list.min_items = 0,
                Variant::Record(record) => {
                    record.fields.iter_mut().for_each(|field| field.required &= !facts[field.shape]);
                    outside_lists.extend(record.fields.iter().map(|field| field.shape));
                }
                _ => {}
            }
        }
        done += 1;
    }
    if facts[shapes.root] {
        shapes.nodes[shapes.root].variants.push(Variant::Constant(Value::Null));
    }
}
