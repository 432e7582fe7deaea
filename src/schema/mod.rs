//! A user's schema: loading it, validating against it, and one resolved view of it.

mod decimal;
pub(crate) mod fault;
mod field_list;
mod keywords;
mod limits;
mod patterns;
mod ready;
mod recover;
mod report;
mod resolve;
mod rule_budget;
mod rules;
pub(crate) mod shape;
mod shape_limits;
mod sources;
mod spell;
mod wording;

pub use ready::ReadySchema;
pub use report::{Enforcer, KeywordUse, Report};
pub use sources::{Draft, SchemaOptions};

use crate::json::{self, Dialect, Parsed, Path, Text, budget};
use crate::schema::fault::{Fault, Kind, Rejection};
use crate::schema::recover::{Fit, recover};
use jsonschema::Validator;
use jsonschema::error::ValidationErrorKind;
use limits::Size;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use shape::Shapes;
use sources::Sources;
use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

/// Why a schema cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SchemaError {
    #[error("cannot read the schema {path}: {cause}")]
    Unreadable { path: String, cause: String },
    #[error(
        "{0:?} is neither a file nor a ready schema (see `formwork schema list`); for a list of one field, write '{0} str'"
    )]
    LoneWord(String),
    #[error("the field list is invalid: {0}")]
    FieldList(String),
    #[error("the schema is invalid: {0}")]
    Invalid(String),
    #[error("no value can satisfy the schema: {0}")]
    Unsatisfiable(String),
    #[error("the schema is past a limit: {0}")]
    TooLarge(String),
}

type Check = Arc<dyn Fn(&Value) -> Result<(), String> + Send + Sync>;

/// A JSON Schema and its business rules. Clones are cheap.
///
/// ```
/// let schema = formwork::Schema::from_field_list("name, age int")?;
/// let value = schema.read_reply("Sure: {'name': 'Ada', 'age': 36,}")?;
/// assert_eq!(value["age"], 36);
/// let rejection = schema.read_reply(r#"{"name": "Ada", "age": "36"}"#).unwrap_err();
/// assert_eq!(rejection.to_string(), "age: expected integer, got string");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Schema {
    compiled: Arc<Compiled>,
    checks: Vec<Check>,
    tools: Vec<(String, Schema)>,
    /// What a reply may be, where that is more than what a value may be.
    reply_shapes: Option<Arc<Shapes>>,
}

struct Compiled {
    sources: Sources,
    size: Size,
    validator: Validator<Text>,
    /// Resolved on first use, because validation does not need it.
    shapes: OnceLock<Result<Arc<Shapes>, SchemaError>>,
}

impl Schema {
    /// Compiles a JSON Schema that refers to no other file.
    pub fn new(schema: Value) -> Result<Self, SchemaError> {
        Self::with_options(schema, &SchemaOptions::default())
    }

    pub fn with_options(schema: Value, options: &SchemaOptions) -> Result<Self, SchemaError> {
        Self::compile(Sources::inline(schema, options)?)
    }

    /// Compiles a short field list such as `name, age int, tags []`.
    pub fn from_field_list(fields: &str) -> Result<Self, SchemaError> {
        Self::new(field_list::to_schema(fields)?)
    }

    /// The schema of a Rust type, whose doc comments describe its fields. A value is valid only if it also deserialises.
    pub fn of<T: JsonSchema + DeserializeOwned>() -> Result<Self, SchemaError> {
        Ok(Self::new(schemars::schema_for!(T).to_value())?.with_typed_check(|_: &T| Ok(())))
    }

    /// Loads a file, the name of a ready schema, or a field list.
    pub fn open(name: &str, options: &SchemaOptions) -> Result<Self, SchemaError> {
        let path = std::path::Path::new(name);
        let schema = match ReadySchema::named(name) {
            Some(ready) => json::parse_value(ready.schema).map_err(SchemaError::Invalid)?,
            None if name.trim_start().starts_with('{') => json::parse_value(name).map_err(SchemaError::Invalid)?,
            None if (path.exists() && !path.is_dir()) || !field_list::is_plausible(name) => {
                return Self::compile(Sources::file(path, options)?);
            }
            None if !name.contains([',', ' ', ':', '[', '?', '\n']) => {
                return Err(SchemaError::LoneWord(name.to_owned()));
            }
            None => field_list::to_schema(name)?,
        };
        Self::with_options(schema, options)
    }

    /// Compiles schemas that keep to the limits together, so that many cost no more to refuse than one.
    pub(crate) fn many(schemas: impl IntoIterator<Item = Value>) -> Result<Vec<Self>, SchemaError> {
        let mut total = Size::default();
        let compile = |schema| {
            let schema = Self::new(schema)?;
            total.add(&schema.compiled.size)?;
            Ok(schema)
        };
        limits::with_rule_trials(|| schemas.into_iter().map(compile).collect())
    }

