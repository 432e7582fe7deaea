"""Schemas that are small to write and vast to work with, each with a value that shows it. limits.py runs them."""

import json
from collections.abc import Callable, Iterator
from typing import Any

Schema = dict[str, Any]
STRING: Schema = {"type": "string"}
ROOT: Schema = {"$ref": "#"}


def record(fields: Schema) -> Schema:
    return {"type": "object", "properties": fields}


def chain(length: int, link: Callable[[Schema], Schema], keyword: str = "$ref") -> Schema:
    """Definitions, each of which refers to the next."""
    definitions = {f"d{at}": link({keyword: f"#/$defs/d{at + 1}"}) for at in range(length)}
    return {"$ref": "#/$defs/d0", "$defs": {**definitions, f"d{length}": STRING}}


def nested(depth: int, wrap: Callable[[Any], Any], inner: Any) -> Any:
    for _ in range(depth):
        inner = wrap(inner)
    return inner


def deep(depth: int, leaf: Any) -> Any:
    return nested(depth, lambda inner: {"a": inner}, leaf)


def resources(length: int) -> Schema:
    """Each path through these resources is a dynamic scope of its own."""
    definitions: Schema = {}
    for at in range(length + 1):
        fields = {side: {"$ref": f"urn:{side}{at + 1}"} for side in "ab" if at < length}
        definitions |= {f"{side}{at}": {"$id": f"urn:{side}{at}", **record(fields)} for side in "ab"}
    return {"$ref": "urn:a0", "$defs": definitions}


def references() -> Iterator[tuple[str, Schema, Any]]:
    yield "3,000 objects in a chain", chain(3000, lambda link: record({"a": link})), {}
    yield "3,000 lists in a chain", chain(3000, lambda link: {"type": "array", "items": link}), []
    yield "3,000 references in a chain", chain(3000, lambda link: link), 1
    ring = chain(3000, lambda link: record({"a": link}))
    ring["$defs"]["hub"] = record({name: {"$ref": f"#/$defs/{name}"} for name in reversed(ring["$defs"])})
    ring["$defs"]["d3000"] = record({"a": {"$ref": "#/$defs/d0"}})
    yield "3,000 objects in a ring", {**ring, "$ref": "#/$defs/hub"}, {}
    twice: dict[str, Callable[[Schema], Schema]] = {
        "allOf": lambda link: {"allOf": [link, link]},
        "anyOf": lambda link: {"anyOf": [link, link]},
        "oneOf": lambda link: {"oneOf": [link, link]},
        "if": lambda link: {"if": link, "then": link, "else": link},
        "not": lambda link: {"not": {"not": link}, **link},
        "dependentSchemas": lambda link: {"dependentSchemas": {"a": link, "b": link}},
    }
    for name, link in twice.items():
        yield f"40 levels of {name}", chain(40, link), {"a": 1, "b": 1}
    yield "40 levels of $dynamicRef", chain(40, twice["allOf"], "$dynamicRef"), 1
    yield "8 levels of allOf, ten wide", chain(8, lambda link: {"allOf": [link] * 10}), 1
    clique = {"type": "string", "anyOf": [{"$ref": f"#/$defs/d{at}"} for at in range(14)]}
    yield "14 unions of each other", {**clique, "$defs": {f"d{at}": clique for at in range(14)}}, 1
    yield "2^25 dynamic scopes", resources(25), {}
    yield "tuples of tuples", chain(6, lambda link: {"type": "array", "prefixItems": [link] * 200}), 1
    fork = chain(14, lambda link: {"anyOf": [{**record({"a": link}), "required": [f"k{at}"]} for at in range(8)]})
    yield "14 levels of unions of objects", fork, deep(14, 1)


def values() -> Iterator[tuple[str, Schema, Any]]:
    branch = record({"a": ROOT})
    yield "allOf doubles with the value", {"allOf": [branch, branch]}, deep(60, 1)
    yield "anyOf doubles with the value", {"anyOf": [branch, branch]}, deep(60, 1)
    yield "patterns double with the value", {**branch, "patternProperties": {"a": ROOT, ".": ROOT}}, deep(60, 1)
    for keyword, draft in [("$ref", "2020-12"), ("$dynamicRef", "2020-12"), ("$recursiveRef", "2019-09")]:
        loose = {"properties": {"a": {keyword: "#"}}}
        doubled = {"$schema": f"https://json-schema.org/draft/{draft}/schema", "allOf": [loose, loose]}
        yield f"{keyword} doubles with a valid value", doubled, deep(60, 1)
    looping = {"allOf": [ROOT, {"properties": {"a": ROOT}}], "properties": {"a": ROOT}}
    yield "a loop doubles with a valid value", {"anyOf": [looping]}, deep(60, 1)
    closed = {"anyOf": [branch, branch, {"type": "integer"}], "unevaluatedProperties": False}
    yield "unevaluatedProperties, valid", closed, deep(60, 1)
    inline = nested(24, lambda inner: {"anyOf": [record({"a": inner})], "unevaluatedProperties": False}, True)
    yield "unevaluatedProperties, inline", inline, deep(24, 1)
    listed = nested(24, lambda inner: {"contains": inner, "unevaluatedItems": False}, True)
    yield "unevaluatedItems, inline", listed, nested(24, lambda inner: [inner], 1)
    long_way = chain(14, lambda link: {"anyOf": [link, {"type": "null"}]})
    long_way["$defs"]["d14"] = branch
    yield "a long way round at each level", long_way, deep(127, 1)
    yield "500 errors for each item", {"items": {"anyOf": [{"const": f"c{at}"} for at in range(500)]}}, [0] * 50_000
    yield "a long enum in each error", {"items": {"enum": [f"option {at}" for at in range(5000)]}}, [0] * 50_000
    long = "name" * 100_000
    quoted: list[tuple[Schema, Any]] = [
        ({"required": [long]}, {}),
        ({"dependentRequired": {"a": [long]}}, {"a": 0}),
        ({"const": long}, 0),
        ({"not": {"description": long}}, 0),
        ({"pattern": long[:19_000]}, ""),
        ({"$ref": f"#/items/$defs/{long}", "$defs": {long: STRING}}, 0),
        ({"x-rules": [{"rule": "false", "message": long}]}, 0),
    ]
    for schema, item in quoted:
        yield f"a long {next(iter(schema))} in each error", {"items": schema}, [item] * 100_000
    yield "a large value in each error", {"allOf": [{"maxItems": at} for at in range(1000)]}, [0] * 100_000


