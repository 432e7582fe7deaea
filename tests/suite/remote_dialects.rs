//! Mocks that refuse, think and cut as the real services do.
#![cfg(feature = "model")]

use crate::binary::FLAG;
use crate::remote::{Answer, Mock, URGENT, ended, refused, said, text};
use formwork::{Kind, Options, Reason, Schema};
use serde_json::{Value, json};

const BAD: &str = "400 Bad Request";

fn counted(mut answer: Answer, usage: Value) -> Answer {
    answer.1["usage"] = usage;
    answer
}

/// Extracts two documents, each at its first attempt, and returns the requests.
fn two_documents(mock: &Mock) -> Vec<Value> {
    let mut extractor = mock.extractor(Schema::from_field_list(FLAG).unwrap(), &[], Options::default());
    for _ in 0..2 {
        let found = extractor.extract("Fire!").unwrap();
        assert_eq!((found.value, found.attempts), (json!({"urgent": true}), 1));
    }
    mock.bodies()
}

fn parameters(body: &Value) -> Vec<&str> {
    let mut names: Vec<_> = body.as_object().unwrap().keys().map(String::as_str).collect();
    names.retain(|name| !["model", "messages"].contains(name));
    names.sort_unstable();
    names
}

#[test]
fn a_reasoning_model_of_openai_is_asked_without_what_it_refuses() {
    let mock = Mock::with(|body, _| {
        if body.get("max_tokens").is_some() {
            refused(BAD, "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
        } else if body.get("temperature").is_some() {
            refused(BAD, "Unsupported value: 'temperature' does not support 0 with this model.")
        } else if body["reasoning_effort"] == "none" {
            refused(BAD, "Unsupported value: 'reasoning_effort' does not support 'none' with this model.")
        } else if body["max_completion_tokens"].as_u64().unwrap() < 9000 {
            ended(json!({"content": ""}), "length")
        } else {
            let details = json!({"reasoning_tokens": 8990});
            counted(said(URGENT), json!({"completion_tokens": 9000, "completion_tokens_details": details}))
        }
    });
    let bodies = two_documents(&mock);
    assert_eq!(bodies.len(), 3 + 2, "each refusal is met once");
    assert_eq!(parameters(&bodies[4]), ["max_completion_tokens", "response_format"]);
}

#[test]
fn a_model_is_kept_from_thinking_or_else_given_room_for_it() {
    let thoughts = [
        json!({"content": "", "reasoning": "Hm"}),
        json!({"content": "{", "reasoning_content": "Hm"}),
        json!({"content": "<think>Hm"}),
        json!({"content": [{"type": "thinking", "thinking": []}, {"type": "text", "text": "{"}]}),
        json!({"content": null}),
    ];
    for (thought, obeys) in thoughts.iter().flat_map(|thought| [(thought, true), (thought, false)]) {
        let thought = thought.clone();
        let mock = Mock::with(move |body, _| {
            let is_done = (obeys && body["reasoning_effort"] == "none") || body["max_tokens"].as_u64().unwrap() > 9000;
            if is_done { said(URGENT) } else { ended(thought.clone(), "length") }
        });
        assert_eq!(two_documents(&mock).len(), if obeys { 2 } else { 3 });
    }
}

#[test]
fn endless_thinking_is_a_failure_and_keeps_to_the_token_budget() {
    let endless = || Mock::with(|_, _| ended(json!({"content": "", "reasoning": "Hm"}), "length"));
    assert_eq!(endless().extract(Options::default()).unwrap_err().kind, Some(Kind::Truncated));
    let mock = endless();
    mock.extract(Options { token_budget: Some(5000), ..Options::default() }).unwrap_err();
    assert!(mock.bodies().iter().all(|body| body["max_tokens"].as_u64().unwrap() <= 5000));
}

#[test]
fn a_whole_reply_is_taken_whatever_the_thinking_cost_and_however_it_is_parted() {
    let thinking = json!({"type": "thinking", "thinking": [{"type": "text", "text": r#"{"urgent": false}"#}]});
    let parts = json!([thinking, {"type": "text", "text": r#"{"urgent":"#}, {"type": "text", "text": " true}"}]);
    for answer in
        [ended(json!({"content": parts}), "stop"), counted(said(URGENT), json!({"completion_tokens": 90_000}))]
    {
        assert_eq!(two_documents(&Mock::with(move |_, _| answer.clone())).len(), 2);
    }
}

#[test]
fn mistrals_refusal_of_a_seed_costs_neither_the_schema_nor_the_temperature() {
    let mock = Mock::with(|body, _| match ["reasoning_effort", "seed"].iter().find(|name| body.get(name).is_some()) {
        Some(name) => {
            let detail = json!([{"type": "extra_forbidden", "loc": ["body", name]}]);
            ("422 Unprocessable Entity", json!({"object": "error", "message": {"detail": detail}}))
        }
        None => said(URGENT),
    });
    mock.extract(Options { temperature: 0.5, ..Options::default() }).unwrap();
    let bodies = mock.bodies();
    assert!(bodies.iter().any(|body| body.get("seed").is_some()));
    assert_eq!(parameters(bodies.last().unwrap()), ["max_tokens", "response_format", "temperature"]);
}

#[test]
fn a_refusal_that_names_nothing_or_everything_costs_only_the_parameter_at_fault() {
    let terse =
        Mock::with(|body, _| if body.get("reasoning_effort").is_some() { refused(BAD, "no") } else { said(URGENT) });
    assert_eq!(parameters(two_documents(&terse).last().unwrap()), ["max_tokens", "response_format", "temperature"]);

    let quoting =
        Mock::with(|body, _| if body.get("response_format").is_some() { (BAD, body.clone()) } else { said(URGENT) });
    let expected = ["max_tokens", "reasoning_effort", "temperature", "tool_choice", "tools"];
    assert_eq!(parameters(two_documents(&quoting).last().unwrap()), expected);
}

/// Has a token for every three bytes. Of a prompt that is longer than its context, it reads the last `kept` tokens.
fn cutting(context: usize, kept: usize) -> Mock {
    Mock::with(move |body, _| {
        let messages = body["messages"].as_array().unwrap();
        let prompt: String = messages.iter().map(|message| message["content"].as_str().unwrap()).collect();
        let read = if prompt.len() / 3 > context { &prompt[prompt.len() - 3 * kept..] } else { &prompt };
        let reply = said(&json!({"name": read.contains("Ada came").then_some("Ada")}).to_string());
        counted(reply, json!({"prompt_tokens": read.len() / 3, "completion_tokens": 5}))
    })
}

#[test]
fn a_prompt_that_the_server_cuts_without_an_error_is_read_in_pieces() {
    let schema = || Schema::from_field_list("name").unwrap();
    let options = || Options { piece_bytes: 100_000, ..Options::default() };
    // Cut far below its words, cut to half the context, and cut by a little.
    for (context, kept, lines) in [(700, 700, 400), (4096, 2050, 540), (2048, 2048, 270)] {
        let document = format!("Ada came.\n{}", "Nothing happened today.\n".repeat(lines));
        let found = cutting(context, kept).extractor(schema(), &[], options()).extract(&document).unwrap();
        assert_eq!(found.value, json!({"name": "Ada"}), "in a context of {context}");

        let unsplit = Options { grounded: false, ..options() };
        let failure = cutting(context, kept).extractor(schema(), &[], unsplit).extract(&document).unwrap_err();
        assert!(failure.reason == Reason::BadInput && failure.detail.contains("cut the prompt"), "{failure}");
    }
}

#[test]
fn a_whole_prompt_of_a_round_length_is_not_taken_for_a_cut_one() {
    let mock = Mock::with(|body, _| {
        let prompt_tokens = if text(body).ends_with("today.") { 2048 } else { 2080 };
        counted(said(URGENT), json!({"prompt_tokens": prompt_tokens}))
    });
    let options = Options { piece_bytes: 100_000, ..Options::default() };
    let mut extractor = mock.extractor(Schema::from_field_list(FLAG).unwrap(), &[], options);
    assert_eq!(extractor.extract("Nothing happened today. ".repeat(300).trim()).unwrap().attempts, 1);
    assert_eq!(mock.bodies().iter().map(|body| body["max_tokens"] == 1).collect::<Vec<_>>(), [false, true]);
}
