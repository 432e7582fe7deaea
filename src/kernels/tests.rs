//! Every kernel that this CPU has, against plain loops in double precision.

use super::*;
use fastrand::Rng;
use std::sync::Arc;

/// Names each kernel, so that a failure shows which one it was.
#[allow(clippy::print_stdout)]
fn cpus() -> impl Iterator<Item = Cpu> {
    Kernel::available()
        .into_iter()
        .map(|kernel| Cpu::new(kernel, 2))
        .inspect(|cpu| println!("kernel {}", cpu.kernel.name()))
}

fn random_rows(rng: &mut Rng, count: usize, width: usize) -> Rows {
    Rows { values: (0..count * width).map(|_| (rng.f32() - rng.f32()) * 3.0).collect(), width }
}

fn random_blocks(rng: &mut Rng, format: Format, count: usize) -> Vec<WeightBlock> {
    let range = if format == Format::Bytes { -128..=127 } else { -8..=7 };
    let block = |_| WeightBlock {
        values: std::array::from_fn(|_| rng.i8(range.clone())),
        scale: f32::from(rng.i8(..)) / 1024.0,
        offset: if format == Format::OffsetNibbles { f32::from(rng.i8(..)) / 256.0 } else { 0.0 },
    };
    (0..count).map(block).collect()
}

fn pack(format: Format, blocks: &[WeightBlock], inputs: usize) -> Matrix {
    let (per_output, outputs) = (inputs / BLOCK, blocks.len() * BLOCK / inputs);
    let read = |outputs: std::ops::Range<usize>| blocks[outputs.start * per_output..outputs.end * per_output].to_vec();
    Matrix::new(format, outputs, inputs, Arc::new(format.pack(outputs, inputs, &Pool::new(2), read)), 0)
}

fn plain_weights(blocks: &[WeightBlock]) -> Vec<f32> {
    blocks.iter().flat_map(|block| block.values.map(|value| f32::from(value) * block.scale + block.offset)).collect()
}

