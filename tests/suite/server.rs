//! The server over loopback, with scripted generators. tests/clients.py has the real clients and a real model.
#![cfg(feature = "model")]

use formwork::generate::{Finish, Generator, Reply, Request};
use formwork::testing::ScriptedGenerator;
use formwork::{Extractor, Server, ServerOptions};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const CHAT: &str = "POST /v1/chat/completions";
const LOCAL: &str = "Host: localhost\r\n";

struct Client(String);

fn bind(api_key: Option<&str>, max_body_bytes: usize) -> (Server, Client) {
    let options =
        ServerOptions { model: "scripted".into(), api_key: api_key.map(String::from), max_queue: 1, max_body_bytes };
    let server = Server::bind("127.0.0.1", 0, options).unwrap();
    let client = Client(server.address().to_string());
    (server, client)
}

fn serve(generator: impl Generator + 'static, api_key: Option<&str>) -> Client {
    let (server, client) = bind(api_key, 5000);
    std::thread::spawn(|| server.run(Extractor::typed(generator)));
    client
}

impl Client {
    /// HTTP/1.0, so that no answer comes in chunks.
    fn open(&self, line: &str, headers: &str, body: &str) -> TcpStream {
        let mut connection = TcpStream::connect(&self.0).unwrap();
        let request = format!("{line} HTTP/1.0\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len());
        connection.write_all(request.as_bytes()).unwrap();
        connection
    }

    fn send(&self, line: &str, headers: &str, body: &str) -> (u16, String) {
        answer(self.open(line, headers, body))
    }

    fn chat(&self, parameters: Value) -> (u16, Value) {
        let (status, body) = self.send(CHAT, LOCAL, &request(parameters));
        (status, serde_json::from_str(&body).unwrap())
    }

    fn stream(&self, mut parameters: Value) -> Vec<Value> {
        parameters["stream"] = true.into();
        let (_, body) = self.send(CHAT, LOCAL, &request(parameters));
        let events = body.strip_suffix("data: [DONE]\n\n").unwrap().split_terminator("\n\n");
        events.map(|event| serde_json::from_str(event.strip_prefix("data: ").unwrap()).unwrap()).collect()
    }

    fn await_metric(&self, line: &str) {
        wait_until(|| self.send("GET /metrics", LOCAL, "").1.lines().any(|found| found == line));
    }
}

fn answer(mut connection: TcpStream) -> (u16, String) {
    let mut text = String::new();
    connection.read_to_string(&mut text).unwrap();
    (text[9..12].parse().unwrap(), text.split_once("\r\n\r\n").unwrap().1.to_owned())
}

fn wait_until(holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed().as_secs() < 30, "it never came to that");
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn request(mut parameters: Value) -> String {
    parameters.as_object_mut().unwrap().entry("messages").or_insert(json!([{"role": "user", "content": "Ada is 36."}]));
    parameters.to_string()
}

fn person() -> Value {
    let properties = json!({"age": {"type": "integer"}, "mail": {"type": "string", "format": "email"}});
    json!({"type": "object", "properties": properties, "required": ["age"]})
}

fn formatted(schema: Value) -> Value {
    json!({"type": "json_schema", "json_schema": {"name": "person", "schema": schema}})
}

fn streamed_text(chunks: &[Value]) -> String {
    chunks.iter().filter_map(|chunk| chunk["choices"][0]["delta"]["content"].as_str()).collect()
}

#[test]
fn only_a_valid_answer_is_sent_and_a_failure_is_typed() {
    let (bad, good) = (r#"{"age": "old"}"#, r#"{"age": 36}"#);
    let client = serve(ScriptedGenerator::new([good, bad, good, bad, bad, bad]).then(good, Finish::Length), None);
    let (status, whole) = client.chat(json!({"response_format": formatted(person())}));
    assert_eq!((status, &whole["choices"][0]["message"]["content"]), (200, &json!(good)));

    let chunks =
        client.stream(json!({"response_format": formatted(person()), "stream_options": {"include_usage": true}}));
    assert_eq!(streamed_text(&chunks), good);
    assert_eq!(
        (&chunks[1]["choices"][0]["finish_reason"], &chunks[1]["formwork"]["attempts"]),
        (&json!("stop"), &json!(2))
    );
    assert_eq!(chunks[2]["usage"]["completion_tokens"], 4);

    let (status, error) = client.chat(json!({"response_format": formatted(person()), "stream": true}));
    let failure = json!({"reason": "validation_failed", "kind": "schema", "attempts": 3, "detail": "age: expected integer, got string"});
    assert_eq!((status, &error["error"]["failure"]), (422, &failure));
    let (_, cut) = client.chat(json!({"response_format": formatted(person()), "formwork": {"max_attempts": 1}}));
    assert_eq!(cut["error"]["failure"]["kind"], "truncated");
    client.await_metric("formwork_repair_rate 0.75");
    client.await_metric(r#"formwork_requests_total{status="422"} 2"#);
}

#[test]
fn grounding_is_off_unless_it_is_asked_for() {
    let client = serve(ScriptedGenerator::new([r#"{"age": 36, "mail": "ada@example.org"}"#; 2]), None);
    let (_, free) = client.chat(json!({"response_format": formatted(person())}));
    assert!(free["choices"][0]["message"]["content"].as_str().unwrap().contains("ada@example.org"));
    let (_, grounded) = client.chat(json!({"response_format": formatted(person()), "formwork": {"grounded": true}}));
    assert_eq!(grounded["choices"][0]["message"]["content"], r#"{"age": 36}"#);
    assert_eq!(grounded["formwork"]["sources"], json!({"/age": [7, 9]}));
}

#[test]
fn tool_choice_says_what_the_model_may_do() {
    let tools = json!([
        {"type": "function", "function": {"name": "save", "description": "Saves a person.", "parameters": person()}},
        {"type": "function", "function": {"name": "ping"}},
    ]);
    let (save, ping) = (r#"{"name": "save", "arguments": {"age": 36}}"#, r#"{"name": "ping", "arguments": {}}"#);
    let words = r#"{"name": "chat reply", "arguments": {"answer": "Noted."}}"#;
    let script = ScriptedGenerator::new([words, words, ping, ping, save, "Hello.", words]);
    let client = serve(script.clone(), None);
    let choose = |choice: Value| client.chat(json!({"tools": tools, "tool_choice": choice})).1["choices"][0].take();
    assert_eq!(choose("auto".into())["message"], json!({"role": "assistant", "content": "Noted."}));
    assert_eq!(choose("required".into())["message"]["tool_calls"][0]["function"]["name"], "ping");
    let call = choose(json!({"type": "function", "function": {"name": "save"}}));
    assert_eq!(call["message"]["tool_calls"][0]["function"], json!({"name": "save", "arguments": r#"{"age": 36}"#}));
    assert_eq!(call["finish_reason"], "tool_calls");
    assert!(script.calls()[0].messages[0].content.contains("Saves a person."));

    let asked = json!({"role": "user", "content": [{"type": "text", "text": "Ada is 36."}]});
    let messages = json!([asked, call["message"], {"role": "tool", "content": "done"}]);
    let (_, last) = client.chat(json!({"tools": tools, "tool_choice": "none", "messages": messages}));
    assert_eq!(last["choices"][0]["message"]["content"], "Hello.");
    let shown: Vec<_> = script.calls()[5].messages.iter().map(|message| message.content.clone()).collect();
    assert_eq!(shown, ["Ada is 36.", save, "The tool returned:\ndone"]);
    client.chat(json!({"tools": tools, "messages": messages}));
    assert!(script.calls()[6].messages[3].content.contains(r#"Use "chat reply""#));
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    let folder = crate::binary::Folder::with(&[("schema.json", b"{}")]);
    let file = json!({"$ref": format!("file://{}", folder.path("schema.json").display())});
    let client = serve(ScriptedGenerator::new(["Hello."]), None);
    let cases = [
        (json!({"n": 2}), "n"),
        (json!({"logprobs": true}), "logprobs"),
        (json!({"top_p": 0.5}), "top_p"),
        (json!({"audio": {}}), "audio"),
        (json!({"temperature": "hot"}), "temperature"),
        (json!({"max_tokens": 0}), "max_tokens"),
        (json!({"messages": []}), "messages"),
        (json!({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}), "messages[0].content"),
        (json!({"tool_choice": "required"}), "tool_choice"),
        (json!({"formwork": {"grunded": true}}), "formwork"),
        (json!({"response_format": formatted(person()), "stop": "}"}), "stop"),
        (json!({"response_format": formatted(json!({"type": "thing"}))}), "response_format"),
        (json!({"response_format": formatted(file.clone())}), "response_format"),
        (json!({"tools": [{"type": "function", "function": {"name": "read", "parameters": file}}]}), "tools"),
    ];
    for (parameters, name) in cases {
        let (status, error) = client.chat(parameters);
        assert_eq!((status, error["error"]["param"].as_str()), (400, Some(name)), "{error}");
    }
    assert_eq!(client.send(CHAT, LOCAL, "{").0, 400);
    assert_eq!(client.chat(json!({"n": 1, "top_p": 1.0, "logit_bias": null, "user": "ada", "model": "any"})).0, 200);
}

#[test]
fn strangers_and_large_bodies_are_refused() {
    let client = serve(ScriptedGenerator::default(), Some("key"));
    let cases = [
        ("GET /v1/models", "Host: [::1]:80\r\nOrigin: http://localhost:3000\r\nAuthorization: Bearer key\r\n", 200),
        ("GET /health", LOCAL, 200),
        ("GET /metrics", LOCAL, 401),
        ("GET /v1/models", "Host: localhost\r\nAuthorization: Bearer keys\r\n", 401),
        ("GET /health", "Host: localhost.example\r\n", 403),
        ("GET /health", "Host: localhost\r\nOrigin: https://shop.example\r\n", 403),
        ("GET /health", "Host: localhost\r\nOrigin: null\r\n", 403),
    ];
    for (line, headers, status) in cases {
        assert_eq!(client.send(line, headers, "").0, status, "{line} {headers}");
    }
    assert_eq!(client.send(CHAT, "Authorization: Bearer key\r\n", &" ".repeat(8 << 20)).0, 413);
    let run = crate::binary::Folder::with(&[]).run(&["serve", "--model", "tiny", "--host", "0.0.0.0"]);
    assert!(run.status == 2 && run.errors.contains("FORMWORK_API_KEY"));
}

/// Has two places, and writes a reply byte by byte once it is given one.
#[derive(Clone, Default)]
struct Held {
    open: Arc<Mutex<Vec<Request>>>,
    reply: Arc<Mutex<Option<&'static str>>>,
}

impl Generator for Held {
    fn submit(&mut self, request: Request) {
        self.open.lock().unwrap().push(request);
    }

    fn poll(&mut self) -> Vec<Reply> {
        std::thread::sleep(Duration::from_millis(1));
        let Some(text) = *self.reply.lock().unwrap() else { return Vec::new() };
        let write = |mut request: Request| {
            let mut watch = request.watch.take().unwrap();
            let halted = text.as_bytes().chunks(1).position(|byte| watch(byte).is_some());
            Reply::new(request.conversation, &text[..halted.map_or(text.len(), |at| at + 1)], Finish::Stop)
        };
        self.open.lock().unwrap().drain(..).map(write).collect()
    }

    fn release(&mut self, conversation: u64) {
        self.open.lock().unwrap().retain(|request| request.conversation != conversation);
    }

    fn capacity(&self) -> usize {
        2
    }
}

#[test]
fn requests_share_the_batch_and_one_that_leaves_frees_its_place() {
    let held = Held::default();
    let client = serve(held.clone(), None);
    let running = || held.open.lock().unwrap().iter().map(|request| request.conversation).collect::<Vec<_>>();
    let mut connections = Vec::new();
    for (open, parameters) in (1..).zip([json!({"response_format": formatted(person())}), json!({}), json!({})]) {
        connections.push(client.open(CHAT, LOCAL, &request(parameters)));
        client.await_metric(&format!("formwork_open_requests {open}"));
        wait_until(|| running().len() == open.min(2));
    }
    assert_eq!(client.chat(json!({})).0, 429);
    let last = connections.pop().unwrap();
    drop(connections);
    wait_until(|| running() == [2]);
    client.await_metric("formwork_abandoned_total 2");
    *held.reply.lock().unwrap() = Some("Hello.");
    assert_eq!(answer(last).0, 200);
    client.await_metric("formwork_open_requests 0");
}

#[test]
fn prose_streams_whole_characters_and_no_part_of_a_stop() {
    let held = Held { reply: Arc::new(Mutex::new(Some("Zoë 🥐 ENa END never"))), ..Held::default() };
    let client = serve(held, None);
    for (stop, text) in [(json!("END"), "Zoë 🥐 ENa "), (json!(["never more"]), "Zoë 🥐 ENa END never")] {
        let chunks = client.stream(json!({"stop": stop}));
        assert!(chunks.len() > 8);
        assert_eq!(streamed_text(&chunks), text);
        assert_eq!(client.chat(json!({"stop": stop})).1["choices"][0]["message"]["content"], text);
    }
}

#[test]
fn a_clients_messages_stay_off_the_disk() {
    let model = formwork::internals::tiny_gguf(candle_core::quantized::GgmlDType::Q8_0, &[]).unwrap();
    let folder = crate::binary::Folder::with(&[("model.gguf", &model)]);
    let files = || {
        walkdir::WalkDir::new(folder.path(".cache"))
            .into_iter()
            .flatten()
            .filter(|entry| entry.path().is_file())
            .count()
    };
    let mut server = folder
        .command(&["serve", "-m", "model.gguf", "--port", "0"])
        .stderr(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let announcement = BufReader::new(server.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    let (client, before) = (Client(announcement.split('/').nth(2).unwrap().to_owned()), files());
    let messages =
        json!([{"role": "system", "content": "The safe's code is 1234."}, {"role": "user", "content": "Hi"}]);
    let prose = client.chat(json!({"messages": messages, "max_tokens": 2})).1;
    let flag = client.chat(json!({"messages": messages, "response_format": formatted(json!({"type": "boolean"}))})).0;
    let messages = json!([{"role": "system", "content": "word ".repeat(1 << 20)}, messages[1]]);
    let overlong = client.chat(json!({"messages": messages})).1;
    server.kill().unwrap();
    server.wait().unwrap();
    assert_eq!((&prose["choices"][0]["finish_reason"], flag, files()), (&json!("length"), 200, before));
    assert_eq!(overlong["error"]["code"], "context_length_exceeded");
    folder.run(&["extract", "-m", "model.gguf", "-s", crate::binary::FLAG, "--text", "Fire!"]);
    assert!(files() > before, "the command does keep its prefix");
}

#[test]
fn a_value_that_the_last_message_does_not_state_is_named() {
    let properties = json!({"number": {"type": "string"}, "total": {"type": "number"}, "tone": {"type": "string", "x-source": "inferred"}});
    let format = formatted(json!({"type": "object", "properties": properties}));
    let client = serve(ScriptedGenerator::new([r#"{"number": "INV-7", "total": 12.5, "tone": "warm"}"#; 2]), None);
    let report = |text: &str| {
        client.chat(json!({"response_format": format, "messages": [{"role": "user", "content": text}]})).1["formwork"]
            .take()
    };
    let invented = [r#"number: "INV-7" has no evidence in the text"#, "total: 12.5 has no evidence in the text"];
    assert_eq!(report("See you at lunch")["warnings"], json!(invented));
    let stated = report("INV-7 is for 12.50");
    assert_eq!(
        (&stated["warnings"], &stated["sources"]),
        (&json!([]), &json!({"/number": [0, 5], "/total": [13, 18]}))
    );
}

#[test]
fn unfinished_bodies_share_one_limit_and_never_shut_out_a_small_request() {
    const LARGEST: usize = 1 << 20;
    let (server, client) = bind(None, LARGEST);
    std::thread::spawn(|| server.run(Extractor::typed(ScriptedGenerator::new(["Hello."]))));
    let unfinished = |_| {
        let mut connection = TcpStream::connect(&client.0).unwrap();
        write!(connection, "{CHAT} HTTP/1.0\r\nContent-Length: {LARGEST}\r\n\r\n{}", " ".repeat(LARGEST - 1)).unwrap();
        connection
    };
    // Blanks are no request, so a body that gets through is a 400.
    let large = || client.send(CHAT, LOCAL, &" ".repeat(LARGEST)).0;
    assert_eq!(large(), 400);
    let mut held: Vec<_> = (0..16).map(unfinished).collect();
    // One more fills the limit, unless it is itself refused because it arrives beside the large request.
    while large() != 429 {
        assert!(held.len() < 60, "there is no limit");
        held.push(unfinished(0));
    }
    assert_eq!(client.chat(json!({})).0, 200);
    drop(held);
    wait_until(|| large() == 400);
}

#[test]
fn a_stop_lets_open_requests_finish_and_a_second_does_not() {
    for waits in [true, false] {
        let (held, (server, client)) = (Held::default(), bind(None, 5000));
        let (stop, extractor) = (server.stopper(), Extractor::typed(held.clone()));
        let running = std::thread::spawn(|| server.run(extractor));
        let _idle = TcpStream::connect(&client.0).unwrap();
        // Two run, and one is queued.
        let connections = [(); 3].map(|()| client.open(CHAT, LOCAL, &request(json!({}))));
        client.await_metric("formwork_open_requests 3");
        stop();
        wait_until(|| TcpStream::connect(&client.0).is_err());
        assert!(!running.is_finished());
        if waits {
            *held.reply.lock().unwrap() = Some("Hello.");
            assert_eq!(connections.map(|connection| answer(connection).0), [200; 3]);
        } else {
            stop();
        }
        wait_until(|| running.is_finished());
        running.join().unwrap();
    }
}

#[cfg(unix)]
#[test]
fn the_command_ends_cleanly_at_ctrl_c_and_sigterm() {
    for signal in ["-INT", "-TERM"] {
        let folder = crate::binary::Folder::with(&[]);
        let mut server = folder
            .command(&["serve", "-m", "tiny", "--port", "0"])
            .stderr(std::process::Stdio::piped())
            .spawn()
            .unwrap();
        BufReader::new(server.stderr.take().unwrap()).lines().next().unwrap().unwrap();
        std::process::Command::new("kill").args([signal, &server.id().to_string()]).status().unwrap();
        assert_eq!(server.wait().unwrap().code(), Some(0), "{signal}");
    }
}

/// Says back the last message, and panics in the method that the message names.
#[derive(Default)]
struct Brittle(Option<Reply>, String);

impl Generator for Brittle {
    fn submit(&mut self, request: Request) {
        self.1.clone_from(&request.turns[0].content);
        assert_ne!(self.1, "submit");
        self.0 = Some(Reply::new(request.conversation, &self.1, Finish::Stop));
    }

    fn poll(&mut self) -> Vec<Reply> {
        assert_ne!(self.1, "poll");
        self.0.take().into_iter().collect()
    }

    fn release(&mut self, _: u64) {
        assert_ne!(self.1, "release");
    }
}

#[test]
fn a_panic_costs_one_request_and_a_dead_batch_is_not_healthy() {
    let client = serve(Brittle::default(), None);
    let say = |text: &str, format: &Value| {
        client.chat(json!({"messages": [{"role": "user", "content": text}], "response_format": format})).0
    };
    let health = || client.send("GET /health", LOCAL, "").0;
    for format in [Value::Null, formatted(json!({"type": "integer"}))] {
        assert_eq!(["submit", "1", "poll", "2"].map(|text| say(text, &format)), [500, 200, 500, 200]);
    }
    assert_eq!((health(), say("release", &Value::Null)), (200, 500));
    wait_until(|| health() == 503);
}
