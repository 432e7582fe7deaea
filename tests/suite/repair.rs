//! The loop, over a scripted generator and clock.

use formwork::generate::Finish;
use formwork::testing::{ScriptedClock, ScriptedGenerator};
use formwork::{Extractor, Kind, Options, Outcome, Reason, Schema, Task};
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

const TEXT: &str = "A first look at Rust";
const GOOD: &str = r#"{"title": "Rust", "tags": ["rust"], "difficulty": "beginner"}"#;
const BAD: &str = "```json\n{\"title\": \"Rust\", \"tags\": \"rust\", \"difficulty\": \"medium\"}\n```";

fn extractor(script: &ScriptedGenerator, options: Options) -> Extractor {
    Extractor::new(
        script.clone(),
        Task::new(Schema::open("metadata", &Default::default()).unwrap(), &[], options).unwrap(),
    )
}

fn run(schema: Schema, text: &str, replies: &[&str]) -> Outcome {
    let options = Options { max_attempts: replies.len(), ..Options::default() };
    Extractor::new(ScriptedGenerator::new(replies.iter().copied()), Task::new(schema, &[], options).unwrap())
        .extract(text)
}

#[test]
fn a_valid_reply_takes_one_call() {
    let script = ScriptedGenerator::new([GOOD]);
    let found = extractor(&script, Options::default()).extract(TEXT).unwrap();
    assert_eq!((script.calls().len(), found.attempts, &found.value["tags"]), (1, 1, &json!(["rust"])));
    let instructions = &script.calls()[0].messages[0].content;
    assert!(
        instructions.starts_with("You are a function")
            && instructions.contains("How much the reader must know already.")
    );
}

