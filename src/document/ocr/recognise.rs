//! Cuts each line out of the picture, and has the recogniser read it.

use super::decode::{Frame, Reading, decode};
use super::line::Line;
use super::models::{ModelFiles, alphabet};
use super::network::{Network, View};
use anyhow::{Result, ensure};
use hayro::kurbo::Affine;
use image::RgbImage;
use rten::ThreadPool;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};

/// Sizes in its input, in pixels.
const HEIGHT: usize = 48;
const FRAME_WIDTH: usize = 8;
const MIN_FRAMES: usize = 4;
const MAX_FRAMES: usize = 1000;

pub struct Recogniser {
    network: Network,
    /// The text of each class. The last is the space.
    classes: Vec<String>,
    /// One thread each. Lines are too small to share among threads, and rten's pools must not nest.
    workers: Vec<Arc<ThreadPool>>,
}

impl Recogniser {
    pub fn load(files: &ModelFiles, threads: usize) -> Result<Self> {
        let network = Network::load(&files.recogniser, [(0.5, 0.5); 3])?;
        let classes = [vec![String::new()], alphabet(files, network.model.metadata())?, vec![" ".into()]].concat();
        Ok(Self {
            network,
            classes,
            workers: (0..threads).map(|_| Arc::new(ThreadPool::with_num_threads(1))).collect(),
        })
    }

    /// Each line is read alone and unpadded, so its reading depends neither on other lines nor on the threads.
    pub fn read(&self, picture: &RgbImage, lines: &[Line], progress: super::Progress) -> Result<Vec<Reading>> {
        // The longest come first, so that the threads end together.
        let mut order: Vec<usize> = (0..lines.len()).collect();
        order.sort_by_key(|&index| std::cmp::Reverse(frame_count(&lines[index])));
        let (next, mut readings) = (AtomicUsize::new(0), vec![Reading::default(); lines.len()]);
        std::thread::scope(|scope| {
            let (sender, done) = mpsc::channel();
            for worker in self.workers.iter().take(lines.len()) {
                let (sender, order, next) = (sender.clone(), &order, &next);
                scope.spawn(move || {
                    while let Some(&index) = order.get(next.fetch_add(1, Ordering::Relaxed))
                        && sender.send((index, self.read_line(picture, &lines[index], worker))).is_ok()
                    {
                    }
                });
            }
            drop(sender);
            for (index, reading) in done {
                readings[index] = reading?;
                progress()?;
            }
            Ok(readings)
        })
    }

    fn read_line(&self, picture: &RgbImage, line: &Line, worker: &Arc<ThreadPool>) -> Result<Reading> {
        let width = frame_count(line) * FRAME_WIDTH;
        let to_picture = line.to_picture() * Affine::scale_non_uniform(1.0 / width as f64, 1.0 / HEIGHT as f64);
        let view = View { width, height: HEIGHT, to_picture };
        let planes = self.network.sample(picture, view);
        let ([_, count, classes], probabilities) = self.network.run(&planes, view, worker)?;
        let fits = classes == self.classes.len() && count * FRAME_WIDTH == width;
        ensure!(fits, "the OCR recogniser is not one of PP-OCR, or does not fit its alphabet");
        let green = &planes[width * HEIGHT..][..width * HEIGHT];
        let frames = probabilities.chunks(classes).zip(inked_frames(green, width));
        let frames: Vec<_> = frames.map(|(probabilities, is_inked)| Frame { probabilities, is_inked }).collect();
        Ok(decode(&frames, &self.classes))
    }
}

/// For each frame, whether a stroke crosses many of its middle rows. A rule or a row of dots does not.
fn inked_frames(plane: &[f32], width: usize) -> impl Iterator<Item = bool> {
    let contrast = |pixels: &[f32]| {
        pixels.iter().copied().fold(f32::MIN, f32::max) - pixels.iter().copied().fold(f32::MAX, f32::min)
    };
    let middle = &plane[width * HEIGHT / 4..width * HEIGHT * 3 / 4];
    let stroke = contrast(middle) * 0.4;
    (0..width).step_by(FRAME_WIDTH).map(move |left| {
        middle.chunks(width).filter(|row| contrast(&row[left..left + FRAME_WIDTH]) > stroke).count() >= HEIGHT / 5
    })
}

fn frame_count(line: &Line) -> usize {
    let frames = line.length / line.height * (HEIGHT / FRAME_WIDTH) as f64;
    (frames.round() as usize).clamp(MIN_FRAMES, MAX_FRAMES)
}
