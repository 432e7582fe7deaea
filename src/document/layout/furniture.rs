//! Marks running headers and footers: lines near a page's edge that a page before had at the same height.

use super::lines::{Line, Phrase};
use super::{Piece, Sheet};
use std::collections::HashMap;

/// The share of a page's height, at its top and at its bottom, in which they are looked for.
const MARGIN: f32 = 0.15;
/// Left and right pages may have their own.
const PAGE_REACH: usize = 2;

pub fn mark(sheets: &mut [Sheet]) {
    // For each text, the pages that had it and at what share of their height.
    let mut seen: HashMap<String, Vec<(usize, f32)>> = HashMap::new();
    for (index, sheet) in sheets.iter_mut().enumerate() {
        let number = sheet.page.number;
        for (line, height) in near_edges(sheet) {
            for key in keys(line, number) {
                let places = seen.entry(key).or_default();
                let mut near = places.iter().rev().take_while(|(page, _)| page + PAGE_REACH >= index);
                line.is_furniture |= near.any(|(page, other)| *page != index && (other - height).abs() < 0.015);
                places.push((index, height));
            }
        }
    }
}

fn near_edges<'s, 'a>(sheet: &'s mut Sheet<'a>) -> impl Iterator<Item = (&'s mut Line<'a>, f32)> {
    let page_height = sheet.page.height;
    let lines = sheet.pieces.iter_mut().flat_map(|piece| match piece {
        Piece::Text(lines) => &mut lines[..],
        Piece::Table(_) => &mut [],
    });
    lines.filter_map(move |line| {
        let height = line.level / page_height;
        (!(MARGIN..1.0 - MARGIN).contains(&height)).then_some((line, height))
    })
}

/// A line's text, and the same with each small number counted from the page's, as only a page number keeps in step.
fn keys(line: &Line, page: usize) -> Vec<String> {
    let phrases = line.phrases.iter().flat_map(Phrase::with_values);
    let words: Vec<&str> = phrases.flat_map(|phrase| &phrase.words).map(|word| &*word.text).collect();
    let text = words.join(" ");
    let mut keys = Vec::new();
    let mut start = 0;
    for run in text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        let end = start + run.len();
        if let (Ok(number), 1..=4, ..8) = (text[start..end].parse::<u16>(), run.len(), keys.len()) {
            keys.push(format!("{}\n{}\n{}", &text[..start], i64::from(number) - page as i64, &text[end..]));
        }
        start = end;
    }
    keys.push(text);
    keys
}
