//! What the readers of formatted text write into. It spells out what plain text cannot show: that a figure is raised
//! or struck out, and where a link leads.

use super::context::Context;
use super::parts;
use crate::document::Document;
use crate::evidence::normalise::with_single_spaces;
use std::mem::take;

/// A longer address is there to track clicks, and would only cost tokens and offer false figures.
const MAX_LINK_BYTES: usize = 120;
/// Raised after a number, these are part of its word.
const ORDINAL_ENDINGS: [&str; 12] = ["st", "nd", "rd", "th", "e", "er", "re", "ère", "ème", "eme", "o", "a"];

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Style {
    pub is_struck: bool,
    pub position: Position,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Position {
    #[default]
    Normal,
    Raised,
    Lowered,
}

impl Style {
    pub const RAISED: Self = Self { is_struck: false, position: Position::Raised };
}

struct Link {
    label: String,
    target: String,
}

enum Piece {
    Paragraph { text: String, links: Vec<Link> },
    Table { rows: Vec<Vec<String>>, header_rows: usize },
    BlankLine,
}

#[derive(Default)]
pub struct Flow {
    pieces: Vec<Piece>,
    /// The open paragraph, up to `run`.
    line: String,
    /// The style of the last text in `line`.
    line_style: Style,
    run: String,
    run_style: Style,
    links: Vec<Link>,
    /// The number of a list's item, which stands before the next text.
    pub label: Option<String>,
    /// Pictures that are large enough to be a scan. They are read after the text.
    pub pictures: Vec<Vec<u8>>,
}

impl Flow {
    /// Adds text to the open paragraph.
    pub fn write(&mut self, text: &str, style: Style) {
        if style != self.run_style && !text.is_empty() {
            self.end_run();
            self.run_style = style;
        }
        self.run.extend(text.chars().filter_map(|character| match character {
            '\u{b}' | '\u{c}' => Some('\n'),
            '\t' | '\n' => Some(character),
            _ => (!character.is_control()).then_some(character),
        }));
    }

    /// Adds text in which any run of blanks counts as one.
    pub fn write_words(&mut self, text: &str, style: Style) {
        let mut after_blank = self.last_character().is_none_or(char::is_whitespace);
        let mut words = String::with_capacity(text.len());
        for character in text.chars() {
            if !character.is_whitespace() {
                words.push(character);
            } else if !after_blank {
                words.push(' ');
            }
            after_blank = character.is_whitespace();
        }
        self.write(&words, style);
    }

    /// Keeps what follows from joining what went before.
    pub fn space(&mut self) {
        self.write_words(" ", self.run_style);
    }

    pub fn checkbox(&mut self, is_checked: bool) {
        self.write_words(if is_checked { " [x] " } else { " [ ] " }, Style::default());
    }

    /// The mark of a footnote, which no letter or figure beside it may join.
    pub fn note_mark(&mut self, mark: &str) {
        if !mark.is_empty() {
            self.end_run();
            self.line.extend(["^", mark]);
            self.line_style = Style::RAISED;
        }
    }

    /// The address is written at the paragraph's end, so that it parts no sentence.
    pub fn link(&mut self, label: &str, target: &str) {
        let Some((scheme, rest)) = target.trim().split_once(':') else { return };
        let target = match &*scheme.to_ascii_lowercase() {
            "mailto" | "tel" => rest.split('?').next().unwrap_or(rest).replace("%40", "@").replace("%20", " "),
            "http" | "https" => target.trim().to_owned(),
            _ => return,
        };
        let is_shown = label.contains(target.rsplit("://").next().unwrap_or(&target).trim_end_matches('/'));
        if !is_shown && target.len() <= MAX_LINK_BYTES && self.links.last().is_none_or(|last| last.target != target) {
            self.links.push(Link { label: with_single_spaces(label), target });
        }
    }

    pub fn last_character(&self) -> Option<char> {
        self.run.chars().next_back().or(self.line.chars().next_back())
    }

    /// The open paragraph so far.
    pub fn line(&mut self) -> &str {
        self.end_run();
        &self.line
    }

    fn end_run(&mut self) {
        let (run, style) = (take(&mut self.run), self.run_style);
        let words = run.trim();
        if words.is_empty() {
            self.line += &run;
            return;
        }
        let touches = !run.starts_with(char::is_whitespace) && self.line.ends_with(|last: char| !last.is_whitespace());
        let after_digit = touches && self.line.ends_with(char::is_numeric);
        let is_figure = words.starts_with(|first: char| first.is_numeric() || "-−+".contains(first));
        let is_word = words.starts_with(char::is_alphabetic) && !ORDINAL_ENDINGS.contains(&words);
        let leaves_position = self.line_style.position != Position::Normal && style.position == Position::Normal;
        let goes_on = touches && style.position == self.line_style.position;
        let mark = match style.position {
            _ if touches && (style.is_struck || self.line_style.is_struck) => " ",
            _ if leaves_position && after_digit && words.starts_with(char::is_numeric) => " ",
            _ if goes_on || style.is_struck || self.line.trim().is_empty() => "",
            Position::Raised if is_figure || (after_digit && is_word) => "^",
            Position::Lowered if is_figure && touches && (after_digit || self.line.ends_with(['.', ','])) => "_",
            _ => "",
        };
        let (before, after) = (&run[..run.len() - run.trim_start().len()], &run[run.trim_end().len()..]);
        let (open, close) = if style.is_struck { ("[struck out: ", "]") } else { ("", "") };
        self.line.extend([before, mark, open, words, close, after]);
        self.line_style = style;
    }

    pub fn end_paragraph(&mut self) {
        self.end_run();
        self.line_style = Style::default();
        let mut text = take(&mut self.line);
        if text.trim().is_empty() && self.links.is_empty() {
            return;
        }
        if let Some(label) = self.label.take() {
            text = format!("{label} {}", text.trim_start());
        }
        self.pieces.push(Piece::Paragraph { text, links: take(&mut self.links) });
    }

    /// Adds plain text as a paragraph of its own.
    pub fn paragraph(&mut self, text: &str) {
        self.end_paragraph();
        self.write(text, Style::default());
        self.end_paragraph();
    }

    pub fn blank_line(&mut self) {
        self.end_paragraph();
        self.pieces.push(Piece::BlankLine);
    }

    /// Adds a table. The links in its `cells` are listed below it, so that a cell holds only its value.
    pub fn table(&mut self, rows: Vec<Vec<String>>, header_rows: usize, cells: Vec<Self>) {
        self.end_paragraph();
        self.pieces.push(Piece::Table { rows, header_rows });
        for mut cell in cells {
            self.pictures.append(&mut cell.pictures);
            for piece in cell.pieces {
                let Piece::Paragraph { links, .. } = piece else { continue };
                for link in links {
                    self.pieces.push(Piece::Paragraph { text: link.label.clone(), links: vec![link] });
                }
            }
        }
    }

    pub fn append(&mut self, mut other: Self) {
        self.end_paragraph();
        other.end_paragraph();
        if let Some(Piece::Paragraph { text, .. }) = other.pieces.first_mut()
            && let Some(label) = self.label.take()
        {
            *text = format!("{label} {}", text.trim_start());
        }
        self.pieces.append(&mut other.pieces);
        self.pictures.append(&mut other.pictures);
    }

    pub fn has_table(&self) -> bool {
        self.pieces.iter().any(|piece| matches!(piece, Piece::Table { .. }))
    }

    /// All the text, less the links.
    pub fn text(&mut self) -> String {
        self.end_paragraph();
        let mut lines = Vec::new();
        for piece in &self.pieces {
            match piece {
                Piece::Paragraph { text, .. } => lines.push(text.trim_end().to_owned()),
                Piece::Table { rows, .. } => lines.extend(rows.iter().map(|row| row.join("\t"))),
                Piece::BlankLine => {}
            }
        }
        lines.join("\n")
    }

    /// The document, less its pictures.
    pub fn into_document(mut self) -> Document {
        self.end_paragraph();
        let (mut document, mut after_blank_line) = (Document::default(), false);
        for piece in self.pieces {
            if after_blank_line && !matches!(piece, Piece::BlankLine) {
                document.start_paragraph();
            }
            after_blank_line = matches!(piece, Piece::BlankLine);
            match piece {
                Piece::Paragraph { mut text, links } => {
                    for link in links {
                        text.truncate(text.trim_end().len());
                        text.extend([if text.is_empty() { "<" } else { " <" }, &link.target, ">"]);
                    }
                    document.push_text(&text);
                }
                Piece::Table { rows, header_rows } => document.push_table(&rows, header_rows),
                Piece::BlankLine => {}
            }
        }
        document
    }

    pub fn finish(mut self, context: &mut Context) -> Document {
        let pictures = take(&mut self.pictures);
        let mut document = self.into_document();
        for (index, bytes) in pictures.into_iter().enumerate() {
            parts::attach_picture(&mut document, &format!("picture {}", index + 1), bytes, context);
        }
        document
    }
}
