//! The text of a web page: a block on a line, and a table's row on a line with tabs between its cells.

use scraper::{ElementRef, Html};

const UNSEEN: &str = "script style template noscript iframe noembed noframes datalist del";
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
    let kind = element.attr("type").filter(|_| name == "input").unwrap_or_default().to_ascii_lowercase();
    if is_among(UNSEEN) || matches!(&*kind, "hidden" | "password") {
        return;
    }
    let is_block = is_among(BLOCKS);
    if is_block || name == "br" {
        part(flow, text);
    }
    if name == "select" {
        return write_words(&format!(" {} ", chosen(element).join(", ")), text);
    }
    if matches!(&*kind, "radio" | "checkbox") {
        write_words(if element.attr("checked").is_some() { " [x] " } else { " [ ] " }, text);
    }
    if is_among("sup sub") {
        text.extend(mark_before(element, text));
    }
    let is_struck = is_among("s strike") || element.attr("style").is_some_and(|style| style.contains("line-through"));
    if is_struck {
        write_words(" [struck out: ", text);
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
    if is_struck {
        write_words("] ", text);
    }
    let digit_follows = || Some(element.next_sibling()?.value().as_text()?.starts_with(char::is_numeric));
    if is_among("sup sub") && text.ends_with(char::is_numeric) && digit_follows() == Some(true) {
        text.push(' ');
    }
    if is_block {
        part(flow, text);
    }
}

/// What keeps raised or lowered digits from joining the number before them.
fn mark_before(element: ElementRef, before: &str) -> Option<char> {
    let digits: String = element.text().collect();
    if !digits.starts_with(|first: char| first.is_numeric() || "-−+".contains(first)) {
        return None;
    }
    let after_number = before.ends_with(char::is_numeric);
    if element.value().name() == "sub" {
        return after_number.then_some('_');
    }
    let unit = before.trim_end_matches(|last: char| last.is_ascii_digit() || last == ',').trim_end_matches(' ');
    let has_cents = before.chars().rev().take(3).any(|last| last == ',');
    let are_cents = digits.len() == 2 && digits.bytes().all(|byte| byte.is_ascii_digit());
    if after_number && are_cents && !has_cents && unit.ends_with(['$', '€', '£']) {
        return Some('.');
    }
    before.ends_with(char::is_alphanumeric).then_some('^')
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
