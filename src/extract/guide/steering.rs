//! Steers a masked reply by its document. A copied field can only be a passage, and a value that the document does
//! not support loses ground to null.
//!
//! A token's bias is the change that it makes to the [`Rating`] of the values that it touches.

use super::cursor::{Cursor, Event};
use super::field_stats::{Fields, Support};
use super::rating::{Rater, Rating, declines};
use super::weights::bias::{MAX_EMPTY_ROWS, PAST_THE_LAST_ROW};
use super::weights::contest::{REQUIRED_FLOOR, TRAINED_NULL_RELIEF, WAVERING};
use crate::evidence::{IndexedText, Span};
use crate::generate::guide::{Assessment, ContestWeights, Guide, OptionalValue};
use crate::schema::shape::ShapeId;
use std::sync::Arc;

#[derive(Clone)]
pub struct Steering {
    rater: Rater,
    cursor: Cursor,
    reply: Vec<u8>,
    /// Where the rows begin that have declined a required fact, since the last fact was given.
    empty_rows: Vec<usize>,
    /// Where in the reply that fact begins.
    last_fact: usize,
}

impl Steering {
    pub fn new(fields: Arc<Fields>, document: Arc<IndexedText>) -> Self {
        let rater = Rater::new(fields, document);
        Self { rater, cursor: Cursor::default(), reply: Vec::new(), empty_rows: Vec::new(), last_fact: 0 }
    }

    /// The shape of the value at a cursor. `None` for one that is not steered: inferred, free, or of several shapes.
    fn shape_at(&self, cursor: &Cursor) -> Option<ShapeId> {
        let shapes = &self.rater.fields.shapes;
        let [shape] = cursor.next_shapes(shapes)[..] else { return None };
        (!shapes[shape].is_inferred() && !shapes[shape].free).then_some(shape)
    }

    /// The value that is being written. A bare space after a colon already begins one, since " null" is one token.
    fn unfinished(&self, cursor: &Cursor) -> Option<Span> {
        let end = self.reply.len();
        cursor.scalar_start.map(|start| start..end).or_else(|| self.reply.ends_with(b": ").then_some(end..end))
    }

    fn rate(&mut self, cursor: &Cursor, span: Span, closed: bool) -> Rating {
        self.shape_at(cursor).map_or(Rating::NEUTRAL, |shape| self.rater.rate(shape, &self.reply[span], closed))
    }

    /// Describes a value that would begin here, if the reply could do without it.
    fn optional_value(&self, cursor: &Cursor) -> Option<OptionalValue> {
        let (shape, open, fields) = (self.shape_at(cursor)?, cursor.open.last(), &self.rater.fields);
        let optional = fields.stats[shape].optional || open.is_some_and(|open| open.is_list);
        (optional || fields.needs_evidence(shape)).then(|| OptionalValue {
            id: open.map_or(0, |open| open.item_start),
            required: !optional,
            decided: false,
        })
    }

    /// Notes the passage that a finished value quotes, or that it leaves its row empty.
    fn remember(&mut self, cursor: &Cursor, span: Span) {
        let fields = &self.rater.fields;
        let Some(shape) = self.shape_at(cursor).filter(|&shape| fields.needs_evidence(shape)) else { return };
        if declines(&self.reply[span.clone()]) {
            if let Some(row) = cursor.open.iter().rfind(|open| open.is_list).map(|list| list.item_start)
                && !fields.stats[shape].optional
                && row > self.last_fact
                && !self.empty_rows.contains(&row)
            {
                self.empty_rows.push(row);
            }
            return;
        }
        self.last_fact = span.start;
        self.empty_rows.clear();
        if fields.shapes[shape].is_copied()
            && let [b'"', written @ .., b'"'] = &self.reply[span]
        {
            self.rater.claim(written);
        }
    }

    /// Appends a piece to the reply, and returns the events in it.
    fn follow(&mut self, cursor: &mut Cursor, piece: &[u8]) -> Vec<(Cursor, Event)> {
        let mut events = Vec::new();
        for &byte in piece {
            self.reply.push(byte);
            cursor.read(&self.rater.fields.shapes, &self.reply, &mut |at, event| events.push((at.clone(), event)));
        }
        events
    }
}

impl Guide for Steering {
    fn assess(&mut self, piece: &[u8]) -> Assessment {
        let (mut cursor, known) = (self.cursor.clone(), self.reply.len());
        let before = self.unfinished(&cursor).map(|span| self.rate(&cursor, span, false)).unwrap_or_default();
        // Forced tokens can lead a value out of the document, and from there no piece is worse than another.
        if !before.logit_bias.is_finite() {
            return Assessment { settles: true, ..Assessment::default() };
        }
        let mut change =
            Assessment { logit_bias: -before.logit_bias, null_penalty: -before.null_penalty, ..Assessment::default() };
        let mut values = Vec::new();
        for (at, event) in self.follow(&mut cursor, piece) {
            match event {
                Event::Scalar(span) => values.push((at, span, true)),
                Event::Opens => {
                    if let Some(shape) = self.shape_at(&at) {
                        change.logit_bias += self.rater.value_bias(shape, Support::Unknown);
                    }
                    change.begins = self.optional_value(&at).or(change.begins);
                }
                Event::NextItem if self.shape_at(&at).is_some() => {
                    if self.empty_rows.len() >= MAX_EMPTY_ROWS {
                        change.logit_bias -= PAST_THE_LAST_ROW;
                    }
                    let item_start = self.reply.len() - piece.iter().rev().take_while(|&&byte| byte != b',').count();
                    change.begins = Some(OptionalValue { id: item_start, required: false, decided: false });
                }
                Event::NextItem | Event::Closes => {}
            }
        }
        values.extend(self.unfinished(&cursor).map(|span| (cursor, span, false)));
        for (at, span, closed) in values {
            let rating = self.rate(&at, span.clone(), closed);
            change.logit_bias += rating.logit_bias;
            change.null_penalty += rating.null_penalty;
            change.settles |= rating.is_decided;
            if span.start >= known && !declines(&self.reply[span]) {
                let value = change.begins.or(self.optional_value(&at));
                change.begins = value.map(|value| OptionalValue { decided: rating.is_decided, ..value });
            }
        }
        self.reply.truncate(known);
        if self.rater.is_trained && change.begins.is_some_and(|value| !value.required) {
            change.null_penalty -= TRAINED_NULL_RELIEF;
        }
        change
    }

    fn read(&mut self, piece: &[u8]) {
        let mut cursor = std::mem::take(&mut self.cursor);
        for (at, event) in self.follow(&mut cursor, piece) {
            match event {
                Event::Scalar(span) => self.remember(&at, span),
                Event::Closes if at.open.last().is_some_and(|open| open.is_list) => self.empty_rows.clear(),
                _ => {}
            }
        }
        self.cursor = cursor;
    }

    fn fork(&self) -> Box<dyn Guide> {
        Box::new(self.clone())
    }

    fn expect_trained_model(&mut self) {
        self.rater.is_trained = true;
    }

    fn contest_weights(&self) -> ContestWeights {
        ContestWeights { required_floor: REQUIRED_FLOOR, wavering: WAVERING }
    }
}
