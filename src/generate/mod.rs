//! The text-level seam: messages and a constraint in, a reply and its usage out.

pub(crate) mod guide;
#[cfg(any(feature = "hub", feature = "remote"))]
pub(crate) mod http;
#[cfg(feature = "remote")]
pub(crate) mod remote;

use crate::schema::Schema;
use crate::schema::fault::Rejection;
use guide::Guide;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    System,
    User,
    Assistant,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Message {
    pub role: Role,
    pub content: String,
}

impl Message {
    pub fn new(role: Role, content: impl Into<String>) -> Self {
        Self { role, content: content.into() }
    }
}

/// Is shown each new piece of a reply, and may end the attempt. A generator is free not to call it.
pub type Watch = Box<dyn FnMut(&[u8]) -> Option<Halt> + Send>;

/// Why a [`Watch`] ended an attempt.
#[derive(Clone, Debug, PartialEq)]
pub struct Halt {
    pub rejection: Rejection,
    /// What the reply had said by then. It is never a result; a repair is compared with it.
    pub(crate) said: Option<serde_json::Value>,
}

/// How likely the model found a piece of its reply.
#[derive(Clone, Debug, PartialEq)]
pub struct Likelihood {
    pub bytes: std::ops::Range<usize>,
    pub log_probability: f32,
}

/// Whose words a request's prefix holds. A client's may not be kept on disk.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Asker {
    User,
    /// A client of the server, who gave a schema and one message.
    Client,
    /// A client who gave further messages, which the model must see.
    Chat,
}

#[non_exhaustive]
pub struct Request {
    /// The same for all attempts at one document, so that a repair can continue from its cache.
    pub conversation: u64,
    /// The prompt's prefix: the messages that every document of a task begins with.
    pub opening: Arc<[Message]>,
    pub(crate) asker: Asker,
    /// The messages after the prefix.
    pub turns: Vec<Message>,
    /// The schema to mask the reply with, if any.
    pub constraint: Option<Schema>,
    pub watch: Option<Watch>,
    pub(crate) guide: Option<Box<dyn Guide>>,
    /// Zero is greedy.
    pub temperature: f32,
    pub seed: u64,
    pub max_reply_tokens: usize,
    /// The most that prompt and reply may take together.
    pub token_budget: Option<usize>,
    /// Counted from when work on the request begins.
    pub time_limit: Option<Duration>,
}

impl Request {
    pub fn messages(&self) -> impl Iterator<Item = &Message> {
        self.opening.iter().chain(&self.turns)
    }
}

/// Why a reply ended.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Finish {
    /// The model ended it.
    Stop,
    /// It reached `max_reply_tokens` or the end of the context.
    Length,
    Halted(Halt),
    OutOfTime,
    OutOfTokens,
    /// The prompt leaves no room for a reply. The text says by how much.
    TooLong(String),
    /// `transient` errors are tried again.
    Error {
        message: String,
        transient: bool,
    },
}

impl Finish {
    /// An error that another try would not mend.
    pub(crate) fn failed(error: impl std::fmt::Display) -> Self {
        Self::Error { message: format!("{error:#}"), transient: false }
    }
}

/// Tokens, counted as if nothing were cached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub prompt_tokens: usize,
    pub reply_tokens: usize,
}

impl Usage {
    pub fn total(self) -> usize {
        self.prompt_tokens + self.reply_tokens
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.prompt_tokens += other.prompt_tokens;
        self.reply_tokens += other.reply_tokens;
    }
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reply {
    pub conversation: u64,
    pub text: String,
    pub finish: Finish,
    pub usage: Usage,
    /// How long the request was queued, which does not count against a deadline.
    pub waited: Duration,
    /// For each piece that the model chose, in order, if the generator knows.
    pub likelihoods: Vec<Likelihood>,
}

impl Reply {
    pub fn new(conversation: u64, text: impl Into<String>, finish: Finish) -> Self {
        Self {
            conversation,
            text: text.into(),
            finish,
            usage: Usage::default(),
            waited: Duration::ZERO,
            likelihoods: Vec::new(),
        }
    }
}

/// Anything that writes replies: the local engine, a server, a script, or your own client.
///
/// ```
/// use formwork::generate::{Finish, Generator, Reply, Request};
///
/// /// Answers whether the document shouts.
/// struct Listener(Vec<Reply>);
///
/// impl Generator for Listener {
///     fn submit(&mut self, request: Request) {
///         let shouts = request.turns[0].content.ends_with('!');
///         self.0.push(Reply::new(request.conversation, shouts.to_string(), Finish::Stop));
///     }
///
///     fn poll(&mut self) -> Vec<Reply> {
///         std::mem::take(&mut self.0)
///     }
/// }
///
/// assert!(formwork::Extractor::typed(Listener(Vec::new())).extract::<bool>("Fire!")?.value);
/// # Ok::<(), formwork::Failure>(())
/// ```
pub trait Generator: Send {
    fn submit(&mut self, request: Request);

    /// Does some work and returns the replies that are complete, maybe none. Called again and
    /// again while any request is open; each request gets exactly one reply.
    fn poll(&mut self) -> Vec<Reply>;

    /// Says that a conversation is over, and cancels its open request if there is one.
    fn release(&mut self, _conversation: u64) {}

    /// How many requests it is worth having open at once.
    fn capacity(&self) -> usize {
        1
    }

    /// Whether the loop should pause before asking again, as a remote service would want.
    fn wants_backoff(&self) -> bool {
        false
    }

    /// Whether the same greedy request always gets the same reply.
    fn is_deterministic(&self) -> bool {
        false
    }
}

impl<G: Generator + ?Sized> Generator for Box<G> {
    fn submit(&mut self, request: Request) {
        (**self).submit(request);
    }

    fn poll(&mut self) -> Vec<Reply> {
        (**self).poll()
    }

    fn release(&mut self, conversation: u64) {
        (**self).release(conversation);
    }

    fn capacity(&self) -> usize {
        (**self).capacity()
    }

    fn wants_backoff(&self) -> bool {
        (**self).wants_backoff()
    }

    fn is_deterministic(&self) -> bool {
        (**self).is_deterministic()
    }
}

/// Runs the work on one document, and turns a panic into a message, so that a bug costs only that document.
///
/// The caller must not go on using what the work may have left half changed.
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).map_err(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        format!("an internal error ended the work on it: {}", message.unwrap_or("no cause was given"))
    })
}

/// The pause before asking a service again, after this many earlier pauses: 0.5 s, doubling up to 30 s.
pub(crate) fn backoff(pauses: u32) -> Duration {
    Duration::from_millis(500).saturating_mul(2u32.saturating_pow(pauses)).min(Duration::from_secs(30))
}

/// Whether a URL's host is this machine.
pub(crate) fn is_loopback(url: &url::Url) -> bool {
    match url.host() {
        Some(url::Host::Domain(name)) => name == "localhost",
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}
