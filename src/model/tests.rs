//! The decoder against candle-transformers, on the same weights.

use super::*;
use crate::kernels::{Cpu, Format, Kernel, Matrix, Pool};
use crate::learn::gradients::Differentiable;
use crate::load::tiny;
use candle_core::quantized::{GgmlDType, QTensor};
use candle_core::{DType, Device, Tensor};
use candle_transformers::models::llama;

/// The CPU, unless the tests were built for a GPU that is there.
fn best_device() -> Device {
    crate::Device::best().0.unwrap_or(Device::Cpu)
}

fn tokens(seed: u64, count: usize) -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| random.u32(..256)).collect()
}

/// The logits after each of the last `count` tokens.
fn oracle(config: &Config, weights: &Weights, tokens: &[u32], count: usize) -> Vec<Vec<f32>> {
    let tensor = |(name, shape): (String, Vec<usize>)| {
        (name.clone(), Tensor::from_vec(weights.floats(&name).unwrap(), shape, &Device::Cpu).unwrap())
    };
    let variables = candle_nn::VarBuilder::from_tensors(
        config.tensors().into_iter().map(tensor).collect(),
        DType::F32,
        &Device::Cpu,
    );
    let settings = llama::Config {
        hidden_size: config.width,
        intermediate_size: config.feed_forward,
        vocab_size: config.vocabulary,
        num_hidden_layers: config.heads.layers,
        num_attention_heads: config.heads.query_heads,
        num_key_value_heads: config.heads.key_heads,
        ..llama::Config::config_7b_v2(false)
    };
    let model = llama::Llama::load(variables, &settings).unwrap();
    let logits = |length: usize| {
        let mut cache = llama::Cache::new(false, DType::F32, &settings, &Device::Cpu).unwrap();
        let input = Tensor::new(&tokens[..length], &Device::Cpu).unwrap().unsqueeze(0).unwrap();
        model.forward(&input, 0, &mut cache).unwrap().squeeze(0).unwrap().to_vec1().unwrap()
    };
    (tokens.len() - count + 1..=tokens.len()).map(logits).collect()
}

fn on_kernels(kernel: Kernel, threads: usize) -> Decoder<CpuBackend> {
    let (config, weights) = tiny::weights(3);
    Decoder::new(CpuBackend::new(Cpu::new(kernel, threads), &config, &weights, None).unwrap(), config, &weights)
        .unwrap()
}

pub fn forward<M: LanguageModel>(model: &M, feeds: &mut [Feed<M::State>]) -> Vec<Vec<f32>> {
    model.forward(feeds).unwrap().into_iter().map(|logits| logits.values).collect()
}

/// Feeds two sequences side by side, in chunks and with a rollback, and returns the logits of the last three tokens of each.
fn ragged<M: LanguageModel>(model: &M, long: &[u32], short: &[u32]) -> Vec<Vec<f32>> {
    let (mut first, mut second) = (Cache::default(), Cache::default());
    let last_three = |length: usize| [3, 2, 1].map(|back| (length - back, LogitSelection::All));
    model.forward(&mut [Feed { cache: &mut first, tokens: &[&long[..70], &[9; 5]].concat(), outputs: &[] }]).unwrap();
    first.length = 70;
    let mut feeds = [
        Feed { cache: &mut first, tokens: &long[70..], outputs: &last_three(long.len() - 70) },
        Feed { cache: &mut second, tokens: short, outputs: &last_three(short.len()) },
    ];
    forward(model, &mut feeds)
}

pub fn relative_error(found: &[f32], expected: &[f32]) -> f32 {
    assert_eq!(found.len(), expected.len());
    let error: f32 = found.iter().zip(expected).map(|(found, expected)| (found - expected).powi(2)).sum();
    (error / expected.iter().map(|expected| expected * expected).sum::<f32>()).sqrt()
}

#[test]
fn both_backends_give_the_logits_of_candle_transformers() {
    let ((config, weights), long, short) = (tiny::weights(3), tokens(1, 150), tokens(2, 9));
    let expected = [&long, &short].map(|tokens| oracle(&config, &weights, tokens, 3)).concat().concat();

    let plain = Decoder::new(TensorBackend::new(Device::Cpu, &config), config, &weights).unwrap();
    let error = relative_error(&ragged(&plain, &long, &short).concat(), &expected);
    assert!(error < 1e-4, "plain tensors are off by {error}");
    for kernel in Kernel::available() {
        let error = relative_error(&ragged(&on_kernels(kernel, 2), &long, &short).concat(), &expected);
        // Rounding to 8 bits is coarse for a model this narrow; a wrong position or head gives ten times as much.
        assert!(error < 0.035, "{} is off by {error}", kernel.name());
    }
}

