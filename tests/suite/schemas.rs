//! Loading schemas, the wording of errors, rules, and the report.

use crate::common::{oracle, random_schema, random_value};
use fastrand::Rng;
use formwork::{Enforcer, Kind, ReadySchema, Schema, SchemaError, SchemaOptions};
use serde_json::{Value, json};

fn errors(schema: &Schema, text: &str) -> String {
    schema.check_json(text).err().map(|rejection| rejection.to_string()).unwrap_or_default()
}

fn open(name: &str) -> Result<Schema, SchemaError> {
    Schema::open(name, &SchemaOptions::default())
}

#[test]
fn errors_are_specific_and_list_every_fault() {
    let found =
        errors(&open("metadata").unwrap(), r#"{"title": "", "tags": "rust", "difficulty": "medium", "extra": 1}"#);
    let expected = [
        "title: has 0 characters, but the minimum is 1",
        "tags: expected array, got string",
        r#"difficulty: "medium" is not one of [beginner, intermediate, advanced]"#,
        "extra: field is not allowed",
    ];
    assert_eq!(found.split("; ").collect::<std::collections::BTreeSet<_>>(), expected.into());
}

#[test]
fn a_union_reports_the_branch_that_was_meant() {
    let schema = Schema::new(crate::common::document_case("pydantic-route-schema")["schema"].clone()).unwrap();
    let stop = |handover: &str, next: &str| {
        errors(&schema, &format!(r#"{{"first_stop": {{"place": "x", "handover": {handover}, "next_stop": {next}}}}}"#))
    };
    assert_eq!(stop(r#"{"method": "locker"}"#, "null"), "first_stop.handover.box: required field is missing");
    assert_eq!(
        stop(r#"{"method": "drone"}"#, "null"),
        r#"first_stop.handover.method: "drone" is not one of [locker, doorstep]"#
    );
    assert_eq!(stop(r#"{"method": "doorstep"}"#, "3"), "first_stop.next_stop: expected object or null, got number");
}

#[test]
fn a_fault_deep_in_a_recursive_union_is_refused_without_trying_every_branch() {
    let branch = |name| json!({"type": "object", "properties": {"op": {"const": name}, "arg": {"$ref": "#"}}});
    let branches: Vec<_> = ["a", "b", "c", "d"].map(branch).into_iter().chain([json!({"type": "integer"})]).collect();
    let schema = Schema::new(json!({"anyOf": branches})).unwrap();
    let nested = |depth, leaf: &str| format!("{}{leaf}{}", r#"{"op": "d", "arg": "#.repeat(depth), "}".repeat(depth));
    assert!(schema.read_reply(&nested(9, "1")).is_ok());
    assert!(errors(&schema, &nested(4, "true")).starts_with("arg.arg.arg.arg: "));
    for reply in [nested(12, "true"), format!("Sure: {}", nested(12, "true"))] {
        assert!(schema.read_reply(&reply).unwrap_err().to_string().contains("saying where is past the limit"));
    }
}

#[test]
fn a_misspelt_source_is_an_error() {
    let error = Schema::new(json!({"type": "string", "x-source": "copy"})).and_then(|schema| schema.report());
    assert!(error.unwrap_err().to_string().contains("`copied`, `read`, `inferred`"));
}

#[test]
fn verdicts_agree_with_the_validators_own_route() {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..crate::common::rounds(500) {
        let source = random_schema(rng, 2);
        let (schema, oracle) = (Schema::new(source.clone()).unwrap(), oracle(&source));
        for value in (0..40).map(|_| random_value(rng, 2)) {
            let verdict = schema.validate(&value);
            assert_eq!(verdict.is_ok(), oracle.is_valid(&value), "{source} {value}");
            assert!(verdict.err().is_none_or(|rejection| !rejection.faults.is_empty()), "{source} {value}");
        }
    }
}

#[test]
fn numbers_are_compared_exactly() {
    let schema =
        Schema::new(formwork::parse_json(r#"{"maximum": 9007199254740992.5, "multipleOf": 0.1}"#).unwrap()).unwrap();
    assert_eq!(errors(&schema, "9007199254740992.5"), "");
    assert_eq!(errors(&schema, "9007199254740992.6"), "9007199254740992.6 is above the maximum of 9007199254740992.5");
    assert!(errors(&schema, "0.30000000000000001").contains("multiple of"));
    let small = Schema::new(json!({"maximum": 100, "exclusiveMinimum": 0})).unwrap();
    assert!(small.check_json("100.00000000000000001").is_err() && small.check_json("1e-400").is_ok());
}

#[test]
fn references_lead_to_files_and_never_to_the_network() {
    let folder = tempfile::tempdir().unwrap();
    let save = |name: &str, schema: Value| {
        std::fs::write(folder.path().join(name), format!("\u{feff}{schema}")).unwrap();
        open(folder.path().join(name).to_str().unwrap())
    };
    save("money types.json", json!({"$defs": {"cents": {"type": "integer"}}})).unwrap();
    for id in [json!({}), json!({"$id": "https://example.org/schemas/order.json"})] {
        let mut order = id;
        order["properties"] = json!({"total": {"$ref": "money%20types.json#/$defs/cents"}});
        let schema = save("order.json", order).unwrap();
        assert_eq!(errors(&schema, r#"{"total": 1.5}"#), "total: expected integer, got number");
        schema.report().unwrap();
    }
    assert!(
        save("far.json", json!({"$ref": "https://example.org/x.json"}))
            .err()
            .unwrap()
            .to_string()
            .contains("nothing is fetched")
    );
    assert!(Schema::new(json!({"$ref": format!("file://{}/order.json", folder.path().display())})).is_err());
}

#[test]
fn older_drafts_load_without_naming_themselves() {
    let tuple = Schema::new(json!({"items": [{"type": "string"}], "additionalItems": false})).unwrap();
    assert!(tuple.validate(&json!(["a"])).is_ok() && tuple.validate(&json!(["a", 1])).is_err());
    let id = Schema::new(json!({"$schema": "http://json-schema.org/draft-07/schema#", "format": "uuid"})).unwrap();
    assert!(
        id.validate(&json!("3f2b8c1e-9d4a-4b6e-8a57-0c1d2e3f4a5b")).is_ok() && id.validate(&json!("nope")).is_err()
    );
    let positive = Schema::new(json!({"minimum": 0, "exclusiveMinimum": true})).unwrap();
    assert!(positive.validate(&json!(1)).is_ok() && positive.validate(&json!(0)).is_err());
}

#[test]
fn broken_and_unsatisfiable_schemas_are_refused() {
    let cases = [
        (json!({"$ref": "#"}), "refers only to itself"),
        (
            json!({"properties": {"a": {"$ref": "#/$defs/a"}}, "$defs": {"a": {"$ref": "#/$defs/b"}, "b": {"allOf": [{"$ref": "#/$defs/a"}]}}}),
            "refers only to itself",
        ),
        (json!({"type": "strng"}), "at /type"),
        (json!({"$ref": "#/$defs/missing"}), "missing"),
        (json!({"type": "integer", "minimum": 5, "maximum": 4}), "no value can satisfy"),
        (json!({"type": "string", "enum": [1, 2]}), "no value can satisfy"),
        (json!({"type": "object", "required": ["a"], "additionalProperties": false}), "no value can satisfy"),
        (json!({"type": "object", "required": ["a"], "properties": {"a": {"$ref": "#"}}}), "no value can satisfy"),
        (json!({"properties": {"end": {}}, "x-rules": ["ned > 0"]}), "`ned`, which is not a field"),
        (json!({"x-rules": ["1 +"]}), "not valid CEL"),
        (
            json!({"$schema": "http://json-schema.org/draft-07/schema#", "$ref": "#/definitions/a", "definitions": {"a": {}}, "x-rules": ["false"]}),
            "beside $ref",
        ),
    ];
    for (schema, cause) in cases {
        let error =
            Schema::new(schema.clone()).and_then(|schema| schema.report()).err().unwrap_or_else(|| panic!("{schema}"));
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert!(open("no/such.json").err().unwrap().to_string().contains("cannot read the schema no/such.json"));
    assert!(open("age years").err().unwrap().to_string().contains(r#"age: "years" is not a type"#));
}

#[test]
fn a_field_list_is_a_schema() {
    let schema = open("name, age int?, tags [], scores number[], size S|M?: the label's size, due date").unwrap();
    let expected = json!({
        "name": {"type": "string"},
        "age": {"type": ["integer", "null"]},
        "tags": {"type": "array", "items": {"type": "string"}},
        "scores": {"type": "array", "items": {"type": "number"}},
        "size": {"type": ["string", "null"], "enum": ["S", "M", null], "description": "the label's size"},
        "due": {"type": "string", "format": "date"},
    });
    assert_eq!(schema.source()["properties"], expected);
    assert_eq!(open("name: str, age: int?").unwrap().source(), open("name, age int?").unwrap().source());
    assert_eq!(schema.source()["required"].as_array().unwrap().len(), 6);
}

#[test]
fn a_field_list_means_the_same_however_it_was_typed() {
    let cases = [
        ("age\u{a0}int, due\u{c}date", "age int, due date"),
        ("name\rage int: in years, whole", "name\nage int: in years, whole"),
        ("size S||M|S|", "size S|M"),
        ("size: S|M: on the label", "size S|M: on the label"),
        ("kind: the kind: a|b", "kind str: the kind: a|b"),
        ("note: yes|", "note str: yes|"),
    ];
    for (typed, clean) in cases {
        let [typed, clean] = [typed, clean].map(|list| Schema::from_field_list(list).unwrap());
        assert_eq!(typed.source(), clean.source());
    }
    assert_eq!(open("at: 9:30|10:00").unwrap().source()["properties"]["at"]["enum"], json!(["9:30", "10:00"]));
    assert!(open("size S|").err().unwrap().to_string().contains("is not a type"));
}

#[test]
fn the_ready_schemas_examples_are_valid() {
    for ready in ReadySchema::ALL {
        let examples = formwork::Example::read_lines(ready.examples).unwrap();
        assert!(examples.len() >= 2 && !ready.sample.is_empty());
        formwork::Task::new(open(ready.name).unwrap(), &examples, Default::default()).unwrap();
    }
}

#[test]
fn rules_hold_or_give_their_message() {
    let cases = [
        (
            "end > start",
            r#"{"start": "2026-03-01", "end": "2026-03-02"}"#,
            r#"{"start": "2026-03-01", "end": "2026-02-28"}"#,
        ),
        (
            "end == null || timestamp(end) > timestamp(start)",
            r#"{"start": "2026-03-01T10:00:00Z"}"#,
            r#"{"start": "2026-03-01T10:00:00Z", "end": "2026-03-01T11:00:00+02:00"}"#,
        ),
        (
            "type != 'premium' || size(perks) > 0",
            r#"{"type": "basic", "perks": []}"#,
            r#"{"type": "premium", "perks": []}"#,
        ),
        (
            "['@a.example', '@b.example'].exists(d, self.email.endsWith(d))",
            r#"{"email": "x@b.example"}"#,
            r#"{"email": "x@c.example"}"#,
        ),
        (
            "sum(lines.map(l, l.price * l.count)) == total",
            r#"{"lines": [{"price": 0.1, "count": 3}, {"price": 2, "count": 1}], "total": 2.30}"#,
            r#"{"lines": [{"price": 0.1, "count": 3}], "total": 0.30000000000000004}"#,
        ),
        (
            "prices.sum() + 1 == total",
            r#"{"prices": [90071992547409.93, 73400918226450017733], "total": 73401008298442565143.93}"#,
            r#"{"prices": [90071992547409.93], "total": 90071992547410.94}"#,
        ),
        (
            "round(net * 0.19, 2) == tax && abs(-tax) == tax",
            r#"{"net": 184.10, "tax": 34.98}"#,
            r#"{"net": 184.10, "tax": 34.97}"#,
        ),
        (
            "rates[size(rates) - 1] in [7, 5.5] && rates.exists_one(r, r / 2 == 2.5)",
            r#"{"rates": [5, 5.50]}"#,
            r#"{"rates": [5, 6]}"#,
        ),
    ];
    for (rule, good, bad) in cases {
        let rules = json!([{"rule": rule, "message": "broken"}]);
        for schema in [
            Schema::new(json!({"x-rules": rules})).unwrap(),
            Schema::new(json!({})).unwrap().with_rules(&rules).unwrap(),
        ] {
            assert_eq!((errors(&schema, good), errors(&schema, bad)), (String::new(), "broken".into()), "{rule}");
            assert_eq!(schema.check_json(bad).unwrap_err().kind, Kind::Rule);
        }
    }
}

#[test]
fn rules_apply_at_any_depth_once_the_schema_holds() {
    let line = json!({"type": "object", "properties": {"low": {"type": "number"}, "high": {"type": "number"}}, "x-rules": ["low <= high"]});
    let schema = Schema::new(json!({"items": {"anyOf": [line, {"type": "null"}]}})).unwrap();
    assert_eq!(errors(&schema, r#"[null, {"low": 2, "high": 1}]"#), "[1]: the rule `low <= high` does not hold");
    assert_eq!(errors(&schema, r#"[{"low": "2", "high": 1}]"#), "[0].low: expected number, got string");
    assert!(errors(&schema, r#"[{"low": 2}]"#).contains("could not be evaluated"));
}

#[test]
fn a_rule_has_a_cost_limit() {
    let schema = Schema::new(json!({"x-rules": ["self.all(a, self.all(b, self.all(c, a + b + c >= 0)))"]})).unwrap();
    assert!(schema.validate(&(0..10).collect()).is_ok());
    assert!(schema.validate(&(0..1000).collect()).unwrap_err().to_string().contains("past the limit"));
}

#[test]
fn the_report_names_each_keywords_enforcer_and_advises() {
    let deep = (0..3).fold(
        json!({"type": "object", "properties": {}}),
        |inner, _| json!({"type": "object", "properties": {"in": inner}}),
    );
    let properties =
        json!({"status": {"type": "string", "format": "mood"}, "n": {"maximum": 5, "description": "d"}, "deep": deep});
    let report =
        Schema::new(json!({"properties": properties, "required": ["status"], "not": {"type": "null"}, "maxlength": 3}))
            .unwrap()
            .report()
            .unwrap();
    let expected = [
        ("/required", Enforcer::Mask),
        ("/properties/status/type", Enforcer::Mask),
        ("/properties/n/maximum", Enforcer::Validator),
        ("/not/type", Enforcer::Validator),
        ("/properties/status/format", Enforcer::Nobody),
        ("/maxlength", Enforcer::Nobody),
    ];
    for (at, enforcer) in expected {
        assert_eq!(
            report.keywords.iter().find(|found| found.at == at).map(|found| found.enforced_by),
            Some(enforcer),
            "{at}"
        );
    }
    let advice = open("status str").unwrap().report().unwrap().advice.join("\n") + &report.advice.join("\n");
    for expected in
        ["status: has no description", "status: is free text", "status: is required", "deep.in.in: objects nest"]
    {
        assert!(advice.contains(expected), "{advice}");
    }
}
