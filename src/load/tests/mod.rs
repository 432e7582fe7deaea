//! The tiny model saved as a folder and as GGUF, read back, and kept in the disk cache.

mod families;
mod text;

use super::*;
use crate::engine::tokenizer::Passages;
use crate::generate::{Message, Role};
use crate::model::lm::{Cache, Feed, LanguageModel, LogitSelection};
use crate::model::tests::{forward, relative_error};
use crate::{Extractor, Options, Outcome, Schema, Task};
use candle_core::quantized::GgmlDType;
use candle_core::quantized::gguf_file::{self, Value};
use candle_core::{Device, Tensor};
use candle_transformers::models::quantized_llama;
use serde_json::json;
use std::collections::HashMap;
use std::fs;
use std::path::Path;

const TOKENS: [u32; 12] = [1, 70, 33, 250, 8, 8, 91, 140, 17, 201, 55, 3];

fn save(folder: &Path, name: &str, bytes: &[u8]) -> String {
    fs::write(folder.join(name), bytes).unwrap();
    folder.join(name).display().to_string()
}

fn save_folder(folder: &Path, seed: u64) -> String {
    tiny_files::tiny_files(seed).unwrap().iter().for_each(|(name, bytes)| drop(save(folder, name, bytes)));
    folder.display().to_string()
}

fn save_gguf(folder: &Path, kind: GgmlDType, changes: &[(&str, &str)]) -> String {
    save(folder, "model.gguf", &tiny_files::tiny_gguf(kind, changes).unwrap())
}

fn options(disk_cache: Option<DiskCache>) -> ModelOptions {
    ModelOptions { threads: 1, disk_cache, ..ModelOptions::default() }
}

fn last_logits(model: &impl LanguageModel) -> Tensor {
    let feed =
        Feed { cache: &mut Cache::default(), tokens: &TOKENS, outputs: &[(TOKENS.len() - 1, LogitSelection::All)] };
    Tensor::new(forward(model, &mut [feed]), &Device::Cpu).unwrap()
}

fn largest_difference(a: &Tensor, b: &Tensor) -> f32 {
    (a - b).unwrap().abs().unwrap().max_all().unwrap().to_scalar().unwrap()
}

fn input() -> Tensor {
    Tensor::new(&[TOKENS], &Device::Cpu).unwrap()
}

fn extract(model: &str, options: &ModelOptions) -> Vec<Outcome> {
    let task = Task::new(Schema::from_field_list("name, age int").unwrap(), &[], Options::default()).unwrap();
    Extractor::new(load_model(model, options).unwrap(), task)
        .extract_all(["Ada, 36", "Kurt was 71", "nobody"])
        .collect()
}

fn refusal(model: &str) -> String {
    load_model(model, &options(None)).err().expect("the model should be refused").to_string()
}

#[test]
fn a_gguf_file_gives_the_logits_of_candles_quantised_llama() {
    let folder = tempfile::tempdir().unwrap();
    for kind in [GgmlDType::F16, GgmlDType::BF16, GgmlDType::Q8_0, GgmlDType::Q4_0] {
        let path = save_gguf(folder.path(), kind, &[]);
        let mut file = fs::File::open(&path).unwrap();
        let mut oracle = quantized_llama::ModelWeights::from_gguf(
            gguf_file::Content::read(&mut file).unwrap(),
            &mut file,
            &Device::Cpu,
        )
        .unwrap();
        let difference = largest_difference(
            &last_logits(&load_decoder(&path, &options(None)).unwrap()),
            &oracle.forward(&input(), 0).unwrap(),
        );
        assert!(difference < 0.15, "{kind:?} is off by {difference}");
        let is_error =
            |outcome: &Outcome| outcome.as_ref().is_err_and(|failure| failure.reason == crate::Reason::ModelError);
        assert!(!extract(&path, &options(None)).iter().any(is_error));
    }
}