#[test]
fn cpu_logits_do_not_depend_on_chunks_neighbours_or_threads() {
    let (long, short) = (tokens(1, 150), tokens(2, 9));
    for kernel in Kernel::available() {
        let (model, mut cache) = (on_kernels(kernel, 1), Cache::default());
        let mut feed = |token: &u32| {
            forward(&model, &mut [Feed { cache: &mut cache, tokens: &[*token], outputs: &[(0, LogitSelection::All)] }])
        };
        let one_by_one: Vec<_> = long.iter().flat_map(&mut feed).collect();
        assert_eq!(one_by_one[147..], ragged(&on_kernels(kernel, 3), &long, &short)[..3]);
    }
}

#[test]
fn sequences_that_share_a_cache_do_not_disturb_each_other() {
    let (model, prompt, mut shared) = (on_kernels(Kernel::fastest(), 2), tokens(1, 100), Cache::default());
    model.forward(&mut [Feed { cache: &mut shared, tokens: &prompt, outputs: &[] }]).unwrap();
    let outputs = &[(1, LogitSelection::Only(vec![5, 200, 201]))];
    let (mut first, mut second) = (shared.clone(), shared);
    let together = model
        .forward(&mut [
            Feed { cache: &mut first, tokens: &[1, 2], outputs },
            Feed { cache: &mut second, tokens: &[3, 4], outputs },
        ])
        .unwrap();
    for (ending, narrow) in [[1, 2], [3, 4]].iter().zip(together) {
        let feed = Feed {
            cache: &mut Cache::default(),
            tokens: &[&prompt, &ending[..]].concat(),
            outputs: &[(101, LogitSelection::All)],
        };
        let all = forward(&model, &mut [feed]).remove(0);
        assert_eq!(narrow.values, [all[5], all[200], all[201]]);
    }
}

#[test]
fn every_stored_type_repacks_to_the_weights_that_candle_reads() {
    use GgmlDType::*;
    let mut random = fastrand::Rng::with_seed(4);
    let source =
        Tensor::from_iter((0..40 * 512).map(|_| random.f32() - 0.4), &Device::Cpu).unwrap().reshape((40, 512)).unwrap();
    for kind in [F32, F16, BF16, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q2K, Q3K, Q4K, Q5K, Q6K] {
        let quantised = QTensor::quantize(&source, kind).unwrap();
        let stored = Stored {
            kind,
            shape: vec![40, 512],
            location: Location::Memory(quantised.data().unwrap().into()),
            head_order: None,
        };
        let format = repack::format(kind);
        let matrix =
            Matrix::new(format, 40, 512, std::sync::Arc::new(repack::pack(&stored, &Pool::new(1)).unwrap()), 0);
        let mut found = vec![0.0; 40 * 512];
        found.chunks_mut(512).enumerate().for_each(|(output, row)| matrix.read_weights(output, row));
        let error = relative_error(
            &found,
            &quantised.dequantize(&Device::Cpu).unwrap().flatten_all().unwrap().to_vec1::<f32>().unwrap(),
        );
        let tolerance = match kind {
            Q4_0 | Q5_0 | Q8_0 => 0.0,
            _ if format == Format::OffsetNibbles => 0.001,
            _ => 0.006,
        };
        assert!(error <= tolerance, "{kind:?} is off by {error}");
    }
}

