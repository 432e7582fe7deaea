//! Chooses what the detector is shown. A first look at few pixels is enough for level text of a usual size.
//! Otherwise it gives the angle, the scale and the part of the picture for a closer one.

use super::Progress;
use super::detect::Detector;
use super::line::{Line, bounds, main_axis, nearest_direction, usual_height};
use anyhow::Result;
use hayro::kurbo::{Affine, Rect};
use image::RgbImage;

const FIRST_LOOK_PIXELS: f64 = 0.6e6;
/// The detector needs about 150 bytes for each.
const MAX_PIXELS: f64 = 6e6;
/// Heights of a line in the detector's pixels. It misses small lines, and joins very large ones.
const GOOD_HEIGHT: f64 = 20.0;
const MIN_USUAL_HEIGHT: f64 = 13.0;
const MIN_HEIGHT: f64 = 8.0;
/// Five degrees.
const MAX_SKEW: f64 = 0.09;

/// The lines, and the axis of most of them.
pub fn lines(detector: &Detector, picture: &RgbImage, whole: Rect, progress: Progress) -> Result<(Vec<Line>, f64)> {
    let mut scale = (FIRST_LOOK_PIXELS / whole.area()).sqrt().min(1.0);
    let mut lines = detector.find(picture, whole, 0.0, scale)?;
    progress()?;
    // The text may be too small to be seen at all.
    if scale < 1.0 && lines.iter().filter(|line| line.is_long()).count() < 2 {
        let closer = (2.0 * scale).min(1.0);
        let more = detector.find(picture, whole, 0.0, closer)?;
        progress()?;
        if more.len() > lines.len() {
            (lines, scale) = (more, closer);
        }
    }
    let (axis, Some(usual)) = (main_axis(&lines).unwrap_or_default(), usual_height(&lines)) else {
        return Ok((lines, 0.0));
    };
    let is_small_print = |line: &&Line| line.is_long() && line.length > 4.0 * usual;
    let least = lines.iter().filter(is_small_print).map(|line| line.height).fold(usual, f64::min);
    if usual * scale >= MIN_USUAL_HEIGHT && least * scale >= MIN_HEIGHT && axis.abs() < MAX_SKEW {
        return Ok((lines, axis));
    }
    let level = Affine::rotate(-axis);
    let text = bounds(lines.iter().flat_map(Line::corners).map(|corner| level * corner));
    let area = text.inflate(8.0 * usual, 8.0 * usual).intersect(level.transform_rect_bbox(whole));
    let scale = (GOOD_HEIGHT / usual).max(MIN_USUAL_HEIGHT / least).min((MAX_PIXELS / area.area()).sqrt());
    let lines = detector.find(picture, area, axis, scale)?;
    progress()?;
    let axis = nearest_direction(main_axis(&lines).unwrap_or(axis), axis);
    Ok((lines, axis))
}
