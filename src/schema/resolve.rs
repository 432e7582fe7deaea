//! Follows references and multiplies out `allOf`, `anyOf` and `oneOf`, until each shape is a
//! choice among plain sets of keywords.

use super::SchemaError;
use super::patterns::KeyPattern;
use super::shape::{Shape, ShapeId, Shapes, Source, Variant};
use super::shape_limits::Counts;
use super::sources::{Sources, references_hide_siblings};
use crate::json::budget;
use jsonschema::Draft;
use referencing::Resolver;
use serde_json::Value;
use std::collections::{HashMap, HashSet};

/// Past this many alternatives, a union is left to the validator.
const MAX_ALTERNATIVES: usize = 256;
/// The work of resolving a whole schema, and of looking at its root alone.
const MAX_STEPS: usize = 80_000_000;
const MAX_ROOT_STEPS: usize = 100_000;
/// The steps of a lookup in a hash table.
pub(super) const LOOKUP_STEPS: usize = 8;

/// A schema within its document.
#[derive(Clone)]
pub(super) struct Subschema<'a> {
    pub value: &'a Value,
    draft: Draft,
    resolver: Resolver<'a>,
}

/// What is known of one value.
#[derive(Clone, Default)]
pub(super) struct Demands<'a> {
    /// Schemas that all apply.
    pub certain: Vec<Subschema<'a>>,
    /// Schemas that may apply, such as `then`. They declare keys, but restrict nothing.
    pub possible: Vec<Subschema<'a>>,
    pub source: Option<Source>,
}

impl<'a> Subschema<'a> {
    pub fn get(&self, keyword: &str) -> Option<&'a Value> {
        budget::spend(LOOKUP_STEPS);
        self.value.get(keyword).filter(|_| self.draft.is_known_keyword(keyword) || self.draft == Draft::Unknown)
    }

    pub fn enter(&self, value: &'a Value) -> Self {
        budget::spend(LOOKUP_STEPS);
        let resolver = self.resolver.in_subresource(self.draft.create_resource_ref(value));
        Self { value, draft: self.draft, resolver: resolver.unwrap_or_else(|_| self.resolver.clone()) }
    }

    pub fn child(&self, keyword: &str) -> Option<Self> {
        self.get(keyword).filter(|value| value.is_object() || value.is_boolean()).map(|value| self.enter(value))
    }

    pub fn list(&self, keyword: &str) -> Vec<Self> {
        self.get(keyword).and_then(Value::as_array).into_iter().flatten().map(|value| self.enter(value)).collect()
    }

    pub fn members(&self, keyword: &str) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
        self.get(keyword).and_then(Value::as_object).into_iter().flatten()
    }

    /// The target of a `$ref`, `$dynamicRef` or `$recursiveRef`.
    pub fn follow(&self, keyword: &str, reference: &str) -> Result<Self, SchemaError> {
        budget::spend(LOOKUP_STEPS * reference.len());
        let resolved = match keyword {
            "$dynamicRef" => self.resolver.lookup_dynamic_ref(reference),
            "$recursiveRef" => self.resolver.lookup_recursive_ref(),
            _ => self.resolver.lookup(reference),
        };
        let (value, resolver, draft) = resolved.map_err(|error| SchemaError::Invalid(error.to_string()))?.into_inner();
        Ok(Self { value, draft, resolver })
    }

    /// The resources that references have led through on the way here.
    pub fn dynamic_scope(&self) -> impl std::hash::Hash + use<> {
        self.resolver.dynamic_scope()
    }

    fn is_only_a_reference(&self) -> bool {
        references_hide_siblings(self.draft) && self.get("$ref").is_some()
    }

    /// The schemas that this one includes whole. A dynamic reference is left to the validator.
    fn included(&self) -> Result<Vec<Self>, SchemaError> {
        let mut included = if self.is_only_a_reference() { Vec::new() } else { self.list("allOf") };
        if let Some(reference) = self.get("$ref").and_then(Value::as_str) {
            included.insert(0, self.follow("$ref", reference)?);
        }
        Ok(included)
    }

    fn conditionals(&self) -> Vec<Self> {
        let dependents =
            self.members("dependentSchemas").chain(self.members("dependencies")).filter(|(_, value)| value.is_object());
        ["if", "then", "else"]
            .iter()
            .filter_map(|keyword| self.child(keyword))
            .chain(dependents.map(|(_, value)| self.enter(value)))
            .collect()
    }

    pub fn address(&self) -> usize {
        std::ptr::from_ref(self.value).addr()
    }
}

