//! A Word document, as it is shown with its tracked changes accepted.

use super::flow::{Flow, Position, Style};
use super::grid::{self, Cell, Row};
use super::symbols::{SymbolFont, numeral, shown};
use super::{archive, equation, office, parts, xml};
use anyhow::{Context, Result};
use office_oxide::DocumentFormat;
use office_oxide::docx::table::MergeType;
use office_oxide::docx::{
    BlockElement, DocxDocument, DrawingInfo, FormFieldKind, HyperlinkTarget, NoteBody, NumberFormat, Paragraph,
    ParagraphContent, Run, RunContent, Table, VerticalAlign,
};
use std::collections::{HashMap, HashSet};
use std::io::{Cursor, Write};

const LIST_LEVELS: usize = 9;

pub fn read(bytes: Vec<u8>) -> Result<Flow> {
    let package = office::open(with_linear_equations(&bytes).unwrap_or(bytes), DocumentFormat::Docx)?;
    let file = package.as_docx().context("it is not a Word document")?;
    let mut writer = Writer { file, counters: HashMap::new(), begun: HashSet::new(), notes: Default::default() };
    let mut flow = Flow::default();
    writer.write_margins(true, &mut flow);
    writer.write(&file.body.elements, &mut flow);
    for (mark, note) in std::mem::take(&mut writer.notes).into_iter().flatten() {
        flow.label = mark;
        writer.write(&note.content, &mut flow);
    }
    for comment in &file.comments {
        flow.label = Some(office::comment_label(comment.author.as_deref()));
        writer.write(&comment.content, &mut flow);
    }
    flow.label = None;
    writer.write_margins(false, &mut flow);
    Ok(flow)
}

/// The parser keeps only the letters of an equation, so each is first replaced by its text. `None` if there is none.
fn with_linear_equations(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut package = archive::open(bytes).ok()?;
    let mut rewritten = HashMap::new();
    for name in ["word/document.xml", "word/footnotes.xml", "word/endnotes.xml"] {
        let Ok(Ok(markup)) = archive::unpack_named(&mut package, name).map(String::from_utf8) else { continue };
        if !markup.contains("oMath>") {
            continue;
        }
        let (mut text, mut copied) = (String::new(), 0);
        for node in xml::parse(&markup).ok()?.descendants() {
            if matches!(node.tag_name().name(), "oMath" | "oMathPara") && node.range().start >= copied {
                let line = equation::linear(node).replace('&', "&amp;").replace('<', "&lt;");
                text.extend([&markup[copied..node.range().start], "<oMath><t>", &line, "</t></oMath>"]);
                copied = node.range().end;
            }
        }
        rewritten.insert(name, text + &markup[copied..]);
    }
    if rewritten.is_empty() {
        return None;
    }
    let mut copy = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let stored = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for index in 0..package.len() {
        let member = package.by_index_raw(index).ok()?;
        let name = member.name().ok()?.into_owned();
        if let Some(text) = rewritten.get(&*name) {
            copy.start_file(name, stored).ok()?;
            copy.write_all(text.as_bytes()).ok()?;
        } else {
            copy.raw_copy_file(member).ok()?;
        }
    }
    Some(copy.finish().ok()?.into_inner())
}

