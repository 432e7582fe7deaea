//! Finds a model's files, and puts an engine together from them.

mod catalogue;
mod folder;
mod gguf;
mod hub;
#[cfg(test)]
mod tests;
pub(crate) mod tiny;

pub use catalogue::CatalogueEntry;

use crate::engine::{Engine, Settings};
use crate::kernels::{Cpu, Kernel};
use crate::model::{Config, Decoder, Location, Tensors, Tuned, Weights};
use crate::text::{Prompter, TextSpec};
use crate::{DiskCache, Generator};
use anyhow::{Result, bail, ensure};
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub struct ModelOptions {
    pub threads: usize,
    pub kernel: Kernel,
    /// How many documents run at once. It never changes a result.
    pub batch: usize,
    /// How many tokens the shared prompt and the running documents may hold in memory. When they are taken, documents wait.
    pub cache_tokens: usize,
    /// A shorter context than the model's own.
    pub context: Option<usize>,
    /// Whether to guess ahead in replies. It never changes a result.
    pub drafts: bool,
    /// Where repacked weights and shared prompts are kept between runs, if anywhere.
    pub disk_cache: Option<DiskCache>,
    /// Whether downloads are announced on standard error.
    pub announce_downloads: bool,
}

impl Default for ModelOptions {
    fn default() -> Self {
        Self {
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            kernel: Kernel::fastest(),
            batch: 16,
            cache_tokens: 3456,
            context: None,
            drafts: true,
            disk_cache: DiskCache::standard(),
            announce_downloads: true,
        }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot load the model {model}: {cause}")]
pub struct LoadError {
    pub model: String,
    pub cause: String,
}

/// Where a model is.
enum Source {
    Tiny,
    Gguf(PathBuf),
    Folder(PathBuf),
    Hub(hub::Repository),
}

impl Source {
    fn find(name: &str, options: &ModelOptions) -> Result<Self> {
        let path = Path::new(name);
        let hub = |repository, pinned| Self::Hub(hub::Repository::new(repository, pinned, options.announce_downloads));
        let is_word = |part: &str| {
            part.starts_with(|first: char| first.is_ascii_alphanumeric())
                && part.chars().all(|character| character.is_ascii_alphanumeric() || "-_.".contains(character))
        };
        Ok(match CatalogueEntry::find(name) {
            _ if name == tiny::NAME => Self::Tiny,
            Some(entry) => hub(&entry.repository, Some(entry.revision.clone())),
            None if path.is_dir() => Self::Folder(path.into()),
            None if path.exists() => Self::Gguf(path.into()),
            None if name.contains("://") => bail!("this version runs models on this machine only, not on a server"),
            None if !name.ends_with(".gguf")
                && name.split_once('/').is_some_and(|(owner, model)| is_word(owner) && is_word(model)) =>
            {
                hub(name, None)
            }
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

    fn text(&self) -> Result<TextSpec> {
        match self {
            Self::Tiny => Ok(tiny::text()),
            Self::Gguf(path) => gguf::Gguf::open(path)?.text(),
            Self::Folder(path) => folder::text(path),
            Self::Hub(repository) => folder::text(repository),
        }
    }

    fn weights(&self) -> Result<(Config, Weights)> {
        let (config, weights) = match self {
            Self::Tiny => tiny::weights(tiny::SEED),
            Self::Gguf(path) => gguf::Gguf::open(path)?.weights()?,
            Self::Folder(path) => folder::weights(path)?,
            Self::Hub(repository) => folder::weights(repository)?,
        };
        config.check(&weights)?;
        for stored in weights.tensors.values() {
            if let Location::File { path, offset } = &stored.location {
                ensure!(
                    offset.saturating_add(stored.byte_count() as u64) <= path.metadata()?.len(),
                    "{} is cut short",
                    path.display()
                );
            }
        }
        Ok((config, weights))
    }
}

/// Stands for the contents of files, without reading them.
fn identity<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Result<String> {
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

fn with_source<T>(name: &str, options: &ModelOptions, load: impl FnOnce(Source) -> Result<T>) -> Result<T, LoadError> {
    Source::find(name, options)
        .and_then(load)
        .map_err(|error| LoadError { model: name.to_owned(), cause: format!("{error:#}") })
}

fn tuned_decoder(source: &Source, options: &ModelOptions) -> Result<Decoder<Tuned>> {
    let (config, weights) = source.weights()?;
    let backend = Tuned::new(Cpu::new(options.kernel, options.threads), &config, &weights, options.disk_cache.clone())?;
    Decoder::new(backend, config, &weights)
}

/// Loads a name from the catalogue, `tiny`, a Hugging Face repository, a model folder or a GGUF
/// file, downloading what is missing.
pub fn load_model(name: &str, options: &ModelOptions) -> Result<Box<dyn Generator>, LoadError> {
    with_source(name, options, |source| {
        // The small files come first, so that an unusable model is refused before its weights are fetched.
        let text = source.text()?;
        let (prompter, decoder) = std::thread::scope(|scope| {
            let prompter = scope.spawn(|| Prompter::new(text));
            let decoder = tuned_decoder(&source, options);
            (prompter.join().unwrap_or_else(|_| bail!("its tokenizer is invalid")), decoder)
        });
        let ModelOptions { batch, cache_tokens, context, drafts, .. } = *options;
        let settings = Settings { batch: batch.max(1), cache_tokens, context: context.unwrap_or(usize::MAX), drafts };
        Ok(Box::new(Engine::new(decoder?, prompter?, settings)?) as Box<dyn Generator>)
    })
}

/// A text that changes when a model's weights, tokenizer or chat template do, and with nothing else.
/// A repository is known by its commit; local files are read through.
pub fn model_identity(name: &str, options: &ModelOptions) -> Result<String, LoadError> {
    with_source(name, options, |source| match source {
        Source::Tiny => Ok(tiny::NAME.to_owned()),
        Source::Gguf(path) => checksum([path]),
        Source::Folder(path) => checksum(folder::model_files(&path)?),
        Source::Hub(repository) => repository.identity(),
    })
}

/// Loads only a model's tokenizer and chat template.
pub fn load_prompter(name: &str, options: &ModelOptions) -> Result<Prompter, LoadError> {
    with_source(name, options, |source| Prompter::new(source.text()?))
}

/// The decoder on the tuned kernels.
pub fn load_decoder(name: &str, options: &ModelOptions) -> Result<impl crate::lm::LanguageModel + use<>, LoadError> {
    with_source(name, options, |source| tuned_decoder(&source, options))
}

/// The decoder on plain tensors in single precision.
pub fn load_reference(name: &str, options: &ModelOptions) -> Result<impl crate::lm::LanguageModel + use<>, LoadError> {
    with_source(name, options, |source| {
        let (config, weights) = source.weights()?;
        Decoder::new(Tensors::new(candle_core::Device::Cpu, &config), config, &weights)
    })
}
