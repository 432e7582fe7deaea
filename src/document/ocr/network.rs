//! Runs one of the two networks on a part of a picture.

use anyhow::{Context, Result};
use hayro::kurbo::{Affine, Point, Vec2};
use image::RgbImage;
use rten::{Model, ModelOptions, RunOptions, ThreadPool, ValueView};
use std::path::Path;
use std::sync::Arc;

/// How many pixels of the picture one interpolated sample can stand for, along each axis.
const TAP_REACH: f64 = 1.5;

/// What a network is shown: a grid of pixels that lies on the picture at any scale and angle.
#[derive(Clone, Copy)]
pub struct View {
    pub width: usize,
    pub height: usize,
    pub to_picture: Affine,
}

pub struct Network {
    pub model: Model,
    /// The mean and the standard deviation of blue, green and red, as it was trained.
    channels: [(f32, f32); 3],
}

impl Network {
    pub fn load(path: &Path, channels: [(f32, f32); 3]) -> Result<Self> {
        let model = ModelOptions::with_all_ops().prepack_weights(true).load_file(path);
        Ok(Self { model: model.with_context(|| format!("cannot load {}", path.display()))?, channels })
    }

    /// The shape and the numbers of its output, for the planes that [`Self::sample`] gave.
    pub fn run<const N: usize>(
        &self,
        planes: &[f32],
        view: View,
        threads: &Arc<ThreadPool>,
    ) -> Result<([usize; N], Vec<f32>)> {
        let input = ValueView::from_shape([1, 3, view.height, view.width], planes)?;
        let options = RunOptions::default().with_thread_pool(Some(threads.clone()));
        Ok(self.model.run_one(input.into(), Some(options))?.into_shape_vec()?)
    }

    /// The planes of blue, green and red. Where the view shrinks the picture, a pixel is the mean of several.
    pub fn sample(&self, picture: &RgbImage, view: View) -> Vec<f32> {
        let [a, b, c, d, ..] = view.to_picture.as_coeffs();
        let (right, down) = (Vec2::new(a, b), Vec2::new(c, d));
        let spread = |step: Vec2| {
            let count = (step.length() / TAP_REACH).ceil().max(1.0);
            (0..count as usize).map(move |index| step * ((index as f64 + 0.5) / count))
        };
        let taps: Vec<Vec2> = spread(down).flat_map(|y| spread(right).map(move |x| x + y)).collect();
        let (area, full) = (view.width * view.height, 255.0 * taps.len() as f32);
        let mut planes = vec![0.0; 3 * area];
        for y in 0..view.height {
            for x in 0..view.width {
                let corner = view.to_picture * Point::new(x as f64, y as f64);
                let mut sum = [0.0; 3];
                for &tap in &taps {
                    let [red, green, blue] = interpolate(picture, corner + tap);
                    sum = [sum[0] + blue, sum[1] + green, sum[2] + red];
                }
                for (plane, (mean, deviation)) in self.channels.into_iter().enumerate() {
                    planes[plane * area + y * view.width + x] = (sum[plane] / full - mean) / deviation;
                }
            }
        }
        planes
    }
}

/// The colour at a point, from the four pixels around it. The picture's edge goes on beyond it.
fn interpolate(picture: &RgbImage, point: Point) -> [f32; 3] {
    let neighbours = |at: f64, size: u32| {
        let at = (at as f32 - 0.5).clamp(0.0, (size - 1) as f32);
        let first = (at as u32).min(size - 1);
        (first as usize, (first + 1).min(size - 1) as usize, at - first as f32)
    };
    let (left, right, across) = neighbours(point.x, picture.width());
    let (top, bottom, down) = neighbours(point.y, picture.height());
    let (pixels, width) = (picture.as_raw().as_chunks::<3>().0, picture.width() as usize);
    let corners = [top * width + left, top * width + right, bottom * width + left, bottom * width + right];
    let corners = corners.map(|index| pixels[index]);
    std::array::from_fn(|channel| {
        let [a, b, c, d] = corners.map(|pixel| f32::from(pixel[channel]));
        let (upper, lower) = (a + (b - a) * across, c + (d - c) * across);
        upper + (lower - upper) * down
    })
}
