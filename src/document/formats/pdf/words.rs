//! From glyphs to words, on a page that is turned so that most of them are level.

use super::canvas::{Canvas, Glyph};
use super::strings::spell;
use crate::document::layout::{self, PlacedPage, PlacedWord, Rules};
use hayro_interpret::kurbo::{Affine, Rect, Vec2};
use std::collections::BTreeMap;

/// The least gap between words, as a share of the font's size.
const WORD_GAP: f64 = 0.15;
/// Letter spacing lies between these.
const MIN_TRACKING: f64 = 0.08;
const MAX_TRACKING: f64 = 0.5;
/// The share of a font's size that lies above the baseline.
const ASCENT: f64 = 0.8;
/// Directions are told apart in steps of this many degrees.
const TURN_STEP: f64 = 15.0;

/// Glyphs that were drawn one after the other, with no gap. Most are whole words.
struct Piece<'a> {
    glyphs: Vec<&'a Glyph>,
    /// The places of its first and last glyph in the order of drawing.
    order: (usize, usize),
    /// Whether a blank was drawn before it, and after it.
    blanks: (bool, bool),
    turn: u16,
    left: f64,
    right: f64,
    baseline: f64,
    size: f64,
}

pub fn place(canvas: &Canvas, number: usize) -> PlacedPage {
    let angle = main_angle(&canvas.glyphs);
    let upright = |turn: u16| {
        let rotation = Affine::rotate(-angle - f64::from(turn).to_radians());
        rotation.then_translate(-rotation.transform_rect_bbox(canvas.page).origin().to_vec2())
    };
    let main = upright(0);
    let level = |bounds: &Rect| to_layout(main.transform_rect_bbox(*bounds));
    let lines: Vec<_> = canvas.lines.iter().chain(&canvas.edges).map(level).collect();
    let rules = Rules::new(&lines);

    let mut pieces = split(canvas);
    pieces.retain(|piece| piece.glyphs.iter().any(|glyph| !glyph.cut_off));
    for piece in &mut pieces {
        let (first, last) = (piece.glyphs[0], piece.glyphs[piece.glyphs.len() - 1]);
        let degrees = (first.direction.angle() - angle).to_degrees();
        piece.turn = ((degrees / TURN_STEP).round() * TURN_STEP).rem_euclid(360.0) as u16;
        let upright = if piece.turn == 0 { main } else { upright(piece.turn) };
        let (start, end) = (upright * first.origin, upright * last.point(1.0, 0.0));
        // A raised mark does not move the baseline.
        let largest = piece.glyphs.iter().find(|glyph| glyph.size >= piece.size).unwrap_or(&first);
        (piece.left, piece.right) = (start.x, end.x.max(start.x));
        piece.baseline = (upright * largest.origin).y;
    }
    pieces.sort_by(|a, b| a.turn.cmp(&b.turn).then(a.baseline.total_cmp(&b.baseline)));

    let (mut words, mut gaps) = (Vec::new(), 0);
    let is_level = |a: &Piece, b: &Piece| a.turn == b.turn && b.baseline - a.baseline < 0.1 * a.size.min(b.size);
    for line in pieces.chunk_by_mut(is_level) {
        line.sort_by(|a, b| a.left.total_cmp(&b.left));
        let mut previous: Option<&Piece> = None;
        for pieces in line.chunk_by(|a, b| touch(a, b, &rules)) {
            let Some(mut word) = word(canvas, pieces) else { continue };
            if let Some(previous) = previous.filter(|previous| pieces[0].left - previous.right < previous.size) {
                let same_run = previous.glyphs[previous.glyphs.len() - 1].run == pieces[0].glyphs[0].run;
                word.detached = !(same_run || previous.blanks.1 || pieces[0].blanks.0);
                gaps += 1;
            }
            previous = pieces.last();
            words.push(word);
        }
    }
    // Some programs place every word by itself, and then it says nothing.
    if 2 * words.iter().filter(|word| word.detached).count() > gaps {
        for word in &mut words {
            word.detached = false;
        }
    }
    PlacedPage { number, height: level(&canvas.page).bottom, words, rules: lines }
}

fn to_layout(Rect { x0, y0, x1, y1 }: Rect) -> layout::Rect {
    layout::Rect { left: x0 as f32, top: y0 as f32, right: x1 as f32, bottom: y1 as f32 }
}

