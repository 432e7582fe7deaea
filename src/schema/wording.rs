//! The validator's errors, in words that tell a person or a model what to change.

use crate::json::{Path, budget, excerpt, type_of};
use crate::schema::fault::{Fault, Kind, Rejection};
use jsonschema::ValidationError;
use jsonschema::error::{TypeKind, ValidationErrorKind as Cause};
use serde_json::Value;

/// A message may quote much of the schema, such as a long enum, and is copied on its way out.
const MESSAGE_STEPS_PER_BYTE: usize = 4;

#[derive(Default)]
struct Faults {
    schema: Vec<Fault>,
    rules: Vec<Fault>,
}

/// Rules are reported only once the schema holds, since they assume it.
pub fn reject<'a>(errors: impl Iterator<Item = ValidationError<'a>>) -> Rejection {
    let mut faults = Faults::default();
    errors.for_each(|error| faults.add(&error));
    faults.schema.dedup();
    if faults.schema.is_empty() {
        Rejection { kind: Kind::Rule, faults: faults.rules }
    } else {
        Rejection { kind: Kind::Schema, faults: faults.schema }
    }
}

impl Faults {
    fn add(&mut self, error: &ValidationError) {
        let path = Path::from_pointer(error.instance_path().as_str());
        match error.kind() {
            Cause::Custom { message, .. } => self.rules.push(Fault::new(path, message)),
            Cause::Required { property } => {
                let name = property.as_str().unwrap_or_default();
                self.schema.push(Fault::new(path.key(name), "required field is missing"));
            }
            Cause::AdditionalProperties { unexpected } | Cause::UnevaluatedProperties { unexpected } => {
                self.schema.extend(unexpected.iter().map(|key| Fault::new(path.key(key), "field is not allowed")));
            }
            Cause::AnyOf { context } | Cause::OneOfNotValid { context } => self.add_union(error, context, path),
            _ => {
                let message = describe(error);
                budget::spend(MESSAGE_STEPS_PER_BYTE * message.len());
                self.schema.push(Fault::new(path, message));
            }
        }
    }

    /// Reports the branch that was meant, rather than the failure of every branch.
    fn add_union(&mut self, union: &ValidationError, branches: &[Vec<ValidationError>], path: Path) {
        let here = union.instance_path().as_str();
        let wrong_type = |error: &&ValidationError| {
            matches!(error.kind(), Cause::Type { .. }) && error.instance_path().as_str() == here
        };
        let open: Vec<_> = branches.iter().filter(|branch| !branch.iter().any(|error| wrong_type(&error))).collect();
        let tagged: Vec<_> =
            open.iter().filter(|branch| !branch.iter().any(|error| wrong_tag(error, here).is_some())).collect();
        if let Some(closest) = tagged.iter().min_by_key(|branch| branch.len()) {
            return closest.iter().for_each(|error| self.add(error));
        }
        let tags: Vec<_> = open
            .iter()
            .filter_map(|branch| branch.iter().find_map(|error| Some((error, wrong_tag(error, here)?))))
            .collect();
        self.schema.push(match tags.first() {
            Some((first, _)) => {
                let rivals = tags.iter().filter(|(error, _)| error.instance_path() == first.instance_path());
                Fault::new(
                    Path::from_pointer(first.instance_path().as_str()),
                    not_one_of(first.instance(), rivals.map(|(_, tag)| *tag)),
                )
            }
            None => Fault::new(path, mistyped(union.instance(), branches.iter().flatten().filter(wrong_type))),
        });
    }
}

/// The constant that a branch wants at the union's place or in one of its members.
fn wrong_tag<'a>(error: &'a ValidationError, union: &str) -> Option<&'a Value> {
    error.instance_path().as_str().strip_prefix(union).filter(|rest| rest.matches('/').count() <= 1)?;
    match error.kind() {
        Cause::Constant { expected_value } => Some(expected_value),
        Cause::Enum { options } => options.as_array().filter(|options| options.len() == 1).map(|options| &options[0]),
        _ => None,
    }
}

fn not_one_of<'a>(value: &Value, options: impl Iterator<Item = &'a Value>) -> String {
    let options: Vec<_> =
        options.map(|option| option.as_str().map_or_else(|| excerpt(option), str::to_owned)).collect();
    format!("{} is not one of [{}]", excerpt(value), options.join(", "))
}

fn mistyped<'a, 'b: 'a>(value: &Value, errors: impl Iterator<Item = &'a ValidationError<'b>>) -> String {
    let mut expected = Vec::new();
    for error in errors {
        match error.kind() {
            Cause::Type { kind: TypeKind::Single(kind) } => expected.push(kind.to_string()),
            Cause::Type { kind: TypeKind::Multiple(kinds) } => {
                expected.extend(kinds.iter().map(|kind| kind.to_string()))
            }
            _ => {}
        }
    }
    expected.sort_by_key(|kind| (kind == "null", kind.clone()));
    expected.dedup();
    format!("expected {}, got {}", expected.join(" or "), type_of(value))
}

fn describe(error: &ValidationError) -> String {
    let value = error.instance().as_ref();
    let size = match value {
        Value::String(text) => text.chars().count(),
        Value::Array(items) => items.len(),
        Value::Object(members) => members.len(),
        _ => 0,
    };
    let sized = |unit: &str, bound: &str, limit: &u64| format!("has {size} {unit}, but the {bound} is {limit}");
    let shown = || excerpt(value);
    match error.kind() {
        Cause::Type { .. } => mistyped(value, [error].into_iter()),
        Cause::Enum { options } => not_one_of(value, options.as_array().into_iter().flatten()),
        Cause::Constant { expected_value } => format!("expected {}, got {}", excerpt(&**expected_value), shown()),
        Cause::Maximum { limit } => format!("{} is above the maximum of {limit}", shown()),
        Cause::Minimum { limit } => format!("{} is below the minimum of {limit}", shown()),
        Cause::ExclusiveMaximum { limit } => format!("{} is not below {limit}", shown()),
        Cause::ExclusiveMinimum { limit } => format!("{} is not above {limit}", shown()),
        Cause::MaxLength { limit } => sized("characters", "maximum", limit),
        Cause::MinLength { limit } => sized("characters", "minimum", limit),
        Cause::MaxItems { limit } => sized("items", "maximum", limit),
        Cause::MinItems { limit } => sized("items", "minimum", limit),
        Cause::MaxProperties { limit } => sized("fields", "maximum", limit),
        Cause::MinProperties { limit } => sized("fields", "minimum", limit),
        Cause::Format { format } => format!("{} is not a valid {format}", shown()),
        Cause::Pattern { pattern } => format!("{} does not match the pattern {pattern}", shown()),
        Cause::UniqueItems => {
            let mut seen = std::collections::HashSet::new();
            let repeated = value.as_array().into_iter().flatten().find(|item| !seen.insert(*item));
            format!("{} appears more than once", repeated.map_or("an item".into(), excerpt))
        }
        Cause::FalseSchema => "no value is allowed here".into(),
        Cause::OneOfMultipleValid { .. } => "fits more than one of the alternatives, and must fit exactly one".into(),
        _ => error.masked_with(shown()).to_string(),
    }
}
