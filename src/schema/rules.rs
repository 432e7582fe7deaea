//! Business rules in CEL: the `x-rules` keyword, at any depth, and lists of rules beside a schema.

use super::{decimal, rule_budget};
use crate::json::{Node, Text, budget};
use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, operators};
use cel::{Context, Env};
use jsonschema::{Keyword, ValidationError, paths::Location};
use serde_json::{Map, Value};
use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

pub const KEYWORD: &str = "x-rules";
const MAX_RULE_BYTES: usize = 2_000;
/// The steps of running once through a rule, for each byte of its text.
const STEPS_PER_BYTE: usize = 4;
/// Each `&&` and `||` may build an error and then drop it, which nothing else counts.
const STEPS_PER_JUNCTION: usize = 64;

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    decimal::add_functions(&mut environment);
    rule_budget::add_functions(&mut environment);
    Arc::new(environment)
});

pub struct Rule {
    expression: IdedExpr,
    message: String,
    /// The fields that it reads by their bare names.
    fields: BTreeSet<String>,
    reads_self: bool,
    steps_per_pass: usize,
}

fn source_of(entry: &Value) -> Option<&str> {
    entry.as_str().or(entry["rule"].as_str())
}

/// The length of a list's expressions together.
pub fn source_bytes(rules: &Value) -> usize {
    rules.as_array().into_iter().flatten().filter_map(source_of).map(str::len).sum()
}

/// Compiles a list whose items are an expression, or `{"rule", "message"}`. With `properties`, a
/// misspelt field is caught here rather than read as null.
pub fn compile(rules: &Value, properties: Option<&Value>) -> Result<Vec<Rule>, String> {
    let rule = |entry: &Value| {
        let source = source_of(entry).ok_or(r#"a rule is an expression or {"rule": ..., "message": ...}"#)?;
        if source.len() > MAX_RULE_BYTES {
            return Err(format!("a rule is longer than the limit of {MAX_RULE_BYTES} bytes"));
        }
        let mut expression = ENVIRONMENT
            .compile(source)
            .map_err(|error| format!("the rule `{source}` is not valid CEL: {error}"))?
            .expression()
            .clone();
        let mut fields = BTreeSet::new();
        prepare(&mut expression, &mut fields);
        let reads_self = fields.contains("self");
        fields.retain(|name| {
            !["self", "bool", "bytes", "double", "int", "list", "map", "null_type", "optional", "string", "uint"]
                .contains(&&**name)
                || properties.is_some_and(|known| known.get(name).is_some())
        });
        if let Some(name) = properties.and_then(|known| fields.iter().find(|name| known.get(name).is_none())) {
            return Err(format!(
                "the rule `{source}` reads `{name}`, which is not a field here; `self.{name}` reads any key"
            ));
        }
        let message =
            entry["message"].as_str().map_or_else(|| format!("the rule `{source}` does not hold"), str::to_owned);
        let junctions = source.matches("&&").count() + source.matches("||").count();
        let steps_per_pass = STEPS_PER_BYTE * source.len() + STEPS_PER_JUNCTION * junctions;
        let rule = Rule { expression, message, fields, reads_self, steps_per_pass };
        // A rule that spends the whole budget whatever the value is thus refused before any document is read.
        let _ = rule.check(&Value::Object(Map::new()));
        Ok(rule)
    };
    rules.as_array().ok_or("rules must be a list")?.iter().map(rule).collect()
}

/// Makes an expression's arithmetic exact, counts each value that it copies or walks, and collects the names that it does not bind itself.
fn prepare(expression: &mut IdedExpr, free_names: &mut BTreeSet<String>) {
    match &mut expression.expr {
        Expr::Ident(name) => drop(free_names.insert(name.clone())),
        Expr::Select(select) => prepare(&mut select.operand, free_names),
        Expr::List(list) => list.elements.iter_mut().for_each(|element| prepare_metered(element, free_names)),
        Expr::Map(map) => {
            for entry in &mut map.entries {
                if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                    [&mut entry.key, &mut entry.value].into_iter().for_each(|part| prepare_metered(part, free_names));
                }
            }
        }
        Expr::Comprehension(each) => {
            prepare_metered(&mut each.iter_range, free_names);
            let mut inner = BTreeSet::new();
            [&mut each.loop_cond, &mut each.loop_step, &mut each.result]
                .into_iter()
                .for_each(|part| prepare(part, &mut inner));
            inner.retain(|name| {
                ![Some(&each.iter_var), each.iter_var2.as_ref(), Some(&each.accu_var)].contains(&Some(name))
            });
            free_names.extend(inner);
        }
        Expr::Call(call) => {
            call.target.as_deref_mut().into_iter().chain(&mut call.args).for_each(|part| prepare(part, free_names));
            wrap_operands(expression);
        }
        _ => {}
    }
}

fn prepare_metered(expression: &mut IdedExpr, free_names: &mut BTreeSet<String>) {
    prepare(expression, free_names);
    meter(expression);
}

