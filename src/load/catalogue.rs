//! The models that have a short name, from `models/catalogue.json`.

use super::{LoadError, ModelOptions, hub, with_source};
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct CatalogueEntry {
    pub name: String,
    pub repository: String,
    pub revision: String,
    /// The size of the download.
    pub bytes: u64,
    pub licence: String,
}

impl CatalogueEntry {
    pub const DEFAULT: &str = "smollm2-1.7b";

    pub fn all() -> Vec<Self> {
        serde_json::from_str(include_str!("../../models/catalogue.json")).expect("the embedded catalogue is valid")
    }

    /// By its name, or by its repository.
    pub fn find(name: &str) -> Option<Self> {
        Self::all().into_iter().find(|entry| entry.name.eq_ignore_ascii_case(name) || entry.repository == name)
    }

    pub fn is_downloaded(&self) -> bool {
        hub::Repository::new(&self.repository, Some(self.revision.clone()), false).cached("model.safetensors").is_some()
    }

    /// Downloads what is missing of any model that [`super::load_model`] takes.
    pub fn pull(name: &str) -> Result<(), LoadError> {
        with_source(name, &ModelOptions::default(), |source| source.text().and_then(|_| source.weights()).map(drop))
    }
}
