//! Writes the paragraphs, lists, tables and frames of an OpenDocument.

use super::styles::{Look, Styles};
use crate::document::formats::archive::{self, Archive};
use crate::document::formats::flow::Flow;
use crate::document::formats::grid::{self, Cell, Row};
use crate::document::formats::symbols::{numeral, shown};
use crate::document::formats::xml::{self, all_text, attribute, children, number};
use crate::document::formats::{equation, office, parts};
use roxmltree::Node;
use std::collections::HashMap;

const LIST_LEVELS: usize = 10;
/// How often a row, a cell or a blank in a text document may be repeated.
const MAX_REPEATS: usize = 256;

type Counters = [Option<i64>; LIST_LEVELS];

/// The list that a paragraph is in.
#[derive(Clone, Copy)]
struct List<'a> {
    style: Option<Node<'a, 'a>>,
    depth: usize,
    /// An index of `Writer::counters`.
    count: usize,
}

pub struct Writer<'a> {
    pub styles: Styles<'a>,
    package: Option<Archive<'a>>,
    /// The headings' numbers, and then each list's.
    counters: Vec<Counters>,
    /// The counters of a list, by its id and by the name of its style.
    lists: HashMap<&'a str, usize>,
    /// Frames, which follow the paragraph that anchors them.
    floating: Flow,
    /// Footnotes and comments, which follow the body.
    pub notes: Flow,
}

impl<'a> Writer<'a> {
    pub fn new(styles: Styles<'a>, package: Option<Archive<'a>>) -> Self {
        let (counters, lists) = (vec![Counters::default()], HashMap::new());
        Self { styles, package, counters, lists, floating: Flow::default(), notes: Flow::default() }
    }

    pub fn write_body(&mut self, body: Node<'a, 'a>, flow: &mut Flow) {
        flow.append(self.content(body, Look::default()));
        flow.append(std::mem::take(&mut self.notes));
    }

    /// What lies within an element, by itself.
    pub fn content(&mut self, element: Node<'a, 'a>, look: Look) -> Flow {
        self.labelled(None, element, look)
    }

    fn labelled(&mut self, label: Option<String>, element: Node<'a, 'a>, look: Look) -> Flow {
        let (mut flow, outer) = (Flow::default(), std::mem::take(&mut self.floating));
        flow.label = label;
        self.write_children(element, look, None, &mut flow);
        flow.append(std::mem::replace(&mut self.floating, outer));
        flow
    }

    fn write_children(&mut self, element: Node<'a, 'a>, look: Look, list: Option<List<'a>>, flow: &mut Flow) {
        for child in element.children() {
            if child.is_element() {
                self.write(child, look, list, flow);
            } else if child.is_text() && !look.is_hidden {
                flow.write_words(&shown(child.text().unwrap_or_default(), look.font), look.style);
            }
        }
    }

