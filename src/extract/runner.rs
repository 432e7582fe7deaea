//! The loop: it hands each document's requests to a generator, and the replies back, until the
//! document has a valid value or a typed failure.

use super::attempts::{Attempts, Models};
use super::document_run::DocumentRun;
use super::outcome::{Failure, Outcome, Reason};
use super::task::Task;
use crate::generate::{Finish, Generator, Reply, Request, catch_panic};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// How many results may wait for a slow document before them, for each document in the batch.
const REORDER_WINDOW: usize = 64;

/// Time, as the loop sees it.
pub trait Clock: Send {
    /// The time since any fixed moment.
    fn now(&self) -> Duration;
    fn sleep(&self, duration: Duration);
}

impl Clock for Instant {
    fn now(&self) -> Duration {
        self.elapsed()
    }

    fn sleep(&self, duration: Duration) {
        std::thread::sleep(duration);
    }
}

type Loaded = Result<Box<dyn Generator>, String>;

/// Documents of any tasks, and bare requests, in one batch. They are numbered from 0 as they come.
pub struct Runner {
    generator: Box<dyn Generator>,
    pub(super) load_stronger: Option<Box<dyn FnOnce() -> Loaded + Send>>,
    stronger: Option<Loaded>,
    pub(super) clock: Box<dyn Clock>,
    documents: BTreeMap<u64, DocumentRun>,
    /// The number of each open bare request, by its conversation.
    asked: BTreeMap<u64, u64>,
    pub outcomes: BTreeMap<u64, Outcome>,
    /// To bare requests.
    pub replies: Vec<(u64, Reply)>,
    numbers: u64,
    conversations: u64,
}

impl Runner {
    pub fn new(generator: impl Generator + 'static) -> Self {
        Self {
            generator: Box::new(generator),
            load_stronger: None,
            stronger: None,
            clock: Box::new(Instant::now()),
            documents: BTreeMap::new(),
            asked: BTreeMap::new(),
            outcomes: BTreeMap::new(),
            replies: Vec::new(),
            numbers: 0,
            conversations: 0,
        }
    }

    pub fn capacity(&self) -> usize {
        self.generator.capacity().max(1)
    }

    /// How many documents may be running or waiting for one before them.
    pub fn reorder_window(&self) -> usize {
        self.capacity().saturating_mul(REORDER_WINDOW)
    }

    pub fn has_room(&self) -> bool {
        let unread: usize = self.documents.values().map(DocumentRun::unread).sum();
        self.open_attempts().count() + unread + self.asked.len() < self.capacity()
            && self.documents.len() + self.outcomes.len() < self.reorder_window()
    }

    /// Whether a newcomer would get a place at the next step. Unlike [`Self::has_room`], this does not wait until a
    /// long document has begun all its pieces.
    pub fn has_place(&self) -> bool {
        let claimed: usize = self.documents.values().map(|document| document.open().count().max(1)).sum();
        claimed + self.asked.len() < self.capacity()
    }

    /// Adds a document, or the reason why there is none. Returns its number.
    pub fn start(&mut self, document: Result<(String, &Task), String>) -> u64 {
        let cause = match catch_panic(|| document.and_then(|(text, task)| DocumentRun::new(text, task))) {
            Ok(Ok(document)) => return self.add(document),
            Ok(Err(cause)) => Failure::new(Reason::BadInput, cause),
            Err(cause) => Failure::new(Reason::ModelError, cause),
        };
        let number = self.next_number();
        self.outcomes.insert(number, Err(cause));
        number
    }

    /// As [`Self::start`], for a document that was prepared elsewhere.
    pub fn add(&mut self, mut document: DocumentRun) -> u64 {
        let number = self.next_number();
        document.start_clock(self.clock.now());
        self.documents.insert(number, document);
        number
    }

    /// Adds a request whose reply is neither judged nor repaired. Returns its number.
    pub fn ask(&mut self, request: Request) -> u64 {
        let (number, conversation) = (self.next_number(), self.conversations);
        self.conversations += 1;
        self.asked.insert(conversation, number);
        if let Err(cause) = catch_panic(|| self.generator.submit(Request { conversation, ..request })) {
            self.receive(Reply::new(conversation, "", Finish::failed(cause)));
        }
        number
    }

    fn next_number(&mut self) -> u64 {
        self.numbers += 1;
        self.numbers - 1
    }

    /// The earliest outcome, unless a document before it is unfinished.
    fn next_in_order(&mut self) -> Option<Outcome> {
        let first = self.outcomes.first_entry()?;
        self.documents.keys().next().is_none_or(|unfinished| unfinished > first.key()).then(|| first.remove())
    }

    /// Does a step of work, unless the next outcome is there already.
    pub fn poll(&mut self) -> Option<Outcome> {
        self.next_in_order().or_else(|| {
            self.step();
            self.next_in_order()
        })
    }

    /// Drops what is left of any batch that was not read to its end, and runs a new one.
    pub fn run(
        &mut self,
        task: Result<Task, String>,
        texts: impl Iterator<Item = String>,
    ) -> impl Iterator<Item = Outcome> {
        while let Some(&number) = self.documents.keys().next() {
            self.cancel(number);
        }
        self.outcomes.clear();
        let mut texts = texts.fuse();
        std::iter::from_fn(move || {
            loop {
                while self.has_room()
                    && let Some(text) = texts.next()
                {
                    self.start(task.as_ref().map(|task| (text, task)).map_err(Clone::clone));
                }
                let outcome = self.poll();
                if outcome.is_some() || self.documents.is_empty() {
                    return outcome;
                }
            }
        })
    }

