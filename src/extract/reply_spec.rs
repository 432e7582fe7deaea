//! What the model is asked to fill in: for a whole document, or for one piece of a long one.

use super::check::request::RequestCheck;
use super::example::Example;
use super::guide::field_stats::Fields;
use super::long::retrieval::MissedField;
use super::options::Options;
use super::outcome::RejectedReply;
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
    constraint: Schema,
    /// The instructions and the examples.
    pub prefix: Arc<[Message]>,
    /// What follows the text, if only one field is asked for.
    pub question: Option<String>,
    /// Set for a client's request that is no document.
    pub request: Option<RequestCheck>,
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

    /// For the `last` message of a chat. `system` goes before our own instructions, and `turns` after them.
    pub fn in_chat(
        mut self,
        schema: &Schema,
        options: &Options,
        (system, turns, last): (&str, &[Message], &str),
    ) -> Result<Self, SchemaError> {
        let mut instructions = self.prefix[0].content.clone();
        if !options.grounded {
            let messages: Vec<_> =
                [system].into_iter().chain(turns.iter().map(|turn| &*turn.content)).chain([last]).collect();
            let request = RequestCheck::new(&*schema.shapes()?, messages.join("\n\n"));
            instructions = prompt::chat_instructions(&schema.replied_as(request.reply_shapes(&[])))?;
            self.request = Some(request);
        }
        let system = Message::new(Role::System, format!("{system}\n\n{instructions}").trim_start());
        Ok(Self { prefix: [system].into_iter().chain(turns.iter().cloned()).collect(), ..self })
    }

    /// The schema to mask an attempt with, after these rejected ones.
    pub fn constraint_after(&self, rejected: &[RejectedReply]) -> Schema {
        match &self.request {
            Some(request) => self.constraint.replied_as(request.reply_shapes(rejected)),
            None => self.constraint.clone(),
        }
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
        Ok(Self { extent, fields: Arc::new(fields), constraint, prefix: prefix.into(), question: None, request: None })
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
