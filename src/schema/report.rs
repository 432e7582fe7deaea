//! What `formwork schema check` says: who enforces each keyword, and what makes models fail.

use super::keywords::NUMBER_BOUNDS;
use super::shape::{Field, MAX_MASKED_ITEMS, ShapeId, Shapes, Variant};
use super::{Schema, SchemaError, rules};
use crate::json::Path;
use serde::Serialize;
use serde_json::Value;
use std::collections::HashSet;

const COMFORTABLE_DEPTH: usize = 3;
const COMFORTABLE_FIELDS: usize = 40;
const CATEGORY_WORDS: [&str; 11] =
    ["category", "currency", "gender", "kind", "level", "priority", "sentiment", "severity", "status", "type", "unit"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Enforcer {
    /// The model cannot break it. The validator checks it all the same.
    Mask,
    /// The mask admits more, and the validator rejects it.
    Validator,
    /// It asks nothing of a value.
    Nobody,
}

#[derive(Clone, Debug, Serialize)]
pub struct KeywordUse {
    /// A JSON Pointer into the schema.
    pub at: String,
    pub keyword: String,
    pub enforced_by: Enforcer,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub note: &'static str,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    pub keywords: Vec<KeywordUse>,
    pub advice: Vec<String>,
}

impl Schema {
    /// Fails if it can tell that no value satisfies the schema.
    pub fn report(&self) -> Result<Report, SchemaError> {
        let shapes = self.shapes()?;
        if self.compiled.size.is_small() && self.compiled.sources.is_contradictory() {
            return Err(SchemaError::Unsatisfiable("its keywords contradict each other".into()));
        }
        let mut report = Report::default();
        self.list_keywords(self.source(), &Path::default(), Scope::default(), &mut report.keywords);
        let mut adviser = Adviser { shapes: &shapes, visited: HashSet::new(), fields: 0, advice: Vec::new() };
        adviser.visit(shapes.root, "", 1);
        report.advice = adviser.advice;
        if adviser.fields > COMFORTABLE_FIELDS {
            report.advice.push(format!(
                "the model is asked for each of {} fields in turn; fewer are faster and more often right",
                adviser.fields
            ));
        }
        Ok(report)
    }

    fn list_keywords(&self, schema: &Value, path: &Path, mut scope: Scope, uses: &mut Vec<KeywordUse>) {
        scope.inferred = schema.get("x-source").map_or(scope.inferred, |source| source == "inferred");
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            let at = path.key(keyword);
            if let Some((enforced_by, note)) = self.enforcer(keyword, value, schema, scope) {
                let enforced_by =
                    if scope.conditional && enforced_by == Enforcer::Mask { Enforcer::Validator } else { enforced_by };
                uses.push(KeywordUse { at: at.pointer(), keyword: keyword.clone(), enforced_by, note });
            }
            let masked = [
                "properties",
                "items",
                "prefixItems",
                "additionalItems",
                "additionalProperties",
                "allOf",
                "anyOf",
                "oneOf",
                "$defs",
                "definitions",
            ];
            let inner = Scope { conditional: scope.conditional || !masked.contains(&&**keyword), ..scope };
            match (&**keyword, value) {
                (
                    "properties" | "patternProperties" | "$defs" | "definitions" | "dependentSchemas" | "dependencies",
                    Value::Object(schemas),
                ) => {
                    schemas.iter().for_each(|(name, schema)| self.list_keywords(schema, &at.key(name), inner, uses));
                }
                ("allOf" | "anyOf" | "oneOf" | "prefixItems" | "items", Value::Array(schemas)) => {
                    schemas
                        .iter()
                        .enumerate()
                        .for_each(|(index, schema)| self.list_keywords(schema, &at.index(index), inner, uses));
                }
                (
                    "items" | "additionalItems" | "additionalProperties" | "unevaluatedItems" | "unevaluatedProperties",
                    _,
                )
                | ("contains" | "propertyNames" | "not" | "if" | "then" | "else", _) => {
                    self.list_keywords(value, &at, inner, uses)
                }
                _ => {}
            }
        }
    }

    /// `None` for a keyword that only names or describes.
    fn enforcer(&self, keyword: &str, value: &Value, schema: &Value, scope: Scope) -> Option<(Enforcer, &'static str)> {
        use Enforcer::*;
        use jsonschema::Draft::{Draft6, Draft7};
        let sources = &self.compiled.sources;
        let draft =
            if sources.draft == jsonschema::Draft::Unknown { jsonschema::Draft::default() } else { sources.draft };
        let format = value.as_str().unwrap_or_default();
        Some(match keyword {
            "$schema" | "$id" | "id" | "$anchor" | "$dynamicAnchor" | "$recursiveAnchor" | "$vocabulary"
            | "$comment" | "$defs" | "definitions" => return None,
            "title" | "description" | "default" | "examples" | "deprecated" | "readOnly" | "writeOnly"
            | "discriminator" | "x-source" => return None,
            _ if keyword != "$ref"
                && schema.get("$ref").is_some()
                && super::sources::references_hide_siblings(draft) =>
            {
                (Nobody, "this draft ignores keywords beside $ref")
            }
            rules::KEYWORD => (Validator, ""),
            _ if !draft.is_known_keyword(keyword) => (Nobody, "not a keyword of this draft"),
            "type" | "enum" | "const" | "properties" | "required" | "items" | "prefixItems" | "additionalItems"
            | "allOf" | "anyOf" | "$ref" => (Mask, ""),
            "additionalProperties" if schema.get("patternProperties").is_none() => (Mask, ""),
            "oneOf" => (Validator, "the mask admits any branch"),
            "minLength" | "minItems" if value.as_u64().is_some_and(|count| count <= 1) => (Mask, ""),
            "maxItems" if scope.inferred && value.as_u64().is_some_and(|most| most <= MAX_MASKED_ITEMS) => (Mask, ""),
            "maxLength" | "maxItems" => (Validator, "going past it ends the attempt"),
            "format" if sources.options.ignore_formats => (Nobody, "formats are switched off"),
            "format"
                if !jsonschema::options().is_known_format(draft, format)
                    && !super::sources::NEWER_FORMATS.contains(&format) =>
            {
                (Nobody, "a format that this draft does not know")
            }
            "format" if matches!(format, "date" | "time" | "date-time") => (Validator, "the mask gives it its form"),
            _ if NUMBER_BOUNDS.contains(&keyword) && scope.inferred && value.is_number() => (Mask, ""),
            _ if NUMBER_BOUNDS.contains(&keyword) || matches!(keyword, "multipleOf" | "pattern") => {
                (Validator, "a mask could bend a value to fit it")
            }
            "contentSchema" | "contentEncoding" | "contentMediaType" if !matches!(draft, Draft6 | Draft7) => {
                (Nobody, "an annotation in this draft")
            }
            _ => (Validator, ""),
        })
    }
}

