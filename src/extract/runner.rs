//! The loop: it hands each document's requests to a generator, and the replies back, until the
//! document has a valid value or a typed failure.

use super::attempts::{Attempts, Models};
use super::document_run::DocumentRun;
use super::outcome::{Failure, Outcome, Reason};
use super::task::Task;
use crate::generate::{Finish, Generator, Reply, Request};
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

    /// Adds a document, or the reason why there is none. Returns its number.
    pub fn start(&mut self, document: Result<(String, &Task), String>) -> u64 {
        let number = self.next_number();
        match document.and_then(|(text, task)| DocumentRun::new(text, task, self.clock.now())) {
            Ok(document) => drop(self.documents.insert(number, document)),
            Err(cause) => drop(self.outcomes.insert(number, Err(Failure::new(Reason::BadInput, cause)))),
        }
        number
    }

    /// Adds a request whose reply is neither judged nor repaired. Returns its number.
    pub fn ask(&mut self, request: Request) -> u64 {
        let (number, conversation) = (self.next_number(), self.conversations);
        self.conversations += 1;
        self.asked.insert(conversation, number);
        self.generator.submit(Request { conversation, ..request });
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
        Vec::from_iter(self.documents.keys().copied()).into_iter().for_each(|number| self.cancel(number));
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
        self.documents.values().flat_map(|document| &document.begun).filter(|attempts| attempts.ending.is_none())
    }

    pub fn step(&mut self) {
        let mut room = self.capacity().saturating_sub(self.open_attempts().count() + self.asked.len());
        for document in self.documents.values_mut() {
            while room > 0 && document.begin(self.conversations) {
                (room, self.conversations) = (room - 1, self.conversations + 1);
            }
        }
        let mut replies = self.send_requests();
        let waiting_on = |stronger| {
            self.open_attempts().any(|attempts| attempts.resting_until.is_none() && attempts.escalated == stronger)
        };
        let (on_main, on_stronger) = (waiting_on(false) || !self.asked.is_empty(), waiting_on(true));
        if on_main {
            replies.extend(self.generator.poll());
        }
        if let (true, Some(Ok(stronger))) = (on_stronger, &mut self.stronger) {
            replies.extend(stronger.poll());
        }
        if let (false, Some(wake)) =
            (on_main || on_stronger, self.open_attempts().filter_map(|attempts| attempts.resting_until).min())
        {
            self.clock.sleep(wake.saturating_sub(self.clock.now()));
        }
        replies.into_iter().for_each(|reply| self.receive(reply));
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
        let position =
            |document: &DocumentRun| document.begun.iter().position(|attempts| attempts.conversation == conversation);
        let Some((number, index, document)) =
            self.documents.iter_mut().find_map(|(&number, document)| Some((number, position(document)?, document)))
        else {
            return;
        };
        let Some(ending) = document.begun[index].receive(reply, &document.task, models, self.clock.now()) else {
            return;
        };
        document.begun[index].ending = Some(ending);
        if let Some(outcome) = document.collect() {
            self.outcomes.insert(number, outcome);
            self.cancel(number);
        }
        self.release(conversation);
    }

    /// Submits the requests that are due. One that has no generator to go to is answered here.
    fn send_requests(&mut self) -> Vec<Reply> {
        let mut refused = Vec::new();
        for DocumentRun { task, begun, .. } in self.documents.values_mut() {
            for attempts in begun {
                let Some(request) = attempts.request_if_due(task, self.clock.now()) else { continue };
                if !attempts.escalated {
                    self.generator.submit(request);
                    continue;
                }
                self.generator.release(attempts.conversation);
                if let Some(load) = self.load_stronger.take() {
                    self.stronger = Some(load());
                }
                match self.stronger.as_mut().expect("only a loop with a stronger model escalates") {
                    Ok(stronger) => stronger.submit(request),
                    Err(cause) => refused.push(Reply::new(attempts.conversation, "", Finish::failed(cause))),
                }
            }
        }
        refused
    }

    /// Ends the work on a document or a request, and frees its place.
    pub fn cancel(&mut self, number: u64) {
        let asked = self.asked.extract_if(.., |_, asked| *asked == number).next();
        asked.into_iter().for_each(|(conversation, _)| self.release(conversation));
        let begun = self.documents.remove(&number).into_iter().flat_map(|document| document.begun);
        begun.for_each(|attempts| self.release(attempts.conversation));
    }

    fn release(&mut self, conversation: u64) {
        self.generator.release(conversation);
        if let Some(Ok(stronger)) = &mut self.stronger {
            stronger.release(conversation);
        }
    }
}
