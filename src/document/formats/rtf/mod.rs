//! Rich Text Format, and the HTML that Outlook wraps in it.

mod control;
mod table;

use super::flow::{Flow, Style};
use super::symbols::SymbolFont;
use super::{html, parts};
use anyhow::{Result, anyhow, ensure};
use encoding_rs::{Encoding, WINDOWS_1252};
use rtf_grimoire::tokenizer::{Token, read_token};
use std::collections::{HashMap, HashSet};
use std::mem::take;
use table::Story;

const MAX_NESTING: usize = 1000;

/// What the text of a group is.
#[derive(Clone, Copy, Default, PartialEq)]
enum Destination {
    #[default]
    Text,
    Skipped,
    /// Skipped, but for the groups within it that hold text.
    Shape,
    FontTable,
    Instruction,
    ListLabel,
    Picture,
    HtmlTag,
}

/// Text that is not part of the body.
#[derive(Clone, Copy, PartialEq)]
enum Aside {
    Header,
    Footer,
    Note,
    TextBox,
}

/// What is done when a group closes.
#[derive(Clone, Copy, PartialEq)]
enum Closing {
    Aside(Aside),
    Field,
    Picture,
    Text(&'static str),
}

/// What lasts until its group closes.
#[derive(Clone, Copy, Default)]
struct State {
    destination: Destination,
    closing: Option<Closing>,
    style: Style,
    font: i32,
    is_hidden: bool,
    is_deleted: bool,
    /// The text is there only for readers that do not know the HTML within.
    is_rtf_only: bool,
    /// How many tables lie around the paragraph.
    table_depth: i32,
    /// How many characters stand in for each Unicode one, where that is not one.
    fallback_length: Option<usize>,
}

#[derive(Default)]
struct Font {
    name: String,
    encoding: Option<&'static Encoding>,
}

#[derive(Default)]
struct Field {
    instruction: String,
    result: String,
    is_checked: bool,
}

#[derive(Default)]
struct Picture {
    bytes: Vec<u8>,
    hex: String,
    /// As it is shown, in centimetres.
    size: [f64; 2],
    scale: [Option<f64>; 2],
}

#[derive(Default)]
struct Parser {
    state: State,
    outer: Vec<State>,
    encoding: Option<&'static Encoding>,
    default_font: i32,
    fonts: HashMap<i32, Font>,
    /// Bytes and UTF-16 units wait until the next control word, since a character may take several.
    bytes: Vec<u8>,
    units: Vec<u16>,
    fallback_left: usize,
    /// The group is to be skipped unless its first word is known.
    is_optional: bool,
    story: Story,
    outer_stories: Vec<Story>,
    headers: Flow,
    /// Footnotes, and then footers.
    feet: [Flow; 2],
    margins_seen: HashSet<String>,
    note_count: usize,
    label: String,
    fields: Vec<Field>,
    picture: Picture,
    html: Option<String>,
}

pub fn read(bytes: &[u8]) -> Result<Flow> {
    let mut rest = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes).trim_ascii_start();
    ensure!(rest.starts_with(br"{\rtf"), "it is not RTF");
    let mut parser = Parser::default();
    loop {
        let (after, token) = read_token(rest).map_err(|_| anyhow!("it is damaged or cut off"))?;
        rest = after;
        parser.take(token);
        ensure!(parser.outer.len() <= MAX_NESTING, "its groups are nested more than {MAX_NESTING} deep");
        if parser.outer.is_empty() {
            // Some programs close the outermost group too early, and word processors read on.
            if !rest.contains(&b'}') {
                break;
            }
            parser.outer.push(parser.state);
        }
    }
    if let Some(page) = parser.html {
        return Ok(html::read(&page));
    }
    let mut flow = parser.headers;
    for more in [parser.story.finish()].into_iter().chain(parser.feet) {
        flow.append(more);
    }
    Ok(flow)
}

impl Parser {
    fn take(&mut self, token: Token) {
        match token {
            Token::Newline(_) => {}
            Token::Text(text) => self.take_bytes(&text),
            Token::ControlWord { name, arg } if name == "'" => self.take_bytes(&[arg.unwrap_or(0) as u8]),
            Token::ControlWord { name, arg } if name == "u" => {
                self.flush_bytes();
                self.units.push(arg.unwrap_or(0) as u16);
                self.fallback_left = self.state.fallback_length.unwrap_or(1);
            }
            Token::ControlSymbol(symbol @ ('\\' | '{' | '}')) => self.take_bytes(&[symbol as u8]),
            Token::ControlSymbol('*') => self.is_optional = true,
            Token::ControlBin(bytes) => self.picture.bytes = bytes,
            token => {
                self.flush_units();
                self.flush_bytes();
                self.fallback_left = 0;
                let is_optional = take(&mut self.is_optional);
                match token {
                    Token::StartGroup => {
                        self.outer.push(self.state);
                        self.state.closing = None;
                    }
                    Token::EndGroup => self.close_group(),
                    _ if self.state.destination == Destination::Skipped => {}
                    Token::ControlWord { name, arg } => self.control(&name, arg, is_optional),
                    Token::ControlSymbol('\n' | '\r') => self.control("par", None, false),
                    Token::ControlSymbol('~') => self.write("\u{a0}"),
                    Token::ControlSymbol('_') => self.write("-"),
                    _ => {}
                }
            }
        }
    }

