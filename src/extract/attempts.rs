//! The attempts at one text, a whole document or a piece of one, as a state machine that is handed replies.

use super::check::{Answer, Checker, confidence};
use super::guide::early_stop;
use super::guide::steering::Steering;
use super::outcome::{Failure, Reason, RejectedReply};
use super::prompt::{self, Extent};
use super::reply_spec::ReplySpec;
use super::task::Task;
use crate::evidence::{DateOrder, IndexedText, Span};
use crate::generate::{Finish, Message, Reply, Request, Role, Usage, backoff};
use crate::json::Dialect;
use crate::schema::fault::{Kind, Rejection};
use serde_json::Value;
use std::sync::Arc;
use std::time::Duration;

/// What the loop knows of its generators.
#[derive(Clone, Copy)]
pub struct Models {
    pub wants_backoff: bool,
    pub is_deterministic: bool,
    pub can_escalate: bool,
}

/// The text, what is asked of it, and the limits.
pub struct Assignment {
    pub document: Arc<IndexedText>,
    pub spec: Arc<ReplySpec>,
    pub date_order: Option<DateOrder>,
    pub deadline: Option<Duration>,
    pub token_budget: Option<usize>,
}

pub enum Ending {
    Answer(Answer),
    /// The text and its reply do not fit the context together.
    TooLong(Failure),
    Failure(Failure),
}

pub struct Attempts {
    pub conversation: u64,
    /// Where the text lies in its document.
    pub span: Span,
    /// When the next request is due, or `None` while one is open.
    pub resting_until: Option<Duration>,
    /// Whether the request goes to the stronger model.
    pub escalated: bool,
    pub ending: Option<Ending>,
    pub count: usize,
    pub usage: Usage,
    pub rejected: Vec<RejectedReply>,
    assignment: Assignment,
    /// What the rejected attempts said, as far as it could be read.
    earlier_values: Vec<Value>,
    /// The prompts that were sent with no temperature, and so need not be sent again.
    greedy_turns: Vec<Vec<Message>>,
}

impl Attempts {
    pub fn new(conversation: u64, span: Span, assignment: Assignment) -> Self {
        Self {
            conversation,
            span,
            resting_until: Some(Duration::ZERO),
            escalated: false,
            ending: None,
            count: 0,
            usage: Usage::default(),
            rejected: Vec::new(),
            assignment,
            earlier_values: Vec::new(),
            greedy_turns: Vec::new(),
        }
    }

    /// The document and, for a repair, the latest reply and its errors.
    fn turns(&self) -> Vec<Message> {
        let repair = self
            .rejected
            .last()
            .map(|last| [Message::new(Role::Assistant, &last.reply), prompt::repair(&last.rejection)]);
        let mut first = prompt::document(&self.assignment.document.text);
        first.content.extend(self.assignment.spec.question.iter().map(|question| format!("\n\n{question}")));
        [first].into_iter().chain(repair.into_iter().flatten()).collect()
    }

    fn next_is_last(&self, task: &Task) -> bool {
        self.count > 0 && self.count + 1 == task.options.max_attempts
    }

