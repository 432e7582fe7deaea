//! The repair guard: refuses a value that became valid only by departing from its document.
//!
//! A model that is told "245 is above the maximum of 100" readily answers 100, or drops the row.

use crate::evidence::codes::{is_inside_code, is_numbered_code};
use crate::evidence::normalise::letters_and_digits;
use crate::evidence::{IndexedText, day_of, overlap};
use crate::json::{Path, excerpt};
use crate::schema::fault::{Fault, Kind, Rejection};
use crate::schema::shape::{Shapes, TextShape, Variant};
use crate::warning::{Warning, WarningKind};
use indexmap::{IndexMap, IndexSet};
use jsonschema::json::cmp::equal;
use serde_json::{Map, Value};
use std::collections::HashMap;

/// In a list whose items must be unique, drops an item that the model merely said again. A row
/// whose figures the document does state that often is real, and stays for the validator to refuse.
pub fn drop_stutters(value: &mut Value, shapes: &Shapes, document: &IndexedText) -> Vec<Warning> {
    let mut warnings = Vec::new();
    shapes.walk_mut(shapes.root, value, &Path::default(), &mut |path, _, variant, value| {
        let (Variant::List(list), Value::Array(items)) = (variant, value) else { return };
        let mut counts = HashMap::new();
        items.retain(|item| {
            let count = *counts.entry(item.clone()).and_modify(|count| *count += 1).or_insert(1);
            let stutter = list.unique && count > 1 && times_figures_are_stated(item, document) < count;
            if stutter && count == 2 {
                warnings.push(Warning::new(
                    path.clone(),
                    WarningKind::Repeated,
                    format!("{} was listed more than once, and is kept once", excerpt(item)),
                ));
            }
            !stutter
        });
    });
    warnings
}

/// How often the document states a row, judged by its figures. Zero if it has none.
fn times_figures_are_stated(row: &Value, document: &IndexedText) -> usize {
    let figures = Path::leaves(row).into_iter().filter(|(_, leaf)| leaf.is_number());
    // The rarest that is stated at all, since a quantity of 1 is often only implied.
    figures.map(|(_, figure)| document.places(figure).len()).filter(|&times| times > 0).min().unwrap_or(0)
}

/// `earlier` holds what the rejected attempts said. Returns warnings of repeated rows, and of what a repair changed.
pub fn check(
    value: &mut Value,
    earlier: &[Value],
    shapes: &Shapes,
    document: &IndexedText,
) -> Result<Vec<Warning>, Rejection> {
    let mut guard = Guard { document, warnings: Vec::new(), faults: Vec::new() };
    let aligned: Vec<_> = earlier.iter().map(|old| align(old, value)).collect();
    shapes.walk_mut(shapes.root, value, &Path::default(), &mut |path, shape, variant, value| {
        let pointer = path.pointer();
        let before: Vec<_> = aligned.iter().filter_map(|earlier| earlier.pointer(&pointer)).collect();
        match (variant, &*value) {
            _ if shapes[shape].is_inferred() => {}
            (Variant::Text(text), _) => guard.scalar(path, value, &before, Some(text)),
            (Variant::Number { bounds, .. }, _) => {
                match before.iter().find(|old| fitted_to(bounds, old, value) && guard.states(old)) {
                    Some(old) => guard.refuse_swap(path, old, value),
                    None => guard.scalar(path, value, &before, None),
                }
            }
            (Variant::Record(record), _) => {
                let emptied = record
                    .fields
                    .iter()
                    .filter(|field| value[&field.name].is_null() && !shapes[field.shape].is_inferred());
                for field in emptied {
                    for before in &before {
                        guard.emptied(&path.key(&field.name), &before[&field.name]);
                    }
                }
            }
            (Variant::List(list), Value::Array(rows)) => {
                guard.warn_of_extra_copies(path, rows);
                for before in &before {
                    guard.rows(path, rows, before, list.max_items);
                }
            }
            _ => {}
        }
    });
    guard.faults.dedup();
    Rejection::unless_empty(Kind::Ungrounded, guard.faults)?;
    if let Some(first) = earlier.first() {
        list_changes(&Path::default(), Some(first), Some(value), &mut guard.warnings);
    }
    Ok(guard.warnings)
}

struct Guard<'a> {
    document: &'a IndexedText,
    warnings: Vec<Warning>,
    faults: Vec<Fault>,
}

