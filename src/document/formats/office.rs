//! Opens Microsoft Office's files, and reads slides and Word's older format from the parser's common form.

use super::context::Context;
use super::flow::{Flow, Position, Style};
use super::grid::{self, Cell, Row};
use super::parts;
use super::symbols::{SymbolFont, numeral, shown};
use crate::Warning;
use crate::document::{Document, MAX_DOCUMENT_BYTES};
use anyhow::{Result, bail};
use office_oxide::DocumentFormat;
use office_oxide::ir::{Element, Image, InlineContent, List, ListStyle, Note, Table, VerticalAlign};
use std::collections::HashSet;
use std::io::Cursor;

pub fn open(bytes: Vec<u8>, format: DocumentFormat) -> Result<office_oxide::Document> {
    office_oxide::limits::set_max_part_bytes(MAX_DOCUMENT_BYTES);
    let file = office_oxide::Document::from_reader(Cursor::new(bytes), format)?;
    if let Some(loss) = file.damage().iter().find(|damage| damage.is_loss()) {
        bail!("{loss}");
    }
    Ok(file)
}

/// From the English Metric Units in which Office gives sizes.
pub fn centimetres(units: f64) -> f64 {
    units / 360_000.0
}

pub fn position(alignment: &Option<VerticalAlign>) -> Position {
    match alignment {
        Some(VerticalAlign::Superscript) => Position::Raised,
        Some(VerticalAlign::Subscript) => Position::Lowered,
        _ => Position::Normal,
    }
}

pub fn comment_label(author: Option<&str>) -> String {
    author.map_or("Comment:".into(), |author| format!("Comment ({author}):"))
}

pub fn read(bytes: Vec<u8>, format: DocumentFormat, context: &mut Context) -> Result<Document> {
    let file = open(bytes, format)?.to_ir();
    let mut writer = Writer { knows_numbers: file.metadata.format == DocumentFormat::Pptx, lacks_numbers: false };
    let (mut flow, mut footers, mut seen) = (Flow::default(), Flow::default(), HashSet::new());
    for section in file.sections.iter().filter(|section| !section.hidden) {
        flow.blank_line();
        let headers = [&section.first_page_header, &section.header, &section.even_page_header];
        let feet = [&section.first_page_footer, &section.footer, &section.even_page_footer];
        for (margins, flow) in [(headers, &mut flow), (feet, &mut footers)] {
            for margin in margins.into_iter().flatten() {
                let mut content = Flow::default();
                writer.write(&margin.content, &mut content);
                if seen.insert(content.text()) {
                    flow.append(content);
                }
            }
        }
        writer.write(&section.elements, &mut flow);
        writer.write_labelled(Some("Notes:".into()), section.speaker_notes.as_deref().unwrap_or_default(), &mut flow);
    }
    flow.append(footers);
    let mut document = flow.finish(context);
    if file.metadata.text_truncated {
        document.warnings.push(Warning::unread("the file is damaged or too large, so a part of it may be missing"));
    }
    if writer.lacks_numbers {
        document
            .warnings
            .push(Warning::unread("the automatic numbers of its lists were not read; save it as DOCX or PPTX"));
    }
    Ok(document)
}

struct Writer {
    /// For the older formats the parser does not say how a list counts, and a guess would be an invention.
    knows_numbers: bool,
    lacks_numbers: bool,
}

impl Writer {
    fn write(&mut self, elements: &[Element], flow: &mut Flow) {
        for element in elements {
            match element {
                Element::Heading(heading) => write_paragraph(&heading.content, flow),
                Element::Paragraph(paragraph) => write_paragraph(&paragraph.content, flow),
                Element::CodeBlock(code) => flow.paragraph(&code.content),
                Element::Table(table) => self.write_table(table, flow),
                Element::List(list) => self.write_list(list, flow),
                Element::TextBox(text_box) => self.write(&text_box.content, flow),
                Element::Footnote(note) | Element::Endnote(note) => {
                    self.write_labelled(note_label(note), &note.content, flow);
                }
                Element::Image(image) if is_large(image) => flow.pictures.extend(image.data.clone()),
                _ => {}
            }
        }
    }

    fn write_labelled(&mut self, label: Option<String>, elements: &[Element], flow: &mut Flow) {
        flow.label = label;
        self.write(elements, flow);
        flow.label = None;
    }

    fn write_list(&mut self, list: &List, flow: &mut Flow) {
        self.lacks_numbers |= list.ordered && !self.knows_numbers;
        let style = match list.style {
            Some(ListStyle::LowerAlpha) => "a",
            Some(ListStyle::UpperAlpha) => "A",
            Some(ListStyle::LowerRoman) => "i",
            Some(ListStyle::UpperRoman) => "I",
            _ => "1",
        };
        for (number, item) in (i64::from(list.start_number.unwrap_or(1))..).zip(&list.items) {
            let is_numbered = list.ordered && self.knows_numbers;
            self.write_labelled(is_numbered.then(|| format!("{}.", numeral(number, style))), &item.content, flow);
            if let Some(nested) = &item.nested {
                self.write_list(nested, flow);
            }
        }
    }

    fn write_table(&mut self, table: &Table, flow: &mut Flow) {
        let mut rows = Vec::new();
        for row in &table.rows {
            let mut cells = Vec::new();
            for cell in &row.cells {
                let mut content = Flow::default();
                self.write(&cell.content, &mut content);
                cells.push(Cell::new(content, cell.col_span as usize, cell.row_span as usize));
            }
            rows.push(Row { cells, is_header: row.is_header });
        }
        grid::write(rows, flow);
    }
}

fn note_label(note: &Note) -> Option<String> {
    note.author.as_deref().map(|author| comment_label(Some(author)))
}

fn is_large(image: &Image) -> bool {
    match (image.display_width_emu, image.display_height_emu) {
        (Some(width), Some(height)) => parts::is_large(centimetres(width as f64), centimetres(height as f64)),
        _ => image.data.as_deref().is_some_and(parts::has_many_pixels),
    }
}

fn write_paragraph(content: &[InlineContent], flow: &mut Flow) {
    for inline in content {
        match inline {
            InlineContent::Text(span) => {
                let text = shown(&span.text, span.font_name.as_deref().and_then(SymbolFont::named));
                flow.write(&text, Style { is_struck: span.strikethrough, position: position(&span.vertical_align) });
                if let Some(target) = &span.hyperlink {
                    flow.link(&span.text, target);
                }
            }
            InlineContent::LineBreak => flow.write("\n", Style::default()),
            _ => {}
        }
    }
    flow.end_paragraph();
}
