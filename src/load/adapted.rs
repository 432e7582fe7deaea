//! A base model with an adapter merged into its weights.

use super::adapter::{Adapter, Manifest};
use super::origin::Origin;
use super::{ModelOptions, Source};
use crate::engine::tokenizer::TextSpec;
use crate::model::{Config, Weights};
use anyhow::Result;

pub struct Adapted {
    adapter: Adapter,
    base: Box<dyn Source>,
}

impl Adapted {
    pub fn open(adapter: Adapter, options: &ModelOptions) -> Result<Self> {
        let base = || Origin::find(&adapter.manifest.base);
        anyhow::ensure!(!Adapter::is_in(adapter.manifest.base.as_ref()), "its base model is an adapter too");
        adapter.check_base(base().and_then(Origin::identity))?;
        Ok(Self { base: base()?.open(options)?, adapter })
    }
}

impl Source for Adapted {
    fn text(&self) -> Result<TextSpec> {
        self.base.text()
    }

    fn weights(&self) -> Result<(Config, Weights)> {
        let (config, mut weights) = self.base.weights()?;
        self.adapter.merge_into(&mut weights)?;
        Ok((config, weights))
    }

    fn manifest(&self) -> Option<&Manifest> {
        Some(&self.adapter.manifest)
    }
}
