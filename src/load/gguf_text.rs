//! The tokenizer and chat template inside a GGUF file, read as llama.cpp reads them.

use crate::engine::tokenizer::{PieceScores, TextSpec};
use anyhow::{Context, Result, bail, ensure};
use candle_core::quantized::gguf_file::Value;
use serde_json::json;
use std::collections::HashMap;

/// The types of token that are matched whole. Only the last is ordinary text.
const UNKNOWN: i32 = 2;
const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;
/// Files often name only the end of a text as their stop token.
const ENDS_OF_TURN: [&str; 5] = ["<|im_end|>", "<|eot_id|>", "<|end|>", "<end_of_turn>", "<|endoftext|>"];
const CONTRACTION: &str = "'[sS]|'[tT]|'[rR][eE]|'[vV][eE]|'[mM]|'[lL][lL]|'[dD]";

pub struct Metadata(pub HashMap<String, Value>);

impl Metadata {
    fn value(&self, key: &str) -> Result<&Value> {
        self.0.get(key).with_context(|| format!("it lacks the setting {key}"))
    }

    pub fn string(&self, key: &str) -> Result<&str> {
        Ok(self.value(key)?.to_string().ok().with_context(|| format!("its {key} is not a text"))?)
    }

    fn list<'a, T>(&'a self, key: &str, item: impl Fn(&'a Value) -> candle_core::Result<T>) -> Result<Vec<T>> {
        let items = self.value(key)?.to_vec().and_then(|items| items.iter().map(item).collect());
        items.ok().with_context(|| format!("its {key} is not the list that it should be"))
    }

    fn flag(&self, key: &str) -> Option<bool> {
        self.0.get(key)?.to_bool().ok()
    }

    pub fn text(&self, context: usize) -> Result<TextSpec> {
        let strings = |key| self.list(key, |item| item.to_string().map(String::as_str));
        let (tokens, types) =
            (strings("tokenizer.ggml.tokens")?, self.list("tokenizer.ggml.token_type", Value::to_i32)?);
        ensure!(tokens.len() == types.len(), "its tokens and their types differ in number");
        let splitter = self.string("tokenizer.ggml.pre").unwrap_or("unnamed");
        let (mut tokenizer, scores) = match self.string("tokenizer.ggml.model")? {
            "gpt2" => (byte_level_tokenizer(&tokens, &strings("tokenizer.ggml.merges")?, splitter)?, None),
            "llama" => {
                let scores = self.list("tokenizer.ggml.scores", Value::to_f32)?;
                let leading_space = self.flag("tokenizer.ggml.add_space_prefix").unwrap_or(true);
                (piece_tokenizer(&tokens)?, Some(PieceScores { scores, leading_space }))
            }
            other => bail!("its tokenizer is of the kind {other}, which this version lacks; use its safetensors"),
        };

        let id = |name: &str| Some(self.0.get(&format!("tokenizer.ggml.{name}_token_id"))?.to_u64().ok()? as usize);
        let is_added = |&id: &usize| [UNKNOWN, CONTROL, USER_DEFINED].contains(&types[id]) && !tokens[id].is_empty();
        let spelt_ends = (0..tokens.len()).filter(is_added).filter(|&id| ENDS_OF_TURN.contains(&tokens[id]));
        let stop_tokens = ["eos", "eot", "eom"].into_iter().filter_map(id).chain(spelt_ends);
        // GGUF cannot say that Phi-3's tokens swallow the blanks after them.
        let name = self.string("general.name").unwrap_or_default().to_lowercase();
        let strips = |token| {
            (name.contains("phi-3") || name.contains("phi3")) && !["<unk>", "<s>", "<|endoftext|>"].contains(&token)
        };
        let added = |id: usize| json!({"id": id, "content": tokens[id], "special": types[id] != USER_DEFINED, "rstrip": strips(tokens[id])});
        tokenizer["added_tokens"] = (0..tokens.len()).filter(is_added).map(added).collect();

        let spelling = |name| id(name).and_then(|id| tokens.get(id)).map(|&token| token.to_owned()).unwrap_or_default();
        let template = self.string("tokenizer.chat_template");
        let usually_has_bos = scores.is_some() || tokenizer["model"]["ignore_merges"] == true;
        Ok(TextSpec {
            tokenizer,
            scores,
            template: template.ok().context("it has no chat template; use an instruction-tuned model")?.to_owned(),
            bos_token: spelling("bos"),
            starts_with_bos: self.flag("tokenizer.ggml.add_bos_token").unwrap_or(usually_has_bos),
            eos_token: spelling("eos"),
            stop_tokens: stop_tokens.map(|id| id as u32).collect(),
            context,
        })
    }
}

