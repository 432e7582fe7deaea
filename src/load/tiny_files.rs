//! The tiny model in the files that real ones come in, for tests.

use super::{gguf, tiny};
use anyhow::Result;
use candle_core::quantized::gguf_file::{self, Value};
use candle_core::quantized::{GgmlDType, QTensor};
use candle_core::{Device, Tensor};
use serde_json::json;
use std::collections::BTreeMap;

pub fn tensors(seed: u64) -> Result<Vec<(String, Tensor)>> {
    let (config, weights) = tiny::weights(seed);
    let tensor = |(name, shape): (String, Vec<_>)| {
        Ok((name.clone(), Tensor::from_vec(weights.floats(&name)?, shape, &Device::Cpu)?))
    };
    config.tensors().into_iter().map(tensor).collect()
}

/// The files of a folder, by name.
pub fn tiny_files(seed: u64) -> Result<BTreeMap<String, Vec<u8>>> {
    let text = tiny::text();
    let chat = json!({"chat_template": text.template, "eos_token": {"content": text.eos_token}});
    let settings =
        [("config.json", tiny::settings()), ("tokenizer.json", text.tokenizer), ("tokenizer_config.json", chat)];
    let weights = ("model.safetensors".into(), safetensors::serialize(tensors(seed)?, None)?);
    Ok(settings
        .map(|(name, value)| (name.into(), value.to_string().into_bytes()))
        .into_iter()
        .chain([weights])
        .collect())
}

/// With matrices of one type, and some of its texts changed.
pub fn tiny_gguf(kind: GgmlDType, changes: &[(&str, &str)]) -> Result<Vec<u8>> {
    let counts = [("block_count", 2), ("embedding_length", 64), ("feed_forward_length", 96), ("context_length", 8192)];
    let heads = [("attention.head_count", 2), ("attention.head_count_kv", 1), ("rope.dimension_count", 32)];
    let counts = counts.iter().chain(&heads).map(|&(key, count)| (format!("llama.{key}"), Value::U32(count)));
    let texts = [
        ("general.architecture", "llama"),
        ("tokenizer.chat_template", tiny::TEMPLATE),
        ("tokenizer.ggml.model", "gpt2"),
        ("tokenizer.ggml.pre", "smollm"),
    ];
    let texts = texts.iter().chain(changes).map(|&(key, text)| (key, Value::String(text.into())));
    let (tokens, strings) =
        (tiny::tokens(), |items: Vec<String>| Value::Array(items.into_iter().map(Value::String).collect()));
    let types = (0..tokens.len()).map(|id| Value::I32(if id < tiny::CONTROLS.len() { 3 } else { 1 }));
    let others = [
        ("llama.attention.layer_norm_rms_epsilon", Value::F32(1e-5)),
        ("tokenizer.ggml.token_type", Value::Array(types.collect())),
        ("tokenizer.ggml.tokens", strings(tokens)),
        ("tokenizer.ggml.merges", strings(tiny::MERGES.map(String::from).into())),
        ("tokenizer.ggml.eos_token_id", Value::U32(2)),
    ];
    let metadata = counts.chain(texts.chain(others).map(|(key, value)| (key.to_owned(), value))).collect();
    let convert = |(name, mut tensor): (String, Tensor)| {
        if name.contains("q_proj") || name.contains("k_proj") {
            tensor = tensor.reshape(((), 2, 16, 64))?.transpose(1, 2)?.reshape(((), 64))?;
        }
        Ok((gguf::NAMES.iter().fold(name, |name, (gguf, usual)| name.replace(usual, gguf)), tensor))
    };
    gguf_bytes(&metadata, &tensors(tiny::SEED)?.into_iter().map(convert).collect::<Result<Vec<_>>>()?, kind)
}

pub fn gguf_bytes(
    metadata: &BTreeMap<String, Value>,
    tensors: &[(String, Tensor)],
    kind: GgmlDType,
) -> Result<Vec<u8>> {
    let quantise = |tensor: &Tensor| QTensor::quantize(tensor, if tensor.rank() == 1 { GgmlDType::F32 } else { kind });
    let quantised: Vec<_> = tensors.iter().map(|(_, tensor)| quantise(tensor)).collect::<Result<_, _>>()?;
    let metadata: Vec<_> = metadata.iter().map(|(key, value)| (&**key, value)).collect();
    let mut file = std::io::Cursor::new(Vec::new());
    gguf_file::write(
        &mut file,
        &metadata,
        &tensors.iter().map(|(name, _)| &**name).zip(&quantised).collect::<Vec<_>>(),
    )?;
    Ok(file.into_inner())
}
