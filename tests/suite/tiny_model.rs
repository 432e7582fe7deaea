//! The real engine on random weights.
#![cfg(feature = "model")]

use crate::common::{cases, oracle, random_schema, random_text};
use fastrand::Rng;
use formwork::{
    Example, Extractor, Kind, ModelOptions, Options, Outcome, ReadySchema, Reason, Schema, Task, load_model,
};

fn one_thread() -> ModelOptions {
    ModelOptions { threads: 1, ..ModelOptions::default() }
}

fn run(task: &Task, texts: &[String], options: &ModelOptions) -> Vec<Outcome> {
    Extractor::new(load_model("tiny", options).unwrap(), task.clone()).extract_all(texts).collect()
}

fn random_documents(rng: &mut Rng, count: usize) -> Vec<String> {
    (0..count).map(|number| format!("Document {number}: {}", random_text(rng).repeat(rng.usize(1..20)))).collect()
}

#[test]
fn random_weights_give_a_valid_value_or_a_typed_failure() {
    let rng = &mut Rng::with_seed(1);
    let written = cases("documents").into_iter().map(|case| case["schema"].clone());
    let sources: Vec<_> = written.chain((0..80).map(|_| random_schema(rng, 2))).collect();
    let (mut values, mut failures) = (0, 0);
    for source in sources {
        let options = Options {
            temperature: crate::common::pick(rng, &[0.0, 1.0]),
            seed: rng.u64(..),
            max_reply_tokens: Some(300),
            ..Options::default()
        };
        let Ok(task) = Task::new(Schema::new(source.clone()).unwrap(), &[], options) else { continue };
        for outcome in run(&task, &random_documents(rng, 3), &one_thread()) {
            match outcome {
                Ok(found) => {
                    assert!(oracle(&source).is_valid(&found.value), "{source} gave {}", found.value);
                    values += 1;
                }
                Err(failure) => {
                    // Under the mask, only a repeated key in a map can be bad syntax.
                    let well_formed = !matches!(failure.kind, Some(Kind::NoJson | Kind::Syntax | Kind::Ambiguous))
                        || failure.detail.contains("twice");
                    assert!(failure.reason == Reason::ValidationFailed && well_formed, "{source} gave {failure:?}");
                    failures += 1;
                }
            }
        }
    }
    assert!(values > 100 && failures > 5, "{values} values and {failures} failures say too little");
}

#[test]
fn a_result_does_not_depend_on_batch_neighbours_threads_drafts_or_memory() {
    let texts = random_documents(&mut Rng::with_seed(2), 9);
    let ready = ReadySchema::named("contact").unwrap();
    for (temperature, masked) in [(0.0, true), (0.9, true), (0.0, false)] {
        let options = Options { temperature, masked, max_reply_tokens: Some(120), ..Options::default() };
        let task = Task::new(
            Schema::open(ready.name, &Default::default()).unwrap(),
            &Example::read_lines(ready.examples).unwrap(),
            options,
        )
        .unwrap();
        let plain = ModelOptions { batch: 1, drafts: false, ..one_thread() };
        let alone: Vec<_> = texts.chunks(1).flat_map(|text| run(&task, text, &plain)).collect();
        assert!(alone.iter().any(|outcome| *outcome != alone[0]));
        for options in [
            one_thread(),
            ModelOptions { batch: 3, threads: 3, ..one_thread() },
            ModelOptions { cache_tokens: 500, ..one_thread() },
        ] {
            assert_eq!(run(&task, &texts, &options), alone, "{options:?}");
        }
    }
}

#[test]
fn the_seed_decides_a_sampled_result() {
    let with_seed = |seed| {
        let task = Task::new(
            Schema::from_field_list("a, b").unwrap(),
            &[],
            Options { temperature: 1.0, seed, ..Options::default() },
        )
        .unwrap();
        run(&task, &["text".into()], &one_thread())
    };
    assert_eq!(with_seed(1), with_seed(1));
    assert_ne!(with_seed(1), with_seed(2));
}
