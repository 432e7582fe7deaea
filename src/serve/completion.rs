//! An answer in OpenAI's shape, whole or as server-sent events.

use super::worker::Event;
use crate::Usage;
use hyper::body::{Body, Bytes, Frame};
use serde_json::{Value, json};
use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::UNIX_EPOCH;
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::mpsc::UnboundedReceiver;

pub struct Completion {
    pub tool: Option<String>,
    /// The tool's arguments, or else the content.
    pub text: String,
    pub finish_reason: &'static str,
    pub usage: Usage,
    /// What the loop has to say of a structured answer.
    pub report: Option<Value>,
}

impl Completion {
    fn message(&self) -> Value {
        let Some(name) = &self.tool else { return json!({"role": "assistant", "content": self.text}) };
        let function = json!({"name": name, "arguments": self.text});
        let call = json!({"id": new_id("call_"), "type": "function", "function": function});
        json!({"role": "assistant", "content": null, "tool_calls": [call]})
    }

    fn usage(&self) -> Value {
        let usage = self.usage;
        json!({"prompt_tokens": usage.prompt_tokens, "completion_tokens": usage.reply_tokens, "total_tokens": usage.total()})
    }
}

fn new_id(prefix: &str) -> String {
    format!("{prefix}{:016x}", fastrand::u64(..))
}

/// What every part of one answer has in common.
pub struct Envelope {
    common: Value,
    pub streams: bool,
    streams_usage: bool,
}

impl Envelope {
    pub fn new(model: &str, streams: bool, streams_usage: bool) -> Self {
        let object = if streams { "chat.completion.chunk" } else { "chat.completion" };
        let created = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let common =
            json!({"id": new_id("chatcmpl-"), "object": object, "created": created, "model": model, "choices": []});
        Self { common, streams, streams_usage }
    }

    /// `kind` is `message` or `delta`. The part that ends an answer carries its finish reason and its report.
    fn part(&self, kind: &str, message: Value, ends: Option<&Completion>) -> Value {
        let mut part = self.common.clone();
        part["choices"] =
            json!([{"index": 0, kind: message, "finish_reason": ends.map(|ending| ending.finish_reason)}]);
        if let Some(report) = ends.and_then(|ending| ending.report.clone()) {
            part["formwork"] = report;
        }
        part
    }

    pub fn whole(&self, completion: Completion) -> Value {
        let mut whole = self.part("message", completion.message(), Some(&completion));
        whole["usage"] = completion.usage();
        whole
    }
}

/// The body of a streamed answer. It holds the request's place until it ends or is dropped.
pub struct Stream {
    envelope: Envelope,
    first: Option<Event>,
    events: UnboundedReceiver<Event>,
    sent_bytes: usize,
    place: Option<OwnedSemaphorePermit>,
}

impl Stream {
    pub fn new(
        envelope: Envelope,
        first: Event,
        events: UnboundedReceiver<Event>,
        place: OwnedSemaphorePermit,
    ) -> Self {
        Self { envelope, first: Some(first), events, sent_bytes: 0, place: Some(place) }
    }

    /// Clients join what the deltas hold, so only the first has the role.
    fn delta(&mut self, text: &str) -> Value {
        let delta =
            if self.sent_bytes == 0 { json!({"role": "assistant", "content": text}) } else { json!({"content": text}) };
        self.sent_bytes += text.len();
        delta
    }

    fn chunks(&mut self, event: Event) -> Vec<Value> {
        let (delta, ending) = match event {
            Event::Piece(text) => (self.delta(&text), None),
            Event::Done(Err(error)) => return vec![error.body],
            Event::Done(Ok(ending)) if ending.tool.is_some() => {
                let mut message = ending.message();
                message["tool_calls"][0]["index"] = 0.into();
                (message, Some(ending))
            }
            Event::Done(Ok(ending)) => {
                (self.delta(ending.text.get(self.sent_bytes..).unwrap_or_default()), Some(ending))
            }
        };
        let mut chunks = vec![self.envelope.part("delta", delta, None)];
        if let Some(ending) = ending {
            chunks.push(self.envelope.part("delta", json!({}), Some(&ending)));
            let mut last = self.envelope.common.clone();
            last["usage"] = ending.usage();
            chunks.extend(self.envelope.streams_usage.then_some(last));
        }
        chunks
    }
}

impl Body for Stream {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let event = match self.first.take() {
            None if self.place.is_some() => ready!(self.events.poll_recv(context)),
            first => first,
        };
        Poll::Ready(event.map(|event| {
            let is_last = matches!(event, Event::Done(_));
            self.place.take_if(|_| is_last);
            let chunks = self.chunks(event).into_iter().map(|chunk| chunk.to_string());
            let lines = chunks.chain(is_last.then(|| "[DONE]".into())).map(|data| format!("data: {data}\n\n"));
            Ok(Frame::data(lines.collect::<String>().into()))
        }))
    }
}
