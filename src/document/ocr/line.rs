//! Where a line of text lies on a picture.

use hayro::kurbo::{Affine, Point, Rect, Vec2};
use std::f64::consts::{FRAC_PI_2, PI};

/// A box at least this many times as long as it is high shows the direction of its text.
const LONG: f64 = 3.0;

/// A rectangle at any angle, in the picture's pixels.
#[derive(Clone, Copy, Debug)]
pub struct Line {
    pub centre: Point,
    /// The direction of reading, in radians clockwise from rightwards.
    pub angle: f64,
    pub length: f64,
    pub height: f64,
}

impl Line {
    /// The smallest one at an angle around some points.
    pub fn around(points: &[Point], angle: f64) -> Self {
        let bounds = bounds(points.iter().map(|&point| Affine::rotate(-angle) * point));
        Self { centre: Affine::rotate(angle) * bounds.center(), angle, length: bounds.width(), height: bounds.height() }
    }

    pub fn is_long(&self) -> bool {
        self.length >= LONG * self.height
    }

    pub fn is_across(&self, axis: f64) -> bool {
        (nearest_direction(self.angle, axis) - axis).abs() > FRAC_PI_2 / 2.0
    }

    /// The same box, read upside down.
    pub fn reversed(self) -> Self {
        Self { angle: self.angle + PI, ..self }
    }

    /// From shares of its length and height to the picture.
    pub fn to_picture(self) -> Affine {
        Affine::translate(Vec2::new(-0.5, -0.5))
            .then_scale_non_uniform(self.length, self.height)
            .then_rotate(self.angle)
            .then_translate(self.centre.to_vec2())
    }

    pub fn corners(&self) -> [Point; 4] {
        [(0.0, 0.0), (1.0, 0.0), (1.0, 1.0), (0.0, 1.0)].map(|corner| self.to_picture() * Point::from(corner))
    }
}

pub fn bounds(points: impl Iterator<Item = Point>) -> Rect {
    points.map(|point| Rect::from_points(point, point)).reduce(|all, next| all.union(next)).unwrap_or_default()
}

/// Of the two directions along the axis at `angle`, the one that is nearer to `wanted`.
pub fn nearest_direction(angle: f64, wanted: f64) -> f64 {
    wanted + (angle - wanted + FRAC_PI_2).rem_euclid(PI) - FRAC_PI_2
}

/// The axis along which most of the text runs, within a quarter turn of level.
pub fn main_axis(lines: &[Line]) -> Option<f64> {
    let long = || lines.iter().filter(|line| line.is_long());
    // Doubled, the two directions of an axis are one.
    let mean =
        long().fold(Vec2::ZERO, |sum, line| sum + Vec2::from_angle(2.0 * line.angle) * line.length).angle() / 2.0;
    // The longer a line, the better it shows the angle.
    let angles = long().map(|line| (nearest_direction(line.angle, mean), line.length * line.length));
    weighted_median(angles.collect())
}

/// The height of the lines that hold most of the text.
pub fn usual_height(lines: &[Line]) -> Option<f64> {
    weighted_median(lines.iter().map(|line| (line.height, line.length / line.height)).collect())
}

/// Of values, each with its weight.
pub fn weighted_median(mut values: Vec<(f64, f64)>) -> Option<f64> {
    values.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut rest = values.iter().map(|(_, weight)| weight).sum::<f64>() / 2.0;
    for (value, weight) in values {
        rest -= weight;
        if rest <= 0.0 {
            return Some(value);
        }
    }
    None
}
