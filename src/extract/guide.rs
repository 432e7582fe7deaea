//! Steers a masked reply by its document. A copied field can only be a passage, and a value that
//! the document does not support loses ground to null.

use super::cursor::{Cursor, Event};
use super::form::Form;
use super::habits::Support;
use super::likeness::Lines;
use crate::evidence::{Document, Passage, Span, overlap};
use crate::generate::{self, Lean, Venture};
use crate::json::inline;
use crate::schema::shape::{Shape, ShapeId, Variant};
use std::collections::HashMap;
use std::sync::Arc;

const FORBIDDEN: f32 = f32::NEG_INFINITY;
/// What it costs a value that the document lacks it, where the examples' values were all there.
const UNSTATED: f32 = 4.0;
/// What it costs a passage that another field has quoted it.
const REUSED: f32 = 1.0;
/// After this many rows that only decline, the model has nothing more to list, but would go on for ever.
const MAX_EMPTY_ROWS: usize = 2;
const PAST_THE_END: f32 = 100.0;

/// A model trained on a few dozen documents declines too readily, above all the fields that they seldom fill.
/// So a value that the text has gains this against null, and the second once it is begun.
const TRAINED_EAGERNESS: f32 = 1.3;
const TRAINED_PERSISTENCE: f32 = 2.5;

/// A passage is judged by this many bytes. Later, a model that mends a scan's spelling would count against it.
const TELLING_BYTES: usize = 24;

#[derive(Clone)]
pub struct Guide {
    form: Arc<Form>,
    document: Arc<Document>,
    cursor: Cursor,
    reply: Vec<u8>,
    /// The passages that earlier values have quoted.
    claimed: Vec<Span>,
    /// Where the rows begin that have declined a required fact, since the last fact was given.
    empty_rows: Vec<usize>,
    last_fact: usize,
    /// For each enum met so far, its options.
    options: HashMap<ShapeId, Arc<[EnumOption]>>,
    /// For each copied field met so far.
    lines: HashMap<ShapeId, Arc<Lines>>,
    is_trained: bool,
}

struct EnumOption {
    written: String,
    /// Whether the document has it.
    is_named: bool,
    weight: f32,
}

/// How a value stands so far. Going on can only lower it.
#[derive(Clone, Copy, Default)]
struct Rating {
    favour: f32,
    doubt: f32,
    is_decided: bool,
}

impl Guide {
    pub fn new(form: Arc<Form>, document: Arc<Document>) -> Self {
        Self {
            form,
            document,
            cursor: Cursor::default(),
            reply: Vec::new(),
            claimed: Vec::new(),
            empty_rows: Vec::new(),
            last_fact: 0,
            options: HashMap::new(),
            lines: HashMap::new(),
            is_trained: false,
        }
    }

    /// The shape of the value at a cursor, unless it is in doubt or the model's own to compose.
    fn shape_at(&self, cursor: &Cursor) -> Option<ShapeId> {
        let [shape] = cursor.next_shapes(&self.form.shapes)[..] else { return None };
        Some(shape).filter(|&shape| !self.form.shapes[shape].is_inferred() && !self.form.shapes[shape].free)
    }

    /// The value that is being written. The space after a colon counts as its start, as null has a space of its own.
    fn unfinished(&self, cursor: &Cursor) -> Option<Span> {
        let end = self.reply.len();
        cursor.scalar_start.map(|start| start..end).or_else(|| self.reply.ends_with(b": ").then_some(end..end))
    }

