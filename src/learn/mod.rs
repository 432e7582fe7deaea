//! Trains a low-rank adapter on solved documents.

mod destination;
mod frozen;
pub(crate) mod gradients;
mod lora;
mod trainer;
mod training_set;

use crate::extract::{Example, Extractor, Options, Task};
use crate::generate::{Generator, Message};
use crate::kernels::Cpu;
use crate::load::adapter::{Adapter, Manifest};
use crate::load::{self, CatalogueEntry, LoadError, ModelOptions, adapter_prompt};
use crate::schema::Schema;
use crate::score::Score;
use anyhow::{Result, ensure};
use destination::Destination;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use trainer::Trainer;

const MIN_EXAMPLES: usize = 5;
/// One example in five, up to this many, is held out for scoring until the last epoch.
const MAX_SET_ASIDE: usize = 20;
/// The base model is scored with this many examples in its prompt, as a user would run it.
const BASELINE_EXAMPLES: usize = 5;
const WARM_UP_STEPS: usize = 10;

#[derive(Clone, Copy, Debug)]
pub struct LearnOptions {
    /// How often each example is learnt from; at least twice.
    pub epochs: usize,
    pub rank: usize,
    pub learning_rate: f64,
    pub seed: u64,
    /// Whether an adapter that is in the folder may be replaced.
    pub overwrite: bool,
}

impl Default for LearnOptions {
    fn default() -> Self {
        Self { epochs: 3, rank: 8, learning_rate: 5e-4, seed: 0, overwrite: false }
    }
}

/// What [`learn`] reports as it goes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Progress {
    Planned { steps: usize, tokens: usize, set_aside: usize, memory_bytes: usize },
    Stepped { tokens: usize, loss: f32 },
}

/// F1 on the examples that were set aside.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Learnt {
    /// The base model's, with a few of the other examples in its prompt.
    pub f1_before: f64,
    /// The adapter's, an epoch before the end, when it had not yet seen them.
    pub f1_after: f64,
}

#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LearnError {
    /// `index` counts from zero.
    #[error("example {}: {cause}", index + 1)]
    Example { index: usize, cause: String },
    /// The folder holds an adapter, and [`LearnOptions::overwrite`] is not set.
    #[error("{} exists", .0.display())]
    Exists(PathBuf),
    #[error("{0}")]
    Other(String),
}

/// Trains an adapter for `base`, and writes it to `folder`, which [`load_model`](crate::load_model) then takes.
pub fn learn(
    base: &str,
    schema: &Schema,
    examples: &[Example],
    folder: &Path,
    options: &LearnOptions,
    model: &ModelOptions,
    report: impl FnMut(Progress),
) -> Result<Learnt, LearnError> {
    let outcome = TrainingRun { base, schema, examples, options, model }.run(folder, report);
    outcome.map_err(|error| error.downcast().unwrap_or_else(|error| LearnError::Other(format!("{error:#}"))))
}

struct TrainingRun<'a> {
    base: &'a str,
    schema: &'a Schema,
    examples: &'a [Example],
    options: &'a LearnOptions,
    model: &'a ModelOptions,
}

