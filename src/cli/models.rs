//! How a model is named on the command line, `formwork models`, and `formwork cache`.

use super::{Status, count};
use anyhow::{Context, Result, ensure};
use formwork::{CatalogueEntry, DiskCache, Kernel, ModelOptions};
use indicatif::DecimalBytes;
use std::io::Write;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Device {
    Auto,
    Cpu,
    Cuda,
    Metal,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Model options")]
pub struct ModelArgs {
    /// A name from `formwork models list`, a Hugging Face repository, a model folder, or a GGUF file
    #[arg(long, short, default_value = CatalogueEntry::DEFAULT)]
    pub model: String,
    /// How many documents run at once; it never changes a result
    #[arg(long, value_parser = count(), default_value_t = ModelOptions::default().batch)]
    batch: usize,
    /// How many threads compute [default: one for each core]
    #[arg(long, value_parser = count())]
    threads: Option<usize>,
    #[arg(long, default_value = "auto")]
    device: Device,
    /// Force a kernel: avx512-vnni, avx-vnni, avx2, neon or portable [default: the fastest]
    #[arg(long, env = "FORMWORK_KERNEL")]
    kernel: Option<Kernel>,
    /// Limit prompt and reply to fewer tokens than the model takes
    #[arg(long, value_name = "TOKENS")]
    context: Option<usize>,
    /// The memory budget: how many tokens the shared prompt and the running documents may hold
    #[arg(long, value_name = "TOKENS", default_value_t = ModelOptions::default().cache_tokens)]
    cache_tokens: usize,
    /// Keep neither repacked weights nor the shared prompt on disk
    #[arg(long)]
    no_cache: bool,
    /// The most that is kept on disk [default: 20]
    #[arg(long, value_name = "GB", env = "FORMWORK_CACHE_GB")]
    cache_gb: Option<f64>,
    /// Do not guess ahead in replies; it never changes a result
    #[arg(long)]
    no_drafts: bool,
}

impl ModelArgs {
    pub fn options(&self) -> Result<ModelOptions> {
        ensure!(
            matches!(self.device, Device::Auto | Device::Cpu),
            "this build has no {} device; use --device cpu",
            format!("{:?}", self.device).to_lowercase()
        );
        let default = ModelOptions::default();
        let limit = |cache: DiskCache| DiskCache {
            max_bytes: self.cache_gb.map_or(cache.max_bytes, |size| (size * 1e9) as u64),
            ..cache
        };
        Ok(ModelOptions {
            threads: self.threads.unwrap_or(default.threads),
            kernel: self.kernel.unwrap_or(default.kernel),
            batch: self.batch,
            cache_tokens: self.cache_tokens,
            context: self.context,
            drafts: !self.no_drafts,
            disk_cache: default.disk_cache.filter(|_| !self.no_cache).map(limit),
            announce_downloads: true,
        })
    }
}

#[derive(clap::Subcommand)]
pub enum Models {
    /// List the models that have a short name
    List,
    /// Download a model without running it
    Pull { model: String },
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
            }
            Self::Pull { model } => CatalogueEntry::pull(&model)?,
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
