//! The early stop: ends an attempt as soon as its reply is past a limit of the schema, or only repeats itself.
//!
//! A mask that enforced these limits would close the value early, and so make a wrong one look right.

use super::cursor::{Cursor, Event};
use super::field_stats::Fields;
use super::weights::early_stop::*;
use crate::evidence::IndexedText;
use crate::generate::{Halt, Watch};
use crate::json::{self, Dialect, Path};
use crate::schema::fault::{Fault, Kind, Rejection};
use crate::schema::shape::{ShapeId, Variant};
use serde_json::Value;
use std::collections::HashMap;
use std::sync::Arc;

pub fn watch(fields: Arc<Fields>, document: Arc<IndexedText>) -> Watch {
    let mut early_stop = EarlyStop {
        fields,
        document,
        reply: Vec::new(),
        cursor: Cursor::default(),
        copies: Vec::new(),
        string: None,
        digits: 0,
        is_unmasked: false,
    };
    Box::new(move |piece| piece.iter().find_map(|&byte| early_stop.read(byte)))
}

struct EarlyStop {
    fields: Arc<Fields>,
    document: Arc<IndexedText>,
    reply: Vec<u8>,
    cursor: Cursor,
    /// For each open container, how often it has had each item.
    copies: Vec<HashMap<Vec<u8>, usize>>,
    string: Option<OpenString>,
    digits: usize,
    /// Set once the reply has text outside any string or container, which shows that the generator applies no mask.
    is_unmasked: bool,
}

struct OpenString {
    start: usize,
    characters: u64,
    max_length: Option<u64>,
}

impl EarlyStop {
    fn read(&mut self, byte: u8) -> Option<Halt> {
        self.is_unmasked |= self.cursor.open.is_empty()
            && self.string.is_none()
            && !self.reply.iter().all(|byte| b"-.0123456789".contains(byte));
        if self.is_unmasked {
            return None;
        }
        if let Some(halt) = if self.string.is_some() { self.read_in_string(byte) } else { self.read_structure(byte) } {
            return Some(halt);
        }
        self.reply.push(byte);
        self.cursor.read(&self.fields.shapes, &self.reply, &mut |_, event| match event {
            Event::Opens => self.copies.push(HashMap::new()),
            Event::Closes => drop(self.copies.pop()),
            _ => {}
        });
        None
    }

    fn read_structure(&mut self, byte: u8) -> Option<Halt> {
        let depth = self.cursor.open.len();
        self.digits = if byte.is_ascii_digit() { self.digits + 1 } else { 0 };
        match byte {
            b'"' => {
                let limit = |variant: &Variant| match variant {
                    Variant::Text(text) => Some(text.max_length),
                    Variant::Constant(Value::String(_)) => Some(None),
                    _ => None,
                };
                let max_length = self.loosest(&self.cursor.next_shapes(&self.fields.shapes), limit);
                self.string = Some(OpenString { start: self.reply.len() + 1, characters: 0, max_length });
                None
            }
            b'{' | b'[' if depth >= json::MAX_DEPTH => {
                Some(self.halt(Kind::Truncated, 0, "the reply nests without end".into()))
            }
            b',' if self.cursor.open.last()?.is_list => self.end_item(),
            _ if self.digits > FREE_DIGITS && !self.document_has_digits(self.digits) => {
                Some(self.halt(Kind::Truncated, depth, "the number runs on past any that the text holds".into()))
            }
            _ => None,
        }
    }

    fn document_has_digits(&self, count: usize) -> bool {
        let figures =
            self.document.text.split(|character: char| !character.is_ascii_digit() && !", .'".contains(character));
        figures.into_iter().any(|figure| figure.bytes().filter(u8::is_ascii_digit).count() >= count)
    }

