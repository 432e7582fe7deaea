//! An adapter on disk: PEFT's two files, and one that says what it was trained on.

use crate::digest::sha256;
use crate::model::{Location, Stored, Weights};
use crate::schema::Schema;
use anyhow::{Context, Result, ensure};
use candle_core::quantized::GgmlDType;
use candle_core::{DType, Device, Tensor};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

const FORMAT_VERSION: u32 = 1;
const MANIFEST: &str = "formwork.json";
const CONFIG: &str = "adapter_config.json";
const FACTORS: &str = "adapter_model.safetensors";

/// For each projection by name, LoRA's `[a, b]`: its weights grow by `b × a`.
pub type Factors<T> = BTreeMap<String, [T; 2]>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Manifest {
    pub format_version: u32,
    /// A name that [`super::load_model`] takes.
    pub base: String,
    pub base_identity: String,
    pub schema_sha256: String,
}

pub struct Adapter {
    pub manifest: Manifest,
    /// The factors, as a safetensors file.
    safetensors: Vec<u8>,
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
        ensure!(is_same, "it was trained for another schema; use that one, or train it again");
        Ok(())
    }
}

impl Adapter {
    pub const FILES: [&str; 3] = [MANIFEST, CONFIG, FACTORS];

    /// Rounds the factors to F16, as they are stored.
    pub fn new(manifest: Manifest, factors: &Factors<Tensor>) -> Result<Self> {
        let named = factors.iter().flat_map(|(matrix, pair)| factor_names(matrix).into_iter().zip(pair));
        let rounded = named.map(|(name, factor)| Ok((name, factor.to_dtype(DType::F16)?)));
        Ok(Self { manifest, safetensors: safetensors::serialize(rounded.collect::<Result<Vec<_>>>()?, None)? })
    }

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
            safetensors: fs::read(folder.join(FACTORS)).with_context(|| format!("cannot read {FACTORS}"))?,
        })
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        let factors = safetensors::SafeTensors::deserialize(&self.safetensors)?;
        let (_, a) = factors.iter().find(|(name, _)| name.contains("lora_A")).context("there is nothing to adapt")?;
        let rank = a.shape()[0];
        let modules: BTreeSet<_> = factors.iter().filter_map(|(name, _)| name.rsplit('.').nth(2)).collect();
        let config = serde_json::json!({
            "peft_type": "LORA", "task_type": "CAUSAL_LM", "base_model_name_or_path": self.manifest.base, "inference_mode": true,
            "r": rank, "lora_alpha": rank, "lora_dropout": 0.0, "bias": "none", "target_modules": modules,
        });
        let (manifest, config) = (serde_json::to_string_pretty(&self.manifest)? + "\n", format!("{config:#}\n"));
        for (name, bytes) in Self::FILES.into_iter().zip([manifest.as_bytes(), config.as_bytes(), &self.safetensors]) {
            let mut file = fs::File::create(folder.join(name))?;
            file.write_all(bytes)?;
            file.sync_all()?;
        }
        Ok(())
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

    pub fn identity(&self) -> String {
        format!("{} with the adapter {}", self.manifest.base_identity, sha256(&self.safetensors))
    }

    /// A merged matrix is computed only when it is read, so one that is in the disk cache costs nothing.
    pub fn merge_into(&self, weights: &mut Weights) -> Result<()> {
        let mut factors = candle_core::safetensors::load_buffer(&self.safetensors, &Device::Cpu)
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
        weights.identity = weights.identity.take().map(|base| base + &self.identity());
        Ok(())
    }
}
