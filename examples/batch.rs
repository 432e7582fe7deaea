//! Extracts from each `{"text"}` line of a file: `cargo run --release --example batch MODEL SCHEMA FILE`.

use anyhow::{Result, bail};
use formwork::{Extractor, ModelOptions, Options, Schema, Task, load_model};

#[derive(serde::Deserialize)]
struct Row {
    text: String,
}

fn main() -> Result<()> {
    let [_, model, schema, file] = &Vec::from_iter(std::env::args())[..] else { bail!("give MODEL SCHEMA FILE") };
    let rows: Vec<Row> = std::fs::read_to_string(file)?.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    let task = Task::new(Schema::open(schema, &Default::default())?, &[], Options::default())?;
    let mut extractor = Extractor::new(load_model(model, &ModelOptions::default())?, task);
    for outcome in extractor.extract_all(rows.into_iter().map(|row| row.text)) {
        match outcome {
            Ok(found) => println!("{}", serde_json::json!({"value": found.value})),
            Err(failure) => println!("{}", serde_json::json!({"error": failure.to_string()})),
        }
    }
    Ok(())
}