    fn write(&mut self, element: Node<'a, 'a>, outer: Look, list: Option<List<'a>>, flow: &mut Flow) {
        let (name, look) = (element.tag_name().name(), self.styles.look(element, outer));
        let is_hidden =
            attribute(element, "display") == Some("none") || attribute(element, "is-hidden") == Some("true");
        if is_hidden || is_unseen(element) {
            return;
        }
        match name {
            "p" | "h" => {
                flow.end_paragraph();
                let is_counted = attribute(element, "is-list-header") != Some("true")
                    && self.styles.setting(element, "list-style-name").is_none();
                if name == "h" && list.is_none() && is_counted {
                    let depth = number(element, "outline-level").unwrap_or(1).saturating_sub(1);
                    flow.label = self.next_label(List { style: self.styles.outline, depth, count: 0 }, element);
                }
                self.write_children(element, look, None, flow);
                flow.append(std::mem::take(&mut self.floating));
            }
            "s" | "tab" | "line-break" if look.is_hidden => {}
            "s" => flow.write(&" ".repeat(number(element, "c").unwrap_or(1).min(MAX_REPEATS)), look.style),
            "tab" => flow.write("\t", look.style),
            "line-break" => flow.write("\n", look.style),
            "a" => {
                self.write_children(element, look, list, flow);
                flow.link(&all_text(element), attribute(element, "href").unwrap_or_default());
            }
            "list" => self.write_list(element, look, list, flow),
            "table" => {
                let rows = self.rows(element, look);
                grid::write(rows, flow);
            }
            "note" => {
                let mark = children(element, "note-citation").map(all_text).collect::<String>();
                flow.note_mark(&mark);
                for body in children(element, "note-body") {
                    let note = self.labelled(Some(mark.clone()), body, Look::default());
                    self.notes.append(note);
                }
            }
            "annotation" => {
                let label = office::comment_label(children(element, "creator").next().and_then(|name| name.text()));
                let comment = self.labelled(Some(label), element, Look::default());
                self.notes.append(comment);
            }
            "page" if self.styles.property(element, "drawing-page-properties", "visibility") == Some("hidden") => {}
            "page" => {
                flow.blank_line();
                flow.append(self.content(element, look));
            }
            "notes" => flow.append(self.labelled(Some("Notes:".into()), element, look)),
            "control" => write_control(element, look, flow),
            "math" => flow.write_words(&format!(" {} ", equation::linear(element)), look.style),
            "frame" if let Some(line) = self.equation(element) => flow.write_words(&format!(" {line} "), look.style),
            "frame" | "custom-shape" | "rect" | "ellipse" => {
                let mut content = self.content(element, Look::default());
                content.pictures.extend(self.picture(element));
                let is_anchored = element.ancestors().any(|outer| matches!(outer.tag_name().name(), "p" | "h"));
                if is_anchored { self.floating.append(content) } else { flow.append(content) }
            }
            _ => self.write_children(element, look, list, flow),
        }
    }

    fn unpack(&mut self, path: &str) -> Option<Vec<u8>> {
        archive::unpack_named(self.package.as_mut()?, path.trim_start_matches("./")).ok()
    }

    fn equation(&mut self, frame: Node) -> Option<String> {
        let object = children(frame, "object").next()?;
        if let Some(math) = children(object, "math").next() {
            return Some(equation::linear(math));
        }
        let markup = String::from_utf8(self.unpack(&format!("{}/content.xml", attribute(object, "href")?))?).ok()?;
        let tree = xml::parse(&markup).ok()?;
        (tree.root_element().tag_name().name() == "math").then(|| equation::linear(tree.root_element()))
    }

    fn picture(&mut self, frame: Node) -> Option<Vec<u8>> {
        let side = |name| {
            let length = attribute(frame, name)?;
            let units = [("cm", 1.0), ("mm", 0.1), ("in", 2.54), ("pt", 2.54 / 72.0)];
            units.iter().find_map(|(unit, size)| Some(length.strip_suffix(unit)?.parse::<f64>().ok()? * size))
        };
        // A picture that comes second is the preview of a table or an object.
        let image = frame.first_element_child().filter(|first| first.tag_name().name() == "image")?;
        parts::is_large(side("width")?, side("height")?).then(|| self.unpack(attribute(image, "href")?))?
    }

    fn write_list(&mut self, element: Node<'a, 'a>, look: Look, outer: Option<List<'a>>, flow: &mut Flow) {
        let style_name = attribute(element, "style-name");
        let style = style_name.and_then(|name| self.styles.named(name, element));
        let list = match outer {
            Some(outer) => List { style: style.or(outer.style), depth: outer.depth + 1, ..outer },
            None => {
                let continues = attribute(element, "continue-numbering") == Some("true");
                let earlier = attribute(element, "continue-list").or(style_name.filter(|_| continues));
                let count = earlier.and_then(|key| self.lists.get(key).copied()).unwrap_or(self.counters.len());
                self.counters.resize(self.counters.len().max(count + 1), Counters::default());
                self.lists.extend([attribute(element, "id"), style_name].into_iter().flatten().map(|key| (key, count)));
                List { style, depth: 0, count }
            }
        };
        for item in element.children().filter(Node::is_element) {
            flow.end_paragraph();
            // An item that only holds a deeper list has no number of its own.
            let only_nests = item.first_element_child().is_some_and(|first| first.tag_name().name() == "list");
            if item.tag_name().name() == "list-item" && !only_nests {
                flow.label = self.next_label(list, item);
            }
            self.write_children(item, look, Some(list), flow);
            flow.label = None;
        }
    }

