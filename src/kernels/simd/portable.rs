//! Plain arrays, for any CPU.

use super::Simd;
use bytemuck::cast;
use std::array::from_fn;

#[derive(Clone, Copy)]
pub struct Portable;

type Floats = [f32; 4];
type Ints = [i32; 4];

/// Defines trait methods that treat each lane `$lane` alike.
macro_rules! lanewise {
    ($lane:ident; $($name:ident($($argument:ident: $kind:ty),*) -> $result:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, $($argument: $kind),*) -> $result {
            from_fn(|#[allow(unused_variables)] $lane| $body)
        }
    )*};
}

#[inline(always)]
fn dot<A: Into<i32> + Copy, B: Into<i32> + Copy, const N: usize>(a: [A; N], b: [B; N]) -> i32 {
    (0..N).map(|index| a[index].into() * b[index].into()).sum()
}

impl Simd for Portable {
    type Floats = Floats;
    type Ints = Ints;
    const LANES: usize = 4;
    const ROWS: usize = 4;

    lanewise! { i;
        splat(value: f32) -> Floats = value;
        add(a: Floats, b: Floats) -> Floats = a[i] + b[i];
        sub(a: Floats, b: Floats) -> Floats = a[i] - b[i];
        mul(a: Floats, b: Floats) -> Floats = a[i] * b[i];
        div(a: Floats, b: Floats) -> Floats = a[i] / b[i];
        max(a: Floats, b: Floats) -> Floats = a[i].max(b[i]);
        mul_add(a: Floats, b: Floats, c: Floats) -> Floats = a[i] * b[i] + c[i];
        round(a: Floats) -> Ints = super::super::rowwise::nearest(a[i]);
        to_floats(a: Ints) -> Floats = a[i] as f32;
        power_of_two(exponents: Ints) -> Floats = cast((exponents[i] + 127) << 23);
        load_halves(bytes: &[u8]) -> Floats = half::f16::from_le_bytes([bytes[2 * i], bytes[2 * i + 1]]).to_f32();
        splat_int(value: i32) -> Ints = value;
        pair_words(low: Ints, high: Ints) -> Ints = low[i] | high[i] << 16;
        low_nibbles(bytes: Ints) -> Ints = bytes[i] & 0x0f0f_0f0f;
        high_nibbles(bytes: Ints) -> Ints = bytes[i] >> 4 & 0x0f0f_0f0f;
        dot_words(sums: Ints, a: Ints, b: Ints) -> Ints = sums[i] + dot::<i16, i16, 2>(cast(a[i]), cast(b[i]));
        dot_bytes(sums: Ints, weights: Ints, activations: Ints) -> Ints =
            sums[i] + dot::<u8, i8, 4>(cast(weights[i]), cast(activations[i]));
    }

    #[inline(always)]
    fn lane_sum(self, a: Floats) -> f32 {
        a.into_iter().sum()
    }

    #[inline(always)]
    fn lane_max(self, a: Floats) -> f32 {
        a.into_iter().fold(f32::MIN, f32::max)
    }
}