fn dot(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    let size = (expected.iter().map(|value| value * value).sum::<f64>() / expected.len() as f64).sqrt();
    for (index, (&found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((f64::from(found) - expected).abs() <= tolerance * size, "at {index}: {found} is not {expected}");
    }
}

fn assert_product(cpu: &Cpu, format: Format, blocks: &[WeightBlock], input: &Rows, tolerance: f64) {
    let [output] = cpu.multiply(input, [&pack(format, blocks, input.width)]);
    let weights = plain_weights(blocks);
    for row in 0..input.count() {
        let expected: Vec<_> = weights.chunks(input.width).map(|weights| dot(weights, input.row(row))).collect();
        assert_close(&output.row(row)[..expected.len()], &expected, tolerance);
    }
}

const FORMATS: [Format; 3] = [Format::Bytes, Format::Nibbles, Format::OffsetNibbles];

#[test]
fn products_match_a_naive_product() {
    for cpu in cpus() {
        let rng = &mut Rng::with_seed(1);
        // AVX2 gives up the most precision on weights that fill their whole range, as these do.
        let tolerance = if cpu.kernel.name() == "avx2" { 0.1 } else { 0.04 };
        for format in FORMATS {
            for (rows, outputs, inputs) in [(1, 32, 32), (2, 70, 96), (5, 33, 1120), (9, 64, 64), (16, 70, 4192)] {
                let blocks = random_blocks(rng, format, outputs * inputs / BLOCK);
                assert_product(&cpu, format, &blocks, &random_rows(rng, rows, inputs), tolerance);
            }
        }
    }
}

#[test]
fn the_largest_weights_and_activations_do_not_overflow() {
    let signs: [fn(usize) -> bool; 5] = [|_| true, |_| false, |at| at % 2 == 0, |at| at % 16 < 8, |at| at < 16];
    let block = |sign: fn(usize) -> bool| WeightBlock {
        values: std::array::from_fn(|at| if sign(at) { 127 } else { -128 }),
        scale: 1.0,
        offset: 0.0,
    };
    let blocks = signs.map(block);
    let mut input = Rows { values: plain_weights(&blocks), width: BLOCK };
    // Two large values alone are short, but saturate the instruction that adds them.
    input.values.extend((0..BLOCK).map(|at| if at == 0 || at == 8 { 5.0 } else { 0.0 }));
    let pair = WeightBlock {
        values: std::array::from_fn(|at| if at == 0 || at == 8 { 127 } else { 0 }),
        scale: 1.0,
        offset: 0.0,
    };
    for cpu in cpus() {
        assert_product(&cpu, Format::Bytes, &blocks, &input, 0.08);
        assert_product(&cpu, Format::Bytes, &[pair], &input.select(&[5]), 0.01);
    }
}

#[test]
fn a_product_does_not_depend_on_rows_threads_or_panels() {
    for cpu in cpus() {
        let rng = &mut Rng::with_seed(2);
        for format in FORMATS {
            let matrix = pack(format, &random_blocks(rng, format, 96 * 35), 35 * BLOCK);
            let input = random_rows(rng, 11, 35 * BLOCK);
            let [together] = cpu.multiply(&input, [&matrix]);
            for row in 0..input.count() {
                let [alone] = Cpu::new(cpu.kernel, 1).multiply_panels(&input.select(&[row]), [(&matrix, &[2])]);
                assert_eq!(alone.values, together.row(row)[2 * PANEL..]);
            }
        }
    }
}

#[test]
fn packed_weights_read_back() {
    for format in FORMATS {
        let blocks = random_blocks(&mut Rng::with_seed(3), format, 40 * 3);
        let matrix = pack(format, &blocks, 3 * BLOCK);
        let mut weights = vec![0.0; 40 * 3 * BLOCK];
        weights.chunks_mut(3 * BLOCK).enumerate().for_each(|(output, row)| matrix.read_weights(output, row));
        assert_eq!(weights, plain_weights(&blocks));
    }
}

#[test]
fn norms_and_gates_match_their_formulas() {
    let rng = &mut Rng::with_seed(4);
    let (mut input, other) = (random_rows(rng, 1, 96), random_rows(rng, 1, 96));
    input.values[..2].copy_from_slice(&[-200.0, 150.0]);
    let pairs = || input.values.iter().zip(&other.values).map(|(&a, &b)| (f64::from(a), f64::from(b)));
    let size = (dot(&input.values, &input.values) / 96.0 + 0.5).sqrt();
    for cpu in cpus() {
        let normed = cpu.rms_norm(&input, &other.values, 0.5);
        assert_close(&normed.values, &pairs().map(|(value, weight)| value / size * weight).collect::<Vec<_>>(), 1e-5);
        let mut gated = input.clone();
        cpu.gate(&mut gated, &other, Activation::Gelu);
        let gelu = |x: f64| 0.5 * x * (1.0 + (std::f64::consts::FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).tanh());
        assert_close(&gated.values, &pairs().map(|(gate, value)| gelu(gate) * value).collect::<Vec<_>>(), 1e-5);
        let mut gated = input.clone();
        cpu.gate(&mut gated, &other, Activation::Silu);
        assert_close(
            &gated.values,
            &pairs().map(|(gate, value)| gate / (1.0 + (-gate).exp()) * value).collect::<Vec<_>>(),
            1e-5,
        );
    }
}

const HEADS: Heads = Heads { layers: 2, query_heads: 6, key_heads: 2, dimension: 96 };

struct Attention {
    queries: Rows,
    keys: Rows,
    values: Rows,
    cos_sin: Rows,
    window: usize,
}

impl Attention {
    fn random(seed: u64, positions: usize) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let [queries, keys, values] = [6, 2, 2].map(|heads| random_rows(rng, positions, heads * HEADS.dimension));
        let angles = random_rows(rng, positions, HEADS.dimension / 2);
        let turn =
            |row| [f32::cos, f32::sin].map(|wave| angles.row(row).iter().map(|&angle| wave(angle)).collect::<Vec<_>>());
        let cos_sin = Rows { values: (0..positions).flat_map(turn).flatten().collect(), width: HEADS.dimension };
        Self { queries, keys, values, cos_sin, window: usize::MAX }
    }

    fn feed(&self, cpu: &Cpu, pages: &mut Vec<Arc<Page>>, positions: std::ops::Range<usize>) -> Rows {
        let indices: Vec<_> = positions.clone().collect();
        let [rows, keys, values, cos_sin] =
            [&self.queries, &self.keys, &self.values, &self.cos_sin].map(|rows| rows.select(&indices));
        cpu.append(HEADS, 1, [(&mut *pages, positions.clone())].into_iter(), [&keys, &values, &cos_sin]);
        let row_positions: Vec<_> = positions.map(|position| (&pages[..], position)).collect();
        cpu.attend(
            HEADS,
            1,
            &Queries {
                rows: &rows,
                cos_sin: &cos_sin,
                row_positions: &row_positions,
                window: self.window,
                score_divisor: 96f32.sqrt(),
            },
        )
    }

    fn naive(&self, position: usize, head: usize) -> Vec<f64> {
        let (size, half) = (HEADS.dimension, HEADS.dimension / 2);
        let rotated = |rows: &Rows, at: usize, head: usize| -> Vec<f32> {
            let (vector, cos_sin) = (&rows.row(at)[head * size..], self.cos_sin.row(at));
            let partner = |i: usize| if i < half { -vector[i + half] } else { vector[i - half] };
            (0..size).map(|i| vector[i] * cos_sin[i % half] + partner(i) * cos_sin[half + i % half]).collect()
        };
        let query = rotated(&self.queries, position, head);
        let weight = |at| (dot(&query, &rotated(&self.keys, at, head / 3)) / (size as f64).sqrt()).exp();
        let weights: Vec<_> =
            (0..=position).map(|at| if position - at < self.window { weight(at) } else { 0.0 }).collect();
        let mix =
            |i| (0..=position).map(|at| weights[at] * f64::from(self.values.row(at)[head / 3 * size + i])).sum::<f64>();
        (0..size).map(|i| mix(i) / weights.iter().sum::<f64>()).collect()
    }
}