    pub fn request_if_due(&mut self, task: &Task, now: Duration) -> Option<Request> {
        self.resting_until.take_if(|until| *until <= now)?;
        let options = &task.options;
        let temperature = if self.escalated || self.next_is_last(task) { 0.0 } else { options.temperature };
        let turns = self.turns();
        if temperature == 0.0 {
            self.greedy_turns.push(turns.clone());
        }
        self.count += 1;
        let Assignment { document, spec, deadline, token_budget, .. } = &self.assignment;
        // The seed comes from the text, not from its place in the batch, so that neighbours cannot change a result.
        let mix = |seed: u64, byte: u8| (seed ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
        Some(Request {
            conversation: self.conversation,
            opening: Arc::clone(&spec.prefix),
            asker: task.asker,
            constraint: options.masked.then(|| spec.constraint_after(&self.rejected)),
            watch: options.masked.then(|| early_stop::watch(Arc::clone(&spec.fields), Arc::clone(document))),
            guide: (options.masked && options.grounded)
                .then(|| Box::new(Steering::new(Arc::clone(&spec.fields), Arc::clone(document))) as _),
            temperature,
            seed: turns[0].content.bytes().chain((self.count as u64).to_le_bytes()).fold(options.seed, mix),
            max_reply_tokens: task.max_reply_tokens(&turns[0].content),
            token_budget: token_budget.map(|budget| budget.saturating_sub(self.usage.total())),
            time_limit: deadline.map(|deadline| deadline.saturating_sub(now)),
            turns,
        })
    }

    /// Returns the ending, or `None` if there is to be another attempt.
    pub fn receive(&mut self, reply: Reply, task: &Task, models: Models, now: Duration) -> Option<Ending> {
        self.usage += reply.usage;
        self.assignment.deadline = self.assignment.deadline.map(|deadline| deadline.saturating_add(reply.waited));
        let verdict = match reply.finish {
            _ if self.assignment.token_budget.is_some_and(|budget| self.usage.total() > budget) => {
                return Some(out_of_tokens(task));
            }
            Finish::OutOfTokens => {
                self.count -= usize::from(reply.usage.total() == 0);
                return Some(out_of_tokens(task));
            }
            Finish::OutOfTime => return Some(out_of_time(task)),
            Finish::TooLong(cause) => {
                self.count -= 1;
                // A repair that cannot be asked changes nothing about the last rejection.
                return Some(match self.rejected.last().map(|last| Failure::from(&last.rejection)) {
                    Some(failure) if failure.kind != Some(Kind::Truncated) => Ending::Failure(failure),
                    cut_off => Ending::TooLong(cut_off.unwrap_or_else(|| Failure::new(Reason::BadInput, cause))),
                });
            }
            Finish::Error { transient: true, .. } if self.may_retry(task) => return self.rest(task, models, now),
            Finish::Error { message, .. } => return Some(Ending::Failure(Failure::new(Reason::ModelError, message))),
            Finish::Length => Err(Rejection::new(
                Kind::Truncated,
                format!("the reply was cut off after {} tokens", reply.usage.reply_tokens),
            )),
            Finish::Halted(halt) => {
                self.earlier_values.extend(halt.said);
                Err(halt.rejection)
            }
            Finish::Stop => self.judge(&reply, task),
        };
        let rejection = match verdict {
            Ok(answer) => return Some(Ending::Answer(answer)),
            Err(rejection) => rejection,
        };
        let failure = Failure::from(&rejection);
        self.rejected.push(RejectedReply { attempt: self.count, reply: reply.text, rejection });
        // The same model would only say the same again.
        let futile = models.is_deterministic && self.greedy_turns.contains(&self.turns());
        if !self.may_retry(task) || (futile && !models.can_escalate) {
            return Some(Ending::Failure(failure));
        }
        self.escalated |= futile;
        self.rest(task, models, now)
    }

    fn judge(&mut self, reply: &Reply, task: &Task) -> Result<Answer, Rejection> {
        let Assignment { document, spec, date_order, .. } = &self.assignment;
        let (masked, is_piece, shapes) = (task.options.masked, spec.extent == Extent::Piece, &spec.fields.shapes);
        let dialect = if masked { Dialect::Masked } else { Dialect::Lenient };
        let mut value = task.schema.recover(&reply.text, dialect)?.root().value();
        if masked || is_piece {
            shapes.drop_declined(&mut value);
        }
        let checker = Checker {
            fields: &spec.fields,
            document,
            schema: (!is_piece).then_some(&task.schema),
            date_order: *date_order,
            earlier_values: &self.earlier_values,
            request: spec.request.as_ref(),
        };
        let mut answer = checker.check(value.clone()).inspect_err(|_| self.earlier_values.push(value))?;
        // Pieces are merged by their confidence, whether or not the user asks for it.
        if task.options.confidence || is_piece {
            answer.confidence = confidence::of_leaves(&answer.value, &reply.text, &reply.likelihoods, shapes);
        }
        Ok(answer)
    }

    fn may_retry(&self, task: &Task) -> bool {
        self.count < task.options.max_attempts && !self.escalated
    }

    /// Schedules the next attempt, unless a limit comes first.
    fn rest(&mut self, task: &Task, models: Models, now: Duration) -> Option<Ending> {
        let until = if models.wants_backoff { now + backoff(self.count as u32 - 1) } else { now };
        if self.assignment.deadline.is_some_and(|deadline| until >= deadline) {
            return Some(out_of_time(task));
        }
        if self.assignment.token_budget.is_some_and(|budget| self.usage.total() >= budget) {
            return Some(out_of_tokens(task));
        }
        self.escalated |= models.can_escalate && self.next_is_last(task);
        self.resting_until = Some(until);
        None
    }
}

fn out_of_time(task: &Task) -> Ending {
    let seconds = task.options.deadline.unwrap_or_default().as_secs_f64();
    Ending::Failure(Failure::new(
        Reason::DeadlineExceeded,
        format!("no valid value within the deadline of {seconds} s"),
    ))
}

fn out_of_tokens(task: &Task) -> Ending {
    let budget = task.options.token_budget.unwrap_or_default();
    let detail = format!("no valid value within the budget of {budget} tokens, prompts included");
    Ending::Failure(Failure::new(Reason::BudgetExceeded, detail))
}
