//! A generator and a clock that follow a script, for tests that need no model and no waiting.
//! Clones share their state, so keep one to inspect.

use crate::Clock;
use crate::generate::{Finish, Generator, Message, Reply, Request, Usage};
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// One request that a [`ScriptedGenerator`] was given.
#[derive(Clone, Debug)]
pub struct Call {
    pub messages: Vec<Message>,
    pub temperature: f32,
    pub masked: bool,
}

/// Gives its replies in order, and then errors. It counts a word as a token.
#[derive(Clone, Default)]
pub struct ScriptedGenerator {
    script: Arc<Mutex<VecDeque<(String, Finish)>>>,
    calls: Arc<Mutex<Vec<Call>>>,
    ready: Vec<Reply>,
    backoff: bool,
    deterministic: bool,
}

impl ScriptedGenerator {
    pub fn new(replies: impl IntoIterator<Item = impl Into<String>>) -> Self {
        replies.into_iter().fold(Self::default(), |script, reply| script.then(reply, Finish::Stop))
    }

    /// Appends a reply that ends in the given way.
    pub fn then(self, reply: impl Into<String>, finish: Finish) -> Self {
        self.script.lock().unwrap().push_back((reply.into(), finish));
        self
    }

    /// Asks for backoff, as a remote service would.
    pub fn with_backoff(self) -> Self {
        Self { backoff: true, ..self }
    }

    /// Claims to be deterministic, as the local engine is.
    pub fn deterministic(self) -> Self {
        Self { deterministic: true, ..self }
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap().clone()
    }
}

impl Generator for ScriptedGenerator {
    fn submit(&mut self, mut request: Request) {
        let spent = (String::new(), Finish::failed("the script has no more replies"));
        let (text, finish) = self.script.lock().unwrap().pop_front().unwrap_or(spent);
        let halt = request.watch.as_mut().and_then(|watch| watch(text.as_bytes()));
        let words = |text: &str| text.split_whitespace().count();
        let usage = Usage {
            prompt_tokens: request.messages().map(|message| words(&message.content)).sum(),
            reply_tokens: words(&text),
        };
        self.ready.push(Reply { usage, ..Reply::new(request.conversation, text, halt.map_or(finish, Finish::Halted)) });
        let messages = request.messages().cloned().collect();
        self.calls.lock().unwrap().push(Call {
            messages,
            temperature: request.temperature,
            masked: request.constraint.is_some(),
        });
    }

    fn poll(&mut self) -> Vec<Reply> {
        std::mem::take(&mut self.ready)
    }

    fn wants_backoff(&self) -> bool {
        self.backoff
    }

    fn is_deterministic(&self) -> bool {
        self.deterministic
    }
}

/// Time passes only by sleeping, which returns at once.
#[derive(Clone, Default)]
pub struct ScriptedClock(Arc<Mutex<Vec<Duration>>>);

impl ScriptedClock {
    pub fn sleeps(&self) -> Vec<Duration> {
        self.0.lock().unwrap().clone()
    }
}

impl Clock for ScriptedClock {
    fn now(&self) -> Duration {
        self.sleeps().iter().sum()
    }

    fn sleep(&self, duration: Duration) {
        self.0.lock().unwrap().push(duration);
    }
}
