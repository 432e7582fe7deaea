//! One document's attempts, as a state machine that is handed replies.

use super::document::Document;
use super::faithful::{self, Checked};
use super::outcome::{Extraction, Failure, Outcome, Reason, RejectedReply};
use super::{Task, prompt, watch};
use crate::generate::{Finish, Message, Reply, Request, Role, Usage};
use crate::json::Dialect;
use crate::{Kind, Rejection};
use serde_json::Value;
use std::sync::Arc;
use std::time::Duration;

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(30);

/// What the loop knows of its generators.
#[derive(Clone, Copy)]
pub struct Models {
    pub wants_backoff: bool,
    pub is_deterministic: bool,
    pub can_escalate: bool,
}

pub struct Job {
    /// When the next request is due, or `None` while one is open.
    pub resting_until: Option<Duration>,
    /// Whether the request goes to the stronger model.
    pub escalated: bool,
    document: Arc<Document>,
    deadline: Option<Duration>,
    attempts: usize,
    usage: Usage,
    rejected: Vec<RejectedReply>,
    /// What the rejected attempts said, as far as it could be read.
    earlier_values: Vec<Value>,
    greedy_turns: Vec<Vec<Message>>,
}

impl Job {
    pub fn new(text: String, task: &Task, now: Duration) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Err("the document is empty".into());
        }
        if text.contains('\0') {
            return Err("the document is binary data, not text".into());
        }
        Ok(Self {
            resting_until: Some(now),
            escalated: false,
            document: Arc::new(Document::new(text)),
            deadline: task.options.deadline.map(|limit| now.saturating_add(limit)),
            attempts: 0,
            usage: Usage::default(),
            rejected: Vec::new(),
            earlier_values: Vec::new(),
            greedy_turns: Vec::new(),
        })
    }

    /// The document and, for a repair, the latest reply and its errors.
    fn turns(&self) -> Vec<Message> {
        let repair = self
            .rejected
            .last()
            .map(|last| [Message::new(Role::Assistant, &last.reply), prompt::repair(&last.rejection)]);
        [prompt::document(&self.document.text)].into_iter().chain(repair.into_iter().flatten()).collect()
    }

    fn next_is_last(&self, task: &Task) -> bool {
        self.attempts > 0 && self.attempts + 1 == task.options.max_attempts
    }

    pub fn request_if_due(&mut self, conversation: u64, task: &Task, now: Duration) -> Option<Request> {
        self.resting_until.take_if(|until| *until <= now)?;
        let options = &task.options;
        let temperature = if self.escalated || self.next_is_last(task) { 0.0 } else { options.temperature };
        let turns = self.turns();
        if temperature == 0.0 {
            self.greedy_turns.push(turns.clone());
        }
        self.attempts += 1;
        // From the text, not from its place in the batch, so that its neighbours cannot change a result.
        let mix = |seed: u64, byte: u8| (seed ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
        Some(Request {
            conversation,
            opening: Arc::clone(&task.opening),
            constraint: options.masked.then(|| task.schema.clone()),
            watch: options.masked.then(|| watch::watch(Arc::clone(&task.shapes), Arc::clone(&self.document))),
            temperature,
            seed: turns[0].content.bytes().chain((self.attempts as u64).to_le_bytes()).fold(options.seed, mix),
            max_reply_tokens: task.max_reply_tokens(&turns[0].content),
            token_budget: options.token_budget.map(|budget| budget.saturating_sub(self.usage.total())),
            time_limit: self.deadline.map(|deadline| deadline.saturating_sub(now)),
            turns,
        })
    }

    /// Returns the outcome, or `None` if there is to be another attempt.
    pub fn receive(&mut self, reply: Reply, task: &Task, models: Models, now: Duration) -> Option<Outcome> {
        self.usage += reply.usage;
        self.deadline = self.deadline.map(|deadline| deadline.saturating_add(reply.waited));
        let verdict = match reply.finish {
            _ if task.options.token_budget.is_some_and(|budget| self.usage.total() > budget) => {
                return self.out_of_tokens(task);
            }
            Finish::OutOfTokens => {
                self.attempts -= usize::from(reply.usage.total() == 0);
                return self.out_of_tokens(task);
            }
            Finish::OutOfTime => return self.out_of_time(task),
            Finish::TooLong(cause) => {
                self.attempts -= 1;
                return self.give_up(Failure::new(Reason::BadInput, cause));
            }
            Finish::Error { message, transient } => {
                let failure = Failure::new(Reason::ModelError, message);
                return if transient && self.may_retry(task) {
                    self.rest(task, models, now)
                } else {
                    self.fail(failure)
                };
            }
            Finish::Length => Err(Rejection::new(
                Kind::Truncated,
                format!("the reply was cut off after {} tokens", reply.usage.reply_tokens),
            )),
            Finish::Halted(halt) => {
                self.earlier_values.extend(halt.said);
                Err(halt.rejection)
            }
            Finish::Stop => self.judge(&reply.text, task),
        };
        match verdict {
            Ok(extraction) => Some(Ok(extraction)),
            Err(rejection) => {
                let failure = Failure::from(&rejection);
                self.rejected.push(RejectedReply { attempt: self.attempts, reply: reply.text, rejection });
                if !self.may_retry(task) {
                    return self.fail(failure);
                }
                if models.is_deterministic && self.greedy_turns.contains(&self.turns()) {
                    // The same model would only say the same again.
                    if !models.can_escalate {
                        return self.fail(failure);
                    }
                    self.escalated = true;
                }
                self.rest(task, models, now)
            }
        }
    }

    fn judge(&mut self, reply: &str, task: &Task) -> Result<Extraction, Rejection> {
        let masked = task.options.masked;
        let mut value =
            task.schema.recover(reply, if masked { Dialect::Masked } else { Dialect::Lenient })?.root().value();
        if masked {
            task.shapes.drop_declined(&mut value);
        }
        let mut warnings = faithful::drop_stutters(&mut value, &task.shapes, &self.document);
        let verdict = task
            .schema
            .validate(&value)
            .and_then(|()| faithful::check(&mut value, &self.earlier_values, &task.shapes, &self.document));
        let Checked { evidence, notes } = verdict.inspect_err(|_| self.earlier_values.push(value.clone()))?;

        let tool = (!task.schema.tool_list().is_empty()).then(|| value["name"].as_str().unwrap_or_default().to_owned());
        let (value, depth) = if tool.is_some() { (value["arguments"].take(), 1) } else { (value, 0) };
        warnings.extend(notes);
        Ok(Extraction {
            tool,
            value,
            attempts: self.attempts,
            sources: evidence
                .into_iter()
                .map(|(path, span)| (path.skip(depth).pointer(), self.document.characters(span)))
                .collect(),
            warnings: warnings
                .into_iter()
                .map(|mut warning| {
                    warning.path = warning.path.skip(depth);
                    warning.to_string()
                })
                .collect(),
            usage: self.usage,
            rejected: std::mem::take(&mut self.rejected),
        })
    }

    fn may_retry(&self, task: &Task) -> bool {
        self.attempts < task.options.max_attempts && !self.escalated
    }

    /// Schedules the next attempt, unless a limit comes first.
    fn rest(&mut self, task: &Task, models: Models, now: Duration) -> Option<Outcome> {
        let backoff = (FIRST_BACKOFF * (1 << (self.attempts - 1).min(16))).min(MAX_BACKOFF);
        let until = if models.wants_backoff { now + backoff } else { now };
        if self.deadline.is_some_and(|deadline| until >= deadline) {
            return self.out_of_time(task);
        }
        if task.options.token_budget.is_some_and(|budget| self.usage.total() >= budget) {
            return self.out_of_tokens(task);
        }
        self.escalated |= models.can_escalate && self.next_is_last(task);
        self.resting_until = Some(until);
        None
    }

    fn out_of_time(&mut self, task: &Task) -> Option<Outcome> {
        let seconds = task.options.deadline.unwrap_or_default().as_secs_f64();
        self.fail(Failure::new(Reason::DeadlineExceeded, format!("no valid value within the deadline of {seconds} s")))
    }

    fn out_of_tokens(&mut self, task: &Task) -> Option<Outcome> {
        let budget = task.options.token_budget.unwrap_or_default();
        self.fail(Failure::new(
            Reason::BudgetExceeded,
            format!("no valid value within the budget of {budget} tokens, prompts included"),
        ))
    }

    /// Ends on the last rejection if there is one, since a repair that cannot be asked changes nothing about it.
    fn give_up(&mut self, otherwise: Failure) -> Option<Outcome> {
        self.fail(self.rejected.last().map_or(otherwise, |last| Failure::from(&last.rejection)))
    }

    fn fail(&mut self, failure: Failure) -> Option<Outcome> {
        Some(Err(Failure {
            attempts: self.attempts,
            usage: self.usage,
            rejected: std::mem::take(&mut self.rejected),
            ..failure
        }))
    }
}
