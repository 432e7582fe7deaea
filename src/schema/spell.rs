//! Between a value and the reply that stands for it. A masked reply has every declared field, in
//! the schema's order, and declines those that the value leaves out.

use super::patterns::KeyPattern;
use super::shape::{RecordShape, ShapeId, Shapes, Variant};
use crate::json::{Path, decimal, inline};
use jsonschema::json::cmp::equal;
use serde_json::Value;
use std::collections::HashMap;

/// How far a value is from a variant: what is wrong, and then the keys that it does not declare.
type Distance = (usize, usize);
/// The distances found so far, by shape and by the address of the part. Without them, nested unions multiply.
type Known = HashMap<(ShapeId, *const Value), Distance>;

impl Shapes {
    /// The reply that gives a value, less its undeclared keys. If the value does not fit the
    /// shapes, the reply does not fit the grammar.
    pub fn spell(&self, value: &Value) -> String {
        self.spell_as(self.root, value)
    }

    fn spell_as(&self, shape: ShapeId, value: &Value) -> String {
        match (self.variant_for(shape, value, false), value) {
            (Some(Variant::Constant(constant)), _) => inline(constant),
            (Some(Variant::Number { .. }), Value::Number(number))
                if decimal(number).is_integer() && !self.admits_fraction(shape) =>
            {
                decimal(number).with_scale(0).to_plain_string()
            }
            (Some(Variant::List(list)), Value::Array(items)) => {
                let item =
                    |(index, item)| list.item(index).map_or_else(|| inline(item), |shape| self.spell_as(shape, item));
                format!("[{}]", items.iter().enumerate().map(item).collect::<Vec<_>>().join(", "))
            }
            (Some(Variant::Record(record)), Value::Object(members)) => {
                let fields = record.fields.iter().filter_map(|field| {
                    let text = match members.get(&field.name) {
                        // Here `null` would decline, which is not what the value says.
                        Some(Value::Null) if self.decline_word(field) == Some("null") => String::new(),
                        Some(member) => self.spell_as(field.shape, member),
                        None => self.decline_word(field)?.to_owned(),
                    };
                    Some((&field.name, text))
                });
                let entries = members.iter().filter(|(key, _)| record.field(key).is_none());
                let entries =
                    entries.filter_map(|(key, member)| Some((key, self.spell_as(declared(record, key)?, member))));
                let members: Vec<_> =
                    fields.chain(entries).map(|(key, text)| format!("{}: {text}", inline(key))).collect();
                format!("{{{}}}", members.join(", "))
            }
            _ => inline(value),
        }
    }

    fn admits_fraction(&self, shape: ShapeId) -> bool {
        self[shape].variants.iter().any(|variant| matches!(variant, Variant::Number { integer: false, .. }))
    }

    /// Removes the fields that a reply declined with `null`.
    pub fn drop_declined(&self, value: &mut Value) {
        self.walk_mut(self.root, value, &Path::default(), &mut |_, _, variant, value| {
            if let (Variant::Record(record), Value::Object(members)) = (variant, value) {
                members.retain(|key, member| !self.declines(record, key, member));
            }
        });
    }

    /// Visits a value and then its parts, each with its shape and the variant that it follows.
    pub fn walk_mut(
        &self,
        shape: ShapeId,
        value: &mut Value,
        path: &Path,
        visit: &mut impl FnMut(&Path, ShapeId, &Variant, &mut Value),
    ) {
        let Some(variant) = self.variant_for(shape, value, true) else { return };
        visit(path, shape, variant, value);
        match (variant, value) {
            (Variant::List(list), Value::Array(items)) => {
                for (index, item) in items.iter_mut().enumerate() {
                    list.item(index)
                        .into_iter()
                        .for_each(|shape| self.walk_mut(shape, item, &path.index(index), visit));
                }
            }
            (Variant::Record(record), Value::Object(members)) => {
                for (key, member) in members {
                    record
                        .member(key)
                        .into_iter()
                        .for_each(|shape| self.walk_mut(shape, member, &path.key(key), visit));
                }
            }
            _ => {}
        }
    }

    fn declines(&self, record: &RecordShape, key: &str, member: &Value) -> bool {
        member.is_null() && record.field(key).is_some_and(|field| self.decline_word(field) == Some("null"))
    }

    /// The variant that a value, or with `in_reply` a reply, is closest to.
    pub fn variant_for(&self, shape: ShapeId, value: &Value, in_reply: bool) -> Option<&Variant> {
        let candidates: Vec<_> = self[shape].variants.iter().filter(|variant| same_kind(variant, value)).collect();
        match candidates[..] {
            [only] => Some(only),
            _ => {
                let known = &mut Known::new();
                candidates.into_iter().min_by_key(|variant| self.distance(variant, value, in_reply, LOOKAHEAD, known))
            }
        }
    }

    fn distance(&self, variant: &Variant, value: &Value, in_reply: bool, depth: usize, known: &mut Known) -> Distance {
        let mut part = |shape: Option<ShapeId>, value: &Value| {
            let Some(shape) = shape else { return (1, 0) };
            let key = (shape, std::ptr::from_ref(value));
            if let Some(&distance) = known.get(&key) {
                return distance;
            }
            let variants = self[shape].variants.iter().filter(|variant| same_kind(variant, value));
            let least = variants.map(|variant| self.distance(variant, value, in_reply, depth - 1, known)).min();
            *known.entry(key).or_insert(least.unwrap_or((1, 0)))
        };
        let add = |a: Distance, b: Distance| (a.0 + b.0, a.1 + b.1);
        match (variant, value) {
            _ if depth == 0 => (0, 0),
            (Variant::List(list), Value::Array(items)) => {
                let too_short = usize::from((items.len() as u64) < list.min_items);
                items.iter().enumerate().map(|(index, item)| part(list.item(index), item)).fold((too_short, 0), add)
            }
            (Variant::Record(record), Value::Object(members)) => {
                let missing = record
                    .fields
                    .iter()
                    .filter(|field| (field.required || in_reply) && !members.contains_key(&field.name));
                let (required, optional): (Vec<_>, Vec<_>) = missing.partition(|field| field.required);
                let member = |(key, member): (&String, &Value)| match declared(record, key) {
                    _ if in_reply && self.declines(record, key, member) => (0, 0),
                    Some(shape) => part(Some(shape), member),
                    None => (0, 1),
                };
                members.iter().map(member).fold((required.len(), optional.len()), add)
            }
            _ => (0, 0),
        }
    }
}

/// How deep to look when telling a union's variants apart.
const LOOKAHEAD: usize = 5;

/// The shape under a key, if the schema declares that key.
fn declared(record: &RecordShape, key: &str) -> Option<ShapeId> {
    let matches = |pattern: &KeyPattern| pattern.matches(key);
    record.member(key).filter(|_| {
        record.field(key).is_some() || record.key_patterns.is_empty() || record.key_patterns.iter().any(matches)
    })
}

fn same_kind(variant: &Variant, value: &Value) -> bool {
    match (variant, value) {
        (Variant::Constant(constant), _) => equal(constant, value),
        (Variant::Number { integer, .. }, Value::Number(number)) => !integer || decimal(number).is_integer(),
        (Variant::Text(_), Value::String(_))
        | (Variant::List(_), Value::Array(_))
        | (Variant::Record(_), Value::Object(_)) => true,
        _ => false,
    }
}
