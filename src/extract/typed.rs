//! Extraction into Rust types, so that the grammar, the validator and the type have one definition.

use super::extractor::Extractor;
use super::options::Options;
use super::outcome::{Extraction, Failure, Outcome};
use super::runner::Runner;
use super::task::Task;
use crate::generate::Generator;
use crate::json::deserialise;
use crate::schema::Schema;
use crate::schema::fault::{Kind, Rejection};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use std::any::{TypeId, type_name};
use std::collections::HashMap;

/// Marks an [`Extractor`] that has a task for each Rust type.
pub struct Typed(HashMap<TypeId, Result<Task, String>>);

impl Extractor<Typed> {
    pub fn typed(generator: impl Generator + 'static) -> Self {
        Self { tasks: Typed(HashMap::new()), runner: Runner::new(generator) }
    }

    /// Gives a type rules, examples or options. Without this it has none, and the default options.
    ///
    /// ```
    /// use formwork::{Extractor, Options, Schema, Task, testing::ScriptedGenerator};
    ///
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Invoice {
    ///     net: u32,
    ///     total: u32,
    /// }
    ///
    /// let schema = Schema::of::<Invoice>()?.with_typed_check(|invoice: &Invoice| {
    ///     if invoice.total < invoice.net { Err("the total is less than the net".into()) } else { Ok(()) }
    /// });
    /// let replies = ScriptedGenerator::new([r#"{"net": 119, "total": 100}"#, r#"{"net": 100, "total": 119}"#]);
    /// let mut extractor = Extractor::typed(replies).with_task::<Invoice>(Task::new(schema, &[], Options::default())?);
    /// let found = extractor.extract::<Invoice>("119 with tax, 100 without")?;
    /// assert_eq!((found.value.total, found.attempts), (119, 2));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn with_task<T: 'static>(mut self, task: Task) -> Self {
        self.tasks.0.insert(TypeId::of::<T>(), Ok(task));
        self
    }

    /// Turns one document into a value of the type, or a typed failure.
    pub fn extract<T: JsonSchema + DeserializeOwned + 'static>(&mut self, text: &str) -> Outcome<T> {
        self.extract_all([text]).next().expect("every document has an outcome")
    }

    /// Runs documents as a batch, reading them as there is room, and yields their outcomes in order.
    pub fn extract_all<T: JsonSchema + DeserializeOwned + 'static>(
        &mut self,
        texts: impl IntoIterator<Item = impl Into<String>>,
    ) -> impl Iterator<Item = Outcome<T>> {
        let task = self.tasks.0.entry(TypeId::of::<T>()).or_insert_with(|| {
            let task = || Task::new(Schema::of::<T>()?, &[], Options::default());
            task().map_err(|error| format!("{}: {error}", type_name::<T>()))
        });
        self.runner.run(task.clone(), texts.into_iter().map(Into::into)).map(|outcome| outcome.and_then(typed))
    }
}

/// Fails only for a task whose schema is not the type's.
fn typed<T: DeserializeOwned>(found: Extraction) -> Outcome<T> {
    match deserialise(&found.value) {
        Ok(value) => Ok(found.with_value(value)),
        Err(cause) => {
            let Extraction { attempts, usage, rejected, .. } = found;
            Err(Failure { attempts, usage, rejected, ..Failure::from(&Rejection::new(Kind::Schema, cause)) })
        }
    }
}