impl TrainingRun<'_> {
    fn run(&self, folder: &Path, mut report: impl FnMut(Progress)) -> Result<Learnt> {
        let (LearnOptions { epochs, rank, learning_rate, seed, overwrite }, count) =
            (*self.options, self.examples.len());
        ensure!(
            count >= MIN_EXAMPLES,
            "training needs at least {MIN_EXAMPLES} examples, and has {count}; fifty work well"
        );
        ensure!(
            (2..=1000).contains(&epochs) && (1..=256).contains(&rank),
            "the epochs must be from 2 to 1000, and the rank from 1 to 256"
        );
        ensure!(learning_rate > 0.0 && learning_rate <= 1.0, "the learning rate must be above 0 and at most 1");
        ensure!(
            !Adapter::is_in(self.base.as_ref()),
            "{} is an adapter; train its base model on all the examples",
            self.base
        );
        let destination = Destination::check(folder, overwrite)?;
        let tokenised =
            training_set::tokenise(self.examples, self.schema, &load::load_prompter(self.base, self.model)?)?;
        let (config, weights) = load::load_weights(self.base, self.model)?;
        let manifest = Manifest::new(self.portable_base_name()?, load::model_identity(self.base)?, self.schema);

        let mut random = fastrand::Rng::with_seed(seed);
        let mut shuffled = |mut indices: Vec<usize>| {
            random.shuffle(&mut indices);
            indices
        };
        let order = shuffled((0..count).collect());
        let (set_aside, others) = order.split_at((count / 5).min(MAX_SET_ASIDE));
        // Those set aside catch up in the last epoch, so that all are learnt from equally and no step is wasted.
        let mut schedule: Vec<_> = (1..epochs).flat_map(|_| shuffled(others.to_vec())).collect();
        let scored_at = schedule.len();
        schedule.extend(shuffled([others, &set_aside.repeat(epochs)].concat()));
        let (steps, tokens) = (schedule.len(), schedule.iter().map(|&index| tokenised[index].tokens.len()).sum());
        report(Progress::Planned {
            steps,
            tokens,
            set_aside: set_aside.len(),
            memory_bytes: Trainer::memory(&config, rank, &tokenised),
        });

        let (mut room, mut shown) = (config.context / 2, Vec::new());
        for &index in others {
            if shown.len() < BASELINE_EXAMPLES && tokenised[index].tokens.len() <= room {
                room -= tokenised[index].tokens.len();
                shown.push(self.examples[index].clone());
            }
        }
        // Nothing of a half-trained adapter or of the examples belongs on disk.
        let scoring = ModelOptions { disk_cache: None, ..self.model.clone() };
        let f1_before = self.f1(load::load_model(self.base, &scoring)?, &shown, set_aside)?;
        let mut f1_after = 0.0;

        let kernels = self.model.device.0.is_none().then(|| Cpu::new(self.model.kernel, self.model.threads));
        let device = self.model.device.0.clone().unwrap_or(candle_core::Device::Cpu);
        let mut trainer = Trainer::new(config, &weights, &device, kernels, rank, seed)?;
        for (step, &index) in schedule.iter().enumerate() {
            if step == scored_at {
                let adapter = Adapter::new(manifest.clone(), &trainer.factors())?;
                f1_after = self.f1(load::load_adapter(adapter, &scoring)?, &[], set_aside)?;
            }
            // A linear warm-up, and a linear decay to zero.
            let share = ((step + 1) as f64 / WARM_UP_STEPS as f64).min(1.0) * (1.0 - step as f64 / steps as f64);
            let loss = trainer.step(&tokenised[index], share * learning_rate)?;
            report(Progress::Stepped { tokens: tokenised[index].tokens.len(), loss });
        }
        destination.save(&Adapter::new(manifest, &trainer.factors())?)?;
        Ok(Learnt { f1_before, f1_after })
    }

    /// A name of the base model that works from any folder, and in other tools.
    fn portable_base_name(&self) -> Result<String> {
        Ok(match CatalogueEntry::find(self.base) {
            Some(entry) => entry.repository,
            None if self.base != load::tiny::NAME && Path::new(self.base).exists() => {
                std::path::absolute(self.base)?.to_string_lossy().into_owned()
            }
            None => self.base.to_owned(),
        })
    }

    fn f1(&self, generator: Box<dyn Generator>, shown: &[Example], scored: &[usize]) -> Result<f64> {
        let mut extractor = Extractor::new(generator, Task::new(self.schema.clone(), shown, Options::default())?);
        let (examples, mut score) = (scored.iter().map(|&index| &self.examples[index]), Score::default());
        for (example, outcome) in examples.clone().zip(extractor.extract_all(examples.map(|example| &example.text))) {
            score.add(&example.gold, &outcome.map(|found| found.value).unwrap_or_default(), &Default::default());
        }
        Ok(score.total().f1())
    }
}

/// If `model` is an adapter, the messages that it is shown in place of a task's schema and examples.
/// Fails if it was trained for another schema, as each document otherwise would.
pub fn adapter_prefix(model: &str, task: &Task) -> Result<Option<Arc<[Message]>>, LoadError> {
    if !Adapter::is_in(model.as_ref()) {
        return Ok(None);
    }
    let checked = Adapter::open(model.as_ref()).and_then(|adapter| adapter.manifest.check(task.schema()));
    checked.map_err(|error| LoadError { model: model.to_owned(), cause: format!("{error:#}") })?;
    Ok(task.options.masked.then(adapter_prompt::prefix))
}
