//! Follows references and multiplies out `allOf`, `anyOf` and `oneOf`, until each shape is a
//! choice among plain sets of keywords.

use super::SchemaError;
use super::shape::{Shape, ShapeId, Shapes, Source, Variant};
use super::sources::{Sources, references_hide_siblings};
use jsonschema::Draft;
use referencing::Resolver;
use serde_json::Value;
use std::collections::{HashMap, HashSet};

/// Past these sizes a union, or a value, is left to the validator.
const MAX_ALTERNATIVES: usize = 256;
const MAX_SHAPES: usize = 20_000;
const MAX_REFERENCE_CHAIN: usize = 64;
const MAX_EXPANSIONS: usize = 1_000_000;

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
        self.value.get(keyword).filter(|_| self.draft.is_known_keyword(keyword) || self.draft == Draft::Unknown)
    }

    pub fn enter(&self, value: &'a Value) -> Self {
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

    fn is_only_a_reference(&self) -> bool {
        references_hide_siblings(self.draft) && self.get("$ref").is_some()
    }

    /// The schemas that this one includes whole. A dynamic reference is left to the validator.
    fn included(&self) -> Result<Vec<Self>, SchemaError> {
        let mut included = if self.is_only_a_reference() { Vec::new() } else { self.list("allOf") };
        if let Some(reference) = self.get("$ref").and_then(Value::as_str) {
            let resolved = self.resolver.lookup(reference).map_err(|error| SchemaError::Invalid(error.to_string()))?;
            let (value, resolver, draft) = resolved.into_inner();
            included.insert(0, Self { value, draft, resolver });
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

    fn address(&self) -> usize {
        std::ptr::from_ref(self.value).addr()
    }
}

fn root(sources: &Sources) -> Result<Subschema<'_>, SchemaError> {
    Ok(Subschema { value: &sources.root, draft: sources.draft, resolver: sources.resolver()? }.enter(&sources.root))
}

/// Fails if the root is a loop of references.
pub(super) fn check_root(sources: &Sources) -> Result<(), SchemaError> {
    Resolution::default().expand(&root(sources)?, &mut Vec::new(), 0).map(drop)
}

pub(super) fn shapes(sources: &Sources) -> Result<Shapes, SchemaError> {
    let mut resolution = Resolution { assert_formats: !sources.options.ignore_formats, ..Resolution::default() };
    let root = resolution.shape_of(vec![Demands { certain: vec![root(sources)?], ..Demands::default() }]);
    let mut nodes = Vec::new();
    while let Some(choices) = resolution.requested.get_mut(nodes.len()).map(std::mem::take) {
        nodes.push(resolution.build(choices)?);
    }
    let mut shapes = Shapes { nodes, root };
    shapes.prune();
    if shapes[root].variants.is_empty() {
        return Err(SchemaError::Unsatisfiable(
            "its keywords contradict each other, or a required field contains itself".into(),
        ));
    }
    Ok(shapes)
}

#[derive(Default)]
pub(super) struct Resolution<'a> {
    pub assert_formats: bool,
    /// For each shape, the choice of demands that it stands for.
    requested: Vec<Vec<Demands<'a>>>,
    ids: HashMap<Vec<usize>, ShapeId>,
    expansions: usize,
}

impl<'a> Resolution<'a> {
    /// Names a shape, to be built later. The same demands give the same shape, which ties recursion.
    pub fn shape_of(&mut self, mut choices: Vec<Demands<'a>>) -> ShapeId {
        if self.requested.len() >= MAX_SHAPES {
            choices = vec![Demands::default()];
        }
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
                alternatives = both(alternatives, self.expand(schema, &mut Vec::new(), 0)?);
            }
            for mut plain in alternatives {
                let annotation = |keyword| {
                    demands.certain.iter().chain(&plain.certain).find_map(|schema| schema.value.get(keyword)?.as_str())
                };
                shape.description = shape.description.or(annotation("description").map(str::to_owned));
                let source = annotation("x-source").map(|source| serde_json::from_value(source.into())).transpose();
                plain.source =
                    source.map_err(|error| SchemaError::Invalid(format!("x-source: {error}")))?.or(plain.source);
                shape.source = shape.source.or(plain.source);
                shape.free |= super::keywords::ask_nothing(&plain);
                plain.possible = flatten(plain.possible)?;
                for variant in self.variants(&plain) {
                    // Long enums would make the search quadratic, and a repeated constant does no harm.
                    if matches!(variant, Variant::Constant(Value::String(_))) || !shape.variants.contains(&variant) {
                        shape.variants.push(variant);
                    }
                }
            }
        }
        Ok(shape)
    }

    /// The alternatives of a schema. `path` holds the schemas being expanded, and those from
    /// `since_choice` on include one another with no way out.
    fn expand(
        &mut self,
        schema: &Subschema<'a>,
        path: &mut Vec<usize>,
        since_choice: usize,
    ) -> Result<Vec<Demands<'a>>, SchemaError> {
        if path[since_choice..].contains(&schema.address()) {
            return Err(SchemaError::Invalid(
                "it refers only to itself: a chain of $ref never reaches a definition".into(),
            ));
        }
        self.expansions += 1;
        let mut alternatives = vec![Demands::default()];
        if path.contains(&schema.address()) || path.len() > MAX_REFERENCE_CHAIN || self.expansions > MAX_EXPANSIONS {
            return Ok(alternatives);
        }
        path.push(schema.address());
        if !schema.is_only_a_reference() {
            alternatives[0] = Demands { certain: vec![schema.clone()], possible: schema.conditionals(), source: None };
        }
        for included in schema.included()? {
            alternatives = both(alternatives, self.expand(&included, path, since_choice)?);
        }
        for union in ["anyOf", "oneOf"].map(|keyword| schema.list(keyword)) {
            if !union.is_empty() && !schema.is_only_a_reference() {
                let branches =
                    union.iter().map(|branch| self.expand(branch, path, path.len())).collect::<Result<Vec<_>, _>>()?;
                alternatives = both(alternatives, branches.concat());
            }
        }
        path.pop();
        Ok(alternatives)
    }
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
    schemas.filter(|schema| seen.insert(schema.address())).collect()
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
