//! Each example as the very turns that a task would make of it.

use super::{LearnError, specialist};
use crate::engine::tokenizer::{Passages, Prompter};
use crate::model::Lesson;
use crate::{Example, Schema, extract};
use anyhow::{Result, anyhow, ensure};

/// Attention's memory grows with the square of this, and a longer document is read in pieces anyway.
const MAX_LESSON_TOKENS: usize = 4096;

pub fn lessons(examples: &[Example], schema: &Schema, prompter: &Prompter) -> Result<Vec<Lesson>> {
    let (shapes, opening, vocabulary) = (schema.shapes()?, specialist::opening(), prompter.token_environment());
    let lesson = |example: &Example| {
        schema.validate(&example.gold).map_err(|rejection| anyhow!("its value is not valid: {rejection}"))?;
        ensure!(!example.text.trim().is_empty(), "its text is empty");
        let [document, reply] = extract::solved_turns(example, &shapes, true);
        let mut tokens = prompter.encode_with(opening.iter().chain([&document]), &Passages::new())?;
        let (prompt_length, most) = (tokens.len(), MAX_LESSON_TOKENS.min(prompter.context()));
        tokens.extend(vocabulary.tokenize(&reply.content).into_iter().chain([vocabulary.eos_token()]));
        ensure!(tokens.len() <= most, "it has {} tokens, and training takes at most {most}", tokens.len());
        Ok(Lesson { tokens, prompt_length })
    };
    let named =
        |(index, example)| lesson(example).map_err(|cause| LearnError::Example { index, cause: format!("{cause:#}") });
    Ok(examples.iter().enumerate().map(named).collect::<Result<_, _>>()?)
}
