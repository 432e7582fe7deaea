//! Prompt and decoding speed beside llama-bench, and the kernels' distance from single precision.
//!
//!     cargo bench --bench model -- MODEL.gguf [--threads N] [--prompts 256,4096] [--fidelity TEXT] [--device cuda]
//!
//! llama-bench is looked for under `$PEER_DIR/build/bin`. With no model, this runs once on `tiny`.

use anyhow::{Context, Result};
use candle_core::Tensor;
use candle_transformers::models::llama;
use clap::Parser;
use formwork::generate::{Message, Role};
use formwork::internals::{Cache, Feed, LanguageModel, LogitSelection, Logits, load_decoder, load_reference};
use formwork::{Device, Kernel, ModelOptions};
use std::path::{Path, PathBuf};
use std::time::Instant;

const DECODED_TOKENS: usize = 64;

#[derive(Parser)]
struct Arguments {
    #[arg(default_value = "tiny")]
    model: String,
    #[arg(long, default_value_t = ModelOptions::default().threads)]
    threads: usize,
    #[arg(long, env = "FORMWORK_KERNEL")]
    kernel: Option<Kernel>,
    #[arg(long, value_delimiter = ',', default_value = "256,4096")]
    prompts: Vec<usize>,
    #[arg(long, default_value_t = 3)]
    repetitions: usize,
    /// Instead of timing, compare each kernel's predictions on this text with those of plain tensors
    #[arg(long)]
    fidelity: Option<PathBuf>,
    /// Compared in place of the kernels, with --fidelity
    #[arg(long)]
    device: Option<Device>,
    /// Instead, print the documents per second of candle-transformers on this JSON list of prompts and replies
    #[arg(long)]
    plain_loop: Option<PathBuf>,
    #[arg(long, env = "PEER_DIR")]
    peer_dir: Option<PathBuf>,
    /// Passed by cargo
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let kernel = arguments.kernel.unwrap_or(Kernel::fastest());
    let options = ModelOptions { threads: arguments.threads, kernel, ..ModelOptions::default() };
    if let Some(path) = &arguments.fidelity {
        return print_fidelity(&arguments, options, &std::fs::read_to_string(path)?);
    }
    if let Some(path) = &arguments.plain_loop {
        return print_plain_rate(arguments.model.as_ref(), &serde_json::from_slice::<Vec<_>>(&std::fs::read(path)?)?);
    }
    let model = load_decoder(&arguments.model, &options)?;
    println!("{} on {} × {}, tokens per second", arguments.model, options.threads, kernel.name());
    let prompts = arguments.prompts.iter().map(|&length| ("prompt", length, model.rows_per_pass()));
    for (name, length, rows_per_pass) in prompts.chain([("decode", DECODED_TOKENS, 1)]) {
        let tokens: Vec<_> = (0..length as u32).map(|index| index * 7 % 256).collect();
        let started = Instant::now();
        for _ in 0..arguments.repetitions {
            let mut cache = Cache::default();
            for tokens in tokens.chunks(rows_per_pass) {
                model.forward(&mut [Feed {
                    cache: &mut cache,
                    tokens,
                    outputs: &[(tokens.len() - 1, LogitSelection::All)],
                }])?;
            }
        }
        let rate = (length * arguments.repetitions) as f64 / started.elapsed().as_secs_f64();
        print!("{name} {length:>5}: formwork {rate:7.1}");
        if let Some(peer) = peer_rate(&arguments, name, length)? {
            print!("  llama-bench {peer:7.1}  ratio {:.2}", rate / peer);
        }
        println!();
    }
    Ok(())
}

fn peer_rate(arguments: &Arguments, name: &str, length: usize) -> Result<Option<f64>> {
    let Some(folder) = arguments.peer_dir.as_ref().filter(|_| arguments.model.ends_with(".gguf")) else {
        return Ok(None);
    };
    let (prompt, decoded) = if name == "prompt" { (length, 0) } else { (0, length) };
    let flags = format!(
        "-t {} -r {} -p {prompt} -n {decoded} -fa 1 --no-warmup -o json",
        arguments.threads, arguments.repetitions
    );
    let output = std::process::Command::new(folder.join("build/bin/llama-bench"))
        .args(["-m", &arguments.model])
        .args(flags.split(' '))
        .output()?;
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).context("llama-bench failed")?;
    Ok(report[0]["avg_ts"].as_f64())
}

