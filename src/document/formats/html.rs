//! The text of a web page, as a browser shows it.

use super::css::{self, Declared, Rules};
use super::flow::{Flow, Position, Style};
use super::grid::{self, Cell, Row};
use super::symbols::{SymbolFont, numeral, shown};
use super::{equation, xml};
use scraper::{ElementRef, Html};

const UNSEEN: &str = "script style template noscript iframe noembed noframes datalist del rp xml";
const BLOCKS: &str = "address article aside blockquote caption center dd details div dl dt fieldset figcaption figure \
    footer form h1 h2 h3 h4 h5 h6 header hr legend li main nav ol option p pre section summary table td th title tr ul";
const BOXES: &str = "button textarea label text";

/// What an element passes on to those within it.
#[derive(Clone, Copy, Default)]
struct Inherited {
    style: Style,
    font: Option<SymbolFont>,
    is_preformatted: bool,
    is_invisible: bool,
    has_no_size: bool,
    /// The parent lays its children out as boxes.
    is_item: bool,
}

pub fn read(html: &str) -> Flow {
    let page = Html::parse_document(html);
    let source = css::source(&page);
    let mut flow = Flow::default();
    Page { rules: Rules::parse(&source) }.write(page.root_element(), Inherited::default(), &mut flow);
    flow
}

struct Page<'a> {
    rules: Rules<'a>,
}

fn is_among(element: ElementRef, names: &str) -> bool {
    names.split(' ').any(|listed| listed == element.value().name())
}

