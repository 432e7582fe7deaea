//! Schemas, values and rules past a limit are refused in words, and large real ones are not.
//! `benches/limits.py` gives more such schemas to the command and the server.

use formwork::{Kind, Schema, SchemaError};
use serde_json::{Map, Value, json};

fn record(fields: impl IntoIterator<Item = Value>) -> Value {
    let fields: Map<_, _> = fields.into_iter().enumerate().map(|(at, field)| (format!("f{at}"), field)).collect();
    json!({"type": "object", "properties": fields})
}

fn strings(count: usize) -> Value {
    record(vec![json!({"type": "string"}); count])
}

/// Definitions, each of which refers to the next.
fn chain(length: usize, keyword: &str, link: impl Fn(Value) -> Value) -> Value {
    let definition = |at: usize| (format!("d{at}"), link(json!({keyword: format!("#/$defs/d{}", at + 1)})));
    let mut definitions: Map<_, _> = (0..length).map(definition).collect();
    definitions.insert(format!("d{length}"), json!({"type": "string"}));
    json!({"$ref": "#/$defs/d0", "$defs": definitions})
}

/// A record whose fields all refer to one definition.
fn shared(count: usize, definition: Value) -> Value {
    let mut schema = record(vec![json!({"$ref": "#/$defs/shared"}); count]);
    schema["$defs"] = json!({"shared": definition});
    schema
}

fn nested(depth: usize, leaf: Value) -> Value {
    (0..depth).fold(leaf, |inner, _| json!({"f0": inner}))
}

fn assert_past<T>(outcome: Result<T, SchemaError>, limit: &str) {
    match outcome {
        Err(SchemaError::TooLarge(cause)) => assert!(cause.contains(limit), "{cause} does not say {limit}"),
        other => panic!("{limit}: {:?}", other.err()),
    }
}

fn rejection(schema: Value, value: &Value) -> String {
    Schema::new(schema).unwrap().validate(value).unwrap_err().to_string()
}

#[test]
fn a_long_chain_of_references_is_refused() {
    assert_past(Schema::new(chain(3000, "$ref", |link| record([link]))), "256 levels");
    assert_past(Schema::new(chain(3000, "$ref", |link| json!({"items": link}))), "256 levels");
    assert_past(Schema::new(chain(70, "$ref", |link| link)), "64 levels");

    let longest = Schema::new(chain(120, "$ref", |link| record([link]))).unwrap();
    longest.report().unwrap();
    assert!(longest.validate(&nested(120, json!("a"))).is_ok() && longest.validate(&nested(120, json!(1))).is_err());
}

#[test]
fn a_schema_that_doubles_at_each_level_is_refused_whatever_applies_it() {
    let doublings: [fn(Value) -> Value; 7] = [
        |link| json!({"allOf": [link, link]}),
        |link| json!({"anyOf": [link, link]}),
        |link| json!({"oneOf": [link, link]}),
        |link| json!({"if": link, "then": link}),
        |link| json!({"not": link, "else": link}),
        |link| json!({"dependentSchemas": {"a": link, "b": link}}),
        |link| json!({"dependencies": {"a": link, "b": link}}),
    ];
    for doubling in doublings {
        for keyword in ["$ref", "$dynamicRef"] {
            assert_past(Schema::new(chain(40, keyword, doubling)), "that apply to one value");
            assert_past(Schema::new(chain(20, keyword, doubling)), "10000 subschemas that apply to one value");
            Schema::new(chain(6, keyword, doubling)).unwrap();
        }
    }
}

#[test]
fn each_way_through_resources_counts_since_each_is_compiled() {
    let resources = |count: usize| {
        let resource = |at: usize| {
            let mut resource = record((0..count).map(|other| json!({"$ref": format!("urn:r{other}")})));
            resource["$id"] = format!("urn:r{at}").into();
            (format!("r{at}"), resource)
        };
        json!({"$ref": "urn:r0", "$defs": (0..count).map(resource).collect::<Map<_, _>>()})
    };
    Schema::new(resources(5)).unwrap();
    assert_past(Schema::new(resources(12)), "100000 subschemas");
}

#[test]
fn patterns_are_limited_by_what_they_compile_to() {
    let patterns =
        |count, pattern: &str| record((0..count).map(|at| json!({"pattern": pattern.replace('N', &format!("{at}"))})));
    assert_past(Schema::new(patterns(900, r"x\p{L}{150}N")), "compiled patterns");
    assert_past(Schema::new(patterns(1, "x((a|bc){1000}){1000}x")), "compiled patterns");
    assert_past(Schema::new(patterns(1, &r"x(?=[\p{L}]{100}a)".repeat(50))), "compiled patterns");
    assert_past(Schema::new(patterns(1, &"a".repeat(20_001))), "bytes in one pattern");

    let lengths = Schema::new(patterns(20, r"^[\p{L} ]{1,6000N}$")).unwrap();
    assert!(lengths.validate(&json!({"f3": "Zoë"})).is_ok() && lengths.validate(&json!({"f3": "7"})).is_err());
}

#[test]
fn a_schema_too_large_for_a_model_still_validates() {
    let options = |count| json!({"enum": (0..count).map(|at| format!("v{at}")).collect::<Vec<_>>()});
    let tuple = |count, item| json!({"type": "array", "prefixItems": vec![item; count]});
    let cases = [
        (strings(10_000), "5000 fields"),
        (record(vec![strings(100); 100]), "5000 fields"),
        (shared(100, strings(100)), "5000 fields"),
        (shared(100, options(1000)), "50000 options"),
        (tuple(200, json!({"type": "string"})), "128 levels"),
        (chain(4, "$ref", |link| tuple(30, link)), "4000000 bytes"),
        (shared(50, json!({"description": "word ".repeat(20_000)})), "4000000 bytes"),
        (json!({"enum": (0..10_000).map(|at| [at]).collect::<Vec<_>>()}), "steps to write out"),
    ];
    for (schema, limit) in cases {
        let schema = Schema::new(schema).unwrap();
        assert_eq!(schema.validate(&json!(true)).unwrap_err().kind, Kind::Schema);
        assert_past(schema.report(), limit);
    }
}