    fn read_in_string(&mut self, byte: u8) -> Option<Halt> {
        let string = self.string.as_mut()?;
        let written = &self.reply[string.start..];
        if self.cursor.escape.is_closed_by(byte) {
            self.string = None;
            return None;
        }
        if !self.cursor.escape.starts_character(written, byte) {
            return None;
        }
        // Stop one character late, so that the string so far is whole and is itself too long.
        let (characters, max_length) = (string.characters, string.max_length);
        string.characters += 1;
        if let Some(most) = max_length.filter(|&most| characters > most) {
            return Some(self.halt(
                Kind::Schema,
                self.cursor.open.len(),
                format!("is longer than the maximum of {most} characters"),
            ));
        }
        let looping = looping_tail(written)
            .and_then(|tail| serde_json::from_slice::<String>(&[b"\"", tail, b"\""].concat()).ok());
        let invented = looping
            .is_some_and(|tail| !self.document.text.contains(&tail) && self.document.fragments(&tail).is_empty());
        invented
            .then(|| self.halt(Kind::Truncated, self.cursor.open.len(), "the string repeats itself without end".into()))
    }

    /// At a comma in a list. An item that is last is left to the validator, since the list ends there anyway.
    fn end_item(&mut self) -> Option<Halt> {
        let depth = self.cursor.open.len() - 1;
        let list = &self.cursor.open[depth];
        let item = self.reply[list.item_start..].trim_ascii();
        let copies = *self.copies[depth].entry(item.to_vec()).and_modify(|copies| *copies += 1).or_insert(1);
        let limit = |variant: &Variant| if let Variant::List(list) = variant { Some(list.max_items) } else { None };
        if let Some(most) = self.loosest(&list.shapes, limit).filter(|&most| list.items as u64 >= most) {
            return Some(self.halt(Kind::Schema, depth, format!("has more than the maximum of {most} items")));
        }
        if copies <= 1 + SPARE_COPIES {
            return None;
        }
        let item = read_masked(item)?;
        (copies > self.times_stated(&item) + SPARE_COPIES).then(|| {
            self.halt(Kind::Truncated, depth, format!("repeats {} more often than the text does", json::excerpt(&item)))
        })
    }

    /// How often the document may hold an item: as often as its rarest part, or if no part is
    /// stated, as with ratings and flags, once for each clause.
    fn times_stated(&self, item: &Value) -> usize {
        let stated = Path::leaves(item)
            .into_iter()
            .map(|(_, leaf)| self.document.places(leaf).len())
            .filter(|&times| times > 0)
            .min();
        stated.unwrap_or_else(|| self.document.text.split(['\n', ',', '.', ';']).count())
    }

    /// The largest limit of the variants that `limit` applies to, if all of those have one.
    fn loosest(&self, shapes: &[ShapeId], limit: impl Fn(&Variant) -> Option<Option<u64>>) -> Option<u64> {
        let limits: Option<Vec<_>> =
            shapes.iter().flat_map(|&shape| &self.fields.shapes[shape].variants).filter_map(limit).collect();
        limits?.into_iter().max()
    }

    /// Ends the attempt, over the value that lies `depth` containers down.
    fn halt(&self, kind: Kind, depth: usize, message: String) -> Halt {
        let path = self.cursor.path(depth);
        let closers = self
            .string
            .iter()
            .map(|_| b'"')
            .chain(self.cursor.open.iter().rev().map(|open| if open.is_list { b']' } else { b'}' }));
        let so_far: Vec<_> = self.reply.iter().copied().chain(closers).collect();
        // The repair guard compares a repair with this. A reply that looped is not worth comparing with.
        let said = read_masked(&so_far).filter(|_| kind == Kind::Schema);
        Halt { rejection: Rejection { kind, faults: vec![Fault::new(path, message)] }, said }
    }
}

fn read_masked(bytes: &[u8]) -> Option<Value> {
    Some(json::parse_prefix(str::from_utf8(bytes).ok()?, 0, Dialect::Masked).ok()?.root().value())
}

/// The longest end of a text that is one piece over and over, if that is enough to be a loop.
fn looping_tail(text: &[u8]) -> Option<&[u8]> {
    (1..=MAX_LOOP_PERIOD.min(text.len() / LOOP_COPIES)).find_map(|period| {
        let length = period + text.iter().rev().zip(text.iter().rev().skip(period)).take_while(|(a, b)| a == b).count();
        (length >= LOOP_BYTES.max(LOOP_COPIES * period)).then(|| &text[text.len() - length..])
    })
}
