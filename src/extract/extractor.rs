//! The public face of the loop.

use super::outcome::Outcome;
use super::runner::{Clock, Runner};
use super::task::Task;
use crate::generate::Generator;

/// Runs documents on a [`Generator`]: those of one [`Task`] if made by [`Extractor::new`], and
/// into any Rust type if made by [`Extractor::typed`].
pub struct Extractor<Tasks = Task> {
    pub(super) tasks: Tasks,
    pub(crate) runner: Runner,
}

impl<Tasks> Extractor<Tasks> {
    pub fn with_clock(mut self, clock: impl Clock + 'static) -> Self {
        self.runner.clock = Box::new(clock);
        self
    }

    /// Sends each last attempt to a stronger model, which is loaded when first needed.
    pub fn with_escalation<G: Generator + 'static>(
        mut self,
        load: impl FnOnce() -> Result<G, String> + Send + 'static,
    ) -> Self {
        self.runner.load_stronger = Some(Box::new(|| Ok(Box::new(load()?))));
        self
    }
}

impl Extractor {
    pub fn new(generator: impl Generator + 'static, task: Task) -> Self {
        Self { tasks: task, runner: Runner::new(generator) }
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
        self.runner.run(Ok(self.tasks.clone()), texts.into_iter().map(Into::into))
    }

    /// Whether another document would be started at once. With [`Self::push`] and [`Self::poll`],
    /// this runs a batch whose documents arrive over time.
    pub fn has_room(&self) -> bool {
        self.runner.has_room()
    }

    /// Adds a document or, to keep its place in the order, the reason why it could not be read.
    pub fn push(&mut self, text: Result<String, String>) {
        self.runner.start(text.map(|text| (text, &self.tasks)));
    }

    /// Does a step of work, and returns the next outcome in order if it is ready.
    pub fn poll(&mut self) -> Option<Outcome> {
        self.runner.poll()
    }

    /// As [`Self::poll`], but no outcome waits for another. Each comes with its document's number:
    /// how many this extractor was given before it.
    pub fn poll_unordered(&mut self) -> Option<(u64, Outcome)> {
        if self.runner.outcomes.is_empty() {
            self.runner.step();
        }
        self.runner.outcomes.pop_first()
    }
}
