//! Limits on a schema, which are checked before it is compiled. docs/schemas.md states them.
//!
//! References can make a small text stand for a vast schema, so all is measured with them followed.

use super::resolve::{self, Subschema};
use super::sources::Sources;
use super::{SchemaError, patterns, rules};
use crate::json::{self, budget};
use serde_json::Value;
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

const MAX_SUBSCHEMAS: usize = 100_000;
const MAX_BYTES: usize = 16 << 20;
const MAX_DEPTH: usize = 256;
/// How many subschemas may apply to one value, and how deep within each other.
const MAX_EXPANSION: usize = 10_000;
const MAX_CHAIN: usize = 64;
/// The sum of every subschema's expansion.
const MAX_TOTAL_EXPANSION: usize = 1_000_000;
const MAX_PATTERN_STATES: usize = 400_000;
const MAX_RULE_BYTES: usize = 50_000;

/// The validator recurses through a chain at each level of a value, so the stack bounds their product.
const MAX_RECURSION: usize = 1024;
/// The steps that checking a value may take, and the further ones for each of its bytes.
const BASE_STEPS: usize = 50_000_000;
const STEPS_PER_BYTE: usize = 200;

/// Keywords that apply subschemas to the value itself, and those that apply them to its parts.
const IN_PLACE: [&str; 9] =
    ["allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas", "dependencies"];
const ON_PARTS: [&str; 11] = [
    "properties",
    "patternProperties",
    "additionalProperties",
    "unevaluatedProperties",
    "propertyNames",
    "prefixItems",
    "items",
    "additionalItems",
    "unevaluatedItems",
    "contains",
    "contentSchema",
];
/// Those among them that hold a subschema under each of several names.
const BY_NAME: [&str; 4] = ["properties", "patternProperties", "dependentSchemas", "dependencies"];

#[derive(Clone, Copy, Default)]
pub struct Size {
    subschemas: usize,
    bytes: usize,
    total_expansion: usize,
    pattern_states: usize,
    rule_bytes: usize,
    depth: usize,
    chain: usize,
    has_unevaluated: bool,
    /// The most of the schema that one of the validator's errors copies.
    pub quoted_bytes: usize,
}

/// `what` completes "more than 100 ...".
pub fn at_most(count: usize, limit: usize, what: &str) -> Result<(), SchemaError> {
    if count > limit { Err(SchemaError::TooLarge(format!("it has more than {limit} {what}"))) } else { Ok(()) }
}

pub fn steps_for(text: &str) -> usize {
    text.len().saturating_mul(STEPS_PER_BYTE).saturating_add(BASE_STEPS)
}

/// Runs work that compiles rules. Each is tried once on the way, and all those trials share one budget.
pub fn with_rule_trials<T>(compile: impl FnOnce() -> Result<T, SchemaError>) -> Result<T, SchemaError> {
    budget::within(BASE_STEPS, compile).unwrap_or_else(|| {
        Err(SchemaError::TooLarge(format!("its rules take more than {BASE_STEPS} steps, even on an empty value")))
    })
}

impl Size {
    pub fn of(sources: &Sources) -> Result<Self, SchemaError> {
        let mut graph = Graph::default();
        graph.visit(&resolve::root(sources)?)?;
        graph.size.depth = graph.vertices[0].height;
        for vertex in 0..graph.vertices.len() {
            let mut count = 0;
            graph.size.chain = graph.size.chain.max(graph.expand(vertex, &mut Vec::new(), &mut count)?);
            graph.size.add(&Self { total_expansion: count, ..Self::default() })?;
        }
        Ok(graph.size)
    }

    pub fn of_rules(rules: &Value) -> Self {
        Self { rule_bytes: rules::source_bytes(rules), ..Self::default() }
    }

    /// Fails once the sum is past a limit.
    pub fn add(&mut self, other: &Self) -> Result<(), SchemaError> {
        let sums = [
            (&mut self.subschemas, other.subschemas, MAX_SUBSCHEMAS, "subschemas, with its references followed"),
            (&mut self.bytes, other.bytes, MAX_BYTES, "bytes, with its references followed"),
            (&mut self.total_expansion, other.total_expansion, MAX_TOTAL_EXPANSION, "combinations of subschemas"),
            (&mut self.pattern_states, other.pattern_states, MAX_PATTERN_STATES, "states in its compiled patterns"),
            (&mut self.rule_bytes, other.rule_bytes, MAX_RULE_BYTES, "bytes of rules"),
        ];
        for (sum, more, limit, what) in sums {
            *sum = sum.saturating_add(more);
            at_most(*sum, limit, what)?;
        }
        Ok(())
    }

    /// How deep a value may nest.
    pub fn max_value_depth(&self) -> usize {
        MAX_RECURSION / self.chain.max(1)
    }

    /// Whether just telling if a value is valid can run away. Otherwise the validator remembers what it has tried.
    pub fn needs_budget(&self) -> bool {
        self.has_unevaluated || self.rule_bytes > 0
    }

    /// Whether it is safe to give to an algorithm that recurses, may take exponential time, and cannot be stopped.
    pub fn is_small(&self) -> bool {
        self.subschemas <= 300 && self.total_expansion <= 1000 && self.depth <= 16 && self.bytes <= 64_000
    }
}

/// The subschemas that the validator will compile, and which applies which.
#[derive(Default)]
struct Graph<'a> {
    vertices: Vec<Vertex>,
    /// By address and dynamic scope, since the validator compiles a subschema anew in each scope that reaches it.
    visited: HashMap<(usize, u64), usize>,
    /// Those that are being visited, by address. Meeting one again closes a cycle.
    open: HashMap<usize, usize>,
    hasher: RandomState,
    patterns: HashSet<&'a str>,
    size: Size,
}

