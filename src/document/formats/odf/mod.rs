//! OpenDocument text, slides and spreadsheets, packed or as one XML file.

mod sheets;
mod styles;
mod writer;

use super::flow::Flow;
use super::workbook::Sheet;
use super::{archive, text, xml};
use anyhow::{Context, Result, ensure};
use roxmltree::Node;
use std::collections::HashSet;
use styles::Styles;
use writer::Writer;

pub fn read(bytes: &[u8]) -> Result<Flow> {
    with_body(bytes, |body, margins, writer| {
        let mut flow = Flow::default();
        write_margins(margins, "header", writer, &mut flow);
        writer.write_body(body, &mut flow);
        write_margins(margins, "footer", writer, &mut flow);
        Ok(flow)
    })
}

pub fn read_sheets(bytes: &[u8]) -> Result<Vec<Sheet>> {
    with_body(bytes, |body, _, writer| sheets::read(body, writer))
}

/// Calls `read` with the body, and with the master pages that it uses.
fn with_body<T>(
    bytes: &[u8],
    read: impl for<'a> FnOnce(Node<'a, 'a>, &[Node<'a, 'a>], &mut Writer<'a>) -> Result<T>,
) -> Result<T> {
    let mut package = bytes.starts_with(b"PK").then(|| archive::open(bytes)).transpose()?;
    let mut files = Vec::new();
    if let Some(package) = &mut package {
        let manifest = archive::unpack_named(package, "META-INF/manifest.xml").unwrap_or_default();
        ensure!(memchr::memmem::find(&manifest, b"encryption-data").is_none(), "{}", archive::PROTECTED);
        files.extend(archive::unpack_named(package, "styles.xml").ok());
        files.push(archive::unpack_named(package, "content.xml")?);
    } else {
        files.push(bytes.to_vec());
    }
    let texts = files.into_iter().map(|file| text::of_markup(&file)).collect::<Result<Vec<_>>>()?;
    let trees = texts.iter().map(|text| xml::parse(text)).collect::<Result<Vec<_>, _>>()?;
    let roots: Vec<_> = trees.iter().map(roxmltree::Document::root_element).collect();
    let body = roots.iter().find_map(|root| xml::children(*root, "body").next()?.first_element_child());
    let styles = Styles::new(&roots);
    let body = body.context("it has no body")?;
    let masters = styles.master_pages(&roots, body);
    read(body, &masters, &mut Writer::new(styles, package))
}

/// Each different header, or footer, once.
fn write_margins<'a>(masters: &[Node<'a, 'a>], kind: &str, writer: &mut Writer<'a>, flow: &mut Flow) {
    let mut seen = HashSet::new();
    for margin in masters.iter().flat_map(Node::children) {
        if margin.tag_name().name().starts_with(kind) && xml::attribute(margin, "display") != Some("false") {
            let mut content = Flow::default();
            writer.write_body(margin, &mut content);
            if seen.insert(content.text()) {
                flow.append(content);
            }
        }
    }
}