    fn rate(&mut self, cursor: &Cursor, span: Span, closed: bool) -> Rating {
        let Some(id) = self.shape_at(cursor) else { return Rating { is_decided: true, ..Rating::default() } };
        let form = Arc::clone(&self.form);
        let (shape, habit) = (&form.shapes[id], &form.habits[id]);
        if shape.is_copied() {
            self.lines.entry(id).or_insert_with(|| habit.likeness.lines(&self.document).into());
        }
        let rating = match (self.reply[span.clone()].first(), shape.text()) {
            (Some(b'n' | b'u'), _) => return Rating { is_decided: true, ..Rating::default() },
            (None | Some(b'"'), None) if shape.options().next().is_some() => {
                let options = self.options(id, shape);
                let fitting =
                    options.iter().filter(|option| option.written.as_bytes().starts_with(&self.reply[span.clone()]));
                let best = fitting.clone().max_by(|a, b| a.weight.total_cmp(&b.weight));
                let suspect = habit.is_surely_stated() && !fitting.clone().any(|option| option.is_named);
                Rating {
                    favour: best.map_or(0.0, |best| best.weight),
                    doubt: if suspect { -UNSTATED } else { 0.0 },
                    is_decided: fitting.count() <= 1 && span.len() > 1,
                }
            }
            (Some(b'"'), Some(_)) => {
                self.rate_string(id, &self.reply[span.start + 1..span.end - usize::from(closed)], closed)
            }
            (Some(b'-' | b'0'..=b'9'), _) => self.rate_number(id, &self.reply[span], closed),
            (first, _) => Rating { is_decided: first.is_some(), ..Rating::default() },
        };
        let is_read = |variant: &Variant| match variant {
            Variant::Text(text) => !text.is_calendar() || (text.is_date() && self.document.dates().has_years()),
            other => matches!(other, Variant::Number { .. }),
        };
        let eagerness = match () {
            // Each option has its own.
            _ if shape.text().is_none() && shape.options().next().is_some() => 0.0,
            _ if shape.variants.iter().any(is_read) => self.eagerness(id, Support::Text),
            _ if shape.variants.contains(&Variant::Constant(true.into())) => self.eagerness(id, Support::None),
            _ => self.eagerness(id, Support::Unknown),
        };
        let doubt = if self.is_trained { 0.0 } else { rating.doubt };
        Rating { favour: rating.favour + eagerness, doubt, is_decided: rating.is_decided || closed }
    }

    fn eagerness(&self, shape: ShapeId, support: Support) -> f32 {
        let habit = &self.form.habits[shape];
        match support {
            _ if !self.is_trained => habit.eagerness(support),
            Support::Text if habit.optional => TRAINED_EAGERNESS,
            _ => 0.0,
        }
    }

    fn options(&mut self, id: ShapeId, shape: &Shape) -> Arc<[EnumOption]> {
        if let Some(known) = self.options.get(&id) {
            return Arc::clone(known);
        }
        let weigh = |option| {
            let is_named = !self.document.places(option).is_empty();
            let habit = &self.form.habits[id];
            let eagerness = self.eagerness(id, if is_named { Support::Text } else { Support::None });
            EnumOption { written: inline(option), is_named, weight: habit.weight_of_naming(is_named) + eagerness }
        };
        let options = shape.options().map(weigh).collect();
        Arc::clone(self.options.entry(id).or_insert(options))
    }

    fn rate_string(&self, id: ShapeId, written: &[u8], closed: bool) -> Rating {
        let (shape, habit) = (&self.form.shapes[id], &self.form.habits[id]);
        let text = shape.text().expect("only a text is rated as a string");
        let only_if = |allowed: bool, is_decided| Rating {
            favour: if allowed { 0.0 } else { FORBIDDEN },
            doubt: 0.0,
            is_decided,
        };
        if written.is_empty() && (!closed || habit.may_be_blank) {
            return Rating::default();
        }
        if text.is_email() {
            let fits =
                |email: &str| if closed { email.as_bytes() == written } else { email.as_bytes().starts_with(written) };
            return only_if(self.document.emails().any(fits), written.len() >= TELLING_BYTES);
        }
        if text.is_calendar() || text.is_address() || shape.options().next().is_some() {
            return Rating { is_decided: true, ..Rating::default() };
        }
        let Some(passages) = self.document.passages(written, closed) else {
            // Only marks so far, which may lead up to a passage.
            return only_if(!shape.is_copied() || !closed, false);
        };
        let is_decided = passages.is_empty() || written.len() >= TELLING_BYTES;
        if !shape.is_copied() {
            // Without examples, it may as well be a summary, or a code that the text implies.
            let doubt = if habit.has_examples() { -UNSTATED } else { -UNSTATED / 2.0 };
            let suspect = passages.is_empty() && habit.is_always_stated();
            return Rating { favour: 0.0, doubt: if suspect { doubt } else { 0.0 }, is_decided };
        }
        let reuse = |passage: &Passage| if self.is_claimed(&passage.span) { REUSED } else { 0.0 };
        let favour =
            |passage: &Passage| habit.likeness.of(passage, closed, &self.document, &self.lines[&id]) - reuse(passage);
        Rating { favour: passages.iter().map(favour).fold(FORBIDDEN, f32::max), doubt: 0.0, is_decided }
    }