#[derive(Default)]
struct Vertex {
    /// The vertices that it applies to the same value.
    in_place: Vec<usize>,
    /// The length of the longest path down from it. Zero while it is open.
    height: usize,
}

impl<'a> Graph<'a> {
    fn visit(&mut self, schema: &Subschema<'a>) -> Result<usize, SchemaError> {
        let key = (schema.address(), self.hasher.hash_one(schema.dynamic_scope()));
        let known = self.visited.get(&key).or(self.open.get(&schema.address())).copied();
        let height = known.map_or(1, |vertex| self.vertices[vertex].height);
        at_most(self.open.len() + height, MAX_DEPTH, "levels of subschemas, with its references followed")?;
        if let Some(vertex) = known {
            return Ok(vertex);
        }
        let vertex = self.vertices.len();
        self.vertices.push(Vertex::default());
        self.visited.insert(key, vertex);
        self.open.insert(schema.address(), vertex);
        let own_size = self.own_size(schema.value)?;
        self.size.add(&own_size)?;

        let (mut in_place, mut height) = (Vec::new(), 0);
        for (child, is_in_place) in children(schema) {
            let child = self.visit(&child)?;
            height = height.max(self.vertices[child].height);
            in_place.extend(is_in_place.then_some(child));
        }
        self.open.remove(&schema.address());
        self.vertices[vertex] = Vertex { in_place, height: height + 1 };
        Ok(vertex)
    }

    /// What a subschema adds, less its children.
    fn own_size(&mut self, schema: &'a Value) -> Result<Size, SchemaError> {
        let mut size = Size { subschemas: 1, ..Size::of_rules(&schema[rules::KEYWORD]) };
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            self.size.has_unevaluated |= keyword.starts_with("unevaluated");
            self.size.quoted_bytes = self.size.quoted_bytes.max(quoted_bytes(keyword, value));
            size.bytes += match (&**keyword, value) {
                ("$defs" | "definitions", _) => 0,
                (keyword, Value::Object(members)) if BY_NAME.contains(&keyword) => {
                    members.keys().map(String::len).sum()
                }
                (keyword, _) if IN_PLACE.contains(&keyword) || ON_PARTS.contains(&keyword) => 0,
                _ => json::size(value),
            };
        }
        let key_patterns = schema["patternProperties"].as_object().into_iter().flat_map(|members| members.keys());
        for pattern in key_patterns.map(String::as_str).chain(schema["pattern"].as_str()) {
            if self.patterns.insert(pattern) {
                at_most(pattern.len(), patterns::MAX_BYTES, "bytes in one pattern")?;
                size.add(&Size { pattern_states: patterns::states(pattern), ..Size::default() })?;
            }
        }
        Ok(size)
    }

    /// Counts every way in which a vertex applies another to the same value, and returns the longest chain.
    fn expand(&self, vertex: usize, chain: &mut Vec<usize>, count: &mut usize) -> Result<usize, SchemaError> {
        *count += 1;
        at_most(*count, MAX_EXPANSION, "subschemas that apply to one value")?;
        if chain.contains(&vertex) {
            return Ok(chain.len());
        }
        chain.push(vertex);
        at_most(chain.len(), MAX_CHAIN, "levels of subschemas that apply to one value")?;
        let mut longest = chain.len();
        for &next in &self.vertices[vertex].in_place {
            longest = longest.max(self.expand(next, chain, count)?);
        }
        chain.pop();
        Ok(longest)
    }
}

/// The memory that an error of this keyword takes for its copy of the keyword's value.
fn quoted_bytes(keyword: &str, value: &Value) -> usize {
    let of_part = |part| quoted_bytes(keyword, part);
    match (keyword, value) {
        // A `Value` takes several times its length as JSON.
        ("const" | "not", _) => 8 * json::size(value),
        ("required" | "dependentRequired" | "dependencies", Value::Array(names)) => {
            names.iter().filter_map(Value::as_str).map(str::len).max().unwrap_or(0)
        }
        ("dependentRequired" | "dependencies", Value::Object(lists)) => lists.values().map(of_part).max().unwrap_or(0),
        ("pattern" | "$ref" | "$dynamicRef", Value::String(text)) => text.len(),
        _ => 0,
    }
}

/// What a schema applies, in any draft, and whether to the value itself. The validator reports a broken reference.
fn children<'a>(schema: &Subschema<'a>) -> Vec<(Subschema<'a>, bool)> {
    let mut children = Vec::new();
    for (keyword, value) in schema.value.as_object().into_iter().flatten() {
        let is_in_place = IN_PLACE.contains(&&**keyword);
        let values: Vec<_> = match (&**keyword, value) {
            ("$ref" | "$dynamicRef" | "$recursiveRef", Value::String(reference)) => {
                children.extend(schema.follow(keyword, reference).ok().map(|target| (target, true)));
                continue;
            }
            (keyword, _) if !is_in_place && !ON_PARTS.contains(&keyword) => continue,
            (keyword, Value::Object(members)) if BY_NAME.contains(&keyword) => members.values().collect(),
            (_, Value::Array(items)) => items.iter().collect(),
            _ => vec![value],
        };
        // One more than the limit is enough to be refused.
        children.extend(values.into_iter().take(MAX_SUBSCHEMAS + 1).map(|value| (schema.enter(value), is_in_place)));
    }
    children
}
