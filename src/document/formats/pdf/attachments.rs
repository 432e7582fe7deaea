//! The files within a PDF, such as the XML of a Factur-X or ZUGFeRD invoice.

use super::strings::text_entry;
use crate::Warning;
use crate::document::Document;
use crate::document::formats::xml;
use anyhow::{Result, anyhow};
use hayro_interpret::hayro_syntax::Pdf;
use hayro_interpret::hayro_syntax::object::{Array, Dict, Stream};
use std::collections::HashSet;

/// Appends each XML file as a part, and names the other files in warnings.
pub fn add(pdf: &Pdf, document: &mut Document) {
    let mut seen = HashSet::new();
    for file in files(pdf) {
        let Some(content) = file.get::<Dict>("EF") else { continue };
        let name = text_entry(&file, "UF").or_else(|| text_entry(&file, "F")).unwrap_or_default();
        // Distiller attaches its own settings.
        if name.ends_with(".joboptions") || !seen.insert(name.clone()) {
            continue;
        }
        if !name.to_lowercase().ends_with(".xml") {
            document.warnings.push(Warning::unread(format!("the attachment {name:?} was not read")));
            continue;
        }
        match read(&content) {
            Ok(part) => document.push_part(name, part),
            Err(cause) => {
                document.warnings.push(Warning::unread(format!("the attachment {name:?} was not read: {cause:#}")));
            }
        }
    }
}

fn read(content: &Dict) -> Result<Document> {
    let stream = content.get::<Stream>("UF").or_else(|| content.get("F"));
    xml::read(&stream.and_then(|stream| stream.decoded_data().ok()).ok_or(anyhow!("it is damaged"))?)
}

/// The file specifications in the catalogue's tree of names, and among its associated files.
fn files(pdf: &Pdf) -> Vec<Dict<'_>> {
    let root = pdf.xref().get::<Dict>(pdf.xref().root_id()).unwrap_or_default();
    fn dicts<'a>(node: &Dict<'a>, key: &str) -> Vec<Dict<'a>> {
        node.get::<Array>(key).iter().flat_map(Array::filter_iter).collect()
    }
    let (mut files, mut visited) = (dicts(&root, "AF"), HashSet::new());
    let mut nodes = Vec::from_iter(root.get::<Dict>("Names").and_then(|names| names.get::<Dict>("EmbeddedFiles")));
    while let Some(node) = nodes.pop() {
        if node.obj_id().is_none_or(|id| visited.insert(id)) {
            files.extend(dicts(&node, "Names"));
            nodes.extend(dicts(&node, "Kids").into_iter().rev());
        }
    }
    files
}