#[test]
fn unusable_models_are_refused_with_their_cause() {
    let folder = tempfile::tempdir().unwrap();
    let changed = |key, text| refusal(&save_gguf(folder.path(), GgmlDType::Q8_0, &[(key, text)]));
    assert!(changed("general.architecture", "mamba").contains("its architecture is mamba"));
    assert!(changed("tokenizer.ggml.pre", "falcon").contains("in the falcon way"));
    let bytes = tiny_files::tiny_gguf(GgmlDType::Q8_0, &[]).unwrap();
    for (length, cause) in
        [(bytes.len() - 100, "cut short"), (200, "not a whole GGUF file"), (0, "not a whole GGUF file")]
    {
        let refusal = refusal(&save(folder.path(), "cut.gguf", &bytes[..length]));
        assert!(refusal.contains(cause), "{refusal}");
    }
    let model = save_folder(folder.path(), 1);
    let changes = [
        ("intermediate_size", json!(128), "has the shape [96, 64]"),
        ("rope_scaling", json!({"type": "dynamic"}), "in the dynamic way"),
        ("quantization_config", json!({"quant_method": "awq"}), "quantised by awq"),
    ];
    for (name, value, cause) in changes {
        let mut settings = tiny::settings();
        settings[name] = value;
        save(folder.path(), "config.json", settings.to_string().as_bytes());
        assert!(refusal(&model).contains(cause), "{}", refusal(&model));
    }
    assert!(refusal("smollm2-9b").contains("smollm2-360m"));
}

#[test]
fn a_damaged_gguf_header_is_refused_or_harmless_and_never_a_panic() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let whole = tiny_files::tiny_gguf(GgmlDType::Q8_0, &[]).unwrap();
    let header = gguf_file::Content::read(&mut std::io::Cursor::new(&whole)).unwrap().tensor_data_offset as usize;
    let is_refused = |_: &usize| {
        let mut bytes = whole.clone();
        // The settings and the list of tensors lie at the ends, and the vocabulary between them.
        bytes[(header + random.usize(..2400) - 1400) % header] = random.u8(..);
        load_model(&save(folder.path(), "damaged.gguf", &bytes), &options(None)).is_err()
    };
    assert!((0..150).filter(is_refused).count() > 75);
}

#[test]
fn a_models_identity_follows_its_contents_only() {
    let [folder, other] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let identity = |model: &str| model_identity(model).unwrap();
    let model = save_folder(folder.path(), 1);
    let first = identity(&model);
    assert_eq!(first, identity(&save_folder(other.path(), 1)));
    assert_ne!(first, identity(&save_folder(other.path(), 2)));
    save(folder.path(), "chat_template.jinja", b"other");
    assert_ne!(first, identity(&model));
}

#[test]
fn the_disk_cache_changes_no_result_even_if_damaged_or_stale() {
    let [folder, kept] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let model = save_folder(folder.path(), tiny::SEED);
    let disk = DiskCache { folder: kept.path().join("cache"), max_bytes: 1 << 30 };
    let entries = || {
        fs::read_dir(&disk.folder)
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .map(|path| (fs::read(&path).unwrap(), path))
            .collect::<std::collections::BTreeSet<_>>()
    };
    let expected = extract(tiny::NAME, &options(None));
    for _ in ["cold", "warm"] {
        assert_eq!(extract(&model, &options(Some(disk.clone()))), expected);
    }
    let whole = entries();
    assert_eq!(whole.len(), 2, "the weights and the shared prompt");
    for (mut bytes, path) in whole.clone() {
        #[cfg(unix)]
        assert_eq!(
            [&path, &disk.folder].map(|path| std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o077),
            [0, 0]
        );
        bytes[1000..5000].fill(0x55);
        fs::write(path, bytes).unwrap();
    }
    assert_eq!(extract(&model, &options(Some(disk.clone()))), expected);
    assert!(entries() == whole, "damaged entries are made again");

    save_folder(folder.path(), 2);
    let small = DiskCache { max_bytes: disk.bytes_used() + 100, ..disk.clone() };
    assert_eq!(extract(&model, &options(Some(small.clone()))), extract(&model, &options(None)));
    assert!(entries().is_disjoint(&whole) && disk.bytes_used() <= small.max_bytes);

    fs::write(disk.folder.join("notes.txt"), "mine").unwrap();
    disk.clear().unwrap();
    assert_eq!(entries().len(), 1);
}