fn print_fidelity(arguments: &Arguments, options: ModelOptions, text: &str) -> Result<()> {
    let name = &arguments.model;
    let (prompt, _) = formwork::load_prompter(name, &options)?
        .preview(&[Message::new(Role::User, text)])
        .map_err(anyhow::Error::msg)?;
    let mut tokens = formwork::load_prompter(name, &options)?.token_environment().tokenize(&prompt);
    tokens.truncate(512);
    let exact = log_probabilities(&load_reference(name, &options)?, &tokens)?;
    let print = |label: &str, found: Vec<Vec<f64>>| {
        let divergence: f64 = exact
            .iter()
            .flatten()
            .zip(found.iter().flatten())
            .map(|(exact, found)| exact.exp() * (exact - found))
            .sum();
        let likeliest = |row: &Vec<f64>| (0..row.len()).max_by(|&a, &b| row[a].total_cmp(&row[b]));
        let agreeing = exact.iter().zip(&found).filter(|(exact, found)| likeliest(exact) == likeliest(found)).count();
        println!(
            "{label}: mean KL divergence {:.5}, same likeliest token at {agreeing} of {}",
            divergence / tokens.len() as f64,
            tokens.len()
        );
    };
    if let Some(device) = arguments.device.clone() {
        let options = ModelOptions::on(device);
        print(&options.processor(), log_probabilities(&load_reference(name, &options)?, &tokens)?);
        return Ok(());
    }
    for kernel in Kernel::available() {
        print(
            kernel.name(),
            log_probabilities(&load_decoder(name, &ModelOptions { kernel, ..options.clone() })?, &tokens)?,
        );
    }
    Ok(())
}

/// What candle's Llama example does: one document at a time, greedy, with a cache and no mask, on the
/// first GPU. It writes as many tokens as each reply has. Loading and a first document are not timed.
fn print_plain_rate(folder: &Path, documents: &[(String, String)]) -> Result<()> {
    let device = candle_core::Device::new_cuda(0).or_else(|_| candle_core::Device::metal_if_available(0))?;
    let precision = device.bf16_default_to_f32();
    let config =
        serde_json::from_slice::<llama::LlamaConfig>(&std::fs::read(folder.join("config.json"))?)?.into_config(false);
    let tensors = candle_core::safetensors::load(folder.join("model.safetensors"), &device)?;
    let model = llama::Llama::load(candle_nn::VarBuilder::from_tensors(tensors, precision, &device), &config)?;
    let tokenizer = tokenizers::Tokenizer::from_file(folder.join("tokenizer.json")).map_err(anyhow::Error::msg)?;
    let encode =
        |text: &str| tokenizer.encode(text, false).map(|tokens| tokens.get_ids().to_vec()).map_err(anyhow::Error::msg);
    let empty = llama::Cache::new(true, precision, &config, &device)?;
    let write = |(prompt, reply): &(String, String)| -> Result<()> {
        let (mut pending, mut position, mut cache) = (encode(prompt)?, 0, empty.clone());
        for _ in encode(reply)? {
            let logits = model.forward(&Tensor::new(&pending[..], &device)?.unsqueeze(0)?, position, &mut cache)?;
            position += pending.len();
            pending = logits.argmax(1)?.to_vec1()?;
        }
        Ok(())
    };
    documents.iter().take(1).try_for_each(write)?;
    let started = Instant::now();
    documents.iter().try_for_each(write)?;
    println!("{}", documents.len() as f64 / started.elapsed().as_secs_f64());
    Ok(())
}

fn log_probabilities(model: &impl LanguageModel, tokens: &[u32]) -> Result<Vec<Vec<f64>>> {
    let outputs: Vec<_> = (0..tokens.len()).map(|index| (index, LogitSelection::All)).collect();
    let normalise = |Logits { values: logits, .. }| {
        let total = logits.iter().map(|&logit| f64::from(logit).exp()).sum::<f64>().ln();
        logits.into_iter().map(|logit| f64::from(logit) - total).collect()
    };
    Ok(model
        .forward(&mut [Feed { cache: &mut Cache::default(), tokens, outputs: &outputs }])?
        .into_iter()
        .map(normalise)
        .collect())
}
