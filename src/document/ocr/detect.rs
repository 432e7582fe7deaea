//! Finds the lines of text. The detector is a DBNet: it marks each line's core, which is then grown to the line.

use super::line::{Line, bounds, main_axis, nearest_direction, usual_height};
use super::network::{Network, View};
use anyhow::{Result, ensure};
use hayro::kurbo::{Affine, Point, Rect, Vec2};
use image::RgbImage;
use rten::ThreadPool;
use rten_imageproc::{RetrievalMode, find_contours};
use std::path::Path;
use std::sync::Arc;

/// The sides of its input are multiples of this.
const STRIDE: f64 = 32.0;
/// The score from which a pixel belongs to a core, and the mean score from which a core is text.
const PIXEL_THRESHOLD: f32 = 0.2;
const CORE_THRESHOLD: f32 = 0.5;
/// A core grows on each side by this many times its area over its perimeter.
const UNCLIP_RATIO: f64 = 1.2;

pub struct Detector {
    network: Network,
    threads: Arc<ThreadPool>,
}

impl Detector {
    pub fn load(path: &Path, threads: usize) -> Result<Self> {
        let network = Network::load(path, [(0.485, 0.229), (0.456, 0.224), (0.406, 0.225)])?;
        Ok(Self { network, threads: Arc::new(ThreadPool::with_num_threads(threads)) })
    }

    /// The lines in `area`, which is measured on the picture once that is turned back by `angle`.
    pub fn find(&self, picture: &RgbImage, area: Rect, angle: f64, scale: f64) -> Result<Vec<Line>> {
        let side = |length: f64| (length * scale / STRIDE).round().max(1.0) * STRIDE;
        let (width, height) = (side(area.width()), side(area.height()));
        let to_picture = Affine::scale_non_uniform(area.width() / width, area.height() / height)
            .then_translate(area.origin().to_vec2())
            .then_rotate(angle);
        let view = View { width: width as usize, height: height as usize, to_picture };
        let (shape, map) = self.network.run(&self.network.sample(picture, view), view, &self.threads)?;
        ensure!(shape == [1, 1, view.height, view.width], "the OCR detector is not one of PP-OCR");

        let cores = cores(&map, view);
        let mut lines: Vec<Line> = cores.iter().map(|core| Line::around(core, principal_axis(core))).collect();
        let axis = nearest_direction(main_axis(&lines).unwrap_or(angle), angle);
        let usual = usual_height(&lines).unwrap_or_default();
        for (line, core) in lines.iter_mut().zip(&cores) {
            // A short box has no direction of its own, and a lone 1 is higher than it is long.
            let is_directed = line.is_long() && line.length > if line.is_across(axis) { 2.0 } else { 5.0 } * usual;
            *line = Line::around(core, if is_directed { nearest_direction(line.angle, axis) } else { axis });
            let margin = UNCLIP_RATIO * line.length * line.height / (line.length + line.height);
            (line.length, line.height) = (line.length + margin, line.height + margin);
        }
        Ok(lines)
    }
}

/// The outline on the picture of each patch that the detector is sure of.
fn cores(map: &[f32], view: View) -> Vec<Vec<Point>> {
    let mask: Vec<bool> = map.iter().map(|&score| score > PIXEL_THRESHOLD).collect();
    let mask = rten_tensor::NdTensorView::from_data([view.height, view.width], &mask[..]);
    let mut cores = Vec::new();
    for outline in find_contours(mask, RetrievalMode::External).iter() {
        let pixels = || outline.iter().map(|pixel| Point::new(pixel.x.into(), pixel.y.into()));
        let extent = bounds(pixels());
        if extent.width().min(extent.height()) < 2.0 {
            continue;
        }
        let rows = map.chunks(view.width).take(extent.y1 as usize + 1).skip(extent.y0 as usize);
        let scores = rows.flat_map(|row| &row[extent.x0 as usize..=extent.x1 as usize]);
        let (sum, count) = scores
            .filter(|&&score| score > PIXEL_THRESHOLD)
            .fold((0.0, 0.0), |(sum, count), score| (sum + score, count + 1.0));
        if sum / count >= CORE_THRESHOLD {
            let corners = |pixel: Point| {
                [(0.0, 0.0), (1.0, 0.0), (0.0, 1.0), (1.0, 1.0)].map(|corner| pixel + Vec2::from(corner))
            };
            cores.push(pixels().flat_map(corners).map(|corner| view.to_picture * corner).collect());
        }
    }
    cores
}

/// The axis along which some points spread most.
fn principal_axis(points: &[Point]) -> f64 {
    let mean = points.iter().fold(Vec2::ZERO, |sum, point| sum + point.to_vec2()) / points.len() as f64;
    let doubled = |offset: Vec2| Vec2::new(offset.x * offset.x - offset.y * offset.y, 2.0 * offset.x * offset.y);
    points.iter().fold(Vec2::ZERO, |sum, point| sum + doubled(point.to_vec2() - mean)).angle() / 2.0
}
