//! Adds to the canvas what a viewer shows over a page: stamps, notes, form fields and strokes of the pen.

use super::canvas::{Canvas, Glyph, context, view};
use super::strings::{text_entry, text_of};
use hayro_interpret::hayro_syntax::object::{self, Array, Dict, Name, Object};
use hayro_interpret::hayro_syntax::page::Page;
use hayro_interpret::kurbo::{Affine, Point, Rect, Vec2};
use hayro_interpret::{InterpreterCache, InterpreterSettings, RectExt, RenderContent, interpret_page};

/// An annotation's flags: hidden, or not for the screen.
const UNSEEN: u32 = 1 << 1 | 1 << 5;
/// A field's flags.
const PASSWORD: u32 = 1 << 13;
const PUSH_BUTTON: u32 = 1 << 16;
/// The size of a value that has no stored appearance, if its field is large enough.
const VALUE_SIZE: f64 = 10.0;
/// Fields inherit through no more parents than this, which also ends a circle.
const MAX_PARENTS: usize = 32;

pub fn add<'a>(page: &Page<'a>, cache: &InterpreterCache<'a>, canvas: &mut Canvas) {
    let Some(annotations) = page.raw().get::<Array>("Annots") else { return };
    let own = canvas.glyphs.len();
    let settings = InterpreterSettings { render_content: RenderContent::ANNOTATIONS, ..Default::default() };
    interpret_page(page, &mut context(page, cache, settings), canvas);
    let mut drawn = canvas.glyphs.split_off(own);

    let form = page.xref().get::<Dict>(page.xref().root_id()).and_then(|root| root.get::<Dict>("AcroForm"));
    let are_stale = form.and_then(|form| form.get::<bool>("NeedAppearances")) == Some(true);
    for annotation in annotations.filter_iter::<Dict>() {
        let Some(bounds) = annotation.get::<object::Rect>("Rect") else { continue };
        if annotation.get::<u32>("F").unwrap_or(0) & UNSEEN != 0 {
            continue;
        }
        let bounds = view(page).transform_rect_bbox(bounds.to_kurbo());
        let (text, replaces) = match annotation.get::<Name>("Subtype").as_deref() {
            Some(b"Widget") => match tick(&annotation) {
                Some(ticked) => (Some(if ticked { "[x]" } else { "[ ]" }.into()), true),
                None => (value(&annotation), are_stale),
            },
            Some(b"FreeText") => (text_entry(&annotation, "Contents"), false),
            Some(b"StrikeOut") => {
                strike_out(&annotation, view(page), bounds, canvas);
                continue;
            }
            _ => continue,
        };
        let Some(text) = text.filter(|text| !text.trim().is_empty()) else { continue };
        if replaces {
            drawn.retain(|glyph| !bounds.contains(glyph.centre()));
        } else if drawn.iter().any(|glyph| bounds.contains(glyph.centre())) {
            continue;
        }
        write(&text, bounds, canvas);
    }
    canvas.glyphs.append(&mut drawn);
}

/// The field itself or the nearest parent that has this entry.
fn holder<'a>(field: &Dict<'a>, key: &str) -> Dict<'a> {
    let line = std::iter::successors(Some(field.clone()), |field| field.get::<Dict>("Parent"));
    line.take(MAX_PARENTS).find(|field| field.contains_key(key)).unwrap_or_default()
}

fn flags(field: &Dict) -> u32 {
    holder(field, "Ff").get("Ff").unwrap_or(0)
}

/// The state of a check box or radio button.
fn tick(field: &Dict) -> Option<bool> {
    if &*holder(field, "FT").get::<Name>("FT")? != b"Btn" || flags(field) & PUSH_BUTTON != 0 {
        return None;
    }
    let is_on = |state: Name| {
        // The buttons of a group share a value, and each has an appearance only for its own.
        let states = field.get::<Dict>("AP").and_then(|appearance| appearance.get::<Dict>("N"));
        &*state != b"Off" && states.is_none_or(|states| states.contains_key(&*state))
    };
    Some(field.get::<Name>("AS").or_else(|| holder(field, "V").get("V")).is_some_and(is_on))
}

fn value(field: &Dict) -> Option<String> {
    if flags(field) & PASSWORD != 0 {
        return None;
    }
    // A list stores one text for a choice, and may show another.
    let shown = |stored: String| {
        let options = holder(field, "Opt").get::<Array>("Opt");
        let mut pairs = options.iter().flat_map(Array::filter_iter::<Array>).map(|pair| texts(&pair));
        pairs.find(|pair| pair.first() == Some(&stored)).and_then(|mut pair| pair.pop()).unwrap_or(stored)
    };
    match holder(field, "V").get::<Object>("V")? {
        Object::Array(choices) => Some(texts(&choices).into_iter().map(shown).collect::<Vec<_>>().join("\n")),
        value => text_of(&value).map(shown),
    }
}

fn texts(array: &Array) -> Vec<String> {
    array.filter_iter::<Object>().filter_map(|item| text_of(&item)).collect()
}

/// Sets a text in a box. Each line is one glyph, so its characters stay in the order of reading whatever their script.
fn write(text: &str, bounds: Rect, canvas: &mut Canvas) {
    let lines: Vec<&str> = text.split(['\r', '\n']).filter(|line| !line.trim().is_empty()).collect();
    let height = bounds.height() / lines.len() as f64;
    let (size, leading) = (VALUE_SIZE.min(height).max(2.0), height.clamp(2.0, 2.4 * VALUE_SIZE));
    for (index, line) in lines.iter().enumerate() {
        let step = (bounds.width() / line.chars().count() as f64).min(size / 2.0);
        let mut origin = Point::new(bounds.x0, bounds.y0 + leading * (index as f64 + 0.5) + 0.3 * size);
        let (run, depth, direction) = (canvas.next_run(), canvas.coats.len(), Vec2::new(1.0, 0.0));
        let (advance, text) = (step * line.chars().count() as f64, canvas.store(line));
        origin.y = origin.y.min(bounds.y1);
        let clip = canvas.page;
        canvas.glyphs.push(Glyph { text, origin, direction, advance, size, run, depth, clip, ..Glyph::default() });
    }
}

fn strike_out(annotation: &Dict, view: Affine, bounds: Rect, canvas: &mut Canvas) {
    let numbers: Vec<f64> = annotation.get::<Array>("QuadPoints").iter().flat_map(Array::filter_iter::<f64>).collect();
    let corners: Vec<Point> = numbers.as_chunks().0.iter().map(|&[x, y]| view * Point::new(x, y)).collect();
    let quad = |&[a, b, c, d]: &[Point; 4]| Rect::from_points(a, b).union_pt(c).union_pt(d);
    let mut areas: Vec<Rect> = corners.as_chunks().0.iter().map(quad).collect();
    if areas.is_empty() {
        areas.push(bounds);
    }
    canvas.glyphs.retain(|glyph| !areas.iter().any(|area| area.contains(glyph.centre())));
}
