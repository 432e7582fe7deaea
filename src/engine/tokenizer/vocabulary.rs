//! A tokenizer that knows no control tokens, and the trie of its tokens for the grammar.

use super::TextSpec;
use super::added::AddedTokens;
use super::pieces::Pieces;
use anyhow::{Result, anyhow, ensure};
use llguidance::toktrie::{TokRxInfo, TokTrie, TokenizerEnv};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::Mutex;
use tokenizers::Tokenizer;

const FORCED_RUNS_KEPT: usize = 10_000;

enum Encoder {
    Described(Box<Tokenizer>),
    Pieces(Pieces),
}

pub struct Vocabulary {
    pub trie: TokTrie,
    encoder: Encoder,
    /// The added tokens that are ordinary text.
    words: AddedTokens,
    /// Every document forces the same keys.
    forced_runs: Mutex<HashMap<Vec<u8>, Vec<u32>>>,
}

impl Vocabulary {
    pub fn new(spec: TextSpec, words: AddedTokens, stop_tokens: &[u32]) -> Result<Self> {
        let mut description = spec.tokenizer;
        let is_byte_level = description["decoder"]["type"] == "ByteLevel";
        for token in description["added_tokens"].as_array_mut().into_iter().flatten() {
            // llguidance would take SentencePiece's sign for a space literally in an added token.
            if let Some(content) = token["content"].as_str().filter(|_| !is_byte_level) {
                token["content"] = json!(content.replace('▁', " "));
            }
            if stop_tokens.iter().any(|&stop| token["id"] == stop) {
                token["special"] = json!(true);
            }
        }
        let spellings = llguidance::token_bytes_from_tokenizer_json(&description)?;
        ensure!(
            stop_tokens.iter().all(|&token| (token as usize) < spellings.len()),
            "its stop token is not in its vocabulary"
        );
        let trie = TokTrie::from(&TokRxInfo::new(spellings.len() as u32, stop_tokens[0]), &spellings)
            .with_eos_tokens(stop_tokens);
        let encoder = match spec.scores {
            Some(scores) => Encoder::Pieces(Pieces::new(&description["model"]["vocab"], scores)?),
            None => Encoder::Described(Box::new(for_passages(description)?)),
        };
        Ok(Self { trie, encoder, words, forced_runs: Mutex::default() })
    }

    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let mut tokens = Vec::new();
        for (passage, word) in self.words.split(text) {
            match &self.encoder {
                _ if passage.is_empty() => {}
                Encoder::Pieces(pieces) => tokens.extend(pieces.encode(passage)?),
                Encoder::Described(tokenizer) => tokens.extend(
                    tokenizer
                        .encode_fast(passage, false)
                        .map_err(|error| anyhow!("cannot tokenise: {error}"))?
                        .get_ids(),
                ),
            }
            tokens.extend(word);
        }
        Ok(tokens)
    }

    /// The usual tokens of bytes that lie inside a text, if they spell them exactly.
    fn encode_inside(&self, bytes: &[u8]) -> Option<Vec<u32>> {
        // A tokenizer that puts a space before a text puts it before the line end, and both are dropped.
        ["", "\n"].into_iter().find_map(|before| {
            let tokens = self.encode(&[before, str::from_utf8(bytes).ok()?].concat()).ok()?;
            let mut endings = (0..=2 * before.len()).filter_map(|dropped| tokens.get(dropped..));
            endings.find(|tokens| self.trie.decode_raw(tokens) == bytes).map(<[_]>::to_vec)
        })
    }
}

/// A tokenizer for the text between added tokens.
fn for_passages(mut description: Value) -> Result<Tokenizer> {
    description["added_tokens"] = json!([]);
    for setting in ["truncation", "padding", "post_processor"] {
        description[setting] = Value::Null;
    }
    // A prompt starts with a control token, so no passage is the first.
    if let Some(scheme) = description.pointer_mut("/pre_tokenizer/prepend_scheme").filter(|scheme| *scheme == "first") {
        *scheme = json!("never");
    }
    description.to_string().parse().map_err(|error| anyhow!("its tokenizer is invalid: {error}"))
}

impl TokenizerEnv for Vocabulary {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<u32> {
        let mut runs = self.forced_runs.lock().unwrap();
        if let Some(tokens) = runs.get(bytes) {
            return tokens.clone();
        }
        let tokens = self.encode_inside(bytes).unwrap_or_else(|| self.trie.greedy_tokenize(bytes));
        if runs.len() >= FORCED_RUNS_KEPT {
            runs.clear();
        }
        runs.insert(bytes.to_vec(), tokens.clone());
        tokens
    }
}
