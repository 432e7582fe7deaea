//! Field statistics: what a task's schema and examples show about each field. Is it copied, how often is it filled, and
//! does the text state its values?

use super::span_prior::SpanPrior;
use super::weights::field_stats::*;
use crate::evidence::IndexedText;
use crate::evidence::codes::is_short_code;
use crate::evidence::labels::name_words;
use crate::extract::example::Example;
use crate::json::Path;
use crate::schema::shape::{Shape, ShapeId, Shapes, Source, Variant};
use regex::Regex;
use serde_json::Value;
use std::collections::HashSet;
use std::sync::LazyLock;

/// A schema's shapes, each with its source settled and its statistics.
pub struct Fields {
    pub shapes: Shapes,
    /// One for each shape.
    pub stats: Vec<FieldStats>,
}

#[derive(Clone, Default)]
pub struct FieldStats {
    /// Whether a reply may leave it out or null, and the document still succeed.
    pub optional: bool,
    /// Whether the text is a piece of a long document. Most pieces lack most facts.
    in_piece: bool,
    filled: usize,
    empty: usize,
    pub span_prior: SpanPrior,
    /// Of the values that are filled in, how many their text states in any spelling.
    stated: usize,
    /// How often an enum's other options were stated as well, and how often they could have been.
    rivals_stated: usize,
    rivals: usize,
    /// The words in all the strings.
    words: usize,
    has_more_than_codes: bool,
    /// Whether an example says "none" with an empty string.
    pub may_be_blank: bool,
    /// The values that the examples took from their own texts.
    pub shown: HashSet<Value>,
}

/// What supports a value.
#[derive(Clone, Copy)]
pub enum Support {
    /// The document has it, as far as it is written.
    Text,
    /// Only the model's word, as for a boolean.
    None,
    /// Not yet known, as at the start of an object.
    Unknown,
}

impl Fields {
    /// Gathers the statistics, and by them settles the source of each shape whose schema names none.
    pub fn learn(mut shapes: Shapes, examples: &[Example], in_piece: bool) -> Self {
        let blank = |shape: &Shape| FieldStats { optional: shape.is_nullable(), in_piece, ..FieldStats::default() };
        let mut stats: Vec<_> = shapes.nodes.iter().map(blank).collect();
        for variant in shapes.variants() {
            if let Variant::Record(record) = variant {
                for field in &record.fields {
                    stats[field.shape].optional |= !field.required;
                    stats[field.shape].span_prior.is_named_date =
                        name_words(&field.name).last().is_some_and(|word| word == "date");
                }
            }
        }
        for Example { text, gold } in examples {
            let document = IndexedText::new(text.clone());
            shapes.walk_mut(shapes.root, &mut gold.clone(), &Path::default(), &mut |_, shape, variant, value| {
                if let Variant::Record(record) = variant {
                    for absent in record.fields.iter().filter(|field| value.get(&field.name).is_none()) {
                        stats[absent.shape].empty += 1;
                    }
                }
                stats[shape].observe(&shapes[shape], value, &document);
            });
        }
        let asked = asked_to_copy(&shapes);
        for (id, (shape, stats)) in shapes.nodes.iter_mut().zip(&stats).enumerate() {
            shape.source = shape.source.or_else(|| stats.judge_source(shape, asked[id]));
        }
        Self { shapes, stats }
    }

    /// Whether a value is refused if the document gives it no basis. A reply may then decline it, even if it is required.
    pub fn needs_evidence(&self, shape: ShapeId) -> bool {
        let shape = &self.shapes[shape];
        let is_checked = |variant: &Variant| match variant {
            Variant::Text(text) => shape.is_copied() || text.is_address() || text.is_date(),
            Variant::Number { .. } => shape.is_copied(),
            _ => false,
        };
        !shape.is_inferred() && shape.variants.iter().any(is_checked)
    }
}