    /// A choice among named tools. A value is `{"name": ..., "arguments": ...}`, and its arguments
    /// follow that tool's schema and rules.
    pub fn tools(tools: Vec<(String, Schema)>) -> Result<Self, SchemaError> {
        let mut names = std::collections::HashSet::new();
        if let Some((name, _)) = tools.iter().find(|(name, _)| !names.insert(name)) {
            return Err(SchemaError::Invalid(format!("two tools are named {name:?}")));
        }
        let parts: Vec<_> = tools.iter().map(|(_, schema)| &schema.compiled.sources).collect();
        let sources = Sources::combine(&parts, |addresses| {
            let call = |((name, _), address): (&(String, _), _)| {
                let properties = json!({"name": {"const": name}, "arguments": {"$ref": address}});
                json!({"type": "object", "properties": properties, "required": ["name", "arguments"], "additionalProperties": false})
            };
            json!({"anyOf": tools.iter().zip(addresses).map(call).collect::<Vec<_>>()})
        })?;
        Ok(Self { tools, ..Self::compile(sources)? })
    }

    fn compile(sources: Sources) -> Result<Self, SchemaError> {
        let size = Size::of(&sources)?;
        resolve::check_root(&sources)?;
        let validator = limits::with_rule_trials(|| sources.validator())?;
        Ok(Self {
            compiled: Arc::new(Compiled { sources, size, validator, shapes: OnceLock::new() }),
            checks: Vec::new(),
            tools: Vec::new(),
            reply_shapes: None,
        })
    }

    /// Adds rules in CEL, written as the `x-rules` keyword takes them.
    pub fn with_rules(mut self, rules: &Value) -> Result<Self, SchemaError> {
        Size::default().add(&Size::of_rules(rules))?;
        let compile = || rules::compile(rules, self.source().get("properties")).map_err(SchemaError::Invalid);
        for rule in limits::with_rule_trials(compile)? {
            self = self.with_check(move |value| rule.check(value));
        }
        Ok(self)
    }

    /// Adds a rule as a closure. It sees only values that pass the schema, and its message feeds the repair.
    pub fn with_check(mut self, check: impl Fn(&Value) -> Result<(), String> + Send + Sync + 'static) -> Self {
        self.checks.push(Arc::new(check));
        self
    }

    /// As [`Self::with_check`], for a closure over a Rust type.
    pub fn with_typed_check<T: DeserializeOwned>(
        self,
        check: impl Fn(&T) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        self.with_check(move |value| check(&json::deserialise(value)?))
    }

    /// The JSON Schema as it was given.
    pub fn source(&self) -> &Value {
        &self.compiled.sources.root
    }

    /// Changes when the schema does, or a file that it refers to. Rules and checks that were added to it are no part of this.
    pub fn identity(&self) -> Value {
        let tools = self.tools.iter().map(|(_, tool)| tool.identity());
        [self.compiled.sources.identity()].into_iter().chain(tools).collect()
    }

    /// The files that it was read from.
    pub(crate) fn files(&self) -> Vec<std::path::PathBuf> {
        self.compiled.sources.paths().into_iter().chain(self.tools.iter().flat_map(|(_, tool)| tool.files())).collect()
    }

    /// Checks a value against the whole schema and every rule.
    pub fn validate(&self, value: &Value) -> Result<(), Rejection> {
        self.check_json(&value.to_string()).map(drop)
    }

    /// Finds the answer in a model's raw reply, and validates it.
    pub fn read_reply(&self, reply: &str) -> Result<Value, Rejection> {
        self.accept(self.recover(reply, Dialect::Lenient)?).map(|answer| answer.root().value())
    }

