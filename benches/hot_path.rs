//! Everything between the model and the result: extraction, validation, error wording, grammars and masks.

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use formwork::internals::Grammars;
use formwork::{ModelOptions, Schema, json_line};
use serde_json::{Value, json};
use std::hint::black_box;

fn invoice_schema() -> Schema {
    Schema::open("invoice", &Default::default()).unwrap()
}

fn invoice(lines: usize, amount: Value) -> String {
    let line = |number| json!({"description": format!("Copy paper, box {number}"), "quantity": 4, "unit_price": 21.9, "amount": amount});
    let lines: Vec<_> = (0..lines).map(line).collect();
    json_line(
        &json!({"vendor": "Northgate", "invoice_number": null, "date": "2026-06-17", "currency": "EUR", "line_items": lines, "total": 219.08}),
    )
}

fn extraction(criterion: &mut Criterion) {
    let (schema, clean) = (invoice_schema(), invoice(3, json!(87.6)));
    let replies = [
        ("clean", clean.clone(), true),
        ("fenced", format!("```json\n{clean}\n```"), true),
        (
            "prose",
            format!("<think>It has {{three}} lines.</think>From note [2] I read:\n{clean}\nChecked: {{\"pages\": 1}}"),
            true,
        ),
        ("lenient", clean.replace('"', "'").replace("null", "None").replace("}]", "},] /* all */"), true),
        ("worst case", "{x <[y ".repeat(150_000), false),
    ];
    let mut group = criterion.benchmark_group("extraction");
    for (name, reply, valid) in replies {
        assert_eq!(schema.check_reply(&reply).is_ok(), valid);
        group.throughput(Throughput::Bytes(reply.len() as u64));
        group.bench_function(name, |bencher| bencher.iter(|| schema.check_reply(black_box(&reply))));
    }
}

fn validation(criterion: &mut Criterion) {
    let schema = invoice_schema();
    let mut group = criterion.benchmark_group("validation");
    for (size, lines) in [("small", 1), ("large", 5000)] {
        let valid = invoice(lines, json!(87.6));
        for (verdict, text) in [("invalid", valid.replace("219.08", "null")), ("valid", valid)] {
            assert_eq!(schema.check_json(&text).is_ok(), verdict == "valid");
            group.throughput(Throughput::Bytes(text.len() as u64));
            group.bench_function(format!("{verdict}, {size}"), |bencher| {
                bencher.iter(|| schema.check_json(black_box(&text)))
            });
        }
    }
    let faulty = invoice(100, json!("87.60"));
    group.throughput(Throughput::Elements(100));
    group.bench_function("error wording", |bencher| {
        bencher.iter(|| schema.check_json(black_box(&faulty)).unwrap_err().to_string())
    });
}

/// `FORMWORK_BENCH_MODEL` names the model whose vocabulary to mask.
fn grammar(criterion: &mut Criterion) {
    let model = std::env::var("FORMWORK_BENCH_MODEL").unwrap_or("tiny".into());
    let vocabulary = formwork::load_prompter(&model, &ModelOptions::default()).unwrap().token_environment();
    let mut grammars = Grammars::new(&vocabulary).unwrap();
    let mut group = criterion.benchmark_group("grammar");
    group.throughput(Throughput::Elements(1));
    group.bench_function("compilation", |bencher| bencher.iter(|| grammars.start(&invoice_schema()).unwrap()));

    let (start, tokens) = (grammars.start(&invoice_schema()).unwrap(), vocabulary.tokenize(&invoice(3, json!(87.6))));
    group.throughput(Throughput::Elements(tokens.len() as u64));
    group.bench_function("masks", |bencher| {
        bencher.iter(|| {
            let mut writer = start.clone();
            for &token in &tokens {
                black_box(writer.mask().unwrap());
                assert!(writer.accept(token).unwrap());
            }
        })
    });
}

criterion_group!(benches, extraction, validation, grammar);
criterion_main!(benches);
