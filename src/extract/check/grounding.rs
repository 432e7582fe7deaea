//! Keeps inventions out of a result: addresses that the document does not hold, dates with no
//! basis in it, copied fields that are no passage of it, and values lifted from the examples.

use super::sources;
use crate::evidence::{DateOrder, IndexedText, OrderProblem, addresses_in, day_of, has_basis};
use crate::extract::guide::field_stats::Fields;
use crate::extract::guide::weights::check::DISTINCTIVE_CHARACTERS;
use crate::json::{Path, excerpt};
use crate::schema::fault::{Fault, Kind, Rejection};
use crate::schema::shape::{ShapeId, Variant};
use crate::warning::{Warning, WarningKind};
use serde_json::Value;
use std::collections::{BTreeSet, HashMap};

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

fn remedy(fields: &Fields, path: &Path, shape: ShapeId) -> Remedy {
    match fields.stats[shape].optional {
        _ if path.row().as_ref() == Some(path) => Remedy::LeaveOut,
        true if fields.shapes[shape].is_nullable() => Remedy::Null,
        true => Remedy::LeaveOut,
        false => Remedy::None,
    }
}

pub fn lacking(path: Path) -> Fault {
    Fault::new(path, "is required, and was not found in the text")
}

/// The required facts that a reply has declined.
pub fn declined(value: &mut Value, fields: &Fields) -> Vec<Unfounded> {
    let is_declined = |shape: ShapeId, value: Option<&Value>| {
        value == Some(&Value::Null) && !fields.stats[shape].optional && fields.needs_evidence(shape)
    };
    let mut paths = Vec::from_iter(is_declined(fields.shapes.root, Some(value)).then(Path::default));
    fields.shapes.walk_mut(fields.shapes.root, value, &Path::default(), &mut |path, _, variant, value| {
        if let Variant::Record(record) = variant {
            let fields = record.fields.iter().filter(|field| is_declined(field.shape, value.get(&field.name)));
            paths.extend(fields.map(|field| path.key(&field.name)));
        }
    });
    paths.into_iter().map(|path| Unfounded { fault: lacking(path), remedy: Remedy::None }).collect()
}

pub fn inventions(value: &mut Value, fields: &Fields, document: &IndexedText) -> Vec<Unfounded> {
    let (mut found, mut flaws) = (Vec::new(), HashMap::new());
    fields.shapes.walk_mut(fields.shapes.root, value, &Path::default(), &mut |path, shape, variant, value| {
        if matches!(variant, Variant::Text(_) | Variant::Number { .. })
            && !fields.shapes[shape].is_inferred()
            && let Some(flaw) =
                flaws.entry((shape, value.clone())).or_insert_with(|| flaw(value, shape, fields, document))
        {
            found
                .push(Unfounded { fault: Fault::new(path.clone(), flaw.clone()), remedy: remedy(fields, path, shape) });
        }
    });
    found
}

/// Why a value counts as invented, if it does.
fn flaw(value: &Value, id: ShapeId, fields: &Fields, document: &IndexedText) -> Option<String> {
    let (shape, stats, text) = (&fields.shapes[id], &fields.stats[id], value.as_str().unwrap_or_default());
    if let Some(address) = addresses_in(text).find(|address| document.address_places(address).is_empty()) {
        return Some(format!("the text does not hold the address {}", excerpt(address)));
    }
    if value == "" || sources::is_stated(value, shape.text(), document) {
        return None;
    }
    let characters =
        value.as_str().map_or_else(|| value.to_string().trim_matches(['0', '.']).len(), |text| text.chars().count());
    let flaw = match day_of(text) {
        Some(day) if !shape.is_copied() => (!has_basis(day, document)).then_some("has no basis in the text")?,
        _ if shape.is_copied() || shape.text().is_some_and(|text| text.is_address()) => "is not in the text",
        _ if characters >= DISTINCTIVE_CHARACTERS && stats.shown.contains(value) && stats.is_always_stated() => {
            "is in an example, and not in the text"
        }
        _ => return None,
    };
    Some(format!("{} {flaw}", excerpt(value)))
}

