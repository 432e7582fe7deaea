//! One request to a server: finding a form that it takes, and the retries.

use super::client::{Answer, Client};
use super::completion::{self, Completion};
use super::cut_prompt::{self, Verdict};
use super::dialect::{Dialect, Way};
use super::wire;
use crate::generate::http;
use crate::generate::{Finish, Reply, Request, Usage};
use regex::Regex;
use serde_json::Value;
use std::sync::{Arc, LazyLock, Mutex, mpsc};
use std::time::{Duration, Instant};

/// A server on a CPU may work through a whole batch before it gets to this request.
const MAX_WAIT: Duration = Duration::from_secs(1800);

/// No two servers say it alike.
static LACKS_CONTEXT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)context[ _](length|size|window)|(prompt|input) is too long|maximum model length").unwrap()
});

pub struct Upstream {
    pub client: Client,
    pub model: String,
    proven: Mutex<Option<Form>>,
    /// How many tokens the server counted when it last cut a prompt.
    last_cut: Mutex<Option<usize>>,
}

/// How a request is put. A server may refuse one schema and take another, so a way holds for one schema only.
#[derive(Clone)]
struct Form {
    dialect: Dialect,
    way: Way,
    schema: Value,
}

impl Upstream {
    pub fn new(client: Client, model: String) -> Self {
        Self { client, model, proven: Mutex::default(), last_cut: Mutex::default() }
    }
}

pub struct Exchange {
    upstream: Arc<Upstream>,
    request: Request,
    abandoned: mpsc::Receiver<()>,
    started: Instant,
    /// Of every answer, also those that are thrown away.
    usage: Usage,
}

impl Exchange {
    pub fn new(upstream: Arc<Upstream>, request: Request, abandoned: mpsc::Receiver<()>) -> Self {
        Self { upstream, request, abandoned, started: Instant::now(), usage: Usage::default() }
    }

    pub fn run(mut self) -> Reply {
        let (text, finish) = match self.complete() {
            Ok(Completion { text, finish, .. }) => (text, finish),
            Err(finish) => (String::new(), finish),
        };
        Reply { usage: self.usage, ..Reply::new(self.request.conversation, text, finish) }
    }

    fn complete(&mut self) -> Result<Completion, Finish> {
        let shapes = self.request.constraint.as_ref().map(|schema| schema.shapes()).transpose();
        let schema = shapes.map_err(Finish::failed)?.map_or(Value::Null, |shapes| wire::schema(&shapes));
        let proven = self.upstream.proven.lock().unwrap().clone();
        let way = match &proven {
            _ if schema.is_null() => Way::Prompt,
            Some(proven) if proven.schema == schema => proven.way,
            _ => Way::Schema,
        };
        let mut is_proven = proven.is_some();
        let mut form = Form { dialect: proven.map(|proven| proven.dialect).unwrap_or_default(), way, schema };
        loop {
            let answer = self.negotiate(&mut form, is_proven)?;
            let completion = Completion::read(&answer, &self.upstream.client)?;
            let needs_room = completion.has_thinking && !form.dialect.thinks;
            form.dialect.thinks |= needs_room;
            *self.upstream.proven.lock().unwrap() = Some(form.clone());
            is_proven = true;
            self.check_prompt_is_whole(&form, completion::usage(&answer).prompt_tokens)?;

            // If thinking has used up the reply limit, it is asked again with room for both.
            let has_budget = form.dialect.limit(&self.request, self.usage.total()) != Some(0);
            if !(needs_room && completion.finish == Finish::Length && has_budget) {
                return Ok(completion);
            }
        }
    }

