//! Requests of many clients in one engine: turns, faults, and what a request's bounds may do.

use super::*;
use crate::extract::Runner;
use crate::generate::{Message, Role};

/// As little memory as two pieces take.
const TIGHT: Settings = Settings { batch: 4, cache_tokens: 1500, ..SETTINGS };

fn runner(replies: &[&str]) -> (Runner, Arc<Mutex<Counts>>) {
    let (counts, prompter) = (Arc::default(), || Prompter::new(tiny::text()).unwrap());
    let replies = replies.iter().map(|&reply| reply.into()).collect();
    let model = Stubborn { replies, prompter: prompter(), counts: Arc::clone(&counts) };
    (Runner::new(Engine::new(model, prompter(), TIGHT).unwrap()), counts)
}

fn chat(schema: Schema, options: Options, turns: &[Message], last: &str) -> Task {
    Task::new(schema, &[], options).unwrap().after_chat("", turns, last).unwrap()
}

/// The rows computed by the time that a short request is answered, and then the long one that came a pass before it.
fn rows_until_answered(grounded: bool, turns: &[Message], last: &str) -> [usize; 2] {
    let (mut runner, counts) = runner(&["true"]);
    let flag = || Schema::new(json!({"type": "boolean"})).unwrap();
    let options = Options { grounded, piece_bytes: 600, ..Options::default() };
    let long = runner.start(Ok((last.into(), &chat(flag(), options, turns, last))));
    runner.step();
    while !runner.has_place() {
        runner.step();
    }
    let short = runner.start(Ok(("Hi".into(), &chat(flag(), Options::default(), &[], "Hi"))));
    [short, long].map(|number| {
        while !runner.outcomes.contains_key(&number) {
            runner.step();
        }
        assert_eq!(runner.outcomes[&number].as_ref().unwrap().value, true);
        counts.lock().unwrap().rows
    })
}

#[test]
fn a_short_request_does_not_wait_for_the_pieces_of_a_long_document() {
    let [short, long] = rows_until_answered(true, &[], &"Filler. ".repeat(2500));
    assert!(short < long / 10, "{short} rows against {long}");
}

#[test]
fn a_short_request_does_not_wait_for_a_long_chat_or_a_message_that_fills_the_cache() {
    let text = "Filler. ".repeat(450);
    let turns = [Message::new(Role::User, &text), Message::new(Role::Assistant, "Noted.")];
    for [short, long] in [rows_until_answered(false, &turns, "So?"), rows_until_answered(false, &[], &text)] {
        assert!(short < long / 4, "{short} rows against {long}");
    }
}

#[test]
fn a_panic_in_a_shared_pass_costs_one_document() {
    let (outcomes, counts) = run(task("x int"), &["1", "1 POISON", "1", "1"], &[r#"{"x": 1}"#], SETTINGS);
    let failure = outcomes[1].as_ref().unwrap_err();
    assert!(failure.reason == Reason::ModelError && failure.detail.contains("the model broke"), "{failure}");
    assert_eq!((outcomes.iter().filter(|outcome| outcome.is_ok()).count(), counts.most_feeds), (3, 4));
}

/// The outcome of a request with the server's defaults.
fn request(field: Value, turns: &[Message], last: &str, replies: &[&str]) -> Outcome {
    let schema = Schema::new(json!({"type": "object", "properties": {"x": field}, "required": ["x"]})).unwrap();
    let task = chat(schema, Options { grounded: false, ..Options::default() }, turns, last);
    let replies: Vec<_> = replies.iter().map(|reply| format!(r#"{{"x": {reply}}}"#)).collect();
    let (mut runner, _) = runner(&replies.iter().map(String::as_str).collect::<Vec<_>>());
    runner.run(Ok(task), [last.to_owned()].into_iter()).next().unwrap()
}

#[test]
fn a_requests_bounds_never_bend_a_stated_figure() {
    let cases = [
        (json!({"type": "integer", "maximum": 60}), "The tower has 163 floors", ["163", "60"]),
        (json!({"type": "integer", "exclusiveMaximum": 163}), "163 floors, 16 lifts", ["163", "16"]),
        (json!({"type": ["integer", "null"], "maximum": 60}), "The tower has 163 floors", ["163", "null"]),
        (json!({"type": "number", "minimum": 0}), "It fell to -3 degrees", ["-3", "3"]),
        (json!({"type": "integer", "multipleOf": 6}), "20 eggs", ["20", "18"]),
    ];
    for (field, text, replies) in cases {
        let earlier = [Message::new(Role::User, text), Message::new(Role::Assistant, "Noted.")];
        for (turns, last) in [(&[][..], text), (&earlier, "How many?")] {
            let failure = request(field.clone(), turns, last, &replies).unwrap_err();
            assert_eq!(failure.rejected[0].reply, format!(r#"{{"x": {}}}"#, replies[0]));
            assert_eq!(failure.kind, Some(Kind::Ungrounded), "{text}");
        }
    }
}

#[test]
fn a_request_to_make_a_number_up_is_kept_within_its_bounds() {
    let level = json!({"type": "integer", "minimum": 1, "maximum": 5});
    let answer = |field: &Value, text| {
        let found = request(field.clone(), &[], text, &["47"]).unwrap();
        (found.value["x"].clone(), found.attempts)
    };
    assert_eq!(answer(&level, "Make up a hero"), (json!(4), 1));
    // Only the first attempt shows that the number is not the stated one.
    assert_eq!(answer(&level, "Make up a hero of 1066"), (json!(4), 2));
    let endless = request(level, &[], "Make up a hero of 1066", &[&format!("1{}", "0".repeat(60))]).unwrap();
    assert_eq!((endless.value, endless.rejected[0].rejection.kind), (json!({"x": 1}), Kind::Truncated));
    let marked = json!({"type": "integer", "maximum": 5, "x-source": "inferred"});
    assert_eq!(answer(&marked, "Rate a wait of 47 minutes"), (json!(4), 1));
    let mail = json!({"type": "string", "format": "email"});
    assert!(request(mail, &[], "Make up a mail for Ada", &[r#""Ada""#, r#""ada@example.org""#]).is_ok());
}
