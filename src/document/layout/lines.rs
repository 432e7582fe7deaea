//! Words make phrases, and phrases that stand side by side make lines.

use super::{PlacedWord, Rect, Rules};
use std::collections::BTreeSet;

/// The widest gap within a phrase. A typewriter's space is 0.6.
const PHRASE_GAP: f32 = 0.75;

/// Words that follow each other closely on a line, such as a cell, a label or a line of prose.
#[derive(Clone)]
pub struct Phrase<'a> {
    pub page: usize,
    pub words: Vec<&'a PlacedWord>,
    pub bounds: Rect,
    pub size: f32,
    pub level: f32,
    pub digits: usize,
    pub letters: usize,
    /// What stands below it and belongs to it, if it is a label.
    pub values: Vec<Phrase<'a>>,
}

impl<'a> Phrase<'a> {
    pub fn new(page: usize, words: Vec<&'a PlacedWord>) -> Self {
        let mean = |of: fn(&Rect) -> f32| words.iter().map(|word| of(&word.bounds)).sum::<f32>() / words.len() as f32;
        let characters = || words.iter().flat_map(|word| word.text.chars());
        Self {
            page,
            bounds: words.iter().fold(words[0].bounds, |bounds, word| bounds.union(&word.bounds)),
            size: mean(Rect::height),
            level: mean(Rect::level),
            digits: characters().filter(|character| character.is_numeric()).count(),
            letters: characters().filter(|character| character.is_alphabetic()).count(),
            values: Vec::new(),
            words,
        }
    }

    pub fn with_values(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(&self.values)
    }

    /// A number, date or code, perhaps with a unit or a month.
    pub fn is_figure(&self) -> bool {
        self.digits > 0 && self.letters <= (self.digits / 2).max(4)
    }

    /// A figure with a currency sign or two decimals, and no date.
    pub fn is_amount(&self) -> bool {
        let has_cents = |word: &PlacedWord| {
            let figure = word.text.trim_end_matches(|character: char| !character.is_numeric() && character != '.');
            let mut groups = figure.rsplit(['.', ',']);
            let (cents, units, thousands) = (groups.next(), groups.next(), groups.next());
            cents.is_some_and(|cents| cents.len() == 2 && cents.starts_with(char::is_numeric))
                && units
                    .is_some_and(|units| units.ends_with(char::is_numeric) && (thousands.is_none() || units.len() == 3))
        };
        self.is_figure()
            && self.words.iter().any(|word| has_cents(word) || word.text.contains(['$', '€', '£', '¥', '₹']))
    }

    pub fn ends_with_colon(&self) -> bool {
        self.words[self.words.len() - 1].text.ends_with([':', '：'])
    }
}

#[derive(Clone)]
pub struct Line<'a> {
    /// From left to right.
    pub phrases: Vec<Phrase<'a>>,
    pub level: f32,
    pub size: f32,
    pub is_furniture: bool,
}

impl<'a> Line<'a> {
    pub fn new(mut phrases: Vec<Phrase<'a>>) -> Self {
        phrases.sort_by(|a, b| a.bounds.left.total_cmp(&b.bounds.left));
        let level = median(phrases.iter().map(|phrase| phrase.level).collect());
        let size = median(phrases.iter().map(|phrase| phrase.size).collect());
        Self { phrases, level, size, is_furniture: false }
    }

    pub fn bounds(&self) -> Rect {
        let all = self.phrases.iter().fold(self.phrases[0].bounds, |bounds, phrase| bounds.union(&phrase.bounds));
        Rect { top: self.level - 0.65 * self.size, bottom: self.level + 0.35 * self.size, ..all }
    }

    /// How far it lies below another line, in ems.
    pub fn pitch(&self, above: &Self) -> f32 {
        (self.level - above.level) / self.size.max(above.size)
    }

    /// Whether a rule passes between it and a line above.
    pub fn is_ruled_off(&self, above: &Self, rules: &Rules) -> bool {
        let (above, own) = (above.bounds(), self.bounds());
        let widest = self.phrases.iter().map(|phrase| phrase.bounds).max_by(|a, b| a.width().total_cmp(&b.width()));
        widest
            .is_some_and(|Rect { left, right, .. }| rules.level_between(&above, &Rect { left, right, ..own }).is_some())
    }
}