pub(super) fn root(sources: &Sources) -> Result<Subschema<'_>, SchemaError> {
    Ok(Subschema { value: &sources.root, draft: sources.draft, resolver: sources.resolver()? }.enter(&sources.root))
}

/// Fails if a quick look shows that the root is a loop of references.
pub(super) fn check_root(sources: &Sources) -> Result<(), SchemaError> {
    budget::within(MAX_ROOT_STEPS, || expand(&root(sources)?, &mut Vec::new(), 0).map(drop)).unwrap_or(Ok(()))
}

pub(super) fn shapes(sources: &Sources) -> Result<Shapes, SchemaError> {
    budget::within(MAX_STEPS, || resolve(sources)).unwrap_or_else(|| {
        Err(SchemaError::TooLarge(format!("it takes more than {MAX_STEPS} steps to write out for a model")))
    })
}

fn resolve(sources: &Sources) -> Result<Shapes, SchemaError> {
    let mut resolution = Resolution { assert_formats: !sources.options.ignore_formats, ..Resolution::default() };
    let root = resolution.shape_of(vec![Demands { certain: vec![root(sources)?], ..Demands::default() }]);
    let (mut nodes, mut counts) = (Vec::new(), Counts::default());
    while let Some(choices) = resolution.requested.get_mut(nodes.len()).map(std::mem::take) {
        let shape = resolution.build(choices)?;
        counts.add(&shape)?;
        nodes.push(shape);
    }
    let mut shapes = Shapes { nodes, root };
    shapes.prune();
    if shapes[root].variants.is_empty() {
        return Err(SchemaError::Unsatisfiable(
            "its keywords contradict each other, or a required field contains itself".into(),
        ));
    }
    shapes.check_limits()?;
    Ok(shapes)
}

#[derive(Default)]
pub(super) struct Resolution<'a> {
    pub assert_formats: bool,
    /// For each shape, the choice of demands that it stands for.
    requested: Vec<Vec<Demands<'a>>>,
    ids: HashMap<Vec<usize>, ShapeId>,
    pub key_patterns: HashMap<&'a str, KeyPattern>,
}

impl<'a> Resolution<'a> {
    /// Names a shape, to be built later. The same demands give the same shape, which ties recursion.
    pub fn shape_of(&mut self, mut choices: Vec<Demands<'a>>) -> ShapeId {
        let mut key = Vec::new();
        for demands in &mut choices {
            for schemas in [&mut demands.certain, &mut demands.possible] {
                *schemas = distinct(schemas.drain(..));
                key.extend(
                    schemas
                        .iter()
                        .map(Subschema::address)
                        .chain([demands.source.map_or(0, |source| 1 + source as usize)]),
                );
            }
        }
        *self.ids.entry(key).or_insert_with(|| {
            self.requested.push(choices);
            self.requested.len() - 1
        })
    }

