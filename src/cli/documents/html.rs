//! The text of a web page: a block on a line, and a table's row on a line with tabs between its cells.

use scraper::{ElementRef, Html};

const UNSEEN: &str = "script style template noscript iframe noembed noframes";
const BLOCKS: &str = "address article aside blockquote caption center dd details div dl dt fieldset figcaption figure \
    footer form h1 h2 h3 h4 h5 h6 header hr legend li main nav ol option p pre section summary table td th title tr ul";

#[derive(Clone, Copy, PartialEq)]
enum Flow {
    Blocks,
    Preformatted,
    Row,
}

pub fn text(html: &str) -> String {
    let mut text = String::new();
    write(Html::parse_document(html).root_element(), Flow::Blocks, &mut text);
    text.trim().to_owned()
}

fn write(element: ElementRef, flow: Flow, text: &mut String) {
    let name = element.value().name();
    let is_among = |names: &str| names.split(' ').any(|listed| listed == name);
    if is_among(UNSEEN) || (name == "input" && matches!(element.attr("type"), Some("hidden" | "password"))) {
        return;
    }
    let is_block = is_among(BLOCKS);
    if is_block || name == "br" {
        part(flow, text);
    }
    if let Some(shown) = element.attr("alt").or(element.attr("value").filter(|_| name == "input")) {
        write_words(&format!(" {shown} "), text);
    }
    let cells: Vec<_> = element.child_elements().filter(|cell| matches!(cell.value().name(), "td" | "th")).collect();
    // Mails lay whole pages out in tables of one column, or of tables. Those rows are no data.
    if cells.len() > 1 && !element.descendent_elements().any(|inner| inner.value().name() == "table") {
        for cell in cells {
            write(cell, Flow::Row, text);
            end_with('\t', text);
        }
        text.pop();
    } else {
        let inner = if name == "pre" && flow != Flow::Row { Flow::Preformatted } else { flow };
        for child in element.children() {
            match (ElementRef::wrap(child), child.value().as_text()) {
                (Some(child), _) => write(child, inner, text),
                (_, Some(words)) if inner == Flow::Preformatted => text.push_str(words),
                (_, Some(words)) => write_words(words, text),
                _ => {}
            }
        }
    }
    if is_block {
        part(flow, text);
    }
}

fn write_words(words: &str, text: &mut String) {
    for character in words.chars() {
        if !character.is_whitespace() {
            text.push(character);
        } else if !text.ends_with(char::is_whitespace) {
            text.push(' ');
        }
    }
}

fn part(flow: Flow, text: &mut String) {
    if flow == Flow::Row {
        write_words(" ", text);
    } else if !text.ends_with('\n') {
        end_with('\n', text);
    }
}

fn end_with(mark: char, text: &mut String) {
    text.truncate(text.trim_end_matches(' ').len());
    text.push(mark);
}
