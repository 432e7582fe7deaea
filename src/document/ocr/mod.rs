//! From a picture of a page to words at their places, with PP-OCR's detector and recogniser.

mod decode;
mod detect;
mod legibility;
mod line;
pub mod models;
mod network;
mod place;
mod recognise;
mod search;
mod stack;

use super::layout::PlacedPage;
use anyhow::{Result, ensure};
use decode::{LineWord, Reading};
use detect::Detector;
use hayro::kurbo::Rect;
use image::RgbImage;
use line::{Line, usual_height};
use models::ModelFiles;
use recognise::Recogniser;
use std::f64::consts::PI;

/// A broadsheet has fewer.
const MAX_LINES: usize = 5000;
/// How many lines settle which way up a page is.
const PROBES: usize = 6;
/// Text that is upside down hardly ever gives a word this likely.
const SURE: f32 = 0.9;
const ILLEGIBLE: &str = "the text may be blurred, handwritten, or in a script that the recogniser lacks";

/// Is called after each step of the work, and ends it with an error.
pub type Progress<'a> = &'a mut dyn FnMut() -> Result<()>;

/// What OCR made of a page.
pub struct Scan {
    pub page: PlacedPage,
    /// A sentence on what it could not read.
    pub unread: Option<String>,
}

pub struct Ocr {
    detector: Detector,
    recogniser: Recogniser,
}

impl Ocr {
    pub fn load(files: &ModelFiles, threads: usize) -> Result<Self> {
        Ok(Self { detector: Detector::load(&files.detector, threads)?, recogniser: Recogniser::load(files, threads)? })
    }

    pub fn read(&self, picture: &RgbImage, number: usize, progress: Progress) -> Result<Scan> {
        let whole = Rect::new(0.0, 0.0, picture.width().into(), picture.height().into());
        let (mut lines, mut angle) = search::lines(&self.detector, picture, whole, progress)?;
        ensure!(lines.len() <= MAX_LINES, "page {number} has more than {MAX_LINES} lines of text");
        lines.sort_by(|a, b| (b.length / b.height).total_cmp(&(a.length / a.height)));
        let (across, mut along): (Vec<Line>, Vec<Line>) = lines.into_iter().partition(|line| line.is_across(angle));

        // The probes are long lines, though not only the longest, which are often rows of stars.
        let step = (along.len() / 2 / PROBES).max(1);
        let mut probes: Vec<Line> =
            (0..along.len()).step_by(step).take(PROBES).rev().map(|at| along.remove(at)).collect();
        let mut readings = self.recogniser.read(picture, &probes, progress)?;
        if self.reverse_if_better(picture, &mut probes, &mut readings, progress)? {
            angle += PI;
            along = along.into_iter().map(Line::reversed).collect();
        }
        readings.extend(self.recogniser.read(picture, &along, progress)?);
        let mut read: Vec<(Line, Reading)> = probes.into_iter().chain(along).zip(readings).collect();
        for line in across {
            let (mut line, mut reading) = ([line], self.recogniser.read(picture, &[line], progress)?);
            self.reverse_if_better(picture, &mut line, &mut reading, progress)?;
            read.extend(line.into_iter().zip(reading));
        }
        let read = self.split_stacks(picture, read, angle, progress)?;
        let (lines, mut readings): (Vec<Line>, Vec<Reading>) = read.into_iter().unzip();
        let unread = match legibility::withdraw_noise(&mut readings) {
            0 => None,
            1 => Some(format!("page {number} has a line that OCR could not read: {ILLEGIBLE}")),
            count => Some(format!("page {number} has {count} lines that OCR could not read: {ILLEGIBLE}")),
        };
        let lines = lines.into_iter().zip(readings).map(|(line, reading)| (line, reading.words)).collect();
        Ok(Scan { page: place::place(lines, whole, angle, number), unread })
    }

    fn split_stacks(
        &self,
        picture: &RgbImage,
        read: Vec<(Line, Reading)>,
        angle: f64,
        progress: Progress,
    ) -> Result<Vec<(Line, Reading)>> {
        let lines: Vec<Line> = read.iter().map(|(line, _)| *line).collect();
        let (usual, mut split) = (usual_height(&lines).unwrap_or_default(), Vec::new());
        for (line, reading) in read {
            let cells = stack::cells(&line, &lines, angle, usual);
            let readings = self.recogniser.read(picture, &cells, progress)?;
            if stack::is_better(&readings, &reading) {
                split.extend(cells.into_iter().zip(readings));
            } else {
                split.push((line, reading));
            }
        }
        Ok(split)
    }

    /// Reads lines upside down, unless they read well as they are, and keeps that if it is clearly better.
    fn reverse_if_better(
        &self,
        picture: &RgbImage,
        lines: &mut [Line],
        readings: &mut Vec<Reading>,
        progress: Progress,
    ) -> Result<bool> {
        let share = legible_share(lines, readings);
        if share >= 0.5 {
            return Ok(false);
        }
        let reversed: Vec<Line> = lines.iter().copied().map(Line::reversed).collect();
        let others = self.recogniser.read(picture, &reversed, progress)?;
        let is_better = legible_share(lines, &others) > share + 0.1;
        if is_better {
            lines.copy_from_slice(&reversed);
            *readings = others;
        }
        Ok(is_better)
    }
}

/// How much of the lines' length is taken by words that are sure.
fn legible_share(lines: &[Line], readings: &[Reading]) -> f64 {
    let is_sure = |word: &&LineWord| word.confidence >= SURE && word.text.contains(char::is_alphanumeric);
    let sure = |reading: &Reading| {
        reading.words.iter().filter(is_sure).map(|word| word.extent.end - word.extent.start).sum::<f64>()
    };
    let length: f64 = lines.iter().map(|line| line.length).sum();
    lines.iter().zip(readings).map(|(line, reading)| line.length * sure(reading)).sum::<f64>() / length.max(1.0)
}