def sizes() -> Iterator[tuple[str, Schema, Any]]:
    def many(count: int, field: Schema) -> Schema:
        return record({f"f{at}": field for at in range(count)})

    shared = {"$ref": "#/$defs/shared"}
    yield "10,000 fields", many(10_000, STRING), {}
    yield "100 objects of 100 fields", many(100, many(100, STRING)), {}
    yield "2,000 fields of any type", many(2000, {}), {}
    bounded = {f"f{at}": {"type": "number", "maximum": 987654.321 + at, "minimum": -at} for at in range(4000)}
    yield "4,000 bounded numbers", record(bounded), {}
    yield "100,000 required names", {"type": "object", "required": [f"f{at}" for at in range(100_000)]}, {}
    yield "a tuple of 9,000", {"type": "array", "prefixItems": [STRING] * 9000}, []
    yield "an enum of 200,000", {"enum": [f"v{at}" for at in range(200_000)]}, 1
    yield "an enum of 90,000 numbers", {"enum": list(range(90_000))}, "a"
    yield "an enum of 30,000 lists", {"enum": [[at] for at in range(30_000)]}, "a"
    yield "two enums of 40,000", {"allOf": [{"enum": [f"v{at}" for at in range(40_000)]}] * 2}, 1
    options = {"enum": [f"v{at}" for at in range(20_000)]}
    yield "one enum in 900 fields", {**many(900, shared), "$defs": {"shared": options}}, {}
    text = {**STRING, "description": "word " * 200_000}
    yield "one description in 900 fields", {**many(900, shared), "$defs": {"shared": text}}, {}
    yield "a constant of 1 MB", {"const": "word " * 200_000}, 1
    unions = [{"anyOf": [record({f"f{at}_{way}": STRING}) for way in range(16)]} for at in range(100)]
    yield "100 unions multiplied", {"allOf": unions}, 1
    yield "900 large patterns", {"allOf": [{"pattern": rf"\p{{L}}{{150}}a{at}|b"} for at in range(900)]}, "a"
    yield "a pattern of large parts", {"pattern": r"x(?=\p{L}{100}a)" * 500}, "a"
    yield "a pattern of repeats", {"pattern": "((a|bc){1000}){1000}"}, "a"
    yield "a pattern of 1 MB", {"pattern": "(a|bc)*d" * 125_000}, "a"


def rules() -> Iterator[tuple[str, Schema, Any]]:
    eightfold, value = ".map(x, [x,x,x,x,x,x,x,x])" * 12, {"a": list(range(300))}

    def ruled(*expressions: str) -> Schema:
        return {**record({"a": {"const": value["a"]}}), "required": ["a"], "x-rules": list(expressions)}

    yield "a rule that grows lists", ruled(f"size([1]{eightfold}) > 0"), value
    yield "a rule that grows a field", ruled(f"size(a{eightfold}) > 0"), value
    yield "a rule that grows maps", ruled(f"size(a{'.map(x, {1: x, 2: x, 3: x, 4: x})' * 20}) > 0"), value
    yield "a rule that grows text", ruled(f"size(a.map(x, 'ab'){'.map(x, x + x)' * 40}) > 0"), value
    yield "a rule that copies a field", ruled("size(a.map(x, a.map(y, self))) > 0"), value
    yield "a rule of large numbers", ruled(f"a.all(x, a.all(y, [1e300]{'.map(z, z * z)' * 5}[0] / 7 > y))"), value
    yield "a rule of patterns", ruled(r"a.all(x, a.all(y, !'a'.matches(r'\w{99}' + string(y))))"), value
    yield "a rule that swallows errors", ruled(f"a.all(x, a.all(y, {'x.a || ' * 250}true))"), value
    yield "a rule of optionals", ruled(f"optional.of(a){'.optMap(x, [x, x])' * 40}.hasValue()"), value
    yield "a rule of 600 indices", ruled(f"a{'[0]' * 600} == 1"), value
    yield "a rule of 90 brackets", ruled(f"size({'[' * 90}a{']' * 90}) == 1"), value
    yield "900 slow rules", ruled(*[f"a.all(x, a.all(y, x + y + {at} >= 0))" for at in range(900)]), value
    yield "900 long rules", ruled(*[f"size(a) > {at}" + " || (a[0] == 1)" * 120 for at in range(900)]), value


def cases() -> Iterator[tuple[str, str, str]]:
    """A name, and the schema and the value as JSON."""
    for group in (references, values, sizes, rules):
        for name, schema, value in group():
            yield name, json.dumps(schema), json.dumps(value)
