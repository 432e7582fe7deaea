//! Holds a valid value against its document: where each part is stated, and whether a bound or a
//! repair has bent it.

use super::document::{Document, Span};
use crate::json::{Path, excerpt};
use crate::schema::shape::{Shapes, TextShape, Variant};
use crate::{Fault, Kind, Rejection};
use jsonschema::json::cmp::equal;
use serde_json::Value;
use std::collections::HashMap;

#[derive(Default)]
pub struct Checked {
    pub evidence: Vec<(Path, Span)>,
    pub notes: Vec<Fault>,
}

/// In a list whose items must be unique, drops an item that the model merely said again. A row
/// whose figures the document does state that often is real, and stays for the validator to refuse.
pub fn drop_stutters(value: &mut Value, shapes: &Shapes, document: &Document) -> Vec<Fault> {
    let mut notes = Vec::new();
    shapes.walk_mut(shapes.root, value, &Path::default(), &mut |path, _, variant, value| {
        let (Variant::List(list), Value::Array(items)) = (variant, value) else { return };
        let mut counts = HashMap::new();
        items.retain(|item| {
            let count = *counts.entry(item.clone()).and_modify(|count| *count += 1).or_insert(1);
            let stutter = list.unique && count > 1 && times_figures_are_stated(item, document) < count;
            if stutter && count == 2 {
                notes.push(Fault::new(
                    path.clone(),
                    format!("{} was listed more than once, and is kept once", excerpt(item)),
                ));
            }
            !stutter
        });
    });
    notes
}

/// Zero for a row with no figures.
fn times_figures_are_stated(row: &Value, document: &Document) -> usize {
    let figures = Path::leaves(row).into_iter().filter(|(_, leaf)| leaf.is_number());
    // The rarest that is stated at all, since a quantity of 1 is often only implied.
    figures.map(|(_, figure)| document.places(figure).len()).filter(|&times| times > 0).min().unwrap_or(0)
}

/// `earlier` holds what the rejected attempts said.
pub fn check(value: &mut Value, earlier: &[Value], shapes: &Shapes, document: &Document) -> Result<Checked, Rejection> {
    let mut check = Check { document, checked: Checked::default(), faults: Vec::new(), uses: HashMap::new() };
    shapes.walk_mut(shapes.root, value, &Path::default(), &mut |path, shape, variant, value| {
        let pointer = path.pointer();
        let before: Vec<_> = earlier.iter().filter_map(|earlier| earlier.pointer(&pointer)).collect();
        match (variant, &*value) {
            _ if shape.inferred => {}
            (Variant::Text(text), _) => check.scalar(path, value, &before, Some(text)),
            (Variant::Number { .. }, _) => check.scalar(path, value, &before, None),
            (Variant::List(list), Value::Array(rows)) => {
                before.iter().for_each(|before| check.rows(path, rows, before, list.max_items))
            }
            _ => {}
        }
    });
    check.faults.dedup();
    Rejection::unless_empty(Kind::Ungrounded, check.faults)?;
    if let Some(first) = earlier.first() {
        list_changes(&Path::default(), Some(first), Some(value), &mut check.checked.notes);
    }
    Ok(check.checked)
}

struct Check<'a> {
    document: &'a Document,
    checked: Checked,
    faults: Vec<Fault>,
    /// How often each scalar has been given a place, so that identical rows get one each.
    uses: HashMap<Value, usize>,
}

