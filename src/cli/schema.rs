//! How a schema is named on the command line, and `formwork schema`.

use super::Status;
use super::terminal;
use anyhow::Result;
use formwork::batch::{BatchError, TaskSpec, TextFile};
use formwork::{Draft, Enforcer, ReadySchema, Report, Schema, SchemaOptions, json_line};
use std::io::Write;

#[derive(clap::Args)]
#[command(next_help_heading = "Schema options")]
pub struct SchemaArgs {
    /// A JSON file of business rules in CEL: [{"rule": "end > start", "message": "..."}]
    #[arg(long, value_name = "FILE", value_parser = text_file)]
    pub rules: Option<TextFile>,
    /// The draft of a schema that has no $schema
    #[arg(long)]
    draft: Option<Draft>,
    /// Do not assert `format`
    #[arg(long)]
    ignore_formats: bool,
    /// Read references under URL from FOLDER
    #[arg(long, value_name = "URL=FOLDER", value_parser = pair)]
    refs: Vec<(String, String)>,
}

pub fn pair(text: &str) -> Result<(String, String), String> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("it lacks the =".into())
}

pub fn text_file(path: &str) -> Result<TextFile, BatchError> {
    TextFile::read(path)
}

impl SchemaArgs {
    pub fn spec(&self, name: &str) -> Result<TaskSpec> {
        let folders =
            self.refs.iter().map(|(url, folder)| (format!("{}/", url.trim_end_matches('/')), folder.into())).collect();
        let mut spec =
            TaskSpec::open(name, &SchemaOptions { draft: self.draft, ignore_formats: self.ignore_formats, folders })?;
        spec.rules = self.rules.clone();
        Ok(spec)
    }

    pub fn open_with_rules(&self, name: &str) -> Result<Schema> {
        Ok(self.spec(name)?.schema_with_rules()?)
    }
}

#[derive(clap::Subcommand)]
pub enum SchemaCommand {
    /// Say whether the mask or the validator enforces each keyword, and what may make models fail
    Check {
        /// A JSON Schema file, a ready schema, or a field list
        schema: String,
        /// Instead, say for each line of this file whether the grammar could produce it
        #[cfg(feature = "model")]
        #[arg(long, value_name = "INSTANCES.jsonl")]
        accepts: Option<std::path::PathBuf>,
        /// Print the report as JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        options: SchemaArgs,
    },
    /// Print a ready schema or a field list as JSON Schema
    Show { schema: String },
    /// List the ready schemas
    List,
}

impl SchemaCommand {
    pub fn run(self) -> Result<Status> {
        let out = &mut terminal::stdout();
        match self {
            Self::Check {
                schema,
                #[cfg(feature = "model")]
                accepts,
                json,
                options,
            } => {
                let schema = options.open_with_rules(&schema)?;
                #[cfg(feature = "model")]
                {
                    let acceptor = formwork::Acceptor::new(&schema)?;
                    if let Some(path) = accepts {
                        return print_acceptance(&acceptor, &path, out);
                    }
                }
                let report = schema.report()?;
                if json { writeln!(out, "{}", json_line(&report))? } else { print_report(&report, out)? }
            }
            Self::Show { schema } => writeln!(out, "{:#}", Schema::open(&schema, &SchemaOptions::default())?.source())?,
            Self::List => ReadySchema::ALL.iter().try_for_each(|ready| writeln!(out, "{}", ready.name))?,
        }
        Ok(Status::AllSucceeded)
    }
}

#[cfg(feature = "model")]
fn print_acceptance(acceptor: &formwork::Acceptor, path: &std::path::Path, out: &mut impl Write) -> Result<Status> {
    let mut unreadable = 0;
    for instance in TextFile::read(path)?.lines() {
        if let Err(cause) = &instance {
            terminal::say(format!("formwork: {cause}"))?;
            unreadable += 1;
        }
        writeln!(out, "{{\"accepted\": {}}}", instance.is_ok_and(|(_, instance)| acceptor.accepts(&instance)))?;
    }
    Ok(Status::after(unreadable))
}

fn print_report(report: &Report, out: &mut impl Write) -> Result<()> {
    let headings = [
        (Enforcer::Mask, "Enforced by the mask, and checked again by the validator"),
        (Enforcer::Validator, "Enforced by the validator"),
        (Enforcer::Nobody, "Not enforced"),
    ];
    for (enforcer, heading) in headings {
        let mut uses = report.keywords.iter().filter(|found| found.enforced_by == enforcer).peekable();
        if uses.peek().is_some() {
            writeln!(out, "{heading}:")?;
        }
        for found in uses {
            let note = if found.note.is_empty() { String::new() } else { format!("  ({})", found.note) };
            writeln!(out, "  {:<9}  {}{note}", json_line(&enforcer).trim_matches('"'), found.at)?;
        }
    }
    if !report.advice.is_empty() {
        writeln!(out, "Advice:\n  {}", report.advice.join("\n  "))?;
    }
    Ok(())
}
