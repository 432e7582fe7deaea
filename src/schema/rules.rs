//! Business rules in CEL: the `x-rules` keyword, at any depth, and lists of rules beside a schema.

use super::decimal;
use crate::json::{Node, Text};
use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr};
use cel::{Context, Env, RuntimeOptions};
use jsonschema::{Keyword, ValidationError, paths::Location};
use serde_json::{Map, Value};
use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

pub const KEYWORD: &str = "x-rules";
/// The steps of all loops in one evaluation.
const MAX_ITERATIONS: u64 = 100_000;
const MAX_RULE_BYTES: usize = 2_000;

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    environment.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    decimal::add_functions(&mut environment);
    Arc::new(environment)
});

pub struct Rule {
    expression: IdedExpr,
    message: String,
    /// The fields that it reads by their bare names.
    fields: BTreeSet<String>,
}

/// Compiles a list whose items are an expression, or `{"rule", "message"}`. With `properties`, a
/// misspelt field is caught here rather than read as null.
pub fn compile(rules: &Value, properties: Option<&Value>) -> Result<Vec<Rule>, String> {
    let rule = |entry: &Value| {
        let source = entry
            .as_str()
            .or(entry["rule"].as_str())
            .ok_or(r#"a rule is an expression or {"rule": ..., "message": ...}"#)?;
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
        Ok(Rule { expression, message, fields })
    };
    rules.as_array().ok_or("rules must be a list")?.iter().map(rule).collect()
}

/// Makes an expression's arithmetic exact, and collects the names that it does not bind itself.
fn prepare(expression: &mut IdedExpr, free_names: &mut BTreeSet<String>) {
    match &mut expression.expr {
        Expr::Ident(name) => drop(free_names.insert(name.clone())),
        Expr::Select(select) => prepare(&mut select.operand, free_names),
        Expr::List(list) => list.elements.iter_mut().for_each(|element| prepare(element, free_names)),
        Expr::Map(map) => {
            for entry in &mut map.entries {
                if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                    [&mut entry.key, &mut entry.value].into_iter().for_each(|part| prepare(part, free_names));
                }
            }
        }
        Expr::Comprehension(each) => {
            prepare(&mut each.iter_range, free_names);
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
            let arithmetic = ["_+_", "_-_", "_*_", "_/_", "_%_", "-_"].contains(&&*call.func_name);
            let comparison = ["_==_", "_!=_", "_<_", "_<=_", "_>_", "_>=_", "@in"].contains(&&*call.func_name);
            // A macro's own accumulator is no number of the user's.
            let accumulates = matches!(call.args.first(), Some(IdedExpr { expr: Expr::Ident(name), .. }) if name.starts_with(['@']) || name == "__result__");
            if (arithmetic || comparison) && !accumulates {
                call.args.iter_mut().for_each(|operand| wrap(operand, decimal::TO_EXACT));
                if arithmetic {
                    wrap(expression, decimal::TO_PLAIN);
                }
            }
        }
        _ => {}
    }
}

fn wrap(expression: &mut IdedExpr, function: &str) {
    expression.expr = Expr::Call(CallExpr { func_name: function.into(), target: None, args: vec![expression.clone()] });
}

impl Rule {
    /// A rule that cannot be evaluated is broken, never skipped.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        let mut context = Context::with_env(Arc::clone(&ENVIRONMENT));
        context.add_variable_as_val("self", decimal::to_cel(value));
        for name in &self.fields {
            context.add_variable_as_val(name, decimal::to_cel(&value[name]));
        }
        match context.resolve(&self.expression) {
            Ok(cel::Value::Bool(true)) => Ok(()),
            Ok(cel::Value::Bool(false)) => Err(self.message.clone()),
            Ok(_) => Err(format!("{} (the rule gave neither true nor false)", self.message)),
            Err(error) => Err(format!("{} (the rule could not be evaluated: {error})", self.message)),
        }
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
        let value = instance.value();
        // As with other keywords, a nullable value that is null has nothing to check.
        let broken: Vec<_> =
            self.0.iter().filter(|_| !value.is_null()).filter_map(|rule| rule.check(&value).err()).collect();
        Box::new(broken.into_iter().map(|message| -> ValidationError<'i> { ValidationError::custom(message) }))
    }
}
