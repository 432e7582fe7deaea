//! Puts the words of each line on a page that is upright and level, for layout.

use super::decode::LineWord;
use super::line::{Line, nearest_direction, usual_height, weighted_median};
use crate::document::layout::{self, Direction, PlacedPage, PlacedWord, reverse_runs};
use hayro::kurbo::{Affine, Point, Rect};
use std::f64::consts::FRAC_PI_2;

/// The size of a font, as a share of the height of its line's box.
const FONT_SHARE: f64 = 0.8;
/// A box's height varies this much with its letters alone.
const SAME_SIZE: std::ops::Range<f64> = 0.75..1.3;

/// `angle` is roughly the direction in which the page is read.
pub fn place(lines: Vec<(Line, Vec<LineWord>)>, whole: Rect, angle: f64, number: usize) -> PlacedPage {
    let boxes: Vec<Line> = lines.iter().map(|(line, _)| *line).collect();
    let (angle, usual) = (row_angle(&boxes, angle), usual_height(&boxes).unwrap_or(1.0));
    let height = Affine::rotate(-angle).transform_rect_bbox(whole).height() as f32;
    let mut page = PlacedPage { number, height, ..PlacedPage::default() };
    for (line, words) in lines {
        let quarters = ((line.angle - angle) / FRAC_PI_2).round().rem_euclid(4.0);
        let level = Affine::rotate(-angle - quarters * FRAC_PI_2);
        let level = level.then_translate(-level.transform_rect_bbox(whole).origin().to_vec2());
        let size = FONT_SHARE * if SAME_SIZE.contains(&(line.height / usual)) { usual } else { line.height };
        for LineWord { text, extent, confidence } in words {
            let [start, end] =
                [extent.start, extent.end].map(|share| level * line.to_picture() * Point::new(share, 0.5));
            let middle = start.midpoint(end).y;
            let bounds = layout::Rect {
                left: start.x as f32,
                top: (middle - size / 2.0) as f32,
                right: end.x as f32,
                bottom: (middle + size / 2.0) as f32,
            };
            let shown = line.to_picture().transform_rect_bbox(Rect::new(extent.start, 0.0, extent.end, 1.0));
            let shown = [shown.x0 / whole.x1, shown.y0 / whole.y1, shown.x1 / whole.x1, shown.y1 / whole.y1];
            let word = PlacedWord::new(
                in_reading_order(&text),
                bounds,
                shown.map(|share| share.clamp(0.0, 1.0) as f32),
                Some(confidence),
            );
            page.words.push(PlacedWord { turn: quarters as u16 * 90, ..word });
        }
    }
    page
}

/// A recogniser gives letters from left to right, even those of Arabic.
fn in_reading_order(word: &str) -> String {
    let direction = |letter: &char| {
        if letter.is_numeric() { Some(Direction::LeftToRight) } else { Direction::of(letter.encode_utf8(&mut [0; 4])) }
    };
    let mut letters: Vec<char> = word.chars().collect();
    if letters.iter().any(|letter| direction(letter) == Some(Direction::RightToLeft)) {
        letters.reverse();
        reverse_runs(&mut letters, Direction::LeftToRight, direction);
    }
    letters.into_iter().collect()
}

/// The angle of the page's rows. Two boxes at the ends of a row show it far better than either does alone.
fn row_angle(lines: &[Line], rough: f64) -> f64 {
    let level = Affine::rotate(-rough);
    let mut lines: Vec<&Line> = lines.iter().filter(|line| !line.is_across(rough)).collect();
    lines.sort_by(|a, b| (level * a.centre).y.total_cmp(&(level * b.centre).y));
    let own = lines.iter().filter(|line| line.is_long()).map(|line| (line.angle, line.length));
    let pairs = lines.array_windows().filter_map(|[a, b]| {
        let step = b.centre - a.centre;
        ((level * step.to_point()).y < a.height.min(b.height) / 2.0).then(|| (step.angle(), step.length()))
    });
    let angles = own.chain(pairs).map(|(angle, length)| (nearest_direction(angle, rough), length * length));
    weighted_median(angles.collect()).unwrap_or(rough)
}

#[cfg(test)]
mod tests {
    #[test]
    fn arabic_is_reversed_but_not_its_figures() {
        assert_eq!(super::in_reading_order("12.5:\u{645}\u{642}\u{631}"), "\u{631}\u{642}\u{645}:12.5");
        assert_eq!(super::in_reading_order("No.12"), "No.12");
    }
}