impl Page<'_> {
    /// The styles of an element, unless it is not shown.
    fn seen(&self, element: ElementRef, outer: Inherited) -> Option<(Declared, Inherited)> {
        let declared = self.rules.of(element);
        let is_hidden = declared.hides() || (element.attr("hidden").is_some() && declared.get("display").is_none());
        // A page that is hidden as a whole is shown by its script.
        let is_page = is_among(element, "html body");
        if is_among(element, UNSEEN) || (is_hidden && !is_page) {
            return None;
        }
        let mut inner = outer;
        let lines = [declared.get("text-decoration"), declared.get("text-decoration-line")];
        inner.style.is_struck |=
            is_among(element, "s strike") || lines.iter().flatten().any(|line| line.contains("line-through"));
        match (element.value().name(), declared.get("vertical-align")) {
            ("sup", _) | (_, Some("super")) => inner.style.position = Position::Raised,
            ("sub", _) | (_, Some("sub")) => inner.style.position = Position::Lowered,
            _ => {}
        }
        if let Some(fonts) = declared.get("font-family").or(element.attr("face")) {
            inner.font = fonts.split(',').next().and_then(SymbolFont::named);
        }
        inner.is_preformatted |= is_among(element, "pre textarea")
            || declared.get("white-space").is_some_and(|space| space.starts_with("pre"));
        if let Some(visibility) = declared.get("visibility") {
            inner.is_invisible = !is_page && matches!(visibility, "hidden" | "collapse");
        }
        // Mails give a row no size to close its gaps, and set it again for the text within.
        if let Some(size) = declared.get("font-size").or(declared.get("font")).or(element.attr("size")) {
            inner.has_no_size = css::is_zero(size) && !is_among(element, "font");
        }
        inner.is_item = declared.get("display").is_some_and(|kind| kind.ends_with("flex") || kind.ends_with("grid"));
        Some((declared, inner))
    }

    fn write(&self, element: ElementRef, outer: Inherited, flow: &mut Flow) {
        let Some((declared, mut inner)) = self.seen(element, outer) else { return };
        let is_block = match declared.get("display") {
            Some("block" | "flex" | "grid" | "list-item" | "table" | "table-row") => true,
            Some(display) if display.starts_with("inline") && is_among(element, "li dd dt") => false,
            _ => is_among(element, BLOCKS) || is_among(element, "br"),
        };
        let stands_apart =
            outer.is_item || declared.stands_apart() || is_among(element, BOXES) || is_among(element, BLOCKS);
        // A raised figure keeps its mark, which parts it from its neighbours.
        let stands_apart = stands_apart && inner.style.position == Position::Normal;
        if is_block {
            flow.end_paragraph();
        } else if stands_apart || (declared.is_empty() && would_join_figures(element, inner, flow)) {
            flow.space();
        }
        if inner.style.position != outer.style.position
            && inner.style.position == Position::Raised
            && let Some(mark) = mark_before_cents(element, flow.line())
        {
            flow.write(mark, outer.style);
            inner.style.position = Position::Normal;
        }
        match element.value().name() {
            "table" => self.write_table(element, inner, flow),
            "ol" => self.write_list(element, &declared, inner, flow),
            "select" => flow.write_words(&format!(" {} ", chosen(element).join(", ")), inner.style),
            "input" => write_input(element, inner.style, flow),
            "math" if let Ok(markup) = xml::parse(&element.html().replace("&nbsp;", " ")) => {
                flow.write_words(&format!(" {} ", equation::linear(markup.root_element())), inner.style);
            }
            _ => self.write_children(element, inner, flow),
        }
        if let Some(description) = element.attr("alt") {
            flow.write_words(&format!(" {description} "), inner.style);
        }
        if let Some(target) = element.attr("href").filter(|_| is_among(element, "a")) {
            flow.link(&element.text().collect::<String>(), target);
        }
        if is_block {
            flow.end_paragraph();
        } else if stands_apart {
            flow.space();
        }
    }

    fn write_children(&self, element: ElementRef, inner: Inherited, flow: &mut Flow) {
        for child in element.children() {
            match (ElementRef::wrap(child), child.value().as_text()) {
                (Some(child), _) => self.write(child, inner, flow),
                (_, Some(_)) if inner.is_invisible || inner.has_no_size => flow.space(),
                (_, Some(text)) if inner.is_preformatted => flow.write(&shown(text, inner.font), inner.style),
                (_, Some(text)) => flow.write_words(&shown(text, inner.font), inner.style),
                _ => {}
            }
        }
    }

    fn write_list(&self, list: ElementRef, declared: &Declared, inner: Inherited, flow: &mut Flow) {
        let style = match declared.get("list-style-type").or(declared.get("list-style")).unwrap_or_default() {
            named if named.contains("none") => return self.write_children(list, inner, flow),
            "lower-alpha" | "lower-latin" => "a",
            "upper-alpha" | "upper-latin" => "A",
            "lower-roman" => "i",
            "upper-roman" => "I",
            "decimal-leading-zero" => "01",
            _ => list.attr("type").unwrap_or("1"),
        };
        let stated = |element: ElementRef, name| element.attr(name)?.trim().parse::<i32>().ok().map(i64::from);
        let is_item = |child: ElementRef| is_among(child, "li") && self.seen(child, inner).is_some();
        let (first, step) = match list.attr("reversed") {
            Some(_) => (list.child_elements().filter(|child| is_item(*child)).count() as i64, -1),
            None => (1, 1),
        };
        let mut number = stated(list, "start").unwrap_or(first);
        for child in list.children() {
            let Some(item) = ElementRef::wrap(child) else {
                flow.write_words(child.value().as_text().map_or("", |text| text), inner.style);
                continue;
            };
            if is_item(item) {
                flow.end_paragraph();
                number = stated(item, "value").unwrap_or(number);
                flow.label = Some(format!("{}.", numeral(number, style)));
                number += step;
            }
            self.write(item, inner, flow);
            flow.label = None;
        }
    }

    fn write_table(&self, table: ElementRef, inner: Inherited, flow: &mut Flow) {
        let (mut rows, mut foot) = (Vec::new(), Vec::new());
        for group in table.child_elements() {
            match (group.value().name(), self.seen(group, inner)) {
                ("thead" | "tbody", Some((_, inner))) => rows.extend(self.rows(group, inner)),
                ("tfoot", Some((_, inner))) => foot.extend(self.rows(group, inner)),
                _ => self.write(group, inner, flow),
            }
        }
        rows.extend(foot);
        grid::write(rows, flow);
    }

    fn rows(&self, group: ElementRef, outer: Inherited) -> Vec<Row> {
        let seen: Vec<_> = group.child_elements().filter_map(|row| Some((row, self.seen(row, outer)?.1))).collect();
        let mut rows = Vec::new();
        for (index, &(row, inner)) in seen.iter().enumerate() {
            let mut cells = Vec::new();
            for cell in row.child_elements().filter(|cell| is_among(*cell, "td th")) {
                let Some((_, inner)) = self.seen(cell, inner) else { continue };
                let mut content = Flow::default();
                self.write_children(cell, inner, &mut content);
                let span = |name| cell.attr(name).and_then(|span| span.trim().parse().ok()).unwrap_or(1);
                // No cell reaches past its group of rows, and a span of 0 reaches to its end.
                let rows_left = seen.len() - index;
                let row_span = if span("rowspan") == 0 { rows_left } else { rows_left.min(span("rowspan")) };
                cells.push(Cell::new(content, span("colspan"), row_span));
            }
            let is_header = is_among(group, "thead") || row.child_elements().all(|cell| is_among(cell, "th"));
            rows.push(Row { cells, is_header });
        }
        rows
    }
}

