//! JSON or raw replies to verdicts, in parallel and in order.

use super::BatchError;
use super::output_file::{Access, OutputFile, refuse_to_replace_inputs};
use super::spec::TaskSpec;
use crate::document::lines::lines;
use crate::document::{Format, InputFile, Inputs};
use crate::extract::{Failure, Reason};
use crate::json::{inline, parse_value};
use crate::record::Record;
use crate::schema::Schema;
use serde_json::Value;
use std::fmt::Write as _;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};

/// Validates many values, with no model.
#[derive(Clone, Debug, Default)]
pub struct Validation {
    pub inputs: Inputs,
    /// Whether the inputs are raw replies of a model.
    pub replies: bool,
    pub failures_only: bool,
    /// By default, one for each core.
    pub threads: Option<usize>,
    /// A file for the result lines.
    pub output: Option<PathBuf>,
    pub overwrite: bool,
}

/// The result lines of some values that follow each other.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Verdicts {
    pub lines: String,
    pub valid: usize,
    pub invalid: usize,
}

enum Work {
    Whole(Result<String, String>),
    Lines { first_line: usize, block: Result<Vec<u8>, String> },
}

struct Judge {
    schema: Schema,
    replies: bool,
    failures_only: bool,
    /// A valid value's line, less its id and its value. Filling it in is much cheaper than making a record.
    frame: [String; 3],
}

impl Validation {
    /// Checks against the schema and the rules of `spec`.
    pub fn run(&self, spec: &TaskSpec, mut report: impl FnMut(&Verdicts) -> io::Result<()>) -> Result<(), BatchError> {
        let blank = Record { id: "?".into(), value: "?".into(), attempts: 1, ..Record::default() };
        let frame = blank.line().split(r#""?""#).map(String::from).collect::<Vec<_>>();
        let judge = Arc::new(Judge {
            schema: spec.schema_with_rules()?,
            replies: self.replies,
            failures_only: self.failures_only,
            frame: frame.try_into().expect("the line has both blanks"),
        });
        refuse_to_replace_inputs(self.output.as_slice(), &self.inputs, &spec.files())?;
        let files = self.inputs.files(self.output.as_slice())?;
        let mut output = self.output.as_ref().map(|path| OutputFile::claim(path, Access::Usual)).transpose()?;
        if let Some(output) = &mut output {
            if !self.overwrite {
                output.require_empty()?;
            }
            output.truncate(0)?;
        }
        let workers = rayon::ThreadPoolBuilder::new().num_threads(self.threads.unwrap_or(0)).stack_size(16 << 20);
        let workers = workers.build().map_err(io::Error::other)?;
        // Each piece of work has a channel of its own, and these queue up in the input's order.
        let (queue, pending) = sync_channel::<Receiver<Verdicts>>(4 * workers.current_num_threads());
        std::thread::spawn(move || {
            files.into_iter().try_for_each(|input| {
                pieces(&input).try_for_each(|work| {
                    let ((done, verdicts), judge, name) = (sync_channel(1), Arc::clone(&judge), input.name.clone());
                    workers.spawn_fifo(move || drop(done.send(judge.judge(&name, work))));
                    queue.send(verdicts)
                })
            })
        });
        for verdicts in pending {
            let verdicts = verdicts.recv().map_err(io::Error::other)?;
            if let Some(output) = &mut output {
                output.append(verdicts.lines.as_bytes())?;
            }
            report(&verdicts)?;
        }
        Ok(())
    }
}

fn pieces(input: &InputFile) -> Box<dyn Iterator<Item = Work> + '_> {
    match input.format {
        Format::Jsonl => Box::new(input.blocks().map(|(first_line, block)| Work::Lines { first_line, block })),
        _ => Box::new([Work::Whole(input.text())].into_iter()),
    }
}

impl Judge {
    fn judge(&self, name: &str, work: Work) -> Verdicts {
        let mut verdicts = Verdicts::default();
        let quoted_name = inline(name);
        match work {
            Work::Whole(text) => self.add(&mut verdicts, &quoted_name, text.as_deref().map_err(String::clone)),
            Work::Lines { first_line, block: Err(cause) } => {
                self.add(&mut verdicts, &inline(&format!("{name}:{first_line}")), Err(cause))
            }
            Work::Lines { first_line, block: Ok(block) } => {
                verdicts.lines.reserve(if self.failures_only { 0 } else { block.len() + 4096 });
                let mut id = quoted_name[..quoted_name.len() - 1].to_owned();
                for (number, line) in lines(first_line, &block) {
                    let line = line.as_deref().map_err(String::clone);
                    id.truncate(quoted_name.len() - 1);
                    let _ = write!(id, ":{number}\"");
                    match line.as_ref().ok().filter(|_| self.replies).and_then(|line| wrapped_reply(line)) {
                        Some((own_id, reply)) => self.add(
                            &mut verdicts,
                            own_id.as_ref().unwrap_or(&id),
                            reply.as_deref().ok_or_else(|| "the row's reply is not a string".into()),
                        ),
                        None => self.add(&mut verdicts, &id, line),
                    }
                }
            }
        }
        verdicts
    }

    /// `id` is JSON already.
    fn add(&self, verdicts: &mut Verdicts, id: &str, text: Result<&str, String>) {
        let check = |text| if self.replies { self.schema.check_reply(text) } else { self.schema.check_json(text) };
        let outcome = text
            .map_err(|cause| Failure::new(Reason::BadInput, cause))
            .and_then(|text| check(text).map_err(|rejection| Failure::from(&rejection)));
        match outcome {
            Ok(value) => {
                verdicts.valid += 1;
                if !self.failures_only {
                    let [before, between, after] = &self.frame;
                    verdicts.lines.extend([before, id, between, &value, after]);
                }
            }
            Err(failure) => {
                verdicts.invalid += 1;
                verdicts.lines += &Record { id: parse_value(id).unwrap_or_default(), ..Err(failure).into() }.line();
            }
        }
    }
}

/// The id, as JSON, and the reply of a line that wraps one. Any other line is a reply as it stands.
fn wrapped_reply(line: &str) -> Option<(Option<String>, Option<String>)> {
    match parse_value(line).ok()? {
        Value::String(reply) => Some((None, Some(reply))),
        row => {
            let reply = row.get("reply").or(row.get("text").filter(|text| text.is_string()))?;
            Some((row.get("id").map(inline), reply.as_str().map(str::to_owned)))
        }
    }
}
