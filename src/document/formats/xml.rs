//! XML, such as an electronic invoice, as labelled lines. What lies within an element is indented below its name.

use super::flow::{Flow, Style};
use super::text;
use crate::Warning;
use crate::document::Document;
use anyhow::{Context, Result};
use roxmltree::{Node, ParsingOptions};

const SCHEMA_INSTANCE: &str = "http://www.w3.org/2001/XMLSchema-instance";
const SIGNATURE: &str = "http://www.w3.org/2000/09/xmldsig#";
/// No word or code is this long.
const MIN_BASE64_BYTES: usize = 400;

/// Entities that lie in other files are not fetched.
pub fn parse(text: &str) -> Result<roxmltree::Document<'_>, roxmltree::Error> {
    roxmltree::Document::parse_with_options(text, ParsingOptions { allow_dtd: true, ..ParsingOptions::default() })
}

/// An attribute, whatever its namespace.
pub fn attribute<'a>(element: Node<'a, '_>, name: &str) -> Option<&'a str> {
    element.attributes().find(|attribute| attribute.name() == name).map(|attribute| attribute.value())
}

pub fn number(element: Node, name: &str) -> Option<usize> {
    attribute(element, name)?.trim().parse().ok()
}

/// The children of a name, whatever their namespace.
pub fn children<'a, 'input>(element: Node<'a, 'input>, name: &str) -> impl Iterator<Item = Node<'a, 'input>> {
    element.children().filter(move |child| child.tag_name().name() == name)
}

pub fn all_text(element: Node) -> String {
    element.descendants().filter(Node::is_text).filter_map(|node| node.text()).collect()
}

pub fn read(bytes: &[u8]) -> Result<Document> {
    let text = text::of_markup(bytes)?;
    let tree = parse(text.trim_start())
        .context("it is not well-formed XML; to read it as it stands, set the input format to text")?;
    let (mut lines, mut document) = (String::new(), Document::default());
    write(tree.root_element(), 0, &mut lines, &mut document.warnings);
    document.push_text(&lines);
    Ok(document)
}

fn write(mut element: Node, depth: usize, lines: &mut String, warnings: &mut Vec<Warning>) {
    if element.tag_name().namespace() == Some(SIGNATURE) {
        return;
    }
    // An element that only wraps another shares its line.
    let mut label = spaced(element.tag_name().name());
    while let Some(only) = element.first_element_child()
        && only.next_sibling_element().is_none()
        && !has_own_text(element)
        && attributes(element).is_empty()
    {
        element = only;
        label.extend([" / ", &spaced(only.tag_name().name())]);
    }
    let (mut value, mut attributes) = (String::new(), attributes(element));
    if has_own_text(element) {
        let mut flow = Flow::default();
        write_prose(element, Style::default(), &mut flow);
        value = flow.text();
    }
    if value.len() >= MIN_BASE64_BYTES && is_base64(&value) {
        let name = attribute(element, "filename").unwrap_or(&label);
        return warnings.push(Warning::unread(format!("the embedded file {name:?} was not read")));
    }
    // UN/CEFACT's code for a date that is written CCYYMMDD.
    if attribute(element, "format") == Some("102") && value.len() == 8 && value.is_ascii() {
        (value, attributes) = (format!("{}-{}-{}", &value[..4], &value[4..6], &value[6..]), String::new());
    }
    let indent = " ".repeat(depth);
    if !value.is_empty() {
        lines.extend([&indent, &label, ": ", &value, &attributes, "\n"]);
    } else if element.first_element_child().is_some() || !attributes.is_empty() {
        lines.extend([&indent, &label, &attributes, "\n"]);
        for child in element.children().filter(Node::is_element) {
            write(child, depth + 1, lines, warnings);
        }
    }
}

fn has_own_text(element: Node) -> bool {
    element.children().any(|child| child.is_text() && child.text().is_some_and(|text| !text.trim().is_empty()))
}

/// Nothing says which elements within a text stand apart, so all do but those that HTML sets in the line.
fn write_prose(element: Node, style: Style, flow: &mut Flow) {
    for child in element.children() {
        match child.tag_name().name() {
            _ if child.is_text() => flow.write_words(child.text().unwrap_or_default(), style),
            "sup" => write_prose(child, Style::RAISED, flow),
            "b" | "i" | "u" | "em" | "strong" | "bold" | "italic" => write_prose(child, style, flow),
            _ if child.is_element() => {
                flow.space();
                write_prose(child, style, flow);
                flow.space();
            }
            _ => {}
        }
    }
}

fn is_base64(value: &str) -> bool {
    let is_code = value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/= ".contains(&byte));
    is_code && value.split(' ').next().is_some_and(|line| line.len() >= 60)
}

/// As in ` (currency ID EUR)`.
fn attributes(element: Node) -> String {
    let stated = element.attributes().filter(|attribute| attribute.namespace() != Some(SCHEMA_INSTANCE));
    let stated: Vec<_> =
        stated.map(|attribute| format!("{} {}", spaced(attribute.name()), attribute.value())).collect();
    if stated.is_empty() { String::new() } else { format!(" ({})", stated.join(", ")) }
}

/// `GrandTotalAmount` becomes `Grand Total Amount`, and `IBANCode` becomes `IBAN Code`.
fn spaced(name: &str) -> String {
    let characters: Vec<_> = name.chars().collect();
    let mut words = String::new();
    for (at, &character) in characters.iter().enumerate() {
        let ends_acronym =
            || characters[at - 1].is_uppercase() && characters.get(at + 1).is_some_and(|next| next.is_lowercase());
        if at > 0 && character.is_uppercase() && (characters[at - 1].is_lowercase() || ends_acronym()) {
            words.push(' ');
        }
        words.push(if character == '_' { ' ' } else { character });
    }
    words
}
