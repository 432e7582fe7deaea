//! The models that have a short name, from `models/catalogue.json`.

use super::{LoadError, ModelOptions, Origin, repository, with_origin};
use crate::hub::{Pin, Repository};
use anyhow::bail;
use serde::Deserialize;
use std::collections::BTreeMap;

#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct CatalogueEntry {
    pub name: String,
    pub repository: String,
    pub revision: String,
    /// The size of the download.
    #[serde(skip)]
    pub bytes: u64,
    pub licence: String,
    files: BTreeMap<String, Pin>,
}

impl CatalogueEntry {
    pub const DEFAULT: &str = "smollm3-3b";

    pub fn all() -> Vec<Self> {
        let entries: Vec<Self> =
            serde_json::from_str(include_str!("../../models/catalogue.json")).expect("the embedded catalogue is valid");
        entries
            .into_iter()
            .map(|entry| Self { bytes: entry.files.values().map(|pin| pin.bytes).sum(), ..entry })
            .collect()
    }

    /// By its name, or by its repository.
    pub fn find(name: &str) -> Option<Self> {
        Self::all().into_iter().find(|entry| entry.name.eq_ignore_ascii_case(name) || entry.repository == name)
    }

    pub(super) fn pinned(&self) -> Repository {
        Repository::pinned(&self.repository, &self.revision, self.files.clone())
    }

    pub fn is_downloaded(&self) -> bool {
        let repository = self.pinned();
        self.files.keys().all(|file| repository.existing(file).is_some())
    }

    /// Downloads what is missing of any model that [`super::load_model`] takes, and what is damaged of one in the catalogue.
    pub fn pull(name: &str, options: &ModelOptions) -> Result<(), LoadError> {
        with_origin(name, |origin| {
            let source = match origin {
                Origin::Hub(repository, quantisation) => {
                    Origin::Hub(repository.with_hash_checks(), quantisation).open(options)?
                }
                local => local.open(options)?,
            };
            source.text().and_then(|_| source.weights()).map(drop)
        })
    }

    /// Removes a downloaded model from the Hugging Face cache, and returns the bytes freed.
    pub fn remove(name: &str) -> Result<u64, LoadError> {
        with_origin(name, |origin| match origin {
            Origin::Hub(repository, quantisation) => repository::remove(&repository, quantisation.as_deref()),
            _ => bail!("it is not a download; only those are removed"),
        })
    }
}