/// The direction of most of the text. That of a scan's text layer may be slightly skewed.
fn main_angle(glyphs: &[Glyph]) -> f64 {
    let mut sums: BTreeMap<i32, Vec2> = BTreeMap::new();
    for run in glyphs.chunk_by(|a, b| a.run == b.run) {
        let step = (run[0].direction.angle().to_degrees() / TURN_STEP).round() * TURN_STEP;
        *sums.entry((step as i32).rem_euclid(360)).or_default() += run[0].direction * run.len() as f64;
    }
    sums.into_values().max_by(|a, b| a.length().total_cmp(&b.length())).map_or(0.0, Vec2::angle)
}

/// The gap from one glyph to the next, as a share of their size, if the next goes on along the same line.
fn gap(glyph: &Glyph, next: &Glyph) -> Option<f64> {
    let ((along, above), size) = (glyph.step_to(next), glyph.size.max(next.size));
    let is_level = above.abs() < 0.15 * size || (above.abs() < 0.6 * size && glyph.size.min(next.size) < 0.85 * size);
    let goes_on = along > -0.5 * size || along + glyph.advance > 0.1 * size && glyph.run == next.run;
    (is_level && goes_on && glyph.direction.dot(next.direction) > 0.95).then_some(along / size)
}

/// Whether `mark` is smaller than `glyph`, and above or below its baseline.
fn is_shifted(mark: &Glyph, glyph: &Glyph) -> bool {
    mark.size < 0.9 * glyph.size && glyph.step_to(mark).1.abs() > 0.12 * glyph.size
}

fn split(canvas: &Canvas) -> Vec<Piece<'_>> {
    // Each glyph that is no blank, its place in the order of drawing, and whether blanks lie before and after it.
    let mut inked: Vec<(&Glyph, usize, (bool, bool))> = Vec::with_capacity(canvas.glyphs.len());
    let is_blank = |glyph: &Glyph| canvas.is_blank(glyph);
    for (index, glyph) in canvas.glyphs.iter().enumerate().filter(|(_, glyph)| !is_blank(glyph)) {
        let blank_at = |index| canvas.glyphs.get(index).is_some_and(|glyph| is_blank(glyph) && !glyph.text.is_empty());
        inked.push((glyph, inked.len(), (blank_at(index.wrapping_sub(1)), blank_at(index + 1))));
    }
    let mut pieces = Vec::new();
    for stretch in inked.chunk_by(|a, b| gap(a.0, b.0).is_some_and(|gap| gap < MAX_TRACKING + WORD_GAP)) {
        // A blank that takes up no room is the tail of a ligature.
        let is_unspaced = |a: &(&Glyph, _, (bool, bool)), b: &(&Glyph, _, _)| {
            !a.2.1 || (!a.0.invisible && gap(a.0, b.0).is_some_and(|gap| gap.abs() < 0.03))
        };
        for token in stretch.chunk_by(is_unspaced) {
            let limit = WORD_GAP + tracking(canvas, token.iter().map(|inked| inked.0));
            let is_joined = |a: &Glyph, b: &Glyph| {
                let gap = gap(a, b).unwrap_or(f64::MAX);
                // Text that was drawn by itself may be another cell, which only the rules can tell.
                gap < limit && (a.run == b.run || limit > WORD_GAP || is_shifted(a, b) || is_shifted(b, a))
            };
            for piece in token.chunk_by(|a, b| is_joined(a.0, b.0)) {
                let (first, last) = (piece[0], piece[piece.len() - 1]);
                pieces.push(Piece {
                    glyphs: piece.iter().map(|inked| inked.0).collect(),
                    order: (first.1, last.1),
                    blanks: (first.2.0, last.2.1),
                    size: piece.iter().map(|inked| inked.0.size).fold(0.0, f64::max),
                    turn: 0,
                    left: 0.0,
                    right: 0.0,
                    baseline: 0.0,
                });
            }
        }
    }
    pieces
}

