//! Every family against transformers and llama.cpp, whose logits `tests/oracles/logits.py` wrote down.

use super::*;
use serde::Deserialize;
use std::collections::BTreeMap;

#[derive(Deserialize)]
struct Case {
    name: String,
    settings: serde_json::Map<String, serde_json::Value>,
    /// The shapes of the first layer's tensors, and of those outside the layers.
    tensors: BTreeMap<String, Vec<usize>>,
    /// For GGUF, the tensors that hold rotary settings.
    fixed: Option<BTreeMap<String, Vec<f32>>>,
    logits: Vec<f32>,
}

fn cases() -> impl Iterator<Item = Case> {
    include_str!("../../../tests/oracles/logits.jsonl").lines().map(|line| serde_json::from_str(line).unwrap())
}

fn seeded(name: &str, shape: &[usize], norms_near_one: bool) -> Tensor {
    let (seed, centre) = (crc32fast::hash(name.as_bytes()), f32::from(norms_near_one && name.contains("norm")));
    let value = |index: u32| {
        let mixed = index.wrapping_add(seed).wrapping_mul(0x9E37_79B1);
        let mixed = (mixed ^ mixed >> 15).wrapping_mul(0x85EB_CA6B);
        (((mixed ^ mixed >> 13) >> 8) as f32 / (1 << 24) as f32 - 0.5) / 2.0 + centre
    };
    Tensor::from_iter((0..shape.iter().product::<usize>() as u32).map(value), &Device::Cpu)
        .unwrap()
        .reshape(shape)
        .unwrap()
}

impl Case {
    fn tensors(&self) -> BTreeMap<String, Tensor> {
        let layers = self.settings.iter().find(|(key, _)| *key == "num_hidden_layers" || key.ends_with(".block_count"));
        let in_layer =
            |layer| self.tensors.iter().map(move |(name, shape)| (name.replace(".0.", &format!(".{layer}.")), shape));
        let named = (0..layers.unwrap().1.as_u64().unwrap()).flat_map(in_layer);
        // Gemma stores each norm weight less one, except in GGUF.
        let norms_near_one = self.fixed.is_some() || !self.name.contains("gemma");
        named.map(|(name, shape)| (name.clone(), seeded(&name, shape, norms_near_one))).collect()
    }

    /// In two shards or parts.
    fn save(&self, folder: &Path) -> String {
        let mut tensors: Vec<_> = self.tensors().into_iter().collect();
        let Some(fixed) = &self.fixed else {
            fs::write(folder.join("config.json"), json!(self.settings).to_string()).unwrap();
            let mut index = json!({});
            for (shard, tensors) in
                ["a.safetensors", "b.safetensors"].iter().zip(tensors.chunks(tensors.len().div_ceil(2)))
            {
                candle_core::safetensors::save(&tensors.iter().cloned().collect(), folder.join(shard)).unwrap();
                tensors.iter().for_each(|(name, _)| index["weight_map"][name] = json!(shard));
            }
            fs::write(folder.join("model.safetensors.index.json"), index.to_string()).unwrap();
            return folder.display().to_string();
        };
        tensors
            .extend(fixed.iter().map(|(name, values)| (name.clone(), Tensor::new(&values[..], &Device::Cpu).unwrap())));
        let setting = |(key, value): (&String, &serde_json::Value)| {
            let count = value.as_u64().map(|count| Value::U32(count as u32));
            let number = count.or(value.as_f64().map(|number| Value::F32(number as f32)));
            Some((key.clone(), number.or(value.as_str().map(|text| Value::String(text.into())))?))
        };
        let metadata = self.settings.iter().filter_map(setting).collect();
        let ((first, second), none) = (tensors.split_at(tensors.len() / 2), BTreeMap::new());
        let write = |name, metadata, tensors| {
            save(folder, name, &tiny_files::gguf_bytes(metadata, tensors, GgmlDType::F32).unwrap())
        };
        write("model-00002-of-00002.gguf", &none, second);
        write("model-00001-of-00002.gguf", &metadata, first)
    }

    /// After 150 tokens, which is past every window and fills more than two pages.
    fn error(&self, model: &impl LanguageModel) -> f32 {
        let tokens: Vec<_> = (0..150).map(|index| (index * index * 7 + index * 3 + 1) % 48).collect();
        let mut cache = Cache::default();
        model.forward(&mut [Feed { cache: &mut cache, tokens: &tokens[..100], outputs: &[] }]).unwrap();
        // A second sequence makes the first hundred tokens a shared prompt.
        let mut other = cache.clone();
        let mut feeds = [&mut cache, &mut other].map(|cache| Feed {
            cache,
            tokens: &tokens[100..],
            outputs: &[(49, LogitSelection::All)],
        });
        relative_error(&forward(model, &mut feeds)[1], &self.logits)
    }
}

#[test]
fn every_family_gives_the_logits_of_transformers_and_of_llama_cpp() {
    for case in cases() {
        let folder = tempfile::tempdir().unwrap();
        let (path, options) = (case.save(folder.path()), ModelOptions { context: Some(256), ..options(None) });
        let error = case.error(&load_reference(&path, &options).unwrap());
        assert!(error < 0.002, "{} is off by {error} on tensors", case.name);
        let on_device = ModelOptions { device: crate::Device::best(), ..options.clone() };
        let error = case.error(&load_reference(&path, &on_device).unwrap());
        assert!(error < 0.12, "{} is off by {error} on {}", case.name, on_device.processor());
        for kernel in Kernel::available() {
            let error = case.error(&load_decoder(&path, &ModelOptions { kernel, ..options.clone() }).unwrap());
            // Rounding to 8 bits is coarse for models this narrow.
            assert!(error < 0.12, "{} is off by {error} on {}", case.name, kernel.name());
        }
    }
}

#[test]
fn the_text_part_of_a_model_that_also_sees_images_loads() {
    let (case, folder) = (cases().find(|case| case.name == "gemma3").unwrap(), tempfile::tempdir().unwrap());
    let settings = json!({"model_type": "gemma3", "text_config": case.settings});
    fs::write(folder.path().join("config.json"), settings.to_string()).unwrap();
    let mut tensors: HashMap<_, _> =
        case.tensors().into_iter().map(|(name, tensor)| (format!("language_model.{name}"), tensor)).collect();
    tensors.insert("vision_tower.norm.bias".into(), seeded("", &[4], false));
    candle_core::safetensors::save(&tensors, folder.path().join("model.safetensors")).unwrap();
    assert!(case.error(&load_reference(folder.path().to_str().unwrap(), &options(None)).unwrap()) < 0.002);
}

#[test]
fn a_model_with_two_sets_of_rotary_factors_keeps_to_its_short_context_unless_asked() {
    let (case, folder) = (cases().find(|case| case.name == "phi4").unwrap(), tempfile::tempdir().unwrap());
    let path = case.save(folder.path());
    let context = |context| load_reference(&path, &ModelOptions { context, ..options(None) }).unwrap().context();
    assert_eq!([None, Some(512), Some(513)].map(context), [512, 512, 1024]);
}