#[derive(Clone, Copy, Default)]
struct Scope {
    /// Under a keyword that the mask does not follow.
    conditional: bool,
    inferred: bool,
}

struct Adviser<'a> {
    shapes: &'a Shapes,
    visited: HashSet<ShapeId>,
    fields: usize,
    advice: Vec<String>,
}

impl Adviser<'_> {
    fn visit(&mut self, shape: ShapeId, place: &str, depth: usize) {
        if !self.visited.insert(shape) || self.shapes[shape].free || depth > 64 {
            return;
        }
        for variant in &self.shapes[shape].variants {
            match variant {
                Variant::List(list) => list
                    .leading
                    .iter()
                    .chain(&list.rest)
                    .for_each(|&item| self.visit(item, &format!("{place}[]"), depth)),
                Variant::Record(record) => {
                    if depth == COMFORTABLE_DEPTH + 1 {
                        self.advice.push(format!("{place}: objects nest more than {COMFORTABLE_DEPTH} deep; small models do better on a flatter record"));
                    }
                    for field in &record.fields {
                        let place =
                            if place.is_empty() { field.name.clone() } else { format!("{place}.{}", field.name) };
                        self.review(field, &place);
                        self.visit(field.shape, &place, depth + 1);
                    }
                }
                _ => {}
            }
        }
    }

    fn review(&mut self, field: &Field, place: &str) {
        self.fields += 1;
        let shape = &self.shapes[field.shape];
        let has = |test: fn(&Variant) -> bool| !shape.free && shape.variants.iter().any(test);
        let free_text =
            has(|variant| matches!(variant, Variant::Text(text) if text.format.is_none() && text.pattern.is_none()));
        let fact = has(|variant| matches!(variant, Variant::Text(_) | Variant::Number { .. }));
        let name = field.name.to_lowercase();
        let findings = [
            (
                shape.description.is_none() && shape.variants.len() + usize::from(fact) > 1,
                "has no description, so the model has only its name to go by",
            ),
            (
                free_text && CATEGORY_WORDS.iter().any(|word| name.ends_with(word)),
                "is free text; if it has a few known values, list them in an enum",
            ),
            (
                fact && field.required && !shape.is_nullable() && !shape.is_inferred(),
                "is required and cannot be null, which invites the model to invent it when a document lacks it",
            ),
        ];
        self.advice.extend(findings.iter().filter(|(found, _)| *found).map(|(_, advice)| format!("{place}: {advice}")));
    }
}
