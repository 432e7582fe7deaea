//! What the model is asked to fill in: for a whole document, or for one piece of a long one.

use super::example::Example;
use super::guide::field_stats::Fields;
use super::long::retrieval::MissedField;
use super::options::Options;
use super::prompt::{self, Extent};
use crate::generate::{Message, Role};
use crate::schema::shape::{Shape, Shapes, Source, Variant};
use crate::schema::{Schema, SchemaError};
use indexmap::IndexSet;
use serde_json::Value;
use std::sync::Arc;

pub struct ReplySpec {
    pub extent: Extent,
    pub fields: Arc<Fields>,
    /// The schema, with a grammar that also lets a reply say that the document lacks a required fact.
    pub constraint: Schema,
    /// The instructions and the examples.
    pub prefix: Arc<[Message]>,
    /// What follows the text, if only one field is asked for.
    pub question: Option<String>,
}

impl ReplySpec {
    pub fn new(schema: &Schema, examples: &[Example], options: &Options, extent: Extent) -> Result<Self, SchemaError> {
        let mut shapes = Shapes::clone(&*schema.shapes()?);
        if !options.grounded {
            for shape in &mut shapes.nodes {
                shape.source = Some(Source::Inferred);
            }
        }
        if extent == Extent::Piece {
            ask_only_for_what_is_there(&mut shapes);
        }
        Self::of_shapes(shapes, schema, examples, options, extent)
    }

    /// Asks a passage for one field alone, which must be copied from it.
    pub fn for_one_field(
        &self,
        MissedField { keys, shape: id }: &MissedField,
        schema: &Schema,
        options: &Options,
    ) -> Result<Self, SchemaError> {
        let (mut shapes, mut shape) = (self.fields.shapes.clone(), self.fields.shapes.root);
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
        shapes: Shapes,
        schema: &Schema,
        examples: &[Example],
        options: &Options,
        extent: Extent,
    ) -> Result<Self, SchemaError> {
        let fields = Fields::learn(shapes, examples, extent == Extent::Piece);
        let instructions = prompt::instructions(&schema.replied_as(fields.shapes.clone()), options.masked, extent)?;
        let mut prefix = vec![Message::new(Role::System, instructions)];
        prefix
            .extend(examples.iter().flat_map(|example| prompt::solved_turns(example, &fields.shapes, options.masked)));
        let constraint = schema.replied_as(allow_declining(&fields));
        Ok(Self { extent, fields: Arc::new(fields), constraint, prefix: prefix.into(), question: None })
    }
}

/// Lets a reply decline a required value that needs evidence. Otherwise the mask would force an invention.
fn allow_declining(fields: &Fields) -> Shapes {
    let mut shapes = fields.shapes.clone();
    let declinable: Vec<_> =
        (0..shapes.nodes.len()).map(|shape| fields.needs_evidence(shape) && !shapes[shape].is_nullable()).collect();
    for variant in shapes.nodes.iter_mut().flat_map(|shape| &mut shape.variants) {
        if let Variant::Record(record) = variant {
            for field in &mut record.fields {
                field.required &= !declinable[field.shape];
            }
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
                    for field in &mut record.fields {
                        field.required &= !facts[field.shape];
                    }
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
