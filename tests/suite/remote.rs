//! A server as the model, against a mock that has the faults of real ones.
#![cfg(feature = "model")]

use crate::binary::{FLAG, Folder};
use formwork::{Example, Extractor, Kind, Options, Outcome, Reason, Remote, Schema, Task};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const KEY: &str = "sk-secret-123";
pub const URGENT: &str = r#"{"urgent": true}"#;

/// The status line's end with any headers, and the body.
pub type Answer = (&'static str, Value);

struct Call {
    head: String,
    body: Value,
    at: Instant,
}

pub struct Mock {
    url: String,
    calls: Arc<Mutex<Vec<Call>>>,
}

impl Mock {
    /// `answer` gets a chat request and how many came before it.
    fn new(models: &'static [&str], answer: impl Fn(&Value, usize) -> Answer + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { url: format!("http://{}", listener.local_addr().unwrap()), calls: Arc::default() };
        let (calls, answer) = (Arc::clone(&mock.calls), Arc::new(answer));
        std::thread::spawn(move || {
            for connection in listener.incoming() {
                let (mut connection, calls, answer) =
                    (BufReader::new(connection.unwrap()), calls.clone(), answer.clone());
                std::thread::spawn(move || {
                    let lines = connection.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                    let head = lines.collect::<Vec<_>>().join("\n").to_lowercase();
                    let (status, body) = match head.lines().find_map(|line| line.strip_prefix("content-length: ")) {
                        None => {
                            ("200 OK", json!({"data": models.iter().map(|id| json!({"id": id})).collect::<Value>()}))
                        }
                        Some(length) => {
                            let body: Value =
                                serde_json::from_reader(connection.by_ref().take(length.parse().unwrap())).unwrap();
                            let mut calls = calls.lock().unwrap();
                            let before = calls.len();
                            calls.push(Call { head, body: body.clone(), at: Instant::now() });
                            drop(calls);
                            answer(&body, before)
                        }
                    };
                    let _ = connection
                        .get_mut()
                        .write_all(format!("HTTP/1.1 {status}\r\nconnection: close\r\n\r\n{body}").as_bytes());
                });
            }
        });
        mock
    }

    pub fn with(answer: impl Fn(&Value, usize) -> Answer + Send + Sync + 'static) -> Self {
        Self::new(&["only"], answer)
    }

    pub fn extractor(&self, schema: Schema, examples: &[Example], options: Options) -> Extractor {
        Extractor::new(Remote::connect(&self.url, Some(KEY)).unwrap(), Task::new(schema, examples, options).unwrap())
    }

    pub fn extract(&self, options: Options) -> Outcome {
        self.extractor(Schema::from_field_list(FLAG).unwrap(), &[], options).extract("Fire!")
    }

    pub fn bodies(&self) -> Vec<Value> {
        self.calls.lock().unwrap().iter().map(|call| call.body.clone()).collect()
    }
}

pub fn ended(message: Value, finish: &str) -> Answer {
    let usage = json!({"prompt_tokens": 30, "completion_tokens": 5});
    ("200 OK", json!({"choices": [{"message": message, "finish_reason": finish}], "usage": usage}))
}

pub fn said(content: &str) -> Answer {
    ended(json!({"content": content}), "stop")
}

pub fn refused(status: &'static str, message: &str) -> Answer {
    (status, json!({"error": {"message": message}}))
}

pub fn text(body: &Value) -> &str {
    body["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap()
}

#[test]
fn the_strongest_way_is_found_once() {
    let way = |body: &Value| ["response_format", "tools"].iter().position(|name| body.get(name).is_some()).unwrap_or(2);
    for (offered, asked) in [(0, &[0, 0][..]), (1, &[0, 1, 1]), (2, &[0, 1, 2, 2])] {
        let mock = Mock::with(move |body, _| match way(body) {
            0 if offered > 0 => refused("400 Bad Request", "unknown parameter"),
            1 if offered > 1 => refused("500 Internal Server Error", "tools param requires --jinja flag"),
            1 => ended(json!({"tool_calls": [{"function": {"name": "record", "arguments": URGENT}}]}), "tool_calls"),
            _ => said(&format!("Sure:\n```json\n{URGENT}\n```")),
        });
        let mut extractor = mock.extractor(Schema::from_field_list(FLAG).unwrap(), &[], Options::default());
        for _ in 0..2 {
            let found = extractor.extract("Fire!").unwrap();
            assert_eq!((found.value, found.attempts, found.usage.total()), (json!({"urgent": true}), 1, 35));
        }
        assert_eq!(mock.bodies().iter().map(way).collect::<Vec<_>>(), asked);
    }
}

#[test]
fn a_servers_mask_can_bend_nothing_and_admits_the_examples() {
    let schema = json!({"type": "object", "required": ["age"], "properties": {
        "age": {"type": "integer", "maximum": 100},
        "code": {"type": "string", "pattern": "^[A-Z]{2}$"},
        "note": {"type": ["string", "null"]},
        "parts": {"type": "array", "items": {"$ref": "#"}},
    }});
    let gold = json!({"age": 3, "parts": [{"age": 1, "note": "is: undefined"}]});
    let example = Example { text: "3, with 1 that is: undefined".into(), gold };
    let mock = Mock::with(|_, _| said(r#"{"age": 45, "code": null, "note": null, "parts": null}"#));
    let found = mock.extractor(Schema::new(schema).unwrap(), &[example], Options::default()).extract("45").unwrap();
    assert_eq!(found.value, json!({"age": 45, "note": null}));

    let body = &mock.bodies()[0];
    let mask = jsonschema::validator_for(&body["response_format"]["json_schema"]["schema"]).unwrap();
    let shown: Value = serde_json::from_str(body["messages"][2]["content"].as_str().unwrap()).unwrap();
    assert!(mask.is_valid(&shown) && shown["parts"][0]["note"] == "is: undefined");
    assert!(mask.is_valid(&json!({"age": 245, "code": "ABC", "note": null, "parts": null})));
    assert!(!mask.is_valid(&json!({"age": "45", "code": null, "note": null, "parts": null})));
    assert!(!mask.is_valid(&json!({"age": 45})));
}

#[test]
fn a_busy_server_is_waited_for_and_costs_no_attempt() {
    let mock = Mock::with(|_, before| match before {
        0 => refused("503 Service Unavailable", "loading"),
        1 => refused("429 Too Many Requests\r\nRetry-After: 2", "slow down"),
        2 => refused("500 Internal Server Error\r\nRetry-After: Sun, 06 Nov 1994 08:49:37 GMT", "oops"),
        _ => said(URGENT),
    });
    assert_eq!(mock.extract(Options::default()).unwrap().attempts, 1);
    let calls = mock.calls.lock().unwrap();
    assert!(
        calls[1].at - calls[0].at >= Duration::from_millis(500) && calls[2].at - calls[1].at >= Duration::from_secs(2)
    );
    assert!(calls[3].head.starts_with("post /v1/chat/completions") && calls[3].head.contains(&format!("bearer {KEY}")));
}

#[test]
fn each_fault_is_a_typed_failure_that_holds_no_key() {
    let cases = [
        (refused("502 Bad Gateway\r\nRetry-After: 0", "down"), Reason::ModelError, None, 6),
        (refused("429 Too Many Requests\r\nRetry-After: 100", "later"), Reason::DeadlineExceeded, None, 1),
        (refused("401 Unauthorized", &format!("{KEY} is wrong")), Reason::ModelError, None, 1),
        (refused("307 Temporary Redirect\r\nLocation: /elsewhere", ""), Reason::ModelError, None, 1),
        (("200 OK", json!("a web page")), Reason::ModelError, None, 1),
        (ended(json!({"refusal": KEY}), "stop"), Reason::ModelError, None, 1),
        (ended(json!({"content": URGENT}), "content_filter"), Reason::ModelError, None, 1),
        (ended(json!({"content": URGENT}), "length"), Reason::ValidationFailed, Some(Kind::Truncated), 3),
    ];
    for (answer, reason, kind, calls) in cases {
        let mock = Mock::with(move |_, _| answer.clone());
        let failure =
            mock.extract(Options { deadline: Some(Duration::from_secs(60)), ..Options::default() }).unwrap_err();
        assert_eq!((failure.reason, failure.kind, mock.bodies().len()), (reason, kind, calls), "{failure}");
        assert!(!format!("{failure:?}").contains(KEY));
    }
}

fn hang() -> Answer {
    loop {
        std::thread::park();
    }
}

#[test]
fn a_silent_server_meets_the_deadline() {
    let options = Options { deadline: Some(Duration::from_millis(100)), ..Options::default() };
    assert_eq!(Mock::with(|_, _| hang()).extract(options).unwrap_err().reason, Reason::DeadlineExceeded);
}

#[test]
fn a_document_past_the_servers_context_is_read_in_pieces() {
    let mock = Mock::with(|body, _| match text(body) {
        text if text.len() > 900 => refused("400 Bad Request", "request exceeds the available context size"),
        text => said(&json!({"name": text.contains("Ada").then_some("Ada")}).to_string()),
    });
    let document = "Nothing happened today.\n".repeat(80) + "Ada came.";
    let found = mock.extractor(Schema::from_field_list("name").unwrap(), &[], Options::default()).extract(&document);
    assert_eq!(found.unwrap().sources["/name"], (1920, 1923));
}

#[test]
fn a_url_names_its_model_and_no_secret() {
    let mock = Mock::new(&["small", "large:8b"], |_, _| said(URGENT));
    let folder = Folder::with(&[]);
    let run = |url: &str| folder.run(&["extract", "--schema", FLAG, "--text", "Fire!", "--model", url]);
    assert!(run(&mock.url).errors.contains("several models (small, large:8b)"));
    assert_eq!(run(&format!("{}/v1/#large:8b", mock.url)).status, 0);
    assert_eq!(mock.bodies()[0]["model"], "large:8b");
    for url in [mock.url.replace("://", &format!("://me:{KEY}@")), format!("{}/v1?key={KEY}", mock.url)] {
        for refusal in [run(&url), folder.run(&["models", "pull", &url])] {
            assert!(refusal.status == 2 && !refusal.errors.contains(KEY), "{}", refusal.errors);
        }
    }
}

#[test]
fn the_last_attempt_goes_to_another_server_with_its_own_key_and_no_proxy() {
    let [weak, strong, proxy] = ["{}", URGENT, "{}"].map(|reply| Mock::with(move |_, _| said(reply)));
    let folder = Folder::with(&[]);
    let mut command =
        folder.command(&["extract", "-s", FLAG, "--text", "Fire!", "-m", &weak.url, "--escalate-to", &strong.url]);
    command.env("FORMWORK_MODEL_KEY", KEY).env("ALL_PROXY", &proxy.url).env_remove("NO_PROXY").env_remove("no_proxy");
    let output = command.args(["-o", "out.jsonl"]).output().unwrap();
    assert!(folder.read("out.jsonl").contains(r#""value": {"urgent": true}, "attempts": 3"#));
    let keys = |mock: &Mock| mock.calls.lock().unwrap().iter().map(|call| call.head.contains(KEY)).collect::<Vec<_>>();
    assert_eq!([keys(&weak), keys(&strong)], [vec![true, true], vec![false]]);
    assert!(!(folder.read("out.jsonl.state") + &String::from_utf8_lossy(&output.stderr)).contains(KEY));
}

#[test]
fn a_result_behind_a_slow_document_survives_a_kill() {
    let hung = std::sync::atomic::AtomicBool::new(false);
    let mock = Mock::with(move |body, _| {
        match text(body) == "slow" && !hung.swap(true, std::sync::atomic::Ordering::SeqCst) {
            true => hang(),
            false => said(URGENT),
        }
    });
    let folder = Folder::with(&[("in.csv", b"text\nslow\nquick\n")]);
    let arguments = ["extract", "-s", FLAG, "-m", &mock.url, "in.csv", "-o", "out.jsonl"];
    let (mut first, start) = (folder.command(&arguments).spawn().unwrap(), Instant::now());
    let is_stored =
        || std::fs::read_to_string(folder.path("out.jsonl.state")).is_ok_and(|state| state.contains("urgent"));
    while !(is_stored() && mock.bodies().len() == 2) && start.elapsed().as_secs() < 30 {
        std::thread::sleep(Duration::from_millis(10));
    }
    first.kill().unwrap();
    first.wait().unwrap();
    assert_eq!((folder.run(&arguments).status, folder.read("out.jsonl").lines().count()), (0, 2));
    assert_eq!(mock.bodies().iter().filter(|body| text(body) == "quick").count(), 1);
}

#[test]
fn a_dry_run_shows_every_piece_and_sends_nothing() {
    let mock = Mock::with(|_, _| said(URGENT));
    let folder = Folder::with(&[("long.txt", ("Nothing happened today.\n".repeat(40) + "Ada came.").as_bytes())]);
    for model in ["tiny", &mock.url] {
        let out =
            folder.run(&["extract", "-s", FLAG, "-m", model, "long.txt", "--dry-run", "--piece-bytes", "300"]).out;
        assert!(out.contains(r#"--- "long.txt", piece 2 of "#) && out.contains("one part of a longer"), "{out}");
        assert_eq!(out.matches("Ada came.").count(), 1);
    }
    assert!(mock.bodies().is_empty());
}

/// The tiny model writes noise, so only the server's own grammar can make a reply valid.
#[test]
#[ignore = "needs llama-server on the path"]
fn llama_server_follows_the_schema_and_reports_its_limits() {
    let model = formwork::internals::tiny_gguf(candle_core::quantized::GgmlDType::F32, &[]).unwrap();
    let folder = Folder::with(&[("tiny.gguf", &model)]);
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let flags = format!("-m tiny.gguf --host 127.0.0.1 --port {} -t 1 -c 1024 -np 1 --api-key {KEY}", address.port());
    let mut command = std::process::Command::new("llama-server");
    let mut server = command.args(flags.split(' ')).arg("--log-disable").current_dir(folder.path("")).spawn().unwrap();
    let extract = |fields: &str, text: &str, options: Options| {
        let patient = (0..300).find_map(|_| {
            std::thread::sleep(Duration::from_millis(100));
            Remote::connect(&format!("http://{address}"), Some(KEY)).ok()
        });
        let task = Task::new(Schema::from_field_list(fields).unwrap(), &[], options).unwrap();
        patient.map(|remote| Extractor::new(remote, task).extract(text))
    };
    let long = "Nothing happened today.\n".repeat(100);
    let outcomes = [
        extract("urgent bool, size S|M|L", "Fire!", Options::default()),
        extract(FLAG, &long, Options::default()),
        extract(FLAG, &long, Options { grounded: false, ..Options::default() }),
        extract(FLAG, "Fire!", Options { max_reply_tokens: Some(2), ..Options::default() }),
    ];
    server.kill().unwrap();
    server.wait().unwrap();
    let [short, split, unsplit, cut] = outcomes.map(|outcome| outcome.expect("the server came up"));
    assert_eq!(short.unwrap().attempts, 1);
    assert!(split.map_or_else(|failure| failure.usage, |found| found.usage).prompt_tokens > 1024);
    assert_eq!(unsplit.unwrap_err().reason, Reason::BadInput);
    assert_eq!(cut.unwrap_err().kind, Some(Kind::Truncated));
}

#[test]
fn a_key_that_the_server_escapes_is_still_hidden() {
    // The first body is in the status, since JSON values are written without such escapes.
    let raw = "401 No\r\ncontent-length: 32\r\n\r\n{\"detail\": \"FAKE\\u002fkey123 !\"}";
    for answer in [(raw, Value::Null), refused("401 No", r#"upstream: {"key": "FAKE\/key123"}"#)] {
        let mock = Mock::with(move |_, _| answer.clone());
        let task = Task::new(Schema::from_field_list(FLAG).unwrap(), &[], Options::default()).unwrap();
        let outcome = Extractor::new(Remote::connect(&mock.url, Some("FAKE/key123")).unwrap(), task).extract("Fire!");
        let failure = format!("{:?}", outcome.unwrap_err());
        assert!(failure.contains("[key]") && !failure.contains("key123"), "{failure}");
    }
}
