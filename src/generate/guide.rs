//! How what is known of a document steers the local engine, which sees nothing of it but tokens.
//!
//! All figures are in the units of a log-probability.

/// Biases the tokens of a masked reply. It is shown their bytes.
pub(crate) trait Guide: Send {
    /// What it would mean to write this piece next.
    fn assess(&mut self, piece: &[u8]) -> Assessment;
    /// Moves past a piece that was written.
    fn read(&mut self, piece: &[u8]);
    fn fork(&self) -> Box<dyn Guide>;
    /// Drops the biases that make up for an untrained model's faults.
    fn expect_trained_model(&mut self);
    fn contest_weights(&self) -> ContestWeights;
}

/// A [`Guide`]'s view of one piece.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Assessment {
    /// Added to the token's logit. Minus infinity forbids it.
    pub logit_bias: f32,
    /// Subtracted only where the whole value competes with null. It can turn a value into null, but not into another.
    pub null_penalty: f32,
    /// Set if the piece begins such a value.
    pub begins: Option<OptionalValue>,
    /// Whether this piece ends the contest between the latest optional value and null.
    pub settles: bool,
}

/// A value that the reply could replace by null, or an item that it could end its list before.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OptionalValue {
    /// The same for all pieces that begin the same value.
    pub id: usize,
    /// Whether the schema needs it, so that null fails the document.
    pub required: bool,
    /// Whether its first piece already ends the contest.
    pub decided: bool,
}

/// How an [`OptionalValue`] is weighed against doing without it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ContestWeights {
    /// A required value is given up below this score, however unlikely null is.
    pub required_floor: f32,
    /// How much it counts against a value that probability went to other tokens that are allowed.
    pub wavering: f32,
}
