//! `formwork eval`.

use super::schema::SchemaArgs;
use super::{Status, terminal};
use anyhow::Result;
use formwork::batch::{Evaluation, Miss, TextFile};
use formwork::{Mistake, Score, Tally, json_line};
use serde_json::{Value, json};
use std::io::Write;
use std::path::{Path, PathBuf};

const SHOWN_CHARACTERS: usize = 200;

#[derive(clap::Args)]
pub struct Eval {
    /// A JSON Schema file, a ready schema, or a field list
    #[arg(long, short)]
    schema: String,
    /// The right answers, as JSONL of {"id", "gold"}
    #[arg(long, value_name = "GOLD.jsonl")]
    gold: PathBuf,
    /// What `formwork extract` wrote [default: standard input]
    #[arg(value_name = "RESULTS.jsonl")]
    results: Option<PathBuf>,
    /// How many of the documents with the most mistakes to show
    #[arg(long, value_name = "N", default_value_t = 5)]
    worst: usize,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    schema_options: SchemaArgs,
}

fn read(path: Option<&Path>) -> Result<TextFile> {
    Ok(match path.filter(|path| *path != Path::new("-")) {
        Some(path) => TextFile::read(path)?,
        None => TextFile { path: "standard input".into(), text: formwork::read_text(std::io::stdin(), u64::MAX >> 1)? },
    })
}

impl Eval {
    pub fn run(self) -> Result<Status> {
        let schema = self.schema_options.open_with_rules(&self.schema)?;
        let (gold, results) = (read(Some(&self.gold))?, read(self.results.as_deref())?);
        let Evaluation { score, documents, valid, mut misses, invalid_gold, .. } =
            Evaluation::of(&schema, &gold, &results)?;
        for note in invalid_gold {
            terminal::say(format!("formwork: {note}"))?;
        }
        misses.truncate(self.worst);
        let out = &mut terminal::stdout();
        if self.json {
            writeln!(out, "{}", json_line(&report(&score, documents, valid, &misses)))?;
        } else {
            writeln!(out, "{documents} documents, {valid} valid")?;
            print_report(&score, &misses, out)?;
        }
        Ok(Status::AllSucceeded)
    }
}

fn rounded(share: f64) -> f64 {
    (share * 1000.0).round_ties_even() / 1000.0
}

fn report(score: &Score, documents: usize, valid: usize, worst: &[Miss]) -> Value {
    let figures = |tally: Tally| json!({"precision": rounded(tally.precision()), "recall": rounded(tally.recall()), "f1": rounded(tally.f1()), "facts": tally});
    let (mut report, (low, high)) = (figures(score.total()), score.interval());
    report["f1_interval"] = json!([rounded(low), rounded(high)]);
    report["documents"] = documents.into();
    report["valid"] = valid.into();
    report["confidence_auc"] = json!(score.confidence_auc().map(rounded));
    report["fields"] = score.fields().map(|(field, tally)| (field, figures(tally))).collect();
    report["worst"] = json!(worst);
    report
}

fn print_report(score: &Score, worst: &[Miss], out: &mut impl Write) -> Result<()> {
    let (total, (low, high)) = (score.total(), score.interval());
    writeln!(
        out,
        "F1 {:.3} (95% interval {low:.3} to {high:.3}), precision {:.3}, recall {:.3}",
        total.f1(),
        total.precision(),
        total.recall()
    )?;
    if let Some(auc) = score.confidence_auc() {
        writeln!(out, "Confidence ranks a right value above a wrong one in {:.0}% of pairs", 100.0 * auc)?;
    }
    writeln!(out, "\n   F1  precision  recall  gold  field")?;
    for (field, tally) in score.fields() {
        writeln!(
            out,
            "{:.3}  {:9.3}  {:6.3}  {:4}  {}",
            tally.f1(),
            tally.precision(),
            tally.recall(),
            tally.wanted,
            field.escape_debug()
        )?;
    }
    let shown = |values: &[Value]| match values.iter().map(json_line).collect::<Vec<_>>().join(", ") {
        text if text.is_empty() => "nothing".into(),
        text if text.chars().count() > SHOWN_CHARACTERS => text.chars().take(SHOWN_CHARACTERS).chain(['…']).collect(),
        text => text,
    };
    for (index, Miss { id, failure, mistakes, .. }) in worst.iter().enumerate() {
        writeln!(out, "{}{}", if index == 0 { "\nThe worst mistakes:\n" } else { "" }, id.escape_debug())?;
        match failure {
            Some(failure) => writeln!(out, "  failed: {failure}")?,
            None => mistakes.iter().try_for_each(|Mistake { field, missed, wrong, .. }| {
                writeln!(out, "  {}: expected {}, got {}", field.escape_debug(), shown(missed), shown(wrong))
            })?,
        }
    }
    Ok(())
}
