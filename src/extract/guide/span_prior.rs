//! The span prior: how like the examples' values a passage is, in where it starts and ends, its length and its words.

use super::weights::field_stats::ENOUGH_EXAMPLES;
use super::weights::span_prior::*;
use crate::evidence::{Edge, IndexedText, Passage, Span, words};
use std::collections::{HashMap, HashSet};

#[derive(Clone, Default)]
pub struct SpanPrior {
    /// Whether the field's name ends in "date".
    pub is_named_date: bool,
    /// The logarithm of the length of each value that is a passage of its text.
    log_lengths: Vec<f32>,
    /// How many of those start a line, end a line, and are a date.
    starting_lines: usize,
    ending_lines: usize,
    dates: usize,
    /// Values that end in a full stop, less those that leave one out.
    stops_kept: isize,
    /// In how many examples each word lies inside the value, and outside it.
    words: HashMap<String, [usize; 2]>,
}

/// Where each line of a document ends, and how typical its words are of a field.
pub type LineScores = Vec<(usize, f32)>;

/// The words of a text, with each number as only its length, since one postcode is like any other.
fn word_kinds(text: &str) -> HashSet<String> {
    let kind =
        |word: &str| if word.starts_with(char::is_numeric) { "0".repeat(word.len()) } else { word.to_lowercase() };
    words(text).filter(|span| span.len() > 1).map(|span| kind(&text[span])).collect()
}

impl SpanPrior {
    pub fn observe(&mut self, value: &str, document: &IndexedText) {
        let passages = document.verbatim(value);
        let Some(Span { start, end }) = passages.first().map(|passage| passage.span.clone()) else { return };
        let any = |holds: fn(&Passage) -> bool| usize::from(passages.iter().any(holds));
        self.log_lengths.push(((end - start) as f32).ln());
        self.starting_lines += any(|passage| passage.start.of_line);
        self.ending_lines += any(|passage| passage.end.of_line);
        self.dates += any(|passage| passage.start.of_date && passage.end.of_date);
        self.stops_kept += if value.ends_with('.') { 1 } else { -isize::from(document.text[end..].starts_with('.')) };
        let outside = format!("{} {}", &document.text[..start], &document.text[end..]);
        for (side, text) in [value, &outside].into_iter().enumerate() {
            for word in word_kinds(text) {
                self.words.entry(word).or_default()[side] += 1;
            }
        }
    }

    /// How many of the examples' values are passages of their texts.
    pub fn quoted(&self) -> usize {
        self.log_lengths.len()
    }

    pub fn keeps_full_stops(&self) -> bool {
        self.stops_kept > 0
    }

    fn is_always(&self, count: usize) -> bool {
        self.quoted() >= ENOUGH_EXAMPLES && count == self.quoted()
    }

    /// Empty unless the field's values start lines.
    pub fn line_scores(&self, document: &IndexedText) -> LineScores {
        if !self.is_always(self.starting_lines) {
            return LineScores::new();
        }
        let vote = |word: &String| match self.words.get(word) {
            Some(&[inside, outside]) if inside >= outside => 1.0,
            Some(&[0, outside]) if outside > 1 => -1.0,
            _ => 0.0,
        };
        let rate = |end: &mut usize, line: &str| {
            *end += line.len();
            Some((*end, word_kinds(line).iter().map(vote).sum::<f32>().clamp(-MOST_FOR_A_LINE, MOST_FOR_A_LINE)))
        };
        document.text.split_inclusive('\n').scan(0, rate).collect()
    }

    /// The logit bias of a passage. If it is not yet `closed`, this is the best that it may still come to.
    pub fn score(&self, passage: &Passage, closed: bool, document: &IndexedText, lines: &LineScores) -> f32 {
        let is_date = (self.is_always(self.dates) || (self.is_named_date && self.dates == self.quoted()))
            && document.dates().has_years();
        let cost = |edge: Edge, at_lines: usize| {
            let costs = [
                (self.is_always(at_lines) && !edge.of_line, OFF_A_LINE),
                (is_date && !edge.of_date, OFF_A_DATE),
                (edge.inside_code, INSIDE_A_CODE),
            ];
            costs.iter().filter(|(applies, _)| *applies).map(|(_, cost)| cost).sum::<f32>()
        };
        let [first, last] =
            [passage.span.start, passage.span.end - 1].map(|at| lines.partition_point(|&(end, _)| end <= at));
        let covered: f32 = lines.get(first..=last).unwrap_or_default().iter().map(|(_, votes)| votes).sum();
        let ahead = lines.iter().skip(last + 1).take(if closed { 0 } else { LINES_AHEAD });
        let (_, to_gain) =
            ahead.fold((0.0, 0.0), |(sum, best): (f32, f32), (_, votes)| (sum + votes, best.max(sum + votes)));
        // A model that copies 27" without an escape has ended its string by mistake.
        let (before, after) = document.text.split_at(passage.span.end);
        let slips = after.starts_with('"')
            && before.rsplit('\n').next().unwrap_or_default().matches('"').count().is_multiple_of(2);
        let ending = if closed {
            cost(passage.end, self.ending_lines) + if slips { BEFORE_AN_INCH_MARK } else { 0.0 }
        } else {
            0.0
        };
        covered + to_gain
            - cost(passage.start, self.starting_lines)
            - ending
            - self.length_penalty(passage.span.len(), closed)
    }

    /// From a log-normal distribution fitted to the examples' lengths. An unfinished passage is never too short.
    fn length_penalty(&self, length: usize, closed: bool) -> f32 {
        let count = self.quoted() as f32;
        let mean = self.log_lengths.iter().sum::<f32>() / count;
        let variance = self.log_lengths.iter().map(|length| (length - mean).powi(2)).sum::<f32>() / (count - 1.0);
        let gap = (length as f32).ln() - mean;
        let counts = self.is_always(self.starting_lines) && (closed || gap > 0.0);
        if counts { (gap * gap / (2.0 * variance.max(LEAST_SPREAD * LEAST_SPREAD))).min(MOST_FOR_LENGTH) } else { 0.0 }
    }
}