pub fn median(mut values: Vec<f32>) -> f32 {
    let middle = values.len() / 2;
    if values.is_empty() { 0.0 } else { *values.select_nth_unstable_by(middle, f32::total_cmp).1 }
}

/// `words` are sorted from left to right.
pub fn phrases<'a>(words: &'a [PlacedWord], page: usize, rules: &Rules) -> Vec<Phrase<'a>> {
    let mut phrases: Vec<Vec<&PlacedWord>> = Vec::new();
    // The phrases that may go on, by the level of their last word.
    let mut open: BTreeSet<(i64, usize)> = BTreeSet::new();
    let key = |level: f32| (level * 64.0) as i64;
    for word in words {
        let (Rect { left, .. }, level, size) = (word.bounds, word.bounds.level(), word.bounds.height());
        let near: Vec<_> =
            open.range((key(level - 0.5 * size), 0)..(key(level + 0.5 * size) + 1, 0)).copied().collect();
        let mut best: Option<(f32, (i64, usize))> = None;
        for entry in near {
            let last = phrases[entry.1].last().expect("a phrase has a word").bounds;
            let (em, small) = (size.max(last.height()), size.min(last.height()));
            let (gap, rise) = ((left - last.right) / em, (level - last.level()).abs() / em);
            if left - last.right > 2.0 * last.height() {
                open.remove(&entry);
            } else if (-0.35..PHRASE_GAP).contains(&gap)
                && rise < 0.35
                && em < 2.0 * small
                && !word.detached
                && best.is_none_or(|(distance, _)| gap.abs() + rise < distance)
                && rules.upright_between(last.right - 0.2 * em, left + 0.2 * em, level).is_none()
            {
                best = Some((gap.abs() + rise, entry));
            }
        }
        let index = best.map_or(phrases.len(), |(_, entry)| entry.1);
        match best {
            Some((_, entry)) => drop(open.remove(&entry)),
            None => phrases.push(Vec::new()),
        }
        phrases[index].push(word);
        open.insert((key(level), index));
    }
    phrases.into_iter().map(|words| Phrase::new(page, words)).collect()
}

/// Parts the phrases at their widest vertical gaps, until each part is as level as one line.
pub fn into_lines(mut phrases: Vec<Phrase>) -> Vec<Line> {
    phrases.sort_by(|a, b| a.level.total_cmp(&b.level));
    let may_share = |a: &Phrase, b: &Phrase| b.level - a.level < 0.6 * a.size.max(b.size);
    let mut pending: Vec<&[Phrase]> = phrases.chunk_by(may_share).rev().collect();
    let mut lengths = Vec::new();
    while let Some(part) = pending.pop() {
        let gap = |index: &usize| part[*index].level - part[index - 1].level;
        match (1..part.len()).max_by(|a, b| gap(a).total_cmp(&gap(b))) {
            Some(widest) if !is_one_line(part) => pending.extend([&part[widest..], &part[..widest]]),
            _ => lengths.push(part.len()),
        }
    }
    let mut phrases = phrases.into_iter();
    lengths.into_iter().map(|length| Line::new(phrases.by_ref().take(length).collect())).collect()
}

fn is_one_line(phrases: &[Phrase]) -> bool {
    let spread = phrases[phrases.len() - 1].level - phrases[0].level;
    let (small, large) =
        phrases.iter().fold((f32::MAX, 0.0_f32), |(min, max), each| (min.min(each.size), max.max(each.size)));
    if spread <= 0.25 * small {
        return true;
    }
    // Enough for a small label beside its value, and too little for a heading to join the lines beside it.
    spread <= (0.55 * small).max(0.45 * large.min(2.0 * small)) && {
        let mut sorted: Vec<&Phrase> = phrases.iter().collect();
        sorted.sort_by(|a, b| a.bounds.left.total_cmp(&b.bounds.left));
        let is_stacked = |[a, b]: &[&Phrase; 2]| {
            a.bounds.right.min(b.bounds.right) - b.bounds.left > small && (a.level - b.level).abs() > 0.25 * small
        };
        !sorted.array_windows().any(is_stacked)
    }
}
