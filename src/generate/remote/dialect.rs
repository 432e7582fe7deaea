//! Which parameters a server takes. Every one but the model and the messages is refused by some server.

use super::wire;
use crate::generate::Request;
use serde_json::{Value, json};

const TOOL: &str = "record";
/// What a model that cannot be kept from thinking gets on top of the reply limit.
const THINKING_TOKENS: usize = 16_384;

/// How to ask for a schema, from the strongest way to the weakest.
#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Schema,
    Tool,
    Prompt,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Dialect {
    /// Whether to send `reasoning_effort: "none"`, without which Ollama and others think first.
    pub turns_thinking_off: bool,
    /// Whether the model thinks anyway. Servers count that against the reply limit.
    pub thinks: bool,
    takes_temperature: bool,
    takes_seed: bool,
    limit_name: &'static str,
}

impl Default for Dialect {
    fn default() -> Self {
        Self {
            turns_thinking_off: true,
            thinks: false,
            takes_temperature: true,
            takes_seed: true,
            limit_name: "max_tokens",
        }
    }
}

impl Dialect {
    /// The same without a parameter that the refusal, in lower case, names.
    pub fn avoiding(self, refusal: &str, request: &Request) -> Option<Self> {
        let names = |word| refusal.contains(word);
        if self.turns_thinking_off && (names("reasoning") || names("think")) {
            Some(Self { turns_thinking_off: false, ..self })
        } else if self.limit_name == "max_tokens" && names("max_completion_tokens") {
            // It is OpenAI's reasoning models that ask for this name.
            Some(Self { limit_name: "max_completion_tokens", thinks: true, ..self })
        } else if self.takes_seed && request.temperature > 0.0 && names("seed") {
            Some(Self { takes_seed: false, ..self })
        } else if self.takes_temperature && names("temperature") {
            Some(Self { takes_temperature: false, ..self })
        } else {
            None
        }
    }

    pub fn with_thinking_left_on(self) -> Self {
        Self { turns_thinking_off: false, ..self }
    }

    pub fn names_limit(self, refusal: &str) -> bool {
        refusal.contains(self.limit_name)
    }

    /// The most tokens that the server should generate, if that is a number which servers take.
    pub fn limit(self, request: &Request, spent: usize) -> Option<i32> {
        let wanted = request.max_reply_tokens.saturating_add(if self.thinks { THINKING_TOKENS } else { 0 });
        let left = request.token_budget.map_or(usize::MAX, |budget| budget.saturating_sub(spent));
        i32::try_from(wanted.min(left)).ok()
    }

    pub fn set_limit(self, body: &mut Value, limit: i32) {
        body[self.limit_name] = limit.into();
    }

    /// The request's body, without a limit.
    pub fn body(self, model: &str, request: &Request, way: Way, schema: &Value) -> Value {
        let mut body = json!({"model": model, "messages": wire::messages(request)});
        if self.turns_thinking_off {
            body["reasoning_effort"] = "none".into();
        }
        if self.takes_temperature {
            body["temperature"] = request.temperature.into();
        }
        if self.takes_seed && request.temperature > 0.0 {
            body["seed"] = (request.seed % (1 << 31)).into();
        }
        match way {
            Way::Schema => {
                let format = json!({"name": TOOL, "strict": true, "schema": schema});
                body["response_format"] = json!({"type": "json_schema", "json_schema": format});
            }
            Way::Tool => {
                body["tools"] = json!([{"type": "function", "function": {"name": TOOL, "parameters": schema}}]);
                body["tool_choice"] = json!({"type": "function", "function": {"name": TOOL}});
            }
            Way::Prompt => {}
        }
        body
    }
}
