//! What a model's name stands for: a model on this machine, or a server.

use crate::extract::Extractor;
use crate::generate::Generator;
use crate::generate::remote::{Remote, RemoteError};
use crate::load::{LoadError, ModelOptions, load_model, load_prompter, model_identity};

/// A model that is chosen, and not yet loaded.
pub struct Model {
    name: String,
    options: ModelOptions,
    provider: Provider,
}

enum Provider {
    Local,
    Remote(Remote),
    Own(Box<dyn Generator>),
}

impl Model {
    /// Takes any name that [`load_model`] does, or the URL of an OpenAI-compatible server, which is sent `key`.
    pub fn open(name: &str, key: Option<&str>, options: &ModelOptions) -> Result<Self, RemoteError> {
        let provider = if Remote::is_url(name) {
            Provider::Remote(Remote::connect(name, key)?.with_capacity(options.batch))
        } else {
            Provider::Local
        };
        Ok(Self { name: name.to_owned(), options: options.clone(), provider })
    }

    /// A generator of your own. A job goes on from stored results only under the same `name`.
    pub fn from_generator(name: &str, generator: impl Generator + 'static) -> Self {
        Self { name: name.to_owned(), options: ModelOptions::default(), provider: Provider::Own(Box::new(generator)) }
    }

    /// As it was given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// For the clients of a server, who need not know its folders.
    pub fn short_name(&self) -> String {
        if let Provider::Remote(remote) = &self.provider {
            return remote.model().to_owned();
        }
        let path = std::fs::canonicalize(&self.name).unwrap_or_default();
        path.file_name().map_or_else(|| self.name.clone(), |file| file.display().to_string())
    }

    /// What does the work, such as `the CPU (2 × avx2)`.
    pub fn processor(&self) -> String {
        match &self.provider {
            Provider::Local => self.options.processor(),
            Provider::Remote(remote) => remote.to_string(),
            Provider::Own(_) => self.name.clone(),
        }
    }

    pub(crate) fn context(&self) -> Option<usize> {
        self.options.context
    }

    /// Changes when the weights do, wherever they lie.
    pub(crate) fn identity(&self) -> Result<String, LoadError> {
        match self.provider {
            Provider::Local => model_identity(&self.name),
            _ => Ok(self.processor()),
        }
    }

    /// Loads the model, downloading what is missing.
    pub fn load(self) -> Result<Box<dyn Generator>, LoadError> {
        match self.provider {
            Provider::Local => load_model(&self.name, &self.options),
            Provider::Remote(remote) => Ok(Box::new(remote)),
            Provider::Own(generator) => Ok(generator),
        }
    }

    /// Has an extractor send its last attempts to this model, which is loaded when first needed.
    pub fn back_up<Tasks>(self, extractor: Extractor<Tasks>) -> Result<Extractor<Tasks>, LoadError> {
        if let Provider::Local = self.provider {
            // A misspelt name should not wait for the first hard document to be noticed.
            load_prompter(&self.name, &self.options)?;
        }
        Ok(extractor.with_escalation(|| self.load().map_err(|error| error.to_string())))
    }
}
