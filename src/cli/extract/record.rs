//! What a document came to, in the form that is stored and from which every output is written.

use formwork::document::Input as Document;
use formwork::{Outcome, RejectedReply};
use serde_json::{Map, Value, json};
use std::collections::BTreeSet;

pub struct Record {
    /// The members of the result line that the model has a say in.
    pub result: Map<String, Value>,
    pub rejects: Vec<Value>,
    /// The fields that any attempt got wrong, as `lines[].price`.
    pub faulty_fields: Vec<Value>,
}

impl Record {
    /// `retried_with` names a model that is not the job's own.
    pub fn new(outcome: Outcome, retried_with: Option<&str>) -> Self {
        let mut result = Map::from_iter([("ok".into(), outcome.is_ok().into())]);
        let rejected = match outcome {
            Ok(extraction) => {
                result.append(json!(extraction).as_object_mut().expect("a struct"));
                // Serialising would respell a number such as 1E5.
                result["value"] = extraction.value;
                extraction.rejected
            }
            Err(failure) => {
                result.insert("error".into(), json!(failure));
                result.extend((failure.usage.total() > 0).then(|| ("usage".into(), json!(failure.usage))));
                failure.rejected
            }
        };
        result.extend(retried_with.map(|model| ("retried_with".into(), model.into())));
        let paths = rejected.iter().flat_map(|reply| &reply.rejection.faults).map(|fault| &fault.path);
        let fields: BTreeSet<_> =
            paths.filter(|path| !path.is_root()).map(|path| without_indices(&path.to_string())).collect();
        let entry = |RejectedReply { attempt, reply, rejection, .. }: &RejectedReply| {
            let errors: Vec<_> = rejection.faults.iter().map(ToString::to_string).collect();
            json!({"attempt": attempt, "kind": rejection.kind, "errors": errors, "reply": reply})
        };
        Self {
            result,
            rejects: rejected.iter().map(entry).collect(),
            faulty_fields: fields.into_iter().map(Value::from).collect(),
        }
    }

    pub fn is_ok(&self) -> bool {
        self.result.contains_key("value")
    }

    /// The whole result line.
    pub fn line(&self, document: &Document, with_text: bool) -> Value {
        let mut line = with_id(document, &self.result);
        if let Ok(read) = &document.document
            && !read.warnings.is_empty()
        {
            let unread = read.warnings.iter().map(|note| note.to_string().into());
            line["warnings"] = unread.chain(line["warnings"].as_array().into_iter().flatten().cloned()).collect();
        }
        if !document.carried.is_empty() {
            line["input"] = document.carried.clone().into();
        }
        if let (true, Ok(read)) = (with_text, &document.document) {
            line["text"] = read.text.as_str().into();
        }
        line
    }
}

pub fn with_id(document: &Document, members: &Map<String, Value>) -> Value {
    [("id".to_owned(), document.id.clone())].into_iter().chain(members.clone()).collect()
}

/// A line's value as the schema sees it, which for a tool is with its name.
pub fn whole_value(line: &Value) -> Option<Value> {
    let value = line.get("value")?.clone();
    Some(match line.get("tool") {
        Some(tool) => [("name", tool.clone()), ("arguments", value)].into_iter().collect(),
        None => value,
    })
}

fn without_indices(path: &str) -> String {
    path.split('[')
        .enumerate()
        .map(|(at, part)| if at == 0 { part } else { part.trim_start_matches(char::is_numeric) })
        .collect::<Vec<_>>()
        .join("[")
}
