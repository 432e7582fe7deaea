//! A model in one GGUF file, tokenizer and chat template included.

use crate::kernels::Heads;
use crate::model::{Config, Location, Stored, Weights};
use crate::text::TextSpec;
use anyhow::{Context, Result, bail, ensure};
use candle_core::quantized::gguf_file::{Content, Value};
use serde_json::json;
use std::path::PathBuf;

/// GGUF's names for parts of tensor names, and Hugging Face's.
pub const NAMES: [(&str, &str); 13] = [
    ("token_embd", "model.embed_tokens"),
    ("output_norm", "model.norm"),
    ("output", "lm_head"),
    ("blk", "model.layers"),
    ("attn_norm", "input_layernorm"),
    ("ffn_norm", "post_attention_layernorm"),
    ("attn_q", "self_attn.q_proj"),
    ("attn_k", "self_attn.k_proj"),
    ("attn_v", "self_attn.v_proj"),
    ("attn_output", "self_attn.o_proj"),
    ("ffn_gate", "mlp.gate_proj"),
    ("ffn_up", "mlp.up_proj"),
    ("ffn_down", "mlp.down_proj"),
];
const LLAMA3_WORDS: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
/// The token types that are matched whole: control and user-defined.
const ADDED_TYPES: [i32; 2] = [3, 4];

pub struct Gguf {
    path: PathBuf,
    content: Content,
}

impl Gguf {
    pub fn open(path: &PathBuf) -> Result<Self> {
        let content = Content::read(&mut std::io::BufReader::new(std::fs::File::open(path)?));
        let gguf = Self {
            path: path.clone(),
            content: content.context("it is not a whole GGUF file of types that candle reads")?,
        };
        let architecture = gguf.string("general.architecture")?;
        ensure!(
            architecture == "llama",
            "its architecture is {architecture}, and this version runs only llama; `formwork models list` shows some that work"
        );
        Ok(gguf)
    }

    fn value(&self, key: &str) -> Result<&Value> {
        self.content.metadata.get(key).with_context(|| format!("it lacks the setting {key}"))
    }

    fn string(&self, key: &str) -> Result<&str> {
        Ok(self.value(key)?.to_string()?)
    }

    fn strings(&self, key: &str) -> Result<Vec<&str>> {
        self.value(key)?.to_vec()?.iter().map(|item| Ok(&**item.to_string()?)).collect()
    }

    fn count(&self, key: &str) -> Result<usize> {
        Ok(self.value(key)?.to_u64()? as usize)
    }

    pub fn text(&self) -> Result<TextSpec> {
        let model = self.string("tokenizer.ggml.model")?;
        ensure!(
            model == "gpt2",
            "its tokenizer is of the kind {model}, and from GGUF this version reads only byte-level BPE; use its safetensors"
        );
        let tokens = self.strings("tokenizer.ggml.tokens")?;
        let types = self.value("tokenizer.ggml.token_type")?.to_vec()?;
        let is_added =
            |id: usize| types.get(id).is_some_and(|kind| kind.to_i32().is_ok_and(|kind| ADDED_TYPES.contains(&kind)));
        let id = |name: &str| self.count(&format!("tokenizer.ggml.{name}_token_id")).ok();
        let spelling =
            |name: &str| id(name).and_then(|id| tokens.get(id)).map(|&token| token.to_owned()).unwrap_or_default();
        Ok(TextSpec {
            tokenizer: byte_level_tokenizer(
                &tokens,
                &self.strings("tokenizer.ggml.merges")?,
                is_added,
                self.string("tokenizer.ggml.pre")?,
            )?,
            template: self
                .string("tokenizer.chat_template")
                .context("it has no chat template; use an instruction-tuned model")?
                .to_owned(),
            bos_token: spelling("bos"),
            eos_token: spelling("eos"),
            stop_tokens: ["eos", "eot", "eom"].into_iter().filter_map(id).map(|id| id as u32).collect(),
            context: self.count("llama.context_length")?,
        })
    }

