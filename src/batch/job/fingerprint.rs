//! Hashes of all that decides a result, besides its document. Stored states hold them, so their recipes are fixed.

use crate::batch::{TaskSpec, TextFile};
use crate::digest::sha256;
use crate::extract::{Options, Task};
use crate::provider::Model;
use crate::schema::Schema;
use anyhow::Result;
use serde_json::{Value, json};
use std::sync::LazyLock;

/// Changes with the release and with the words of its prompts, so that a job can tell results of another.
pub fn this_version() -> &'static str {
    static VERSION: LazyLock<String> = LazyLock::new(|| {
        let schema = Schema::from_field_list("name, day date?, rows []").expect("the list is valid");
        let prompt = Task::new(schema, &[], Options::default()).expect("the task is valid").prompt("");
        format!("{}+{}", env!("CARGO_PKG_VERSION"), &sha256(json!(prompt).to_string())[..8])
    });
    &VERSION
}

pub struct Fingerprint {
    /// Of what is valid: the schema and the rules.
    pub schema: String,
    /// Of the model, the examples and the limits, which a retry may change. All of these mean the same, and
    /// the first is the one that is written. In format 1 it counted whether a default was spelt out.
    pub methods: Vec<String>,
}

fn text(file: &Option<TextFile>) -> Option<&str> {
    Some(&file.as_ref()?.text)
}

/// An option that a later version adds leaves the hash as it was, unless it is used.
fn in_use(mut options: Value) -> Value {
    if let Value::Object(options) = &mut options {
        options.retain(|_, value| !matches!(value, Value::Null | Value::Bool(false)));
    }
    options
}

impl Fingerprint {
    pub fn new(spec: &TaskSpec, model: &Model, stronger: Option<&Model>) -> Result<Self> {
        let schema = json!([spec.schema.identity(), text(&spec.rules)]).to_string();
        let models = [model].into_iter().chain(stronger).map(Model::identity).collect::<Result<Vec<_>, _>>()?;
        let (options, default) = (&spec.options, Options::default());
        let attempts = in_use(json!({
            "max_attempts": options.max_attempts, "temperature": options.temperature, "seed": options.seed,
            "no_mask": !options.masked, "escalate_to": stronger.map(Model::name), "max_tokens": options.max_reply_tokens,
            "token_budget": options.token_budget, "deadline": options.deadline,
        }));
        let method = |(spells_pieces, spells_size): (bool, bool)| {
            let has_pieces = spells_pieces || options.piece_bytes != default.piece_bytes;
            let has_size = spells_size || options.max_document_bytes != default.max_document_bytes;
            let evidence = in_use(json!({
                "date_order": options.date_order, "confidence": options.confidence, "no_grounding": !options.grounded,
                "piece_bytes": has_pieces.then_some(options.piece_bytes),
                "max_document_mb": has_size.then_some(options.max_document_bytes / 1_000_000),
            }));
            let task = json!([schema, text(&spec.examples), [attempts, evidence]]).to_string();
            sha256(json!([task, models, model.context()]).to_string())
        };
        let methods = [(false, false), (true, false), (false, true), (true, true)].map(method).into();
        Ok(Self { schema: sha256(&schema), methods })
    }
}
