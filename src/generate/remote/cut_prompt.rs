//! Tells from `usage.prompt_tokens` whether a server has cut a prompt without saying so.
//!
//! Ollama drops the oldest messages of a prompt that is too long. If it still is, Ollama cuts it
//! to half the context, or in older versions to the whole of it.

use crate::generate::Request;
use regex::Regex;
use serde_json::Value;
use std::sync::LazyLock;

/// No server's context is smaller, so a shorter prompt is never cut.
const SMALLEST_CONTEXT: usize = 512;
/// A lower count is a placeholder, from a server that does not count.
const SMALLEST_REAL_COUNT: usize = 64;
const PADDING_WORDS: usize = 32;

/// What tokenizers start a new token for: a word, or up to three digits.
static TOKEN_STARTS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[\p{L}\p{M}'’]+|\p{N}{1,3}").unwrap());

pub enum Verdict {
    Whole,
    Cut,
    /// The count may be the server's ceiling. [`pad`] settles it.
    Suspect,
}

/// `last_cut` is what the server counted when it last cut a prompt.
pub fn judge(request: &Request, counted: usize, last_cut: Option<usize>) -> Verdict {
    let contents = || request.messages().map(|message| &message.content);
    let token_starts: usize = contents().map(|content| TOKEN_STARTS.find_iter(content).count()).sum();
    // The tenth allows for tokenizers that join some words or digits.
    let fewest_tokens = token_starts - token_starts / 10;
    let most_tokens = contents().map(String::len).sum();
    // Contexts have round sizes. A server keeps a few more tokens from the start, or leaves room for one of the reply.
    let is_round = [500, 512].iter().any(|step| (counted + 1) % step < 6);
    if !(SMALLEST_REAL_COUNT..most_tokens).contains(&counted) {
        Verdict::Whole
    } else if counted < fewest_tokens && fewest_tokens >= SMALLEST_CONTEXT {
        Verdict::Cut
    } else if is_round || last_cut == Some(counted) {
        Verdict::Suspect
    } else {
        Verdict::Whole
    }
}

/// Lengthens a request's last message. If the server then counts no more tokens, it is cutting.
pub fn pad(body: &mut Value) {
    if let Some(Value::String(content)) =
        body["messages"].as_array_mut().and_then(|messages| messages.last_mut()).map(|message| &mut message["content"])
    {
        content.push_str(&" and".repeat(PADDING_WORDS));
    }
}