    pub fn weights(&self) -> Result<(Config, Weights)> {
        let (width, query_heads) = (self.count("llama.embedding_length")?, self.count("llama.attention.head_count")?);
        let dimension = self.count("llama.attention.key_length").unwrap_or(width / query_heads.max(1));
        ensure!(
            self.string("llama.rope.scaling.type").unwrap_or("none") == "none",
            "it scales its rotary positions in a way that this version lacks"
        );
        let tensors = self.content.tensor_infos.iter().map(|(name, info)| {
            let rename =
                |part: &str| NAMES.iter().find(|(gguf, _)| *gguf == part).map_or(part, |(_, usual)| usual).to_owned();
            let stored = Stored {
                kind: info.ggml_dtype,
                shape: info.shape.dims().to_vec(),
                location: Location::File {
                    path: self.path.clone(),
                    offset: self.content.tensor_data_offset.saturating_add(info.offset),
                },
                interleaved_heads: (name.contains(".attn_q.") || name.contains(".attn_k.")).then_some(dimension),
            };
            ensure!(
                stored.shape.last().is_some_and(|size| size % stored.kind.block_size() == 0),
                "the rows of {name} are not whole blocks"
            );
            Ok((name.split('.').map(rename).collect::<Vec<_>>().join("."), stored))
        });
        let weights =
            Weights { tensors: tensors.collect::<Result<_>>()?, identity: Some(super::identity([&self.path])?) };
        let config = Config {
            heads: Heads {
                layers: self.count("llama.block_count")?,
                query_heads,
                key_heads: self.count("llama.attention.head_count_kv").unwrap_or(query_heads),
                dimension,
            },
            width,
            feed_forward: self.count("llama.feed_forward_length")?,
            vocabulary: weights.stored("model.embed_tokens.weight")?.shape[0],
            context: self.count("llama.context_length")?,
            norm_epsilon: self.value("llama.attention.layer_norm_rms_epsilon")?.to_f32()?,
            rope_base: self.value("llama.rope.freq_base").map_or(Ok(10_000.0), Value::to_f32)?,
            rope_stretch: if weights.stored("rope_freqs.weight").is_ok() {
                weights.floats("rope_freqs.weight")?
            } else {
                Vec::new()
            },
            tied_output: weights.stored("lm_head.weight").is_err(),
        };
        Ok((config, weights))
    }
}

/// Describes a byte-level BPE as `tokenizer.json` would. GGUF only names how text is cut into
/// words, and a wrong guess would silently mis-split it, so an unknown name is refused.
pub fn byte_level_tokenizer(
    tokens: &[&str],
    merges: &[&str],
    is_added: impl Fn(usize) -> bool,
    splitter: &str,
) -> Result<serde_json::Value> {
    let bytes = |split: bool| json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": split});
    let splitters = match splitter {
        "gpt-2" => json!([bytes(true)]),
        "smollm" => json!([{"type": "Digits", "individual_digits": true}, bytes(true)]),
        "llama-bpe" | "llama3" => {
            json!([{"type": "Split", "pattern": {"Regex": LLAMA3_WORDS}, "behavior": "Isolated", "invert": false}, bytes(false)])
        }
        other => bail!("its tokenizer splits text in the {other} way, which this version lacks; use its safetensors"),
    };
    let added = tokens
        .iter()
        .enumerate()
        .filter(|(id, _)| is_added(*id))
        .map(|(id, token)| json!({"id": id, "content": token, "special": true}));
    let mut tokenizer = json!({
        "added_tokens": added.collect::<Vec<_>>(),
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": splitters},
        "decoder": bytes(true),
        "model": {"type": "BPE", "ignore_merges": splitter.starts_with("llama"), "merges": merges},
    });
    tokenizer["model"]["vocab"] = tokens.iter().enumerate().map(|(id, &token)| (token, id)).collect();
    Ok(tokenizer)
}
