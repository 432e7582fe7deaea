//! A model in GGUF, tokenizer and chat template included.

use super::gguf_text::Metadata;
use super::settings::Blueprint;
use super::{Family, Source};
use crate::engine::tokenizer::TextSpec;
use crate::model::{Config, EMBEDDING, Location, OUTPUT, Stored, Weights};
use anyhow::{Context, Result, ensure};
use candle_core::quantized::gguf_file::{Content, Value};
use serde_json::json;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// GGUF's names for parts of tensor names, and Hugging Face's.
pub const NAMES: [(&str, &str); 18] = [
    ("token_embd", "model.embed_tokens"),
    ("output_norm", "model.norm"),
    ("output", "lm_head"),
    ("blk", "model.layers"),
    ("attn_norm", "input_layernorm"),
    ("ffn_norm", "post_attention_layernorm"),
    ("post_attention_norm", "post_attention_layernorm"),
    ("post_ffw_norm", "post_feedforward_layernorm"),
    ("attn_q_norm", "self_attn.q_norm"),
    ("attn_k_norm", "self_attn.k_norm"),
    ("attn_qkv", "self_attn.qkv_proj"),
    ("attn_q", "self_attn.q_proj"),
    ("attn_k", "self_attn.k_proj"),
    ("attn_v", "self_attn.v_proj"),
    ("attn_output", "self_attn.o_proj"),
    ("ffn_gate", "mlp.gate_proj"),
    ("ffn_up", "mlp.up_proj"),
    ("ffn_down", "mlp.down_proj"),
];

/// GGUF's settings, after the architecture's name, and those of `config.json`.
const SETTINGS: [(&str, &str); 16] = [
    ("block_count", "num_hidden_layers"),
    ("attention.head_count", "num_attention_heads"),
    ("attention.head_count_kv", "num_key_value_heads"),
    ("attention.key_length", "head_dim"),
    ("embedding_length", "hidden_size"),
    ("feed_forward_length", "intermediate_size"),
    ("context_length", "max_position_embeddings"),
    ("attention.layer_norm_rms_epsilon", "rms_norm_eps"),
    ("attention.sliding_window", "sliding_window"),
    ("final_logit_softcapping", "final_logit_softcapping"),
    ("rope.freq_base", "rope_theta"),
    ("rope.freq_base_swa", "rope_local_base_freq"),
    ("rope.dimension_count", "rotated_dimensions"),
    ("rope.scaling.factor", "factor"),
    ("rope.scaling.attn_factor", "attention_factor"),
    ("rope.scaling.original_context_length", "original_max_position_embeddings"),
];
const ARCHITECTURE: &str = "general.architecture";
/// Gemma 3 27B, whose scores have a scale that GGUF does not state.
const LARGEST_GEMMA_LAYERS: usize = 62;

pub struct Gguf {
    metadata: Metadata,
    blueprint: Blueprint,
    weights: Weights,
}

/// The names of all parts of a split model, such as `name-00001-of-00002.gguf`, or else only this one.
pub fn parts(name: &str) -> Vec<String> {
    let split = || {
        let (start, count) = name.strip_suffix(".gguf")?.rsplit_once("-of-")?;
        let (stem, _) = start.rsplit_once('-').filter(|(_, number)| number.len() == 5 && count.len() == 5)?;
        Some((1..=count.parse::<u32>().ok()?.max(1)).map(|part| format!("{stem}-{part:05}-of-{count}.gguf")).collect())
    };
    split().unwrap_or_else(|| vec![name.to_owned()])
}

/// Refuses a file by its first bytes, if they name an architecture of no family.
pub fn check_start(bytes: &[u8]) -> Result<()> {
    // The key is followed by the value's type in four bytes, its length in eight, and its text.
    let architecture = || {
        let after_key = memchr::memmem::find(bytes, ARCHITECTURE.as_bytes())? + ARCHITECTURE.len();
        let (length, text) = bytes.get(after_key + 4..)?.split_first_chunk()?;
        str::from_utf8(text.get(..u64::from_le_bytes(*length) as usize)?).ok()
    };
    architecture().map_or(Ok(()), |name| Family::of_gguf(name).map(drop))
}

