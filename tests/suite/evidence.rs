//! Grounding, over a scripted generator: what must be refused, and what must survive.

use formwork::testing::ScriptedGenerator;
use formwork::{DateOrder, Example, Extractor, Kind, Options, Outcome, Schema, Task};
use serde_json::{Value, json};

fn run_with(field: &Value, text: &str, reply: Value, examples: &[(&str, Value)], options: Options) -> Outcome {
    let schema = Schema::new(json!({"type": "object", "properties": {"x": field}, "required": ["x"]})).unwrap();
    let examples: Vec<_> =
        examples.iter().map(|(text, gold)| Example { text: (*text).into(), gold: json!({"x": gold}) }).collect();
    let task = Task::new(schema, &examples, Options { max_attempts: 1, ..options }).unwrap();
    Extractor::new(ScriptedGenerator::new([json!({"x": reply}).to_string()]), task).extract(text)
}

fn run(field: &Value, text: &str, reply: impl Into<Value>) -> Outcome {
    run_with(field, text, reply.into(), &[], Options::default())
}

fn formatted(format: &str) -> Value {
    json!({"type": "string", "format": format})
}

#[derive(Debug, PartialEq)]
enum Verdict {
    Stated,
    Warned,
    Refused,
}
use Verdict::*;

fn verdict(outcome: Outcome) -> Verdict {
    match outcome {
        Ok(found) if found.sources.contains_key("/x") => Stated,
        Ok(found) => {
            assert!(found.warnings[0].starts_with("x: ") && found.warnings[0].ends_with("has no evidence in the text"));
            Warned
        }
        Err(failure) => {
            assert_eq!(failure.kind, Some(Kind::Ungrounded), "{failure}");
            Refused
        }
    }
}

#[test]
fn an_address_must_be_in_the_document_whole() {
    let cases = [
        ("email", "Write to <Ada.King@Example.org>.", "ada.king@example.org", Stated),
        ("email", "連絡はada@example.orgまで", "ada@example.org", Stated),
        ("email", "ada@example.org.Thanks", "ada@example.org", Stated),
        ("email", "Write to ada.king@example.org", "king@example.org", Refused),
        ("email", "Write to ada@example.org.uk", "ada@example.org", Refused),
        ("email", "Ada of Example Ltd", "ada@example.org", Refused),
        ("uri", "See www.example.org/shop.", "https://www.example.org/shop/", Stated),
        ("uri", "See example.org/shop", "https://example.org", Stated),
        ("uri", "See example.org/shop-front", "https://example.org/shop", Refused),
        ("uri", "Write to ada@example.org", "https://example.org", Refused),
        ("uri", "See example.org/docs/a?id=7", "https://example.org/docs", Refused),
        ("uri", "See example.org/aBcD", "https://example.org/abcd", Refused),
        ("email", "Ask ada king@example.org", "adaking@example.org", Refused),
        ("email", "Ask o'king@example.org", "king@example.org", Refused),
        ("email", "Ask 'ada.king@\nexample.org'", "ada.king@example.org", Stated),
    ];
    for (format, text, value, expected) in cases {
        assert_eq!(verdict(run(&formatted(format), text, value)), expected, "{value} in {text}");
    }
    assert_eq!(verdict(run(&json!({"type": "string"}), "Ask Ada", "Ada <ada@example.org>")), Refused);
}

