//! Finds a model's files, and puts an engine together from them.

mod adapted;
pub(crate) mod adapter;
pub(crate) mod adapter_prompt;
mod catalogue;
mod device;
mod family;
mod folder;
mod gguf;
mod gguf_text;
mod origin;
mod repository;
mod rotary;
mod settings;
#[cfg(test)]
mod tests;
pub(crate) mod tiny;
pub(crate) mod tiny_files;

pub use catalogue::CatalogueEntry;
pub use device::Device;
pub use family::Family;

use crate::engine::tokenizer::{Prompter, TextSpec};
use crate::engine::{Engine, Settings};
use crate::generate::{Generator, remote::Remote};
use crate::hub::OnDownload;
use crate::kernels::{Cpu, Kernel};
use crate::model::disk_cache::DiskCache;
use crate::model::lm::LanguageModel;
use crate::model::{Config, CpuBackend, Decoder, TensorBackend, Weights};
use adapter::{Adapter, Manifest};
use adapter_prompt::AdapterPrompt;
use anyhow::{Result, bail};
use origin::{Origin, stamp};

#[derive(Clone, Debug)]
pub struct ModelOptions {
    /// [`ModelOptions::on`] also sets the batch and the memory budget to suit it.
    pub device: Device,
    pub threads: usize,
    pub kernel: Kernel,
    /// How many documents run at once. On the CPU it never changes a result.
    pub batch: usize,
    /// How many tokens the shared prompt and the running documents may hold in memory. When they are taken, documents wait.
    pub cache_tokens: usize,
    /// A shorter context than the model's own, or for Phi a longer one than 4,096.
    pub context: Option<usize>,
    /// Whether to guess ahead in replies. On the CPU it never changes a result.
    pub drafts: bool,
    /// Where repacked weights and shared prompts are kept between runs, if anywhere.
    pub disk_cache: Option<DiskCache>,
    /// Is told how downloads are going.
    pub on_download: OnDownload,
}

impl Default for ModelOptions {
    fn default() -> Self {
        Self {
            device: Device::default(),
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            kernel: Kernel::fastest(),
            batch: 16,
            cache_tokens: 3456,
            context: None,
            drafts: true,
            disk_cache: DiskCache::standard(),
            on_download: OnDownload::default(),
        }
    }
}

impl ModelOptions {
    /// The defaults that suit a device.
    pub fn on(device: Device) -> Self {
        let (batch, cache_tokens) = match &device.0 {
            // Once the weights are loaded, the budget is lowered to what fits beside them.
            Some(candle_core::Device::Cuda(_)) => (128, 65_536),
            Some(candle_core::Device::Metal(_)) => (32, 8192),
            _ => return Self { device, ..Self::default() },
        };
        Self { device, batch, cache_tokens, ..Self::default() }
    }