/// For each shape, whether its description asks for a copy. An item with no description goes by its list's.
fn asked_to_copy(shapes: &Shapes) -> Vec<bool> {
    static REQUEST: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)(\b(not|never|than) )?\b(copied|verbatim|word for word|as (printed|written|it appears))\b")
            .unwrap()
    });
    let asks = |shape: &Shape| Some(REQUEST.captures(shape.description.as_deref()?)?.get(1).is_none());
    // A definition may be shared, and then every use must ask.
    let mut by_holders = vec![None; shapes.nodes.len()];
    for holder in &shapes.nodes {
        for variant in &holder.variants {
            let (parts, asked): (Vec<_>, _) = match variant {
                Variant::List(list) => (list.leading.iter().chain(&list.rest).collect(), asks(holder) == Some(true)),
                Variant::Record(record) => (record.fields.iter().map(|field| &field.shape).collect(), false),
                _ => continue,
            };
            for &part in parts {
                *by_holders[part].get_or_insert(true) &= asked;
            }
        }
    }
    let own_or_inherited = |(shape, inherited): (&Shape, Option<bool>)| {
        (if shape.description.is_some() { asks(shape) } else { inherited }) == Some(true)
    };
    shapes.nodes.iter().zip(by_holders).map(own_or_inherited).collect()
}

impl FieldStats {
    fn observe(&mut self, shape: &Shape, value: &Value, document: &IndexedText) {
        self.may_be_blank |= value == "";
        if value.is_null() || value == "" {
            self.empty += 1;
            return;
        }
        self.filled += 1;
        if document.states(value) {
            self.stated += 1;
            self.shown.insert(value.clone());
        }
        for option in shape.options().filter(|option| *option != value) {
            self.rivals += 1;
            self.rivals_stated += usize::from(document.states(option));
        }
        if let Some(text) = value.as_str() {
            self.span_prior.observe(text, document);
            self.words += text.split_whitespace().count();
            self.has_more_than_codes |= !is_short_code(text);
        }
    }

    fn judge_source(&self, shape: &Shape, asked: bool) -> Option<Source> {
        let text = shape.text().filter(|text| !shape.free && !text.is_calendar())?;
        let has_enough = self.has_more_than_codes && (self.filled >= ENOUGH_EXAMPLES || self.words > self.filled);
        let copies = 5 * self.span_prior.quoted() >= COPIED_IN_FIVE * self.filled;
        let is_prose = self.stated == 0 && self.filled > 0 && self.words >= WORDS_OF_PROSE * self.filled;
        if text.is_address() {
            None
        } else if copies && (asked || has_enough) {
            Some(Source::Copied)
        } else {
            is_prose.then_some(Source::Inferred)
        }
    }

    pub fn has_examples(&self) -> bool {
        self.filled + self.empty > 0
    }

    /// The logit bias toward giving a value and not null.
    pub fn value_bias(&self, support: Support) -> f32 {
        let own = match support {
            Support::Text if self.is_always_stated() && !self.in_piece => IN_THE_TEXT,
            Support::None if !self.has_examples() => UNSUPPORTED_WITHOUT_EXAMPLES,
            Support::None => UNSUPPORTED,
            _ => 0.0,
        };
        let log_odds = ((self.filled as f32 + SMOOTHING) / (self.empty as f32 + SMOOTHING)).ln();
        if self.optional { own - IMITATION * log_odds } else { 0.0 }
    }

    /// The logit bias of an enum's option that the document does or does not name: a log-likelihood ratio.
    pub fn option_bias(&self, named: bool) -> f32 {
        let if_right = (self.stated as f32 + PRIOR_RIGHT_NAMED) / (self.filled as f32 + PRIOR_EXAMPLES);
        let if_wrong = (self.rivals_stated as f32 + PRIOR_WRONG_NAMED) / (self.rivals as f32 + PRIOR_EXAMPLES);
        if named { if_right / if_wrong } else { (1.0 - if_right) / (1.0 - if_wrong) }.ln()
    }

    /// Whether every example's value is in its text, so that one that is not is suspect.
    pub fn is_always_stated(&self) -> bool {
        self.stated == self.filled
    }

    /// Whether enough examples show that the text always spells the value out.
    pub fn is_surely_stated(&self) -> bool {
        self.is_always_stated() && self.filled >= ENOUGH_EXAMPLES
    }
}