fn wrap_operands(expression: &mut IdedExpr) {
    use operators::*;
    let Expr::Call(call) = &mut expression.expr else { return };
    // A macro's own accumulator is no value of the user's, and the interpreter appends to it in place only if it is bare.
    if matches!(call.args.first(), Some(IdedExpr { expr: Expr::Ident(name), .. }) if name.starts_with('@') || name == "__result__")
    {
        return;
    }
    match &*call.func_name {
        ADD | SUBSTRACT | MULTIPLY | DIVIDE | MODULO | NEGATE => {
            call.args.iter_mut().for_each(make_exact);
            wrap(expression, decimal::TO_PLAIN);
        }
        EQUALS | NOT_EQUALS | LESS | LESS_EQUALS | GREATER | GREATER_EQUALS | IN => {
            call.args.iter_mut().for_each(make_exact)
        }
        // These take no longer on a large value.
        CONDITIONAL | LOGICAL_AND | LOGICAL_OR | LOGICAL_NOT | NOT_STRICTLY_FALSE => {}
        INDEX => call.args.iter_mut().skip(1).for_each(meter),
        // Their target, `optional`, is a namespace.
        "of" | "ofNonZeroValue" | "none" => call.args.iter_mut().for_each(meter),
        name => {
            if name == "matches" {
                call.args.splice(..0, call.target.take().map(|text| *text));
                call.func_name = rule_budget::MATCHES.into();
            }
            call.target.as_deref_mut().into_iter().chain(&mut call.args).for_each(meter);
        }
    }
}

fn make_exact(operand: &mut IdedExpr) {
    wrap(operand, decimal::TO_EXACT);
    meter(operand);
}

fn meter(expression: &mut IdedExpr) {
    wrap(expression, rule_budget::METER);
}

fn wrap(expression: &mut IdedExpr, function: &str) {
    let inner = IdedExpr { id: expression.id, expr: std::mem::take(&mut expression.expr) };
    expression.expr = Expr::Call(CallExpr { func_name: function.into(), target: None, args: vec![inner] });
}

impl Rule {
    /// A rule that cannot be evaluated is broken, never skipped.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        let count_pass = || {
            budget::spend(self.steps_per_pass);
            false
        };
        let mut context = Context::with_env(Arc::clone(&ENVIRONMENT));
        // The interpreter asks at each turn of a loop.
        context.set_interrupt(&count_pass);
        count_pass();
        let whole = self.reads_self.then_some(("self", value));
        for (name, value) in whole.into_iter().chain(self.fields.iter().map(|name| (&**name, &value[name]))) {
            let value = decimal::to_cel(value);
            rule_budget::spend_on(value.as_ref());
            context.add_variable_as_val(name, value);
        }
        let message = match context.resolve(&self.expression) {
            Ok(cel::Value::Bool(true)) => return Ok(()),
            Ok(cel::Value::Bool(false)) => self.message.clone(),
            Ok(_) => format!("{} (the rule gave neither true nor false)", self.message),
            Err(error) => format!("{} (the rule could not be evaluated: {error})", self.message),
        };
        budget::spend(message.len());
        Err(message)
    }
}

/// Whether rules stand beside a `$ref` anywhere, where drafts before 2019 would ignore them.
pub fn lie_beside_a_reference(schema: &Value) -> bool {
    match schema {
        Value::Object(members) => {
            (members.contains_key(KEYWORD) && members.contains_key("$ref"))
                || members.values().any(lie_beside_a_reference)
        }
        Value::Array(items) => items.iter().any(lie_beside_a_reference),
        _ => false,
    }
}

struct Rules(Vec<Rule>);

pub fn keyword<'a>(
    schema: &'a Map<String, Value>,
    rules: &'a Value,
    _: Location,
) -> Result<Box<dyn for<'i> Keyword<'i, Text>>, ValidationError<'a>> {
    Ok(Box::new(Rules(compile(rules, schema.get("properties")).map_err(ValidationError::schema)?)))
}

impl<'i> Keyword<'i, Text> for Rules {
    fn validate(&self, instance: Node<'i>) -> Result<(), ValidationError<'i>> {
        self.iter_errors(instance).next().map_or(Ok(()), Err)
    }

    fn is_valid(&self, instance: Node<'i>) -> bool {
        self.validate(instance).is_ok()
    }

    fn iter_errors(&self, instance: Node<'i>) -> Box<dyn Iterator<Item = ValidationError<'i>> + 'i> {
        budget::spend(instance.value_bytes());
        let value = instance.value();
        // As with other keywords, a nullable value that is null has nothing to check.
        let broken: Vec<_> =
            self.0.iter().filter(|_| !value.is_null()).filter_map(|rule| rule.check(&value).err()).collect();
        Box::new(broken.into_iter().map(|message| -> ValidationError<'i> { ValidationError::custom(message) }))
    }
}
