//! A model in Hugging Face's layout: `config.json`, a tokenizer, and safetensors.

use super::settings::Blueprint;
use super::{Family, Source};
use crate::engine::tokenizer::TextSpec;
use crate::model::{Config, Location, Stored, Weights};
use anyhow::{Context, Result, bail, ensure};
use candle_core::quantized::GgmlDType;
use safetensors::{Dtype, tensor::Metadata};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::PathBuf;

const SINGLE_FILE: &str = "model.safetensors";
const SHARD_INDEX: &str = "model.safetensors.index.json";
const MAX_HEADER_BYTES: u64 = 100_000_000;

/// A model's files, by name.
pub trait Files {
    /// A file that is at hand already.
    fn existing(&self, name: &str) -> Option<PathBuf>;

    /// A file, fetched if need be, or `None` if the model has none of that name.
    fn find(&self, name: &str) -> Result<Option<PathBuf>> {
        Ok(self.existing(name))
    }

    /// A file that the model can do without.
    fn find_optional(&self, name: &str) -> Result<Option<PathBuf>> {
        self.find(name)
    }

    fn require(&self, name: &str) -> Result<PathBuf> {
        self.find(name)?.with_context(|| format!("it has no {name}"))
    }
}

impl Files for PathBuf {
    fn existing(&self, name: &str) -> Option<PathBuf> {
        Some(self.join(name)).filter(|path| path.exists())
    }
}

/// The files of a folder that bear on what its model writes, in a fixed order.
pub fn model_files(folder: &std::path::Path) -> Result<BTreeSet<PathBuf>> {
    let endings = ["config.json", "tokenizer.json", "chat_template.jinja", ".safetensors"];
    let mut paths: BTreeSet<_> = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    paths.retain(|path| endings.iter().any(|ending| path.to_string_lossy().ends_with(ending)));
    Ok(paths)
}

fn read_json(path: PathBuf) -> Result<Value> {
    let value: Value =
        serde_json::from_slice(&std::fs::read(&path)?).with_context(|| format!("{} is not JSON", path.display()))?;
    ensure!(value.is_object(), "{} is not a JSON object", path.display());
    Ok(value)
}

pub struct Folder<F> {
    files: F,
    stated: Value,
    blueprint: Blueprint,
}

impl<F: Files> Folder<F> {
    pub fn open(files: F, wanted_context: Option<usize>) -> Result<Self> {
        let stated = read_json(
            files
                .find("config.json")?
                .context("it has no config.json; for GGUF, name the file, or owner/name:Q4_K_M")?,
        )?;
        let family = Family::of_model_type(stated["model_type"].as_str().unwrap_or("unknown"))?;
        if let Some(method) = stated["quantization_config"]["quant_method"].as_str() {
            bail!(
                "its weights are quantised by {method}, which this version lacks; use the original model or a GGUF file"
            );
        }
        let blueprint = Blueprint::new(family, stated.get("text_config").unwrap_or(&stated), wanted_context)?;
        Ok(Self { files, stated, blueprint })
    }
}

impl<F: Files> Source for Folder<F> {
    fn text(&self) -> Result<TextSpec> {
        let Self { files, stated, blueprint } = self;
        let chat = read_json(files.require("tokenizer_config.json")?)?;
        let named_default =
            || chat["chat_template"].as_array()?.iter().find(|entry| entry["name"] == "default")?["template"].as_str();
        let template = match chat["chat_template"].as_str().or_else(named_default) {
            Some(template) => template.to_owned(),
            None => std::fs::read_to_string(
                files
                    .find("chat_template.jinja")?
                    .context("it has no chat template; use an instruction-tuned model")?,
            )?,
        };
        let generation = files.find_optional("generation_config.json")?.map(read_json).transpose()?.unwrap_or_default();
        let ids = |ids: &Value| {
            ids.as_array()
                .map_or(std::slice::from_ref(ids), Vec::as_slice)
                .iter()
                .filter_map(Value::as_u64)
                .map(|id| id as u32)
                .collect::<Vec<_>>()
        };
        let spelling = |token: &Value| token.as_str().or(token["content"].as_str()).unwrap_or_default().to_owned();
        Ok(TextSpec {
            tokenizer: read_json(files.require("tokenizer.json")?)?,
            scores: None,
            template,
            bos_token: spelling(&chat["bos_token"]),
            starts_with_bos: false,
            eos_token: spelling(&chat["eos_token"]),
            stop_tokens: [ids(&stated["eos_token_id"]), ids(&generation["eos_token_id"])].concat(),
            context: blueprint.config.context,
        })
    }

    fn weights(&self) -> Result<(Config, Weights)> {
        let files = &self.files;
        let single = if files.existing(SHARD_INDEX).is_some() {
            files.existing(SINGLE_FILE)
        } else {
            files.find(SINGLE_FILE)?
        };
        let paths = match single {
            Some(path) => vec![path],
            None => {
                let index = read_json(files.find(SHARD_INDEX)?.context("it has no safetensors weights")?)?;
                let shards: BTreeSet<_> = index["weight_map"]
                    .as_object()
                    .into_iter()
                    .flatten()
                    .filter_map(|(_, shard)| shard.as_str())
                    .collect();
                ensure!(
                    shards.iter().all(|shard| crate::hub::is_plain(shard)),
                    "its index names files in other folders"
                );
                shards.into_iter().map(|shard| files.require(shard)).collect::<Result<_>>()?
            }
        };
        let mut tensors = BTreeMap::new();
        for path in &paths {
            tensors.extend(list_tensors(path).with_context(|| format!("cannot read {}", path.display()))?);
        }
        let weights = Weights { tensors, identity: Some(super::stamp(&paths)?) };
        weights.check_lengths()?;
        self.blueprint.arrange(weights, false)
    }
}

/// A safetensors file is the length of its header, the header as JSON, and the data.
fn list_tensors(path: &PathBuf) -> Result<Vec<(String, Stored)>> {
    let (mut file, mut length) = (std::fs::File::open(path)?, [0; 8]);
    file.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    ensure!(length <= MAX_HEADER_BYTES, "it is not a safetensors file");
    let header: Metadata = serde_json::from_reader(std::io::BufReader::new(file.take(length)))?;
    let describe = |(name, info): (String, &safetensors::tensor::TensorInfo)| {
        let kind = match info.dtype {
            Dtype::F32 => GgmlDType::F32,
            Dtype::F16 => GgmlDType::F16,
            Dtype::BF16 => GgmlDType::BF16,
            other => bail!("{name} is stored as {other}; use F32, F16 or BF16 weights, or a GGUF file"),
        };
        let location = Location::File { path: path.clone(), offset: 8 + length + info.data_offsets.0 as u64 };
        // A model that also sees images keeps its text part under this name.
        Ok((
            name.replace("language_model.", ""),
            Stored { kind, shape: info.shape.clone(), location, head_order: None },
        ))
    };
    header.tensors().into_iter().map(describe).collect()
}