    fn is_claimed(&self, span: &Span) -> bool {
        self.claimed.iter().any(|claimed| overlap(claimed, span))
    }

    fn rate_number(&self, id: ShapeId, written: &[u8], closed: bool) -> Rating {
        let written = String::from_utf8_lossy(written);
        let begins = |figure: &bigdecimal::BigDecimal| {
            let figure = figure.normalized().to_plain_string();
            let padded =
                format!("{figure}{}{}", if figure.contains('.') { "" } else { "." }, "0".repeat(written.len()));
            padded.starts_with(&*written)
        };
        let stated = match written.parse() {
            Ok(number) if closed => !self.document.places(&number).is_empty(),
            _ => self.document.figures().any(begins),
        };
        // A model that copies 1,234 has ended its number by mistake, since JSON takes that comma for its own.
        let is_first_group_of = |figure: &bigdecimal::BigDecimal| {
            let whole = figure.with_scale(0).to_plain_string();
            whole.strip_prefix(&*written).is_some_and(|rest| !rest.is_empty() && rest.len().is_multiple_of(3))
        };
        let habit = &self.form.habits[id];
        let favour = match () {
            _ if stated => 0.0,
            _ if self.form.shapes[id].is_copied() => FORBIDDEN,
            _ if closed
                && self.document.text.contains(&format!("{written},"))
                && self.document.figures().any(is_first_group_of) =>
            {
                -2.0 * UNSTATED
            }
            _ if habit.is_surely_stated() => -UNSTATED,
            _ => 0.0,
        };
        Rating { favour, doubt: if habit.is_always_stated() && !stated { -UNSTATED } else { 0.0 }, is_decided: !stated }
    }

    /// The venture that a value here would be, if the reply could do without it.
    fn venture(&self, cursor: &Cursor) -> Option<Venture> {
        let (shape, open) = (self.shape_at(cursor)?, cursor.open.last());
        let in_list = open.is_some_and(|open| open.is_list);
        let optional = self.form.habits[shape].optional || in_list;
        (optional || self.form.may_decline(shape)).then(|| Venture {
            id: open.map_or(0, |open| open.item_start),
            required: !optional,
            decided: false,
        })
    }

    /// Notes the passage that a finished value quotes, or that it leaves its row empty.
    fn remember(&mut self, cursor: &Cursor, span: Span) {
        let Some(shape) = self.shape_at(cursor).filter(|&shape| self.form.may_decline(shape)) else { return };
        if matches!(self.reply[span.start], b'n' | b'u') {
            let row = cursor.open.iter().rfind(|open| open.is_list).map(|list| list.item_start);
            let is_new = |row: &usize| *row > self.last_fact && !self.empty_rows.contains(row);
            return self.empty_rows.extend(row.filter(is_new).filter(|_| !self.form.habits[shape].optional));
        }
        self.last_fact = span.start;
        self.empty_rows.clear();
        if self.form.shapes[shape].is_copied()
            && let [b'"', written @ .., b'"'] = &self.reply[span]
        {
            let mut spans = self.document.passages(written, true).into_iter().flatten().map(|passage| passage.span);
            self.claimed.extend(spans.find(|span| !self.is_claimed(span)));
        }
    }

    /// Appends a piece to the reply, and returns the events in it.
    fn follow(&mut self, cursor: &mut Cursor, piece: &[u8]) -> Vec<(Cursor, Event)> {
        let mut events = Vec::new();
        for &byte in piece {
            self.reply.push(byte);
            cursor.read(&self.form.shapes, &self.reply, &mut |at, event| events.push((at.clone(), event)));
        }
        events
    }
}

