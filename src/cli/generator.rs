//! What `--model` and `--escalate-to` stand for: a model on this machine, or a server.

use anyhow::Result;
use formwork::{Extractor, Generator, ModelOptions, Remote};

pub enum Model {
    Local(String, ModelOptions),
    Remote(Remote),
}

impl Model {
    pub fn main(name: &str, options: &ModelOptions) -> Result<Self> {
        Self::find(name, "FORMWORK_MODEL_KEY", options)
    }

    /// It has a key of its own, so that neither server is shown the other's.
    pub fn stronger(name: Option<String>, options: &ModelOptions) -> Result<Option<Self>> {
        name.map(|name| Self::find(&name, "FORMWORK_ESCALATION_KEY", options)).transpose()
    }

    fn find(name: &str, key_variable: &str, options: &ModelOptions) -> Result<Self> {
        if !Remote::is_url(name) {
            return Ok(Self::Local(name.to_owned(), options.clone()));
        }
        let key = std::env::var(key_variable).ok();
        match Remote::connect(name, key.as_deref()) {
            Ok(remote) => Ok(Self::Remote(remote.with_capacity(options.batch))),
            Err(error) if error.concerns_key => anyhow::bail!("{error}; the key is read from {key_variable}"),
            Err(error) => Err(error.into()),
        }
    }

    /// For the clients of a server, who need not know its folders.
    pub fn short_name(&self) -> String {
        match self {
            Self::Local(name, _) => match std::fs::canonicalize(name).ok().as_deref().and_then(|path| path.file_name())
            {
                Some(file) => file.display().to_string(),
                None => name.clone(),
            },
            Self::Remote(remote) => remote.model().to_owned(),
        }
    }

    pub fn identity(&self) -> Result<String> {
        Ok(match self {
            Self::Local(name, _) => formwork::model_identity(name)?,
            Self::Remote(remote) => remote.to_string(),
        })
    }

    pub fn processor(&self) -> String {
        match self {
            Self::Local(_, options) => options.processor(),
            Self::Remote(remote) => remote.to_string(),
        }
    }

    fn generator(self) -> Result<Box<dyn Generator>> {
        Ok(match self {
            Self::Local(name, options) => formwork::load_model(&name, &options)?,
            Self::Remote(remote) => Box::new(remote),
        })
    }

    pub fn load<Tasks>(
        self,
        stronger: Option<Self>,
        extractor: impl FnOnce(Box<dyn Generator>) -> Extractor<Tasks>,
    ) -> Result<Extractor<Tasks>> {
        let extractor = extractor(self.generator()?);
        let Some(stronger) = stronger else { return Ok(extractor) };
        if let Self::Local(name, options) = &stronger {
            // A misspelt name should not wait for the first hard document to be noticed.
            formwork::load_prompter(name, options)?;
        }
        Ok(extractor.with_escalation(|| stronger.generator().map_err(|error| error.to_string())))
    }
}
