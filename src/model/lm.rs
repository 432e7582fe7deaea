//! The token-level seam: one forward pass over ragged sequences.
//!
//! A sequence is a cached length plus pending tokens. A chunk of a prompt, a sampled token, a run
//! that the grammar forces, a draft and a repair turn are all just pending tokens.

use anyhow::Result;

/// What a model remembers of a sequence. A clone shares what is there already.
#[derive(Clone, Default)]
pub struct Cache<State> {
    /// Lowering this rolls the sequence back.
    pub length: usize,
    pub state: State,
}

/// Which logits are wanted at a position.
#[derive(Clone, Debug)]
pub enum LogitSelection {
    All,
    /// Only those of these tokens, in this order.
    Only(Vec<u32>),
    /// At least those of the `count` likeliest tokens that the mask, a bit for each token, allows.
    Likeliest {
        count: usize,
        mask: Option<Vec<u32>>,
    },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Logits {
    pub values: Vec<f32>,
    /// Whose they are, unless they are every token's.
    pub tokens: Option<Vec<u32>>,
}

pub struct Feed<'a, State> {
    pub cache: &'a mut Cache<State>,
    pub tokens: &'a [u32],
    /// Ascending indices into `tokens`, after each of which logits are wanted.
    pub outputs: &'a [(usize, LogitSelection)],
}

pub trait LanguageModel: Send {
    type State: Clone + Default + Send;

    /// Appends each feed's tokens to its cache. Returns the logits of all outputs, in order.
    fn forward(&self, feeds: &mut [Feed<Self::State>]) -> Result<Vec<Logits>>;

    /// The longest sequence.
    fn context(&self) -> usize;

    /// How many rows of arithmetic take as long as reading the weights, which every pass must.
    fn pass_cost_in_rows(&self) -> f32;

    /// How many rows a pass should have at most.
    fn rows_per_pass(&self) -> usize;

    /// The cache of a prompt, if an earlier run kept it.
    fn recall(&self, _tokens: &[u32]) -> Option<Cache<Self::State>> {
        None
    }

    /// Offers a prompt's cache for later runs.
    fn keep(&self, _tokens: &[u32], _cache: &Cache<Self::State>) {}
}