struct Writer<'a> {
    file: &'a DocxDocument,
    /// The last number at each level of each list. Lists of one definition count together.
    counters: HashMap<u32, [Option<u32>; LIST_LEVELS]>,
    /// The levels of lists that have had an item, since one may start its count again.
    begun: HashSet<(u32, u8)>,
    /// The footnotes and the endnotes that were met, with their marks.
    notes: [Vec<(Option<String>, &'a NoteBody)>; 2],
}

impl<'a> Writer<'a> {
    /// Each different header, or footer, once.
    fn write_margins(&mut self, headers: bool, flow: &mut Flow) {
        let mut seen = HashSet::new();
        for margin in self.file.headers_footers.iter().filter(|margin| margin.active && margin.is_header == headers) {
            let mut content = Flow::default();
            self.write(&margin.content, &mut content);
            if seen.insert(content.text()) {
                flow.append(content);
            }
        }
    }

    fn write(&mut self, blocks: &'a [BlockElement], flow: &mut Flow) {
        for block in blocks {
            match block {
                BlockElement::Paragraph(paragraph) => self.write_paragraph(paragraph, flow),
                BlockElement::Table(table) => self.write_table(table, flow),
            }
        }
    }

    fn write_paragraph(&mut self, paragraph: &'a Paragraph, flow: &mut Flow) {
        let direct = paragraph.properties.as_ref();
        let properties =
            self.file.styles.as_ref().map(|styles| styles.effective_paragraph_properties(direct)).or(direct.cloned());
        let item = properties.and_then(|properties| properties.numbering_ref);
        let label = item.and_then(|item| self.next_label(item.num_id, item.ilvl));
        let is_numbered = label.is_some();
        flow.label = label.or(flow.label.take());
        // Text boxes and charts follow the paragraph that anchors them.
        let (style, mut floating) = (direct.and_then(|direct| direct.style_id.as_deref()), Flow::default());
        for content in &paragraph.content {
            match content {
                ParagraphContent::Run(run) => self.write_run(run, style, flow, &mut floating),
                ParagraphContent::Hyperlink(link) => {
                    let start = flow.line().len();
                    for run in &link.runs {
                        self.write_run(run, style, flow, &mut floating);
                    }
                    if let HyperlinkTarget::External(target) = &link.target {
                        let label = flow.line()[start..].to_owned();
                        flow.link(&label, target);
                    }
                }
            }
        }
        flow.append(floating);
        if is_numbered {
            flow.label = None;
        }
    }

    /// Counts an item, and gives its number as it is shown. A bullet has none.
    fn next_label(&mut self, list: u32, depth: u8) -> Option<String> {
        let numbering = self.file.numbering.as_ref()?;
        let (instance, level) = (numbering.instances.get(&list)?, numbering.resolve_level(list, depth)?);
        let start = |depth: usize| numbering.resolve_start(list, depth as u8).unwrap_or(1);
        let starts_again = self.begun.insert((list, depth)) && instance.start_overrides.contains_key(&depth);
        let (counters, depth) = (self.counters.entry(instance.abstract_num_id).or_default(), usize::from(depth));
        let number = match counters.get(depth)? {
            Some(last) if !starts_again => last.saturating_add(1),
            _ => start(depth),
        };
        counters[depth..].fill(None);
        counters[depth] = Some(number);
        if matches!(level.format, NumberFormat::Bullet) {
            return None;
        }
        let mut label = level.level_text.clone();
        for (depth, counter) in counters.iter_mut().enumerate().take(depth + 1) {
            let number = i64::from(*counter.get_or_insert_with(|| start(depth)));
            let shown = match numbering.resolve_level(list, depth as u8).map(|level| &level.format) {
                Some(NumberFormat::None | NumberFormat::Bullet) => String::new(),
                Some(NumberFormat::LowerLetter) => numeral(number, "a"),
                Some(NumberFormat::UpperLetter) => numeral(number, "A"),
                Some(NumberFormat::LowerRoman) => numeral(number, "i"),
                Some(NumberFormat::UpperRoman) => numeral(number, "I"),
                Some(NumberFormat::Other(name)) if name == "decimalZero" => numeral(number, "01"),
                _ => numeral(number, "1"),
            };
            label = label.replace(&format!("%{}", depth + 1), &shown);
        }
        (!label.trim().is_empty()).then(|| label.trim().to_owned())
    }

    fn write_run(&mut self, run: &'a Run, paragraph_style: Option<&str>, flow: &mut Flow, floating: &mut Flow) {
        let properties = match &self.file.styles {
            Some(styles) => styles.effective_run_properties(paragraph_style, run.properties.as_ref()),
            None => run.properties.clone().unwrap_or_default(),
        };
        if properties.hidden == Some(true) {
            return;
        }
        let position = match properties.vertical_align {
            Some(VerticalAlign::Superscript) => Position::Raised,
            Some(VerticalAlign::Subscript) => Position::Lowered,
            _ => Position::Normal,
        };
        let style = Style { is_struck: properties.strike == Some(true) || properties.dstrike == Some(true), position };
        let font = properties.font_name.as_deref().and_then(SymbolFont::named);
        for content in &run.content {
            match content {
                RunContent::Text(text) => flow.write(&shown(text, font), style),
                RunContent::Break(_) => flow.write("\n", style),
                RunContent::Tab => flow.write("\t", style),
                RunContent::TextBox(blocks) => self.write(blocks, floating),
                RunContent::Drawing(drawing) => self.write_drawing(drawing, floating),
                RunContent::FootnoteRef(id, has_own_mark) => self.write_note_mark(false, *id, *has_own_mark, flow),
                RunContent::EndnoteRef(id, has_own_mark) => self.write_note_mark(true, *id, *has_own_mark, flow),
                RunContent::FormField(field) => match field.kind {
                    FormFieldKind::CheckBox { checked } => flow.checkbox(checked),
                    _ => flow.write(field.display_text.as_deref().unwrap_or_default(), style),
                },
                _ => {}
            }
        }
    }

    fn write_note_mark(&mut self, is_endnote: bool, id: u32, has_own_mark: bool, flow: &mut Flow) {
        let (all, style) = if is_endnote { (&self.file.endnotes, "i") } else { (&self.file.footnotes, "1") };
        let met = &mut self.notes[usize::from(is_endnote)];
        let Some(note) = all.iter().rfind(|note| note.id == id) else { return };
        let number = met.iter().filter(|(mark, _)| mark.is_some()).count() as i64 + 1;
        let mark = (!has_own_mark).then(|| numeral(number, style));
        flow.note_mark(mark.as_deref().unwrap_or_default());
        met.push((mark, note));
    }

    fn write_drawing(&self, drawing: &DrawingInfo, flow: &mut Flow) {
        for line in drawing.chart_text.iter().chain(drawing.dgm_text.iter()) {
            flow.paragraph(line);
        }
        if let Some((bytes, _)) = self.file.images.get(&drawing.relationship_id)
            && parts::is_large(
                office::centimetres(drawing.width.0 as f64),
                office::centimetres(drawing.height.0 as f64),
            )
        {
            flow.pictures.push(bytes.to_vec());
        }
    }

    fn write_table(&mut self, table: &'a Table, flow: &mut Flow) {
        let mut rows = Vec::new();
        for row in &table.rows {
            let mut cells = Vec::new();
            for cell in &row.cells {
                let properties = cell.properties.clone().unwrap_or_default();
                let mut content = Flow::default();
                if !properties.deleted {
                    self.write(&cell.content, &mut content);
                }
                let continues = matches!(properties.vertical_merge, Some(MergeType::Continue));
                cells.push(Cell { continues, ..Cell::new(content, properties.grid_span.unwrap_or(1) as usize, 1) });
            }
            rows.push(Row { cells, is_header: row.properties.as_ref().is_some_and(|row| row.is_header) });
        }
        grid::write(rows, flow);
    }
}
