//! The fields of a schema as a finite tree, from which a spreadsheet's columns and a form are laid out.

use crate::schema::shape::{Field, ShapeId, Shapes, Variant};
use crate::schema::{Schema, SchemaError};
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;

/// References can make a small schema stand for a vast tree.
const MAX_NODES: usize = 4000;

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Outline {
    /// `constants` are JSON.
    Scalar {
        text: bool,
        number: bool,
        constants: Vec<String>,
    },
    /// Each field's name, whether it is required, and its outline.
    Record {
        fields: Vec<(String, bool, Outline)>,
        nullable: bool,
    },
    List {
        item: Box<Outline>,
    },
    /// A map, a mix of kinds, or a value that holds its own kind.
    Json,
}

impl Outline {
    pub fn of(schema: &Schema) -> Result<Self, SchemaError> {
        let shapes = schema.shapes()?;
        Ok(Walk { shapes: &shapes, above: Vec::new(), nodes: 0 }.outline(vec![shapes.root]))
    }
}

struct Walk<'a> {
    shapes: &'a Shapes,
    above: Vec<Vec<ShapeId>>,
    nodes: usize,
}

impl Walk<'_> {
    /// Of a value that has any one of these shapes.
    fn outline(&mut self, ids: Vec<ShapeId>) -> Outline {
        // Unions within unions would list the same shapes exponentially often.
        let ids = Vec::from_iter(indexmap::IndexSet::<_>::from_iter(ids));
        self.nodes += 1;
        if self.nodes > MAX_NODES || self.above.len() > 16 || self.above.contains(&ids) {
            return Outline::Json;
        }
        let (mut text, mut number, mut constants) = (false, false, Vec::new());
        let (mut records, mut lists, mut fields, mut items) = (0, 0, IndexMap::<_, Vec<&Field>>::new(), Vec::new());
        for variant in ids.iter().flat_map(|&id| &self.shapes[id].variants) {
            match variant {
                Variant::Text(_) => text = true,
                Variant::Number { .. } => number = true,
                Variant::Constant(value) => constants.push(value),
                Variant::List(list) => {
                    lists += 1;
                    items.extend(list.leading.iter().chain(&list.rest));
                }
                Variant::Record(record) if record.entries.is_some() => return Outline::Json,
                Variant::Record(record) => {
                    records += 1;
                    record.fields.iter().for_each(|field| fields.entry(&field.name).or_default().push(field));
                }
            }
        }
        let is_scalar = text || number || constants.iter().any(|value| **value != Value::Null);
        self.above.push(ids);
        let outline = match (is_scalar, records, lists) {
            (_, 0, 0) => {
                Outline::Scalar { text, number, constants: constants.iter().map(crate::json::inline).collect() }
            }
            (false, 0, _) => Outline::List { item: Box::new(self.outline(items)) },
            (false, _, 0) => {
                let field = |(name, uses): (&String, Vec<&Field>)| {
                    let required = uses.iter().filter(|field| field.required).count() == records;
                    (name.clone(), required, self.outline(uses.iter().map(|field| field.shape).collect()))
                };
                Outline::Record { fields: fields.into_iter().map(field).collect(), nullable: !constants.is_empty() }
            }
            _ => Outline::Json,
        };
        self.above.pop();
        outline
    }
}
