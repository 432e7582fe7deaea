//! What a model's name stands for.

use super::adapted::Adapted;
use super::adapter::Adapter;
use super::folder::{self, Folder};
use super::gguf::{self, Gguf};
use super::repository::gguf_parts;
use super::{CatalogueEntry, ModelOptions, Source, tiny};
use crate::generate::remote::Remote;
use crate::hub::{Repository, is_plain};
use anyhow::{Result, bail};
use std::path::{Path, PathBuf};

pub enum Origin {
    Tiny,
    /// All of its parts.
    Gguf(Vec<PathBuf>),
    Folder(PathBuf),
    Adapter(Adapter),
    /// With a quantisation, if the model is one of its GGUF files.
    Hub(Repository, Option<String>),
}

impl Origin {
    pub fn find(name: &str) -> Result<Self> {
        let path = Path::new(name);
        let (repository, quantisation) = name.split_once(':').map_or((name, None), |(start, end)| (start, Some(end)));
        let is_repository = !name.ends_with(".gguf")
            && repository.split_once('/').is_some_and(|(owner, model)| is_plain(owner) && is_plain(model))
            && quantisation.is_none_or(is_plain);
        Ok(match CatalogueEntry::find(name) {
            _ if name == tiny::NAME => Self::Tiny,
            Some(entry) => Self::Hub(entry.pinned(), None),
            None if Adapter::is_in(path) => Self::Adapter(Adapter::open(path)?),
            None if path.is_dir() => Self::Folder(path.into()),
            None if path.exists() => Self::Gguf(gguf::parts(name).into_iter().map(PathBuf::from).collect()),
            None if Remote::is_url(name) => bail!("this needs a model on this machine, not a server"),
            None if is_repository => Self::Hub(Repository::new(repository), quantisation.map(String::from)),
            None => {
                let names: Vec<_> = CatalogueEntry::all().into_iter().map(|entry| entry.name).collect();
                bail!(
                    "there is no such file or folder, and it is neither a Hugging Face repository (owner/name) nor one of {}, {}",
                    names.join(", "),
                    tiny::NAME
                )
            }
        })
    }

    pub(super) fn open(self, options: &ModelOptions) -> Result<Box<dyn Source>> {
        Ok(match self {
            Self::Tiny => Box::new(tiny::Tiny),
            Self::Gguf(parts) => Box::new(Gguf::open(&parts, options.context)?),
            Self::Folder(path) => Box::new(Folder::open(path, options.context)?),
            Self::Adapter(adapter) => Box::new(Adapted::open(adapter, options)?),
            Self::Hub(repository, quantisation) => {
                let repository = repository.with_progress(options.on_download.clone());
                let Some(quantisation) = quantisation else {
                    return Ok(Box::new(Folder::open(repository, options.context)?));
                };
                let repository = repository.with_start_check(|_, start| gguf::check_start(start));
                let parts = gguf_parts(&repository, &quantisation)?;
                return Self::Gguf(parts.iter().map(|part| repository.require(part)).collect::<Result<_>>()?)
                    .open(options);
            }
        })
    }

    pub fn identity(self) -> Result<String> {
        match self {
            Self::Tiny => Ok(tiny::NAME.to_owned()),
            Self::Gguf(parts) => checksum(parts),
            Self::Folder(path) => checksum(folder::model_files(&path)?),
            Self::Adapter(adapter) => Ok(adapter.identity()),
            Self::Hub(repository, None) => repository.identity("config.json"),
            Self::Hub(repository, Some(quantisation)) => {
                let file = gguf_parts(&repository, &quantisation)?.swap_remove(0);
                Ok(format!("{}/{file}", repository.identity(&file)?))
            }
        }
    }
}

/// A text that changes when the files do, made of their metadata alone.
pub fn stamp<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Result<String> {
    let describe = |path: &PathBuf| {
        let metadata = path.metadata()?;
        // A copy can keep the time of modification, but not that of the last change.
        #[cfg(unix)]
        let changed =
            (std::os::unix::fs::MetadataExt::ctime(&metadata), std::os::unix::fs::MetadataExt::ctime_nsec(&metadata));
        #[cfg(not(unix))]
        let changed = metadata.created().ok();
        Ok(format!("{:?} {} {:?} {changed:?};", path.canonicalize()?, metadata.len(), metadata.modified()?))
    };
    paths.into_iter().map(describe).collect()
}

/// A CRC-32, since a cryptographic hash of gigabytes would hold up every run.
fn checksum(paths: impl IntoIterator<Item = PathBuf>) -> Result<String> {
    let (mut sum, mut total, mut buffer) = (crc32fast::Hasher::new(), 0, vec![0; 1 << 20]);
    for path in paths {
        let mut file = std::fs::File::open(path)?;
        while let length @ 1.. = std::io::Read::read(&mut file, &mut buffer)? {
            sum.update(&buffer[..length]);
            total += length;
        }
    }
    Ok(format!("{total} bytes with the CRC-32 {:08x}", sum.finalize()))
}