    /// What does the arithmetic, such as `the CPU (2 × avx2)`.
    pub fn processor(&self) -> String {
        self.device.name().unwrap_or_else(|| format!("the CPU ({} × {})", self.threads, self.kernel.name()))
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot load the model {model}: {cause}")]
pub struct LoadError {
    pub model: String,
    pub cause: String,
}

/// A model whose settings have been read, and are of a kind that runs.
trait Source {
    fn text(&self) -> Result<TextSpec>;
    /// Downloads the weights if need be, and checks their shapes against the settings.
    fn weights(&self) -> Result<(Config, Weights)>;

    /// What it was trained on, if it is an adapter.
    fn manifest(&self) -> Option<&Manifest> {
        None
    }
}

fn with_origin<T>(name: &str, load: impl FnOnce(Origin) -> Result<T>) -> Result<T, LoadError> {
    // A URL may hold a password.
    let model = if Remote::is_url(name) { "at that URL" } else { name };
    Origin::find(name)
        .and_then(load)
        .map_err(|error| LoadError { model: model.to_owned(), cause: format!("{error:#}") })
}

fn with_source<T>(
    name: &str,
    options: &ModelOptions,
    load: impl FnOnce(&dyn Source) -> Result<T>,
) -> Result<T, LoadError> {
    with_origin(name, |origin| load(&*origin.open(options)?))
}

fn cpu_decoder(source: &dyn Source, options: &ModelOptions) -> Result<Decoder<CpuBackend>> {
    let (config, weights) = source.weights()?;
    let backend =
        CpuBackend::new(Cpu::new(options.kernel, options.threads), &config, &weights, options.disk_cache.clone())?;
    Decoder::new(backend, config, &weights)
}

fn tensor_decoder(source: &dyn Source, device: &candle_core::Device) -> Result<Decoder<TensorBackend>> {
    let (config, weights) = source.weights()?;
    Decoder::new(TensorBackend::new(device.clone(), &config), config, &weights)
}

fn engine<B: crate::model::Backend + 'static>(
    source: &dyn Source,
    options: &ModelOptions,
    decoder: impl FnOnce() -> Result<Decoder<B>>,
) -> Result<Box<dyn Generator>> {
    // The small files come first, so that an unusable model is refused before its weights are fetched.
    let text = source.text()?;
    let (prompter, decoder) = std::thread::scope(|scope| {
        let prompter = scope.spawn(|| Prompter::new(text));
        let decoder = decoder();
        (prompter.join().unwrap_or_else(|_| bail!("its tokenizer is invalid")), decoder)
    });
    let (decoder, ModelOptions { batch, cache_tokens, context, drafts, .. }) = (decoder?, options.clone());
    // A third of the GPU's free memory. The rest is for the cache's spare capacity and the activations.
    let fitting = options.device.free_bytes().map_or(usize::MAX, |free| free / 3 / decoder.cache_bytes_per_token());
    let settings = Settings {
        batch: batch.max(1),
        cache_tokens: cache_tokens.min(fitting),
        context: context.unwrap_or(usize::MAX),
        drafts,
    };
    let engine: Box<dyn Generator> = Box::new(Engine::new(decoder, prompter?, settings)?);
    Ok(match source.manifest() {
        Some(manifest) => Box::new(AdapterPrompt::new(engine, manifest.clone())),
        None => engine,
    })
}

fn generator(source: &dyn Source, options: &ModelOptions) -> Result<Box<dyn Generator>> {
    match &options.device.0 {
        Some(device) => engine(source, options, || tensor_decoder(source, device)),
        None => engine(source, options, || cpu_decoder(source, options)),
    }
}

/// Loads a name from the catalogue, `tiny`, a Hugging Face repository (`owner/name`, or `owner/name:Q4_K_M`
/// for GGUF), a model folder, an adapter's folder or a GGUF file, downloading what is missing.
pub fn load_model(name: &str, options: &ModelOptions) -> Result<Box<dyn Generator>, LoadError> {
    with_source(name, options, |source| generator(source, options))
}

/// Loads an adapter that is not on disk, with its base model.
pub(crate) fn load_adapter(adapter: Adapter, options: &ModelOptions) -> Result<Box<dyn Generator>> {
    generator(&*Origin::Adapter(adapter).open(options)?, options)
}

/// A text that changes when a model's weights, tokenizer or chat template do, and with nothing else.
/// A repository is known by its commit; local files are read through.
pub fn model_identity(name: &str) -> Result<String, LoadError> {
    with_origin(name, Origin::identity)
}

/// Loads only a model's tokenizer and chat template.
pub fn load_prompter(name: &str, options: &ModelOptions) -> Result<Prompter, LoadError> {
    with_source(name, options, |source| Prompter::new(source.text()?))
}

pub(crate) fn load_weights(name: &str, options: &ModelOptions) -> Result<(Config, Weights), LoadError> {
    with_source(name, options, |source| source.weights())
}

/// The decoder on the CPU kernels.
pub fn load_decoder(name: &str, options: &ModelOptions) -> Result<impl LanguageModel + use<>, LoadError> {
    with_source(name, options, |source| cpu_decoder(source, options))
}

/// The decoder on tensors: on the options' GPU, or else on the CPU in single precision.
pub fn load_reference(name: &str, options: &ModelOptions) -> Result<impl LanguageModel + use<>, LoadError> {
    with_source(name, options, |source| {
        tensor_decoder(source, options.device.0.as_ref().unwrap_or(&candle_core::Device::Cpu))
    })
}
