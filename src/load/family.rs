//! The families of models, from `models/families.json`.

use anyhow::{Context, Result};
use serde::Deserialize;

/// What a family's architecture fixes, and a model's own settings do not say.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Family {
    pub title: String,
    /// The real models that it has run. Without any, it was only checked against other implementations.
    pub ran_with: Option<String>,
    model_types: Vec<String>,
    gguf: String,
    /// Whether GGUF stores the two rows of each rotary pair side by side.
    pub(super) gguf_interleaves: bool,
    /// Whether queries, keys and values are stored as one matrix, and the gate with its values.
    pub(super) fused: bool,
    pub(super) head_norms: bool,
    pub(super) output_norms: bool,
    pub(super) scaled_embedding: bool,
    pub(super) norm_weight_offset: f32,
    /// For what `config.json` leaves out.
    pub(super) defaults: serde_json::Map<String, serde_json::Value>,
}

impl Family {
    pub fn all() -> Vec<Self> {
        serde_json::from_str(include_str!("../../models/families.json")).expect("the embedded families are valid")
    }

    pub(super) fn of_model_type(name: &str) -> Result<Self> {
        Self::find(name, |family| family.model_types.iter().any(|model_type| model_type == name))
    }

    /// GGUF's norm weights have the offset added already.
    pub(super) fn of_gguf(architecture: &str) -> Result<Self> {
        Ok(Self { norm_weight_offset: 0.0, ..Self::find(architecture, |family| family.gguf == architecture)? })
    }

    fn find(architecture: &str, is_named: impl Fn(&Self) -> bool) -> Result<Self> {
        Self::all().into_iter().find(is_named).with_context(|| {
            let titles: Vec<_> = Self::all().into_iter().map(|family| family.title).collect();
            format!(
                "its architecture is {architecture}, which this version does not run; use a model of one of these families: {}",
                titles.join("; ")
            )
        })
    }
}
