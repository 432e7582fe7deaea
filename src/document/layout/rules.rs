//! The lines that are drawn on a page.

use super::{PlacedPage, PlacedWord, Rect};

/// Strokes this near are one rule, in points or pixels.
const JOIN: f32 = 1.5;
/// A search for the nearest rule passes over no more than this many others.
const MAX_SKIPPED: usize = 200;

#[derive(Clone, Copy)]
struct Rule {
    /// Its height if it is level, and otherwise its distance from the left.
    at: f32,
    from: f32,
    to: f32,
}

impl Rule {
    fn crosses(&self, place: f32) -> bool {
        (self.from..=self.to).contains(&place)
    }
}

#[derive(Default)]
pub struct Rules {
    level: Vec<Rule>,
    upright: Vec<Rule>,
}

impl Rules {
    pub fn new(lines: &[Rect]) -> Self {
        let (mut level, mut upright) = (Vec::new(), Vec::new());
        for line in lines {
            if line.width() > line.height() {
                level.push(Rule { at: (line.top + line.bottom) / 2.0, from: line.left, to: line.right });
            } else {
                upright.push(Rule { at: line.centre(), from: line.top, to: line.bottom });
            }
        }
        Self { level: join(level), upright: join(upright) }
    }

    /// Where an upright rule passes the height `y` between two places.
    pub fn upright_between(&self, left: f32, right: f32, y: f32) -> Option<f32> {
        between(&self.upright, left, right, y)
    }

    /// Where a level rule that is longer than an underline passes between two texts, one above the other.
    pub(super) fn level_between(&self, above: &Rect, below: &Rect) -> Option<f32> {
        let rules = &self.level[self.level.partition_point(|rule| rule.at < above.level())..];
        let is_underline = |rule: &Rule| {
            let em = above.height();
            rule.from > above.left - 0.2 * em && rule.to < above.right + 0.2 * em
        };
        let mut rules = rules.iter().take_while(|rule| rule.at < below.level());
        rules.find(|rule| rule.crosses(below.centre()) && !is_underline(rule)).map(|rule| rule.at)
    }

    /// The ruled box in which a text lies.
    pub(super) fn box_around(&self, text: &Rect) -> Option<Rect> {
        let (left, right) = either_side(&self.upright, text.centre(), |rule| rule.crosses(text.level()))?;
        let spans = |rule: &Rule| rule.from < left + 2.0 * JOIN && rule.to > right - 2.0 * JOIN;
        let (top, bottom) = either_side(&self.level, text.level(), spans)?;
        Some(Rect { left, top, right, bottom })
    }
}

/// Reports and receipts draw their rules with lines of dashes.
pub(super) fn from_dashes(page: &mut PlacedPage) {
    let is_dashes = |word: &PlacedWord| word.text.len() >= 3 && word.text.chars().all(|each| "-=─".contains(each));
    if !page.words.iter().any(is_dashes) {
        return;
    }
    let mut levels: Vec<f32> =
        page.words.iter().filter(|word| !is_dashes(word)).map(|word| word.bounds.level()).collect();
    levels.sort_by(f32::total_cmp);
    let is_rule = |word: &mut PlacedWord| {
        let (level, reach) = (word.bounds.level(), 0.4 * word.bounds.height());
        let next = levels.get(levels.partition_point(|other| *other < level - reach));
        word.turn == 0 && is_dashes(word) && next.is_none_or(|other| *other > level + reach)
    };
    for PlacedWord { bounds, .. } in page.words.extract_if(.., is_rule) {
        // A little longer than the words, or it would count as their underline.
        let (level, more) = (bounds.level(), 0.5 * bounds.height());
        page.rules.push(Rect { left: bounds.left - more, top: level, right: bounds.right + more, bottom: level });
    }
}

fn between(rules: &[Rule], first: f32, last: f32, place: f32) -> Option<f32> {
    let rules = &rules[rules.partition_point(|rule| rule.at < first)..];
    rules.iter().take_while(|rule| rule.at <= last).find(|rule| rule.crosses(place)).map(|rule| rule.at)
}

fn either_side(rules: &[Rule], place: f32, fits: impl Fn(&Rule) -> bool) -> Option<(f32, f32)> {
    let (before, after) = rules.split_at(rules.partition_point(|rule| rule.at < place));
    let before = before.iter().rev().take(MAX_SKIPPED).find(|rule| fits(rule))?;
    Some((before.at, after.iter().take(MAX_SKIPPED).find(|rule| fits(rule))?.at))
}

/// A grid is often drawn cell by cell, and a dotted line dot by dot.
fn join(mut strokes: Vec<Rule>) -> Vec<Rule> {
    strokes.sort_by(|a, b| a.at.total_cmp(&b.at));
    let (mut rules, mut rest) = (Vec::<Rule>::new(), &mut strokes[..]);
    while let Some(&Rule { at, .. }) = rest.first() {
        let in_line;
        (in_line, rest) = rest.split_at_mut(rest.partition_point(|stroke| stroke.at <= at + JOIN).max(1));
        in_line.sort_by(|a, b| a.from.total_cmp(&b.from));
        let first = rules.len();
        for stroke in in_line {
            match rules[first..].last_mut() {
                Some(rule) if stroke.from <= rule.to + 2.0 * JOIN => rule.to = rule.to.max(stroke.to),
                _ => rules.push(Rule { at, ..*stroke }),
            }
        }
    }
    rules
}
