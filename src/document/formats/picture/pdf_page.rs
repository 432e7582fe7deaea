//! The pages of a PDF that need OCR, drawn as they are shown.

use crate::Warning;
use crate::document::Document;
use crate::document::formats::{context::Context, pdf};
use crate::document::ocr::Scan;
use anyhow::{Context as _, Result, ensure};
use hayro::vello_cpu::color::palette::css::WHITE;
use hayro::{PixmapSettings, RenderCache, RenderSettings};
use hayro_interpret::hayro_syntax::page::Page;
use hayro_interpret::{InterpreterSettings, InterpreterWarning};
use image::{DynamicImage, RgbaImage};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// A4 at nearly 300 dpi. A page's own size says little, since a photo is often saved at a point for each pixel.
const PIXELS: f32 = 8e6;
const MAX_SIDE: f32 = 16_000.0;

pub fn read_pdf(bytes: Vec<u8>, context: &mut Context) -> Result<Document> {
    let mut unread = Vec::new();
    let mut document = pdf::read(bytes, &mut |page, number| {
        let scan = read_page(page, number, context)?;
        unread.extend(scan.unread);
        Ok(scan.page)
    })?;
    document.warnings.extend(unread.into_iter().map(Warning::unread));
    Ok(document)
}

fn read_page(page: &Page<'_>, number: usize, context: &mut Context) -> Result<Scan> {
    let (width, height) = page.render_dimensions();
    let scale = (PIXELS / (width * height)).sqrt().min(MAX_SIDE / width.max(height));
    ensure!(width.min(height) * scale >= 1.0, "it has no area");

    let has_lost_picture = Arc::new(AtomicBool::new(false));
    let lost = has_lost_picture.clone();
    let warning_sink = Arc::new(move |warning| {
        lost.fetch_or(matches!(warning, InterpreterWarning::ImageDecodeFailure), Ordering::Relaxed);
    });
    let drawn = hayro::render(
        page,
        &RenderCache::new(),
        &InterpreterSettings { warning_sink, ..InterpreterSettings::default() },
        &RenderSettings { force_image_interpolation: true, ..RenderSettings::default() },
        &PixmapSettings { x_scale: scale, y_scale: scale, bg_color: WHITE },
    );
    let pixels = RgbaImage::from_raw(drawn.width().into(), drawn.height().into(), drawn.data_as_u8_slice().to_vec());
    let pixels = DynamicImage::from(pixels.context("it cannot be drawn")?).into_rgb8();
    drop(drawn);

    let mut scan = context.ocr(&pixels, number)?;
    if has_lost_picture.load(Ordering::Relaxed) {
        scan.unread = Some(format!("page {number} has a damaged picture, which was not read"));
    }
    Ok(scan)
}
