//! Documents past the context, over a generator that reads ledgers perfectly, but only short ones.

use fastrand::Rng;
use formwork::generate::{Finish, Generator, Reply, Request};
use formwork::{Extractor, Kind, Options, Outcome, Reason, Schema, Task};
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

#[derive(Clone, Default)]
struct Clerk {
    context_bytes: usize,
    capacity: usize,
    bytes_read: Arc<AtomicUsize>,
    ready: Vec<Reply>,
}

fn ledger(text: &str) -> Value {
    let labelled = |label: &str| text.lines().find_map(|line| line.strip_prefix(label));
    let row = |line: &str| {
        let (item, price) = line.strip_prefix("* ")?.split_once(" at ")?;
        Some(json!({"item": item, "price": price.parse::<u32>().ok()?}))
    };
    let total = labelled("Total ").or(labelled("Carried ")).map(|total| total.parse::<u32>().unwrap());
    json!({"shop": labelled("Shop "), "rows": text.lines().filter_map(row).collect::<Vec<_>>(), "total": total})
}

impl Generator for Clerk {
    fn submit(&mut self, request: Request) {
        let text = &request.turns[0].content;
        let (reply, finish) = match text {
            _ if text.len() > self.context_bytes => (String::new(), Finish::TooLong("no room".into())),
            _ if text.contains("Find shop:") => (json!({"shop": text.split('"').nth(1)}).to_string(), Finish::Stop),
            _ if text.contains("smudge") => ("{".into(), Finish::Stop),
            _ => (ledger(text).to_string(), Finish::Stop),
        };
        self.bytes_read.fetch_add(if reply.is_empty() { 0 } else { text.len() }, Ordering::Relaxed);
        self.ready.push(Reply::new(request.conversation, reply, finish));
    }

    /// The latest first, so that the order of replies is not that of the text.
    fn poll(&mut self) -> Vec<Reply> {
        Vec::from_iter(self.ready.pop())
    }

    fn capacity(&self) -> usize {
        self.capacity
    }
}

fn run(text: &str, context_bytes: usize, capacity: usize) -> (Outcome, usize) {
    let row = json!({"type": "object", "properties": {"item": {"type": "string"}, "price": {"type": "integer"}}, "required": ["item", "price"]});
    let schema = json!({
        "type": "object",
        "properties": {"shop": {"type": "string"}, "rows": {"type": "array", "items": row, "minItems": 1}, "total": {"type": "integer"}},
        "required": ["shop", "rows", "total"],
        "x-rules": ["sum(rows.map(row, row.price)) == total"],
    });
    let clerk = Clerk { context_bytes, capacity, ..Clerk::default() };
    let task = Task::new(Schema::new(schema).unwrap(), &[], Options::default()).unwrap();
    (Extractor::new(clerk.clone(), task).extract(text), clerk.bytes_read.load(Ordering::Relaxed))
}

/// From few items and prices, so that many rows are identical.
fn random_ledger(rng: &mut Rng, rows: usize) -> String {
    let prices: Vec<_> = (0..rows).map(|_| rng.u32(1..4)).collect();
    let line = |price| {
        format!(
            "* {} at {price}\n{}",
            crate::common::pick(rng, &["rope", "Seil für Zelte", "抹茶"]),
            crate::common::pick(rng, &["", "", "\n", "Checked.\n"])
        )
    };
    format!("Shop Łódź Ropes\n{}Total {}\n", prices.iter().map(line).collect::<String>(), prices.iter().sum::<u32>())
}

#[test]
fn pieces_give_what_the_whole_would_with_sources_in_the_original() {
    let rng = &mut Rng::with_seed(5);
    for _ in 0..crate::common::rounds(10) {
        let rows = rng.usize(1..900);
        let (text, context) = (random_ledger(rng, rows), rng.usize(600..9000));
        let (outcome, bytes_read) = run(&text, context, 8);
        let found = outcome.as_ref().unwrap_or_else(|failure| panic!("{failure} in a context of {context}"));
        assert_eq!(found.value, ledger(&text));
        assert!(bytes_read < 2 * text.len(), "{bytes_read} bytes read of {}", text.len());
        assert_eq!(run(&text, context, 1).0, outcome);

        let (characters, mut before): (Vec<_>, _) = (text.chars().collect(), 0);
        for index in 0..rows {
            let (start, end) = found.sources[&format!("/rows/{index}/item")];
            assert!(start > before && found.value["rows"][index]["item"] == String::from_iter(&characters[start..end]));
            before = start;
        }
    }
}

#[test]
fn rivals_are_settled_by_their_evidence_and_named() {
    let text = random_ledger(&mut Rng::with_seed(6), 300).replacen("Checked.", "Carried 77", 1);
    let found = run(&text, 1000, 4).0.unwrap();
    assert_eq!(found.value, ledger(&text));
    assert_eq!(found.warnings, ["total: other pieces of the document gave 77"]);
}

