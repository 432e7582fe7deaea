//! Leaves on the canvas the glyphs that a person would read, each once.

use super::canvas::{Canvas, Glyph};
use super::paint::Coats;
use hayro_interpret::kurbo::{Point, Rect};
use std::collections::HashMap;

/// Text below this size in points cannot be read on paper or screen.
const SMALLEST_SIZE: f64 = 1.0;
/// Colours whose channels are all this near look alike.
const SAME_COLOUR: u8 = 6;
/// Copies of a glyph lie within this share of its size.
const COPY_OFFSET: f64 = 0.12;
/// This many underscores or dots in a row are a line to write on, or lead the eye to a figure.
const FILLER_LENGTH: usize = 4;

/// Accents as fonts have them, and as they combine.
const ACCENTS: [(char, char); 13] = [
    ('`', '\u{300}'),
    ('´', '\u{301}'),
    ('ˆ', '\u{302}'),
    ('˜', '\u{303}'),
    ('¯', '\u{304}'),
    ('˘', '\u{306}'),
    ('˙', '\u{307}'),
    ('¨', '\u{308}'),
    ('˚', '\u{30a}'),
    ('˝', '\u{30b}'),
    ('ˇ', '\u{30c}'),
    ('¸', '\u{327}'),
    ('˛', '\u{328}'),
];

pub fn keep_standing(canvas: &mut Canvas) {
    drop_hidden(canvas);
    drop_copies(canvas);
    join_accents(canvas);
    drop_struck(canvas);
    drop_fillers(canvas);
}

fn remove(glyphs: &mut Vec<Glyph>, unwanted: &[bool]) {
    let mut unwanted = unwanted.iter();
    glyphs.retain(|_| unwanted.next() == Some(&false));
}

/// A glyph that is cut off is only marked, since the rest of its word may show, and half a figure is another figure.
fn drop_hidden(canvas: &mut Canvas) {
    let Canvas { glyphs, coats, pictures, .. } = canvas;
    // Invisible text is what OCR read in a picture, or in lettering that is drawn as shapes.
    let is_text_layer = 2 * glyphs.iter().filter(|glyph| glyph.invisible).count() > glyphs.len()
        && (!pictures.is_empty() || canvas.curves > 0);
    let scan = pictures.iter().copied().filter(|picture| picture.area() > canvas.page.area() / 20.0);
    let scans: Vec<Rect> = scan.take(64).collect();
    glyphs.retain_mut(|glyph| {
        let centre = glyph.centre();
        let on_scan = || scans.iter().any(|scan| scan.contains(centre));
        glyph.cut_off = !glyph.clip.contains(centre);
        if glyph.invisible {
            return is_text_layer || on_scan();
        }
        if glyph.size < SMALLEST_SIZE {
            return false;
        }
        let is_covered =
            glyph.depth < coats.len() && coats.cover([glyph.point(0.2, 0.05), glyph.point(0.8, 0.55)], glyph.depth);
        if is_covered || blends_in(glyph, coats) {
            // Some scanners lay their text under the picture.
            glyph.invisible = coats.colour_under(centre, coats.len()).is_none() && on_scan();
            glyph.cut_off |= !glyph.invisible;
        }
        true
    });
}

fn blends_in(glyph: &Glyph, coats: &Coats) -> bool {
    let Some(colour) = glyph.colour else { return false };
    let is_same = |point: Point| {
        let ground = coats.colour_under(point, glyph.depth);
        ground.is_some_and(|ground| ground.iter().zip(colour).all(|(a, b)| a.abs_diff(b) <= SAME_COLOUR))
    };
    is_same(glyph.centre()) && is_same(glyph.point(0.5, 0.0)) && is_same(glyph.point(0.5, 0.6))
}

/// Bold and shadows are faked, and outlines are filled, by drawing the same text again.
fn drop_copies(canvas: &mut Canvas) {
    let groups = coinciding(canvas);
    if groups.is_empty() {
        return;
    }
    let glyphs = &mut canvas.glyphs;
    // Texts that overlap may share a glyph by chance. A copy shares most of its run.
    let mut shares: HashMap<usize, f64> = HashMap::new();
    for &index in groups.iter().flatten() {
        *shares.entry(glyphs[index].run).or_default() += 1.0;
    }
    for run in glyphs.chunk_by(|a, b| a.run == b.run) {
        shares.entry(run[0].run).and_modify(|count| *count /= run.len() as f64);
    }
    let is_copied = |glyph: &Glyph| shares[&glyph.run] > 0.6;
    let mut copies = vec![false; glyphs.len()];
    for mut group in groups {
        let run = glyphs[group[0]].run;
        let is_one_run = group.iter().all(|&index| glyphs[index].run == run);
        group.retain(|&index| is_copied(&glyphs[index]) || !glyphs[index].cut_off);
        let Some(kept) = group.iter().copied().min_by_key(|&index| (is_copied(&glyphs[index]), index)) else {
            continue;
        };
        for index in group.into_iter().filter(|&index| index != kept) {
            copies[index] = is_one_run || is_copied(&glyphs[index]);
            glyphs[kept].cut_off &= glyphs[index].cut_off;
        }
    }
    remove(glyphs, &copies);
}

