//! Reads request bodies, within a limit for each and one for all together.

use super::ApiError;
use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::Incoming;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// How long a client may take to send a body. For its headers it has hyper's 30 s.
const BODY_WAIT: Duration = Duration::from_secs(60);
/// A client that is still sending would not hear a refusal, so this much of a refused body is read and dropped.
const MAX_DROPPED_BYTES: usize = 64 << 20;
/// The bodies that are arriving or being parsed may together be as large as this many of the largest.
const LARGEST_AT_ONCE: usize = 16;
/// The start of each body does not count toward that, so that large ones cannot shut out small ones.
pub const FREE_BYTES: usize = 64 << 10;

pub struct Bodies {
    max_bytes: usize,
    /// A permit for each byte.
    memory: Arc<Semaphore>,
}

/// It counts toward the joint limit until it is dropped.
#[derive(Default)]
pub struct Body {
    bytes: Vec<u8>,
    memory: Option<OwnedSemaphorePermit>,
}

impl Body {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

impl Bodies {
    pub fn new(max_bytes: usize) -> Self {
        let permits = max_bytes.saturating_mul(LARGEST_AT_ONCE).min(Semaphore::MAX_PERMITS);
        Self { max_bytes, memory: Arc::new(Semaphore::new(permits)) }
    }

    /// If the request is refused already, its body is dropped as it comes, and the refusal is returned.
    pub async fn read(&self, mut incoming: Incoming, admitted: Result<(), ApiError>) -> Result<Body, ApiError> {
        let (mut body, mut dropped) = (admitted.map(|()| Body::default()), 0);
        let arrival = async {
            while dropped <= MAX_DROPPED_BYTES
                && let Some(frame) = incoming.frame().await
            {
                let data = frame.map_err(|error| ApiError::invalid(None, error))?.into_data().unwrap_or_default();
                match &mut body {
                    Ok(open) => {
                        if let Err(refusal) = self.append(open, &data) {
                            body = Err(refusal);
                        }
                    }
                    Err(_) => dropped += data.len(),
                }
            }
            Ok(())
        };
        let late = |_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "timeout", "the body did not arrive");
        let arrived = tokio::time::timeout(BODY_WAIT, arrival).await.map_err(late).flatten();
        body.and_then(|body| arrived.map(|()| body))
    }

    fn append(&self, body: &mut Body, data: &[u8]) -> Result<(), ApiError> {
        let length = body.bytes.len() + data.len();
        if length > self.max_bytes {
            let message = format!("the body is larger than the limit of {} bytes", self.max_bytes);
            return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", message));
        }
        let counted = length.saturating_sub(FREE_BYTES).min(data.len());
        let more =
            u32::try_from(counted).ok().and_then(|bytes| Arc::clone(&self.memory).try_acquire_many_owned(bytes).ok());
        let more = more.ok_or_else(|| ApiError::busy("too many large bodies are arriving at once"))?;
        match &mut body.memory {
            Some(held) => held.merge(more),
            None => body.memory = Some(more),
        }
        body.bytes.extend_from_slice(data);
        Ok(())
    }
}