#[test]
fn a_date_needs_a_basis() {
    let cases = [
        ("Rechnung vom 4. März 2026", "2026-03-04", Stated),
        ("le 1er août 2026", "2026-08-01", Stated),
        ("4 de marzo de 2026", "2026-03-04", Stated),
        ("2026年3月4日", "2026-03-04", Stated),
        ("Room 7 March 4th, 2026", "2026-03-04", Stated),
        ("the twenty-first of May, 2026", "2026-05-21", Stated),
        ("25-Feb-17 07:43", "2017-02-25", Stated),
        ("batch 20260304", "2026-03-04", Stated),
        ("Tue, 3 Mar 2026 10:00", "2026-03-03", Stated),
        ("Issued 4 March 2026, net 30", "2026-04-03", Warned),
        ("From 4 March 2026 for two years", "2028-03-03", Warned),
        ("Issued 31 January 2026, due in a month", "2026-02-28", Warned),
        ("Sent 4 March 2026. Come next Friday.", "2026-03-13", Warned),
        ("3-5 March 2026", "2026-03-03", Warned),
        ("Due on 17 June", "2026-06-17", Warned),
        ("The fair runs March 10-12.", "2026-03-10", Warned),
        ("March 3, 10am", "2026-03-03", Warned),
        ("4 maaliskuuta 2026", "2026-03-04", Warned),
        ("Valid through March 2026", "2026-03-31", Warned),
        ("Due on 17 June", "1766-06-17", Refused),
        ("Issued 4 March 2026", "2026-04-03", Refused),
        ("Issued 4 March 2026", "2023-03-04", Refused),
        ("The invoice will follow in 30 days.", "2026-03-04", Refused),
    ];
    for (text, value, expected) in cases {
        assert_eq!(verdict(run(&formatted("date"), text, value)), expected, "{value} in {text}");
    }
    let string = json!({"type": "string"});
    assert_eq!(verdict(run(&string, "Paid 2026-03-04", "March 4, 2026")), Stated);
    assert_eq!(verdict(run(&string, "Paid in full", "March 4, 2026")), Refused);
}

#[test]
fn a_time_of_day_is_found_in_its_usual_spellings_and_an_invented_one_is_named() {
    let cases = [
        ("at 10:30", "10:30:00Z", Stated),
        ("at 3 p.m.", "15:00:00Z", Stated),
        ("at 3:15", "15:15:00+01:00", Stated),
        ("um 14.30 Uhr", "14:30:00Z", Stated),
        ("à 9h05", "09:05:00Z", Stated),
        ("at noon", "12:00:00Z", Stated),
        ("at 12:10am", "00:10:00Z", Stated),
        ("at 3am", "15:00:00Z", Warned),
        ("at 03:15", "15:15:00Z", Warned),
        ("for 10 people", "10:00:00Z", Warned),
    ];
    for (text, value, expected) in cases {
        assert_eq!(verdict(run(&formatted("time"), text, value)), expected, "{value} in {text}");
    }
    let warnings = |value| run(&formatted("date-time"), "On 3 March 2026 at 10:30", value).unwrap().warnings;
    assert!(warnings("2026-03-03T10:30:00Z").is_empty() && warnings("2026-03-03T00:00:00Z").is_empty());
    assert!(warnings("2026-03-03T23:59:00Z")[0].starts_with("x: the time of day"));
}

#[test]
fn a_date_in_figures_follows_the_order_that_is_settled() {
    let read = |text: &str, value: &str, date_order| {
        let found = run_with(&formatted("date"), text, value.into(), &[], Options { date_order, ..Options::default() })
            .unwrap();
        assert!(found.sources.contains_key("/x"), "{text}");
        (
            found.value["x"].as_str().unwrap().to_owned(),
            found.warnings.iter().any(|warning| warning.contains("is ambiguous")),
        )
    };
    let (march, april) = ("2026-03-04", "2026-04-03");
    let cases = [
        ("Due 03/04/2026", None, None),
        ("Due 03/04/26", None, None),
        ("Due 03/04/2026, by section 4.2.10 of version 2.13.15", None, None),
        ("Fertilizer 20-10-10, firmware 10.11.12. Due 03/04/2026", None, None),
        ("Sort code 20-12-45. Due 03/04/2026", Some(DateOrder::MonthFirst), Some(march)),
        ("Fällig am 03.04.26", None, Some(april)),
        ("Due 03/04/2026", Some(DateOrder::DayFirst), Some(april)),
        ("Due 03/04/2026", Some(DateOrder::MonthFirst), Some(march)),
        ("Sent 25/03/2026, due 03/04/2026", None, Some(april)),
        ("Sent 02/25/2026, due 03/04/2026", Some(DateOrder::DayFirst), Some(march)),
        ("Due (dd/mm/yyyy): 03/04/2026", None, Some(april)),
        ("Fällig am 03.04.2026", None, Some(april)),
        ("Sent 25/03/2026 or 03/25/2026, due 03/04/2026", None, None),
    ];
    for (text, order, settled) in cases {
        for said in [march, april] {
            assert_eq!(
                read(text, said, order),
                (settled.unwrap_or(said).to_owned(), settled.is_none()),
                "{said} in {text}"
            );
        }
    }
    assert_eq!(read("Due 03/04/2026, that is 3 April 2026", april, None), (april.to_owned(), false));
    assert_eq!(read("Due 04/04/2026", "2026-04-04", None), ("2026-04-04".to_owned(), false));
}

