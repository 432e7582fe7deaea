//! The few vector operations that the kernels need, and the choice among instruction sets.

#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
#[cfg(target_arch = "x86_64")]
mod x86;

use bytemuck::Pod;

/// One instruction set. Holding a value proves that the CPU has it.
pub trait Simd: Copy {
    /// `LANES` floats. Any bits are a valid value of this type and of `Ints`.
    type Floats: Copy;
    /// `LANES` 32-bit lanes, each read as an integer, two words or four bytes.
    type Ints: Copy;
    const LANES: usize;
    /// The rows of a tile, as many as the registers hold: at most 6.
    const ROWS: usize;
    /// Whether `dot_bytes` keeps two 16-bit sums in a lane, which the activations must not overflow.
    const NARROW_SUMS: bool = false;
    /// What `dot_bytes` subtracts from each unsigned weight.
    const WEIGHT_BIAS: i32 = 0;

    fn splat(self, value: f32) -> Self::Floats;
    fn add(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn sub(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn mul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn div(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn max(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    /// `a * b + c`.
    fn mul_add(self, a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats;
    fn lane_sum(self, a: Self::Floats) -> f32;
    fn lane_max(self, a: Self::Floats) -> f32;
    fn round(self, a: Self::Floats) -> Self::Ints;
    fn to_floats(self, a: Self::Ints) -> Self::Floats;
    /// Two to the power of each lane, from -127, which gives zero, to 127.
    fn power_of_two(self, exponents: Self::Ints) -> Self::Floats;
    /// Reads `LANES` little-endian half-precision floats.
    fn load_halves(self, bytes: &[u8]) -> Self::Floats;

    fn splat_int(self, value: i32) -> Self::Ints;
    /// `low | high << 16`.
    fn pair_words(self, low: Self::Ints, high: Self::Ints) -> Self::Ints;
    fn low_nibbles(self, bytes: Self::Ints) -> Self::Ints;
    fn high_nibbles(self, bytes: Self::Ints) -> Self::Ints;
    /// Adds to each lane the dot product of two signed words with two signed words.
    fn dot_words(self, sums: Self::Ints, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    /// Adds to each lane the dot product of four unsigned weights with four signed activations.
    fn dot_bytes(self, sums: Self::Ints, weights: Self::Ints, activations: Self::Ints) -> Self::Ints;

    /// The sums of `dot_bytes` as one integer a lane.
    #[inline(always)]
    fn widen(self, sums: Self::Ints) -> Self::Ints {
        sums
    }

    #[inline(always)]
    fn prefetch(self, _address: *const u8) {}

    #[inline(always)]
    fn load(self, values: &[f32]) -> Self::Floats {
        // SAFETY: the slice has a vector's size.
        unsafe { values[..Self::LANES].as_ptr().cast::<Self::Floats>().read_unaligned() }
    }

    #[inline(always)]
    fn store(self, vector: Self::Floats, values: &mut [f32]) {
        // SAFETY: the slice has a vector's size.
        unsafe { values[..Self::LANES].as_mut_ptr().cast::<Self::Floats>().write_unaligned(vector) }
    }

    #[inline(always)]
    fn load_ints<T: Pod>(self, values: &[T]) -> Self::Ints {
        let values = &values[..4 * Self::LANES / size_of::<T>()];
        // SAFETY: the slice has a vector's size.
        unsafe { values.as_ptr().cast::<Self::Ints>().read_unaligned() }
    }

    #[inline(always)]
    fn store_ints(self, vector: Self::Ints, values: &mut [i32]) {
        // SAFETY: the slice has a vector's size.
        unsafe { values[..Self::LANES].as_mut_ptr().cast::<Self::Ints>().write_unaligned(vector) }
    }

    #[inline(always)]
    fn abs(self, a: Self::Floats) -> Self::Floats {
        self.max(a, self.sub(self.splat(0.0), a))
    }

    /// Two to the power of lanes up to 127, within 0.006%. Exactly zero from -127 down.
    #[inline(always)]
    fn exp2(self, exponents: Self::Floats) -> Self::Floats {
        let exponents = self.max(exponents, self.splat(-127.0));
        let whole = self.round(exponents);
        let fraction = self.sub(exponents, self.to_floats(whole));
        let mut series = self.splat(0.009_671);
        for coefficient in [0.055_838, 0.240_221, 0.693_137, 1.0] {
            series = self.mul_add(series, fraction, self.splat(coefficient));
        }
        self.mul(series, self.power_of_two(whole))
    }
}

/// Work for any instruction set. `run` and all that it calls must be `#[inline(always)]`, or
/// they are compiled without the set's features.
pub trait Job {
    fn run<S: Simd>(self, simd: S);
}

/// Calls `$object.$method::<S, ROWS>(...)` for a row count known only at run time.
macro_rules! with_rows {
    ($rows:expr, $object:ident.$method:ident::<$simd:ident>($($argument:expr),*)) => {
        match $rows {
            1 => $object.$method::<$simd, 1>($($argument),*),
            2 => $object.$method::<$simd, 2>($($argument),*),
            3 => $object.$method::<$simd, 3>($($argument),*),
            4 => $object.$method::<$simd, 4>($($argument),*),
            5 if $simd::ROWS >= 5 => $object.$method::<$simd, 5>($($argument),*),
            6 if $simd::ROWS >= 6 => $object.$method::<$simd, 6>($($argument),*),
            _ => unreachable!("a tile has 1 to {} rows", $simd::ROWS),
        }
    };
}
pub(super) use with_rows;

/// A loop that the compiler would leave rolled, to spend a good part of each step on counting.
macro_rules! unrolled {
    ($index:ident in [$($value:literal),*] $body:block) => {$({
        let $index: usize = $value;
        $body
    })*};
}
pub(super) use unrolled;

/// Defines trait methods that each stand for an expression in intrinsics.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! intrinsics {
    ($($name:ident($($argument:ident: $kind:ty),*) -> $result:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, $($argument: $kind),*) -> $result {
            // SAFETY: `self` proves that the CPU has these instructions, and the only ones that
            // read memory take a slice that was just cut to their size.
            unsafe { $body }
        }
    )*};
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use intrinsics;

/// A set of CPU kernels that this machine can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kernel(Set);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Set {
    #[cfg(target_arch = "x86_64")]
    Avx512Vnni(x86::Avx512),
    #[cfg(target_arch = "x86_64")]
    AvxVnni(x86::Avx<true>),
    #[cfg(target_arch = "x86_64")]
    Avx2(x86::Avx<false>),
    #[cfg(target_arch = "aarch64")]
    Neon(neon::Neon),
    Portable,
}

impl Kernel {
    /// Every kernel that this CPU supports, fastest first.
    pub fn available() -> Vec<Self> {
        let sets = [
            #[cfg(target_arch = "x86_64")]
            x86::Avx512::detect().map(Set::Avx512Vnni),
            #[cfg(target_arch = "x86_64")]
            x86::Avx::detect().map(Set::AvxVnni),
            #[cfg(target_arch = "x86_64")]
            x86::Avx::detect().map(Set::Avx2),
            #[cfg(target_arch = "aarch64")]
            neon::Neon::detect().map(Set::Neon),
            Some(Set::Portable),
        ];
        sets.into_iter().flatten().map(Self).collect()
    }

    pub fn fastest() -> Self {
        Self::available()[0]
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Set::Avx512Vnni(_) => "avx512-vnni",
            #[cfg(target_arch = "x86_64")]
            Set::AvxVnni(_) => "avx-vnni",
            #[cfg(target_arch = "x86_64")]
            Set::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Set::Neon(_) => "neon",
            Set::Portable => "portable",
        }
    }

    /// Roughly how many rows it multiplies in the time that one core takes to read the weights.
    pub(crate) fn rows_per_memory_pass(self) -> f32 {
        match self.name() {
            "avx512-vnni" => 16.0,
            "portable" => 1.0,
            _ => 7.0,
        }
    }

    pub(super) fn run(self, job: impl Job) {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Set::Avx512Vnni(simd) => simd.run(job),
            #[cfg(target_arch = "x86_64")]
            Set::AvxVnni(simd) => simd.run(job),
            #[cfg(target_arch = "x86_64")]
            Set::Avx2(simd) => simd.run(job),
            #[cfg(target_arch = "aarch64")]
            Set::Neon(simd) => simd.run(job),
            Set::Portable => job.run(portable::Portable),
        }
    }
}

impl std::str::FromStr for Kernel {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let available = Self::available();
        let names: Vec<_> = available.iter().map(|kernel| kernel.name()).collect();
        let found = available.into_iter().find(|kernel| kernel.name() == name);
        found.ok_or_else(|| format!("this CPU has no kernel {name:?}; it has {}", names.join(", ")))
    }
}