#[test]
fn attention_matches_a_naive_softmax() {
    for (cpu, window) in [usize::MAX, 1, 37, 64, 70].into_iter().flat_map(|window| cpus().map(move |cpu| (cpu, window)))
    {
        let attention = Attention { window, ..Attention::random(5, 150) };
        let output = attention.feed(&cpu, &mut Vec::new(), 0..150);
        for position in [0, 1, 31, 32, 63, 64, 99, 100, 127, 149] {
            let expected: Vec<_> = (0..HEADS.query_heads).flat_map(|head| attention.naive(position, head)).collect();
            assert_close(output.row(position), &expected, 0.005);
        }
    }
}

#[test]
fn attention_does_not_depend_on_chunks_or_on_what_was_rolled_back() {
    let (attention, discarded) = (Attention::random(6, 140), Attention::random(7, 140));
    for cpu in cpus() {
        let whole = attention.feed(&cpu, &mut Vec::new(), 0..140);
        let (mut pages, mut pieces) = (Vec::new(), Vec::new());
        for positions in [0..1, 1..40, 40..41, 41..64, 64..135, 135..140] {
            discarded.feed(&cpu, &mut pages, positions.start..140);
            pieces.extend_from_slice(&attention.feed(&cpu, &mut pages, positions).values);
        }
        assert_eq!(pieces, whole.values);
    }
}

#[test]
fn a_panic_in_the_pool_reaches_the_caller() {
    let pool = Pool::new(3);
    let failing = std::panic::AssertUnwindSafe(|| pool.each(0..100, |item| assert_ne!(item, 57)));
    assert!(std::panic::catch_unwind(failing).is_err());
    let mut squares = vec![0; 1000];
    pool.each(squares.iter_mut().enumerate(), |(index, square)| *square = index * index);
    assert!(squares.iter().enumerate().all(|(index, &square)| square == index * index));
}