#[test]
fn an_invention_becomes_null_or_goes_where_the_schema_allows_and_the_result_says_so() {
    let found = run(&json!({"type": ["string", "null"], "format": "email"}), "Ask Ada", "ada@example.org").unwrap();
    assert_eq!(found.value, json!({"x": null}));
    assert_eq!(found.warnings, [r#"x: the text does not hold the address "ada@example.org", so it is null"#]);

    let mails = json!(["a@example.org", "b@example.org", "c@example.org", "d@example.org"]);
    let found = run(&json!({"items": formatted("email")}), "b@example.org, d@example.org", mails.clone()).unwrap();
    assert_eq!(
        (&found.value["x"], found.sources["/x/1"], found.warnings.len()),
        (&json!([mails[1], mails[3]]), (15, 28), 2)
    );
    assert_eq!(verdict(run(&json!({"items": formatted("email"), "minItems": 3}), "b@example.org", mails)), Refused);

    let row = json!({"properties": {"name": {"type": "string"}, "mail": formatted("email")}, "required": ["mail"]});
    let rows = json!([{"name": "Ada", "mail": "ada@example.org"}]);
    assert_eq!(run(&json!({"items": row}), "Nobody came", rows.clone()).unwrap().value["x"], json!([]));
    assert_eq!(verdict(run(&json!({"items": row}), "Ada came", rows)), Refused);
}

#[test]
fn a_copied_field_is_spelt_as_the_document_has_it_or_is_refused() {
    let copied = json!({"type": "string", "x-source": "copied"});
    let text = "EDDIE’S ATTIC (EAST)\r\nNO 2A, Mill Lane.\nRef AB12 \"spare\" 抹茶ラテ";
    let cases = [
        ("Eddie's Attic (East)", Some("EDDIE’S ATTIC (EAST)")),
        ("No. 2A Mill Lane", Some("NO 2A, Mill Lane")),
        ("(EAST)\nNO 2A", Some("(EAST)\nNO 2A")),
        ("12", Some("12")),
        ("\"spare\"", Some("\"spare\"")),
        ("抹茶", Some("抹茶")),
        ("Mill Lan", None),
        ("Mill Road", None),
    ];
    for (said, expected) in cases {
        let value = run(&copied, text, said).ok().map(|found| found.value["x"].clone());
        assert_eq!(value, expected.map(Value::from), "{said}");
    }
    for (said, expected) in [("1,250", Refused), ("1.5 mg", Refused), ("1234", Stated)] {
        assert_eq!(verdict(run(&copied, "12.50 for 15 mg of 1,234", said)), expected, "{said}");
    }
    assert_eq!(run(&copied, text, Value::Null).unwrap_err().detail, "x: is required, and was not found in the text");
    assert_eq!(verdict(run(&json!({"type": "number", "x-source": "copied"}), "12.50", 13)), Refused);
}

#[test]
fn an_unedited_schema_is_judged_by_its_examples_and_its_descriptions() {
    let string = json!({"type": "string"});
    let judged = |examples: &[(&str, Value)], value: &str| {
        verdict(run_with(&string, "Paid 12 € to Lark", value.into(), examples, Options::default()))
    };
    let names = [("To Wren", json!("Wren")), ("To Finch", json!("Finch")), ("To Robin", json!("Robin"))];
    assert_eq!(
        [judged(&names, "Lark"), judged(&names, "Swift"), judged(&names[..1], "Swift")],
        [Stated, Refused, Warned]
    );
    assert_eq!(judged(&names[..1], "Wren"), Refused);
    assert_eq!(judged(&[("5 EUR", json!("EUR")), ("6 USD", json!("USD")), ("7 GBP", json!("GBP"))], "EUR"), Warned);

    let described =
        |description: &str| verdict(run(&json!({"type": "string", "description": description}), "To Lark", "Swift"));
    assert_eq!([described("The name, as printed"), described("In your words, not verbatim")], [Refused, Warned]);
    assert_eq!(
        verdict(run_with(
            &json!({"type": "string", "x-source": "read"}),
            "To Lark",
            "Swift".into(),
            &names,
            Options::default()
        )),
        Warned
    );

    let summaries = [("Rain at 3", json!("It is going to rain in the afternoon"))];
    assert!(
        run_with(&string, "Sun at 9", "The morning is bright".into(), &summaries, Options::default())
            .unwrap()
            .warnings
            .is_empty()
    );
}

#[test]
fn enums_booleans_inferred_fields_and_requests_are_exempt() {
    let made_up = json!({"type": "string", "format": "date", "x-source": "inferred"});
    for (field, value) in [
        (json!({"enum": ["2026-03-04", "never"]}), json!("2026-03-04")),
        (json!({"type": "boolean"}), json!(true)),
        (made_up, json!("2026-03-04")),
    ] {
        assert!(run(&field, "Soon", value).unwrap().warnings.is_empty());
    }
    let request = Options { grounded: false, ..Options::default() };
    assert!(
        run_with(&formatted("email"), "Make one up", "a@example.org".into(), &[], request).unwrap().warnings.is_empty()
    );
}

#[test]
fn a_source_lies_in_its_own_row_or_after_its_label() {
    let text = "2 x Rope 9.00\n2 x Peg 9.00\n2 x Rope 9.00\nTotal 9.00";
    let schema = Schema::new(json!({})).unwrap();
    let row = |name| json!({"count": 2, "name": name, "price": 9});
    let reply = json!({"rows": [row("Rope"), row("Peg"), row("Rope")], "total": 9});
    let found = Extractor::new(
        ScriptedGenerator::new([reply.to_string()]),
        Task::new(schema, &[], Options::default()).unwrap(),
    )
    .extract(text)
    .unwrap();
    for (pointer, &(start, _)) in &found.sources {
        let line = text[..start].matches('\n').count();
        assert!(
            pointer.starts_with(&format!("/rows/{line}/")) || (pointer == "/total" && line == 3),
            "{pointer} on line {line}"
        );
    }
    assert_eq!(found.sources.len(), 10);
    let found = run(&json!({}), "4 x Paper, A4", json!([{"count": 4, "name": "Paper, A4"}])).unwrap();
    assert_eq!(found.sources["/x/0/count"], (0, 1));
}

#[test]
fn a_list_that_asks_for_copies_holds_no_misspelt_item() {
    let kept = |description: &str| {
        let list = json!({"type": "array", "items": {"type": "string"}, "description": description});
        let reply = json!(["Harbour Ropes", "Harbor Rope Co"]);
        run(&list, "Signed by Harbour Ropes", reply).unwrap().value["x"].take()
    };
    assert_eq!(kept("Each name, copied exactly"), json!(["Harbour Ropes"]));
    assert_eq!(kept("Each name"), json!(["Harbour Ropes", "Harbor Rope Co"]));
}

#[test]
fn each_of_thousands_of_equal_values_gets_its_own_place() {
    let rng = &mut fastrand::Rng::with_seed(1);
    let bits: Vec<_> = (0..20_000).map(|_| rng.u8(..2)).collect();
    let text: String = bits.iter().map(|bit| format!("{bit}\n")).collect();
    let options = Options { piece_bytes: text.len(), ..Options::default() };
    let found = run_with(&json!({"items": {"type": "integer"}}), &text, json!(bits), &[], options).unwrap();
    for index in 0..bits.len() {
        assert_eq!(found.sources[&format!("/x/{index}")], (2 * index, 2 * index + 1));
    }
}