#[cfg(feature = "model")]
#[test]
fn a_grammar_with_too_many_symbols_is_refused_in_words() {
    let error = formwork::Acceptor::new(&Schema::new(record(vec![json!({}); 2000])).unwrap()).err().unwrap();
    assert!(error.to_string().contains("too big (limit"), "{error}");
}

#[test]
fn work_that_doubles_with_the_depth_of_a_value_is_cut_short() {
    let branch = record([json!({"$ref": "#"})]);
    assert!(
        rejection(json!({"anyOf": [branch, branch]}), &nested(60, json!(1))).contains("saying where is past the limit")
    );
    let first_error = rejection(json!({"allOf": [branch, branch]}), &nested(60, json!(1)));
    assert!(first_error.contains("f0.f0: expected object, got number; listing its other errors"), "{first_error}");

    for keyword in ["$ref", "$dynamicRef"] {
        let branch = json!({"properties": {"f0": {keyword: "#"}}});
        assert_eq!(Schema::new(json!({"allOf": [branch, branch]})).unwrap().validate(&nested(60, json!(1))), Ok(()));
    }

    // This value is valid too, but the validator would try each level twice to find what is unevaluated.
    let closed = |inner, _| json!({"anyOf": [record([inner])], "unevaluatedProperties": false});
    assert!(rejection((0..24).fold(json!(true), closed), &nested(24, json!(1))).contains("past the limit of 50"));
}

#[test]
fn errors_that_would_fill_the_memory_give_way_to_the_first() {
    let options: Vec<_> = (0..5000).map(|at| format!("option {at}")).collect();
    let bounds: Vec<_> = (0..1000).map(|most| json!({"maxItems": most})).collect();
    let long = "name".repeat(10_000);
    let quoting = [json!({"enum": options}), json!({"const": long}), json!({"not": {"title": long}})];
    for schema in quoting.map(|item| json!({"items": item})).into_iter().chain([json!({"allOf": bounds})]) {
        let faults = Schema::new(schema).unwrap().validate(&json!(vec![0; 5000])).unwrap_err().faults;
        assert!(faults.len() == 2 && faults[1].message.contains("its other errors"));
    }
    let each_wrong = Schema::new(json!({"items": {"type": "string"}})).unwrap().validate(&json!(vec![0; 20_000]));
    assert_eq!(each_wrong.unwrap_err().faults.len(), 20_000);
}

#[test]
fn a_value_may_nest_less_deeply_the_longer_its_schemas_chains_are() {
    let mut schema = chain(30, "$ref", |link| link);
    schema["$defs"]["d30"] = record([json!({"$ref": "#"})]);
    assert!(Schema::new(schema.clone()).unwrap().validate(&nested(30, json!({}))).is_ok());
    assert!(rejection(schema, &nested(100, json!({}))).contains("nests deeper than this schema's limit of 31"));
}

#[test]
fn a_rule_may_not_allocate_or_run_without_end() {
    let eightfold = ".map(x, [x,x,x,x,x,x,x,x])".repeat(12);
    let constant = json!([format!("size([1]{eightfold}) > 0")]);
    assert_past(Schema::new(json!({"x-rules": constant})), "even on an empty value");
    assert_past(Schema::new(json!({})).unwrap().with_rules(&constant), "even on an empty value");
    assert_past(Schema::new(json!({"x-rules": vec!["size(self) > 0"; 4000]})), "bytes of rules");

    let rules = [
        format!("size(a{eightfold}) > 0"),
        format!("size(a{}) > 0", ".map(x, {1: x, 2: x, 3: x, 4: x})".repeat(20)),
        format!("size(a.map(x, 'ab'){}) > 0", ".map(x, x + x)".repeat(40)),
        // An error could be swallowed by the `||`.
        format!("size(a{eightfold}) > 0 || true"),
        "size(a.map(x, a.map(y, self))) > 0".into(),
        r"a.all(x, a.all(y, !'a'.matches(r'\w{9}' + string(x) + string(y))))".into(),
    ];
    let value = json!({"a": (0..300).collect::<Value>()});
    for rule in rules {
        assert!(rejection(json!({"x-rules": [rule]}), &value).contains("past the limit"), "{rule}");
    }
    let beside = Schema::new(json!({})).unwrap().with_rules(&json!([format!("size(a{eightfold}) > 0")])).unwrap();
    assert_eq!(beside.validate(&value).unwrap_err().kind, Kind::Rule);
}

#[test]
fn a_long_statement_keeps_to_many_rules() {
    let row = json!({"x-rules": [r"code.matches(r'^\w{2}-\d+$')", "matches(code, '^A')", "count * price == amount"]});
    let rules = vec!["sum(rows.map(r, r.amount)) == total"; 5];
    let schema = Schema::new(json!({"properties": {"rows": {"items": row}, "total": {}}, "x-rules": rules})).unwrap();
    let rows = (0..20_000).map(|at| json!({"code": format!("AB-{at}"), "count": 2, "price": 1.25, "amount": 2.5}));
    let mut statement = json!({"rows": rows.collect::<Value>(), "total": 50_000});
    assert_eq!(schema.validate(&statement), Ok(()));
    statement["rows"][7]["code"] = "AB".into();
    assert!(schema.validate(&statement).unwrap_err().to_string().starts_with("rows[7]: the rule `code.matches"));
}