/// The letter spacing of glyphs with no blank among them. Digits that are as far apart as words are separate figures.
fn tracking<'a>(canvas: &Canvas, glyphs: impl Iterator<Item = &'a Glyph> + Clone) -> f64 {
    let gaps = glyphs.clone().zip(glyphs.clone().skip(1)).filter_map(|(a, b)| gap(a, b));
    if gaps.clone().all(|gap| gap <= MIN_TRACKING) {
        return 0.0;
    }
    let mut gaps: Vec<f64> = gaps.collect();
    let middle = (gaps.len() - 1) / 2;
    let usual = *gaps.select_nth_unstable_by(middle, f64::total_cmp).1;
    let letters = glyphs.filter(|glyph| canvas.text_of(glyph).starts_with(char::is_alphabetic)).count();
    let is_word = letters >= 4 && 2 * letters > gaps.len() && usual < MAX_TRACKING;
    if usual > MIN_TRACKING && (usual < 0.21 || is_word) { usual } else { 0.0 }
}

/// Whether two pieces, of which `b` starts further right on the same baseline, are parts of one word.
fn touch(a: &Piece, b: &Piece, rules: &Rules) -> bool {
    let (last, first, size) = (a.glyphs[a.glyphs.len() - 1], b.glyphs[0], a.size.max(b.size));
    let gap = (b.left - a.right) / size;
    let is_near = if a.order.1 + 1 == b.order.0 {
        (-0.5..WORD_GAP).contains(&gap) && (!a.blanks.1 || (gap.abs() < 0.03 && !last.invisible))
    } else if b.order.1 + 1 == a.order.0 {
        // Right-to-left text may be drawn in the order of reading.
        (-0.3..WORD_GAP).contains(&gap) && (!b.blanks.1 || gap < 0.03)
    } else {
        gap.abs() < 0.06
    };
    let overflows = !last.clip.contains(first.centre()) && !first.cut_off;
    let (x, y) = ((a.right + b.left) as f32 / 2.0, (a.baseline - 0.3 * size) as f32);
    let is_ruled = || a.turn == 0 && rules.upright_between(x - 0.2 * size as f32, x + 0.2 * size as f32, y).is_some();
    is_near && !overflows && !last.cut_off && !first.cut_off && !is_ruled()
}

/// None if nothing of it shows.
fn word(canvas: &Canvas, pieces: &[Piece]) -> Option<PlacedWord> {
    let glyphs: Vec<&Glyph> = pieces.iter().flat_map(|piece| &piece.glyphs).copied().collect();
    let corners = glyphs.iter().filter(|glyph| !glyph.cut_off).flat_map(|glyph| {
        [(0.0, ASCENT), (1.0, ASCENT), (0.0, ASCENT - 1.0), (1.0, ASCENT - 1.0)].map(|(x, y)| glyph.point(x, y))
    });
    let shown = corners.map(|corner| Rect::from_points(corner, corner)).reduce(|a, b| a.union(b))?;
    let shown =
        to_layout(Affine::scale_non_uniform(1.0 / canvas.page.x1, 1.0 / canvas.page.y1).transform_rect_bbox(shown));

    let mut texts = Vec::with_capacity(glyphs.len());
    for (index, glyph) in glyphs.iter().enumerate() {
        let text = canvas.text_of(glyph);
        // A footnote's mark must not become a digit of the figure beside it.
        if let Some(previous) = index.checked_sub(1).map(|index| glyphs[index])
            && text.starts_with(char::is_numeric)
        {
            let follows_digit = canvas.text_of(previous).ends_with(char::is_numeric);
            if is_shifted(glyph, previous) && (follows_digit || previous.step_to(glyph).1 > 0.0) {
                texts.push("^");
            } else if is_shifted(previous, glyph) && follows_digit {
                texts.push(" ");
            }
        }
        texts.push(text);
    }
    let (first, last) = (&pieces[0], &pieces[pieces.len() - 1]);
    let size = pieces.iter().map(|piece| piece.size).fold(0.0, f64::max);
    let baseline = first.baseline;
    let hidden: f64 = glyphs.iter().rev().take_while(|glyph| glyph.cut_off).map(|glyph| glyph.advance).sum();
    let right = (last.right - hidden).max(first.left);
    let bounds = Rect::new(first.left, baseline - ASCENT * size, right, baseline + (1.0 - ASCENT) * size);
    let text = spell(&texts);
    let shown = [shown.left, shown.top, shown.right, shown.bottom];
    (!text.is_empty()).then(|| PlacedWord { turn: first.turn, ..PlacedWord::new(text, to_layout(bounds), shown, None) })
}
