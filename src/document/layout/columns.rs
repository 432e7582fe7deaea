//! Finds the gutters at which lines are parted into columns that are read one after the other.

use super::labels::may_be_label;
use super::lines::{Line, Phrase, into_lines, median};
use super::{Rect, Rules};
use std::collections::HashMap;
use std::ops::Range;

/// The narrowest gutter between columns of prose, and between other blocks.
const PROSE_GUTTER: f32 = 0.7;
const BLOCK_GUTTER: f32 = 1.5;
/// Lines that are further apart than this have empty space between them.
const BREAK_PITCH: f32 = 2.2;
/// A column has at least this many lines.
const MIN_LINES: usize = 3;

pub struct Split {
    lines: Range<usize>,
    x: f32,
}

impl Split {
    /// The parts in the order of reading, and whether each is a column. `splits` are in order, and do not overlap.
    pub fn apply<'a>(splits: &[Self], lines: Vec<Line<'a>>) -> Vec<(Vec<Line<'a>>, bool)> {
        let (mut parts, mut lines, mut done) = (Vec::new(), lines.into_iter(), 0);
        for split in splits {
            parts.push((lines.by_ref().take(split.lines.start - done).collect(), false));
            let phrases = lines.by_ref().take(split.lines.len()).flat_map(|line| line.phrases);
            let (left, right) = phrases.partition(|phrase| phrase.bounds.left < split.x);
            parts.extend([(into_lines(left), true), (into_lines(right), true)]);
            done = split.lines.end;
        }
        parts.push((lines.collect(), false));
        parts.retain(|(lines, _): &(Vec<Line>, _)| !lines.is_empty());
        parts
    }
}

fn sides<'l, 'a>(line: &'l Line<'a>, x: f32) -> [&'l [Phrase<'a>]; 2] {
    line.phrases.split_at(line.phrases.partition_point(|phrase| phrase.bounds.left < x)).into()
}

/// Each strip of white that runs down several lines, just left of where some phrase starts.
fn gutters(lines: &[Line], ems: f32) -> Vec<Split> {
    let width = ems * median(lines.iter().map(|line| line.size).collect());
    let (mut gutters, mut followed) = (Vec::new(), HashMap::new());
    let margin = lines.iter().map(|line| line.phrases[0].bounds.left).fold(f32::MAX, f32::min);
    for (index, line) in lines.iter().enumerate() {
        for phrase in line.phrases.iter().filter(|phrase| phrase.bounds.left > margin + 4.0 * width) {
            let x = phrase.bounds.left - 0.15 * width;
            let is_clear = |line: &&Line| sides(line, x)[0].iter().all(|phrase| phrase.bounds.right < x - 0.85 * width);
            let end = followed.entry((4.0 * x / width) as i64).or_insert(0);
            if index >= *end && is_clear(&line) {
                *end = index + lines[index..].iter().take_while(is_clear).count();
                let start = index - lines[..index].iter().rev().take_while(is_clear).count();
                gutters.extend((*end - start >= MIN_LINES).then_some(Split { lines: start..*end, x }));
            }
        }
    }
    gutters
}

/// The splits with the highest scores that do not overlap, in order.
fn best(mut scored: Vec<(usize, Split)>) -> Vec<Split> {
    scored.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
    let mut splits: Vec<Split> = Vec::new();
    for (_, split) in scored {
        let place = splits.partition_point(|other| other.lines.end <= split.lines.start);
        if splits.get(place).is_none_or(|next| next.lines.start >= split.lines.end) {
            splits.insert(place, split);
        }
    }
    splits
}

/// The parts of a range of lines between those that `is_cut` from the line above.
fn slabs(lines: Range<usize>, is_cut: impl Fn(usize) -> bool) -> Vec<Range<usize>> {
    let cuts = (lines.start + 1..lines.end).filter(|&index| is_cut(index));
    let edges: Vec<usize> = [lines.start].into_iter().chain(cuts).chain([lines.end]).collect();
    edges.array_windows().map(|&[start, end]| start..end).collect()
}

/// Columns of running text.
pub fn of_prose(lines: &[Line], rules: &Rules) -> Vec<Split> {
    let mut scored = Vec::new();
    for Split { lines: band, x } in gutters(lines, PROSE_GUTTER) {
        let has_prose = |slab: &Range<usize>| lines[slab.clone()].iter().flat_map(|line| sides(line, x)).any(is_prose);
        // Such as a total or a running header, which goes across both columns.
        let is_shared = |slab: &Range<usize>| {
            let is_pair = |line: &Line| sides(line, x).iter().all(|side| !side.is_empty());
            let is_row = |line: &&Line| is_pair(line) && sides(line, x)[1].last().is_some_and(Phrase::is_figure);
            2 * lines[slab.clone()].iter().filter(is_row).count() > slab.len()
        };
        let is_ruled = |index: usize| {
            let gutter = Rect { left: x - lines[index].size, right: x, ..lines[index].bounds() };
            rules.level_between(&Rect { left: x, right: x, ..lines[index - 1].bounds() }, &gutter).is_some()
        };
        for part in slabs(band, is_ruled) {
            let slabs = slabs(part, |index| lines[index].pitch(&lines[index - 1]) > BREAK_PITCH);
            for slabs in slabs.split(is_shared) {
                let mut bodies = slabs.iter().filter(|slab| slab.len() > 1 && has_prose(slab));
                let Some(first) = bodies.next() else { continue };
                let last = bodies.next_back().unwrap_or(first);
                let band = first.start..last.end;
                scored.extend(prose_score(&lines[band.clone()], x).map(|score| (score, Split { lines: band, x })));
            }
        }
    }
    best(scored)
}

