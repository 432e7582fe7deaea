//! Turns solved documents into tokens, with the very prompt that extraction will use.

use super::LearnError;
use crate::engine::tokenizer::{Passages, Prompter};
use crate::extract::{self, Example};
use crate::load::adapter_prompt;
use crate::schema::Schema;
use anyhow::{Result, anyhow, ensure};

/// Attention's memory grows with the square of this, and a longer document is read in pieces anyway.
const MAX_EXAMPLE_TOKENS: usize = 4096;

/// A prompt and its reply. Only the reply counts in the loss.
pub struct TokenisedExample {
    pub tokens: Vec<u32>,
    pub prompt_length: usize,
}

pub fn tokenise(examples: &[Example], schema: &Schema, prompter: &Prompter) -> Result<Vec<TokenisedExample>> {
    let (shapes, prefix, vocabulary) = (schema.shapes()?, adapter_prompt::prefix(), prompter.token_environment());
    let tokenise_one = |example: &Example| {
        schema.validate(&example.gold).map_err(|rejection| anyhow!("its value is not valid: {rejection}"))?;
        ensure!(!example.text.trim().is_empty(), "its text is empty");
        let [document, reply] = extract::solved_turns(example, &shapes, true);
        let mut tokens = prompter.encode_with(prefix.iter().chain([&document]), &Passages::new())?;
        let (prompt_length, most) = (tokens.len(), MAX_EXAMPLE_TOKENS.min(prompter.context()));
        tokens.extend(vocabulary.tokenize(&reply.content).into_iter().chain([vocabulary.eos_token()]));
        ensure!(tokens.len() <= most, "it has {} tokens, and training takes at most {most}", tokens.len());
        Ok(TokenisedExample { tokens, prompt_length })
    };
    let named = |(index, example)| {
        tokenise_one(example).map_err(|cause| LearnError::Example { index, cause: format!("{cause:#}") })
    };
    Ok(examples.iter().enumerate().map(named).collect::<Result<_, _>>()?)
}
