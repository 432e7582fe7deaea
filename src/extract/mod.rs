//! The loop: it hands each document's requests to a generator, and the replies back, until the
//! document has a valid value or a typed failure.

mod confidence;
mod cursor;
mod faithful;
mod form;
mod ground;
mod guide;
mod habits;
mod job;
mod likeness;
mod merge;
mod outcome;
mod pieces;
mod prompt;
mod reading;
mod sources;
mod task;
mod watch;

pub use outcome::{Extraction, Failure, Outcome, Reason, RejectedReply};
pub use task::{Example, Options, Task, TaskError};

use crate::generate::{Finish, Generator, Reply};
use job::Job;
use reading::{Models, Reading};
use std::collections::{BTreeMap, VecDeque};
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

/// Runs a [`Task`] on a [`Generator`].
pub struct Extractor {
    task: Task,
    generator: Box<dyn Generator>,
    load_stronger: Option<Box<dyn FnOnce() -> Loaded + Send>>,
    stronger: Option<Loaded>,
    clock: Box<dyn Clock>,
    /// The unfinished documents by their number.
    jobs: BTreeMap<u64, Job>,
    /// The outcomes of the documents from `first_unread` on.
    outcomes: VecDeque<Option<Outcome>>,
    first_unread: u64,
    conversations: u64,
}

impl Extractor {
    pub fn new(generator: impl Generator + 'static, task: Task) -> Self {
        Self {
            task,
            generator: Box::new(generator),
            load_stronger: None,
            stronger: None,
            clock: Box::new(Instant::now()),
            jobs: BTreeMap::new(),
            outcomes: VecDeque::new(),
            first_unread: 0,
            conversations: 0,
        }
    }

    pub fn with_clock(self, clock: impl Clock + 'static) -> Self {
        Self { clock: Box::new(clock), ..self }
    }

    /// Sends each last attempt to a stronger model, which is loaded when first needed.
    pub fn with_escalation<G: Generator + 'static>(
        self,
        load: impl FnOnce() -> Result<G, String> + Send + 'static,
    ) -> Self {
        Self { load_stronger: Some(Box::new(|| Ok(Box::new(load()?)))), ..self }
    }

    /// Turns one document into a valid value or a typed failure.
    pub fn extract(&mut self, text: &str) -> Outcome {
        self.extract_all([text]).next().expect("every document has an outcome")
    }

    /// Runs documents as a batch, reading them as there is room, and yields their outcomes in order.
    pub fn extract_all<T: Into<String>>(
        &mut self,
        texts: impl IntoIterator<Item = T>,
    ) -> impl Iterator<Item = Outcome> {
        self.abandon();
        let mut texts = texts.into_iter().fuse();
        std::iter::from_fn(move || {
            loop {
                while self.has_room()
                    && let Some(text) = texts.next()
                {
                    self.push(Ok(text.into()));
                }
                let outcome = self.poll();
                if outcome.is_some() || self.outcomes.is_empty() {
                    return outcome;
                }
            }
        })
    }

    /// Whether another document would be started at once. With [`Self::push`] and [`Self::poll`],
    /// this runs a batch whose documents arrive over time.
    pub fn has_room(&self) -> bool {
        let capacity = self.generator.capacity().max(1);
        self.open_readings().count() + self.jobs.values().map(Job::unread).sum::<usize>() < capacity
            && self.outcomes.len() < capacity.saturating_mul(REORDER_WINDOW)
    }

    /// Adds a document or, to keep its place in the order, the reason why it could not be read.
    pub fn push(&mut self, text: Result<String, String>) {
        let number = self.first_unread + self.outcomes.len() as u64;
        match text.and_then(|text| Job::new(text, &self.task, self.clock.now())) {
            Ok(job) => {
                self.jobs.insert(number, job);
                self.outcomes.push_back(None);
            }
            Err(cause) => self.outcomes.push_back(Some(Err(Failure::new(Reason::BadInput, cause)))),
        }
    }

    /// Does a step of work, and returns the next outcome in order if it is ready.
    pub fn poll(&mut self) -> Option<Outcome> {
        if self.outcomes.front()?.is_none() {
            self.step();
        }
        let outcome = self.outcomes.pop_front_if(|outcome| outcome.is_some())?;
        self.first_unread += 1;
        outcome
    }

    fn open_readings(&self) -> impl Iterator<Item = &Reading> {
        self.jobs.values().flat_map(|job| &job.readings).filter(|reading| reading.ending.is_none())
    }

    fn step(&mut self) {
        let mut room = self.generator.capacity().max(1).saturating_sub(self.open_readings().count());
        for job in self.jobs.values_mut() {
            while room > 0 && job.begin(self.conversations) {
                (room, self.conversations) = (room - 1, self.conversations + 1);
            }
        }
        let mut replies = self.send_requests();
        let waiting_on = |stronger| {
            self.open_readings().any(|reading| reading.resting_until.is_none() && reading.escalated == stronger)
        };
        let (on_main, on_stronger) = (waiting_on(false), waiting_on(true));
        if on_main {
            replies.extend(self.generator.poll());
        }
        if let (true, Some(Ok(stronger))) = (on_stronger, &mut self.stronger) {
            replies.extend(stronger.poll());
        }
        if let (false, Some(wake)) =
            (on_main || on_stronger, self.open_readings().filter_map(|reading| reading.resting_until).min())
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
        let position = |job: &Job| job.readings.iter().position(|reading| reading.conversation == conversation);
        let Some((number, index, job)) =
            self.jobs.iter_mut().find_map(|(&number, job)| Some((number, position(job)?, job)))
        else {
            return;
        };
        let Some(ending) = job.readings[index].receive(reply, &job.task, models, self.clock.now()) else { return };
        job.readings[index].ending = Some(ending);
        if let Some(outcome) = job.collect() {
            self.outcomes[(number - self.first_unread) as usize] = Some(outcome);
            self.remove(number);
        }
        self.release(conversation);
    }

    /// Submits the requests that are due. One that has no generator to go to is answered here.
    fn send_requests(&mut self) -> Vec<Reply> {
        let mut refused = Vec::new();
        for Job { task, readings, .. } in self.jobs.values_mut() {
            for reading in readings {
                let Some(request) = reading.request_if_due(task, self.clock.now()) else { continue };
                if !reading.escalated {
                    self.generator.submit(request);
                    continue;
                }
                self.generator.release(reading.conversation);
                if let Some(load) = self.load_stronger.take() {
                    self.stronger = Some(load());
                }
                match self.stronger.as_mut().expect("only a loop with a stronger model escalates") {
                    Ok(stronger) => stronger.submit(request),
                    Err(cause) => refused.push(Reply::new(
                        reading.conversation,
                        "",
                        Finish::Error { message: cause.clone(), transient: false },
                    )),
                }
            }
        }
        refused
    }

    fn remove(&mut self, number: u64) {
        let readings = self.jobs.remove(&number).into_iter().flat_map(|job| job.readings);
        readings.for_each(|reading| self.release(reading.conversation));
    }

    fn release(&mut self, conversation: u64) {
        self.generator.release(conversation);
        if let Some(Ok(stronger)) = &mut self.stronger {
            stronger.release(conversation);
        }
    }

    /// Drops what is left of a batch that was not read to its end.
    fn abandon(&mut self) {
        Vec::from_iter(self.jobs.keys().copied()).into_iter().for_each(|number| self.remove(number));
        self.first_unread += self.outcomes.drain(..).len() as u64;
    }
}
