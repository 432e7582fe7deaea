//! AVX2, AVX-VNNI and AVX-512 VNNI.

use super::{Job, Simd, intrinsics};
use std::arch::x86_64::*;

/// 256-bit vectors, with or without VNNI's dot products.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Avx<const VNNI: bool>(());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Avx512(());

impl<const VNNI: bool> Avx<VNNI> {
    pub fn detect() -> Option<Self> {
        let base =
            is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c");
        (base && (!VNNI || is_x86_feature_detected!("avxvnni"))).then_some(Self(()))
    }

    pub fn run(self, job: impl Job) {
        #[target_feature(enable = "avx2,fma,f16c")]
        fn plain(simd: impl Simd, job: impl Job) {
            job.run(simd);
        }
        #[target_feature(enable = "avx2,fma,f16c,avxvnni")]
        fn with_vnni(simd: impl Simd, job: impl Job) {
            job.run(simd);
        }
        // SAFETY: `detect` found these features.
        unsafe { if VNNI { with_vnni(self, job) } else { plain(self, job) } }
    }
}

impl Avx512 {
    pub fn detect() -> Option<Self> {
        let found = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("avx512vnni");
        found.then_some(Self(()))
    }

    pub fn run(self, job: impl Job) {
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")]
        fn enabled(simd: Avx512, job: impl Job) {
            job.run(simd);
        }
        // SAFETY: `detect` found these features.
        unsafe { enabled(self, job) }
    }
}

/// Hides a running sum from the optimiser, which would otherwise regroup the additions and spill.
#[target_feature(enable = "avx2")]
#[inline]
fn settled(mut sums: __m256i) -> __m256i {
    // SAFETY: there is no instruction.
    unsafe { std::arch::asm!("/* {0} */", inout(ymm_reg) sums, options(nomem, nostack, preserves_flags)) };
    sums
}

/// Folds the eight lanes of `$vector` with a 128-bit operation.
macro_rules! fold_lanes {
    ($operation:ident, $vector:ident) => {{
        let four = $operation(_mm256_castps256_ps128($vector), _mm256_extractf128_ps::<1>($vector));
        let two = $operation(four, _mm_movehl_ps(four, four));
        _mm_cvtss_f32($operation(two, _mm_movehdup_ps(two)))
    }};
}

impl<const VNNI: bool> Simd for Avx<VNNI> {
    type Floats = __m256;
    type Ints = __m256i;
    const LANES: usize = 8;
    const ROWS: usize = 4;
    const NARROW_SUMS: bool = !VNNI;

    intrinsics! {
        splat(value: f32) -> __m256 = _mm256_set1_ps(value);
        add(a: __m256, b: __m256) -> __m256 = _mm256_add_ps(a, b);
        sub(a: __m256, b: __m256) -> __m256 = _mm256_sub_ps(a, b);
        mul(a: __m256, b: __m256) -> __m256 = _mm256_mul_ps(a, b);
        div(a: __m256, b: __m256) -> __m256 = _mm256_div_ps(a, b);
        max(a: __m256, b: __m256) -> __m256 = _mm256_max_ps(a, b);
        mul_add(a: __m256, b: __m256, c: __m256) -> __m256 = _mm256_fmadd_ps(a, b, c);
        lane_sum(a: __m256) -> f32 = fold_lanes!(_mm_add_ps, a);
        lane_max(a: __m256) -> f32 = fold_lanes!(_mm_max_ps, a);
        round(a: __m256) -> __m256i = _mm256_cvtps_epi32(a);
        to_floats(a: __m256i) -> __m256 = _mm256_cvtepi32_ps(a);
        power_of_two(exponents: __m256i) -> __m256 =
            _mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_add_epi32(exponents, _mm256_set1_epi32(127))));
        load_halves(bytes: &[u8]) -> __m256 = _mm256_cvtph_ps(_mm_loadu_si128(bytes[..16].as_ptr().cast()));
        splat_int(value: i32) -> __m256i = _mm256_set1_epi32(value);
        pair_words(low: __m256i, high: __m256i) -> __m256i = _mm256_or_si256(low, _mm256_slli_epi32::<16>(high));
        low_nibbles(bytes: __m256i) -> __m256i = _mm256_and_si256(bytes, _mm256_set1_epi8(15));
        high_nibbles(bytes: __m256i) -> __m256i = _mm256_and_si256(_mm256_srli_epi32::<4>(bytes), _mm256_set1_epi8(15));
        dot_words(sums: __m256i, a: __m256i, b: __m256i) -> __m256i = if VNNI {
            _mm256_dpwssd_avx_epi32(sums, a, b)
        } else {
            settled(_mm256_add_epi32(sums, _mm256_madd_epi16(a, b)))
        };
        dot_bytes(sums: __m256i, weights: __m256i, activations: __m256i) -> __m256i = if VNNI {
            _mm256_dpbusd_avx_epi32(sums, weights, activations)
        } else {
            settled(_mm256_add_epi16(sums, _mm256_maddubs_epi16(weights, activations)))
        };
        widen(sums: __m256i) -> __m256i = if VNNI { sums } else { _mm256_madd_epi16(sums, _mm256_set1_epi16(1)) };
        prefetch(address: *const u8) -> () = _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
}

impl Simd for Avx512 {
    type Floats = __m512;
    type Ints = __m512i;
    const LANES: usize = 16;
    const ROWS: usize = 6;

    intrinsics! {
        splat(value: f32) -> __m512 = _mm512_set1_ps(value);
        add(a: __m512, b: __m512) -> __m512 = _mm512_add_ps(a, b);
        sub(a: __m512, b: __m512) -> __m512 = _mm512_sub_ps(a, b);
        mul(a: __m512, b: __m512) -> __m512 = _mm512_mul_ps(a, b);
        div(a: __m512, b: __m512) -> __m512 = _mm512_div_ps(a, b);
        max(a: __m512, b: __m512) -> __m512 = _mm512_max_ps(a, b);
        mul_add(a: __m512, b: __m512, c: __m512) -> __m512 = _mm512_fmadd_ps(a, b, c);
        lane_sum(a: __m512) -> f32 = _mm512_reduce_add_ps(a);
        lane_max(a: __m512) -> f32 = _mm512_reduce_max_ps(a);
        round(a: __m512) -> __m512i = _mm512_cvtps_epi32(a);
        to_floats(a: __m512i) -> __m512 = _mm512_cvtepi32_ps(a);
        power_of_two(exponents: __m512i) -> __m512 =
            _mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_add_epi32(exponents, _mm512_set1_epi32(127))));
        load_halves(bytes: &[u8]) -> __m512 = _mm512_cvtph_ps(_mm256_loadu_si256(bytes[..32].as_ptr().cast()));
        splat_int(value: i32) -> __m512i = _mm512_set1_epi32(value);
        pair_words(low: __m512i, high: __m512i) -> __m512i = _mm512_or_si512(low, _mm512_slli_epi32::<16>(high));
        low_nibbles(bytes: __m512i) -> __m512i = _mm512_and_si512(bytes, _mm512_set1_epi8(15));
        high_nibbles(bytes: __m512i) -> __m512i = _mm512_and_si512(_mm512_srli_epi32::<4>(bytes), _mm512_set1_epi8(15));
        dot_words(sums: __m512i, a: __m512i, b: __m512i) -> __m512i = _mm512_dpwssd_epi32(sums, a, b);
        dot_bytes(sums: __m512i, weights: __m512i, activations: __m512i) -> __m512i =
            _mm512_dpbusd_epi32(sums, weights, activations);
        prefetch(address: *const u8) -> () = _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
}