impl Guard<'_> {
    /// Whether the document states what an earlier attempt said. The early stop may have cut that inside a word.
    fn states(&self, old: &Value) -> bool {
        self.document.states(old)
            || old.as_str().is_some_and(|old| old.len() > 3 && !self.document.fragments(old).is_empty())
    }

    fn refuse_swap(&mut self, path: &Path, old: &Value, new: &Value) {
        self.faults.push(Fault::new(
            path.clone(),
            format!("the text says {}, and a repair may not turn that into {}", excerpt(old), excerpt(new)),
        ));
    }

    /// Refuses to let stated figures vanish into a null.
    fn emptied(&mut self, path: &Path, old: &Value) {
        match old {
            Value::Number(_) if self.states(old) => self.refuse_swap(path, old, &Value::Null),
            Value::Object(members) => members.iter().for_each(|(key, member)| self.emptied(&path.key(key), member)),
            _ => self.rows(path, &[], old, None),
        }
    }

    fn scalar(&mut self, path: &Path, value: &Value, before: &[&Value], shape: Option<&TextShape>) {
        let document = self.document;
        let bounded =
            shape.filter(|shape| !shape.is_calendar() && (shape.pattern.is_some() || shape.max_length.is_some()));
        if bounded.zip(value.as_str()).is_some_and(|(shape, text)| self.clips_a_code(text, shape, before)) {
            return self
                .faults
                .push(Fault::new(path.clone(), format!("{} is only a part of what the text says", excerpt(value))));
        }
        let too_long = |old: &str| {
            bounded.and_then(|shape| shape.max_length).is_some_and(|most| old.chars().count() as u64 > most)
        };
        // The early stop cut the old string, so the new one may run on past its end.
        let shares_a_place = |old: &str| {
            let (was, is) = (document.fragments(old), document.places(value));
            !is.is_empty() && is.iter().all(|new| was.iter().any(|old| overlap(old, new)))
        };
        let clipped = |old: &Value| {
            bounded.is_some()
                && old.as_str().zip(value.as_str()).is_some_and(|(old, new)| {
                    (too_long(old) && (old.contains(new) || shares_a_place(old))) || drops_a_group_of_digits(old, new)
                })
        };
        let swapped = |old: &Value| clipped(old) || (!document.states(value) && !respelt(old, value));
        if let Some(old) = before.iter().find(|old| swapped(old) && self.states(old)) {
            self.refuse_swap(path, old, value);
        }
    }

    /// Whether a string fits its pattern or its length only by being a piece of a longer code.
    fn clips_a_code(&self, text: &str, shape: &TextShape, before: &[&Value]) -> bool {
        let at_a_bound = shape.pattern.is_some() || shape.max_length == Some(text.chars().count() as u64);
        let looks_like_code = is_numbered_code(text) && day_of(text).is_none();
        let cut_from_earlier =
            before.iter().filter_map(|old| old.as_str()).any(|old| old != text && old.contains(text));
        let fragments = if at_a_bound && (looks_like_code || cut_from_earlier) {
            self.document.fragments(text)
        } else {
            Vec::new()
        };
        !fragments.is_empty() && fragments.iter().all(|span| is_inside_code(&self.document.text, span))
    }

    /// Warns of a row that is listed more often than it is stated. Every copy has a source, so nothing else would.
    fn warn_of_extra_copies(&mut self, path: &Path, rows: &[Value]) {
        let mut copies = IndexMap::<_, usize>::new();
        for row in rows {
            *copies.entry(row).or_default() += 1;
        }
        for (row, count) in copies.into_iter().filter(|&(_, count)| count > 1) {
            if (1..count).contains(&times_figures_are_stated(row, self.document)) {
                let message = format!("{} is listed {count} times, more often than the text states it", excerpt(row));
                self.warnings.push(Warning::new(path.clone(), WarningKind::Repeated, message));
            }
        }
    }

    /// Refuses a list that a repair shortened by a row that the document states.
    fn rows(&mut self, path: &Path, rows: &[Value], before: &Value, max_items: Option<u64>) {
        let Some(before) = before.as_array().filter(|before| before.len() > rows.len()) else { return };
        let overflowed = max_items.is_some_and(|most| before.len() as u64 > most);
        let times_stated = |row: &Value| match times_figures_are_stated(row, self.document) {
            0 if overflowed => usize::from(Path::leaves(row).iter().any(|(_, leaf)| self.document.states(leaf))),
            times => times,
        };
        // Rows such as 1 and 1.0 are equal. Each distinct row is compared once, as a list may repeat it very often.
        let distinct: IndexSet<_> = before.iter().chain(rows).collect();
        let first_equal = |row: &Value| distinct.iter().position(|other| equal(other, row)).unwrap_or_default();
        let kinds: HashMap<_, _> = distinct.iter().map(|&row| (row, first_equal(row))).collect();
        let (mut copies_before, mut copies_now) = (vec![0; distinct.len()], vec![0; distinct.len()]);
        for row in rows {
            copies_now[kinds[row]] += 1;
        }
        let (mut stated_before, mut dropped) = (0, None);
        for row in before {
            copies_before[kinds[row]] += 1;
            let copy = copies_before[kinds[row]];
            if copy <= times_stated(row) {
                stated_before += 1;
                dropped = dropped.or((copies_now[kinds[row]] < copy).then_some(row));
            }
        }
        if let Some(row) = dropped
            && rows.iter().filter(|row| times_stated(row) > 0).count() < stated_before
        {
            self.faults.push(Fault::new(
                path.clone(),
                format!("the text states {}, and a repair may not drop it", excerpt(row)),
            ));
        }
    }
}

