//! Reads a request. A parameter is honoured, or asks for nothing, or is refused by name.

use super::ApiError;
use super::format::Format;
use crate::generate::{Message, Role};
use crate::{Options, json};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use std::time::Duration;

/// These label a request, or allow something without asking for it.
const WITHOUT_EFFECT: [&str; 7] =
    ["model", "user", "metadata", "safety_identifier", "prompt_cache_key", "service_tier", "parallel_tool_calls"];
const MAX_STOPS: usize = 16;
const MAX_STOP_BYTES: usize = 256;
const MAX_ATTEMPTS: usize = 10;

pub struct Chat {
    /// Every system and developer message, as one.
    pub system: String,
    /// Those before the last.
    pub turns: Vec<Message>,
    pub last: String,
    /// Without one, the answer is prose.
    pub format: Option<Format>,
    pub options: Options,
    pub stops: Vec<String>,
    pub streams: bool,
    pub streams_usage: bool,
}

/// The `formwork` parameter.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Extension {
    grounded: bool,
    confidence: bool,
    max_attempts: Option<usize>,
    /// In seconds.
    deadline: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StreamOptions {
    include_usage: bool,
}

struct Parameters(Map<String, Value>);

impl Parameters {
    fn value(&mut self, name: &str) -> Value {
        self.0.shift_remove(name).unwrap_or_default()
    }

    fn take<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>, ApiError> {
        serde_json::from_value(self.value(name)).map_err(|error| ApiError::invalid(name, error))
    }

    fn options(&mut self) -> Result<Options, ApiError> {
        let Extension { grounded, confidence, max_attempts, deadline } = self.take("formwork")?.unwrap_or_default();
        let default = Options::default();
        let max_attempts = max_attempts.unwrap_or(default.max_attempts);
        require((1..=MAX_ATTEMPTS).contains(&max_attempts), "formwork.max_attempts", "must be from 1 to 10")?;
        let deadline = deadline.map(Duration::try_from_secs_f64).transpose();
        let temperature = self.take("temperature")?.unwrap_or(0.0);
        require((0.0..=2.0).contains(&temperature), "temperature", "must be from 0 to 2")?;
        let limit = self.take("max_completion_tokens")?.or(self.take::<std::num::NonZero<usize>>("max_tokens")?);
        Ok(Options {
            grounded,
            confidence,
            max_attempts,
            deadline: deadline.map_err(|error| ApiError::invalid("formwork.deadline", error))?,
            temperature,
            seed: self.take::<i64>("seed")?.map_or_else(|| fastrand::u64(..), i64::cast_unsigned),
            max_reply_tokens: limit.map(usize::from),
            // The limit of the body has done this.
            max_document_bytes: usize::MAX,
            ..default
        })
    }

    fn stops(&mut self) -> Result<Vec<String>, ApiError> {
        let stops: Vec<String> = match self.0.get("stop") {
            Some(Value::String(_)) => self.take("stop")?.into_iter().collect(),
            _ => self.take("stop")?.unwrap_or_default(),
        };
        let fits = stops.len() <= MAX_STOPS && stops.iter().all(|stop| (1..=MAX_STOP_BYTES).contains(&stop.len()));
        require(fits, "stop", "takes up to 16 texts of 1 to 256 bytes")?;
        Ok(stops)
    }

    fn refuse_the_rest(self) -> Result<(), ApiError> {
        let neutral = json!({
            "n": 1, "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0, "logit_bias": {}, "logprobs": false,
            "top_logprobs": 0, "store": false, "modalities": ["text"], "reasoning_effort": "none",
        });
        for (name, value) in
            self.0.iter().filter(|(name, value)| !value.is_null() && !WITHOUT_EFFECT.contains(&&***name))
        {
            match neutral.get(name) {
                Some(neutral) if jsonschema::json::cmp::equal(neutral, value) => {}
                Some(neutral) => return Err(ApiError::unsupported(name, format!("only {neutral} is supported"))),
                None => return Err(ApiError::unsupported(name, "is not supported")),
            }
        }
        Ok(())
    }
}

