//! The resolved view of a schema, which the prompt, the grammar and the loop share.
//!
//! References and `allOf` are merged away, and unions are flat. A shape admits every valid value
//! and maybe more; the validator has the last word.

use super::patterns::KeyPattern;
use jsonschema::JsonType;
use serde_json::{Map, Value};

pub type ShapeId = usize;

/// The longest made-up list whose `maxItems` is masked.
pub const MAX_MASKED_ITEMS: u64 = 64;

#[derive(Clone, Debug)]
pub struct Shapes {
    pub nodes: Vec<Shape>,
    pub root: ShapeId,
}

#[derive(Clone, Debug, Default)]
pub struct Shape {
    pub description: Option<String>,
    /// What `x-source` says, or else what a task has judged.
    pub source: Option<Source>,
    /// Whether the schema asks nothing of this value.
    pub free: bool,
    /// A value fits if it fits one of these. With none, nothing fits.
    pub variants: Vec<Variant>,
}

/// Where a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// It is a passage of the document.
    Copied,
    /// The document states it, or it follows from what the document states.
    Read,
    /// The model composes it.
    Inferred,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Variant {
    /// One value, which may be null or a boolean.
    Constant(Value),
    Number {
        integer: bool,
        bounds: Map<String, Value>,
    },
    Text(TextShape),
    List(ListShape),
    Record(RecordShape),
}

#[derive(Clone, Debug, PartialEq)]
pub struct TextShape {
    pub format: Option<String>,
    pub pattern: Option<String>,
    pub non_empty: bool,
    pub max_length: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ListShape {
    pub leading: Vec<ShapeId>,
    /// The items after the leading ones, if there may be any.
    pub rest: Option<ShapeId>,
    pub min_items: u64,
    pub max_items: Option<u64>,
    pub unique: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RecordShape {
    pub fields: Vec<Field>,
    /// For a map, the values under keys that the model chooses.
    pub entries: Option<ShapeId>,
    /// If not empty, the schema declares only those keys of the map that match one of these.
    pub key_patterns: Vec<KeyPattern>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub name: String,
    pub shape: ShapeId,
    pub required: bool,
}

/// JSON Schema's name for the type of a [`Variant::Number`].
pub fn number_type(integer: bool) -> &'static str {
    if integer { JsonType::Integer } else { JsonType::Number }.as_str()
}

impl std::ops::Index<ShapeId> for Shapes {
    type Output = Shape;

    fn index(&self, id: ShapeId) -> &Shape {
        &self.nodes[id]
    }
}

impl Shape {
    pub fn is_inferred(&self) -> bool {
        self.source == Some(Source::Inferred)
    }

    pub fn is_copied(&self) -> bool {
        self.source == Some(Source::Copied)
    }

    /// The strings of an enum that leaves a choice.
    pub fn options(&self) -> impl Iterator<Item = &Value> {
        self.variants.iter().filter(|_| self.variants.len() > 1).filter_map(|variant| match variant {
            Variant::Constant(option @ Value::String(_)) => Some(option),
            _ => None,
        })
    }

    pub fn text(&self) -> Option<&TextShape> {
        self.variants.iter().find_map(|variant| if let Variant::Text(text) = variant { Some(text) } else { None })
    }

    pub fn is_nullable(&self) -> bool {
        self.variants.contains(&Variant::Constant(Value::Null))
    }
}

impl TextShape {
    pub fn is_email(&self) -> bool {
        matches!(self.format.as_deref(), Some("email" | "idn-email"))
    }

    pub fn is_address(&self) -> bool {
        self.is_email() || matches!(self.format.as_deref(), Some("uri" | "iri"))
    }

    pub fn is_date(&self) -> bool {
        matches!(self.format.as_deref(), Some("date" | "date-time"))
    }

    /// Dates and times are rewritten from the document's spelling, so a mask helps and cannot clip.
    pub fn is_calendar(&self) -> bool {
        matches!(self.format.as_deref(), Some("date" | "time" | "date-time"))
    }
}

impl ListShape {
    pub fn item(&self, index: usize) -> Option<ShapeId> {
        self.leading.get(index).copied().or(self.rest)
    }
}

impl RecordShape {
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }

    pub fn member(&self, name: &str) -> Option<ShapeId> {
        self.field(name).map(|field| field.shape).or(self.entries)
    }
}

impl Shapes {
    pub fn variants(&self) -> impl Iterator<Item = &Variant> {
        self.nodes.iter().flat_map(|shape| &shape.variants)
    }

    /// How a reply declines an optional field.
    pub fn decline_word(&self, field: &Field) -> Option<&'static str> {
        (!field.required).then(|| if self[field.shape].is_nullable() { crate::json::OMITTED } else { "null" })
    }

    /// Removes what no finite value can fill, so that a grammar never leads into a dead end.
    pub(super) fn prune(&mut self) {
        let mut fillable = vec![false; self.nodes.len()];
        let can_fill = |variant: &Variant, fillable: &[bool]| match variant {
            Variant::List(list) => (0..list.min_items.min(list.leading.len() as u64 + 1))
                .all(|index| list.item(index as usize).is_some_and(|item| fillable[item])),
            Variant::Record(record) => record.fields.iter().all(|field| !field.required || fillable[field.shape]),
            _ => true,
        };
        let mut changed = true;
        while std::mem::take(&mut changed) {
            // Children come after their parents, so this order settles most in one pass.
            for (id, shape) in self.nodes.iter().enumerate().rev() {
                if !fillable[id] && shape.variants.iter().any(|variant| can_fill(variant, &fillable)) {
                    (fillable[id], changed) = (true, true);
                }
            }
        }
        for shape in &mut self.nodes {
            shape.variants.retain(|variant| can_fill(variant, &fillable));
            for variant in &mut shape.variants {
                match variant {
                    Variant::List(list) => {
                        let usable = list.leading.iter().take_while(|&&item| fillable[item]).count();
                        list.rest = list.rest.filter(|&rest| fillable[rest] && usable == list.leading.len());
                        list.leading.truncate(usable);
                    }
                    Variant::Record(record) => {
                        record.fields.retain(|field| fillable[field.shape]);
                        record.entries = record.entries.filter(|&entries| fillable[entries]);
                    }
                    _ => {}
                }
            }
        }
    }
}
