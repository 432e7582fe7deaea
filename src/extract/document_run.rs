//! One document on its way. It is read whole if it fits, and else in pieces whose values are then merged.

use super::attempts::{Assignment, Attempts, Ending};
use super::check::Answer;
use super::long::merge::{self, Piece};
use super::long::pieces::{self, Excerpt};
use super::long::retrieval;
use super::outcome::{Extraction, Failure, Outcome, Reason, RejectedReply};
use super::prompt::Extent;
use super::reply_spec::ReplySpec;
use super::task::Task;
use crate::evidence::{DateOrder, IndexedText, Span};
use crate::generate::Usage;
use crate::warning::{Doubts, Warning, WarningKind};
use indexmap::IndexSet;
use std::cell::OnceCell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

pub struct DocumentRun {
    pub(super) task: Task,
    /// For each text that has begun, in the document's order. One that has ended waits for those before it.
    pub(super) begun: VecDeque<Attempts>,
    document: Arc<IndexedText>,
    unread: VecDeque<Span>,
    pieces: Vec<Piece>,
    /// Set once all pieces are read: the passages still to be asked for one field each.
    retrieved: Option<VecDeque<(Arc<ReplySpec>, Span)>>,
    passages: OnceCell<retrieval::Index>,
    date_order: Option<DateOrder>,
    deadline: Option<Duration>,
    attempts: usize,
    usage: Usage,
    rejected: Vec<RejectedReply>,
    /// What the generator said when the whole did not fit.
    too_long: Option<Failure>,
}

/// The key by which texts are in the document's order.
fn order(span: &Span) -> (usize, usize) {
    (span.start, span.end)
}

impl DocumentRun {
    /// Does every scan of the whole text, so that a server can have them done outside the batch.
    pub fn new(text: String, task: &Task) -> Result<Self, String> {
        let options = &task.options;
        task.admit(&text)?;
        let document = IndexedText::new(text);
        let own_order = if options.grounded { document.dates().order(&document.text) } else { None };
        let run = Self {
            task: task.clone(),
            begun: VecDeque::new(),
            unread: task.spans(&document.text).into(),
            pieces: Vec::new(),
            retrieved: None,
            passages: OnceCell::new(),
            date_order: own_order.or(options.date_order),
            document: Arc::new(document),
            deadline: None,
            attempts: 0,
            usage: Usage::default(),
            rejected: Vec::new(),
            too_long: None,
        };
        if run.unread.len() > 1 {
            run.passages();
        }
        Ok(run)
    }

    pub fn start_clock(&mut self, now: Duration) {
        self.deadline = self.task.options.deadline.map(|limit| now.saturating_add(limit));
    }

    fn passages(&self) -> &retrieval::Index {
        self.passages
            .get_or_init(|| retrieval::Index::new(&self.document, &self.task.spec(Extent::Piece).fields.shapes))
    }

    fn excerpt(&self, span: &Span) -> Excerpt {
        match self.retrieved {
            None => Excerpt::new(&self.document.text, span.clone()),
            Some(_) => Excerpt { lead: 0, span: span.clone() },
        }
    }

    /// How many texts have yet to begin.
    pub fn unread(&self) -> usize {
        self.unread.len() + self.retrieved.as_ref().map_or(0, VecDeque::len)
    }

    /// The texts that have begun and not ended. Each takes a place in the batch.
    pub(super) fn open(&self) -> impl Iterator<Item = &Attempts> {
        self.begun.iter().filter(|attempts| attempts.ending.is_none())
    }

    /// Pieces that share a budget go one at a time, so that none overspends.
    pub fn can_begin(&self) -> bool {
        self.unread() > 0 && (self.task.options.token_budget.is_none() || self.begun.is_empty())
    }

    /// Begins the next text.
    pub fn begin(&mut self, conversation: u64) {
        let is_whole = |span: &Span| span.len() == self.document.text.len();
        let with_spec = |span| (self.task.spec(if is_whole(&span) { Extent::Whole } else { Extent::Piece }), span);
        let next = self.unread.pop_front().map(with_spec).or_else(|| self.retrieved.as_mut()?.pop_front());
        let Some((spec, span)) = next else { return };
        let document = match spec.extent {
            Extent::Whole => Arc::clone(&self.document),
            Extent::Piece => Arc::new(IndexedText::new(self.excerpt(&span).text(&self.document.text))),
        };
        let token_budget = self.task.options.token_budget.map(|budget| budget.saturating_sub(self.usage.total()));
        let assignment =
            Assignment { document, spec, date_order: self.date_order, deadline: self.deadline, token_budget };
        let place = self.begun.partition_point(|other| order(&other.span) <= order(&span));
        self.begun.insert(place, Attempts::new(conversation, span, assignment));
    }

