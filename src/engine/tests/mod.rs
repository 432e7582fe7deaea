//! The engine over a scripted model, which shows what is fed to it and what the mask lets through.

mod sharing;

use super::*;
use crate::load::tiny;
use crate::model::lm::{Feed, LogitSelection, Logits};
use crate::{Example, Extractor, Kind, Options, Outcome, Reason, Schema, Task};
use serde_json::{Value, json};
use std::sync::{Arc, Mutex, PoisonError};

#[derive(Default)]
struct Counts {
    passes: usize,
    rows: usize,
    most_feeds: usize,
}

/// Wants to write `replies[n]` at attempt `n`. Where the mask leads it elsewhere, it closes what is open.
struct Stubborn {
    replies: Vec<String>,
    prompter: Prompter,
    counts: Arc<Mutex<Counts>>,
}

impl Stubborn {
    fn logits(&self, history: &[u32], wanted: &LogitSelection) -> Logits {
        let text: Vec<_> = history.iter().flat_map(|&token| self.prompter.bytes(token)).copied().collect();
        let text = String::from_utf8_lossy(&text);
        assert!(!text.contains("POISON"), "the model broke");
        let reply = &self.replies[text.matches("That reply has errors").count().min(self.replies.len() - 1)];
        let start = history.iter().rposition(|&token| token == 1).unwrap();
        let written: Vec<_> =
            history[start + 1..].iter().flat_map(|&token| self.prompter.bytes(token)).copied().collect();
        let rest = reply.as_bytes().strip_prefix(&written["assistant\n".len()..]).unwrap_or_default();
        let logit = |token: u32| match self.prompter.bytes(token) {
            bytes if rest.starts_with(bytes) => 10.0 + bytes.len() as f32,
            _ if self.prompter.is_stop(token) => 2.0,
            [b'"' | b'}' | b']'] => 1.0,
            _ => 0.0,
        };
        match wanted {
            LogitSelection::Only(tokens) => {
                Logits { values: tokens.iter().copied().map(logit).collect(), tokens: Some(tokens.clone()) }
            }
            _ => Logits { values: (0..tiny::tokens().len() as u32).map(logit).collect(), tokens: None },
        }
    }
}

impl LanguageModel for Stubborn {
    type State = Vec<u32>;

    fn forward(&self, feeds: &mut [Feed<Vec<u32>>]) -> Result<Vec<Logits>> {
        let (mut logits, mut counts) = (Vec::new(), self.counts.lock().unwrap_or_else(PoisonError::into_inner));
        counts.passes += 1;
        counts.most_feeds = counts.most_feeds.max(feeds.len());
        for Feed { cache, tokens, outputs } in feeds {
            cache.state.truncate(cache.length);
            cache.state.extend(*tokens);
            logits.extend(
                outputs.iter().map(|(index, wanted)| self.logits(&cache.state[..=cache.length + index], wanted)),
            );
            cache.length += tokens.len();
            counts.rows += tokens.len();
        }
        Ok(logits)
    }

    fn context(&self) -> usize {
        4096
    }

    fn rows_per_pass(&self) -> usize {
        144
    }

    fn pass_cost_in_rows(&self) -> f32 {
        16.0
    }
}

const SETTINGS: Settings = Settings { batch: 8, cache_tokens: 100_000, context: usize::MAX, drafts: false };

fn run(task: Task, texts: &[&str], replies: &[&str], settings: Settings) -> (Vec<Outcome>, Counts) {
    let (counts, prompter) = (Arc::default(), || Prompter::new(tiny::text()).unwrap());
    let model = Stubborn {
        replies: replies.iter().map(|&reply| reply.into()).collect(),
        prompter: prompter(),
        counts: Arc::clone(&counts),
    };
    let outcomes = Extractor::new(Engine::new(model, prompter(), settings).unwrap(), task)
        .extract_all(texts.iter().copied())
        .collect();
    (outcomes, std::mem::take(&mut counts.lock().unwrap_or_else(PoisonError::into_inner)))
}

fn task(fields: &str) -> Task {
    Task::new(Schema::from_field_list(fields).unwrap(), &[], Options::default()).unwrap()
}

