//! Rates one value of a reply, whole or half written, by the document and the field's statistics.

use super::field_stats::{Fields, Support};
use super::span_prior::LineScores;
use super::weights::bias::*;
use super::weights::contest::TRAINED_VALUE_BIAS;
use crate::evidence::{IndexedText, Passage, Span, overlap};
use crate::json::inline;
use crate::schema::shape::{ShapeId, Variant};
use bigdecimal::BigDecimal;
use std::collections::HashMap;
use std::sync::Arc;

const FORBIDDEN: f32 = f32::NEG_INFINITY;

/// How a value stands so far. It assumes the best for what is still to be written.
#[derive(Clone, Copy, Default)]
pub struct Rating {
    pub logit_bias: f32,
    pub null_penalty: f32,
    /// Whether enough is written to end the value's contest with null.
    pub is_decided: bool,
}

impl Rating {
    pub const NEUTRAL: Self = Self { logit_bias: 0.0, null_penalty: 0.0, is_decided: true };
}

#[derive(Clone)]
pub struct Rater {
    pub fields: Arc<Fields>,
    pub is_trained: bool,
    document: Arc<IndexedText>,
    /// The passages that earlier values have quoted, in order. No two overlap.
    claimed: Vec<Span>,
    /// For each enum met so far.
    options: HashMap<ShapeId, Arc<[EnumOption]>>,
    /// For each copied field met so far.
    line_scores: HashMap<ShapeId, Arc<LineScores>>,
}

struct EnumOption {
    written: String,
    /// Whether the document has it.
    is_named: bool,
    logit_bias: f32,
}

/// Whether a value is `null`, or the `undefined` that leaves a key out.
pub fn declines(written: &[u8]) -> bool {
    matches!(written.first(), Some(b'n' | b'u'))
}

impl Rater {
    pub fn new(fields: Arc<Fields>, document: Arc<IndexedText>) -> Self {
        Self {
            fields,
            is_trained: false,
            document,
            claimed: Vec::new(),
            options: HashMap::new(),
            line_scores: HashMap::new(),
        }
    }

    /// `written` is the value's JSON so far, and `closed` says that it is whole.
    pub fn rate(&mut self, id: ShapeId, written: &[u8], closed: bool) -> Rating {
        if declines(written) {
            return Rating::NEUTRAL;
        }
        let fields = Arc::clone(&self.fields);
        let shape = &fields.shapes[id];
        if shape.is_copied() {
            let scores = || fields.stats[id].span_prior.line_scores(&self.document).into();
            self.line_scores.entry(id).or_insert_with(scores);
        }
        let is_enum = shape.text().is_none() && shape.options().next().is_some();
        let rating = match written.first() {
            None | Some(b'"') if is_enum => self.rate_option(id, written),
            Some(b'"') if shape.text().is_some() => {
                self.rate_string(id, &written[1..written.len() - usize::from(closed)], closed)
            }
            Some(b'-' | b'0'..=b'9') => self.rate_number(id, written, closed),
            first => Rating { is_decided: first.is_some(), ..Rating::default() },
        };
        // An enum's options have their own.
        let value_bias = if is_enum { 0.0 } else { self.value_bias(id, self.support(id)) };
        Rating {
            logit_bias: rating.logit_bias + value_bias,
            null_penalty: if self.is_trained { 0.0 } else { rating.null_penalty },
            is_decided: rating.is_decided || closed,
        }
    }

    /// What a value of this shape can rest on.
    fn support(&self, id: ShapeId) -> Support {
        let variants = &self.fields.shapes[id].variants;
        let can_be_found = |variant: &Variant| match variant {
            Variant::Text(text) => !text.is_calendar() || (text.is_date() && self.document.dates().has_years()),
            other => matches!(other, Variant::Number { .. }),
        };
        if variants.iter().any(can_be_found) {
            Support::Text
        } else if variants.contains(&Variant::Constant(true.into())) {
            Support::None
        } else {
            Support::Unknown
        }
    }

    /// The logit bias toward giving a value and not null.
    pub fn value_bias(&self, id: ShapeId, support: Support) -> f32 {
        let stats = &self.fields.stats[id];
        match support {
            _ if !self.is_trained => stats.value_bias(support),
            Support::Text if stats.optional => TRAINED_VALUE_BIAS,
            _ => 0.0,
        }
    }

    fn rate_option(&mut self, id: ShapeId, written: &[u8]) -> Rating {
        let options = self.options(id);
        let fitting = options.iter().filter(|option| option.written.as_bytes().starts_with(written));
        let is_suspect = self.fields.stats[id].is_surely_stated() && !fitting.clone().any(|option| option.is_named);
        Rating {
            logit_bias: fitting.clone().map(|option| option.logit_bias).max_by(f32::total_cmp).unwrap_or(0.0),
            null_penalty: if is_suspect { UNSTATED } else { 0.0 },
            is_decided: fitting.count() <= 1 && written.len() > 1,
        }
    }

