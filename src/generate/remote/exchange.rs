//! One request to a server: the ways of asking for a schema, the retries, and what the answer means.

use super::client::{Answer, Client};
use super::wire;
use crate::generate::http;
use crate::generate::{Finish, Reply, Request, Usage};
use regex::Regex;
use serde_json::{Value, json};
use std::sync::{Arc, LazyLock, Mutex, mpsc};
use std::time::{Duration, Instant};

/// A server on a CPU may work through a whole batch before it gets to this request.
const MAX_WAIT: Duration = Duration::from_secs(1800);
const TOOL: &str = "record";

/// No two servers say it alike.
static LACKS_CONTEXT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)context[ _](length|size|window)|(prompt|input) is too long|maximum model length").unwrap()
});

/// How to ask for a schema, from the strongest way to the weakest.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    Schema,
    Tool,
    Prompt,
}

pub struct Upstream {
    pub client: Client,
    pub model: String,
    /// The latest schema and the way that worked for it. A server may refuse one schema and take another.
    proven: Mutex<(Value, Way)>,
}

impl Upstream {
    pub fn new(client: Client, model: String) -> Self {
        Self { client, model, proven: Mutex::new((Value::Null, Way::Prompt)) }
    }
}

pub struct Exchange {
    upstream: Arc<Upstream>,
    request: Request,
    abandoned: mpsc::Receiver<()>,
    started: Instant,
}

impl Exchange {
    pub fn new(upstream: Arc<Upstream>, request: Request, abandoned: mpsc::Receiver<()>) -> Self {
        Self { upstream, request, abandoned, started: Instant::now() }
    }

    pub fn run(self) -> Reply {
        let reply = self.negotiate().and_then(|answer| self.read(answer));
        reply.unwrap_or_else(|finish| Reply::new(self.request.conversation, "", finish))
    }

    /// Asks in ever plainer ways, until the server takes one.
    fn negotiate(&self) -> Result<Answer, Finish> {
        let shapes = self.request.constraint.as_ref().map(|schema| schema.shapes()).transpose();
        let schema = shapes.map_err(Finish::failed)?.map_or(Value::Null, |shapes| wire::schema(&shapes));
        let mut way = match &*self.upstream.proven.lock().unwrap() {
            _ if schema.is_null() => Way::Prompt,
            (known, way) if *known == schema => *way,
            _ => Way::Schema,
        };
        let most = self.request.max_reply_tokens.min(self.request.token_budget.unwrap_or(usize::MAX));
        let mut max_tokens = i32::try_from(most).ok();
        loop {
            let answer = self.send(&self.body(way, &schema, max_tokens))?;
            let is_refusal = [400, 413, 422, 500, 501].contains(&answer.status);
            let lacks_context = LACKS_CONTEXT.is_match(&answer.body.to_string());
            match answer.status {
                200..=299 => {
                    *self.upstream.proven.lock().unwrap() = (schema, way);
                    return Ok(answer);
                }
                _ if !is_refusal => return Err(Finish::failed(answer.complaint)),
                // vLLM wants room for all of `max_tokens`, and some of OpenAI's models refuse it.
                _ if (lacks_context || answer.complaint.contains("max_tokens")) && max_tokens.take().is_some() => {}
                status if lacks_context || status == 413 => return Err(Finish::TooLong(answer.complaint)),
                _ if way == Way::Prompt => return Err(Finish::failed(answer.complaint)),
                _ if way == Way::Schema && schema["type"] == "object" => way = Way::Tool,
                _ => way = Way::Prompt,
            }
        }
    }

    fn body(&self, way: Way, schema: &Value, max_tokens: Option<i32>) -> Value {
        let Request { temperature, seed, .. } = self.request;
        let mut body = json!({"model": self.upstream.model, "messages": wire::messages(&self.request), "temperature": temperature});
        if let Some(most) = max_tokens {
            body["max_tokens"] = most.into();
        }
        if temperature > 0.0 {
            body["seed"] = (seed % (1 << 31)).into();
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

    fn time_left(&self) -> Duration {
        self.request.time_limit.map_or(Duration::MAX, |limit| limit.saturating_sub(self.started.elapsed()))
    }

    /// Tries again while the server is busy, broken or out of reach.
    fn send(&self, body: &Value) -> Result<Answer, Finish> {
        let mut retries = 0;
        loop {
            let answer = self.upstream.client.send("chat/completions", Some(body), self.time_left().min(MAX_WAIT));
            let retry_after = match &answer {
                Ok(found) if !is_transient(found) => return answer.map_err(Finish::failed),
                Ok(found) => found.retry_after,
                Err(_) => None,
            };
            let pause = http::pause(retries, retry_after);
            if pause >= self.time_left() {
                return Err(Finish::OutOfTime);
            }
            if !http::is_worth_retrying(retries, pause)
                || self.abandoned.recv_timeout(pause) != Err(mpsc::RecvTimeoutError::Timeout)
            {
                return Err(Finish::failed(answer.map_or_else(|cause| cause, |answer| answer.complaint)));
            }
            retries += 1;
        }
    }

    fn read(&self, Answer { body, complaint, .. }: Answer) -> Result<Reply, Finish> {
        let choice = &body["choices"][0];
        let text = match (&choice["message"]["tool_calls"][0]["function"]["arguments"], &choice["message"]) {
            (Value::String(arguments), _) => arguments.clone(),
            (Value::Null, Value::Null) => return Err(Finish::failed(format!("no chat completion came: {complaint}"))),
            (Value::Null, message) => message["content"].as_str().unwrap_or_default().to_owned(),
            (arguments, _) => arguments.to_string(),
        };
        let tokens =
            |name| body["usage"][name].as_u64().and_then(|count| u32::try_from(count).ok()).unwrap_or(0) as usize;
        let usage = Usage { prompt_tokens: tokens("prompt_tokens"), reply_tokens: tokens("completion_tokens") };
        let finish = match (choice["finish_reason"].as_str(), choice["message"]["refusal"].as_str()) {
            (Some("length"), _) => Finish::Length,
            (Some(reason @ ("content_filter" | "abort" | "error")), _) => {
                Finish::failed(format!("the server broke off the reply ({reason})"))
            }
            (_, Some(refusal)) if !refusal.is_empty() => {
                Finish::failed(self.upstream.client.safe(&format!("the model refused: {refusal}")))
            }
            _ if usage.reply_tokens > self.request.max_reply_tokens => Finish::Length,
            _ => Finish::Stop,
        };
        Ok(Reply { usage, ..Reply::new(self.request.conversation, text, finish) })
    }
}

/// llama-server answers 500 to some schemas, and to tools that its template lacks.
fn is_about_the_way(answer: &Answer) -> bool {
    ["schema", "grammar", "tool", "response_format"].iter().any(|word| answer.complaint.contains(word))
}

fn is_transient(answer: &Answer) -> bool {
    match answer.status {
        500 => !is_about_the_way(answer) && !LACKS_CONTEXT.is_match(&answer.complaint),
        status => matches!(status, 408 | 429 | 502..),
    }
}