    /// As [`Self::read_reply`], but gives the answer as one line of JSON, which is much cheaper.
    pub fn check_reply<'a>(&self, reply: &'a str) -> Result<Cow<'a, str>, Rejection> {
        self.accept(self.recover(reply, Dialect::Lenient)?).map(|answer| answer.line())
    }

    /// Validates strict JSON, and gives it as one line.
    pub fn check_json<'a>(&self, text: &'a str) -> Result<Cow<'a, str>, Rejection> {
        let kind = |problem: &_| if *problem == json::Problem::Cut { Kind::Truncated } else { Kind::Syntax };
        let parsed = json::parse(text).map_err(|error| Rejection::new(kind(&error.problem), error.describe(text)))?;
        self.accept(parsed).map(|parsed| parsed.line())
    }

    pub(crate) fn recover<'a>(&self, reply: &'a str, dialect: Dialect) -> Result<Parsed<'a>, Rejection> {
        let validator = &self.compiled.validator;
        let fit_of = |error: jsonschema::ValidationError| match error.kind() {
            ValidationErrorKind::Custom { .. } => Fit::Whole,
            ValidationErrorKind::Type { .. } if error.instance_path().is_empty() => Fit::WrongType,
            _ => Fit::Flawed,
        };
        let fit = |candidate: &mut Parsed| {
            if self.check_depth(candidate).is_err() {
                return Fit::Flawed;
            }
            candidate.is_metered = true;
            if validator.is_valid(candidate.root()) {
                return Fit::Whole;
            }
            let steps = self.meter_errors(candidate);
            let worst = || validator.iter_errors(candidate.root()).map(fit_of).min().unwrap_or(Fit::Whole);
            budget::within(steps, worst).unwrap_or(Fit::Flawed)
        };
        within_limit(Kind::Schema, reply, || recover(reply, dialect, fit))?
    }

    fn accept<'a>(&self, mut parsed: Parsed<'a>) -> Result<Parsed<'a>, Rejection> {
        self.check_depth(&parsed)?;
        parsed.is_metered = self.compiled.size.needs_budget();
        let is_valid = || self.compiled.validator.is_valid(parsed.root());
        let is_valid =
            if parsed.is_metered { within_limit(Kind::Schema, parsed.source(), is_valid)? } else { is_valid() };
        if !is_valid {
            return Err(self.explain(&mut parsed));
        }
        if !self.checks.is_empty() || !self.tools.is_empty() {
            let broken = within_limit(Kind::Rule, parsed.source(), || self.broken_checks(&parsed.root().value()))?;
            Rejection::unless_empty(Kind::Rule, broken)?;
        }
        Ok(parsed)
    }

    /// Returns the steps that listing a value's errors may take. They leave half for the caller's other work.
    fn meter_errors(&self, invalid: &mut Parsed) -> usize {
        invalid.meter_errors(self.compiled.size.quoted_bytes);
        limits::steps_for(invalid.source()) / 2
    }

    fn check_depth(&self, parsed: &Parsed) -> Result<(), Rejection> {
        let limit = self.compiled.size.max_value_depth();
        if parsed.depth() > limit {
            return Err(Rejection::new(Kind::Schema, format!("it nests deeper than this schema's limit of {limit}")));
        }
        Ok(())
    }

    /// To list all errors the validator tries every branch of each union, which takes exponential time where they nest.
    fn explain(&self, invalid: &mut Parsed) -> Rejection {
        let (validator, steps) = (&self.compiled.validator, self.meter_errors(invalid));
        let first_only = || {
            let mut rejection = wording::reject(validator.validate(invalid.root()).err().into_iter());
            rejection.faults.push(Fault::new(Path::default(), "listing its other errors is past the limit on work"));
            rejection
        };
        budget::within(steps, || wording::reject(validator.iter_errors(invalid.root())))
            .or_else(|| budget::within(steps, first_only))
            .unwrap_or_else(|| {
                Rejection::new(Kind::Schema, "it does not fit, and saying where is past the limit on work")
            })
    }

    fn broken_checks(&self, value: &Value) -> Vec<Fault> {
        let own = self
            .checks
            .iter()
            .filter_map(|check| check(value).err())
            // Typed checks would each say that a value does not deserialise.
            .collect::<indexmap::IndexSet<_>>()
            .into_iter()
            .map(|message| Fault::new(Path::default(), message));
        let chosen = self.tools.iter().filter(|(name, _)| value["name"] == **name);
        own.chain(chosen.flat_map(|(_, tool)| tool.broken_checks(&value["arguments"]))).collect()
    }

    pub(crate) fn tool_list(&self) -> &[(String, Schema)] {
        &self.tools
    }

    /// The same schema, with a grammar and a prompt that follow other shapes.
    pub(crate) fn replied_as(&self, shapes: Shapes) -> Self {
        Self { reply_shapes: Some(Arc::new(shapes)), ..self.clone() }
    }

    pub(crate) fn shapes(&self) -> Result<Arc<Shapes>, SchemaError> {
        if let Some(shapes) = &self.reply_shapes {
            return Ok(Arc::clone(shapes));
        }
        self.compiled.shapes.get_or_init(|| resolve::shapes(&self.compiled.sources).map(Arc::new)).clone()
    }
}

fn within_limit<T>(kind: Kind, text: &str, check: impl FnOnce() -> T) -> Result<T, Rejection> {
    let steps = limits::steps_for(text);
    budget::within(steps, check).ok_or_else(|| {
        Rejection::new(kind, format!("checking it against the schema and its rules is past the limit of {steps} steps"))
    })
}
