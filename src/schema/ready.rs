//! The schemas in `grammars/`, embedded in the binary.

/// A schema that ships with formwork, with solved examples and a document to try it on.
#[derive(Clone, Copy, Debug)]
pub struct ReadySchema {
    pub name: &'static str,
    pub schema: &'static str,
    /// JSONL of `{"text", "gold"}`.
    pub examples: &'static str,
    pub sample: &'static str,
}

macro_rules! embed {
    ($($name:literal),*) => {
        &[$(ReadySchema {
            name: $name,
            schema: include_str!(concat!("../../grammars/", $name, "/schema.json")),
            examples: include_str!(concat!("../../grammars/", $name, "/examples.jsonl")),
            sample: include_str!(concat!("../../grammars/", $name, "/sample.txt")),
        }),*]
    };
}

impl ReadySchema {
    pub const ALL: &[Self] = embed!("contact", "invoice", "metadata");

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().find(|ready| ready.name == name).copied()
    }
}
