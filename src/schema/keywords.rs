//! Turns the plain keywords that apply to a value into the variants of its shape.

use super::patterns::KeyPattern;
use super::resolve::{Demands, LOOKUP_STEPS, Resolution, Subschema, copy};
use super::shape::{Field, ListShape, RecordShape, ShapeId, TextShape, Variant};
use crate::json::{self, budget, decimal, type_of};
use indexmap::IndexSet;
use jsonschema::JsonType;
use jsonschema::json::cmp::equal;
use serde_json::{Map, Value};

pub const NUMBER_BOUNDS: [&str; 4] = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"];

pub fn ask_nothing(demands: &Demands) -> bool {
    let shaping =
        ["type", "enum", "const", "properties", "required", "items", "prefixItems", "additionalProperties", "format"];
    demands
        .certain
        .iter()
        .all(|schema| *schema.value != false && shaping.iter().all(|keyword| schema.get(keyword).is_none()))
}

impl<'a> Demands<'a> {
    fn all(&self, keyword: &'static str) -> impl Iterator<Item = &'a Value> {
        self.certain.iter().filter_map(move |schema| schema.get(keyword))
    }

    fn counts(&self, keyword: &'static str) -> impl Iterator<Item = u64> {
        self.all(keyword).filter_map(Value::as_f64).map(|count| count as u64)
    }

    fn allows(&self, kind: JsonType) -> bool {
        let names =
            |name: &Value| name == kind.as_str() || (kind == JsonType::Integer && name == JsonType::Number.as_str());
        self.all("type").all(|types| types.as_array().map_or_else(|| names(types), |types| types.iter().any(names)))
    }

    /// What is known of a part of the value, given each schema's say on that part.
    fn part(&self, find: impl Fn(&Subschema<'a>) -> Option<Subschema<'a>>) -> Self {
        let [certain, possible] =
            [&self.certain, &self.possible].map(|schemas| schemas.iter().filter_map(&find).collect());
        Self { certain, possible, source: self.source }
    }

    /// The values that `enum` and `const` leave, if either is there.
    fn constants(&self) -> Option<Vec<Variant>> {
        let mut lists = self
            .all("const")
            .map(std::slice::from_ref)
            .chain(self.all("enum").filter_map(|list| Some(&list.as_array()?[..])));
        let (first, others) = (lists.next()?, lists.collect::<Vec<_>>());
        let kind = |value: &Value| match value {
            Value::Number(number) if decimal(number).is_integer() => JsonType::Integer,
            _ => type_of(value),
        };
        let allowed = |value: &&Value| {
            budget::spend(LOOKUP_STEPS * json::size(value) + 2 * others.iter().map(|list| list.len()).sum::<usize>());
            self.allows(kind(value)) && others.iter().all(|list| list.iter().any(|other| equal(value, other)))
        };
        Some(first.iter().filter(allowed).cloned().map(Variant::Constant).collect())
    }

    fn number(&self) -> Variant {
        // Draft 4's boolean `exclusiveMinimum` is dropped, which only widens.
        let bound = |keyword: &'static str| {
            Some((keyword.to_owned(), self.all(keyword).find(|bound| bound.is_number())?.clone()))
        };
        Variant::Number {
            integer: !self.allows(JsonType::Number),
            bounds: NUMBER_BOUNDS.into_iter().filter_map(bound).collect::<Map<_, _>>(),
        }
    }

    fn text(&self, assert_formats: bool) -> Variant {
        let first = |keyword| self.all(keyword).find_map(Value::as_str).map(copy);
        Variant::Text(TextShape {
            format: first("format").filter(|_| assert_formats),
            pattern: first("pattern"),
            non_empty: self.counts("minLength").any(|length| length > 0),
            max_length: self.counts("maxLength").min(),
        })
    }
}

/// A schema's leading items, and the schema of those after them.
fn items<'a>(schema: &Subschema<'a>) -> (&'a [Value], Option<Subschema<'a>>) {
    match (schema.get("items"), schema.get("prefixItems")) {
        (Some(Value::Array(leading)), _) => (leading, schema.child("additionalItems")),
        (_, Some(Value::Array(leading))) => (leading, schema.child("items")),
        _ => (&[], schema.child("items")),
    }
}

/// A schema's say on a member. Patterns are not tried against its name, which only widens.
fn member<'a>(schema: &Subschema<'a>, name: &str) -> Option<Subschema<'a>> {
    match schema.get("properties").and_then(|properties| properties.get(name)) {
        Some(declared) => Some(schema.enter(declared)),
        None => unnamed_members(schema),
    }
}

