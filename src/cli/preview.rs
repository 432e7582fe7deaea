//! `--dry-run`: each prompt, and the most that it could cost.

use super::Status;
use super::terminal::Escaping;
use anyhow::Result;
use formwork::document::Input;
use formwork::generate::Message;
use formwork::{ModelOptions, Remote, Task};
use std::io::Write;

pub fn print(
    task: &Task,
    model: &str,
    options: &ModelOptions,
    documents: impl IntoIterator<Item = Input>,
) -> Result<Status> {
    let adapter_prefix = formwork::adapter_prefix(model, task)?;
    let prompter = (!Remote::is_url(model)).then(|| formwork::load_prompter(model, options)).transpose()?;
    let context = prompter.iter().map(|prompter| prompter.context()).chain(options.context).min();
    let in_context = context.map(|context| format!(", in a context of {context}")).unwrap_or_default();
    let at_most = if prompter.is_none() { "at most " } else { "" };
    let preview = |mut messages: Vec<Message>| {
        if let Some(prefix) = &adapter_prefix {
            messages.splice(..messages.len() - 1, prefix.iter().cloned());
        }
        let (prompt, tokens) =
            prompter.as_ref().map_or_else(|| Ok(as_sent(&messages)), |own| own.preview(&messages))?;
        let text = &messages.last().expect("the document is last").content;
        Ok((prompt, tokens, task.worst_case_tokens(text, tokens, context.unwrap_or(usize::MAX / 4))))
    };
    let (mut out, mut total, mut unreadable) = (Escaping(std::io::stdout().lock()), 0, 0);
    for Input { id, document, .. } in documents {
        let text = document.map(|document| document.text);
        match text.and_then(|text| task.prompts(&text).into_iter().map(preview).collect::<Result<Vec<_>, String>>()) {
            Ok(pieces) => {
                for (number, (prompt, tokens, worst)) in (1..).zip(&pieces) {
                    let piece =
                        if pieces.len() > 1 { format!(", piece {number} of {}", pieces.len()) } else { "".into() };
                    total = worst.saturating_add(total);
                    writeln!(
                        out,
                        "--- {id}{piece}: {at_most}{tokens} prompt tokens{in_context}; worst case {worst} tokens over all attempts\n{prompt}"
                    )?;
                }
            }
            Err(cause) => {
                unreadable += 1;
                writeln!(out, "--- {id}: {cause}")?;
            }
        }
    }
    writeln!(out, "--- worst case in all: {total} tokens")?;
    Ok(Status::after(unreadable))
}

/// A server's template and tokenizer are unknown, but no token is shorter than a byte.
fn as_sent(messages: &[Message]) -> (String, usize) {
    let prompt = messages.iter().map(formwork::json_line).collect::<Vec<_>>().join("\n");
    let bytes = prompt.len();
    (prompt, bytes)
}
