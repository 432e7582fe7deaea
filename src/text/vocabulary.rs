//! A tokenizer that knows no control tokens, and the trie of its tokens for the grammar.

use anyhow::{Result, anyhow, ensure};
use llguidance::toktrie::{TokRxInfo, TokTrie, TokenizerEnv};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::Mutex;
use tokenizers::Tokenizer;

const FORCED_RUNS_KEPT: usize = 10_000;

pub struct Vocabulary {
    pub trie: TokTrie,
    tokenizer: Tokenizer,
    /// Every document forces the same keys.
    forced_runs: Mutex<HashMap<Vec<u8>, Vec<u32>>>,
}

impl Vocabulary {
    pub fn new(mut description: Value, stop_tokens: &[u32]) -> Result<Self> {
        let words = llguidance::token_bytes_from_tokenizer_json(&description)?;
        ensure!(
            stop_tokens.iter().all(|&token| (token as usize) < words.len()),
            "its stop token is not in its vocabulary"
        );
        let trie =
            TokTrie::from(&TokRxInfo::new(words.len() as u32, stop_tokens[0]), &words).with_eos_tokens(stop_tokens);
        description["added_tokens"] = json!([]);
        for setting in ["truncation", "padding", "post_processor"] {
            description[setting] = Value::Null;
        }
        let tokenizer =
            description.to_string().parse().map_err(|error| anyhow!("its tokenizer is invalid: {error}"))?;
        Ok(Self { trie, tokenizer, forced_runs: Mutex::default() })
    }

    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self
            .tokenizer
            .encode_fast(text, false)
            .map_err(|error| anyhow!("cannot tokenise: {error}"))?
            .get_ids()
            .to_vec())
    }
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
        let usual = str::from_utf8(bytes).ok().and_then(|text| self.encode(text).ok());
        // A tokenizer that adds a space or normalises would not spell these exact bytes.
        let tokens = usual
            .filter(|tokens| self.trie.decode_raw(tokens) == bytes)
            .unwrap_or_else(|| self.trie.greedy_tokenize(bytes));
        if runs.len() >= FORCED_RUNS_KEPT {
            runs.clear();
        }
        runs.insert(bytes.to_vec(), tokens.clone());
        tokens
    }
}
