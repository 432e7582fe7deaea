//! Finds what a cut or damaged file has lost. The parser passes over it in silence.

use super::canvas::Canvas;
use flate2::{Decompress, FlushDecompress, Status};
use hayro_interpret::hayro_syntax::content::UntypedIter;
use hayro_interpret::hayro_syntax::object::{Array, Dict, Name, Object, ObjectIdentifier, Stream};
use hayro_interpret::hayro_syntax::page::{Page, Resources};
use hayro_interpret::hayro_syntax::{Filter, Pdf};
use memchr::memmem::rfind;
use std::collections::{HashMap, HashSet};

/// Page trees and forms are followed no deeper.
const MAX_DEPTH: usize = 64;

pub struct Survey<'a> {
    pdf: &'a Pdf,
    /// The number of each page in the page tree.
    numbers: HashMap<ObjectIdentifier, usize>,
    /// How many pages the tree has, present or not.
    count: usize,
    /// First and last numbers.
    missing: Vec<(usize, usize)>,
    damaged: Vec<(usize, usize)>,
    /// Whether each form that was looked at is whole.
    forms: HashMap<ObjectIdentifier, bool>,
}

impl<'a> Survey<'a> {
    pub fn new(pdf: &'a Pdf) -> Self {
        let (numbers, forms) = Default::default();
        let mut survey = Self { pdf, numbers, count: 0, missing: Vec::new(), damaged: Vec::new(), forms };
        let root = pdf.xref().get::<Dict>(pdf.xref().root_id());
        if let Some(tree) = root.and_then(|root| root.get::<Dict>("Pages")) {
            survey.count_pages(&tree, &mut HashSet::new(), 0);
        }
        survey
    }

    /// The pages that are there. They keep their numbers when others are missing.
    pub fn numbered_pages(&self) -> Vec<(&'a Page<'a>, usize)> {
        let number = |page: &Page| self.numbers.get(&page.raw().obj_id()?).copied();
        self.pdf.pages().iter().zip(1..).map(|(page, place)| (page, number(page).unwrap_or(place))).collect()
    }

    pub fn check(&mut self, page: &Page<'a>, number: usize, canvas: &Canvas) {
        let streams: Vec<Option<Stream>> = match page.raw().get::<Object>("Contents") {
            Some(Object::Array(parts)) => {
                let mut streams = parts.flex_iter();
                parts.raw_iter().map(|_| streams.next::<Stream>()).collect()
            }
            _ if page.raw().get_ref("Contents").is_some() => vec![page.raw().get("Contents")],
            _ => Vec::new(),
        };
        let is_whole = canvas.complete
            && streams.iter().all(|stream| stream.as_ref().is_some_and(inflates))
            && self.is_sound(page.page_stream().unwrap_or_default(), page.resources(), 0);
        if !is_whole {
            let is_empty = canvas.glyphs.is_empty() && canvas.pictures.is_empty();
            extend(if is_empty { &mut self.missing } else { &mut self.damaged }, number, number);
        }
    }

    /// A sentence for each kind of loss.
    pub fn findings(mut self) -> Vec<String> {
        let bytes = self.pdf.data().as_ref();
        let is_cut = rfind(bytes, b"%%EOF") < rfind(bytes, b" obj");
        let cause = if is_cut { "the file is cut off" } else { "the file is damaged" };
        let mut findings = Vec::new();
        if !self.missing.is_empty() {
            self.missing.sort_unstable();
            findings.push(format!("{cause}: {} missing", name_pages(&self.missing)));
        }
        if !self.damaged.is_empty() {
            findings.push(format!("{cause}: {} read only in part", name_pages(&self.damaged)));
        }
        if self.count == 0 {
            let found = self.pdf.pages().len();
            findings.push(format!("{cause}: its list of pages is lost, so any after page {found} are missing"));
        } else if is_cut && findings.is_empty() {
            findings.push(format!("{cause}: its pages are there, but later changes to them may be missing"));
        }
        findings
    }

    fn count_pages(&mut self, node: &Dict<'a>, visited: &mut HashSet<ObjectIdentifier>, depth: usize) {
        let Some(kids) = node.get::<Array>("Kids") else { return };
        let kids: Vec<Option<Dict>> = (kids.raw_iter())
            .map(|kid| kid.as_obj_ref().map_or_else(|| Some(Dict::empty()), |id| self.pdf.xref().get(id.into())))
            .collect();
        // A lost kid may have been a branch, and the node's count tells of how many pages.
        let pages_in = |node: &Dict| node.get::<u32>("Count").map_or(1, |count| count as usize);
        let mut surplus = pages_in(node).saturating_sub(kids.iter().map(|kid| kid.as_ref().map_or(1, pages_in)).sum());
        for kid in kids {
            let Some(kid) = kid else {
                let lost = 1 + std::mem::take(&mut surplus);
                extend(&mut self.missing, self.count + 1, self.count + lost);
                self.count += lost;
                continue;
            };
            if kid.obj_id().is_some_and(|id| !visited.insert(id)) {
                continue;
            }
            if !kid.contains_key("Kids") {
                self.count += 1;
                self.numbers.extend(kid.obj_id().map(|id| (id, self.count)));
            } else if depth < MAX_DEPTH {
                self.count_pages(&kid, visited, depth + 1);
            }
        }
    }

