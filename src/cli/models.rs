//! How a model is named on the command line, `formwork models`, and `formwork cache`.

use super::downloads::download_bar;
use super::{Status, count};
use anyhow::{Context, Result};
use formwork::{CatalogueEntry, Device, DiskCache, Family, Kernel, Model, ModelOptions, Remote};
use indicatif::DecimalBytes;
use std::io::Write;

#[derive(clap::Args)]
#[command(next_help_heading = "Model options")]
pub struct ModelArgs {
    /// A name from `formwork models list`, a Hugging Face repository (owner/name, or owner/name:Q4_K_M for GGUF), a model folder, a GGUF file, or the URL of an OpenAI-compatible server
    #[arg(long, short, default_value = CatalogueEntry::DEFAULT)]
    pub model: String,
    /// How many documents run at once; on the CPU it never changes a result [default: 16, and more on a GPU]
    #[arg(long, value_parser = count())]
    batch: Option<usize>,
    /// How many threads compute [default: one for each core]
    #[arg(long, value_parser = count())]
    threads: Option<usize>,
    /// What computes; auto takes a GPU if this build can use one
    #[arg(long, default_value = "auto", value_parser = ["auto", "cpu", "cuda", "metal"])]
    device: String,
    /// Force a kernel: avx512-vnni, avx-vnni, avx2, neon or portable [default: the fastest]
    #[arg(long, env = "FORMWORK_KERNEL")]
    kernel: Option<Kernel>,
    /// Limit prompt and reply to fewer tokens than the model takes, or give Phi more than 4096
    #[arg(long, value_name = "TOKENS")]
    context: Option<usize>,
    /// The memory budget: how many tokens the shared prompt and the running documents may hold [default: 3456, and more on a GPU]
    #[arg(long, value_name = "TOKENS")]
    cache_tokens: Option<usize>,
    /// Keep neither repacked weights nor the shared prompt on disk
    #[arg(long)]
    no_cache: bool,
    /// The most that is kept on disk [default: 20]
    #[arg(long, value_name = "GB", env = "FORMWORK_CACHE_GB")]
    cache_gb: Option<f64>,
    /// Do not guess ahead in replies; on the CPU it never changes a result
    #[arg(long)]
    no_drafts: bool,
}

impl ModelArgs {
    pub fn open(&self) -> Result<Model> {
        self.open_with_key(&self.model, "FORMWORK_MODEL_KEY")
    }

    /// It has a key of its own, so that neither server is shown the other's.
    pub fn open_stronger(&self, name: Option<&str>) -> Result<Option<Model>> {
        name.map(|name| self.open_with_key(name, "FORMWORK_ESCALATION_KEY")).transpose()
    }

    fn open_with_key(&self, name: &str, key_variable: &str) -> Result<Model> {
        let options = if Remote::is_url(name) { self.cpu_options() } else { self.options()? };
        match Model::open(name, std::env::var(key_variable).ok().as_deref(), &options) {
            Err(error) if error.concerns_key => anyhow::bail!("{error}; the key is read from {key_variable}"),
            model => Ok(model?),
        }
    }

    /// Opens the device.
    pub fn options(&self) -> Result<ModelOptions> {
        let device = self.device.parse().map_err(|cause| anyhow::anyhow!("{cause}; use --device cpu"))?;
        Ok(self.options_on(device))
    }

    /// For work that runs no model here, and so opens no GPU.
    pub fn cpu_options(&self) -> ModelOptions {
        self.options_on(Device::default())
    }

    fn options_on(&self, device: Device) -> ModelOptions {
        let default = ModelOptions::on(device);
        let limit = |cache: DiskCache| DiskCache {
            max_bytes: self.cache_gb.map_or(cache.max_bytes, |size| (size * 1e9) as u64),
            ..cache
        };
        ModelOptions {
            threads: self.threads.unwrap_or(default.threads),
            kernel: self.kernel.unwrap_or(default.kernel),
            batch: self.batch.unwrap_or(default.batch),
            cache_tokens: self.cache_tokens.unwrap_or(default.cache_tokens),
            context: self.context,
            drafts: !self.no_drafts,
            disk_cache: default.disk_cache.filter(|_| !self.no_cache).map(limit),
            on_download: download_bar(),
            ..default
        }
    }
}

#[derive(clap::Subcommand)]
pub enum Models {
    /// List the models that have a short name, and the families that run
    List,
    /// Download a model without running it
    Pull { model: String },
    /// Remove a downloaded model from the Hugging Face cache
    Remove { model: String },
}

impl Models {
    pub fn run(self) -> Result<Status> {
        let out = &mut std::io::stdout().lock();
        match self {
            Self::List => {
                for entry in CatalogueEntry::all() {
                    let default = if entry.name == CatalogueEntry::DEFAULT { "  default" } else { "" };
                    let downloaded = if entry.is_downloaded() { "  downloaded" } else { "" };
                    let size = DecimalBytes(entry.bytes).to_string();
                    writeln!(
                        out,
                        "{:<13} {size:>9}  {}  {}{default}{downloaded}",
                        entry.name, entry.licence, entry.repository
                    )?;
                }
                writeln!(out, "tiny          built in, for tests; its values are noise")?;
                writeln!(out, "\nAny instruction-tuned model of these families, as safetensors or GGUF:")?;
                for Family { title, ran_with, .. } in Family::all() {
                    let checked = ran_with
                        .map_or("checked with seeded weights only".into(), |models| format!("has run {models}"));
                    writeln!(out, "{title:<24} {checked}")?;
                }
            }
            Self::Pull { model } => {
                CatalogueEntry::pull(&model, &ModelOptions { on_download: download_bar(), ..ModelOptions::default() })?
            }
            Self::Remove { model } => {
                let freed = CatalogueEntry::remove(&model)
                    .map_err(|error| anyhow::anyhow!("cannot remove {}: {}", error.model, error.cause))?;
                writeln!(out, "Removed {model}, which frees {}", DecimalBytes(freed))?;
            }
        }
        Ok(Status::AllSucceeded)
    }
}

#[derive(clap::Subcommand)]
pub enum Cache {
    /// Say where the cache is and how large
    Info,
    /// Remove everything in it. Downloaded models stay
    Clear,
}

impl Cache {
    pub fn run(self) -> Result<Status> {
        let cache = DiskCache::standard().context("there is no cache folder; set FORMWORK_CACHE")?;
        if let Self::Clear = self {
            cache.clear()?;
        }
        writeln!(std::io::stdout(), "{} in {}", DecimalBytes(cache.bytes_used()), cache.folder.display())?;
        Ok(Status::AllSucceeded)
    }
}
