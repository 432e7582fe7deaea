//! An OpenAI-compatible server as the model.

mod client;
mod completion;
mod cut_prompt;
mod dialect;
mod exchange;
mod wire;

use crate::generate::{Generator, Reply, Request};
use client::Client;
use exchange::{Exchange, Upstream};
use std::collections::HashMap;
use std::sync::{Arc, mpsc};
use std::time::Duration;

/// The longest that a poll waits, since a local model may be running beside this one.
const POLL_WAIT: Duration = Duration::from_millis(2);
const CONNECT_WAIT: Duration = Duration::from_secs(20);

/// Why a server cannot be used. It never holds a key.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot use the server: {cause}")]
#[non_exhaustive]
pub struct RemoteError {
    pub cause: String,
    /// Whether the key is missing, wrong or in the wrong place.
    pub concerns_key: bool,
}

impl RemoteError {
    fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), concerns_key: false }
    }

    fn about_key(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), concerns_key: true }
    }
}

/// A [`Generator`] that sends its requests to an OpenAI-compatible server, such as Ollama, vLLM or llama-server.
///
/// It asks by schema, or else by a tool call, or else by the prompt alone, and leaves out a parameter that
/// is refused. It waits out 429 and 5xx by itself, so those cost a document none of its attempts.
pub struct Remote {
    upstream: Arc<Upstream>,
    capacity: usize,
    /// Dropping one of these tells its exchange to give up.
    open: HashMap<u64, mpsc::Sender<()>>,
    replies: (mpsc::Sender<Reply>, mpsc::Receiver<Reply>),
}

impl Remote {
    /// Whether a model's name is meant as the address of a server.
    pub fn is_url(name: &str) -> bool {
        name.contains("://")
    }

    /// Checks that the server answers. The URL is the one that ends in `/v1`. If the server has several
    /// models, name one after `#`, as in `http://localhost:11434/v1#qwen3:8b`.
    pub fn connect(url: &str, key: Option<&str>) -> Result<Self, RemoteError> {
        let (url, named) = url.split_once('#').unwrap_or((url, ""));
        let client = Client::new(url, key)?;
        let listing = client.send("models", None, CONNECT_WAIT).map_err(RemoteError::new)?;
        let models = listing.body["data"].as_array().into_iter().flatten();
        let model = match &models.filter_map(|model| model["id"].as_str()).collect::<Vec<_>>()[..] {
            // A key may be allowed to chat and not to list, so a 403 proves nothing.
            _ if listing.status == 401 => return Err(RemoteError::about_key(listing.complaint)),
            _ if (300..400).contains(&listing.status) => return Err(RemoteError::new(listing.complaint)),
            _ if !named.is_empty() => named,
            [] => "default",
            [only] => *only,
            all @ [first, ..] => {
                let (base, some) = (&client.base, all[..all.len().min(20)].join(", "));
                return Err(RemoteError::new(format!("it has several models ({some}); name one: {base}#{first}")));
            }
        };
        let upstream = Arc::new(Upstream::new(client, model.to_owned()));
        Ok(Self { upstream, capacity: 16, open: HashMap::new(), replies: mpsc::channel() })
    }

    /// How many requests may be open at once. By default 16.
    pub fn with_capacity(self, capacity: usize) -> Self {
        Self { capacity, ..self }
    }

    /// The name by which the server knows the model.
    pub fn model(&self) -> &str {
        &self.upstream.model
    }
}

impl std::fmt::Display for Remote {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}#{}", self.upstream.client.base, self.model())
    }
}

impl Generator for Remote {
    fn submit(&mut self, request: Request) {
        let ((interest, abandoned), replies) = (mpsc::channel(), self.replies.0.clone());
        self.open.insert(request.conversation, interest);
        let exchange = Exchange::new(Arc::clone(&self.upstream), request, abandoned);
        std::thread::spawn(move || drop(replies.send(exchange.run())));
    }

    fn poll(&mut self) -> Vec<Reply> {
        let replies = self.replies.1.recv_timeout(POLL_WAIT).into_iter().chain(self.replies.1.try_iter());
        replies.filter(|reply| self.open.remove(&reply.conversation).is_some()).collect()
    }

    fn release(&mut self, conversation: u64) {
        self.open.remove(&conversation);
    }

    fn capacity(&self) -> usize {
        self.capacity
    }
}
