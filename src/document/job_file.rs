//! Tells the files that a job writes, which are no documents even where they lie among some.

use regex::bytes::RegexSet;
use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;

/// Enough for a long id, and the members after it.
const HEAD_BYTES: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JobFile {
    State,
    ReviewPage,
    Summary,
    Rejects,
    Results,
}

impl JobFile {
    /// By how it begins.
    pub fn of(path: &Path) -> Option<Self> {
        Self::of_content(std::fs::File::open(path).ok()?)
    }

    pub fn of_content(content: impl Read) -> Option<Self> {
        use JobFile::*;
        const STARTS: [(JobFile, &str); 6] = [
            (State, r#"\{"formwork_state": "#),
            (ReviewPage, r"(?s)<!doctype html>.{0,400}<title>formwork review</title>"),
            (Summary, r#"\{"documents": \d+, "succeeded": "#),
            (Rejects, r#"\{"id": .*?, "attempt": \d+, "kind": "\w+", "errors": \["#),
            (Results, r#"\{"id": .*?, "ok": (true, "(tool|value)"|false, "error"): "#),
            (Results, r"\xef\xbb\xbfid,ok,.*,error,warnings"),
        ];
        static PATTERNS: LazyLock<RegexSet> = LazyLock::new(|| {
            RegexSet::new(STARTS.map(|(_, start)| format!("(?-u)^{start}"))).expect("the patterns are valid")
        });
        let mut head = Vec::new();
        content.take(HEAD_BYTES).read_to_end(&mut head).ok()?;
        PATTERNS.matches(&head).iter().next().map(|index| STARTS[index].0)
    }

    /// Results count only beside their state, since results that hold their texts can be another job's input.
    pub fn is_in_use(path: &Path) -> bool {
        match Self::of(path) {
            Some(Self::Results) => path.with_added_extension("state").exists(),
            other => other.is_some(),
        }
    }
}
