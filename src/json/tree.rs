//! A parsed value that still points into its text. The validator walks it as it is, which is
//! several times faster than building a `Value` first.

use super::budget;
use jsonschema::JsonType;
use jsonschema::json::{self, JsonNumber, NodeIdentity};
use serde_json::{Number, Value};
use std::borrow::Cow;
use std::ops::Range;

/// The steps of beginning to walk a list or an object.
const WALK_STEPS: usize = 16;
/// The bytes of one of the validator's errors, and of each part of the `Value` that it holds.
const ERROR_BYTES: u32 = 512;
const VALUE_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Null,
    True,
    False,
    Number,
    String,
    UnescapedString,
    Array,
    Object,
}

/// A scalar spans bytes of the text, or of `unescaped`. A container has its length in `start`,
/// and in `end` the index of the token after its last; an object's keys and values alternate.
#[derive(Clone, Copy, Debug)]
pub(super) struct Token {
    pub kind: Kind,
    pub start: u32,
    pub end: u32,
}

#[derive(Debug)]
pub struct Parsed<'a> {
    pub(super) text: &'a str,
    pub(super) tokens: Vec<Token>,
    pub(super) unescaped: String,
    pub(super) span: Range<usize>,
    pub(super) depth: u8,
    /// Whether the span is strict JSON on one line.
    pub(super) verbatim: bool,
    /// Whether each look at it counts against the budget, which slows validation by a tenth.
    pub is_metered: bool,
    /// What one of the validator's errors holds, besides a copy of its value.
    error_bytes: u32,
}

impl<'a> Parsed<'a> {
    pub(super) fn new(text: &'a str, start: usize) -> Self {
        let (tokens, unescaped, span) = (Vec::new(), String::new(), start..start);
        Self { text, tokens, unescaped, span, depth: 0, verbatim: true, is_metered: false, error_bytes: ERROR_BYTES }
    }

    /// Meters it for listing errors, each of which holds its path, and may quote this much of the schema.
    pub fn meter_errors(&mut self, quoted_bytes: usize) {
        let more = u32::try_from(2 * self.root().longest_pointer() + quoted_bytes).unwrap_or(u32::MAX);
        (self.is_metered, self.error_bytes) = (true, ERROR_BYTES.saturating_add(more));
    }

    pub fn root(&self) -> Node<'_> {
        Node { parsed: self, index: 0 }
    }

    /// The value as it was written.
    pub fn source(&self) -> &'a str {
        &self.text[self.span.clone()]
    }

    pub fn end(&self) -> usize {
        self.span.end
    }

    /// How many lists and objects lie within each other.
    pub fn depth(&self) -> usize {
        self.depth.into()
    }

    /// The value as strict JSON on one line.
    pub fn line(&self) -> Cow<'a, str> {
        if self.verbatim { self.source().into() } else { super::inline(&self.root().value()).into() }
    }

    #[inline(always)]
    pub(super) fn string(&self, token: Token) -> &str {
        let text = if token.kind == Kind::UnescapedString { &self.unescaped } else { self.text };
        &text[token.start as usize..token.end as usize]
    }
}

#[derive(Clone, Copy)]
pub struct Node<'a> {
    parsed: &'a Parsed<'a>,
    index: usize,
}

impl<'a> Node<'a> {
    #[inline(always)]
    fn token(self) -> Token {
        self.parsed.tokens[self.index]
    }

    #[inline(always)]
    fn spend(self, steps: impl FnOnce(Self) -> usize) {
        #[cold]
        #[inline(never)]
        fn count<'a>(node: Node<'a>, steps: impl FnOnce(Node<'a>) -> usize) {
            budget::spend(steps(node));
        }
        if self.parsed.is_metered {
            count(self, steps);
        }
    }

    #[inline(always)]
    fn text(self) -> &'a str {
        self.parsed.string(self.token())
    }

    #[inline(always)]
    fn children(self) -> Children<'a> {
        self.spend(|node| WALK_STEPS + node.token().start as usize);
        Children { next: Node { index: self.index + 1, ..self }, end: self.token().end as usize }
    }

    /// The bytes of the longest JSON Pointer into it.
    fn longest_pointer(self) -> usize {
        let longest = match self.token().kind {
            Kind::Array => self.children().map(|item| 4 + item.longest_pointer()).max(),
            Kind::Object => Members(self.children()).map(|(key, node)| 1 + key.len() + node.longest_pointer()).max(),
            _ => None,
        };
        longest.unwrap_or(0)
    }

    /// Roughly the memory that [`Self::value`] takes.
    pub fn value_bytes(self) -> usize {
        let is_container = |token: &Token| matches!(token.kind, Kind::Array | Kind::Object);
        let end = if is_container(&self.token()) { self.token().end as usize } else { self.index + 1 };
        let text_bytes = |token: &Token| if is_container(token) { 0 } else { (token.end - token.start) as usize };
        self.parsed.tokens[self.index..end].iter().map(|token| VALUE_BYTES + text_bytes(token)).sum()
    }

    pub fn value(self) -> Value {
        match self.token().kind {
            Kind::Null => Value::Null,
            Kind::True => Value::Bool(true),
            Kind::False => Value::Bool(false),
            Kind::Number => Value::Number(self.to_number().into_owned()),
            Kind::String | Kind::UnescapedString => self.text().into(),
            Kind::Array => self.children().map(Node::value).collect(),
            Kind::Object => Members(self.children()).map(|(key, node)| (key, node.value())).collect(),
        }
    }
}

