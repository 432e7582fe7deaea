//! The one JSON parser. It reads in a single pass into a flat list of tokens.

use super::tree::{Kind, Parsed, Token};
use std::collections::HashSet;

pub const MAX_DEPTH: usize = 128;
/// Limits on a number's characters and exponent, since exact arithmetic slows with both.
const MAX_NUMBER_LENGTH: usize = 1000;
const MAX_EXPONENT: u32 = 1000;
const MAX_TEXT_BYTES: usize = u32::MAX as usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Strict,
    /// Also the slips that have one reading: comments, trailing commas, single quotes, bare keys,
    /// Python's literals, and raw line breaks in strings.
    Lenient,
    /// Lenient, and a member whose value is [`super::OMITTED`] is left out.
    Masked,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("the text ends before the value does")]
    Cut,
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("the key {0:?} appears twice in one object")]
    DuplicateKey(String),
    #[error("nesting is deeper than the limit of {MAX_DEPTH}")]
    TooDeep,
    #[error("a number is past the limit of {MAX_NUMBER_LENGTH} characters or an exponent of {MAX_EXPONENT}")]
    HugeNumber,
    #[error("the text is past the limit of 4 GB")]
    HugeText,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError {
    pub problem: Problem,
    /// A byte offset.
    pub at: usize,
}

impl ParseError {
    pub fn describe(&self, text: &str) -> String {
        let before = &text[..text.floor_char_boundary(self.at)];
        let line = memchr::memchr_iter(b'\n', before.as_bytes()).count() + 1;
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        format!("{} at line {line}, column {column}", self.problem)
    }
}

/// Reads the value that begins at `start`, and ignores what follows it.
pub fn parse_prefix(text: &str, start: usize, dialect: Dialect) -> Result<Parsed<'_>, ParseError> {
    let parsed = Parsed::new(text, start);
    let mut parser =
        Parser { bytes: text.as_bytes(), at: start, dialect, keys: Vec::new(), problem: Problem::Cut, parsed };
    match parser.root() {
        Some(()) => Ok(parser.parsed),
        None => Err(ParseError { problem: parser.problem, at: parser.at.min(text.len()) }),
    }
}

/// Its methods return `None` on failure and leave the cause in `problem`, which keeps them cheap.
struct Parser<'a> {
    bytes: &'a [u8],
    at: usize,
    dialect: Dialect,
    /// The key tokens of every open object.
    keys: Vec<Token>,
    problem: Problem,
    parsed: Parsed<'a>,
}

