//! What a task's schema and examples show about each field: whether it is copied, how often it is
//! filled, and how its values relate to the text.

use super::Example;
use super::form::Extent;
use super::likeness::Likeness;
use crate::evidence::{Document, words};
use crate::json::Path;
use crate::schema::shape::{Shape, ShapeId, Shapes, Source, Variant};
use regex::Regex;
use serde_json::Value;
use std::collections::HashSet;
use std::sync::LazyLock;

/// Fewer examples than this can agree by chance.
pub const ENOUGH_EXAMPLES: usize = 3;
const WORDS_OF_PROSE: usize = 6;

/// Log-odds of a value against null, by its [`Support`]. Until examples show it null, a model fills in nearly anything.
const IN_THE_TEXT: f32 = 1.3;
const UNSUPPORTED: f32 = -1.0;
const UNSUPPORTED_AND_UNSHOWN: f32 = -2.5;
/// The part of the examples' own log-odds that a model takes over.
const IMITATION: f32 = 0.7;

#[derive(Clone, Default)]
pub struct Habit {
    /// Whether a reply may leave it out or null, and the document still succeed.
    pub optional: bool,
    /// Most pieces of a long document lack most facts.
    in_piece: bool,
    filled: usize,
    empty: usize,
    pub likeness: Likeness,
    /// Of the values that are filled in, how many their text states in any spelling.
    stated: usize,
    /// How often an enum's other options were stated as well, and how often they could have been.
    rivals_stated: usize,
    rivals: usize,
    words: usize,
    has_more_than_codes: bool,
    /// Whether an example says "none" with an empty string.
    pub may_be_blank: bool,
    /// The values that the examples took from their own texts.
    pub shown: HashSet<Value>,
}

/// What speaks for a value.
#[derive(Clone, Copy)]
pub enum Support {
    /// The document has it, as far as it is written.
    Text,
    /// Only the model's word, as for a boolean.
    None,
    Unknown,
}

/// A habit for each shape. It also settles the source of each shape whose schema names none.
pub fn learn(shapes: &mut Shapes, examples: &[Example], extent: Extent) -> Vec<Habit> {
    let mut habits = vec![Habit { in_piece: extent == Extent::Piece, ..Habit::default() }; shapes.nodes.len()];
    (0..habits.len()).for_each(|shape| habits[shape].optional = shapes[shape].is_nullable());
    for variant in shapes.variants() {
        if let Variant::Record(record) = variant {
            for field in &record.fields {
                habits[field.shape].optional |= !field.required;
                habits[field.shape].likeness.is_named_date =
                    super::sources::name_words(&field.name).last().is_some_and(|word| word == "date");
            }
        }
    }
    for Example { text, gold } in examples {
        let document = Document::new(text.clone());
        shapes.walk_mut(shapes.root, &mut gold.clone(), &Path::default(), &mut |_, shape: ShapeId, variant, value| {
            if let Variant::Record(record) = variant {
                let absent = record.fields.iter().filter(|field| value.get(&field.name).is_none());
                absent.for_each(|field| habits[field.shape].empty += 1);
            }
            habits[shape].observe(&shapes[shape], value, &document);
        });
    }
    let asked = asked_to_copy(shapes);
    for (id, (shape, habit)) in shapes.nodes.iter_mut().zip(&habits).enumerate() {
        shape.source = shape.source.or_else(|| habit.judge_source(shape, asked[id]));
    }
    habits
}

/// For each shape, whether its description asks for a copy. A list's speaks for items that have none.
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
            parts.into_iter().for_each(|&part| *by_holders[part].get_or_insert(true) &= asked);
        }
    }
    let own_or_inherited = |(shape, inherited): (&Shape, Option<bool>)| {
        (if shape.description.is_some() { asks(shape) } else { inherited }) == Some(true)
    };
    shapes.nodes.iter().zip(by_holders).map(own_or_inherited).collect()
}

impl Habit {
    fn observe(&mut self, shape: &Shape, value: &Value, document: &Document) {
        self.may_be_blank |= value == "";
        if value.is_null() || value == "" {
            return self.empty += 1;
        }
        self.filled += 1;

        if !document.places(value).is_empty() {
            self.stated += 1;
            self.shown.insert(value.clone());
        }
        for option in shape.options().filter(|option| *option != value) {
            self.rivals += 1;
            self.rivals_stated += usize::from(!document.places(option).is_empty());
        }
        if let Some(text) = value.as_str() {
            self.likeness.observe(text, document);
            self.words += text.split_whitespace().count();
            // Codes such as EUR and DE are as often implied as printed.
            self.has_more_than_codes |= text.len() > 3 || text.contains(char::is_lowercase) || words(text).count() != 1;
        }
    }

    fn judge_source(&self, shape: &Shape, asked: bool) -> Option<Source> {
        let text = shape.text().filter(|text| !shape.free && !text.is_calendar())?;
        let telling = self.has_more_than_codes && (self.filled >= ENOUGH_EXAMPLES || self.words > self.filled);
        // One in five may differ from its text, as labels do where a scan was misread.
        let copies = 5 * self.likeness.quoted() >= 4 * self.filled;
        match () {
            _ if text.is_address() => None,
            _ if copies && (asked || telling) => Some(Source::Copied),
            _ if self.stated == 0 && self.filled > 0 && self.words >= WORDS_OF_PROSE * self.filled => {
                Some(Source::Inferred)
            }
            _ => None,
        }
    }

    pub fn has_examples(&self) -> bool {
        self.filled + self.empty > 0
    }

    /// What to add to the log-odds of a value against null. A model fills a field about as often
    /// as the examples before it did, whatever the document says, and this takes part of that back.
    pub fn eagerness(&self, support: Support) -> f32 {
        let own = match support {
            Support::Text if self.is_always_stated() && !self.in_piece => IN_THE_TEXT,
            Support::None if !self.has_examples() => UNSUPPORTED_AND_UNSHOWN,
            Support::None => UNSUPPORTED,
            _ => 0.0,
        };
        let log_odds = ((self.filled as f32 + 0.5) / (self.empty as f32 + 0.5)).ln();
        if self.optional { own - IMITATION * log_odds } else { 0.0 }
    }

    /// What it says for an enum's option that the document does or does not name it, as a log-likelihood ratio.
    pub fn weight_of_naming(&self, named: bool) -> f32 {
        // Before any example, a right option is named three times in five, and a wrong one once in ten.
        let if_right = (self.stated as f32 + 1.2) / (self.filled as f32 + 2.0);
        let if_wrong = (self.rivals_stated as f32 + 0.2) / (self.rivals as f32 + 2.0);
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
