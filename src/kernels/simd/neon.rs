//! NEON with the dot-product extension.

use super::{Job, Simd, intrinsics};
use std::arch::{aarch64::*, asm, is_aarch64_feature_detected};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Neon(());

impl Neon {
    pub fn detect() -> Option<Self> {
        is_aarch64_feature_detected!("dotprod").then_some(Self(()))
    }

    pub fn run(self, job: impl Job) {
        #[target_feature(enable = "neon,dotprod")]
        fn enabled(simd: Neon, job: impl Job) {
            job.run(simd);
        }
        // SAFETY: `detect` found these features.
        unsafe { enabled(self, job) }
    }
}

/// In assembly, because the intrinsic is not stable.
#[target_feature(enable = "neon,dotprod")]
#[inline]
fn signed_dot(mut sums: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t {
    // SAFETY: the instruction touches only these registers.
    unsafe {
        asm!("sdot {0:v}.4s, {1:v}.16b, {2:v}.16b", inout(vreg) sums, in(vreg) a, in(vreg) b, options(pure, nomem, nostack));
    }
    sums
}

impl Simd for Neon {
    type Floats = float32x4_t;
    type Ints = int32x4_t;
    const LANES: usize = 4;
    const ROWS: usize = 6;
    const WEIGHT_BIAS: i32 = 128;

    intrinsics! {
        splat(value: f32) -> float32x4_t = vdupq_n_f32(value);
        add(a: float32x4_t, b: float32x4_t) -> float32x4_t = vaddq_f32(a, b);
        sub(a: float32x4_t, b: float32x4_t) -> float32x4_t = vsubq_f32(a, b);
        mul(a: float32x4_t, b: float32x4_t) -> float32x4_t = vmulq_f32(a, b);
        div(a: float32x4_t, b: float32x4_t) -> float32x4_t = vdivq_f32(a, b);
        max(a: float32x4_t, b: float32x4_t) -> float32x4_t = vmaxq_f32(a, b);
        mul_add(a: float32x4_t, b: float32x4_t, c: float32x4_t) -> float32x4_t = vfmaq_f32(c, a, b);
        lane_sum(a: float32x4_t) -> f32 = vaddvq_f32(a);
        lane_max(a: float32x4_t) -> f32 = vmaxvq_f32(a);
        round(a: float32x4_t) -> int32x4_t = vcvtnq_s32_f32(a);
        to_floats(a: int32x4_t) -> float32x4_t = vcvtq_f32_s32(a);
        power_of_two(exponents: int32x4_t) -> float32x4_t =
            vreinterpretq_f32_s32(vshlq_n_s32::<23>(vaddq_s32(exponents, vdupq_n_s32(127))));
        load_halves(bytes: &[u8]) -> float32x4_t = {
            let floats;
            let halves = vld1_u8(bytes[..8].as_ptr());
            asm!("fcvtl {0:v}.4s, {1:v}.4h", out(vreg) floats, in(vreg) halves, options(pure, nomem, nostack));
            floats
        };
        splat_int(value: i32) -> int32x4_t = vdupq_n_s32(value);
        pair_words(low: int32x4_t, high: int32x4_t) -> int32x4_t = vorrq_s32(low, vshlq_n_s32::<16>(high));
        low_nibbles(bytes: int32x4_t) -> int32x4_t = vandq_s32(bytes, vdupq_n_s32(0x0f0f_0f0f));
        high_nibbles(bytes: int32x4_t) -> int32x4_t = vandq_s32(vshrq_n_s32::<4>(bytes), vdupq_n_s32(0x0f0f_0f0f));
        dot_words(sums: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t = {
            let (a, b) = (vreinterpretq_s16_s32(a), vreinterpretq_s16_s32(b));
            vaddq_s32(sums, vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b)))
        };
        dot_bytes(sums: int32x4_t, weights: int32x4_t, activations: int32x4_t) -> int32x4_t =
            signed_dot(sums, veorq_s32(weights, vreinterpretq_s32_u8(vdupq_n_u8(128))), activations);
    }
}