    fn take_bytes(&mut self, bytes: &[u8]) {
        let skipped = self.fallback_left.min(bytes.len());
        self.fallback_left -= skipped;
        if skipped < bytes.len() && self.state.destination != Destination::Skipped {
            self.flush_units();
            self.bytes.extend(&bytes[skipped..]);
        }
    }

    fn symbol_font(&self) -> Option<SymbolFont> {
        let font = self.fonts.get(&self.state.font).filter(|_| self.state.destination == Destination::Text)?;
        SymbolFont::named(font.name.trim_end_matches(';'))
    }

    fn flush_bytes(&mut self) {
        let bytes = take(&mut self.bytes);
        if bytes.is_empty() {
            return;
        }
        let own = self.fonts.get(&self.state.font).and_then(|font| font.encoding);
        let text = match self.symbol_font() {
            Some(font) => bytes.iter().map(|&code| font.character(code)).collect(),
            None => own.or(self.encoding).unwrap_or(WINDOWS_1252).decode_without_bom_handling(&bytes).0,
        };
        self.write(&text);
    }

    fn flush_units(&mut self) {
        if self.units.is_empty() {
            return;
        }
        let (text, font) = (String::from_utf16_lossy(&take(&mut self.units)), self.symbol_font());
        let glyph = |character: char| match (character, font) {
            ('\u{f000}'..='\u{f0ff}', Some(font)) => font.character(character as u8),
            _ => character,
        };
        self.write(&text.chars().map(glyph).collect::<String>());
    }

    fn write(&mut self, text: &str) {
        let state = self.state;
        match (state.destination, &mut self.html) {
            (Destination::FontTable, _) => self.fonts.entry(state.font).or_default().name += text,
            (Destination::HtmlTag, Some(page)) => *page += text,
            (Destination::Text, Some(page)) if !state.is_rtf_only => *page += &text.replace('<', "&lt;"),
            (_, Some(_)) => {}
            (Destination::Instruction, _) if let Some(field) = self.fields.last_mut() => field.instruction += text,
            (Destination::Picture, _) => self.picture.hex += text,
            _ if state.is_hidden || state.is_deleted => {}
            (Destination::ListLabel, _) => self.label += text,
            (Destination::Text, _) => {
                if let Some(field) = self.fields.last_mut() {
                    field.result += text;
                }
                self.flow().write(text, state.style);
            }
            _ => {}
        }
    }

    /// Where the next text goes.
    fn flow(&mut self) -> &mut Flow {
        let (label, flow) = (take(&mut self.label), self.story.flow(self.state.table_depth > 0));
        // A bullet is no number, though it may be the letter o.
        if label.contains(char::is_alphanumeric) && label.trim() != "o" {
            flow.label = Some(label.trim().to_owned());
        }
        flow
    }

    fn close_group(&mut self) {
        let (closing, outer) = (self.state.closing, self.outer.pop().unwrap_or_default());
        self.state = outer;
        match closing {
            Some(Closing::Aside(aside)) => self.close_aside(aside),
            Some(Closing::Field) => {
                let field = self.fields.pop().unwrap_or_default();
                match field.instruction.split_whitespace().collect::<Vec<_>>()[..] {
                    ["HYPERLINK", target, ..] => self.flow().link(&field.result, target.trim_matches('"')),
                    ["FORMCHECKBOX", ..] => self.flow().checkbox(field.is_checked),
                    ["SYMBOL", code, r"\f", name, ..] if field.result.is_empty() => {
                        if let (Ok(code), Some(font)) = (code.parse(), SymbolFont::named(name)) {
                            self.write(&font.character(code).to_string());
                        }
                    }
                    _ => {}
                }
            }
            Some(Closing::Picture) => {
                let Picture { mut bytes, hex, size, scale } = take(&mut self.picture);
                if parts::is_large(size[0] * scale[0].unwrap_or(1.0), size[1] * scale[1].unwrap_or(1.0)) {
                    let digits: Vec<_> = hex.chars().filter_map(|digit| digit.to_digit(16)).collect();
                    bytes.extend(digits.chunks_exact(2).map(|pair| (pair[0] * 16 + pair[1]) as u8));
                    self.flow().pictures.push(bytes);
                }
            }
            Some(Closing::Text(text)) => self.write(text),
            None => {}
        }
    }

    fn open_aside(&mut self, aside: Aside) {
        if self.state.closing.is_none() {
            self.outer_stories.push(take(&mut self.story));
            let State { font, fallback_length, .. } = self.state;
            self.state = State { closing: Some(Closing::Aside(aside)), font, fallback_length, ..State::default() };
        }
    }

    fn close_aside(&mut self, aside: Aside) {
        let mut content = std::mem::replace(&mut self.story, self.outer_stories.pop().unwrap_or_default()).finish();
        match aside {
            Aside::Header | Aside::Footer if !self.margins_seen.insert(content.text()) => {}
            Aside::Header => self.headers.append(content),
            Aside::Note => self.feet[0].append(content),
            Aside::Footer => self.feet[1].append(content),
            Aside::TextBox => self.story.floating.append(content),
        }
    }
}