impl Parser<'_> {
    fn root(&mut self) -> Option<()> {
        if self.bytes.len() > MAX_TEXT_BYTES {
            return self.fail(Problem::HugeText);
        }
        let first = self.next_mark()?;
        (self.parsed.span.start, self.parsed.verbatim) = (self.at, true);
        self.value(first, 0)?;
        self.parsed.span.end = self.at;
        Some(())
    }

    #[cold]
    fn fail<T>(&mut self, problem: Problem) -> Option<T> {
        self.problem = if self.at < self.bytes.len() { problem } else { Problem::Cut };
        None
    }

    /// Accepts something that is not JSON, if the dialect does.
    fn slip(&mut self, expected: &'static str) -> Option<()> {
        self.parsed.verbatim = false;
        if self.dialect == Dialect::Strict { self.fail(Problem::Expected(expected)) } else { Some(()) }
    }

    #[inline(always)]
    fn peek(&self) -> Option<u8> {
        self.bytes.get(self.at).copied()
    }

    #[inline(always)]
    fn push(&mut self, kind: Kind, start: usize, end: usize) {
        self.parsed.tokens.push(Token { kind, start: start as u32, end: end as u32 });
    }

    /// The next byte that is neither space nor comment.
    #[inline(always)]
    fn next_mark(&mut self) -> Option<u8> {
        loop {
            match self.peek()? {
                b' ' | b'\t' => self.at += 1,
                b'\n' | b'\r' => (self.at, self.parsed.verbatim) = (self.at + 1, false),
                b'/' | b'#' if self.dialect != Dialect::Strict => self.comment()?,
                mark => return Some(mark),
            }
        }
    }

    fn comment(&mut self) -> Option<()> {
        let rest = &self.bytes[self.at..];
        let length = match rest {
            [b'/', b'*', body @ ..] => memchr::memmem::find(body, b"*/").map(|at| at + 4),
            [b'/', b'/', ..] | [b'#', b' ', ..] | [_] => memchr::memchr(b'\n', rest),
            _ => return self.fail(Problem::Expected("a value")),
        };
        self.at += length.unwrap_or(rest.len());
        self.parsed.verbatim = false;
        Some(())
    }

    #[inline(always)]
    fn value(&mut self, first: u8, depth: usize) -> Option<()> {
        match first {
            b'"' | b'\'' => self.string(first),
            b'-' | b'0'..=b'9' => self.number(),
            b'{' | b'[' => self.container(first, depth + 1),
            _ => self.literal(),
        }
    }

    fn container(&mut self, opener: u8, depth: usize) -> Option<()> {
        if depth > self.parsed.depth() {
            if depth > MAX_DEPTH {
                return self.fail(Problem::TooDeep);
            }
            self.parsed.depth = depth as u8;
        }
        let (kind, closer, expected) =
            if opener == b'{' { (Kind::Object, b'}', "`,` or `}`") } else { (Kind::Array, b']', "`,` or `]`") };
        let (index, first_key, mut count) = (self.parsed.tokens.len(), self.keys.len(), 0);
        self.push(kind, 0, 0);
        self.at += 1;
        let mut mark = self.next_mark()?;
        while mark != closer {
            count +=
                if kind == Kind::Object { self.member(mark, depth)? } else { self.value(mark, depth).map(|()| 1)? };
            mark = self.next_mark()?;
            if mark == b',' {
                self.at += 1;
                mark = self.next_mark()?;
                if mark == closer {
                    self.slip("something after the comma")?;
                }
            } else if mark != closer {
                return self.fail(Problem::Expected(expected));
            }
        }
        if let Some(key) = self.repeated_key(first_key) {
            return self.fail(Problem::DuplicateKey(key));
        }
        self.keys.truncate(first_key);
        self.at += 1;
        self.parsed.tokens[index] = Token { kind, start: count, end: self.parsed.tokens.len() as u32 };
        Some(())
    }

    /// Returns how many members it added.
    #[inline(always)]
    fn member(&mut self, first: u8, depth: usize) -> Option<u32> {
        match first {
            b'"' | b'\'' => self.string(first)?,
            b'a'..=b'z' | b'A'..=b'Z' | b'_' => {
                self.slip("a key in quotes")?;
                let start = self.at;
                self.at += self.word().len();
                self.push(Kind::String, start, self.at);
            }
            _ => return self.fail(Problem::Expected("a key in quotes")),
        }
        if self.next_mark()? != b':' {
            return self.fail(Problem::Expected("`:`"));
        }
        self.at += 1;
        let first = self.next_mark()?;
        if self.dialect == Dialect::Masked && self.word() == super::OMITTED.as_bytes() {
            self.at += super::OMITTED.len();
            self.parsed.tokens.pop();
            self.parsed.verbatim = false;
            return Some(0);
        }
        self.keys.push(*self.parsed.tokens.last()?);
        self.value(first, depth).map(|()| 1)
    }

    #[inline(always)]
    fn repeated_key(&self, first_key: usize) -> Option<String> {
        let keys = &self.keys[first_key..];
        let name = |key: &Token| self.parsed.string(*key);
        let repeated = if keys.len() <= 16 {
            let same = |a: &Token, b: &Token| a.end - a.start == b.end - b.start && name(a) == name(b);
            (1..keys.len()).find(|&index| keys[..index].iter().any(|key| same(key, &keys[index])))
        } else {
            let mut seen = HashSet::with_capacity(keys.len());
            keys.iter().position(|key| !seen.insert(name(key)))
        };
        repeated.map(|index| name(&keys[index]).to_owned())
    }

    fn word(&self) -> &[u8] {
        let rest = &self.bytes[self.at..];
        &rest[..rest.iter().position(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_').unwrap_or(rest.len())]
    }

    fn literal(&mut self) -> Option<()> {
        const LITERALS: [(&[u8], Kind); 6] = [
            (b"null", Kind::Null),
            (b"true", Kind::True),
            (b"false", Kind::False),
            (b"None", Kind::Null),
            (b"True", Kind::True),
            (b"False", Kind::False),
        ];
        let word = self.word();
        let Some(&(literal, kind)) = LITERALS.iter().find(|(literal, _)| *literal == word) else {
            if LITERALS.iter().any(|(literal, _)| literal.starts_with(&self.bytes[self.at..])) {
                self.at = self.bytes.len();
            }
            return self.fail(Problem::Expected("a value"));
        };
        if literal[0].is_ascii_uppercase() {
            self.slip("a value")?;
        }
        self.push(kind, 0, 0);
        self.at += literal.len();
        Some(())
    }

    #[inline(always)]
    fn digits(&mut self) -> Option<()> {
        let start = self.at;
        self.skip_until(|byte| !byte.is_ascii_digit(), |word| (word ^ repeat(b'0')).wrapping_add(repeat(0x76)) | word);
        if self.at > start { Some(()) } else { self.fail(Problem::Expected("a digit")) }
    }

    #[inline(always)]
    fn number(&mut self) -> Option<()> {
        let start = self.at;
        self.at += usize::from(self.peek() == Some(b'-'));
        let first_digit = self.at;
        self.digits()?;
        if self.bytes[first_digit] == b'0' && self.at > first_digit + 1 {
            self.at = first_digit;
            return self.fail(Problem::Expected("a number with no leading zero or thousands separator"));
        }
        if self.peek() == Some(b'.') {
            self.at += 1;
            self.digits()?;
        }
        let mut exponent = Some(0);
        if let Some(b'e' | b'E') = self.peek() {
            self.at += 1;
            self.at += usize::from(matches!(self.peek(), Some(b'+' | b'-')));
            let first_digit = self.at;
            self.digits()?;
            exponent = self.parsed.text[first_digit..self.at].parse().ok();
        }
        if self.at - start > MAX_NUMBER_LENGTH || exponent.is_none_or(|exponent: u32| exponent > MAX_EXPONENT) {
            self.at = start;
            return self.fail(Problem::HugeNumber);
        }
        self.push(Kind::Number, start, self.at);
        Some(())
    }

    /// Advances to the first byte that `stops`. `flags` does the same for eight bytes at once, by
    /// setting the top bit of the first such byte.
    #[inline(always)]
    fn skip_until(&mut self, stops: impl Fn(u8) -> bool, flags: impl Fn(u64) -> u64) {
        let mut at = self.at;
        while let Some(word) = self.bytes[at..].first_chunk() {
            let found = flags(u64::from_le_bytes(*word)) & repeat(0x80);
            if found != 0 {
                self.at = at + found.trailing_zeros() as usize / 8;
                return;
            }
            at += 8;
        }
        self.at = self.bytes[at..].iter().position(|&byte| stops(byte)).map_or(self.bytes.len(), |offset| at + offset);
    }

    #[inline(always)]
    fn skip_plain_text(&mut self, quote: u8) {
        let below = |word: u64, limit: u8| word.wrapping_sub(repeat(limit)) & !word;
        self.skip_until(
            |byte| byte == quote || byte == b'\\' || byte < b' ',
            |word| below(word ^ repeat(quote), 1) | below(word ^ repeat(b'\\'), 1) | below(word, b' '),
        );
    }

    #[inline(always)]
    fn string(&mut self, quote: u8) -> Option<()> {
        if quote == b'\'' {
            self.slip("double quotes")?;
        }
        self.at += 1;
        let start = self.at;
        self.skip_plain_text(quote);
        if self.peek()? != quote {
            return self.escaped_string(quote, start);
        }
        self.push(Kind::String, start, self.at);
        self.at += 1;
        Some(())
    }

    fn escaped_string(&mut self, quote: u8, mut plain_from: usize) -> Option<()> {
        let start = self.parsed.unescaped.len();
        loop {
            self.parsed.unescaped.push_str(&self.parsed.text[plain_from..self.at]);
            let character = match self.peek()? {
                byte if byte == quote => break,
                b'\\' => self.escape()?,
                control => self.slip("an escape in place of a control character").map(|()| char::from(control))?,
            };
            self.parsed.unescaped.push(character);
            self.at += 1;
            plain_from = self.at;
            self.skip_plain_text(quote);
        }
        self.push(Kind::UnescapedString, start, self.parsed.unescaped.len());
        self.at += 1;
        Some(())
    }

    /// Reads from a backslash, and stops on the escape's last byte.
    fn escape(&mut self) -> Option<char> {
        const EXPECTED: &str = "a valid escape after the backslash";
        self.at += 1;
        Some(match self.peek()? {
            byte @ (b'"' | b'\\' | b'/') => char::from(byte),
            b'\'' => self.slip(EXPECTED).map(|()| '\'')?,
            b'b' => '\u{8}',
            b'f' => '\u{c}',
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            b'u' => {
                let mut units = [self.code_unit(b"")?, 0];
                if (0xd800..0xdc00).contains(&units[0]) {
                    units[1] = self.code_unit(b"\\u")?;
                }
                return char::decode_utf16(units)
                    .next()?
                    .ok()
                    .or_else(|| self.fail(Problem::Expected("a whole surrogate pair")));
            }
            _ => return self.fail(Problem::Expected(EXPECTED)),
        })
    }

    fn code_unit(&mut self, lead: &[u8]) -> Option<u16> {
        for &byte in lead {
            self.at += 1;
            if self.peek()? != byte {
                return self.fail(Problem::Expected("a whole surrogate pair"));
            }
        }
        (0..4).try_fold(0, |unit, _| {
            self.at += 1;
            let digit =
                char::from(self.peek()?).to_digit(16).or_else(|| self.fail(Problem::Expected("four hex digits")))?;
            Some(unit << 4 | digit as u16)
        })
    }
}

const fn repeat(byte: u8) -> u64 {
    u64::from_le_bytes([byte; 8])
}