/// Whether one side of a line is a good many words, and no cells of a table.
fn is_prose(side: &[Phrase]) -> bool {
    let words: usize = side.iter().map(|phrase| phrase.words.len()).sum();
    let letters: usize = side.iter().map(|phrase| phrase.letters).sum();
    let width: f32 = side.iter().map(|phrase| phrase.bounds.width() / phrase.size).sum();
    // Chinese and Japanese have no blanks, and their characters are an em wide.
    let is_wordy = (words >= 4 && letters >= 16) || (letters >= 10 && width > 0.85 * letters as f32 && words <= 2);
    is_wordy && width > 9.0 && !side.iter().any(Phrase::is_amount)
}

/// How many lines of prose the lesser side has, if both are mostly prose.
fn prose_score(lines: &[Line], x: f32) -> Option<usize> {
    let score = |side: usize| {
        let texts: Vec<_> = lines.iter().map(|line| sides(line, x)[side]).filter(|text| !text.is_empty()).collect();
        let prose: Vec<_> = texts.iter().filter(|text| is_prose(text)).collect();
        let amounts = texts.iter().filter(|text| text.iter().any(Phrase::is_amount)).count();
        // A sentence that runs on starts its next line with a small letter, in scripts that have them.
        let runs_on = |text: &&&&[Phrase]| {
            text[0].words[0].text.starts_with(|first: char| first.is_alphabetic() && !first.is_uppercase())
        };
        let running = prose.iter().filter(runs_on).count();
        let is_column = prose.len() >= MIN_LINES && 5 * prose.len() >= 2 * texts.len() && 4 * running >= prose.len();
        (is_column && (6 * amounts < texts.len() || running > 12)).then_some(prose.len())
    };
    Some(score(0)?.min(score(1)?))
}

/// Blocks such as two addresses, whose lines are spaced so differently that they cannot be rows.
pub fn of_blocks(lines: &[Line]) -> Vec<Split> {
    // OCR's boxes are not exact enough to tell.
    if lines.iter().any(|line| line.phrases[0].words[0].confidence.is_some()) {
        return Vec::new();
    }
    let mut scored = Vec::new();
    for Split { lines: band, x } in gutters(lines, BLOCK_GUTTER) {
        for slab in slabs(band, |index| lines[index].pitch(&lines[index - 1]) > BREAK_PITCH) {
            scored.extend(block_score(&lines[slab.clone()], x).map(|score| (score, Split { lines: slab, x })));
        }
    }
    best(scored)
}

fn block_score(lines: &[Line], x: f32) -> Option<usize> {
    let (mut left, mut right, mut labelled) = (Vec::new(), Vec::new(), 0);
    for line in lines {
        let [before, after] = sides(line, x);
        if let (Some(label), Some(value)) = (before.last(), after.first()) {
            labelled += usize::from(may_be_label(label) && label.words.len() <= 3);
            let is_level = (label.level - value.level).abs() < 0.1 * line.size;
            if (label.ends_with_colon() && is_level)
                || value.is_amount()
                || (value.is_figure() && after.len() == 1 && is_level)
            {
                return None;
            }
        }
        left.extend(before.last().map(|phrase| phrase.level));
        right.extend(after.first().map(|phrase| phrase.level));
    }
    let (few, many) = if left.len() < right.len() { (left, right) } else { (right, left) };
    let em = median(lines.iter().map(|line| line.size).collect());
    let offset = |level: &f32| {
        let next = many.partition_point(|other| other < level);
        let near = many[next.saturating_sub(1)..many.len().min(next + 1)].iter().map(|other| (other - level) / em);
        near.min_by(|a, b| a.abs().total_cmp(&b.abs())).filter(|offset| offset.abs() < 1.2)
    };
    let offsets: Vec<f32> = few.iter().filter_map(offset).collect();
    let usual = median(offsets.clone());
    let in_step = |step: f32| offsets.iter().filter(|offset| (*offset - step).abs() < 0.08).count();
    // Values may be set carelessly beside their labels.
    (offsets.len() >= MIN_LINES
        && 2 * labelled < offsets.len()
        && 2 * in_step(usual).max(in_step(0.0)) <= offsets.len())
    .then_some(offsets.len())
}
