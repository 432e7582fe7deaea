//! Keeps inventions out of a result: addresses that the document does not hold, dates with no
//! basis in it, copied fields that are no passage of it, and values lifted from the examples.

use super::form::Form;
use super::sources;
use crate::evidence::{DateOrder, Document, Doubt, addresses_in, day_of};
use crate::json::{Path, excerpt};
use crate::schema::shape::{ShapeId, Variant};
use crate::{Fault, Kind, Rejection};
use serde_json::Value;

/// A shorter value, such as 2 or EUR, is the same as an example's by chance.
const TELLING_CHARACTERS: usize = 4;

/// A value that may not stay, and what may become of it.
pub struct Unfounded {
    fault: Fault,
    remedy: Remedy,
}

#[derive(Clone, Copy, PartialEq)]
enum Remedy {
    Null,
    LeaveOut,
    None,
}

fn remedy(form: &Form, path: &Path, shape: ShapeId) -> Remedy {
    match form.habits[shape].optional {
        _ if path.row().as_ref() == Some(path) => Remedy::LeaveOut,
        true if form.shapes[shape].is_nullable() => Remedy::Null,
        true => Remedy::LeaveOut,
        false => Remedy::None,
    }
}

pub fn lacking(path: Path) -> Fault {
    Fault::new(path, "is required, and was not found in the text")
}

/// The required facts that a reply has declined.
pub fn declined(value: &mut Value, form: &Form) -> Vec<Unfounded> {
    let is_declined = |shape: ShapeId, value: Option<&Value>| {
        value == Some(&Value::Null) && !form.habits[shape].optional && form.may_decline(shape)
    };
    let mut paths = Vec::from_iter(is_declined(form.shapes.root, Some(value)).then(Path::default));
    form.shapes.walk_mut(form.shapes.root, value, &Path::default(), &mut |path, _, variant, value| {
        if let Variant::Record(record) = variant {
            let fields = record.fields.iter().filter(|field| is_declined(field.shape, value.get(&field.name)));
            paths.extend(fields.map(|field| path.key(&field.name)));
        }
    });
    paths.into_iter().map(|path| Unfounded { fault: lacking(path), remedy: Remedy::None }).collect()
}

pub fn inventions(value: &mut Value, form: &Form, document: &Document) -> Vec<Unfounded> {
    let mut found = Vec::new();
    form.shapes.walk_mut(form.shapes.root, value, &Path::default(), &mut |path, shape, variant, value| {
        let is_read = matches!(variant, Variant::Text(_) | Variant::Number { .. }) && !form.shapes[shape].is_inferred();
        if let Some(flaw) = is_read.then(|| flaw(value, shape, form, document)).flatten() {
            found.push(Unfounded { fault: Fault::new(path.clone(), flaw), remedy: remedy(form, path, shape) });
        }
    });
    found
}

fn flaw(value: &Value, id: ShapeId, form: &Form, document: &Document) -> Option<String> {
    let (shape, habit, text) = (&form.shapes[id], &form.habits[id], value.as_str().unwrap_or_default());
    if let Some(address) = addresses_in(text).find(|address| document.address_places(address).is_empty()) {
        return Some(format!("the text does not hold the address {}", excerpt(address)));
    }
    if value == "" || !sources::places(value, shape.text(), document).is_empty() {
        return None;
    }
    let characters =
        value.as_str().map_or_else(|| value.to_string().trim_matches(['0', '.']).len(), |text| text.chars().count());
    let flaw = match day_of(text) {
        Some(day) if !shape.is_copied() => {
            (!document.dates().may_follow(day, document)).then_some("has no basis in the text")?
        }
        _ if shape.is_copied() || shape.text().is_some_and(|text| text.is_address()) => "is not in the text",
        _ if characters >= TELLING_CHARACTERS && habit.shown.contains(value) && habit.is_always_stated() => {
            "is in an example, and not in the text"
        }
        _ => return None,
    };
    Some(format!("{} {flaw}", excerpt(value)))
}

/// Takes values out where the schema lets it, or with their rows where nothing else in those has evidence. Returns a note on each.
pub fn withdraw(
    unfounded: &[Unfounded],
    value: &mut Value,
    form: &Form,
    document: &Document,
) -> Result<Vec<Fault>, Rejection> {
    if unfounded.is_empty() {
        return Ok(Vec::new());
    }
    let (evidence, _) = sources::locate(value, form, document);
    let stands = |row: &Path| evidence.iter().any(|(path, _)| row.rebase(path, row).is_some());
    let (mut notes, mut removals) = (Vec::new(), Vec::new());
    for Unfounded { fault, remedy } in unfounded {
        let (path, done) = match (remedy, fault.path.row()) {
            (Remedy::Null, _) => (fault.path.clone(), "it is null"),
            (Remedy::LeaveOut, _) => (fault.path.clone(), "it is left out"),
            (Remedy::None, Some(row)) if !stands(&row) => (row, "its row is left out"),
            (Remedy::None, _) => return Err(rejection(unfounded)),
        };
        match value.pointer_mut(&path.pointer()).filter(|_| *remedy == Remedy::Null) {
            Some(place) => *place = Value::Null,
            None => removals.push(path),
        }
        notes.push(Fault::new(fault.path.clone(), format!("{}, so {done}", fault.message)));
    }
    // From the end, so that no removal moves a row that is still to go.
    removals.sort();
    removals.dedup();
    removals.iter().rev().for_each(|path| path.remove_from(value));
    Ok(notes)
}

pub fn rejection(unfounded: &[Unfounded]) -> Rejection {
    Rejection { kind: Kind::Ungrounded, faults: unfounded.iter().map(|unfounded| unfounded.fault.clone()).collect() }
}

/// Spells each copied string as the document does.
pub fn quote_copies(value: &mut Value, form: &Form, document: &Document) {
    form.shapes.walk_mut(form.shapes.root, value, &Path::default(), &mut |_, shape, variant, value| {
        if let (Variant::Text(text), Value::String(copy), true) = (variant, value, form.shapes[shape].is_copied())
            && !text.is_calendar()
            && !text.is_address()
            && let Some(quoted) = document.quote(&format!(
                "{copy}{}",
                if form.habits[shape].likeness.keeps_full_stops() && !copy.ends_with('.') { "." } else { "" }
            ))
        {
            *copy = quoted;
        }
    });
}

/// Puts right each date that was read in the wrong order, and notes those whose order nothing settles.
pub fn order_dates(value: &mut Value, form: &Form, document: &Document, order: Option<DateOrder>) -> Vec<Fault> {
    let mut notes = Vec::new();
    form.shapes.walk_mut(form.shapes.root, value, &Path::default(), &mut |path, shape, variant, value| {
        let (Variant::Text(_), Value::String(text), false) = (variant, value, form.shapes[shape].is_inferred()) else {
            return;
        };
        let Some(day) = day_of(text).filter(|day| text.starts_with(&day.to_string())) else { return };
        match document.dates().doubt(day, order) {
            Some((Doubt::Misread(right), _)) => text.replace_range(..day.to_string().len(), &right.to_string()),
            Some((Doubt::Ambiguous(other), span)) => {
                let message = format!(
                    "{} is ambiguous, and may also mean {other}; --date-order settles it",
                    excerpt(&document.text[span])
                );
                notes.push(Fault::new(path.clone(), message));
            }
            None => {}
        }
    });
    notes
}