    /// Whether content has no junk, ends outside text, and has the fonts, pictures and forms that it uses.
    fn is_sound(&mut self, content: &[u8], resources: &Resources<'a>, depth: usize) -> bool {
        let (mut instructions, mut in_text, mut fonts) = (UntypedIter::new(content), false, HashSet::new());
        while let Some(instruction) = instructions.next() {
            let name = instruction.operands().next().and_then(|operand| operand.clone().into_name());
            match (&**instruction.operator, name) {
                (b"BT", _) => in_text = true,
                (b"ET", _) => in_text = false,
                (b"Tf", Some(name)) if fonts.insert(name.to_vec()) && !has_font(&resources.fonts, &name) => {
                    return false;
                }
                (b"Do", Some(name)) => {
                    let object = resources.x_objects.get::<Stream>(&*name);
                    if resources.x_objects.contains_key(&*name)
                        && !object.is_some_and(|object| self.is_whole_object(&object, resources, depth))
                    {
                        return false;
                    }
                }
                (operator, _) if !operator.is_ascii() => return false,
                _ => {}
            }
        }
        !in_text
    }

    fn is_whole_object(&mut self, object: &Stream<'a>, outer: &Resources<'a>, depth: usize) -> bool {
        if object.dict().get::<Name>("Subtype").as_deref() != Some(b"Form") || depth > MAX_DEPTH {
            return true;
        }
        if let Some(known) = self.forms.insert(object.obj_id(), true) {
            self.forms.insert(object.obj_id(), known);
            return known;
        }
        let resources = object.dict().get::<Dict>("Resources").map_or_else(|| outer.clone(), Resources::new);
        let is_whole = inflates(object)
            && object.decoded_data().is_ok_and(|content| self.is_sound(&content, &resources, depth + 1));
        self.forms.insert(object.obj_id(), is_whole);
        is_whole
    }
}

/// Without its font, or the font's map, text is read as other characters.
fn has_font(fonts: &Dict, name: &Name) -> bool {
    let is_lost = |dict: &Dict, key: &[u8]| {
        dict.get_ref(key).is_some() && matches!(dict.get::<Object>(key), None | Some(Object::Null(_)))
    };
    !is_lost(fonts, name) && !fonts.get::<Dict>(&**name).is_some_and(|font| is_lost(&font, b"ToUnicode"))
}

/// Whether compressed data reaches its end, and fits its checksum. Some programs write no checksum.
fn inflates(stream: &Stream) -> bool {
    let data = stream.raw_data();
    if stream.filters().first() != Some(&Filter::FlateDecode) || data.trim_ascii().is_empty() {
        return stream.decoded_data().is_ok();
    }
    let (mut inflater, mut scratch) = (Decompress::new(true), vec![0; 32 << 10]);
    loop {
        let before = (inflater.total_in(), inflater.total_out());
        match inflater.decompress(&data[before.0 as usize..], &mut scratch, FlushDecompress::None) {
            Ok(Status::StreamEnd) => return true,
            Ok(_) if before != (inflater.total_in(), inflater.total_out()) => {}
            // The data ran out. If the stated length is right, that is how it was written.
            Ok(_) => return stream.dict().get::<usize>("Length").is_some_and(|length| length <= data.len() + 32),
            Err(_) => return false,
        }
    }
}

fn extend(ranges: &mut Vec<(usize, usize)>, first: usize, last: usize) {
    match ranges.last_mut() {
        Some(range) if range.1 + 1 == first => range.1 = last,
        _ => ranges.push((first, last)),
    }
}

/// Such as "page 3 is" and "pages 3, 17 to 50 are".
fn name_pages(sorted: &[(usize, usize)]) -> String {
    let mut ranges = Vec::new();
    for &(first, last) in sorted {
        extend(&mut ranges, first, last);
    }
    let name =
        |&(first, last): &(usize, usize)| if first == last { first.to_string() } else { format!("{first} to {last}") };
    let names = ranges.iter().map(name).collect::<Vec<_>>().join(", ");
    match ranges[..] {
        [(first, last)] if first == last => format!("page {names} is"),
        _ => format!("pages {names} are"),
    }
}