fn require(holds: bool, parameter: &str, rule: &str) -> Result<(), ApiError> {
    if holds { Ok(()) } else { Err(ApiError::invalid(parameter, rule)) }
}

impl Chat {
    pub fn parse(body: &[u8]) -> Result<Self, ApiError> {
        let body = str::from_utf8(body).map_err(|error| error.to_string()).and_then(json::parse_value);
        let Value::Object(members) = body.map_err(|cause| ApiError::invalid(None, cause))? else {
            return Err(ApiError::invalid(None, "must be a JSON object"));
        };
        let mut parameters = Parameters(members);
        let given = parameters.value("messages");
        let (mut system, mut turns) = messages(&given)?;
        // Instructions with nothing after them are the request.
        let last = turns.pop().unwrap_or_else(|| Message::new(Role::User, std::mem::take(&mut system)));
        require(last.role == Role::User, "messages", "the last may not be the assistant's")?;
        let is_text = !last.content.trim().is_empty() && !last.content.contains('\0');
        require(is_text, "messages", "the last is empty, or is binary data")?;
        let [response_format, tools, tool_choice] =
            ["response_format", "tools", "tool_choice"].map(|name| parameters.value(name));
        let mut chat = Self {
            system,
            turns,
            last: last.content,
            format: Format::parse(&response_format, &tools, &tool_choice)?,
            options: parameters.options()?,
            stops: parameters.stops()?,
            streams: parameters.take("stream")?.unwrap_or(false),
            streams_usage: parameters.take::<StreamOptions>("stream_options")?.unwrap_or_default().include_usage,
        };
        parameters.refuse_the_rest()?;
        if given.as_array().and_then(|given| given.last()).is_some_and(|last| last["role"] == "tool") {
            chat.last.extend(chat.format.as_ref().and_then(Format::advice_after_a_call));
        }
        match &chat.format {
            Some(_) if !chat.stops.is_empty() => {
                Err(ApiError::unsupported("stop", "would cut a structured answer short"))
            }
            None if chat.options.grounded || chat.options.confidence => {
                Err(ApiError::unsupported("formwork", "grounded and confidence need response_format or tools"))
            }
            _ => Ok(chat),
        }
    }
}

/// Chat templates differ in all but one system message and turns that alternate, so that is what they get.
fn messages(messages: &Value) -> Result<(String, Vec<Message>), ApiError> {
    let messages = messages.as_array().ok_or_else(|| ApiError::invalid("messages", "must be a list"))?;
    let (mut system, mut turns) = (Vec::new(), Vec::<Message>::new());
    for (index, message) in messages.iter().enumerate() {
        let text = content(message)
            .ok_or_else(|| ApiError::unsupported(&format!("messages[{index}].content"), "only text is supported"))?;
        let (role, text) = match message["role"].as_str() {
            Some("system" | "developer") => {
                system.push(text);
                continue;
            }
            Some("user") => (Role::User, text),
            Some("assistant") => (Role::Assistant, text),
            Some("tool") => (Role::User, format!("The tool returned:\n{text}")),
            _ => return Err(ApiError::invalid(&*format!("messages[{index}].role"), "is not a known role")),
        };
        match turns.last_mut().filter(|last| last.role == role) {
            Some(last) => last.content.extend(["\n\n", &text]),
            None => turns.push(Message::new(role, text)),
        }
    }
    Ok((system.join("\n\n"), turns))
}

/// A call of a tool is shown as the model would have written it.
fn content(message: &Value) -> Option<String> {
    let mut parts = match &message["content"] {
        Value::Null => Vec::new(),
        Value::Array(parts) => {
            parts.iter().map(|part| part["text"].as_str().map(String::from)).collect::<Option<_>>()?
        }
        text => vec![text.as_str()?.to_owned()],
    };
    for call in message["tool_calls"].as_array().into_iter().flatten().map(|call| &call["function"]) {
        parts.push(format!(r#"{{"name": {}, "arguments": {}}}"#, call["name"], call["arguments"].as_str()?));
    }
    parts.retain(|part| !part.is_empty());
    Some(parts.join("\n"))
}