/// The groups of glyphs that have the same text at nearly the same place.
fn coinciding(canvas: &Canvas) -> Vec<Vec<usize>> {
    struct Place {
        along: f64,
        across: f64,
        index: usize,
    }
    let place = |(index, glyph): (usize, &Glyph)| {
        let origin = glyph.origin.to_vec2();
        Place { along: origin.dot(glyph.direction), across: glyph.direction.cross(origin), index }
    };
    let glyph = |place: &Place| &canvas.glyphs[place.index];
    let reach = |glyph: &Glyph| (0.45 * glyph.advance).clamp(0.01 * glyph.size, 1.5 * COPY_OFFSET * glyph.size);
    let coincide = |a: &Place, b: &Place| {
        let (a, b) = (glyph(a), glyph(b));
        a.origin.distance(b.origin) < reach(a) && canvas.text_of(a) == canvas.text_of(b)
    };
    // Stable sorts are quick here, since most pages are drawn in order.
    let mut places: Vec<Place> = canvas.glyphs.iter().enumerate().map(place).collect();
    places.sort_by(|a, b| a.across.total_cmp(&b.across));
    let mut groups = Vec::new();
    for line in places.chunk_by_mut(|a, b| b.across - a.across < COPY_OFFSET * glyph(a).size) {
        line.sort_by(|a, b| a.along.total_cmp(&b.along));
        for near in line.chunk_by_mut(|a, b| b.along - a.along < 1.5 * COPY_OFFSET * glyph(a).size) {
            near.sort_by_key(|place| canvas.text_of(glyph(place)));
            for group in near.chunk_by(coincide).filter(|group| group.len() > 1) {
                groups.push(group.iter().map(|place| place.index).collect());
            }
        }
    }
    groups
}

/// TeX draws an accent as a glyph of its own, just before or after its letter.
fn join_accents(canvas: &mut Canvas) {
    let mut joined = vec![false; canvas.glyphs.len()];
    for (index, is_joined) in joined.iter_mut().enumerate() {
        let accent = &canvas.glyphs[index];
        let Ok(character) = canvas.text_of(accent).parse::<char>() else { continue };
        let mark = match ACCENTS.iter().find(|(spacing, _)| *spacing == character) {
            Some(&(_, mark)) => mark,
            // The vowel signs of Hebrew and Arabic.
            None if matches!(character, '\u{5b0}'..='\u{5bd}' | '\u{64b}'..='\u{65f}' | '\u{670}') => character,
            None => continue,
        };
        let is_under = |&other: &usize| {
            canvas.glyphs.get(other).is_some_and(|letter| {
                let offset = accent.centre() - letter.centre();
                canvas.text_of(letter).starts_with(char::is_alphabetic)
                    && offset.dot(letter.direction).abs() < letter.advance / 2.0 + 0.01 * letter.size
                    && offset.length() < letter.size
            })
        };
        if let Some(letter) = [index + 1, index.wrapping_sub(1)].into_iter().find(is_under) {
            let text = format!("{}{mark}", canvas.text_of(&canvas.glyphs[letter]).replace('ı', "i"));
            canvas.glyphs[letter].text = canvas.store(&text);
            *is_joined = true;
        }
    }
    remove(&mut canvas.glyphs, &joined);
}

/// A line strikes text out if it runs through the letters, and starts and ends with them. One that goes further is a
/// rule on which the text was badly placed.
fn drop_struck(canvas: &mut Canvas) {
    if canvas.lines.is_empty() {
        return;
    }
    let mut struck = vec![false; canvas.glyphs.len()];
    for upright in [false, true] {
        let turn = |point: Point| if upright { Point::new(point.y, point.x) } else { point };
        let along_line = |glyph: &Glyph| turn(glyph.direction.to_point()).x.abs() > 0.99 && !glyph.invisible;
        let mut centres: Vec<(Point, usize)> = (canvas.glyphs.iter().enumerate())
            .filter(|(_, glyph)| along_line(glyph))
            .map(|(index, glyph)| (turn(glyph.centre()), index))
            .collect();
        centres.sort_by(|a, b| a.0.y.total_cmp(&b.0.y));
        for line in &canvas.lines {
            let line = Rect::from_points(turn(line.origin()), turn(Point::new(line.x1, line.y1)));
            let y = line.center().y;
            let near = &centres[centres.partition_point(|(centre, _)| centre.y < y - 4.0)..];
            let (mut crossed, mut extent, mut size) = (Vec::new(), (f64::MAX, f64::MIN, 0.0), 0.0);
            for (centre, index) in near.iter().take_while(|(centre, _)| centre.y < y + 4.0) {
                let glyph = &canvas.glyphs[*index];
                if (line.x0..line.x1).contains(&centre.x) && (centre.y - y).abs() < 0.14 * glyph.size {
                    let half = glyph.advance / 2.0;
                    extent = (extent.0.min(centre.x - half), extent.1.max(centre.x + half), extent.2 + glyph.advance);
                    size = glyph.size;
                    crossed.push(*index);
                }
            }
            let (left, right, inked) = extent;
            let fits = (line.x0 - left).abs() < 0.35 * size && (line.x1 - right).abs() < 0.35 * size;
            if fits && inked > 0.6 * line.width() && line.width() > (0.4 * size).max(2.0 * line.height()) {
                for index in crossed {
                    struck[index] = true;
                }
            }
        }
    }
    remove(&mut canvas.glyphs, &struck);
}

fn drop_fillers(canvas: &mut Canvas) {
    let mut fillers = Vec::with_capacity(canvas.glyphs.len());
    let repeats = |a: &Glyph, b: &Glyph| {
        canvas.text_of(a) == canvas.text_of(b) && a.point(1.0, 0.0).distance(b.origin) < 0.5 * a.size
    };
    for same in canvas.glyphs.chunk_by(repeats) {
        let is_filler = same.len() >= FILLER_LENGTH && matches!(canvas.text_of(&same[0]), "_" | "." | "…");
        fillers.extend(std::iter::repeat_n(is_filler, same.len()));
    }
    remove(&mut canvas.glyphs, &fillers);
}