fn one_field(schema: Value, text: &str, replies: &[&str]) -> Outcome {
    let schema = Schema::new(json!({"type": "object", "properties": {"x": schema}, "required": ["x"]})).unwrap();
    let replies: Vec<_> = replies.iter().map(|reply| format!(r#"{{"x": {reply}}}"#)).collect();
    run(
        Task::new(schema, &[], Options::default()).unwrap(),
        &[text],
        &replies.iter().map(String::as_str).collect::<Vec<_>>(),
        SETTINGS,
    )
    .0
    .remove(0)
}

#[test]
fn the_mask_applies_to_greedy_and_to_sampled_tokens() {
    for temperature in [0.0, 1.5] {
        let task =
            Task::new(Schema::from_field_list("size S|M").unwrap(), &[], Options { temperature, ..Options::default() })
                .unwrap();
        let found = run(task, &["large"], &["Sure! It is large."], SETTINGS).0.remove(0).unwrap();
        assert!(found.attempts == 1 && ["S", "M"].contains(&found.value["size"].as_str().unwrap()));
    }
}

#[test]
fn the_prefix_is_computed_once_and_forced_keys_take_no_pass() {
    let reply = r#"{"a_very_long_field_name": 1, "another_very_long_field_name": 2}"#;
    let (outcomes, counts) =
        run(task("a_very_long_field_name int, another_very_long_field_name int"), &["1 and 2"; 8], &[reply], SETTINGS);
    let usage = outcomes[7].as_ref().unwrap().usage;
    assert!(counts.rows < usage.prompt_tokens + 8 * (usage.reply_tokens + 25), "{} rows", counts.rows);
    assert!(counts.passes < 16, "{} passes for {} reply tokens", counts.passes, usage.reply_tokens);
}

/// The rows that the model is fed for each task in turn.
fn rows_of_each(tasks: &[&Task], settings: Settings) -> Vec<usize> {
    let (counts, prompter) = (Arc::<Mutex<Counts>>::default(), || Prompter::new(tiny::text()).unwrap());
    let model = Stubborn { replies: vec![r#"{"x": 1}"#.into()], prompter: prompter(), counts: Arc::clone(&counts) };
    let mut runner = crate::extract::Runner::new(Engine::new(model, prompter(), settings).unwrap());
    let rows = |&task: &&Task| {
        let outcome = runner.run(Ok(task.clone()), ["1".to_owned()].into_iter()).next().unwrap();
        assert_eq!(outcome.unwrap().value, json!({"x": 1}));
        std::mem::take(&mut counts.lock().unwrap().rows)
    };
    tasks.iter().map(rows).collect()
}

#[test]
fn tasks_that_take_turns_keep_their_prefixes_while_there_is_room() {
    let (one, other) = (task("x int"), task("x number"));
    let rows = rows_of_each(&[&one, &other, &one, &other], SETTINGS);
    assert!(rows[0] > 80 && rows[1] > 80 && rows[2] < 40 && rows[3] < 40, "{rows:?}");
    let rows = rows_of_each(&[&one, &other, &one], Settings { cache_tokens: 100, ..SETTINGS });
    assert_eq!(rows[0], rows[2]);
}

#[test]
fn the_next_turn_of_a_chat_computes_only_what_is_new() {
    use crate::generate::{Message, Role};
    let turns = [Message::new(Role::User, "Filler. ".repeat(100)), Message::new(Role::Assistant, "Noted.")];
    let [first, next] =
        [1, 2].map(|count| task("x int").after_chat("", &vec![turns.clone(); count].concat(), "1").unwrap());
    let (rows, alone) = (rows_of_each(&[&first, &next], SETTINGS), rows_of_each(&[&next], SETTINGS));
    assert!(rows[1] + 600 < alone[0], "{rows:?} against {alone:?}");
}

#[test]
fn a_repair_continues_from_its_cache() {
    let text = format!("{} a@example.org", "Filler. ".repeat(100));
    let (outcomes, counts) =
        run(task("x email"), &[&text], &[r#"{"x": "none"}"#, r#"{"x": "a@example.org"}"#], SETTINGS);
    let found = outcomes[0].as_ref().unwrap();
    assert_eq!((found.attempts, &found.value), (2, &json!({"x": "a@example.org"})));
    assert!(counts.rows < found.usage.total() - 700, "{} rows for {:?}", counts.rows, found.usage);
}

#[test]
fn drafts_save_passes_and_change_nothing() {
    let (text, reply) =
        ("Ship to: 14 Kingfisher Walk, Old Marbury, by Friday", r#"{"x": "14 Kingfisher Walk, Old Marbury"}"#);
    let (plain, slow) = run(task("x"), &[text], &[reply], SETTINGS);
    let (drafted, fast) = run(task("x"), &[text], &[reply], Settings { drafts: true, ..SETTINGS });
    assert_eq!(plain, drafted);
    assert!(2 * fast.passes < slow.passes, "{} passes against {}", fast.passes, slow.passes);
}

#[test]
fn documents_wait_when_the_cache_is_full() {
    let most_feeds = |cache_tokens| {
        let (outcomes, counts) =
            run(task("x"), &["some words"; 8], &[r#"{"x": "some words"}"#], Settings { cache_tokens, ..SETTINGS });
        assert!(outcomes.iter().all(Result::is_ok));
        counts.most_feeds
    };
    assert_eq!([0, 480, 100_000].map(most_feeds), [1, 2, 8]);
}

#[test]
fn a_bound_never_bends_a_value() {
    let cases = [
        (json!({"type": "integer", "maximum": 100}), "We had 245 guests.", ["245", "100"]),
        (json!({"type": "integer", "maximum": 100}), "We had 245 guests.", ["245", "24"]),
        (json!({"type": "number", "minimum": 0}), "It fell to -3 degrees.", ["-3", "3"]),
        (json!({"type": "integer", "multipleOf": 6}), "20 eggs", ["20", "18"]),
        (
            json!({"type": "string", "pattern": "^[A-Z]{2}-\\d{4}$"}),
            "Ref HB-2071-X.",
            [r#""HB-2071-X""#, r#""HB-2071""#],
        ),
        (
            json!({"type": "string", "maxLength": 12}),
            "From Harbour Rope Works.",
            [r#""Harbour Rope Works""#, r#""Harbour Rope""#],
        ),
        (json!({"type": "array", "maxItems": 2}), "Crates 11, 12, 13 and 14", ["[11, 12, 13, 14]", "[11, 12]"]),
    ];
    for (schema, text, replies) in cases {
        let failure = one_field(schema, text, &replies).unwrap_err();
        let kinds: Vec<_> = failure.rejected.iter().map(|reply| reply.rejection.kind).collect();
        assert_eq!(kinds[..2], [Kind::Schema, Kind::Ungrounded], "{text}");
    }
}

#[test]
fn a_bound_is_masked_where_the_model_makes_the_value_up() {
    let rating = json!({"type": "integer", "minimum": 1, "maximum": 5, "x-source": "inferred"});
    let found = one_field(rating, "Superb.", &["10"]).unwrap();
    assert_eq!((found.attempts, found.value), (1, json!({"x": 1})));
}

#[test]
fn going_past_a_limit_ends_the_attempt_at_once() {
    let long = format!("\"{}\"", (0..200).map(|number| number.to_string()).collect::<String>());
    let failure = one_field(json!({"type": "string", "maxLength": 5}), "text", &[&long]).unwrap_err();
    assert_eq!(failure.detail, "x: is longer than the maximum of 5 characters");
    assert!(failure.rejected[0].reply.len() < 20);
    assert!(one_field(json!({"type": "string", "maxLength": 3}), "é🥐\"", &[r#""é\ud83e\udd50\"""#]).is_ok());
}

#[test]
fn endless_repetition_fails_early_but_real_repetition_passes() {
    let list = |count: usize| format!("[{}]", vec![r#""drip""#; count].join(", "));
    for (schema, reply) in [
        ("integer", format!("1{}", "0".repeat(400))),
        ("string", format!("\"{}\"", "drip, ".repeat(80))),
        ("array", list(60)),
    ] {
        let failure = one_field(json!({"type": schema}), "drip, drip, clank, 100", &[&reply]).unwrap_err();
        assert_eq!(failure.kind, Some(Kind::Truncated));
        assert!(failure.rejected[0].reply.len() < 80, "{}", failure.rejected[0].reply);
        assert!(one_field(json!({"type": schema}), &reply, &[&reply]).is_ok(), "{reply}");
    }
}

#[test]
fn a_limit_gives_its_own_failure_and_never_a_value() {
    let outcome = |options: Options, context| {
        let task = Task::new(Schema::from_field_list("x").unwrap(), &[], options).unwrap();
        run(task, &["one two three four"], &[r#"{"x": "one two three four"}"#], Settings { context, ..SETTINGS })
            .0
            .remove(0)
    };
    let usage = outcome(Options::default(), 4096).unwrap().usage;
    let short =
        outcome(Options { max_reply_tokens: Some(usage.reply_tokens - 1), ..Options::default() }, 4096).unwrap_err();
    assert_eq!((short.kind, short.attempts), (Some(Kind::Truncated), 2));
    assert_eq!(outcome(Options::default(), usage.total() - 1).unwrap_err().kind, Some(Kind::Truncated));
    let too_long = outcome(Options::default(), 100).unwrap_err();
    assert!(
        too_long.reason == Reason::BadInput
            && too_long.detail.contains(&format!("{} tokens", usage.prompt_tokens))
            && too_long.detail.contains("holds 100")
    );

    assert!(outcome(Options { token_budget: Some(usage.total()), ..Options::default() }, 4096).is_ok());
    for budget in [10, usage.total() - 1] {
        let failure = outcome(Options { token_budget: Some(budget), ..Options::default() }, 4096).unwrap_err();
        assert!(failure.reason == Reason::BudgetExceeded && failure.usage.total() <= budget);
    }
    let late = outcome(Options { deadline: Some(std::time::Duration::ZERO), ..Options::default() }, 4096);
    assert_eq!(late.unwrap_err().reason, Reason::DeadlineExceeded);
}

#[test]
fn every_optional_field_is_offered_and_declining_omits_it() {
    let string = json!({"type": "string"});
    let schema = Schema::new(json!({"type": "object", "properties": {"closes": string, "opens": string, "note": {"type": ["string", "null"]}}})).unwrap();
    let task = Task::new(
        schema,
        &[Example { text: "Opens at noon".into(), gold: json!({"opens": "noon"}) }],
        Options::default(),
    )
    .unwrap();
    assert_eq!(task.prompt("")[2].content, r#"{"closes": null, "opens": "noon", "note": undefined}"#);
    for (note, expected) in
        [("null", json!({"opens": "09:30", "note": null})), ("undefined", json!({"opens": "09:30"}))]
    {
        let reply = format!("{{\n  \"closes\": null,\n  \"opens\": \"09:30\",\n  \"note\": {note}\n}}");
        assert_eq!(run(task.clone(), &["From 09:30"], &[&reply], SETTINGS).0.remove(0).unwrap().value, expected);
    }
}

#[test]
fn characters_that_span_tokens_and_long_numbers_survive() {
    let reply = r#"{"品名": "抹茶ラテ 🍵", "state": "保留", "serial": 50000000000000000417, "rate": 0.000000}"#;
    let task = task("品名, state geöffnet|保留, serial int, rate number");
    assert!(task.prompt("")[0].content.contains(r#"state ("geöffnet" | "保留")"#));
    assert_eq!(crate::json::inline(&run(task, &["抹茶ラテ 🍵"], &[reply], SETTINGS).0.remove(0).unwrap().value), reply);
}

fn copied(nullable: bool) -> Value {
    json!({"type": if nullable { json!(["string", "null"]) } else { json!("string") }, "x-source": "copied"})
}

#[test]
fn a_copied_field_is_a_passage_or_is_declined() {
    let text = "Sent by HARBOUR ROPE WORKS (EAST) in 抹茶ラテ 🍵";
    for (said, expected) in [
        ("Harbour Rope Works (East)", "HARBOUR ROPE WORKS (EAST)"),
        ("Harbour Rope Works, East", "HARBOUR ROPE WORKS (EAST"),
        ("茶ラテ 🍵", "茶ラテ 🍵"),
    ] {
        let found = one_field(copied(false), text, &[&format!("{said:?}")]).unwrap();
        assert_eq!((found.value["x"].as_str(), found.attempts), (Some(expected), 1));
    }
    // The first letters are a passage's, so only going back can decline.
    for invented in [r#""Harpoon Traders""#, r#""Zebra""#] {
        assert_eq!(one_field(copied(true), text, &[invented]).unwrap().value, json!({"x": null}));
        assert_eq!(one_field(copied(false), text, &[invented]).unwrap_err().kind, Some(Kind::Ungrounded));
    }
}

#[test]
fn a_list_ends_where_its_next_passage_would_be_invented() {
    let found =
        one_field(json!({"type": "array", "items": copied(false)}), "rope, pegs", &[r#"["rope", "pegs", "zebra"]"#])
            .unwrap();
    assert_eq!((found.value, found.warnings.len()), (json!({"x": ["rope", "pegs"]}), 0));
}

#[test]
fn confidence_is_the_models_probability() {
    let task = Task::new(
        Schema::from_field_list("size S|M, fit A|B").unwrap(),
        &[],
        Options { confidence: true, ..Options::default() },
    );
    let found = run(task.unwrap(), &["text"], &[r#"{"size": "M", "fit": "?"}"#], SETTINGS).0.remove(0).unwrap();
    assert!(
        found.confidence["/size"] > 0.99 && (found.confidence["/fit"] - 0.5).abs() < 0.01,
        "{:?}",
        found.confidence
    );
}
