//! From a schema to token masks, through llguidance.

mod lark;

use crate::lru::Lru;
use crate::schema::shape::Shapes;
use crate::schema::{Schema, SchemaError};
use anyhow::Result;
use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{ApproximateTokEnv, SimpleVob, TokEnv};
use llguidance::{Matcher, ParserFactory};
use std::sync::Arc;

/// Compiles schemas for one vocabulary, and keeps the latest.
pub struct Grammars {
    factory: ParserFactory,
    compiled: Lru<(String, GrammarState)>,
}

impl Grammars {
    pub fn new(vocabulary: &TokEnv) -> Result<Self> {
        // Inside a string nearly every token is allowed, and llguidance admits this slice of them at once.
        let mut factory = ParserFactory::new(vocabulary, Default::default(), &[r#"[^"\\\x00-\x1F\x7F]+"#.into()])?;
        let limits = factory.quiet().limits_mut();
        limits.verbose_errors = false;
        limits.max_items_in_row = 20_000;
        limits.initial_lexer_fuel = 20_000_000;
        // llguidance numbers symbols in 16 bits, and panics on more.
        limits.max_grammar_size = 65_000;
        Ok(Self { factory, compiled: Lru::default() })
    }

    /// The state at the start of a reply.
    pub fn start(&mut self, schema: &Schema) -> Result<GrammarState, SchemaError> {
        let shapes = schema.shapes()?;
        // Equal schemas come as new values, as with each turn of a chat, so a grammar is known by its text.
        let source = lark::grammar(&shapes, true);
        if let Some((_, grammar)) = self.compiled.get(|(known, _)| *known == source) {
            return Ok(grammar.clone());
        }
        let compile = |source| self.factory.create_parser(TopLevelGrammar::from_lark(source));
        // llguidance refuses some bounds, such as those of a 64-bit integer.
        let parser = compile(source.clone()).or_else(|_| compile(lark::grammar(&shapes, false)));
        let parser =
            parser.map_err(|error| SchemaError::Invalid(format!("no grammar can be built from it: {error}")))?;
        let grammar = GrammarState(Matcher::new(Ok(parser)));
        self.compiled.insert((source, grammar.clone()));
        Ok(grammar)
    }
}

/// A reply's place in its grammar.
#[derive(Clone)]
pub struct GrammarState(Matcher);

impl GrammarState {
    /// The tokens that may come next.
    pub fn mask(&mut self) -> Result<SimpleVob> {
        self.0.compute_mask()
    }

    /// Takes a token if the grammar allows it.
    pub fn accept(&mut self, token: u32) -> Result<bool> {
        Ok(self.0.try_consume_tokens(&[token])? == 1)
    }

    /// Takes the tokens that are now certain. Those that could merge with what follows are left to the model.
    pub fn take_forced(&mut self) -> Vec<u32> {
        if self.0.is_stopped() { Vec::new() } else { self.0.consume_ff_tokens() }
    }

    /// Whether the reply is whole and nothing more may follow.
    pub fn is_finished(&self) -> bool {
        self.0.is_stopped() && !self.0.is_error()
    }
}

/// Answers whether a schema's real grammar can produce a value. It needs no model.
pub struct Acceptor {
    shapes: Arc<Shapes>,
    start: GrammarState,
}

impl Acceptor {
    pub fn new(schema: &Schema) -> Result<Self, SchemaError> {
        let mut grammars = Grammars::new(&ApproximateTokEnv::single_byte_env()).expect("the slice is a valid regex");
        Ok(Self { shapes: schema.shapes()?, start: grammars.start(schema)? })
    }

    /// Spacing, the order of keys, and keys that the schema does not declare do not count.
    pub fn accepts(&self, value: &serde_json::Value) -> bool {
        self.accepts_reply(&self.shapes.spell(value))
    }

    /// Whether the grammar admits exactly this text.
    pub fn accepts_reply(&self, reply: &str) -> bool {
        let GrammarState(mut matcher) = self.start.clone();
        let bytes: Vec<_> = reply.bytes().map(u32::from).collect();
        matcher.try_consume_tokens(&bytes).is_ok_and(|taken| taken == bytes.len())
            && matcher.is_accepting().unwrap_or(false)
    }
}

#[cfg(test)]
mod tests {
    use super::{ApproximateTokEnv, Grammars, Schema};

    #[test]
    fn schemas_with_the_same_grammar_are_compiled_once() {
        let mut grammars = Grammars::new(&ApproximateTokEnv::single_byte_env()).unwrap();
        let counts = ["age int", "age int", "age number", "age int"].map(|fields| {
            grammars.start(&Schema::from_field_list(fields).unwrap()).unwrap();
            grammars.compiled.iter().count()
        });
        assert_eq!(counts, [1, 1, 2, 2]);
    }
}