    fn open_attempts(&self) -> impl Iterator<Item = &Attempts> {
        self.documents.values().flat_map(DocumentRun::open)
    }

    pub fn step(&mut self) {
        self.fill_places();
        let mut replies = self.send_requests();
        let waiting_on = |stronger| {
            let sent = self
                .open_attempts()
                .filter(move |attempts| attempts.resting_until.is_none() && attempts.escalated == stronger);
            sent.map(|attempts| attempts.conversation)
        };
        let on_main: Vec<_> = waiting_on(false).chain(self.asked.keys().copied()).collect();
        let on_stronger: Vec<_> = waiting_on(true).collect();
        replies.extend(poll(&mut *self.generator, &on_main));
        if let Some(Ok(stronger)) = &mut self.stronger {
            replies.extend(poll(&mut **stronger, &on_stronger));
        }
        if on_main.is_empty()
            && on_stronger.is_empty()
            && let Some(wake) = self.open_attempts().filter_map(|attempts| attempts.resting_until).min()
        {
            self.clock.sleep(wake.saturating_sub(self.clock.now()));
        }
        for reply in replies {
            self.receive(reply);
        }
    }

    /// Gives each free place to the document that has the fewest, so that a short one does not wait for a long one.
    fn fill_places(&mut self) {
        for _ in self.open_attempts().count() + self.asked.len()..self.capacity() {
            let wanting = self.documents.iter_mut().filter(|(_, document)| document.can_begin());
            let Some((&number, document)) = wanting.min_by_key(|(_, document)| document.open().count()) else { return };
            if let Err(cause) = catch_panic(|| document.begin(self.conversations)) {
                self.end(number, Err(Failure::new(Reason::ModelError, cause)));
            }
            self.conversations += 1;
        }
    }

    fn end(&mut self, number: u64, outcome: Outcome) {
        self.outcomes.insert(number, outcome);
        self.cancel(number);
    }

    fn receive(&mut self, reply: Reply) {
        let models = Models {
            wants_backoff: self.generator.wants_backoff(),
            is_deterministic: self.generator.is_deterministic(),
            can_escalate: self.load_stronger.is_some() || self.stronger.is_some(),
        };
        let conversation = reply.conversation;
        if let Some(number) = self.asked.remove(&conversation) {
            self.replies.push((number, reply));
            return self.release(conversation);
        }
        let position = |document: &DocumentRun| {
            document
                .begun
                .iter()
                .position(|attempts| attempts.conversation == conversation && attempts.ending.is_none())
        };
        let Some((number, index, document)) =
            self.documents.iter_mut().find_map(|(&number, document)| Some((number, position(document)?, document)))
        else {
            return;
        };
        let now = self.clock.now();
        let ended = catch_panic(|| {
            let attempts = &mut document.begun[index];
            attempts.ending = Some(attempts.receive(reply, &document.task, models, now)?);
            Some(document.collect())
        });
        match ended {
            // There is to be another attempt, which may continue from this one's cache.
            Ok(None) => return,
            Ok(Some(None)) => {}
            Ok(Some(Some(outcome))) => self.end(number, outcome),
            Err(cause) => self.end(number, Err(Failure::new(Reason::ModelError, cause))),
        }
        self.release(conversation);
    }

    /// Submits the requests that are due. One that cannot be submitted is answered here.
    fn send_requests(&mut self) -> Vec<Reply> {
        let mut refused = Vec::new();
        for DocumentRun { task, begun, .. } in self.documents.values_mut() {
            for attempts in begun {
                let sent = catch_panic(|| {
                    let Some(request) = attempts.request_if_due(task, self.clock.now()) else { return Ok(()) };
                    let mut generator = &mut self.generator;
                    if attempts.escalated {
                        generator.release(attempts.conversation);
                        if let Some(load) = self.load_stronger.take() {
                            self.stronger = Some(catch_panic(load).flatten());
                        }
                        let stronger = self.stronger.as_mut().expect("only a loop with a stronger model escalates");
                        generator = stronger.as_mut().map_err(|cause| cause.clone())?;
                    }
                    generator.submit(request);
                    Ok(())
                });
                if let Err(cause) = sent.flatten() {
                    refused.push(Reply::new(attempts.conversation, "", Finish::failed(cause)));
                }
            }
        }
        refused
    }

    /// Ends the work on a document or a request, and frees its place.
    pub fn cancel(&mut self, number: u64) {
        let asked = self.asked.extract_if(.., |_, asked| *asked == number).next().map(|(conversation, _)| conversation);
        let begun = self.documents.remove(&number).into_iter().flat_map(|document| document.begun);
        for conversation in begun.map(|attempts| attempts.conversation).chain(asked) {
            self.release(conversation);
        }
    }

    fn release(&mut self, conversation: u64) {
        self.generator.release(conversation);
        if let Some(Ok(stronger)) = &mut self.stronger {
            stronger.release(conversation);
        }
    }
}

/// Polls a generator if these conversations wait for it. If it panics, nothing tells which was at fault, so all fail.
fn poll(generator: &mut dyn Generator, waiting: &[u64]) -> Vec<Reply> {
    if waiting.is_empty() {
        return Vec::new();
    }
    catch_panic(|| generator.poll()).unwrap_or_else(|cause| {
        waiting.iter().map(|&conversation| Reply::new(conversation, "", Finish::failed(&cause))).collect()
    })
}