    /// Takes in the texts that have ended, in order, so that the outcome does not depend on the batch.
    pub fn collect(&mut self) -> Option<Outcome> {
        while let Some(Attempts { span, ending, count, usage, rejected, .. }) = self.begun.pop_front_if(|first| {
            first.ending.is_some() && self.unread.front().is_none_or(|next| order(&first.span) < order(next))
        }) {
            self.attempts = self.attempts.max(count);
            self.usage += usage;
            self.rejected.extend(rejected);
            if let Some(outcome) = self.take_in(span, ending.expect("it has ended")) {
                return Some(outcome);
            }
        }
        if self.begun.is_empty() && self.unread() == 0 && self.retrieved.is_none() {
            self.retrieved = Some(self.retrieve());
        }
        (self.begun.is_empty() && self.unread() == 0).then(|| self.join())
    }

    /// Returns the document's outcome, if this text's ending decides it.
    fn take_in(&mut self, span: Span, ending: Ending) -> Option<Outcome> {
        let is_whole = self.pieces.is_empty() && span.len() == self.document.text.len();
        match ending {
            Ending::Answer(answer) if is_whole => return Some(Ok(self.succeed(answer))),
            Ending::Answer(answer) => self.add_piece(&span, answer),
            // A retrieved passage was read as part of a piece already, so nothing is left unread.
            Ending::TooLong(_) | Ending::Failure(Failure { reason: Reason::ValidationFailed, .. })
                if self.retrieved.is_some() => {}
            Ending::TooLong(failure) if self.task.options.grounded && span.len() > pieces::MIN_BYTES => {
                self.too_long.get_or_insert(failure);
                for half in pieces::split(&self.document.text, span.clone(), span.len() * 2 / 3) {
                    self.unread.insert(self.unread.partition_point(|next| order(next) < order(&half)), half);
                }
            }
            Ending::TooLong(failure) => {
                let failure = self.too_long.take().unwrap_or(failure);
                return Some(Err(self.fail(failure)));
            }
            Ending::Failure(mut failure) => {
                if !is_whole && failure.reason == Reason::ValidationFailed {
                    let (start, end) = self.document.characters(span);
                    failure.detail = format!("in characters {start} to {end}: {failure}");
                }
                return Some(Err(self.fail(failure)));
            }
        }
        None
    }

    fn add_piece(&mut self, span: &Span, mut answer: Answer) {
        let excerpt = self.excerpt(span);
        for (_, place) in answer.evidence.iter_mut().chain(&mut answer.named) {
            *place = excerpt.original(place);
        }
        if self.retrieved.is_some() {
            for (path, _) in &answer.evidence {
                let message = "was found only on a second look";
                answer.warnings.push(Warning::new(path.clone(), WarningKind::Retrieved, message));
            }
        }
        self.pieces.push(Piece { excerpt, answer });
    }

    /// The passages in which to ask again for each field that the pieces missed, in the document's order.
    fn retrieve(&self) -> VecDeque<(Arc<ReplySpec>, Span)> {
        let spec = self.task.spec(Extent::Piece);
        let (shapes, mut questions) = (&spec.fields.shapes, Vec::new());
        for field in retrieval::missed_fields(shapes, &self.pieces, &self.document) {
            let description = shapes[field.shape].description.as_deref().unwrap_or_default();
            let passages = self.passages().best_for(&field.keys[field.keys.len() - 1], description);
            if let Ok(narrow) = spec.for_one_field(&field, &self.task.schema, &self.task.options).map(Arc::new) {
                questions.extend(passages.into_iter().map(|span| (Arc::clone(&narrow), span)));
            }
        }
        questions.sort_by_key(|(_, span)| order(span));
        questions.into()
    }

    fn join(&mut self) -> Outcome {
        let merged = merge::merge(&self.pieces, &self.task.spec(Extent::Whole).fields.shapes, &self.document);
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

    fn succeed(&mut self, mut answer: Answer) -> Extraction {
        let is_call = !self.task.schema.tool_list().is_empty();
        let tool = is_call.then(|| answer.value["name"].as_str().unwrap_or_default().to_owned());
        // The value of a call is its arguments, so every path loses its first step.
        let (value, depth) = if is_call { (answer.value["arguments"].take(), 1) } else { (answer.value, 0) };
        let sources = answer
            .evidence
            .into_iter()
            .map(|(path, span)| (path.skip(depth).pointer(), self.document.characters(span)));
        let mut confidence = BTreeMap::new();
        for (path, probability) in answer.confidence {
            if self.task.options.confidence && (!is_call || path.keys().next() == Some("arguments")) {
                confidence.insert(path.skip(depth).pointer(), (f64::from(probability) * 1e4).round() / 1e4);
            }
        }
        let distinct: IndexSet<_> =
            answer.warnings.into_iter().map(|warning| Warning { path: warning.path.skip(depth), ..warning }).collect();
        let (mut warnings, mut doubts) = (Vec::new(), Doubts::new());
        for warning in distinct {
            warning.add_to(&mut warnings, &mut doubts);
        }
        Extraction {
            tool,
            value,
            attempts: self.attempts,
            sources: sources.collect(),
            confidence,
            warnings,
            doubts,
            usage: self.usage,
            rejected: std::mem::take(&mut self.rejected),
        }
    }

    fn fail(&mut self, failure: Failure) -> Failure {
        Failure { attempts: self.attempts, usage: self.usage, rejected: std::mem::take(&mut self.rejected), ..failure }
    }
}
