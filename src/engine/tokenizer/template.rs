//! A model's own chat template, rendered as Python's `transformers` renders it.

use super::TextSpec;
use crate::generate::{Message, Role};
use anyhow::{Context, Result};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, Error, ErrorKind, context};

/// Today is always the day that Llama 3's templates fall back on, so that results do not change overnight.
const TODAY: [(&str, &str); 5] = [("%d", "26"), ("%m", "07"), ("%b", "Jul"), ("%B", "July"), ("%Y", "2024")];
/// Tags that only mark what a trainer learns from, and others that change as little.
const TRAINING_TAGS: [(&str, &str); 3] =
    [(" generation %}", " if true %}"), (" generation -%}", " if true -%}"), (" endgeneration ", " endif ")];

pub struct ChatTemplate {
    environment: Environment<'static>,
    /// What every prompt starts with, even if the template leaves it out.
    start: String,
    takes_system: bool,
}

fn replace_all(text: &str, pairs: &[(&str, &str)]) -> String {
    pairs.iter().fold(text.to_owned(), |text, (old, new)| text.replace(old, new))
}

impl ChatTemplate {
    pub fn new(spec: &TextSpec) -> Result<Self> {
        let mut environment = Environment::new();
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_function("raise_exception", |message: String| {
            Err::<(), _>(Error::new(ErrorKind::InvalidOperation, message))
        });
        environment.add_function("strftime_now", |format: String| replace_all(&format, &TODAY));
        environment.add_global("bos_token", spec.bos_token.clone());
        environment.add_global("eos_token", spec.eos_token.clone());
        environment.add_global("enable_thinking", false);
        let source = replace_all(&spec.template, &TRAINING_TAGS);
        environment.add_template_owned("chat", source).context("its chat template is invalid")?;
        let start = if spec.starts_with_bos { spec.bos_token.clone() } else { String::new() };
        let template = Self { environment, start, takes_system: true };
        // Some templates refuse a system message, and some drop it without a word.
        let probe = [Message::new(Role::System, "system-probe"), Message::new(Role::User, "text")];
        let takes_system = template.render(&probe).is_ok_and(|prompt| prompt.contains(&probe[0].content));
        Ok(Self { takes_system, ..template })
    }

    pub fn render(&self, messages: &[Message]) -> Result<String> {
        if let [system, user, rest @ ..] = messages
            && !self.takes_system
            && system.role == Role::System
        {
            let both = Message::new(user.role, format!("{}\n\n{}", system.content, user.content));
            return self.render(&[&[both], rest].concat());
        }
        let variables = context! { messages => minijinja::Value::from(Serde(messages)), add_generation_prompt => true };
        let prompt =
            self.environment.get_template("chat")?.render(variables).context("the model's chat template failed")?;
        Ok(if prompt.starts_with(&self.start) { prompt } else { self.start.clone() + &prompt })
    }
}