impl Check<'_> {
    fn scalar(&mut self, path: &Path, value: &Value, before: &[&Value], shape: Option<&TextShape>) {
        let document = self.document;
        let mut places = document.places(value);
        let bounded =
            shape.filter(|shape| !shape.is_calendar() && (shape.pattern.is_some() || shape.max_length.is_some()));
        if let (Some(_), Some(text)) = (bounded, value.as_str()) {
            // A short or wordlike value, such as a country code, turns up inside words by chance.
            let fragments = if text.len() > 2 && text.contains(|character: char| character.is_ascii_digit()) {
                document.fragments(text)
            } else {
                Vec::new()
            };
            if !fragments.is_empty() && fragments.iter().all(|span| document.is_inside_code(span)) {
                return self.faults.push(Fault::new(
                    path.clone(),
                    format!("{} is only a part of what the text says", excerpt(value)),
                ));
            }
        }
        let stated = |old: &Value| {
            !document.places(old).is_empty()
                || old.as_str().is_some_and(|old| old.len() > 3 && !document.fragments(old).is_empty())
        };
        let too_long = |old: &str| {
            bounded.and_then(|shape| shape.max_length).is_some_and(|most| old.chars().count() as u64 > most)
        };
        let clipped = |old: &Value| {
            old.as_str().zip(value.as_str()).is_some_and(|(old, new)| too_long(old) && old.starts_with(new))
        };
        if let Some(old) =
            before.iter().find(|old| (clipped(old) || (places.is_empty() && !respelt(old, value))) && stated(old))
        {
            return self.faults.push(Fault::new(
                path.clone(),
                format!("the text says {}, and a repair may not turn that into {}", excerpt(old), excerpt(value)),
            ));
        }

        let exact = |span: &Span| value.as_str().is_none_or(|text| document.text[span.clone()] == *text);
        if places.iter().any(exact) {
            places.retain(exact);
        }
        let uses = self.uses.entry(value.clone()).or_default();
        match places.get(*uses).or(places.first()) {
            Some(span) => self.checked.evidence.push((path.clone(), span.clone())),
            None if value == "" => {}
            None => self
                .checked
                .notes
                .push(Fault::new(path.clone(), format!("{} has no evidence in the text", excerpt(value)))),
        }
        *uses += 1;
    }

    /// Refuses a list that a repair shortened by a row that the document states.
    fn rows(&mut self, path: &Path, rows: &[Value], before: &Value, max_items: Option<u64>) {
        let Some(before) = before.as_array().filter(|before| before.len() > rows.len()) else { return };
        let overflowed = max_items.is_some_and(|most| before.len() as u64 > most);
        let times_stated = |row: &Value| match times_figures_are_stated(row, self.document) {
            0 if overflowed => {
                usize::from(Path::leaves(row).iter().any(|(_, leaf)| !self.document.places(leaf).is_empty()))
            }
            times => times,
        };
        let count = |rows: &[Value], row| rows.iter().filter(|other| equal(other, row)).count();
        let stated_before: Vec<_> =
            before.iter().enumerate().filter(|&(at, row)| count(&before[..at], row) < times_stated(row)).collect();
        let stated_now = rows.iter().filter(|row| times_stated(row) > 0).count();
        let dropped = stated_before.iter().find(|&&(at, row)| count(rows, row) <= count(&before[..at], row));
        if let (true, Some((_, row))) = (stated_now < stated_before.len(), dropped) {
            self.faults.push(Fault::new(
                path.clone(),
                format!("the text states {}, and a repair may not drop it", excerpt(row)),
            ));
        }
    }
}

/// Whether two values differ only in type, case or punctuation, as "555 0100" and "555-0100" do.
fn respelt(old: &Value, new: &Value) -> bool {
    let core = |text: &str| {
        text.chars().filter(|character| character.is_alphanumeric()).flat_map(char::to_lowercase).collect::<String>()
    };
    equal(old, new) || old.as_str().zip(new.as_str()).is_some_and(|(old, new)| core(old) == core(new))
}

fn list_changes(path: &Path, old: Option<&Value>, new: Option<&Value>, notes: &mut Vec<Fault>) {
    let mut note = |change: String| notes.push(Fault::new(path.clone(), format!("a repair {change}")));
    match (old, new) {
        (Some(Value::Object(old)), Some(Value::Object(new))) => {
            for key in old.keys().chain(new.keys().filter(|key| !old.contains_key(*key))) {
                list_changes(&path.key(key), old.get(key), new.get(key), notes);
            }
        }
        (Some(Value::Array(old)), Some(Value::Array(new))) if old.len() == new.len() => {
            old.iter()
                .zip(new)
                .enumerate()
                .for_each(|(at, (old, new))| list_changes(&path.index(at), Some(old), Some(new), notes));
        }
        (Some(Value::Array(old)), Some(Value::Array(new))) => {
            let mut added: Vec<_> = new.iter().collect();
            for row in old {
                match added.iter().position(|other| equal(other, row)) {
                    Some(kept) => drop(added.remove(kept)),
                    None => note(format!("removed {}", excerpt(row))),
                }
            }
            added.into_iter().for_each(|row| note(format!("added {}", excerpt(row))));
        }
        (Some(old), Some(new)) if !equal(old, new) => note(format!("changed {} to {}", excerpt(old), excerpt(new))),
        (Some(old), None) => note(format!("removed {}", excerpt(old))),
        (None, Some(new)) => note(format!("added {}", excerpt(new))),
        _ => {}
    }
}
