//! What a reply is still held to when its text is a request, and the model may make values up.
//!
//! A mask that keeps a made-up number within its bounds would also turn a stated 163 into 16. So a bound that some
//! figure in the messages breaks is not masked, unless an attempt shows that the model is making that number up.

use crate::evidence::{IndexedText, figures_in};
use crate::extract::guide::cursor::{Cursor, Event};
use crate::extract::guide::weights::early_stop::FREE_DIGITS;
use crate::extract::outcome::RejectedReply;
use crate::json::{decimal, parse_value};
use crate::schema::shape::{Shape, ShapeId, Shapes, Source, Variant};
use bigdecimal::BigDecimal;
use serde_json::{Map, Value};
use std::cell::LazyCell;
use std::collections::BTreeSet;

pub struct RequestCheck {
    /// With the sources that the schema itself gives. A value gets a warning if the last message does not state it.
    pub(super) declared: Shapes,
    /// The same for the repair guard, but with strings free. Asked for an address for Ada, a model may first say "Ada".
    pub(super) guarded: Shapes,
    /// Every message of the chat, since any of them may state a figure.
    pub(super) messages: IndexedText,
    /// The numbers whose bounds could bend a stated figure.
    at_risk: BTreeSet<ShapeId>,
}

fn bounds(shape: &Shape) -> impl Iterator<Item = &Map<String, Value>> {
    shape.variants.iter().filter_map(|variant| match variant {
        Variant::Number { bounds, .. } => Some(bounds),
        _ => None,
    })
}

/// Whether a figure from `least` to `most` may break a bound.
fn may_break(keyword: &str, bound: &Value, (least, most): &(BigDecimal, BigDecimal)) -> bool {
    let bound = bound.as_number().map(decimal).unwrap_or_default();
    match keyword {
        "minimum" => *least < bound,
        "exclusiveMinimum" => *least <= bound,
        "maximum" => *most > bound,
        "exclusiveMaximum" => *most >= bound,
        _ => true,
    }
}

impl RequestCheck {
    pub fn new(declared: &Shapes, messages: String) -> Self {
        let range = LazyCell::new(|| {
            let ranges = figures_in(&messages).map(|(figure, _)| (figure.clone(), figure));
            ranges.reduce(|(least, most), next| (least.min(next.0), most.max(next.1)))
        });
        let is_at_risk = |shape: &Shape| {
            !shape.is_inferred()
                && bounds(shape)
                    .flatten()
                    .any(|(keyword, bound)| range.as_ref().is_some_and(|range| may_break(keyword, bound, range)))
        };
        let at_risk = (0..declared.nodes.len()).filter(|&shape| is_at_risk(&declared[shape])).collect();
        let mut guarded = declared.clone();
        for shape in &mut guarded.nodes {
            if shape.text().is_some() && bounds(shape).next().is_none() {
                shape.source = Some(Source::Inferred);
            }
        }
        Self { declared: declared.clone(), guarded, messages: IndexedText::new(messages), at_risk }
    }

    /// The shapes to show and to mask, after these rejected replies. Only inferred numbers have their bounds.
    pub fn reply_shapes(&self, rejected: &[RejectedReply]) -> Shapes {
        let (mut shapes, mut unmasked) = (self.declared.clone(), self.at_risk.clone());
        for shape in rejected.iter().flat_map(|rejected| self.made_up_numbers(rejected.reply.as_bytes())) {
            unmasked.remove(&shape);
        }
        for (id, shape) in shapes.nodes.iter_mut().enumerate() {
            shape.source = Some(if unmasked.contains(&id) { Source::Read } else { Source::Inferred });
        }
        shapes
    }

    /// The shapes at which a reply, whole or not, has a number that no message states.
    fn made_up_numbers(&self, reply: &[u8]) -> Vec<ShapeId> {
        let is_made_up = |written: &[u8]| {
            let value = str::from_utf8(written).ok().and_then(|written| parse_value(written).ok());
            value.is_some_and(|value| value.is_number() && !self.messages.states(&value))
        };
        let (mut cursor, mut found) = (Cursor::default(), Vec::new());
        let ended = [reply, b"\n"].concat();
        for end in 1..=ended.len() {
            cursor.read(&self.declared, &ended[..end], &mut |cursor, event| {
                // A number at the very end may be the start of a stated one, unless it ran on until it was stopped.
                if let Event::Scalar(span) = event
                    && (span.end < reply.len() || cursor.open.is_empty() || span.len() > FREE_DIGITS)
                    && is_made_up(&ended[span])
                {
                    found.extend(cursor.next_shapes(&self.declared));
                }
            });
        }
        found
    }
}