/// Whether an element's digits would run on from those of a neighbour of another class. The style sheet that sets
/// them apart is not at hand.
fn would_join_figures(element: ElementRef, inner: Inherited, flow: &Flow) -> bool {
    let Some(neighbour) = element.prev_sibling().and_then(ElementRef::wrap) else { return false };
    inner.style.position == Position::Normal
        && flow.last_character().is_some_and(char::is_numeric)
        && element.attr("class").is_some_and(|class| neighbour.attr("class").is_some_and(|other| other != class))
        && element.text().next().is_some_and(|text| text.starts_with(char::is_numeric))
}

/// Shops raise a price's cents. A footnote's mark is a link, or follows no price.
fn mark_before_cents(raised: ElementRef, before: &str) -> Option<&'static str> {
    let digits: String = raised.text().collect();
    let are_cents = digits.len() == 2 && digits.bytes().all(|byte| byte.is_ascii_digit());
    let is_link = raised.descendent_elements().any(|inner| is_among(inner, "a"));
    let whole = before.strip_suffix(['.', ',']).unwrap_or(before);
    let unit = whole.trim_end_matches(|last: char| last.is_ascii_digit() || last == ',').trim_end_matches(' ');
    let has_cents = whole.chars().rev().take(3).any(|last| last == ',');
    let is_price = whole.ends_with(char::is_numeric) && !has_cents && unit.ends_with(['$', '€', '£']);
    (are_cents && !is_link && is_price).then_some(if whole == before { "." } else { "" })
}

fn write_input(input: ElementRef, style: Style, flow: &mut Flow) {
    match &*input.attr("type").unwrap_or_default().to_ascii_lowercase() {
        "hidden" | "password" => return,
        "radio" | "checkbox" => flow.checkbox(input.attr("checked").is_some()),
        _ => {}
    }
    if let Some(value) = input.attr("value") {
        flow.write_words(&format!(" {value} "), style);
    }
}

/// A drop-down list in which nothing is marked shows its first option.
fn chosen(select: ElementRef) -> Vec<String> {
    let options = || select.descendent_elements().filter(|option| option.value().name() == "option");
    let mut chosen: Vec<_> = options().filter(|option| option.attr("selected").is_some()).collect();
    if chosen.is_empty() && select.attr("multiple").is_none() {
        chosen.extend(options().next());
    }
    chosen.iter().map(|option| option.text().collect::<String>().trim().to_owned()).collect()
}
