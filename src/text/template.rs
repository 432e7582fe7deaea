//! A model's own chat template, rendered as Python's `transformers` renders it.

use crate::generate::Message;
use anyhow::{Context, Result};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, Error, ErrorKind, context};

pub struct ChatTemplate(Environment<'static>);

impl ChatTemplate {
    pub fn new(source: String, bos_token: String, eos_token: String) -> Result<Self> {
        let mut environment = Environment::new();
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_function("raise_exception", |message: String| {
            Err::<(), _>(Error::new(ErrorKind::InvalidOperation, message))
        });
        environment.add_global("bos_token", bos_token);
        environment.add_global("eos_token", eos_token);
        // `strftime_now` stays undefined: templates then use a fixed date, and results do not change by the day.
        environment.add_template_owned("chat", source).context("its chat template is invalid")?;
        Ok(Self(environment))
    }

    pub fn render(&self, messages: &[Message]) -> Result<String> {
        let variables = context! { messages => minijinja::Value::from(Serde(messages)), add_generation_prompt => true };
        self.0.get_template("chat")?.render(variables).context("the model's chat template failed")
    }
}
