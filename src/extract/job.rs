//! One document on its way. It is read whole if it fits, and else in pieces whose values are then merged.

use super::Task;
use super::form::Extent;
use super::merge::{self, Piece};
use super::outcome::{Answer, Extraction, Failure, Outcome, Reason, RejectedReply};
use super::pieces::{self, Excerpt};
use super::reading::{Assignment, Ending, Reading};
use crate::Usage;
use crate::evidence::{DateOrder, Document, Span};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

pub struct Job {
    pub task: Task,
    /// The readings that have begun, in the order of the text. One that has ended waits for those before it.
    pub readings: VecDeque<Reading>,
    document: Arc<Document>,
    unread: VecDeque<Span>,
    pieces: Vec<Piece>,
    date_order: Option<DateOrder>,
    deadline: Option<Duration>,
    attempts: usize,
    usage: Usage,
    rejected: Vec<RejectedReply>,
    /// What the generator said when the whole did not fit.
    too_long: Option<Failure>,
}

impl Job {
    pub fn new(text: String, task: &Task, now: Duration) -> Result<Self, String> {
        let options = &task.options;
        if text.trim().is_empty() {
            return Err("the document is empty".into());
        }
        if text.contains('\0') {
            return Err("the document is binary data, not text".into());
        }
        if text.len() > options.max_document_bytes {
            let limit = options.max_document_bytes;
            return Err(format!(
                "the document has {} bytes of text, and the limit is {limit} (see --max-document-mb)",
                text.len()
            ));
        }
        let document = Document::new(text);
        Ok(Self {
            task: task.clone(),
            readings: VecDeque::new(),
            unread: task.spans(&document.text).into(),
            pieces: Vec::new(),
            date_order: document.dates().order(&document.text).or(options.date_order),
            document: Arc::new(document),
            deadline: options.deadline.map(|limit| now.saturating_add(limit)),
            attempts: 0,
            usage: Usage::default(),
            rejected: Vec::new(),
            too_long: None,
        })
    }

    fn excerpt(&self, span: &Span) -> Excerpt {
        Excerpt::new(&self.document.text, span.clone())
    }

    pub fn unread(&self) -> usize {
        self.unread.len()
    }

    /// Begins the next reading, if there is one. Pieces that share a budget go one at a time, so that none overspends.
    pub fn begin(&mut self, conversation: u64) -> bool {
        let waits = self.task.options.token_budget.is_some() && !self.readings.is_empty();
        let Some(span) = self.unread.pop_front_if(|_| !waits) else { return false };
        let (document, form) = match span.len() == self.document.text.len() {
            true => (Arc::clone(&self.document), self.task.form(Extent::Whole)),
            false => {
                (Arc::new(Document::new(self.excerpt(&span).text(&self.document.text))), self.task.form(Extent::Piece))
            }
        };
        let token_budget = self.task.options.token_budget.map(|budget| budget.saturating_sub(self.usage.total()));
        let assignment =
            Assignment { document, form, date_order: self.date_order, deadline: self.deadline, token_budget };
        let place =
            self.readings.partition_point(|reading| (reading.span.start, reading.span.end) < (span.start, span.end));
        self.readings.insert(place, Reading::new(conversation, span, assignment));
        true
    }

    /// Takes in the readings that have ended, in order, so that the outcome does not depend on the batch.
    pub fn collect(&mut self) -> Option<Outcome> {
        while let Some(reading) = self.readings.pop_front_if(|reading| {
            reading.ending.is_some()
                && self
                    .unread
                    .front()
                    .is_none_or(|next| (reading.span.start, reading.span.end) < (next.start, next.end))
        }) {
            let Reading { span, ending, attempts, usage, rejected, .. } = reading;
            self.attempts = self.attempts.max(attempts);
            self.usage += usage;
            self.rejected.extend(rejected);
            let is_whole = span.len() == self.document.text.len();
            match ending.expect("it has ended") {
                Ending::Answer(answer) if is_whole => return Some(Ok(self.succeed(answer))),
                Ending::Answer(mut answer) => {
                    let places = answer.evidence.iter_mut().chain(&mut answer.named).map(|(_, place)| place);
                    let excerpt = self.excerpt(&span);
                    places.for_each(|place| *place = excerpt.original(place));
                    self.pieces.push(Piece { excerpt, answer });
                }
                Ending::TooLong(failure) if self.task.options.grounded && span.len() > pieces::MIN_BYTES => {
                    self.too_long.get_or_insert(failure);
                    for half in pieces::split(&self.document.text, span.clone(), span.len() * 2 / 3) {
                        self.unread.insert(
                            self.unread.partition_point(|next| (next.start, next.end) < (half.start, half.end)),
                            half,
                        );
                    }
                }
                Ending::TooLong(failure) => {
                    let failure = self.too_long.take().unwrap_or(failure);
                    return Some(Err(self.fail(failure)));
                }
                Ending::Failure(failure) if is_whole || failure.reason != Reason::ValidationFailed => {
                    return Some(Err(self.fail(failure)));
                }
                Ending::Failure(failure) => {
                    let (start, end) = self.document.characters(span);
                    return Some(Err(
                        self.fail(Failure { detail: format!("in characters {start} to {end}: {failure}"), ..failure })
                    ));
                }
            }
        }
        (self.readings.is_empty() && self.unread.is_empty()).then(|| self.join())
    }

    fn join(&mut self) -> Outcome {
        let merged = merge::merge(&self.pieces, &self.task.form(Extent::Whole).shapes, &self.document);
        let verdict = merged.as_ref().map_err(Clone::clone).and_then(|answer| self.task.schema.validate(&answer.value));
        match verdict {
            Ok(()) => Ok(self.succeed(merged.unwrap_or_default())),
            Err(rejection) => {
                let failure = Failure::from(&rejection);
                let reply = merged.map(|answer| crate::json::inline(&answer.value)).unwrap_or_default();
                self.rejected.push(RejectedReply { attempt: self.attempts, reply, rejection });
                Err(self.fail(failure))
            }
        }
    }

    fn succeed(&mut self, Answer { mut value, evidence, confidence, notes, .. }: Answer) -> Extraction {
        let tool =
            (!self.task.schema.tool_list().is_empty()).then(|| value["name"].as_str().unwrap_or_default().to_owned());
        let (value, depth) = if tool.is_some() { (value["arguments"].take(), 1) } else { (value, 0) };
        let in_value = |(path, _): &(crate::Path, f32)| depth == 0 || path.keys().next() == Some("arguments");
        let rounded = |(path, confidence): (crate::Path, f32)| {
            (path.skip(depth).pointer(), (f64::from(confidence) * 1e4).round() / 1e4)
        };
        let warnings: indexmap::IndexSet<_> =
            notes.into_iter().map(|note| crate::Fault::new(note.path.skip(depth), note.message).to_string()).collect();
        Extraction {
            tool,
            value,
            attempts: self.attempts,
            sources: evidence
                .into_iter()
                .map(|(path, span)| (path.skip(depth).pointer(), self.document.characters(span)))
                .collect(),
            confidence: confidence
                .into_iter()
                .filter(|entry| self.task.options.confidence && in_value(entry))
                .map(rounded)
                .collect(),
            warnings: warnings.into_iter().collect(),
            usage: self.usage,
            rejected: std::mem::take(&mut self.rejected),
        }
    }

    fn fail(&mut self, failure: Failure) -> Failure {
        Failure { attempts: self.attempts, usage: self.usage, rejected: std::mem::take(&mut self.rejected), ..failure }
    }
}
