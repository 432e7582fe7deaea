//! The tokens that are found by their whole spelling, before the rest of a text is tokenised.

use aho_corasick::{AhoCorasick, MatchKind};
use anyhow::Result;
use serde::Deserialize;

#[derive(Deserialize)]
pub struct AddedToken {
    pub id: u32,
    pub content: String,
    pub special: bool,
    /// Whether it swallows the blanks before it, and those after it.
    #[serde(default)]
    lstrip: bool,
    #[serde(default)]
    rstrip: bool,
}

pub struct AddedTokens {
    tokens: Vec<AddedToken>,
    spellings: AhoCorasick,
}

impl AddedTokens {
    pub fn new(tokens: Vec<AddedToken>) -> Result<Self> {
        let spellings = tokens.iter().map(|token| &token.content);
        Ok(Self { spellings: AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(spellings)?, tokens })
    }

    /// Where the first of them starts.
    pub fn find(&self, text: &str) -> Option<usize> {
        self.spellings.find(text).map(|found| found.start())
    }

    /// The passages between them, each with the token after it.
    pub fn split<'a>(&self, mut text: &'a str) -> Vec<(&'a str, Option<u32>)> {
        let mut parts = Vec::new();
        while let Some(found) = self.spellings.find(text) {
            let (token, before, after) = (&self.tokens[found.pattern()], &text[..found.start()], &text[found.end()..]);
            parts.push((if token.lstrip { before.trim_ascii_end() } else { before }, Some(token.id)));
            text = if token.rstrip { after.trim_ascii_start() } else { after };
        }
        parts.push((text, None));
        parts
    }
}
