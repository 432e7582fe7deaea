//! A tiny model made from a seed. Its values are noise, but it runs every stage for real, offline.

use super::settings::Blueprint;
use super::{Family, Source};
use crate::engine::tokenizer::TextSpec;
use crate::model::{Config, Location, Stored, Weights};
use anyhow::Result;
use candle_core::quantized::GgmlDType;
use serde_json::json;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;

pub const NAME: &str = "tiny";
pub const SEED: u64 = 1;
const CONTEXT: usize = 8192;
pub const CONTROLS: [&str; 3] = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"];
/// Among them, tokens that span JSON's punctuation, as real vocabularies have.
pub const MERGES: [&str; 20] = [
    "Ġ \"", "\" ,", "\" :", "{ \"", "\" }", "Ġ t", "h e", "i n", "e r", "o n", "a t", "e n", "r e", "s t", "Ġ a",
    "Ġt he", "l l", "n u", "nu ll", "Ġ null",
];
pub const TEMPLATE: &str = "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}\
                        {% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

pub struct Tiny;

impl Source for Tiny {
    fn text(&self) -> Result<TextSpec> {
        Ok(text())
    }

    fn weights(&self) -> Result<(Config, Weights)> {
        Ok(weights(SEED))
    }
}

pub fn settings() -> serde_json::Value {
    json!({
        "model_type": "llama", "num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 1,
        "hidden_size": 64, "intermediate_size": 96, "vocab_size": tokens().len(),
        "max_position_embeddings": CONTEXT, "rms_norm_eps": 1e-5, "rope_theta": 10_000,
    })
}

pub fn tokens() -> Vec<String> {
    let mut bytes: Vec<_> = ByteLevel::alphabet().into_iter().map(String::from).collect();
    bytes.sort();
    CONTROLS.map(String::from).into_iter().chain(bytes).chain(MERGES.map(|merge| merge.replace(' ', ""))).collect()
}

pub fn text() -> TextSpec {
    let tokens = tokens();
    let tokens: Vec<_> = tokens.iter().map(String::as_str).collect();
    let mut tokenizer = super::gguf_text::byte_level_tokenizer(&tokens, &MERGES, "smollm").expect("a known splitter");
    let control = |(id, content)| json!({"id": id, "content": content, "special": true});
    tokenizer["added_tokens"] = CONTROLS.iter().enumerate().map(control).collect();
    TextSpec {
        tokenizer,
        scores: None,
        template: TEMPLATE.into(),
        bos_token: CONTROLS[1].into(),
        starts_with_bos: false,
        eos_token: CONTROLS[2].into(),
        stop_tokens: Vec::new(),
        context: CONTEXT,
    }
}

pub fn weights(seed: u64) -> (Config, Weights) {
    let tokens = tokens();
    let config = Blueprint::new(Family::default(), &settings(), None).expect("valid settings").config;
    let mut random = fastrand::Rng::with_seed(seed);
    let tensor = |(name, shape): (String, Vec<usize>)| {
        let (centre, spread) = match &*name {
            _ if shape.len() == 1 => (1.0, 0.2),
            "model.embed_tokens.weight" => (0.0, 2.5),
            _ => (0.0, 0.3),
        };
        let mut values: Vec<f32> =
            (0..shape.iter().product()).map(|_| centre + spread * (random.f32() - random.f32())).collect();
        // Two dimensions are not random, so that replies end: one is constant, and one favours the
        // tokens that close things, except right after a quotation mark.
        for (row, token) in values.chunks_mut(config.width).zip(&tokens) {
            row[..2].copy_from_slice(&match (&*name, &**token) {
                ("model.embed_tokens.weight", _) => [6.0, if token.contains('"') { -4.5 } else { 4.5 }],
                ("lm_head.weight", "\"") => [0.25, 1.0],
                ("lm_head.weight", ",") => [0.0, 0.8],
                ("lm_head.weight", "]" | "}" | "<|im_end|>") => [0.2, 0.7],
                ("lm_head.weight", _) => [0.0, 0.0],
                _ => break,
            });
        }
        let location = Location::Memory(bytemuck::cast_slice(&values).to_vec());
        (name, Stored { kind: GgmlDType::F32, shape, location, head_order: None })
    };
    let tensors = config.tensors().into_iter().map(tensor).collect();
    (config, Weights { tensors, identity: None })
}
