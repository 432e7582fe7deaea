//! An adapter on disk: PEFT's two files, and one that says what it was trained on.

use crate::Schema;
use crate::model::{Factors, Location, Stored, Weights};
use anyhow::{Context, Result, ensure};
use candle_core::quantized::GgmlDType;
use candle_core::{DType, Device, Tensor};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tempfile::TempDir;

const FORMAT_VERSION: u32 = 1;
const MANIFEST: &str = "formwork.json";
const CONFIG: &str = "adapter_config.json";
const FACTORS: &str = "adapter_model.safetensors";

#[derive(Clone, Serialize, Deserialize)]
pub struct Manifest {
    pub format_version: u32,
    /// As `--model` takes it.
    pub base: String,
    pub base_identity: String,
    pub schema_sha256: String,
}

pub struct Adapter {
    pub manifest: Manifest,
    folder: PathBuf,
}

fn sha256(bytes: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

/// PEFT's names for the two factors of a matrix.
fn factor_names(matrix: &str) -> [String; 2] {
    ["A", "B"].map(|factor| format!("base_model.model.{}.lora_{factor}.weight", matrix.trim_end_matches(".weight")))
}

impl Manifest {
    pub fn new(base: String, base_identity: String, schema: &Schema) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            base,
            base_identity,
            schema_sha256: sha256(schema.identity().to_string()),
        }
    }

    pub fn check(&self, schema: &Schema) -> Result<()> {
        let is_same = self.schema_sha256 == sha256(schema.identity().to_string());
        ensure!(is_same, "it was trained for another schema; use that one, or run `formwork learn` again");
        Ok(())
    }
}

impl Adapter {
    pub fn is_in(folder: &Path) -> bool {
        folder.join(MANIFEST).exists()
    }

    pub fn open(folder: &Path) -> Result<Self> {
        let manifest: serde_json::Value = serde_json::from_slice(&fs::read(folder.join(MANIFEST))?)
            .with_context(|| format!("its {MANIFEST} is damaged"))?;
        let version = &manifest["format_version"];
        ensure!(
            *version == FORMAT_VERSION,
            "its format version is {version}, and this formwork reads only {FORMAT_VERSION}"
        );
        Ok(Self {
            manifest: serde_json::from_value(manifest).with_context(|| format!("its {MANIFEST} is damaged"))?,
            folder: folder.into(),
        })
    }

    /// Fails unless the base model is still the one that it was trained on.
    pub fn check_base(&self, identity: Result<String>) -> Result<()> {
        let Manifest { base, base_identity, .. } = &self.manifest;
        let identity =
            identity.with_context(|| format!("its base model is {base}; if that has moved, correct {MANIFEST}"))?;
        ensure!(
            identity == *base_identity,
            "it was trained on another base model: {base} was {base_identity}, and is now {identity}"
        );
        Ok(())
    }

    pub fn identity(&self) -> Result<String> {
        Ok(format!("{} with the adapter {}", self.manifest.base_identity, sha256(fs::read(self.folder.join(FACTORS))?)))
    }

    /// Each sum is worked out when it is read, so weights that the disk cache has packed already cost nothing.
    pub fn merge_into(&self, weights: &mut Weights) -> Result<()> {
        let mut factors = candle_core::safetensors::load(self.folder.join(FACTORS), &Device::Cpu)
            .with_context(|| format!("cannot read {FACTORS}"))?;
        for (name, stored) in &mut weights.tensors {
            let [Some(a), Some(b)] = factor_names(name).map(|name| factors.remove(&name)) else { continue };
            let fits = stored.shape == [b.dim(0)?, a.dim(1)?] && a.dim(0)? == b.dim(1)?;
            ensure!(fits, "its factors of {name} do not fit the base model");
            let base = stored.clone();
            let sum = move || {
                let change = b.to_dtype(DType::F32)?.matmul(&a.to_dtype(DType::F32)?)?;
                let sum = (Tensor::from_vec(base.floats()?, change.shape(), &Device::Cpu)? + change)?;
                Ok(bytemuck::pod_collect_to_vec(&sum.flatten_all()?.to_vec1::<f32>()?))
            };
            *stored = Stored {
                kind: GgmlDType::F32,
                shape: stored.shape.clone(),
                location: Location::Computed(Arc::new(sum)),
                head_order: None,
            };
        }
        ensure!(factors.is_empty(), "it has factors that the base model has no place for");
        weights.identity = weights.identity.take().zip(self.identity().ok()).map(|(base, own)| base + &own);
        Ok(())
    }
}

/// Where an adapter is to go.
pub struct Destination(PathBuf);

impl Destination {
    /// Fails now if the adapter could not be saved later.
    pub fn check(target: &Path, overwrite: bool) -> Result<Self> {
        let (target, shown) = (std::path::absolute(target)?, target.display());
        if target.exists() {
            let names: Vec<_> = fs::read_dir(&target)
                .with_context(|| format!("{shown} is not a folder"))?
                .flatten()
                .map(|entry| entry.file_name())
                .collect();
            ensure!(
                names.iter().all(|name| [MANIFEST, CONFIG, FACTORS].iter().any(|own| name == own)),
                "{shown} holds other files than an adapter's"
            );
            ensure!(names.is_empty() || overwrite, "{shown} exists; pass --overwrite to replace it");
        }
        let destination = Self(target);
        destination.folder_beside().with_context(|| format!("cannot write {shown}"))?;
        Ok(destination)
    }

    fn folder_beside(&self) -> Result<TempDir> {
        let parent = self.0.parent().context("the root is no place for an adapter")?;
        fs::create_dir_all(parent)?;
        Ok(tempfile::Builder::new().prefix(".formwork-learn-").tempdir_in(parent)?)
    }

    /// A temporary folder that works as a model.
    pub fn draft(&self, manifest: &Manifest, factors: &Factors<Tensor>) -> Result<TempDir> {
        let draft = self.folder_beside()?;
        let folder = draft.path();
        let named = factors.iter().flat_map(|(matrix, pair)| factor_names(matrix).into_iter().zip(pair));
        let halved = named.map(|(name, factor)| Ok((name, factor.to_dtype(DType::F16)?)));
        candle_core::safetensors::save(&halved.collect::<Result<HashMap<_, _>>>()?, folder.join(FACTORS))?;
        let rank = factors.values().next().context("there is nothing to adapt")?[0].dim(0)?;
        let modules: BTreeSet<_> = factors.keys().filter_map(|matrix| matrix.rsplit('.').nth(1)).collect();
        let config = serde_json::json!({
            "peft_type": "LORA", "task_type": "CAUSAL_LM", "base_model_name_or_path": manifest.base, "inference_mode": true,
            "r": rank, "lora_alpha": rank, "lora_dropout": 0.0, "bias": "none", "target_modules": modules,
        });
        fs::write(folder.join(CONFIG), format!("{config:#}\n"))?;
        fs::write(folder.join(MANIFEST), serde_json::to_string_pretty(manifest)? + "\n")?;
        [FACTORS, CONFIG, MANIFEST]
            .iter()
            .try_for_each(|file| fs::File::options().write(true).open(folder.join(file))?.sync_all())?;
        Ok(draft)
    }

    pub fn replace_with(&self, draft: TempDir) -> Result<()> {
        let bin = self.folder_beside()?;
        let old = bin.path().join("old");
        if self.0.exists() {
            fs::rename(&self.0, &old)?;
        }
        Ok(fs::rename(&draft, &self.0).inspect_err(|_| drop(fs::rename(old, &self.0)))?)
    }
}
