//! The text layer of a PDF, line by line as it is seen, so that a table's row stays whole however it was drawn.

use crate::Warning;
use crate::document::Document;
use anyhow::{Result, anyhow};
use hayro_interpret::font::{Glyph, GlyphRun};
use hayro_interpret::hayro_cmap::BfString;
use hayro_interpret::hayro_syntax::{LoadPdfError, Pdf};
use hayro_interpret::kurbo::{Affine, BezPath, Point, Rect, Vec2};
use hayro_interpret::{
    BlendMode, ClipPath, Context, Device, DrawMode, DrawProps, Image, ImageDrawProps, InterpreterCache, SoftMask,
    TransformExt, interpret_page,
};

/// Glyphs are measured in thousandths of their size.
const EM: f64 = 1000.0;
/// Gaps, as shares of the font's size.
const WORD_GAP: f64 = 0.15;
const CELL_GAP: f64 = 1.0;
/// A page-filling picture with fewer characters than this on it is a scan with a stamp.
const STAMP_CHARACTERS: usize = 200;
const LIGATURES: [(char, &str); 5] = [('ﬀ', "ff"), ('ﬁ', "fi"), ('ﬂ', "fl"), ('ﬃ', "ffi"), ('ﬄ', "ffl")];

pub fn read(bytes: Vec<u8>) -> Result<Document> {
    let pdf = Pdf::new(bytes).map_err(|error| match error {
        LoadPdfError::Decryption(_) => anyhow!("it is locked with a password"),
        LoadPdfError::Invalid => anyhow!("it is not a PDF, or is damaged"),
    })?;
    let (cache, mut pages, mut unread) = (InterpreterCache::new(), Vec::new(), Vec::new());
    for (number, page) in (1..).zip(pdf.pages().iter()) {
        let (width, height) = page.render_dimensions();
        let (view, area) = (page.initial_transform(true).to_kurbo(), Rect::new(0.0, 0.0, width.into(), height.into()));
        let mut seen = Page::default();
        interpret_page(page, &mut Context::new(view, area, &cache, pdf.xref(), Default::default()), &mut seen);
        let text = lay_out(seen.runs);
        if text.chars().all(|character| character.is_whitespace() || character == char::REPLACEMENT_CHARACTER) {
            unread.push(format!("page {number} has no text, and was not read"));
            continue;
        }
        if text.contains(char::REPLACEMENT_CHARACTER) {
            unread.push(format!("page {number} has characters that could not be read"));
        }
        if seen.picture_area > area.area() / 2.0 && text.chars().count() < STAMP_CHARACTERS {
            unread.push(format!("page {number} is mostly a picture, which was not read"));
        }
        pages.push(LIGATURES.iter().fold(text, |text, (ligature, letters)| text.replace(*ligature, letters)));
    }
    Ok(Document {
        text: pages.join("\n\n"),
        warnings: unread.into_iter().map(Warning::unread).collect(),
        ..Document::default()
    })
}

/// Glyphs that were drawn one after the other, with no gap.
struct Run {
    text: String,
    start: Point,
    end: Point,
    /// A unit vector along the baseline.
    direction: Vec2,
    size: f64,
}

#[derive(Default)]
struct Page {
    runs: Vec<Run>,
    picture_area: f64,
}

impl Page {
    fn add(&mut self, next: Run) {
        let follows = |last: &&mut Run| {
            let step = next.start - last.end;
            let (along, across) = (step.dot(last.direction) / last.size, step.cross(last.direction) / last.size);
            (-0.5..WORD_GAP).contains(&along) && across.abs() < WORD_GAP
        };
        match self.runs.last_mut().filter(follows) {
            Some(last) => {
                last.text += &next.text;
                last.end = next.end;
            }
            None => self.runs.push(next),
        }
    }
}

fn lay_out(mut runs: Vec<Run>) -> String {
    // Most of the text says which way is up.
    let direction = runs.iter().fold(Vec2::ZERO, |sum, run| sum + run.direction * run.text.len() as f64);
    let quarter = std::f64::consts::FRAC_PI_2;
    let upright = Affine::rotate(-(direction.angle() / quarter).round() * quarter);
    runs.retain(|run| !run.text.trim().is_empty());
    runs.iter_mut().for_each(|run| (run.start, run.end) = (upright * run.start, upright * run.end));
    runs.sort_by(|a, b| a.start.y.total_cmp(&b.start.y));
    let (mut lines, mut rest) = (Vec::new(), &mut runs[..]);
    while let Some(&Run { start: top, size, .. }) = rest.first() {
        // Enough for a superscript, and too little for a heading to join the lines beside it.
        let reach = |run: &Run| (0.6 * size.min(run.size)).max(0.45 * size.max(run.size));
        let length = rest.iter().take_while(|run| run.start.y - top.y <= reach(run)).count();
        let line;
        (line, rest) = rest.split_at_mut(length.max(1));
        line.sort_by(|a, b| a.start.x.total_cmp(&b.start.x));
        let mut text = line[0].text.clone();
        for [last, run] in line.array_windows() {
            // Bold is faked, and outlines are filled, by drawing the same text twice.
            if run.text == last.text && run.start.distance(last.start) < WORD_GAP * run.size {
                continue;
            }
            text.truncate(text.trim_end().len());
            text.push(if run.start.x - last.end.x > CELL_GAP * run.size { '\t' } else { ' ' });
            text += run.text.trim_start();
        }
        lines.push(text.trim().to_owned());
    }
    lines.join("\n")
}

impl<'a> Device<'a> for Page {
    /// Invisible glyphs count, since they are the text layer of a scan.
    fn draw_glyph_run(&mut self, glyphs: &GlyphRun<'_, 'a>, props: DrawProps<'a>, _: &DrawMode) {
        for glyph in glyphs.glyphs() {
            let text = match glyph.as_unicode() {
                Some(BfString::Char(character)) => character.into(),
                Some(BfString::String(text)) => text,
                None => char::REPLACEMENT_CHARACTER.to_string(),
            };
            let advance = match &**glyph {
                Glyph::Outline(glyph) => glyph.advance_width(),
                Glyph::Type3(glyph) => glyph.advance_width(),
            };
            let place = |x, y| props.transform * glyph.transform() * Point::new(x, y);
            let start = place(0.0, 0.0);
            self.add(Run {
                text: text.replace('\0', "\u{fffd}"),
                start,
                end: place(advance.map_or(EM / 2.0, f64::from), 0.0),
                direction: (place(EM, 0.0) - start).normalize(),
                size: place(0.0, EM).distance(start),
            });
        }
    }

    fn draw_image(&mut self, image: Image<'a, '_>, props: ImageDrawProps<'a>) {
        self.picture_area += props.transform.determinant().abs() * f64::from(image.width()) * f64::from(image.height());
    }

    fn draw_path(&mut self, _: &BezPath, _: DrawProps<'a>, _: &DrawMode) {}
    fn push_clip_path(&mut self, _: &ClipPath) {}
    fn push_transparency_group(&mut self, _: f32, _: Option<SoftMask<'a>>, _: BlendMode, _: bool, _: bool) {}
    fn pop_clip(&mut self) {}
    fn pop_transparency_group(&mut self) {}
}
