//! From `response_format` and `tools` to a task. A client's schema can refer to no file and no address.

use super::{ApiError, Chat};
use crate::lru::Lru;
use crate::{Acceptor, Options, Schema, Task, TaskError};
use serde_json::{Value, json};
use std::sync::Mutex;

const MAX_TOOLS: usize = 128;

/// What a structured answer may be: the content, or a call of one of the tools.
#[derive(Clone, PartialEq)]
pub struct Format {
    content: Option<Content>,
    tools: Vec<(String, String)>,
}

/// Schemas are held as text, in which the order of fields counts.
#[derive(Clone, PartialEq)]
enum Content {
    Json(String),
    Prose,
}

/// The name by which the model chooses to call no tool. No client's tool can have it, as it has a space.
const NO_TOOL: &str = "chat reply";

impl Format {
    pub fn parse(response_format: &Value, tools: &Value, choice: &Value) -> Result<Option<Self>, ApiError> {
        let content = match response_format["type"].as_str() {
            _ if response_format.is_null() => Content::Prose,
            Some("text") => Content::Prose,
            Some("json_object") => Content::Json(described(response_format, "schema", json!({"type": "object"}))),
            Some("json_schema") if !response_format["json_schema"]["schema"].is_null() => {
                Content::Json(described(&response_format["json_schema"], "schema", Value::Null))
            }
            _ => {
                return Err(ApiError::invalid(
                    "response_format",
                    "takes text, json_object, or json_schema with a schema",
                ));
            }
        };
        let mut tools = match tools {
            Value::Null => Vec::new(),
            Value::Array(tools) if tools.len() <= MAX_TOOLS => {
                tools.iter().enumerate().map(tool).collect::<Result<_, _>>()?
            }
            _ => return Err(ApiError::invalid("tools", "must be a list of at most 128")),
        };
        let must_call = !(choice.is_null() || choice == "auto" || choice == "none");
        tools.retain(|(name, _)| {
            if must_call { choice == "required" || choice["function"]["name"] == *name } else { choice != "none" }
        });
        if must_call && tools.is_empty() {
            return Err(ApiError::invalid("tool_choice", "takes none, auto, required, or a function that is in tools"));
        }
        let is_structured = content != Content::Prose || !tools.is_empty();
        Ok(is_structured.then(|| Self { content: (!must_call).then_some(content), tools }))
    }

    fn schema(&self) -> Result<Schema, TaskError> {
        let parse = |text: &str| serde_json::from_str(text).unwrap_or_default();
        let content = self.content.as_ref().map(|content| match content {
            Content::Json(schema) => parse(schema),
            Content::Prose => json!({
                "description": "Answer a greeting, a general question, or anything else.",
                "type": "object", "properties": {"answer": {"type": "string", "x-source": "inferred"}}, "required": ["answer"],
            }),
        });
        Ok(match content {
            Some(content) if self.tools.is_empty() => Schema::new(content)?,
            content => {
                let schemas = Schema::many(self.tools.iter().map(|(_, schema)| parse(schema)).chain(content))?;
                let names = self.tools.iter().map(|(name, _)| name.clone()).chain([NO_TOOL.to_owned()]);
                Schema::tools(names.zip(schemas).collect())?
            }
        })
    }

    /// Without it, a small model calls the same tool for ever.
    pub fn advice_after_a_call(&self) -> Option<String> {
        let may_choose = self.content.is_some() && !self.tools.is_empty();
        may_choose.then(|| format!("\n\nUse {NO_TOOL:?} to tell me, unless you need another tool."))
    }

    /// The tool that an answer calls, if any, and its arguments or else its content.
    pub fn read(&self, tool: Option<String>, value: &Value) -> (Option<String>, String) {
        match (tool.filter(|name| name != NO_TOOL), &self.content) {
            (None, Some(Content::Prose)) => (None, value["answer"].as_str().unwrap_or_default().to_owned()),
            (tool, _) => (tool, crate::json::inline(value)),
        }
    }
}

fn tool((index, tool): (usize, &Value)) -> Result<(String, String), ApiError> {
    let function = &tool["function"];
    let name = function["name"].as_str().filter(|name| !name.is_empty() && !name.contains(' '));
    let name = name.ok_or_else(|| {
        ApiError::unsupported(&format!("tools[{index}]"), "must be a function with a name of one word")
    })?;
    Ok((name.to_owned(), described(function, "parameters", json!({"type": "object", "additionalProperties": false}))))
}

/// The schema under `key`, with the description that stands beside it, since the prompt shows a schema's own.
fn described(holder: &Value, key: &str, default: Value) -> String {
    let mut schema = holder.get(key).filter(|schema| !schema.is_null()).cloned().unwrap_or(default);
    if let (Some(members), Some(description)) = (schema.as_object_mut(), holder["description"].as_str()) {
        let own = members.get("description").and_then(Value::as_str).filter(|own| *own != description);
        let both = own.map_or(description.to_owned(), |own| format!("{description}\n{own}"));
        members.insert("description".into(), both.into());
    }
    schema.to_string()
}

/// The latest formats, compiled, each with whether it is grounded.
#[derive(Default)]
pub struct Tasks(Mutex<Lru<((Format, bool), Task)>>);

impl Tasks {
    pub fn get(&self, format: &Format, chat: &Chat) -> Result<Task, ApiError> {
        let task = || {
            let task = self.compiled(format, chat.options.grounded)?;
            Ok::<_, TaskError>(task.after_chat(&chat.system, &chat.turns, &chat.last)?)
        };
        task().map_err(|error| {
            ApiError::invalid(if format.tools.is_empty() { "response_format" } else { "tools" }, error)
        })
    }

    fn compiled(&self, format: &Format, grounded: bool) -> Result<Task, TaskError> {
        let key = (format.clone(), grounded);
        if let Some((_, task)) = self.0.lock().unwrap().get(|(known, _)| *known == key) {
            return Ok(task.clone());
        }
        let task = Task::new(format.schema()?, &[], Options { grounded, ..Options::default() })?;
        Acceptor::new(task.schema())?;
        let mut kept = self.0.lock().unwrap();
        // A burst compiles the same task side by side, and must not push out all the others.
        kept.retain(|(known, _)| *known != key);
        kept.insert((key, task.clone()));
        Ok(task)
    }
}
