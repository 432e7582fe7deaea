//! A place in a JSON value.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::fmt;

/// Displays as `lines[2].price`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Path(Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
enum Step {
    Key(String),
    Index(usize),
}

impl Path {
    pub fn key(&self, key: &str) -> Self {
        Self([&self.0[..], &[Step::Key(key.to_owned())]].concat())
    }

    pub fn index(&self, index: usize) -> Self {
        Self([&self.0[..], &[Step::Index(index)]].concat())
    }

    /// The same place, seen from `depth` steps down.
    pub fn skip(&self, depth: usize) -> Self {
        Self(self.0.iter().skip(depth).cloned().collect())
    }

    /// The place below `self` that lies as `path` does below `old`, if it does.
    pub(crate) fn rebase(&self, path: &Self, old: &Self) -> Option<Self> {
        Some(Self([&self.0[..], path.0.strip_prefix(&old.0[..])?].concat()))
    }

    /// The keys alone, which are the same for each row of a list.
    pub(crate) fn keys(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.iter().filter_map(|step| if let Step::Key(key) = step { Some(&**key) } else { None })
    }

    /// The innermost item of a list that this place is or lies in.
    pub(crate) fn row(&self) -> Option<Self> {
        Some(Self(self.0[..=self.0.iter().rposition(|step| matches!(step, Step::Index(_)))?].to_vec()))
    }

    /// Takes the value at this place out of its list or object.
    pub(crate) fn remove_from(&self, value: &mut Value) {
        let Some((last, parent)) = self.0.split_last() else { return };
        match (value.pointer_mut(&Self(parent.to_vec()).pointer()), last) {
            (Some(Value::Array(items)), Step::Index(index)) if *index < items.len() => drop(items.remove(*index)),
            (Some(Value::Object(members)), Step::Key(key)) => drop(members.shift_remove(key)),
            _ => {}
        }
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// The same for each row of a list, as `lines[].price`.
    pub(crate) fn field(&self) -> String {
        let step = |(depth, step): (usize, &Step)| match step {
            Step::Key(key) => format!("{}{key}", if depth == 0 { "" } else { "." }),
            Step::Index(_) => "[]".into(),
        };
        self.0.iter().enumerate().map(step).collect()
    }

    /// Writes `lines[2].price: message`, or at the root the message alone.
    pub(crate) fn write_before(&self, message: &str, formatter: &mut fmt::Formatter) -> fmt::Result {
        if self.is_root() { formatter.write_str(message) } else { write!(formatter, "{self}: {message}") }
    }

    /// The JSON Pointer, such as `/lines/2/price`.
    pub fn pointer(&self) -> String {
        let step = |step: &Step| match step {
            Step::Key(key) => format!("/{}", key.replace('~', "~0").replace('/', "~1")),
            Step::Index(index) => format!("/{index}"),
        };
        self.0.iter().map(step).collect()
    }

    /// A pointer does not tell an index from a key of digits, so both read as an index.
    pub fn from_pointer(pointer: &str) -> Self {
        let step = |text: &str| match text.parse::<usize>() {
            Ok(index) if index.to_string() == text => Step::Index(index),
            _ => Step::Key(text.replace("~1", "/").replace("~0", "~")),
        };
        Self(pointer.split('/').skip(1).map(step).collect())
    }

    /// Every scalar in a value, with its place.
    pub fn leaves(value: &Value) -> Vec<(Self, &Value)> {
        let (mut leaves, mut pending) = (Vec::new(), vec![(Self::default(), value)]);
        while let Some((path, value)) = pending.pop() {
            match value {
                Value::Array(items) => {
                    pending.extend(items.iter().enumerate().rev().map(|(at, item)| (path.index(at), item)))
                }
                Value::Object(members) => pending.extend(members.iter().rev().map(|(key, item)| (path.key(key), item))),
                _ => leaves.push((path, value)),
            }
        }
        leaves
    }
}

impl fmt::Display for Path {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(depth, step)| match step {
            Step::Key(key) if depth == 0 => write!(formatter, "{key}"),
            Step::Key(key) => write!(formatter, ".{key}"),
            Step::Index(index) => write!(formatter, "[{index}]"),
        })
    }
}
