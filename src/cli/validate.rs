//! `formwork validate`: JSON or raw replies to verdicts, in parallel and in order.

use super::inputs::InputArgs;
use super::output::{Output, failure_line};
use super::schema::SchemaArgs;
use super::{Status, count};
use anyhow::Result;
use formwork::document::{Format, InputFile, lines::lines};
use formwork::{Failure, Reason, Schema, json_line, parse_json};
use serde_json::Value;
use std::fmt::Write as _;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};

#[derive(clap::Args)]
pub struct Validate {
    /// A JSON Schema file, a ready schema, or a field list
    #[arg(long, short)]
    schema: String,
    #[command(flatten)]
    inputs: InputArgs,
    /// The inputs are raw model replies. In JSONL, a line is a string or {"id", "reply"}
    #[arg(long)]
    replies: bool,
    /// Print only the lines of failures
    #[arg(long)]
    failures_only: bool,
    #[command(flatten)]
    output: Output,
    /// How many threads validate [default: one for each core]
    #[arg(long, value_parser = count())]
    threads: Option<usize>,
    #[command(flatten)]
    schema_options: SchemaArgs,
}

enum Work {
    Whole(Result<String, String>),
    Lines { first_line: usize, block: Result<Vec<u8>, String> },
}

#[derive(Default)]
struct Verdicts {
    lines: String,
    valid: usize,
    invalid: usize,
}

struct Judge {
    schema: Schema,
    replies: bool,
    failures_only: bool,
}

impl Validate {
    pub fn run(self) -> Result<Status> {
        let schema = self.schema_options.open_with_rules(&self.schema)?;
        let judge = Arc::new(Judge { schema, replies: self.replies, failures_only: self.failures_only });
        let files = self.inputs.or_standard_input().files(self.output.path.as_slice())?;
        let mut output = self.output.open()?;
        let workers =
            rayon::ThreadPoolBuilder::new().num_threads(self.threads.unwrap_or(0)).stack_size(16 << 20).build()?;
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
        let (mut valid, mut invalid) = (0, 0);
        for verdicts in pending {
            let verdicts = verdicts.recv()?;
            output.write_all(verdicts.lines.as_bytes())?;
            (valid, invalid) = (valid + verdicts.valid, invalid + verdicts.invalid);
        }
        eprintln!("{valid} valid, {invalid} failed");
        Ok(Status::after(invalid))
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
        let quoted_name = json_line(name);
        match work {
            Work::Whole(text) => self.add(&mut verdicts, &quoted_name, text.as_deref().map_err(String::clone)),
            Work::Lines { first_line, block: Err(cause) } => {
                self.add(&mut verdicts, &json_line(&format!("{name}:{first_line}")), Err(cause))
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
                    verdicts.lines.extend([
                        r#"{"id": "#,
                        id,
                        r#", "ok": true, "value": "#,
                        &value,
                        ", \"attempts\": 1, \"sources\": {}, \"warnings\": []}\n",
                    ]);
                }
            }
            Err(failure) => {
                verdicts.invalid += 1;
                verdicts.lines += &failure_line(&parse_json(id).unwrap_or_default(), &failure);
            }
        }
    }
}

/// The id, as JSON, and the reply of a line that wraps one. Any other line is a reply as it stands.
fn wrapped_reply(line: &str) -> Option<(Option<String>, Option<String>)> {
    match parse_json(line).ok()? {
        Value::String(reply) => Some((None, Some(reply))),
        row => {
            let reply = row.get("reply").or(row.get("text").filter(|text| text.is_string()))?;
            Some((row.get("id").map(json_line), reply.as_str().map(str::to_owned)))
        }
    }
}