fn read_header(path: &Path) -> Result<Content> {
    let file = std::fs::File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
    Content::read(&mut std::io::BufReader::new(file)).map_err(|error| match error.to_string() {
        cause if cause.contains("unknown dtype") => {
            anyhow::anyhow!("it has weights of a type that this version lacks, such as IQ4_XS; use its Q4_K_M or Q8_0")
        }
        cause => anyhow::anyhow!("it is not a whole GGUF file: {}", cause.lines().next().unwrap_or_default()),
    })
}

impl Gguf {
    pub fn open(parts: &[PathBuf], wanted_context: Option<usize>) -> Result<Self> {
        let mut headers: Vec<_> = parts.iter().map(|path| read_header(path)).collect::<Result<_>>()?;
        let metadata = Metadata(std::mem::take(&mut headers[0].metadata));
        let family = Family::of_gguf(metadata.string(ARCHITECTURE)?)?;
        let mut tensors = BTreeMap::new();
        for (path, header) in parts.iter().zip(&headers) {
            for (name, info) in &header.tensor_infos {
                let (kind, shape) = (info.ggml_dtype, info.shape.dims().to_vec());
                ensure!(
                    shape.last().is_some_and(|size| size % kind.block_size() == 0),
                    "the rows of {name} are not whole blocks"
                );
                let location = Location::File {
                    path: path.clone(),
                    offset: header.tensor_data_offset.saturating_add(info.offset),
                };
                tensors.insert(usual_name(name, &family), Stored { kind, shape, location, head_order: None });
            }
        }
        let weights = Weights { tensors, identity: Some(super::stamp(parts)?) };
        weights.check_lengths()?;
        let blueprint = Blueprint::new(family, &settings(&metadata, &weights)?, wanted_context)?;
        Ok(Self { metadata, blueprint, weights })
    }
}

fn usual_name(name: &str, family: &Family) -> String {
    let rename = |part| match part {
        "ffn_norm" if family.output_norms => "pre_feedforward_layernorm",
        "ffn_up" if family.fused => "mlp.gate_up_proj",
        _ => NAMES.iter().find(|(gguf, _)| *gguf == part).map_or(part, |(_, usual)| usual),
    };
    name.split('.').map(rename).collect::<Vec<_>>().join(".")
}

/// As `config.json` would state them.
fn settings(metadata: &Metadata, weights: &Weights) -> Result<serde_json::Value> {
    let architecture = metadata.string(ARCHITECTURE)?;
    let stated = |key: &str| metadata.0.get(&format!("{architecture}.{key}"));
    let mut settings = json!({
        "vocab_size": weights.stored(EMBEDDING)?.shape[0],
        "tie_word_embeddings": weights.stored(OUTPUT).is_err(),
        "rope_scaling": {"type": stated("rope.scaling.type").and_then(|kind| kind.to_string().ok())},
        "sliding_window": null,
        "head_dim": null,
        "query_pre_attn_scalar": null,
    });
    for (key, name) in SETTINGS {
        match stated(key) {
            Some(Value::F32(number)) => settings[name] = json!(number),
            Some(count) => {
                settings[name] = json!(count.to_u64().ok().with_context(|| format!("its {key} is not a number"))?)
            }
            None => {}
        }
    }
    let number = |name: &str| settings[name].as_f64();
    let share_of_width = number("hidden_size").zip(number("num_attention_heads")).map(|(width, heads)| width / heads);
    let turning = number("rotated_dimensions").zip(number("head_dim").or(share_of_width));
    settings["partial_rotary_factor"] = json!(turning.map(|(rotated, all)| rotated / all));
    if architecture == "gemma3" && settings["num_hidden_layers"] == LARGEST_GEMMA_LAYERS {
        settings["query_pre_attn_scalar"] = json!(share_of_width);
    }
    let factors = [
        ("rope_freqs.weight", "listed", "factors"),
        ("rope_factors_short.weight", "longrope", "short_factor"),
        ("rope_factors_long.weight", "longrope", "long_factor"),
    ];
    for (tensor, kind, name) in factors.into_iter().filter(|(tensor, ..)| weights.stored(tensor).is_ok()) {
        settings["rope_scaling"]["type"] = json!(kind);
        settings["rope_scaling"][name] = json!(weights.floats(tensor)?);
    }
    Ok(settings)
}

impl Source for Gguf {
    fn text(&self) -> Result<TextSpec> {
        self.metadata.text(self.blueprint.config.context)
    }

    fn weights(&self) -> Result<(Config, Weights)> {
        self.blueprint.arrange(self.weights.clone(), self.blueprint.family.gguf_interleaves)
    }
}
