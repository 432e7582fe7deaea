//! An adapter has learnt one schema, so a short fixed prompt takes the place of the schema's description and examples.

use super::adapter::Manifest;
use crate::generate::{Asker, Finish, Generator, Message, Reply, Request, Role};
use std::sync::Arc;

/// Every adapter was trained with these words, so other words would need another format version.
pub fn prefix() -> Arc<[Message]> {
    [Message::new(Role::System, "Extract the record as JSON.")].into()
}

/// An engine that is given that prompt, and refuses other schemas.
pub struct AdapterPrompt {
    engine: Box<dyn Generator>,
    manifest: Manifest,
    refusals: Vec<Reply>,
}

impl AdapterPrompt {
    pub fn new(engine: Box<dyn Generator>, manifest: Manifest) -> Self {
        Self { engine, manifest, refusals: Vec::new() }
    }
}

impl Generator for AdapterPrompt {
    fn submit(&mut self, mut request: Request) {
        match request.constraint.as_ref().map(|schema| self.manifest.check(schema)) {
            Some(Err(cause)) => {
                let finish = Finish::failed(format!("cannot use the adapter: {cause}"));
                return self.refusals.push(Reply::new(request.conversation, "", finish));
            }
            Some(Ok(())) => {
                if request.asker != Asker::Chat {
                    request.opening = prefix();
                }
                if let Some(guide) = &mut request.guide {
                    guide.expect_trained_model();
                }
            }
            None => {}
        }
        self.engine.submit(request);
    }

    fn poll(&mut self) -> Vec<Reply> {
        self.refusals.drain(..).chain(self.engine.poll()).collect()
    }

    fn release(&mut self, conversation: u64) {
        self.engine.release(conversation);
    }

    fn capacity(&self) -> usize {
        self.engine.capacity()
    }

    fn is_deterministic(&self) -> bool {
        self.engine.is_deterministic()
    }
}
