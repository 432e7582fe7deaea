//! One document on its way. It is read whole if it fits, and else in pieces whose values are then merged.

use super::Task;
use super::form::{Extent, Form};
use super::merge::{self, Piece};
use super::outcome::{Answer, Extraction, Failure, Outcome, Reason, RejectedReply};
use super::pieces::{self, Excerpt};
use super::reading::{Assignment, Ending, Reading};
use super::second_look;
use crate::Usage;
use crate::evidence::{DateOrder, Document, Span};
use std::cell::LazyCell;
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
    /// The passages still to be asked for one field each, once all pieces are read.
    second_looks: Option<VecDeque<(Arc<Form>, Span)>>,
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
            second_looks: None,
            date_order: options
                .grounded
                .then(|| document.dates().order(&document.text))
                .flatten()
                .or(options.date_order),
            document: Arc::new(document),
            deadline: options.deadline.map(|limit| now.saturating_add(limit)),
            attempts: 0,
            usage: Usage::default(),
            rejected: Vec::new(),
            too_long: None,
        })
    }

    fn excerpt(&self, span: &Span) -> Excerpt {
        match self.second_looks {
            None => Excerpt::new(&self.document.text, span.clone()),
            Some(_) => Excerpt { lead: 0, span: span.clone() },
        }
    }

    pub fn unread(&self) -> usize {
        self.unread.len() + self.second_looks.as_ref().map_or(0, VecDeque::len)
    }

    /// Begins the next reading, if there is one. Pieces that share a budget go one at a time, so that none overspends.
    pub fn begin(&mut self, conversation: u64) -> bool {
        if self.task.options.token_budget.is_some() && !self.readings.is_empty() {
            return false;
        }
        let is_whole = |span: &Span| span.len() == self.document.text.len();
        let with_form = |span| (self.task.form(if is_whole(&span) { Extent::Whole } else { Extent::Piece }), span);
        let next = self.unread.pop_front().map(with_form).or_else(|| self.second_looks.as_mut()?.pop_front());
        let Some((form, span)) = next else { return false };
        let document = match form.extent {
            Extent::Whole => Arc::clone(&self.document),
            Extent::Piece => Arc::new(Document::new(self.excerpt(&span).text(&self.document.text))),
        };
        let token_budget = self.task.options.token_budget.map(|budget| budget.saturating_sub(self.usage.total()));
        let assignment =
            Assignment { document, form, date_order: self.date_order, deadline: self.deadline, token_budget };
        let place =
            self.readings.partition_point(|reading| (reading.span.start, reading.span.end) <= (span.start, span.end));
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
            let (is_whole, is_second_look) =
                (self.pieces.is_empty() && span.len() == self.document.text.len(), self.second_looks.is_some());
            match ending.expect("it has ended") {
                Ending::Answer(answer) if is_whole => return Some(Ok(self.succeed(answer))),
                Ending::Answer(mut answer) => {
                    let places = answer.evidence.iter_mut().chain(&mut answer.named).map(|(_, place)| place);
                    let excerpt = self.excerpt(&span);
                    places.for_each(|place| *place = excerpt.original(place));
                    let doubtful = answer.evidence.iter().filter(|_| is_second_look);
                    answer.notes.extend(
                        doubtful.map(|(path, _)| crate::Fault::new(path.clone(), "was found only on a second look")),
                    );
                    self.pieces.push(Piece { excerpt, answer });
                }
                // The text was read whole already.
                Ending::TooLong(_) | Ending::Failure(Failure { reason: Reason::ValidationFailed, .. })
                    if is_second_look => {}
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
        if self.readings.is_empty() && self.unread() == 0 && self.second_looks.is_none() {
            self.second_looks = Some(self.plan_second_looks());
        }
        (self.readings.is_empty() && self.unread() == 0).then(|| self.join())
    }

    /// In the order of the text, as readings are.
    fn plan_second_looks(&self) -> VecDeque<(Arc<Form>, Span)> {
        let (form, index) = (self.task.form(Extent::Piece), LazyCell::new(|| second_look::Index::new(&self.document)));

        let mut looks = Vec::new();
        for wanted @ (keys, shape) in &second_look::unsettled(&form.shapes, &self.pieces, &self.document) {
            let passages =
                index.passages(&keys[keys.len() - 1], form.shapes[*shape].description.as_deref().unwrap_or_default());
            let narrow = form.for_one_field(wanted, &self.task.schema, &self.task.options).map(Arc::new);
            looks.extend(
                narrow.iter().flat_map(|narrow| passages.iter().map(|span| (Arc::clone(narrow), span.clone()))),
            );
        }
        looks.sort_by_key(|(_, span)| (span.start, span.end));
        looks.into()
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
