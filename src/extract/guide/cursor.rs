//! Follows a masked reply byte by byte, and knows which part of the schema is being written.

use crate::json::{Escape, Path};
use crate::schema::shape::{ShapeId, Shapes, Variant};
use std::ops::Range;

#[derive(Clone, Default)]
pub struct Cursor {
    pub open: Vec<Container>,
    /// Where the string, number or word that is being written began.
    pub scalar_start: Option<usize>,
    pub escape: Escape,
}

#[derive(Clone)]
pub struct Container {
    pub is_list: bool,
    /// The shapes that it may have; several inside a union.
    pub shapes: Vec<ShapeId>,
    /// The key of the member being written.
    pub key: Option<String>,
    /// The items or members before the one being written, and where that one's room begins.
    pub items: usize,
    pub item_start: usize,
}

/// Each is reported before the cursor moves on from it.
pub enum Event {
    /// A list or an object begins.
    Opens,
    /// A string, number or word that is no key is whole.
    Scalar(Range<usize>),
    /// A comma in a list.
    NextItem,
    Closes,
}

impl Cursor {
    /// Moves past the last byte of `reply`.
    pub fn read(&mut self, shapes: &Shapes, reply: &[u8], on: &mut impl FnMut(&Self, Event)) {
        let (at, byte) = (reply.len() - 1, reply[reply.len() - 1]);
        if let Some(start) = self.scalar_start {
            if reply[start] == b'"' {
                let closes = self.escape.is_closed_by(byte);
                self.escape = self.escape.after(byte);
                if closes {
                    self.end_scalar(reply, start..at + 1, on);
                }
                return;
            }
            if !b",]} \t\r\n".contains(&byte) {
                return;
            }
            self.end_scalar(reply, start..at, on);
        }
        match byte {
            b'{' | b'[' => {
                on(self, Event::Opens);
                let shapes = self.next_shapes(shapes);
                self.open.push(Container { is_list: byte == b'[', shapes, key: None, items: 0, item_start: at + 1 });
            }
            b'}' | b']' => {
                on(self, Event::Closes);
                self.open.pop();
            }
            b',' => {
                if self.open.last().is_some_and(|open| open.is_list) {
                    on(self, Event::NextItem);
                }
                if let Some(open) = self.open.last_mut() {
                    (open.key, open.items, open.item_start) = (None, open.items + 1, at + 1);
                }
            }
            b':' | b' ' | b'\t' | b'\r' | b'\n' => {}
            _ => self.scalar_start = Some(at),
        }
    }

    fn end_scalar(&mut self, reply: &[u8], span: Range<usize>, on: &mut impl FnMut(&Self, Event)) {
        match self.open.last_mut().filter(|open| !open.is_list && open.key.is_none()) {
            Some(object) => object.key = serde_json::from_slice(&reply[span]).ok(),
            None => on(self, Event::Scalar(span)),
        }
        self.scalar_start = None;
    }

    /// The shapes that the value here may have. A key has none.
    pub fn next_shapes(&self, shapes: &Shapes) -> Vec<ShapeId> {
        let Some(open) = self.open.last() else { return vec![shapes.root] };
        let part = |variant: &Variant| match variant {
            Variant::List(list) if open.is_list => list.item(open.items),
            Variant::Record(record) => record.member(open.key.as_ref()?),
            _ => None,
        };
        let parts: indexmap::IndexSet<_> =
            open.shapes.iter().flat_map(|&shape| &shapes[shape].variants).filter_map(part).collect();
        parts.into_iter().collect()
    }

    /// The place of the value that lies `depth` containers down.
    pub fn path(&self, depth: usize) -> Path {
        let step = |path: Path, open: &Container| match &open.key {
            Some(key) => path.key(key),
            None if open.is_list => path.index(open.items),
            None => path,
        };
        self.open[..depth].iter().fold(Path::default(), step)
    }
}
