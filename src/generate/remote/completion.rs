//! What a server's chat completion says.

use super::client::{Answer, Client};
use crate::generate::{Finish, Usage};
use serde_json::Value;

pub struct Completion {
    /// Without the thinking, where the server keeps that apart.
    pub text: String,
    pub finish: Finish,
    pub has_thinking: bool,
}

impl Completion {
    pub fn read(Answer { body, complaint, .. }: &Answer, client: &Client) -> Result<Self, Finish> {
        let choice = &body["choices"][0];
        let (message, content) = (&choice["message"], &choice["message"]["content"]);
        if message.is_null() {
            return Err(Finish::failed(format!("no chat completion came: {complaint}")));
        }
        // Mistral gives a list of parts, of which some are thinking.
        let parts =
            |kind: &'static str| content.as_array().into_iter().flatten().filter(move |part| part["type"] == kind);
        let text = match (&message["tool_calls"][0]["function"]["arguments"], content) {
            (Value::String(text), _) | (Value::Null, Value::String(text)) => text.clone(),
            (Value::Null, _) => parts("text").filter_map(|part| part["text"].as_str()).collect(),
            (arguments, _) => arguments.to_string(),
        };
        let is_filled = |name: &str| message[name].as_str().is_some_and(|text| !text.is_empty());
        let has_thinking = is_filled("reasoning")
            || is_filled("reasoning_content")
            || parts("thinking").next().is_some()
            || text.trim_start().starts_with("<think>")
            || count(&body["usage"]["completion_tokens_details"]["reasoning_tokens"]) > 0
            // Some servers hide the thinking altogether.
            || (text.is_empty() && choice["finish_reason"] == "length");
        let finish = match (choice["finish_reason"].as_str(), message["refusal"].as_str()) {
            (Some("length" | "model_length"), _) => Finish::Length,
            (Some(reason @ ("content_filter" | "abort" | "error")), _) => {
                Finish::failed(format!("the server broke off the reply ({reason})"))
            }
            (_, Some(refusal)) if !refusal.is_empty() => {
                Finish::failed(client.safe(&format!("the model refused: {refusal}")))
            }
            _ => Finish::Stop,
        };
        Ok(Self { text, finish, has_thinking })
    }
}

pub fn usage(answer: &Answer) -> Usage {
    let usage = &answer.body["usage"];
    Usage { prompt_tokens: count(&usage["prompt_tokens"]), reply_tokens: count(&usage["completion_tokens"]) }
}

fn count(tokens: &Value) -> usize {
    tokens.as_u64().and_then(|count| u32::try_from(count).ok()).unwrap_or(0) as usize
}