/// Whether a number became one of its bounds, or lost or gained digits at its end, as a mask would have made it.
fn fitted_to(bounds: &Map<String, Value>, old: &Value, new: &Value) -> bool {
    let (old_digits, new_digits) = (old.to_string(), new.to_string());
    let same_start = old_digits.starts_with(&new_digits) || new_digits.starts_with(&old_digits);
    old.is_number() && !equal(old, new) && bounds.values().any(|bound| same_start || equal(bound, new))
}

/// Whether the new string is the old one less a group of digits, as "1234 5678" is of "1234 5678 9012".
fn drops_a_group_of_digits(old: &str, new: &str) -> bool {
    let meet = |left: &str, right: &str| {
        left.trim_end().ends_with(char::is_numeric) && right.trim_start().starts_with(char::is_numeric)
    };
    old.split_once(new).is_some_and(|(before, after)| meet(before, new) || meet(new, after))
}

/// Whether two strings differ only in case, punctuation, or a prefix that a format asks for, as
/// "555 0100" and "+1-555-0100" do. A bare symbol, such as "$", may be spelt out.
fn respelt(old: &Value, new: &Value) -> bool {
    let [Some(old), Some(new)] = [old, new].map(|value| value.as_str().map(letters_and_digits)) else {
        return equal(old, new);
    };
    let is_formal =
        |prefix: &str| matches!(prefix, "http" | "https") || prefix.bytes().all(|byte| byte.is_ascii_digit());
    old.is_empty() || new.strip_suffix(&old).is_some_and(is_formal)
}

/// An earlier value with its rows moved to where they are now, so that inserting one row is not taken for changing all after it.
fn align(old: &Value, new: &Value) -> Value {
    match (old, new) {
        (Value::Object(old), _) => old.iter().map(|(key, member)| (key, align(member, &new[key]))).collect(),
        (Value::Array(old), Value::Array(new)) => {
            let mut changed: Vec<_> = old.iter().collect();
            let kept: Vec<_> = new
                .iter()
                .map(|row| changed.iter().position(|old| equal(old, row)).map(|at| changed.remove(at)))
                .collect();
            let mut changed = changed.into_iter();
            let rows = kept
                .into_iter()
                .zip(new)
                .map(|(kept, row)| kept.or_else(|| changed.next()).map_or(Value::Null, |old| align(old, row)));
            rows.collect::<Vec<_>>().into_iter().chain(changed.cloned()).collect()
        }
        _ => old.clone(),
    }
}

fn list_changes(path: &Path, old: Option<&Value>, new: Option<&Value>, warnings: &mut Vec<Warning>) {
    let mut warn =
        |change: String| warnings.push(Warning::new(path.clone(), WarningKind::Repaired, format!("a repair {change}")));
    match (old, new) {
        (Some(Value::Object(old)), Some(Value::Object(new))) => {
            for key in old.keys().chain(new.keys().filter(|key| !old.contains_key(*key))) {
                list_changes(&path.key(key), old.get(key), new.get(key), warnings);
            }
        }
        (Some(Value::Array(old)), Some(Value::Array(new))) if old.len() == new.len() => {
            for (at, (old, new)) in old.iter().zip(new).enumerate() {
                list_changes(&path.index(at), Some(old), Some(new), warnings);
            }
        }
        (Some(Value::Array(old)), Some(Value::Array(new))) => {
            let mut added: Vec<_> = new.iter().collect();
            for row in old {
                match added.iter().position(|other| equal(other, row)) {
                    Some(kept) => drop(added.remove(kept)),
                    None => warn(format!("removed {}", excerpt(row))),
                }
            }
            for row in added {
                warn(format!("added {}", excerpt(row)));
            }
        }
        (Some(old), Some(new)) if !equal(old, new) => warn(format!("changed {} to {}", excerpt(old), excerpt(new))),
        (Some(old), None) => warn(format!("removed {}", excerpt(old))),
        (None, Some(new)) => warn(format!("added {}", excerpt(new))),
        _ => {}
    }
}
