//! The operations between the products, each on one row at a time.

use super::simd::{Job, Simd};
use super::{Cpu, Rows};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    Silu,
    /// In its usual approximation by a hyperbolic tangent.
    Gelu,
}

impl Cpu {
    /// Each stretch of a row that is as long as `gains` is normalised by itself.
    pub fn rms_norm(&self, input: &Rows, gains: &[f32], epsilon: f32) -> Rows {
        let mut output = Rows::unfilled(input.count(), input.width);
        self.each_pair(&mut output, input, |output, input| self.kernel.run(Norm { output, input, gains, epsilon }));
        output
    }

    /// Replaces each gate with `activation(gate) * value`.
    pub fn gate(&self, gates: &mut Rows, values: &Rows, activation: Activation) {
        self.each_pair(gates, values, |gates, values| self.kernel.run(Gate { gates, values, activation }));
    }

    /// A single row of terms is added to every row.
    pub fn add(&self, sums: &mut Rows, terms: &Rows) {
        let add = |sums: &mut [f32], terms: &[f32]| sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
        match terms.count() {
            1 => sums.values.chunks_mut(terms.width).for_each(|sums| add(sums, &terms.values)),
            _ => self.each_pair(sums, terms, add),
        }
    }

    fn each_pair(&self, output: &mut Rows, input: &Rows, task: impl Fn(&mut [f32], &[f32]) + Sync) {
        assert_eq!((output.width, output.count()), (input.width, input.count()));
        let size = input.values_per_task();
        self.pool
            .each(output.values.chunks_mut(size).zip(input.values.chunks(size)), |(output, input)| task(output, input));
    }
}

/// Rounds a value below 2²² to the nearest integer. Unlike a cast, this vectorises.
#[inline(always)]
pub(super) fn nearest(value: f32) -> i32 {
    const SHIFTER: f32 = 12_582_912.0;
    ((value + SHIFTER).to_bits() as i32).wrapping_sub(SHIFTER.to_bits() as i32)
}

#[inline(always)]
pub(super) fn sum_of_squares<S: Simd>(simd: S, values: &[f32]) -> f32 {
    let mut sums = simd.splat(0.0);
    for lanes in values.chunks_exact(S::LANES) {
        sums = simd.mul_add(simd.load(lanes), simd.load(lanes), sums);
    }
    simd.lane_sum(sums)
}

struct Norm<'a> {
    output: &'a mut [f32],
    input: &'a [f32],
    gains: &'a [f32],
    epsilon: f32,
}

impl Job for Norm<'_> {
    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let width = self.gains.len();
        for (output, input) in self.output.chunks_mut(width).zip(self.input.chunks(width)) {
            let scale = (sum_of_squares(simd, input) / width as f32 + self.epsilon).sqrt().recip();
            for ((output, input), gain) in output.iter_mut().zip(input).zip(self.gains) {
                *output = input * scale * gain;
            }
        }
    }
}

struct Gate<'a> {
    gates: &'a mut [f32],
    values: &'a [f32],
    activation: Activation,
}

impl Job for Gate<'_> {
    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        for (gates, values) in self.gates.chunks_exact_mut(S::LANES).zip(self.values.chunks_exact(S::LANES)) {
            let gate = simd.load(gates);
            // Both activations are the gate times the logistic function of an odd polynomial.
            let argument = match self.activation {
                Activation::Silu => gate,
                Activation::Gelu => {
                    simd.mul(gate, simd.mul_add(simd.mul(gate, gate), simd.splat(0.071_354_82), simd.splat(1.595_769)))
                }
            };
            // Below -80 the gate is shut anyway, and the power would overflow.
            let exponent = simd.mul(simd.max(argument, simd.splat(-80.0)), simd.splat(-std::f32::consts::LOG2_E));
            let opened = simd.div(gate, simd.add(simd.splat(1.0), simd.exp2(exponent)));
            simd.store(simd.mul(opened, simd.load(values)), gates);
        }
    }
}
