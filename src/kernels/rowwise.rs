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
    /// If `norm_weights` is shorter than a row, as for heads, each slice of that length is normalised alone.
    pub fn rms_norm(&self, input: &Rows, norm_weights: &[f32], epsilon: f32) -> Rows {
        let mut output = Rows::unfilled(input.count(), input.width);
        self.each_pair(&mut output, input, |output, input| {
            self.kernel.run(Norm { output, input, norm_weights, epsilon })
        });
        output
    }

    /// Replaces each gate with `activation(gate) * value`.
    pub fn gate(&self, gates: &mut Rows, values: &Rows, activation: Activation) {
        self.each_pair(gates, values, |gates, values| self.kernel.run(Gate { gates, values, activation }));
    }

    /// Replaces gates and values with their gradients, given that of what [`Self::gate`] made of them.
    pub fn gate_gradients(&self, gates: &mut Rows, values: &mut Rows, gradient: &Rows, activation: Activation) {
        let size = gradient.values_per_task();
        let tasks = gates.values.chunks_mut(size).zip(values.values.chunks_mut(size)).zip(gradient.values.chunks(size));
        self.pool.each(tasks, |((gates, values), gradient)| {
            self.kernel.run(GateGradients { gates, values, gradient, activation })
        });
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
    norm_weights: &'a [f32],
    epsilon: f32,
}

impl Job for Norm<'_> {
    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let width = self.norm_weights.len();
        for (output, input) in self.output.chunks_mut(width).zip(self.input.chunks(width)) {
            let scale = (sum_of_squares(simd, input) / width as f32 + self.epsilon).sqrt().recip();
            for ((output, input), weight) in output.iter_mut().zip(input).zip(self.norm_weights) {
                *output = input * scale * weight;
            }
        }
    }
}

impl Activation {
    /// Both activations are the gate times the logistic function of an odd polynomial, with these coefficients.
    #[inline(always)]
    fn linear_and_cubic(self) -> (f32, f32) {
        match self {
            Self::Silu => (1.0, 0.0),
            Self::Gelu => (1.595_769, 0.071_354_82),
        }
    }

    /// What the activation divides a gate by.
    #[inline(always)]
    fn divisor<S: Simd>(self, simd: S, gate: S::Floats) -> S::Floats {
        let (linear, cubic) = self.linear_and_cubic();
        let argument = match self {
            Self::Silu => gate,
            Self::Gelu => simd.mul(gate, simd.mul_add(simd.mul(gate, gate), simd.splat(cubic), simd.splat(linear))),
        };
        // Below -80 the gate is shut anyway, and the power would overflow.
        let exponent = simd.mul(simd.max(argument, simd.splat(-80.0)), simd.splat(-std::f32::consts::LOG2_E));
        simd.add(simd.splat(1.0), simd.exp2(exponent))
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
            let opened = simd.div(gate, self.activation.divisor(simd, gate));
            simd.store(simd.mul(opened, simd.load(values)), gates);
        }
    }
}

struct GateGradients<'a> {
    gates: &'a mut [f32],
    values: &'a mut [f32],
    gradient: &'a [f32],
    activation: Activation,
}

impl Job for GateGradients<'_> {
    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let (linear, cubic) = self.activation.linear_and_cubic();
        let pairs = self.gates.chunks_exact_mut(S::LANES).zip(self.values.chunks_exact_mut(S::LANES));
        for ((gates, values), gradient) in pairs.zip(self.gradient.chunks_exact(S::LANES)) {
            let (gate, gradient, one) = (simd.load(gates), simd.load(gradient), simd.splat(1.0));
            let logistic = simd.div(one, self.activation.divisor(simd, gate));
            let (opened, shut) = (simd.mul(gate, logistic), simd.mul_add(logistic, simd.splat(-1.0), one));
            let inner_slope = simd.mul_add(simd.mul(gate, gate), simd.splat(3.0 * cubic), simd.splat(linear));
            let slope = simd.mul_add(simd.mul(opened, shut), inner_slope, logistic);
            simd.store(simd.mul(simd.mul(gradient, simd.load(values)), slope), gates);
            simd.store(simd.mul(gradient, opened), values);
        }
    }
}