    fn options(&mut self, id: ShapeId) -> Arc<[EnumOption]> {
        if let Some(known) = self.options.get(&id) {
            return Arc::clone(known);
        }
        let weigh = |option| {
            let is_named = self.document.states(option);
            let value_bias = self.value_bias(id, if is_named { Support::Text } else { Support::None });
            let logit_bias = self.fields.stats[id].option_bias(is_named) + value_bias;
            EnumOption { written: inline(option), is_named, logit_bias }
        };
        let options = self.fields.shapes[id].options().map(weigh).collect();
        Arc::clone(self.options.entry(id).or_insert(options))
    }

    /// `written` lies between the quotation marks.
    fn rate_string(&self, id: ShapeId, written: &[u8], closed: bool) -> Rating {
        let (shape, stats) = (&self.fields.shapes[id], &self.fields.stats[id]);
        let text = shape.text().expect("only a text is rated as a string");
        let only_if = |allowed: bool, is_decided| Rating {
            logit_bias: if allowed { 0.0 } else { FORBIDDEN },
            null_penalty: 0.0,
            is_decided,
        };
        if written.is_empty() && (!closed || stats.may_be_blank) {
            return Rating::default();
        }
        if text.is_email() {
            let fits =
                |email: &str| if closed { email.as_bytes() == written } else { email.as_bytes().starts_with(written) };
            return only_if(self.document.emails().any(fits), written.len() >= DECIDING_BYTES);
        }
        if text.is_calendar() || text.is_address() || shape.options().next().is_some() {
            return Rating::NEUTRAL;
        }
        let Some(passages) = self.document.passages(written, closed) else {
            // Only punctuation so far, which may lead up to a passage.
            return only_if(!shape.is_copied() || !closed, false);
        };
        let is_decided = passages.is_empty() || written.len() >= DECIDING_BYTES;
        if !shape.is_copied() {
            let penalty = if stats.has_examples() { UNSTATED } else { UNSTATED_WITHOUT_EXAMPLES };
            let is_suspect = passages.is_empty() && stats.is_always_stated();
            return Rating { logit_bias: 0.0, null_penalty: if is_suspect { penalty } else { 0.0 }, is_decided };
        }
        let score = |passage: &Passage| {
            let reuse = if self.is_claimed(&passage.span) { REUSED } else { 0.0 };
            stats.span_prior.score(passage, closed, &self.document, &self.line_scores[&id]) - reuse
        };
        Rating { logit_bias: passages.iter().map(score).fold(FORBIDDEN, f32::max), null_penalty: 0.0, is_decided }
    }

    fn is_claimed(&self, span: &Span) -> bool {
        let next = self.claimed.partition_point(|claimed| claimed.end <= span.start);
        self.claimed.get(next).is_some_and(|claimed| overlap(claimed, span))
    }

    /// Marks the passage that a finished string quotes as used.
    pub fn claim(&mut self, written: &[u8]) {
        let mut spans = self.document.passages(written, true).into_iter().flatten().map(|passage| passage.span);
        if let Some(span) = spans.find(|span| !self.is_claimed(span)) {
            self.claimed.insert(self.claimed.partition_point(|claimed| claimed.start < span.start), span);
        }
    }

    fn rate_number(&self, id: ShapeId, written: &[u8], closed: bool) -> Rating {
        let written = String::from_utf8_lossy(written);
        let begins = |figure: &BigDecimal| {
            let figure = figure.normalized().to_plain_string();
            let point = if figure.contains('.') { "" } else { "." };
            format!("{figure}{point}{}", "0".repeat(written.len())).starts_with(&*written)
        };
        let is_stated = match written.parse() {
            Ok(number) if closed => self.document.states(&number),
            _ => self.document.figures().any(begins),
        };
        let stats = &self.fields.stats[id];
        let logit_bias = if is_stated {
            0.0
        } else if self.fields.shapes[id].is_copied() {
            FORBIDDEN
        } else if closed && self.is_cut_at_a_separator(&written) {
            -CUT_AT_A_SEPARATOR
        } else if stats.is_surely_stated() {
            -UNSTATED
        } else {
            0.0
        };
        let null_penalty = if stats.is_always_stated() && !is_stated { UNSTATED } else { 0.0 };
        Rating { logit_bias, null_penalty, is_decided: !is_stated }
    }

    /// A model that copies 1,234 ends its number at the comma by mistake, since in JSON a comma parts values.
    fn is_cut_at_a_separator(&self, written: &str) -> bool {
        let goes_on_in_groups = |figure: &BigDecimal| {
            let whole = figure.with_scale(0).to_plain_string();
            whole.strip_prefix(written).is_some_and(|rest| !rest.is_empty() && rest.len().is_multiple_of(3))
        };
        self.document.text.contains(&format!("{written},")) && self.document.figures().any(goes_on_in_groups)
    }
}
