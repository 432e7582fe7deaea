//! A model that has learnt one schema, and so needs neither its description nor examples in a prompt.

use super::adapter::Manifest;
use crate::generate::{Asker, Finish, Generator, Message, Reply, Request, Role};
use std::sync::Arc;

/// Every adapter was trained with these words, so other words would need another format version.
pub fn opening() -> Arc<[Message]> {
    [Message::new(Role::System, "Extract the record as JSON.")].into()
}

pub struct Specialist {
    engine: Box<dyn Generator>,
    manifest: Manifest,
    refusals: Vec<Reply>,
}

impl Specialist {
    pub fn new(engine: Box<dyn Generator>, manifest: Manifest) -> Self {
        Self { engine, manifest, refusals: Vec::new() }
    }
}

impl Generator for Specialist {
    fn submit(&mut self, mut request: Request) {
        match request.constraint.as_ref().map(|schema| self.manifest.check(schema)) {
            Some(Err(cause)) => {
                let finish = Finish::failed(format!("cannot use the adapter: {cause}"));
                return self.refusals.push(Reply::new(request.conversation, "", finish));
            }
            Some(Ok(())) => {
                if request.asker != Asker::Chat {
                    request.opening = opening();
                }
                request.guide.iter_mut().for_each(|guide| guide.expect_trained_model());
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