    /// Counts an item, and gives its number as it is shown. A bullet has none.
    fn next_label(&mut self, list: List, item: Node) -> Option<String> {
        let level = |depth: usize| list.style?.children().find(|level| number(*level, "level") == Some(depth + 1));
        let start = |node: Option<Node>| {
            node.and_then(|node| attribute(node, "start-value")?.parse::<i32>().ok()).map(i64::from)
        };
        let counters = &mut self.counters[list.count];
        let next = start(Some(item)).or(counters.get(list.depth)?.map(|last| last + 1));
        counters[list.depth..].fill(None);
        counters[list.depth] = next;
        let mut numbers = Vec::new();
        for (depth, counter) in counters.iter_mut().enumerate().take(list.depth + 1) {
            let count = *counter.get_or_insert(start(level(depth)).unwrap_or(1));
            let style = level(depth).and_then(|level| attribute(level, "num-format")).filter(|style| !style.is_empty());
            numbers.push(style.map(|style| numeral(count, style)));
        }
        let own = level(list.depth).filter(|_| numbers[list.depth].is_some())?;
        let shown = numbers.split_off(numbers.len().saturating_sub(number(own, "display-levels").unwrap_or(1).max(1)));
        let [prefix, suffix] = ["num-prefix", "num-suffix"].map(|name| attribute(own, name).unwrap_or_default());
        Some(format!("{prefix}{}{suffix}", shown.into_iter().flatten().collect::<Vec<_>>().join(".")).trim().to_owned())
    }

    fn rows(&mut self, table: Node<'a, 'a>, look: Look) -> Vec<Row> {
        let repeats = |node, name| number(node, name).unwrap_or(1).min(MAX_REPEATS);
        let mut rows = Vec::new();
        for row in rows_of(table).into_iter().flat_map(|row| vec![row; repeats(row, "number-rows-repeated")]) {
            let mut cells = Vec::new();
            for cell in
                children(row, "table-cell").flat_map(|cell| vec![cell; repeats(cell, "number-columns-repeated")])
            {
                let [columns, rows] = ["number-columns-spanned", "number-rows-spanned"].map(|name| number(cell, name));
                cells.push(Cell::new(self.content(cell, look), columns.unwrap_or(1), rows.unwrap_or(1)));
            }
            let is_header = row.parent().is_some_and(|group| group.tag_name().name() == "table-header-rows");
            rows.push(Row { cells, is_header });
        }
        rows
    }
}

/// Whether an element is about the document, and holds nothing that a page shows.
fn is_unseen(element: Node) -> bool {
    let is_field = element.tag_name().namespace().is_some_and(|space| space.contains(":xmlns:text:"));
    match element.tag_name().name() {
        "tracked-changes" | "forms" | "number" | "binary-data" => true,
        "title" | "desc" | "creator" | "date" | "date-string" | "creator-initials" => !is_field,
        name => name.ends_with("-source") || name.ends_with("-decl"),
    }
}

/// A table's rows, which may lie in groups.
pub fn rows_of<'a>(table: Node<'a, 'a>) -> Vec<Node<'a, 'a>> {
    let rows = table.children().flat_map(|child| match child.tag_name().name() {
        "table-row" => vec![child],
        "table-header-rows" | "table-rows" | "table-row-group" => rows_of(child),
        _ => Vec::new(),
    });
    rows.collect()
}

/// A field of a form, whose state is kept apart from its place.
fn write_control(place: Node, look: Look, flow: &mut Flow) {
    let forms =
        place.ancestors().flat_map(|outer| outer.children().take(4)).filter(|node| node.tag_name().name() == "forms");
    let id = attribute(place, "control");
    let Some(control) =
        forms.flat_map(|forms| forms.descendants()).find(|node| id.is_some() && attribute(*node, "id") == id)
    else {
        return;
    };
    if matches!(control.tag_name().name(), "checkbox" | "radio") {
        let state = attribute(control, "current-state").or(attribute(control, "current-selected"));
        flow.checkbox(matches!(state, Some("checked" | "true")));
    }
    let text = attribute(control, "label").or(attribute(control, "current-value")).unwrap_or_default();
    flow.write_words(&format!(" {text} "), look.style);
}
