//! The thread that runs the batch.

use super::completion::Completion;
use super::format::{Format, Tasks};
use super::{ApiError, Chat, Metrics, prose};
use crate::Options;
use crate::extract::{DocumentRun, Runner};
use crate::generate::Request;
use crate::record::Record;
use serde_json::{Value, json};
use std::collections::{HashMap, VecDeque};
use std::sync::mpsc::Receiver;

/// A reply that is made up has no document whose length would bound it.
const MAX_COMPOSED_TOKENS: usize = 4096;

pub enum Event {
    /// More of a streamed text.
    Piece(String),
    Done(Result<Completion, ApiError>),
}

/// It is closed once the client has left.
pub type Events = tokio::sync::mpsc::UnboundedSender<Event>;

pub struct Order {
    work: Work,
    client: Client,
}

enum Work {
    Structured(Box<DocumentRun>),
    Prose(Request),
}

struct Client {
    events: Events,
    format: Option<Format>,
    stops: Vec<String>,
}

impl Order {
    /// Compiles the schema and scans the text. Either may be slow, so this is not for the thread that runs the batch.
    pub fn new(chat: Chat, tasks: &Tasks, events: Events) -> Result<Self, ApiError> {
        let client = Client { events, format: chat.format.clone(), stops: chat.stops.clone() };
        let Some(format) = &client.format else {
            return Ok(Self { work: Work::Prose(prose::request(chat, &client.events)), client });
        };
        let task = tasks.get(format, &chat)?;
        let default = (!chat.options.grounded).then(|| task.max_reply_tokens(&chat.last).max(MAX_COMPOSED_TOKENS));
        let task =
            task.with_limits(Options { max_reply_tokens: chat.options.max_reply_tokens.or(default), ..chat.options });
        let document = DocumentRun::new(chat.last, &task).map_err(|cause| ApiError::invalid("messages", cause))?;
        Ok(Self { work: Work::Structured(Box::new(document)), client })
    }
}

/// Returns once no order is open and none can come.
pub fn work(mut runner: Runner, orders: &Receiver<Order>, metrics: &Metrics) {
    let (mut queue, mut running) = (VecDeque::<Order>::new(), HashMap::<u64, Client>::new());
    loop {
        if queue.is_empty() && running.is_empty() {
            let Ok(order) = orders.recv() else { return };
            queue.push_back(order);
        }
        queue.extend(orders.try_iter());
        let open = queue.len() + running.len();
        queue.retain(|order| !order.client.events.is_closed());
        running.extract_if(|_, client| client.events.is_closed()).for_each(|(number, _)| runner.cancel(number));
        metrics.count_abandoned(open - queue.len() - running.len());

        while let Some(Order { work, client }) = queue.pop_front_if(|_| runner.has_place()) {
            let number = match work {
                Work::Structured(document) => runner.add(*document),
                Work::Prose(request) => runner.ask(request),
            };
            running.insert(number, client);
        }
        runner.step();

        for (number, outcome) in std::mem::take(&mut runner.outcomes) {
            let record = Record::from(outcome);
            metrics.count_result(&record);
            if let Some(Client { events, format: Some(format), .. }) = running.remove(&number) {
                let _ = events.send(Event::Done(completion(record, &format)));
            }
        }
        for (number, reply) in runner.replies.drain(..) {
            metrics.count_usage(reply.usage);
            if let Some(Client { events, stops, .. }) = running.remove(&number) {
                let _ = events.send(Event::Done(prose::completion(reply, &stops)));
            }
        }
    }
}

fn completion(record: Record, format: &Format) -> Result<Completion, ApiError> {
    if let Some(failure) = record.error {
        return Err(failure.into());
    }
    let Value::Object(mut report) = json!(record) else { unreachable!("a record is an object") };
    // OpenAI's own members say these.
    report.retain(|member, _| !["ok", "tool", "value", "usage"].contains(&&**member));
    report.entry("confidence").or_insert(json!({}));
    let (tool, text) = format.read(record.tool, &record.value);
    Ok(Completion {
        finish_reason: if tool.is_some() { "tool_calls" } else { "stop" },
        tool,
        text,
        usage: record.usage.unwrap_or_default(),
        report: Some(report.into()),
    })
}