#[test]
fn a_repair_sees_the_document_the_reply_and_every_error() {
    let script = ScriptedGenerator::new([BAD, GOOD]);
    let found = extractor(&script, Options::default()).extract(TEXT).unwrap();
    let calls = script.calls();
    assert_eq!((calls.len(), found.attempts), (2, 2));
    let [_, document, reply, errors] = &calls[1].messages[..] else { panic!("{calls:?}") };
    assert_eq!((&*document.content, &*reply.content), (TEXT, BAD));
    assert!(errors.content.contains("tags: expected array, got string"));
    assert!(errors.content.contains(r#"difficulty: "medium" is not one of [beginner, intermediate, advanced]"#));
    assert!(
        found.warnings.contains(&r#"difficulty: a repair changed "medium" to "beginner""#.to_owned()),
        "{:?}",
        found.warnings
    );
    let words = |text: &str| text.split_whitespace().count();
    assert_eq!(found.usage.reply_tokens, words(BAD) + words(GOOD));
}

#[test]
fn three_bad_replies_give_a_typed_failure() {
    let script = ScriptedGenerator::new(["I cannot.", "{\"title\": ,}", BAD, GOOD]);
    let failure = extractor(&script, Options::default()).extract(TEXT).unwrap_err();
    assert_eq!((script.calls().len(), failure.reason, failure.attempts), (3, Reason::ValidationFailed, 3));
    assert_eq!(
        failure.rejected.iter().map(|reply| reply.rejection.kind).collect::<Vec<_>>(),
        [Kind::NoJson, Kind::Syntax, Kind::Schema]
    );
    let detail =
        r#"tags: expected array, got string; difficulty: "medium" is not one of [beginner, intermediate, advanced]"#;
    assert_eq!(
        json!(failure),
        json!({"reason": "validation_failed", "kind": "schema", "attempts": 3, "detail": detail})
    );
    let last_prompt = &script.calls()[2].messages;
    assert!(last_prompt.len() == 4 && last_prompt[3].content.contains("expected a value at line 1, column 11"));
}

#[test]
fn a_reply_that_a_limit_cut_off_fails_even_if_it_parses() {
    let script = ScriptedGenerator::default().then(GOOD, Finish::Length);
    assert_eq!(
        extractor(&script, Options { max_attempts: 1, ..Options::default() }).extract(TEXT).unwrap_err().kind,
        Some(Kind::Truncated)
    );
}

#[test]
fn backoff_is_exponential_and_only_on_request() {
    let sleeps = |script: ScriptedGenerator, deadline| {
        let clock = ScriptedClock::default();
        let outcome = extractor(&script, Options { max_attempts: 4, deadline, ..Options::default() })
            .with_clock(clock.clone())
            .extract(TEXT);
        (
            clock.sleeps().iter().map(Duration::as_millis).collect::<Vec<_>>(),
            outcome.map(drop).map_err(|failure| failure.reason),
        )
    };
    let busy = Finish::Error { message: "busy".into(), transient: true };
    let script = || ScriptedGenerator::new([BAD, BAD]).then("", busy.clone()).then(GOOD, Finish::Stop);
    assert_eq!(sleeps(script(), None), (vec![], Ok(())));
    assert_eq!(sleeps(script().with_backoff(), None), (vec![500, 1000, 2000], Ok(())));
    assert_eq!(
        sleeps(script().with_backoff(), Some(Duration::from_secs(2))),
        (vec![500, 1000], Err(Reason::DeadlineExceeded))
    );
}

#[test]
fn a_budget_counts_every_attempt() {
    let spent =
        extractor(&ScriptedGenerator::new([BAD, GOOD]), Options::default()).extract(TEXT).unwrap().usage.total();
    let with = |budget| {
        extractor(&ScriptedGenerator::new([BAD, GOOD]), Options { token_budget: Some(budget), ..Options::default() })
            .extract(TEXT)
    };
    assert!(with(spent).is_ok());
    assert_eq!(with(spent - 1).unwrap_err().reason, Reason::BudgetExceeded);
}

#[test]
fn a_deterministic_model_is_not_asked_the_same_thing_twice() {
    let script = ScriptedGenerator::new([BAD, BAD, GOOD]).deterministic();
    let failure = extractor(&script, Options::default()).extract(TEXT).unwrap_err();
    assert_eq!((script.calls().len(), failure.attempts), (2, 2));
}

#[test]
fn the_last_attempt_is_greedy_and_goes_to_a_stronger_model_loaded_when_needed() {
    let (weak, strong, loads) =
        (ScriptedGenerator::new([GOOD, BAD, BAD]), ScriptedGenerator::new([GOOD]), Arc::new(AtomicUsize::new(0)));
    let (stronger, counter) = (strong.clone(), Arc::clone(&loads));
    let mut extractor =
        extractor(&weak, Options { temperature: 0.8, ..Options::default() }).with_escalation(move || {
            counter.fetch_add(1, Ordering::Relaxed);
            Ok(stronger)
        });
    assert_eq!((extractor.extract(TEXT).unwrap().attempts, loads.load(Ordering::Relaxed)), (1, 0));
    assert_eq!((extractor.extract(TEXT).unwrap().attempts, loads.load(Ordering::Relaxed)), (3, 1));
    let temperatures =
        |script: &ScriptedGenerator| script.calls().iter().map(|call| call.temperature).collect::<Vec<_>>();
    assert_eq!((temperatures(&weak), temperatures(&strong)), (vec![0.8; 3], vec![0.0]));
}

#[test]
fn bad_input_and_model_errors_keep_their_place() {
    let script = ScriptedGenerator::new([GOOD]);
    let reasons: Vec<_> = extractor(&script, Options::default())
        .extract_all([" \n", TEXT, "a\0b", TEXT])
        .map(|outcome| outcome.err().map(|failure| failure.reason))
        .collect();
    assert_eq!(reasons, [Some(Reason::BadInput), None, Some(Reason::BadInput), Some(Reason::ModelError)]);
}

#[test]
fn a_panic_over_one_document_costs_only_that_one() {
    let schema = Schema::new(json!({"type": "integer"})).unwrap().with_check(|value| {
        assert_ne!(value, 13, "a bug in a rule");
        Ok(())
    });
    let mut extractor =
        Extractor::new(ScriptedGenerator::new(["12", "13", "14"]), Task::new(schema, &[], Options::default()).unwrap());
    let outcomes: Vec<_> = extractor.extract_all(["12", "13", "14"]).collect();
    let failure = outcomes[1].as_ref().unwrap_err();
    assert!(failure.reason == Reason::ModelError && failure.detail.contains("a bug in a rule"), "{failure}");
    assert_eq!([0, 2].map(|at| outcomes[at].as_ref().unwrap().value.clone()), [12, 14]);
}

#[test]
fn each_warning_has_its_kind_under_its_pointer() {
    let schema = Schema::from_field_list("due date, mail email?, n int[], total number").unwrap();
    let reply = |total| format!(r#"{{"due": "2026-03-04", "mail": "a@example.org", "n": [37, 37], "total": {total}}}"#);
    let found = run(schema, "37 tarps, due 03/04/2026", &[&reply("\"many\""), &reply("99")]).unwrap();
    let doubts = json!({"/due": ["ambiguous_date"], "/mail": ["withdrawn"], "/n": ["repeated"], "/total": ["no_evidence", "repaired"]});
    assert_eq!((json!(found.doubts), found.warnings.len()), (doubts, 5));
}

#[test]
fn a_closures_message_feeds_the_repair() {
    let schema = Schema::from_field_list("city")
        .unwrap()
        .with_check(|value| if value["city"] == "Oslo" { Ok(()) } else { Err("use the destination".into()) });
    let found = run(schema, "From Bergen to Oslo", &[r#"{"city": "Bergen"}"#, r#"{"city": "Oslo"}"#]).unwrap();
    assert_eq!(
        (found.rejected[0].rejection.kind, found.rejected[0].rejection.to_string()),
        (Kind::Rule, "use the destination".into())
    );
    assert_eq!(found.warnings, [r#"city: a repair changed "Bergen" to "Oslo""#]);
}

#[test]
fn a_repair_may_not_change_a_figure_or_drop_a_row() {
    let case = crate::common::document_case("repair-keeps-figures");
    let reply = |rows: usize, total: &str| {
        let lines = vec![r#"{"item": "Tent hire", "price": 60.00}"#; rows].join(", ");
        format!(
            r#"{{"lines": [{lines}, {{"item": "Gas canister", "price": 8.40}}], "payment": "cash", "total": {total}}}"#
        )
    };
    let failure = run(
        Schema::new(case["schema"].clone()).unwrap(),
        case["text"].as_str().unwrap(),
        &[&reply(2, "128.40"), &reply(1, "68.40")],
    )
    .unwrap_err();
    assert_eq!(failure.kind, Some(Kind::Ungrounded));
    assert!(failure.detail.contains("may not drop") && failure.detail.contains("the text says 128.40"), "{failure}");

    let age = || Schema::new(json!({"properties": {"age": {"type": "integer", "maximum": 60}}})).unwrap();
    assert!(run(age(), "Aged 163.", &[r#"{"age": 163}"#, r#"{"age": 60}"#]).is_err());
    assert!(run(age(), "Aged 163.", &[r#"{"age": 163}"#, r#"{"age": 99}"#, r#"{"age": 60}"#]).is_err());
    for (text, repair) in [("Aged 163.", "null"), ("Aged 163, retired at 60.", "60"), ("Aged 163, room 16.", "16")] {
        let failure = run(age(), text, &[r#"{"age": 163}"#, &format!(r#"{{"age": {repair}}}"#)]).unwrap_err();
        assert_eq!(failure.kind, Some(Kind::Ungrounded), "{text}");
    }
    assert!(run(age(), "Room 163, aged 41.", &[r#"{"age": 163}"#, r#"{"age": 41}"#]).is_ok());
    assert_eq!(run(age(), "Aged 163.", &[r#"{"age": 16}"#]).unwrap().warnings, ["age: 16 has no evidence in the text"]);
}

#[test]
fn a_repair_may_drop_an_invented_row_and_a_set_loses_its_stutters() {
    let sums = Schema::from_field_list("prices number[], total number")
        .unwrap()
        .with_rules(&json!(["sum(prices) == total"]))
        .unwrap();
    let found = run(
        sums,
        "4.50 and 2.00 make 6.50",
        &[r#"{"prices": [4.50, 2.00, 2.00, 9], "total": 6.50}"#, r#"{"prices": [4.50, 2.00], "total": 6.50}"#],
    );
    assert_eq!(found.unwrap().warnings, ["prices: a repair removed 2.00", "prices: a repair removed 9"]);

    let days = run(
        Schema::new(json!({"uniqueItems": true})).unwrap(),
        "Tue or Thu, ideally Tue",
        &[r#"["Tue", "Thu", "Tue"]"#],
    )
    .unwrap();
    assert_eq!(
        (days.value, days.warnings),
        (json!(["Tue", "Thu"]), vec![r#""Tue" was listed more than once, and is kept once"#.to_owned()])
    );
}

#[test]
fn a_row_listed_more_often_than_it_is_stated_is_named() {
    let warnings =
        |text| run(Schema::from_field_list("n int[]").unwrap(), text, &[r#"{"n": [37, 37]}"#]).unwrap().warnings;
    assert_eq!(warnings("37 tarps"), ["n: 37 is listed 2 times, more often than the text states it"]);
    assert!(warnings("37 tarps and 37 pegs").is_empty());
}

#[test]
fn a_repair_may_insert_a_row_or_respell_a_value() {
    let sums = Schema::from_field_list("counts int[]").unwrap().with_rules(&json!(["sum(counts) == 8"])).unwrap();
    assert!(run(sums, "4 ropes, a tent, 3 pegs", &[r#"{"counts": [4, 3]}"#, r#"{"counts": [4, 1, 3]}"#]).is_ok());
    for (pattern, old, new) in [
        ("^https://", "www.example.org", "https://www.example.org"),
        ("^..:", "9:30", "09:30"),
        ("^[A-Z]+$", "$", "USD"),
    ] {
        let schema = Schema::new(json!({"pattern": pattern})).unwrap();
        assert!(
            run(schema, &format!("See {old} today"), &[&json!(old).to_string(), &json!(new).to_string()]).is_ok(),
            "{new}"
        );
    }
}

#[test]
fn a_pattern_does_not_clip_a_code_even_at_the_first_attempt() {
    let schema = || Schema::new(json!({"type": "string", "pattern": "^[A-Z]{2}-\\d{4}$"})).unwrap();
    assert_eq!(run(schema(), "Ref HB-20719.", &[r#""HB-2071""#]).unwrap_err().kind, Some(Kind::Ungrounded));
    assert!(run(schema(), "Ref.HB-2071.Thanks", &[r#""HB-2071""#]).is_ok());
    for text in ["INV2071", "2024/2071", "2071.50"] {
        assert!(run(Schema::new(json!({"pattern": "^[0-9]{4}$"})).unwrap(), text, &[r#""2071""#]).is_err(), "{text}");
    }
    let letters = Schema::new(json!({"pattern": "^[A-Z]{2}-[A-Z]{2}$"})).unwrap();
    assert!(run(letters, "Zone AB-CD-EF", &[r#""AB-CD-EF""#, r#""AB-CD""#]).is_err());
    for (bound, value) in
        [(json!({"pattern": "^[0-9-]+$"}), r#""2026-03-04""#), (json!({"maxLength": 20}), r#""2071""#)]
    {
        assert!(run(Schema::new(bound).unwrap(), "HB-2071 at 2026-03-04T10:00", &[value]).is_ok(), "{value}");
    }
    assert!(run(schema(), "Ref hb 2071.", &[r#""hb 2071""#, r#""HB-2071""#]).is_ok());
}

#[test]
fn a_repair_may_drop_a_label_and_no_part_of_the_value() {
    let repaired = |field: Value, text, replies: [Value; 2]| {
        let schema = Schema::new(json!({"type": "object", "properties": {"x": field}})).unwrap();
        let replies = replies.map(|reply| json!({"x": reply}).to_string());
        run(schema, text, &replies.each_ref().map(String::as_str)).map_err(|failure| failure.kind).map(drop)
    };
    let (card, refused) = (json!({"type": "string", "pattern": r"^\d{4} \d{4}$"}), Err(Some(Kind::Ungrounded)));
    assert_eq!(repaired(card.clone(), "No. 1234 5678", [json!("No. 1234 5678"), json!("1234 5678")]), Ok(()));
    assert_eq!(repaired(card, "No. 1234 5678 9012", [json!("1234 5678 9012"), json!("1234 5678")]), refused);
    let (short, name) = (json!({"type": "string", "maxLength": 10}), "Harbour Rope Works");
    assert_eq!(repaired(short, name, [json!(name), json!("Rope Works")]), refused);
    let party = json!({"type": ["object", "null"], "properties": {"guests": {"type": "integer", "maximum": 100}}});
    assert_eq!(repaired(party, "245 guests", [json!({"guests": 245}), Value::Null]), refused);
}

#[test]
fn sources_allow_for_the_usual_spellings() {
    let cases: [(Value, &str, Option<&str>); 15] = [
        (json!("Łódź main st"), "🥐 at ŁÓDŹ  MAIN\r\nST.", Some("ŁÓDŹ  MAIN\r\nST")),
        (json!("art"), "A party", None),
        (json!("抹茶"), "品名は抹茶ラテ", Some("抹茶")),
        (json!(1234.5), "Total: $1,234.50.", Some("1,234.50")),
        (json!(1234.5), "Summe 1.234,50 €", Some("1.234,50")),
        (json!(1234.5), "soit 1 234,5", Some("1 234,5")),
        (json!(234), "1,234", None),
        (json!(12.5), "Widget,3,12.50", Some("12.50")),
        (json!(2), "2.5 kg", None),
        (json!(3), "fell to -3", None),
        (json!(-3), "fell to -3", Some("-3")),
        (json!(21), "for twenty-one guests", Some("twenty-one")),
        (json!("2026-03-04"), "on the 4th of March, 2026", Some("4th of March, 2026")),
        (json!("2026-03-04"), "04.03.26", Some("04.03.26")),
        (json!("2026-03-04"), "5 March 2026", None),
    ];
    for (value, text, expected) in cases {
        let found = run(Schema::new(json!({})).unwrap(), text, &[&value.to_string()]).unwrap();
        let passage = found.sources.get("").map(|&(start, end)| text.chars().take(end).skip(start).collect::<String>());
        assert_eq!(
            (passage.as_deref(), found.warnings.len()),
            (expected, usize::from(expected.is_none())),
            "{value} in {text}"
        );
    }
}

#[test]
fn a_tool_call_names_its_tool_and_follows_that_tools_schema_and_rules() {
    let refund = Schema::from_field_list("order int").unwrap().with_rules(&json!(["order > 100"])).unwrap();
    let track = Schema::new(json!({"$ref": "#/$defs/parcel", "$defs": {"parcel": {"required": ["parcel"]}}})).unwrap();
    let tools = || Schema::tools(vec![("refund".into(), refund.clone()), ("track".into(), track.clone())]).unwrap();
    let found = run(tools(), "Refund order 512", &[r#"{"name": "refund", "arguments": {"order": 512}}"#]).unwrap();
    assert_eq!(
        (found.tool.as_deref(), found.value, found.sources["/order"]),
        (Some("refund"), json!({"order": 512}), (13, 16))
    );
    let cases = [
        (r#"{"name": "track", "arguments": {"order": 512}}"#, "arguments.parcel: required field is missing"),
        (r#"{"name": "refund", "arguments": {"order": 5}}"#, "the rule `order > 100` does not hold"),
        (r#"{"name": "wipe", "arguments": {}}"#, r#"name: "wipe" is not one of [refund, track]"#),
    ];
    for (reply, detail) in cases {
        assert_eq!(run(tools(), "text", &[reply]).unwrap_err().detail, detail);
    }
}

#[test]
fn prompt_only_sends_no_constraint_and_declines_nothing() {
    let script = ScriptedGenerator::new([r#"{"note": null}"#, "Nothing here: {}"]);
    let schema = Schema::new(json!({"properties": {"note": {"type": "string"}}})).unwrap();
    let found = Extractor::new(
        script.clone(),
        Task::new(schema, &[], Options { masked: false, ..Options::default() }).unwrap(),
    )
    .extract(TEXT)
    .unwrap();
    assert_eq!((found.attempts, found.value, script.calls()[0].masked), (2, json!({}), false));
}
