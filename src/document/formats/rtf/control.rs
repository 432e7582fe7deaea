//! What each control word does.

use super::{Aside, Closing, Destination, Field, Parser};
use crate::document::formats::flow::{Position, Style};
use encoding_rs::Encoding;

/// Groups that hold no text, and are not marked as ones that may be skipped.
const SKIPPED: &str = "colortbl stylesheet info listtable listoverridetable revtbl filetbl nonshppict shprslt pn \
    pntxta pntxtb nonesttables xe tc txe rxe ftnsep ftnsepc ftncn aftnsep aftnsepc aftncn mmathPict objdata";
const TWIPS_PER_CENTIMETRE: f64 = 567.0;

/// From the number that a font's `\fcharset` gives. Western fonts take the document's code page.
fn encoding_of(charset: i32) -> Option<&'static Encoding> {
    codepage::to_encoding(match charset {
        77 => 10000,
        128 => 932,
        129 => 949,
        134 => 936,
        136 => 950,
        161 => 1253,
        162 => 1254,
        163 => 1258,
        177 => 1255,
        178 => 1256,
        186 => 1257,
        204 => 1251,
        222 => 874,
        238 => 1250,
        _ => return None,
    })
}

fn character(word: &str) -> Option<&'static str> {
    Some(match word {
        "line" => "\n",
        "tab" => "\t",
        "emdash" => "—",
        "endash" => "–",
        "emspace" | "enspace" | "qmspace" => " ",
        "bullet" => "•",
        "lquote" => "‘",
        "rquote" => "’",
        "ldblquote" => "“",
        "rdblquote" => "”",
        _ => return None,
    })
}

impl Parser {
    pub(super) fn control(&mut self, word: &str, argument: Option<i32>, is_optional: bool) {
        if self.open_destination(word) {
            return;
        }
        if is_optional || SKIPPED.split(' ').any(|skipped| skipped == word) {
            self.state.destination = Destination::Skipped;
        } else if let Some(text) = character(word) {
            self.write(text);
        } else if self.state.destination == Destination::Picture {
            let number = f64::from(argument.unwrap_or(0));
            match word {
                "picwgoal" | "pichgoal" => {
                    self.picture.size[usize::from(word == "pichgoal")] = number / TWIPS_PER_CENTIMETRE
                }
                "picscalex" | "picscaley" => {
                    self.picture.scale[usize::from(word == "picscaley")] = Some(number / 100.0)
                }
                _ => {}
            }
        } else {
            self.set(word, argument);
            if self.state.destination == Destination::Text {
                self.structure(word, argument.unwrap_or(0));
            }
        }
    }

    /// Whether the word begins a group of its own kind.
    fn open_destination(&mut self, word: &str) -> bool {
        match word {
            "header" | "headerl" | "headerr" | "headerf" => self.open_aside(Aside::Header),
            "footer" | "footerl" | "footerr" | "footerf" => self.open_aside(Aside::Footer),
            "footnote" | "annotation" => {
                self.open_aside(Aside::Note);
                self.story.flow(false).label = (word == "annotation").then(|| "Comment:".into());
            }
            "shptxt" | "dptxbxtext" => self.open_aside(Aside::TextBox),
            "fonttbl" => self.state.destination = Destination::FontTable,
            "fldinst" => self.state.destination = Destination::Instruction,
            "listtext" | "pntext" => self.state.destination = Destination::ListLabel,
            "htmltag" => self.state.destination = Destination::HtmlTag,
            // `\upr` holds a text twice, and in Unicode under `\ud`.
            "shpinst" | "do" | "upr" | "formfield" => self.state.destination = Destination::Shape,
            "ud" => self.state.destination = Destination::Text,
            "shppict" | "moMath" | "moMathPara" | "nesttableprops" => {}
            _ if self.state.closing.is_some() => return false,
            "pict" => (self.state.destination, self.state.closing) = (Destination::Picture, Some(Closing::Picture)),
            "field" => {
                self.fields.push(Field::default());
                self.state.closing = Some(Closing::Field);
            }
            "mnum" | "mden" | "msup" | "msub" | "mrad" | "md" => {
                let marks = [("mden", "/("), ("msup", "^("), ("msub", "_("), ("mrad", "√(")];
                self.write(marks.iter().find(|(marked, _)| *marked == word).map_or("(", |(_, mark)| mark));
                self.state.closing = Some(Closing::Text(")"));
            }
            _ if word.starts_with('m') && word.ends_with("Pr") => self.state.destination = Destination::Skipped,
            _ => return false,
        }
        true
    }

    /// The words that set a property.
    fn set(&mut self, word: &str, argument: Option<i32>) {
        let (state, number, is_on) = (&mut self.state, argument.unwrap_or(0), argument != Some(0));
        match word {
            "ansicpg" => self.encoding = u16::try_from(number).ok().and_then(codepage::to_encoding),
            "mac" => self.encoding = Some(encoding_rs::MACINTOSH),
            "fromhtml" => self.html = Some(String::new()),
            "htmlrtf" => state.is_rtf_only = is_on,
            "deff" => (self.default_font, state.font) = (number, number),
            "f" => state.font = number,
            "fcharset" => self.fonts.entry(state.font).or_default().encoding = encoding_of(number),
            "uc" => state.fallback_length = usize::try_from(number).ok(),
            "plain" => {
                (state.style, state.font) = (Style::default(), self.default_font);
                (state.is_hidden, state.is_deleted) = (false, false);
            }
            "v" => state.is_hidden = is_on,
            "deleted" => state.is_deleted = is_on,
            "strike" | "striked" => state.style.is_struck = is_on,
            "super" | "up" if is_on => state.style.position = Position::Raised,
            "sub" | "dn" if is_on => state.style.position = Position::Lowered,
            "nosupersub" | "super" | "sub" | "up" | "dn" => state.style.position = Position::Normal,
            "pard" => state.table_depth = 0,
            "intbl" => state.table_depth = state.table_depth.max(1),
            "itap" => state.table_depth = number,
            // A result of 25 says that the box is as its default has it.
            "ffres" | "ffdefres"
                if number != 25
                    && let Some(field) = self.fields.last_mut() =>
            {
                field.is_checked = number == 1 || (word == "ffdefres" && field.is_checked);
            }
            _ => {}
        }
    }

    /// The words that end a paragraph, a cell or a row, and those that describe a row.
    fn structure(&mut self, word: &str, number: i32) {
        match word {
            "par" if self.html.is_some() => self.write("\n"),
            "par" if self.state.is_deleted || self.state.is_hidden => {}
            "par" | "sect" | "page" | "nestrow" => {
                self.flow();
                self.story.end_paragraph(self.state.table_depth > 0);
            }
            "nestcell" => self.write("\t"),
            "chftn" if self.outer_stories.is_empty() => {
                self.note_count += 1;
                let mark = self.note_count.to_string();
                self.flow().note_mark(&mark);
            }
            "chftn" => self.flow().label = Some(self.note_count.to_string()),
            _ if self.state.table_depth <= 1 => self.story.table_word(word, number),
            _ => {}
        }
    }
}