#[test]
fn no_part_is_left_out_and_the_merged_value_is_validated() {
    let text = random_ledger(&mut Rng::with_seed(7), 300);
    let failure = |text: &str, context| run(text, context, 4).0.unwrap_err();
    assert_eq!(failure(&text.replace("Total ", "Total 1"), 1000).kind, Some(Kind::Rule));
    assert_eq!(failure(&text.replace("Shop", "At"), 1000).detail, "shop: is required, and was not found in the text");
    assert!(failure(&text.replace("Total", "smudge\nTotal"), 1000).detail.starts_with("in characters "));
    assert_eq!((failure(&text, 20).reason, &*failure(&text, 20).detail), (Reason::BadInput, "no room"));
    assert!(failure(&"word ".repeat(1_000_001), 1000).detail.contains("the limit is 5000000"));
}

#[test]
fn a_field_that_no_piece_gave_is_asked_of_the_passages_that_name_it() {
    let text = random_ledger(&mut Rng::with_seed(8), 300)
        .replace("Shop", "At")
        .replace("Total", "The shop is \"Knots\"\nTotal");
    let found = run(&text, 1000, 4).0.unwrap();
    let (start, end) = found.sources["/shop"];
    assert_eq!(text.chars().take(end).skip(start).collect::<String>(), "Knots");
    assert_eq!(found.warnings, ["shop: was found only on a second look"]);
}

/// Answers each piece by a function of its text.
struct Reader(fn(&str) -> Value, Vec<Reply>);

impl Generator for Reader {
    fn submit(&mut self, request: Request) {
        self.1.push(Reply::new(request.conversation, self.0(&request.turns[0].content).to_string(), Finish::Stop));
    }

    fn poll(&mut self) -> Vec<Reply> {
        std::mem::take(&mut self.1)
    }
}

fn read(schema: Value, text: &str, reader: fn(&str) -> Value) -> Value {
    extraction(schema, text, reader).value
}

fn extraction(schema: Value, text: &str, reader: fn(&str) -> Value) -> formwork::Extraction {
    let task = Task::new(Schema::new(schema).unwrap(), &[], Options { piece_bytes: 600, ..Options::default() });
    Extractor::new(Reader(reader, Vec::new()), task.unwrap()).extract(text).unwrap()
}

#[test]
fn rows_that_share_a_header_and_codes_that_differ_in_case_stay_apart() {
    let text =
        format!("Account KQ in EUR\n{}", (0..400).map(|row| format!("paid {}\n", row % 7 + 10)).collect::<String>());
    let payments = |text: &str| {
        let amounts = text.lines().filter_map(|line| line.strip_prefix("paid "));
        amounts.map(|amount| json!({"account": "KQ", "currency": "EUR", "amount": amount})).collect()
    };
    assert_eq!(read(json!({"type": "array"}), &text, payments), payments(&text));
    assert_eq!(
        read(json!({"type": "array"}), &format!("aB1 Ab1\n{text}"), |_| json!(["aB1", "Ab1"])),
        json!(["aB1", "Ab1"])
    );
    let names = |text: &str| ["aB1", "Ab1", "Rope", "ROPE"].into_iter().filter(|name| text.contains(name)).collect();
    let apart = format!("{text}aB1 Rope\n{text}Ab1 ROPE");
    assert_eq!(read(json!({"type": "array"}), &apart, names).as_array().unwrap().len(), 3);
}

#[test]
fn one_piece_that_finds_a_fact_outweighs_many_that_do_not_even_in_a_recursive_schema() {
    let boss = json!({"anyOf": [{"$ref": "#"}, {"type": "null"}]});
    let schema = json!({"type": "object", "properties": {"renews": {"type": "boolean"}, "title": {"type": "string"}, "boss": boss}});
    let text = format!("{}It renews. The title is lost.", "Nothing happens.\n".repeat(200));
    let value = read(schema, &text, |text| json!({"renews": text.contains("It renews"), "boss": {"renews": false}}));
    assert_eq!(value, json!({"renews": true, "boss": {"renews": false}}));
}

#[test]
fn a_wrong_answer_of_one_piece_does_not_prevent_a_second_look() {
    let filler = "Nothing happens.\n".repeat(100);
    let text = format!("Knots, of Leeds.\n{filler}The home port is Hull.\n{filler}");
    let schema = json!({"type": "object", "properties": {"home_port": {"type": "string"}}});
    let found = extraction(schema, &text, |text| match text.contains("Find home_port") {
        true => json!({"home_port": text.contains("Hull").then_some("Hull")}),
        false => json!({"home_port": text.contains("Leeds").then_some("Leeds")}),
    });
    assert_eq!(found.value, json!({"home_port": "Hull"}));
    assert_eq!(found.warnings[0], r#"home_port: other pieces of the document gave "Leeds""#);
}

#[test]
fn a_piece_that_chose_another_branch_of_a_union_is_named() {
    let branch = |kind| json!({"type": "object", "properties": {"kind": {"const": kind}, "name": {"type": "string"}}});
    let text = format!("Ada\n{}Bob", "Nothing happens.\n".repeat(200));
    let found = extraction(json!({"anyOf": [branch("a"), branch("b")]}), &text, |text| match text.contains("Bob") {
        true => json!({"kind": "b", "name": "Bob"}),
        false => json!({"kind": "a", "name": "Ada"}),
    });
    assert!(found.value["name"] == "Ada" && found.warnings[0].contains("Bob"), "{found:?}");
}