    fn build(&mut self, choices: Vec<Demands<'a>>) -> Result<Shape, SchemaError> {
        let mut shape = Shape::default();
        for demands in choices {
            let mut alternatives = vec![Demands { certain: Vec::new(), ..demands.clone() }];
            for schema in &demands.certain {
                alternatives = both(alternatives, expand(schema, &mut Vec::new(), 0)?);
            }
            for mut plain in alternatives {
                let annotation = |keyword| {
                    demands.certain.iter().chain(&plain.certain).find_map(|schema| schema.value.get(keyword)?.as_str())
                };
                shape.description = shape.description.or_else(|| annotation("description").map(copy));
                let source = annotation("x-source").map(|source| serde_json::from_value(source.into())).transpose();
                plain.source =
                    source.map_err(|error| SchemaError::Invalid(format!("x-source: {error}")))?.or(plain.source);
                shape.source = shape.source.or(plain.source);
                shape.free |= super::keywords::ask_nothing(&plain);
                plain.possible = flatten(plain.possible)?;
                for variant in self.variants(&plain) {
                    // Long enums would make the search quadratic, and a repeated constant does no harm.
                    let is_option = matches!(variant, Variant::Constant(Value::String(_) | Value::Number(_)));
                    budget::spend(if is_option { 0 } else { LOOKUP_STEPS * shape.variants.len() });
                    if is_option || !shape.variants.contains(&variant) {
                        shape.variants.push(variant);
                    }
                }
            }
        }
        Ok(shape)
    }
}

/// The alternatives of a schema. `path` holds the schemas being expanded, and those from
/// `since_choice` on include one another with no way out.
fn expand<'a>(
    schema: &Subschema<'a>,
    path: &mut Vec<usize>,
    since_choice: usize,
) -> Result<Vec<Demands<'a>>, SchemaError> {
    if path[since_choice..].contains(&schema.address()) {
        return Err(SchemaError::Invalid(
            "it refers only to itself: a chain of $ref never reaches a definition".into(),
        ));
    }
    let mut alternatives = vec![Demands::default()];
    if path.contains(&schema.address()) {
        return Ok(alternatives);
    }
    path.push(schema.address());
    if !schema.is_only_a_reference() {
        alternatives[0] = Demands { certain: vec![schema.clone()], possible: schema.conditionals(), source: None };
    }
    for included in schema.included()? {
        alternatives = both(alternatives, expand(&included, path, since_choice)?);
    }
    for union in ["anyOf", "oneOf"].map(|keyword| schema.list(keyword)) {
        if !union.is_empty() && !schema.is_only_a_reference() {
            let branches =
                union.iter().map(|branch| expand(branch, path, path.len())).collect::<Result<Vec<_>, _>>()?;
            alternatives = both(alternatives, branches.concat());
        }
    }
    path.pop();
    Ok(alternatives)
}

/// References can make one text be copied many times.
pub(super) fn copy(text: &str) -> String {
    budget::spend(text.len());
    text.to_owned()
}

/// Every pairing of two choices. If there would be too many, the second only declares its keys.
fn both<'a>(first: Vec<Demands<'a>>, mut second: Vec<Demands<'a>>) -> Vec<Demands<'a>> {
    if first.len() > 1 && first.len() * second.len() > MAX_ALTERNATIVES || second.len() > 16 * MAX_ALTERNATIVES {
        let possible = second.into_iter().flat_map(|demands| [demands.certain, demands.possible]).flatten();
        second = vec![Demands { possible: distinct(possible), ..Demands::default() }];
    }
    let pair = |a: &Demands<'a>, b: &Demands<'a>| Demands {
        certain: distinct(a.certain.iter().chain(&b.certain).cloned()),
        possible: distinct(a.possible.iter().chain(&b.possible).cloned()),
        source: a.source,
    };
    first.iter().flat_map(|a| second.iter().map(move |b| pair(a, b))).collect()
}

fn distinct<'a>(schemas: impl Iterator<Item = Subschema<'a>>) -> Vec<Subschema<'a>> {
    let mut seen = HashSet::new();
    schemas.inspect(|_| budget::spend(3 * LOOKUP_STEPS)).filter(|schema| seen.insert(schema.address())).collect()
}

/// The schemas, and all that they may apply to the same value.
fn flatten(mut schemas: Vec<Subschema>) -> Result<Vec<Subschema>, SchemaError> {
    let mut seen: HashSet<_> = schemas.iter().map(Subschema::address).collect();
    let mut done = 0;
    while let Some(schema) = schemas.get(done) {
        let inner = [schema.included()?, schema.list("anyOf"), schema.list("oneOf"), schema.conditionals()].concat();
        schemas.extend(inner.into_iter().filter(|schema| seen.insert(schema.address())));
        done += 1;
    }
    Ok(schemas)
}