/// Sequences that fork, roll back and end at random, so that the tensors' log fills and moves many times.
#[test]
fn tensors_agree_with_the_kernels_and_with_their_differentiable_form_on_any_batch() {
    fn run(model: &impl LanguageModel) -> Vec<Vec<f32>> {
        let (mut random, mut caches, mut logits) = (fastrand::Rng::with_seed(5), vec![Cache::default(); 6], Vec::new());
        for _ in 0..12 {
            let [source, target, shortened] = [(); 3].map(|()| random.usize(..caches.len()));
            caches[target] = caches[source].clone();
            caches[shortened].length = caches[shortened].length.saturating_sub(random.usize(..40));
            let mut plan = || {
                let longest = random.choice([2, 2, 2, 20, 20, 70, 300]).unwrap();
                let tokens = tokens(random.u64(..), random.usize(longest / 2..=longest));
                let outputs =
                    (0..tokens.len()).rev().take(random.usize(..3)).rev().map(|index| (index, LogitSelection::All));
                (outputs.collect::<Vec<_>>(), tokens)
            };
            let plans: Vec<_> = caches.iter().map(|_| plan()).collect();
            let feeds = caches.iter_mut().zip(&plans).map(|(cache, (outputs, tokens))| Feed { cache, tokens, outputs });
            logits.extend(forward(model, &mut feeds.collect::<Vec<_>>()));
        }
        logits
    }
    let (mut config, weights) = tiny::weights(3);
    config.attention[0].window = 90;
    let tensors = || TensorBackend::new(Device::Cpu, &config);
    let found = run(&Decoder::new(tensors(), config.clone(), &weights).unwrap());
    let plain = run(&Decoder::new(tensors().differentiable(&Differentiable), config.clone(), &weights).unwrap());
    let kernels = CpuBackend::new(Cpu::new(Kernel::fastest(), 1), &config, &weights, None).unwrap();
    let on_kernels = run(&Decoder::new(kernels, config.clone(), &weights).unwrap());
    let on_device = run(&Decoder::new(TensorBackend::new(best_device(), &config), config.clone(), &weights).unwrap());
    assert!(found.len() > 50);
    for (row, found) in found.iter().enumerate() {
        let errors = [&plain, &on_kernels, &on_device].map(|other| relative_error(found, &other[row]));
        assert!(errors[0] < 1e-4 && errors[1].max(errors[2]) < 0.08, "off by {errors:?}");
    }
}

#[test]
fn gradients_reach_the_keys_of_the_first_layer() {
    let (config, weights) = tiny::weights(3);
    let mut model =
        Decoder::new(TensorBackend::new(Device::Cpu, &config).differentiable(&Differentiable), config, &weights)
            .unwrap();
    let keys = candle_core::Var::from_tensor(&model.layers[0].projections[1].matrix).unwrap();
    model.layers[0].projections[1].matrix = keys.as_tensor().clone();
    let loss = || {
        let feed = Feed { cache: &mut Cache::default(), tokens: &tokens(1, 20), outputs: &[] };
        model.hidden(&mut [feed], &[19]).unwrap().unwrap().sum_all().unwrap()
    };
    let gradient = loss().backward().unwrap().get(&keys).unwrap().clone();
    let value = |tensor: Tensor| tensor.to_scalar::<f32>().unwrap();
    let (before, slope) = (value(loss()), value(gradient.sqr().unwrap().sum_all().unwrap()));
    keys.set(&(keys.as_tensor() + gradient * f64::from(0.01 / slope)).unwrap()).unwrap();
    let rise = value(loss()) - before;
    assert!((rise - 0.01).abs() < 0.001, "it rose by {rise}");
}

#[test]
fn the_likeliest_allowed_tokens_are_found_on_the_device() {
    let ((config, weights), mut random) = (tiny::weights(3), fastrand::Rng::with_seed(6));
    let model = Decoder::new(TensorBackend::new(best_device(), &config), config, &weights).unwrap();
    for density in [1, 30, 128, 255] {
        // Shorter than the vocabulary, as a tokenizer's can be, and the last allows everything.
        let word = |_| (0..32).map(|bit| u32::from(random.u8(..) <= density) << bit).sum::<u32>();
        let mask: Option<Vec<_>> = Some((0..8).map(word).collect()).filter(|_| density < 255);
        let outputs = [
            LogitSelection::All,
            LogitSelection::Only(vec![200, 7]),
            LogitSelection::Likeliest { count: 3, mask: mask.clone() },
        ];
        let feed =
            Feed { cache: &mut Cache::default(), tokens: &tokens(7, 5), outputs: &outputs.map(|wanted| (4, wanted)) };
        let [all, only, likeliest] = &model.forward(&mut [feed]).unwrap()[..] else { panic!("three were wanted") };
        assert_eq!(only.values, [all.values[200], all.values[7]]);

        let is_allowed =
            |&token: &usize| mask.as_ref().is_none_or(|mask| token < 256 && mask[token / 32] >> (token % 32) & 1 == 1);
        let mut best: Vec<_> = (0..all.values.len()).filter(is_allowed).collect();
        best.sort_by(|&a, &b| all.values[b].total_cmp(&all.values[a]));
        let found: Vec<_> = likeliest.tokens.iter().flatten().map(|&token| token as usize).collect();
        assert!(
            found.len() <= 3 * 32
                && found.iter().all(is_allowed)
                && best.iter().take(3).all(|token| found.contains(token))
        );
        assert_eq!(likeliest.values, found.iter().map(|&token| all.values[token]).collect::<Vec<_>>());
    }
}