fn vocabulary(tokens: &[&str]) -> serde_json::Value {
    tokens.iter().enumerate().map(|(id, &token)| (token, id)).collect()
}

/// As much of a SentencePiece `tokenizer.json` as says which bytes each token spells.
fn piece_tokenizer(tokens: &[&str]) -> Result<serde_json::Value> {
    let is_byte = |token: &str| {
        token.len() == 6 && token.ends_with('>') && token[3..5].bytes().all(|digit| digit.is_ascii_hexdigit())
    };
    ensure!(tokens.iter().all(|token| !token.starts_with("<0x") || is_byte(token)), "its byte tokens are damaged");
    let decoders = json!([{"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"}]);
    let mut tokenizer = json!({"decoder": {"type": "Sequence", "decoders": decoders}});
    tokenizer["model"]["vocab"] = vocabulary(tokens);
    Ok(tokenizer)
}

/// Describes a byte-level BPE as `tokenizer.json` would. GGUF only names how text is cut into
/// words, and a wrong guess would silently mis-split it, so an unknown name is refused.
pub fn byte_level_tokenizer(tokens: &[&str], merges: &[&str], splitter: &str) -> Result<serde_json::Value> {
    let bytes = |split: bool| json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": split});
    let split = |words: &str, most_digits: usize, after_signs: &str| {
        let pattern = format!(
            r"{words}|\p{{N}}{{1,{most_digits}}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n{after_signs}]*|\s*[\r\n]+|\s+(?!\S)|\s+"
        );
        json!([{"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": false}, bytes(false)])
    };
    // llama.cpp knows the case of ASCII letters only.
    let (lead, upper, lower) = (r"[^\r\n\p{L}\p{N}]?", r"[^\P{L}a-z]", r"[^\P{L}A-Z]");
    let words = format!(r"{CONTRACTION}|{lead}\p{{L}}+");
    let cased_words = |ending: &str| format!("{lead}{upper}*{lower}+{ending}|{lead}{upper}+{lower}*{ending}");
    let (splitters, whole_words_first) = match splitter {
        "gpt-2" => (json!([bytes(true)]), false),
        "smollm" => (json!([{"type": "Digits", "individual_digits": true}, bytes(true)]), false),
        "llama-bpe" | "llama3" | "llama-v3" => (split(&words, 3, ""), true),
        "smaug-bpe" => (split(&words, 3, ""), false),
        "qwen2" | "deepseek-r1-qwen" => (split(&words, 1, ""), false),
        "tekken" => (split(&cased_words(""), 1, "/"), true),
        "gpt-4o" => (split(&cased_words(&format!("(?:{CONTRACTION})?")), 3, "/"), false),
        other => bail!("its tokenizer splits text in the {other} way, which this version lacks; use its safetensors"),
    };
    let mut tokenizer = json!({
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": splitters},
        "decoder": bytes(true),
        "model": {"type": "BPE", "ignore_merges": whole_words_first, "merges": merges},
    });
    tokenizer["model"]["vocab"] = vocabulary(tokens);
    Ok(tokenizer)
}
