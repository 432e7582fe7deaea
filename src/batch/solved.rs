//! Solved documents to learn from: gold records or corrected results, each with its text.

use super::{BatchError, TextFile};
use crate::document::{self, Inputs, ReadOptions};
use crate::extract::Example;
use crate::json::plain;
use anyhow::Result;
use std::collections::{HashMap, VecDeque};
use std::path::Path;

type Texts = HashMap<String, VecDeque<Result<String, String>>>;

#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Solved {
    pub examples: Vec<Example>,
    /// Each example's `FILE:LINE`.
    pub places: Vec<String>,
    /// The places of failures, which have no value to learn.
    pub left_out: Vec<String>,
}

impl Solved {
    /// A line without a `text` takes that of the input with its id, or of the file that its id names.
    pub fn read(file: &TextFile, inputs: &Inputs, options: &ReadOptions) -> Result<Self, BatchError> {
        let (mut texts, mut solved) = (texts_by_id(inputs, options)?, Self::default());
        for row in file.rows() {
            let (place, row) = row?;
            let (id, bad) = (plain(&row["id"]), |cause| BatchError::Other(format!("{place}: {cause}")));
            // Taken even for a failure, so that rows which share an id stay paired.
            let mut text = take(&mut texts, &id);
            let Some(gold) = row.get("gold").or(row.get("value")).cloned() else {
                if row["ok"] != false {
                    return Err(bad(r#"the line has neither "gold" nor "value""#.into()));
                }
                solved.left_out.push(place);
                continue;
            };
            if let Some(own) = row["text"].as_str() {
                text = Some(Ok(own.to_owned()));
            } else if text.is_none() && Path::new(&id).is_file() {
                text = take(&mut texts_by_id(&Inputs { paths: vec![id.clone().into()], ..*inputs }, options)?, &id);
            }
            let absent = || Err(format!("the line has no \"text\", and no input has the id {}", row["id"]));
            solved.examples.push(Example { text: text.unwrap_or_else(absent).map_err(bad)?, gold });
            solved.places.push(place);
        }
        Ok(solved)
    }
}

fn take(texts: &mut Texts, id: &str) -> Option<Result<String, String>> {
    texts.get_mut(id)?.pop_front()
}

fn texts_by_id(inputs: &Inputs, options: &ReadOptions) -> Result<Texts> {
    let mut texts = Texts::new();
    for input in document::read(inputs, options)? {
        texts.entry(plain(&input.id)).or_default().push_back(input.document.map(|document| document.text));
    }
    Ok(texts)
}
