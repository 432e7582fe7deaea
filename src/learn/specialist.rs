//! A model that has learnt one schema, and so needs neither its description nor examples in a prompt.

use super::adapter::Manifest;
use crate::generate::{Finish, Generator, Guide, Lean, Message, Reply, Request, Role};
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
                let finish = Finish::Error { message: format!("cannot use the adapter: {cause}"), transient: false };
                return self.refusals.push(Reply::new(request.conversation, "", finish));
            }
            // Only a document has a guide. A client's own messages stay as they are.
            Some(Ok(())) if request.guide.is_some() => {
                request.opening = opening();
                request.guide = request.guide.map(|guide| Box::new(Trusting(guide)) as _);
            }
            _ => {}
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

/// Keeps what a guide forbids, and drops its leanings, which make up for the faults of an untrained model.
struct Trusting(Box<dyn Guide>);

impl Guide for Trusting {
    fn lean(&mut self, piece: &[u8]) -> Lean {
        let lean = self.0.lean(piece);
        Lean { favour: if lean.favour.is_finite() { 0.0 } else { lean.favour }, doubt: 0.0, ..lean }
    }

    fn read(&mut self, piece: &[u8]) {
        self.0.read(piece);
    }

    fn fork(&self) -> Box<dyn Guide> {
        Box::new(Self(self.0.fork()))
    }
}