fn unnamed_members<'a>(schema: &Subschema<'a>) -> Option<Subschema<'a>> {
    schema.child("additionalProperties").filter(|_| schema.get("patternProperties").is_none())
}

fn names(list: &Value) -> impl Iterator<Item = &str> {
    budget::spend(json::size(list));
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

impl<'a> Resolution<'a> {
    pub fn variants(&mut self, demands: &Demands<'a>) -> Vec<Variant> {
        if demands.certain.iter().any(|schema| *schema.value == false) {
            return Vec::new();
        }
        if let Some(constants) = demands.constants() {
            return constants;
        }
        let variants = [
            demands.allows(JsonType::Object).then(|| self.record(demands)),
            demands.allows(JsonType::Array).then(|| self.list(demands)),
            demands.allows(JsonType::String).then(|| demands.text(self.assert_formats)),
            demands.allows(JsonType::Integer).then(|| demands.number()),
            demands.allows(JsonType::Boolean).then_some(Variant::Constant(true.into())),
            demands.allows(JsonType::Boolean).then_some(Variant::Constant(false.into())),
            demands.allows(JsonType::Null).then_some(Variant::Constant(Value::Null)),
        ];
        variants.into_iter().flatten().collect()
    }

    fn list(&mut self, demands: &Demands<'a>) -> Variant {
        let leading_count = demands.certain.iter().map(|schema| items(schema).0.len()).max().unwrap_or(0);
        let mut item = |index: usize| {
            let find = |schema: &Subschema<'a>| {
                let (leading, rest) = items(schema);
                leading.get(index).map(|item| schema.enter(item)).or(rest)
            };
            self.shape_of(vec![demands.part(find)])
        };
        Variant::List(ListShape {
            leading: (0..leading_count).map(&mut item).collect(),
            rest: Some(item(leading_count)),
            min_items: demands.counts("minItems").max().unwrap_or(0),
            max_items: demands.counts("maxItems").min(),
            unique: demands.all("uniqueItems").any(|unique| *unique == true),
        })
    }

    fn record(&mut self, demands: &Demands<'a>) -> Variant {
        let schemas = || demands.certain.iter().chain(&demands.possible);
        let mut declared: IndexSet<&str> =
            schemas().flat_map(|schema| schema.members("properties")).map(|(name, _)| &**name).collect();
        let is_map = declared.is_empty();
        for schema in schemas() {
            let dependents =
                schema.members("dependentRequired").chain(schema.members("dependencies")).map(|(_, names)| names);
            declared.extend(schema.get("required").into_iter().chain(dependents).flat_map(names));
        }
        let required: IndexSet<_> = demands.all("required").flat_map(names).collect();
        let field = |name: &str| Field {
            name: copy(name),
            shape: self.shape_of(vec![demands.part(|schema| member(schema, name))]),
            required: required.contains(name),
        };
        let fields = declared.into_iter().map(field).collect();
        let (entries, key_patterns) = self.entries(demands, is_map);
        Variant::Record(RecordShape { fields, entries, key_patterns })
    }

    /// An object is a map if it declares no field, or says what other keys hold.
    fn entries(&mut self, demands: &Demands<'a>, no_fields: bool) -> (Option<ShapeId>, Vec<KeyPattern>) {
        let unnamed = demands.part(unnamed_members);
        let also = |schema: Subschema<'a>, certain: bool| {
            let mut choice = unnamed.clone();
            if certain { &mut choice.certain } else { &mut choice.possible }.push(schema);
            choice
        };
        let describes = |schema: &Subschema| schema.value.as_object().is_some_and(|keywords| !keywords.is_empty());
        let (mut choices, mut key_patterns, mut any_key) = (Vec::new(), Vec::new(), false);
        for (index, schema) in demands.certain.iter().chain(&demands.possible).enumerate() {
            let certain = index < demands.certain.len();
            for (pattern, value) in schema.members("patternProperties") {
                key_patterns.push(self.key_patterns.entry(pattern).or_insert_with(|| KeyPattern::new(pattern)).clone());
                choices.push(also(schema.enter(value), certain));
            }
            for other in ["additionalProperties", "unevaluatedProperties"]
                .iter()
                .filter_map(|keyword| schema.child(keyword))
                .filter(describes)
            {
                any_key = true;
                choices.push(also(other, certain));
            }
        }
        if choices.is_empty()
            && (no_fields || demands.all("minProperties").chain(demands.all("propertyNames")).next().is_some())
        {
            choices.push(unnamed);
        }
        ((!choices.is_empty()).then(|| self.shape_of(choices)), if any_key { Vec::new() } else { key_patterns })
    }
}