impl generate::Guide for Guide {
    fn lean(&mut self, piece: &[u8]) -> Lean {
        let (mut cursor, known) = (self.cursor.clone(), self.reply.len());
        let before = self.unfinished(&cursor).map(|span| self.rate(&cursor, span, false)).unwrap_or_default();
        let mut lean = Lean { favour: -before.favour, doubt: -before.doubt, ..Lean::default() };
        let mut values = Vec::new();
        for (at, event) in self.follow(&mut cursor, piece) {
            match event {
                Event::Scalar(span) => values.push((at, span, true)),
                Event::Opens => {
                    lean.favour += self.shape_at(&at).map_or(0.0, |shape| self.eagerness(shape, Support::Unknown));
                    lean.venture = self.venture(&at).or(lean.venture);
                }
                Event::NextItem if self.shape_at(&at).is_some() => {
                    lean.favour -= if self.empty_rows.len() >= MAX_EMPTY_ROWS { PAST_THE_END } else { 0.0 };
                    lean.venture = Some(Venture {
                        id: self.reply.len() - piece.iter().rev().take_while(|&&byte| byte != b',').count(),
                        required: false,
                        decided: false,
                    });
                }
                Event::NextItem | Event::Closes => {}
            }
        }
        values.extend(self.unfinished(&cursor).map(|span| (cursor, span, false)));
        for (at, span, closed) in values {
            let rating = self.rate(&at, span.clone(), closed);
            (lean.favour, lean.doubt) = (lean.favour + rating.favour, lean.doubt + rating.doubt);
            lean.settles |= rating.is_decided;
            if span.start >= known && !matches!(self.reply.get(span.start), Some(b'n' | b'u')) {
                lean.venture =
                    lean.venture.or(self.venture(&at)).map(|venture| Venture { decided: rating.is_decided, ..venture });
            }
        }
        self.reply.truncate(known);
        if self.is_trained && lean.venture.is_some_and(|venture| !venture.required) {
            lean.doubt += TRAINED_PERSISTENCE;
        }
        // Forced tokens can leave the document too, and from there no piece is worse than another.
        if before.favour.is_finite() { lean } else { Lean { settles: true, ..Lean::default() } }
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

    fn fork(&self) -> Box<dyn generate::Guide> {
        Box::new(self.clone())
    }

    fn expect_trained_model(&mut self) {
        self.is_trained = true;
    }
}

#[cfg(test)]
mod tests {
    use super::{Arc, Document, Guide};
    use crate::extract::form::Extent;
    use crate::generate::Guide as _;
    use crate::{Options, Schema, Task};
    use serde_json::{Value, json};

    /// For a list of `items`.
    fn guide(items: Value, text: &str, written: &str) -> Guide {
        let task = Task::new(Schema::new(json!({"type": "array", "items": items})).unwrap(), &[], Options::default());
        let mut guide = Guide::new(task.unwrap().form(Extent::Whole), Arc::new(Document::new(text.into())));
        guide.read(written.as_bytes());
        guide
    }

    #[test]
    fn a_list_ends_after_two_rows_that_only_decline() {
        let copied = json!({"type": "string", "x-source": "copied"});
        let row = json!({"type": "object", "properties": {"a": copied, "b": copied}, "required": ["a", "b"]});
        let goes_on = |rows: &[&str]| {
            guide(row.clone(), "rope and tent", &format!("[{}", rows.join(", "))).lean(b",").favour > -20.0
        };
        let (empty, half) = (r#"{"a": null, "b": null}"#, r#"{"a": "rope", "b": null}"#);
        assert!(!goes_on(&[half, empty, empty]));
        assert!(goes_on(&[half, empty]) && goes_on(&[half, half]) && goes_on(&[empty, half, empty]));
    }

    #[test]
    fn a_value_does_not_end_where_the_document_only_has_the_same_mark() {
        let mut number = guide(json!({"type": "number"}), "Total 1,234.50", "[1");
        assert!(number.lean(b",").favour < number.lean(b"2").favour - 5.0);
        let copied = json!({"type": "string", "x-source": "copied"});
        let mut string = guide(copied.clone(), r#"The 27" screens marked "spare""#, r#"["The 27"#);
        assert!(string.lean(b"\"").favour < string.lean(b"\\\"").favour - 4.0);
        assert_eq!(guide(copied, r#"Marked "spare" today"#, r#"["spare"#).lean(b"\"").favour, 0.0);
    }
}
