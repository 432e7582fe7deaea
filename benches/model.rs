//! Prompt and decoding speed beside llama-bench, and the kernels' distance from single precision.
//!
//!     cargo bench --bench model -- MODEL.gguf [--threads N] [--prompts 256,4096] [--fidelity TEXT]
//!
//! llama-bench is looked for under `$PEER_DIR/build/bin`. With no model, this runs once on `tiny`.

use anyhow::{Context, Result};
use clap::Parser;
use formwork::generate::{Message, Role};
use formwork::internals::{Cache, Feed, LanguageModel, Wanted, load_decoder, load_reference};
use formwork::{Kernel, ModelOptions};
use std::path::PathBuf;
use std::time::Instant;

const ROWS_PER_PASS: usize = 144;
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
        return print_fidelity(&arguments.model, options, &std::fs::read_to_string(path)?);
    }
    let model = load_decoder(&arguments.model, &options)?;
    println!("{} on {} × {}, tokens per second", arguments.model, options.threads, kernel.name());
    let prompts = arguments.prompts.iter().map(|&length| ("prompt", length, ROWS_PER_PASS));
    for (name, length, rows_per_pass) in prompts.chain([("decode", DECODED_TOKENS, 1)]) {
        let tokens: Vec<_> = (0..length as u32).map(|index| index * 7 % 256).collect();
        let started = Instant::now();
        for _ in 0..arguments.repetitions {
            let mut cache = Cache::default();
            for tokens in tokens.chunks(rows_per_pass) {
                model.forward(&mut [Feed {
                    cache: &mut cache,
                    tokens,
                    outputs: &[(tokens.len() - 1, Wanted::All)],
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

fn print_fidelity(name: &str, options: ModelOptions, text: &str) -> Result<()> {
    let (prompt, _) = formwork::load_prompter(name, &options)?
        .preview(&[Message::new(Role::User, text)])
        .map_err(anyhow::Error::msg)?;
    let mut tokens = formwork::load_prompter(name, &options)?.token_environment().tokenize(&prompt);
    tokens.truncate(512);
    let exact = log_probabilities(&load_reference(name, &options)?, &tokens)?;
    for kernel in Kernel::available() {
        let found = log_probabilities(&load_decoder(name, &ModelOptions { kernel, ..options.clone() })?, &tokens)?;
        let divergence: f64 = exact
            .iter()
            .flatten()
            .zip(found.iter().flatten())
            .map(|(exact, found)| exact.exp() * (exact - found))
            .sum();
        let likeliest = |row: &Vec<f64>| (0..row.len()).max_by(|&a, &b| row[a].total_cmp(&row[b]));
        let agreeing = exact.iter().zip(&found).filter(|(exact, found)| likeliest(exact) == likeliest(found)).count();
        println!(
            "{}: mean KL divergence {:.5}, same likeliest token at {agreeing} of {}",
            kernel.name(),
            divergence / tokens.len() as f64,
            tokens.len()
        );
    }
    Ok(())
}

fn log_probabilities(model: &impl LanguageModel, tokens: &[u32]) -> Result<Vec<Vec<f64>>> {
    let outputs: Vec<_> = (0..tokens.len()).map(|index| (index, Wanted::All)).collect();
    let normalise = |logits: Vec<f32>| {
        let total = logits.iter().map(|&logit| f64::from(logit).exp()).sum::<f64>().ln();
        logits.into_iter().map(|logit| f64::from(logit) - total).collect()
    };
    Ok(model
        .forward(&mut [Feed { cache: &mut Cache::default(), tokens, outputs: &outputs }])?
        .into_iter()
        .map(normalise)
        .collect())
}