pub struct Children<'a> {
    next: Node<'a>,
    end: usize,
}

impl<'a> Iterator for Children<'a> {
    type Item = Node<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Node<'a>> {
        let node = (self.next.index < self.end).then_some(self.next)?;
        let token = node.token();
        self.next.index =
            if matches!(token.kind, Kind::Array | Kind::Object) { token.end as usize } else { node.index + 1 };
        Some(node)
    }
}

pub struct Members<'a>(Children<'a>);

impl<'a> Iterator for Members<'a> {
    type Item = (&'a str, Node<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        Some((self.0.next()?.text(), self.0.next()?))
    }
}

/// Names this representation to the validator.
pub struct Text;

impl json::Json for Text {
    type Node<'a> = Node<'a>;
    type PreparedKey = String;
    type StringBuffer = ();
    // A lookup is itself a pass over the object, so one pass always wins.
    const KEYS_PER_LOOKUP: usize = 1 << 16;
    const MEMBERS_PER_PROPERTY: usize = 1 << 16;
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        key.to_owned()
    }

    fn with_string_node<T>((): &mut (), text: &str, visit: impl FnOnce(Node<'_>) -> T) -> T {
        let tokens = vec![Token { kind: Kind::String, start: 0, end: text.len() as u32 }];
        visit(Parsed { tokens, verbatim: false, ..Parsed::new(text, 0) }.root())
    }
}

impl<'a> json::Node<'a, Text> for Node<'a> {
    type Object = Self;
    type Array = Self;
    type Number = Self;

    #[inline]
    fn as_object(&self) -> Option<Self> {
        (self.token().kind == Kind::Object).then_some(*self)
    }

    #[inline]
    fn as_array(&self) -> Option<Self> {
        (self.token().kind == Kind::Array).then_some(*self)
    }

    #[inline]
    fn as_string(&self) -> Option<Cow<'a, str>> {
        self.spend(|_| 1);
        self.is_string().then(|| self.text().into())
    }

    #[inline]
    fn as_number(&self) -> Option<Self> {
        self.spend(|_| 1);
        (self.token().kind == Kind::Number).then_some(*self)
    }

    #[inline]
    fn as_boolean(&self) -> Option<bool> {
        (self.json_type() == JsonType::Boolean).then(|| self.token().kind == Kind::True)
    }

    #[inline]
    fn is_null(&self) -> bool {
        self.token().kind == Kind::Null
    }

    #[inline]
    fn json_type(&self) -> JsonType {
        match self.token().kind {
            Kind::Null => JsonType::Null,
            Kind::True | Kind::False => JsonType::Boolean,
            Kind::Number => JsonType::Number,
            Kind::String | Kind::UnescapedString => JsonType::String,
            Kind::Array => JsonType::Array,
            Kind::Object => JsonType::Object,
        }
    }

    fn equals_value(&self, expected: &Value) -> bool {
        match expected {
            Value::String(expected) => self.as_string().is_some_and(|text| text == **expected),
            _ => self.json_type() == super::type_of(expected) && json::cmp::equal(&self.value(), expected),
        }
    }

    /// The validator calls this for each error.
    fn to_value(&self) -> Cow<'a, Value> {
        self.spend(|node| node.parsed.error_bytes as usize + node.value_bytes());
        Cow::Owned(self.value())
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Some(NodeIdentity::new(std::ptr::from_ref(&self.parsed.tokens[self.index]).addr()))
    }
}

impl<'a> json::Object<'a, Text> for Node<'a> {
    type Node = Self;
    type MemberName = &'a str;
    type MembersIter = Members<'a>;

    #[inline]
    fn len(&self) -> usize {
        self.token().start as usize
    }

    #[inline]
    fn get(&self, key: &String) -> Option<Self> {
        self.members().find(|(name, _)| name == key).map(|(_, node)| node)
    }

    #[inline]
    fn members(&self) -> Members<'a> {
        Members(self.children())
    }
}

impl<'a> json::Array<'a, Text> for Node<'a> {
    type Node = Self;
    type ElementsIter = Children<'a>;

    #[inline]
    fn len(&self) -> usize {
        self.token().start as usize
    }

    #[inline]
    fn elements(&self) -> Children<'a> {
        self.children()
    }
}

impl JsonNumber for Node<'_> {
    fn as_u64(&self) -> Option<u64> {
        self.text().parse().ok()
    }

    fn as_i64(&self) -> Option<i64> {
        self.text().parse().ok()
    }

    fn as_f64(&self) -> Option<f64> {
        self.text().parse().ok().filter(|float: &f64| float.is_finite())
    }

    fn as_str(&self) -> Cow<'_, str> {
        self.text().into()
    }

    fn to_number(&self) -> Cow<'_, Number> {
        Cow::Owned(self.text().parse().expect("the parser admits only JSON's numbers"))
    }

    fn is_integer(&self) -> bool {
        self.text().bytes().all(|byte| matches!(byte, b'-' | b'0'..=b'9'))
            || super::decimal(&self.to_number()).is_integer()
    }
}