    /// Asks in ever plainer forms until the server takes one, which is then left in `form`.
    fn negotiate(&mut self, form: &mut Form, is_proven: bool) -> Result<Answer, Finish> {
        let (mut first_dialect, first_way, mut is_limited) = (form.dialect, form.way, true);
        loop {
            let mut body = self.body(form);
            let limit = if is_limited { form.dialect.limit(&self.request, self.usage.total()) } else { None };
            if let Some(limit) = limit {
                form.dialect.set_limit(&mut body, limit);
            }
            let answer = self.send(&body)?;
            if (200..300).contains(&answer.status) {
                return Ok(answer);
            }
            if ![400, 413, 422, 500, 501].contains(&answer.status) {
                return Err(Finish::failed(answer.complaint));
            }
            let refusal = &answer.refusal;
            let lacks_context = LACKS_CONTEXT.is_match(refusal);
            if answer.status == 413 || (lacks_context && limit.is_none()) {
                return Err(Finish::TooLong(answer.complaint));
            } else if lacks_context {
                // vLLM wants room for all of the limit.
                is_limited = false;
            } else if let Some(plainer) = form.dialect.avoiding(refusal, &self.request) {
                form.dialect = plainer;
            } else if limit.is_some() && form.dialect.names_limit(refusal) {
                is_limited = false;
            } else if form.way != Way::Prompt {
                form.way =
                    if form.way == Way::Schema && form.schema["type"] == "object" { Way::Tool } else { Way::Prompt };
                // A refusal may quote the whole request, and so name parameters that were not at fault.
                (form.dialect, is_limited) = (first_dialect, true);
            } else if form.dialect.turns_thinking_off && !is_proven {
                // A refusal need not name its cause, and this is the least usual parameter.
                first_dialect = first_dialect.with_thinking_left_on();
                (form.dialect, form.way, is_limited) = (first_dialect, first_way, true);
            } else {
                return Err(Finish::failed(answer.complaint));
            }
        }
    }

    fn body(&self, Form { dialect, way, schema }: &Form) -> Value {
        dialect.body(&self.upstream.model, &self.request, *way, schema)
    }

    fn check_prompt_is_whole(&mut self, form: &Form, counted: usize) -> Result<(), Finish> {
        let last_cut = *self.upstream.last_cut.lock().unwrap();
        let is_cut = match cut_prompt::judge(&self.request, counted, last_cut) {
            Verdict::Whole => false,
            Verdict::Cut => true,
            Verdict::Suspect => {
                let mut body = self.body(form);
                cut_prompt::pad(&mut body);
                form.dialect.set_limit(&mut body, 1);
                // A refusal counts nothing, and a server that refuses does not cut.
                (1..=counted).contains(&completion::usage(&self.send(&body)?).prompt_tokens)
            }
        };
        if is_cut {
            *self.upstream.last_cut.lock().unwrap() = Some(counted);
            let cause = format!("the server cut the prompt to {counted} tokens; give it a longer context");
            return Err(Finish::TooLong(cause));
        }
        Ok(())
    }

    fn time_left(&self) -> Duration {
        self.request.time_limit.map_or(Duration::MAX, |limit| limit.saturating_sub(self.started.elapsed()))
    }

    /// Tries again while the server is busy, broken or out of reach.
    fn send(&mut self, body: &Value) -> Result<Answer, Finish> {
        let mut retries = 0;
        loop {
            let wait = self.time_left().min(MAX_WAIT);
            let (cause, retry_after) = match self.upstream.client.send("chat/completions", Some(body), wait) {
                Ok(answer) if is_transient(&answer) => (answer.complaint, answer.retry_after),
                Ok(answer) => {
                    self.usage += completion::usage(&answer);
                    return Ok(answer);
                }
                Err(cause) => (cause, None),
            };
            let pause = http::pause(retries, retry_after);
            if pause >= self.time_left() {
                return Err(Finish::OutOfTime);
            }
            if !http::is_worth_retrying(retries, pause)
                || self.abandoned.recv_timeout(pause) != Err(mpsc::RecvTimeoutError::Timeout)
            {
                return Err(Finish::failed(cause));
            }
            retries += 1;
        }
    }
}

fn is_transient(answer: &Answer) -> bool {
    // llama-server answers 500 to some schemas, and to tools or a reasoning effort that its template lacks.
    let causes = ["schema", "grammar", "tool", "response_format", "reasoning"];
    match answer.status {
        500 => !causes.iter().any(|word| answer.refusal.contains(word)) && !LACKS_CONTEXT.is_match(&answer.refusal),
        status => matches!(status, 408 | 429 | 502..),
    }
}
