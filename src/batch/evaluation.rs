//! Pairs results with gold records by their ids, and scores them.

use super::{BatchError, TextFile};
use crate::json::plain;
use crate::schema::Schema;
use crate::score::{Mistake, Score};
use indexmap::IndexMap;
use serde_json::Value;

/// How a file of results compares with the right answers.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Evaluation {
    pub score: Score,
    pub documents: usize,
    pub valid: usize,
    /// The documents with mistakes, the worst first.
    pub misses: Vec<Miss>,
    /// A sentence on each gold record that the schema refuses.
    pub invalid_gold: Vec<String>,
}

#[derive(Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Miss {
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    pub mistakes: Vec<Mistake>,
}

/// Each row with its place. One without an id has the id that a job would give it.
fn rows_by_id(file: &TextFile, member: &str) -> Result<IndexMap<String, Vec<(String, Value)>>, BatchError> {
    let mut rows = IndexMap::<_, Vec<_>>::new();
    for row in file.rows() {
        let (place, row) = row?;
        if row.get(member).is_none() {
            return Err(BatchError::Other(format!("{place}: the line has no {member:?}")));
        }
        rows.entry(row.get("id").map_or(place.clone(), plain)).or_default().push((place, row));
    }
    Ok(rows)
}

impl Evaluation {
    /// `gold` is JSONL of `{"id", "gold"}`, and `results` holds result lines.
    pub fn of(schema: &Schema, gold: &TextFile, results: &TextFile) -> Result<Self, BatchError> {
        let (gold, results) = (rows_by_id(gold, "gold")?, rows_by_id(results, "ok")?);
        if !gold.keys().any(|id| results.contains_key(id)) {
            return Err(BatchError::Other("no result has the id of a gold record".into()));
        }
        let mut evaluation = Self::default();
        for (id, records) in &gold {
            let results = results.get(id).map_or(&[][..], Vec::as_slice);
            // Rows that share an id pair up in order. Of surplus results the last count, as they are the retries.
            let mut results = results[results.len().saturating_sub(records.len())..].iter().map(|(_, result)| result);
            for (place, record) in records {
                if let Err(rejection) = schema.validate(&record["gold"]) {
                    evaluation.invalid_gold.push(format!("{place}: no result can equal this gold record: {rejection}"));
                }
                evaluation.add(id, &record["gold"], results.next().unwrap_or(&Value::Null));
            }
        }
        let facts = |mistake: &Mistake| mistake.missed.len() + mistake.wrong.len();
        evaluation.misses.sort_by_key(|miss| std::cmp::Reverse(miss.mistakes.iter().map(facts).sum::<usize>()));
        Ok(evaluation)
    }

    fn add(&mut self, id: &str, gold: &Value, result: &Value) {
        let succeeded = result["ok"] == true;
        let confidence = serde_json::from_value(result["confidence"].clone()).unwrap_or_default();
        let mistakes = self.score.add(gold, if succeeded { &result["value"] } else { &Value::Null }, &confidence);
        if !mistakes.is_empty() {
            let detail = result["error"]["detail"].as_str().unwrap_or("no result has this id");
            self.misses.push(Miss { id: id.to_owned(), failure: (!succeeded).then(|| detail.to_owned()), mistakes });
        }
        self.documents += 1;
        self.valid += usize::from(succeeded);
    }
}