/// Takes each value out, with a warning. If the schema needs it, its row goes with it, provided that nothing else in the
/// row has evidence. Otherwise the reply is rejected.
pub fn withdraw(
    unfounded: &[Unfounded],
    value: &mut Value,
    fields: &Fields,
    document: &IndexedText,
) -> Result<Vec<Warning>, Rejection> {
    if unfounded.is_empty() {
        return Ok(Vec::new());
    }
    let stated: BTreeSet<_> =
        sources::locate(value, &fields.shapes, document).0.into_iter().map(|(path, _)| path).collect();
    // What lies in a row sorts right after the row itself.
    let has_evidence = |row: &Path| stated.range(row..).next().is_some_and(|path| row.rebase(path, row).is_some());
    let (mut warnings, mut removals) = (Vec::new(), Vec::new());
    for Unfounded { fault, remedy } in unfounded {
        let (path, done) = match (remedy, fault.path.row()) {
            (Remedy::Null, _) => (fault.path.clone(), "it is null"),
            (Remedy::LeaveOut, _) => (fault.path.clone(), "it is left out"),
            (Remedy::None, Some(row)) if !has_evidence(&row) => (row, "its row is left out"),
            (Remedy::None, _) => return Err(rejection(unfounded)),
        };
        match value.pointer_mut(&path.pointer()) {
            Some(place) if *remedy == Remedy::Null => *place = Value::Null,
            _ => removals.push(path),
        }
        warnings.push(Warning::new(
            fault.path.clone(),
            WarningKind::Withdrawn,
            format!("{}, so {done}", fault.message),
        ));
    }
    // From the end, so that no removal moves a row that is still to go.
    removals.sort();
    removals.dedup();
    for path in removals.iter().rev() {
        path.remove_from(value);
    }
    Ok(warnings)
}

pub fn rejection(unfounded: &[Unfounded]) -> Rejection {
    Rejection { kind: Kind::Ungrounded, faults: unfounded.iter().map(|unfounded| unfounded.fault.clone()).collect() }
}

/// Spells each copied string as the document does.
pub fn quote_copies(value: &mut Value, fields: &Fields, document: &IndexedText) {
    let mut quotes = HashMap::new();
    fields.shapes.walk_mut(fields.shapes.root, value, &Path::default(), &mut |_, shape, variant, value| {
        let (Variant::Text(text), Value::String(copy)) = (variant, value) else { return };
        if !fields.shapes[shape].is_copied() || text.is_calendar() || text.is_address() {
            return;
        }
        // A last full stop is taken along if the examples do so, and the document has one.
        let stop = if fields.stats[shape].span_prior.keeps_full_stops() && !copy.ends_with('.') { "." } else { "" };
        if let Some(quoted) = quotes.entry(format!("{copy}{stop}")).or_insert_with_key(|copy| document.quote(copy)) {
            copy.clone_from(quoted);
        }
    });
}

/// Puts right each date that was read in the wrong order, and warns of those whose order nothing settles.
pub fn order_dates(
    value: &mut Value,
    fields: &Fields,
    document: &IndexedText,
    order: Option<DateOrder>,
) -> Vec<Warning> {
    let mut warnings = Vec::new();
    fields.shapes.walk_mut(fields.shapes.root, value, &Path::default(), &mut |path, shape, variant, value| {
        let (Variant::Text(_), Value::String(text), false) = (variant, value, fields.shapes[shape].is_inferred())
        else {
            return;
        };
        let Some(day) = day_of(text).filter(|day| text.starts_with(&day.to_string())) else { return };
        match document.dates().order_problem(day, order) {
            Some((OrderProblem::Misread(right), _)) => text.replace_range(..day.to_string().len(), &right.to_string()),
            Some((OrderProblem::Ambiguous(other), span)) => {
                let message = format!(
                    "{} is ambiguous, and may also mean {other}; setting the date order settles it",
                    excerpt(&document.text[span])
                );
                warnings.push(Warning::new(path.clone(), WarningKind::AmbiguousDate, message));
            }
            None => {}
        }
    });
    warnings
}
