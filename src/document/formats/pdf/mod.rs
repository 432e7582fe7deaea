//! Reads a PDF as a viewer shows it: draws each page, keeps the glyphs that are seen, and lays out their words.

mod annotations;
mod attachments;
mod canvas;
mod damage;
mod glyphs;
mod paint;
mod strings;
mod words;

use crate::Warning;
use crate::document::Document;
use crate::document::layout::{PlacedPage, PlacedWord, lay_out};
use anyhow::{Result, anyhow, bail};
use canvas::Canvas;
use hayro_interpret::InterpreterCache;
use hayro_interpret::hayro_syntax::page::Page;
use hayro_interpret::hayro_syntax::{LoadPdfError, Pdf};
use hayro_interpret::kurbo::Rect;

/// A page with fewer characters than this may be a scan, or lettering drawn as shapes, with a stamp on it.
const STAMP_CHARACTERS: usize = 200;
/// More curves than a logo has.
const LETTERING_CURVES: usize = 5000;
/// Pictures that cover this share of a page are read.
const PICTURE_SHARE: f64 = 1.0 / 3.0;
/// A page is read by OCR if this share of its characters have no known meaning.
const UNREADABLE_SHARE: f64 = 0.2;

/// Reads a page by OCR, given the page and its number.
pub type Recognise<'a> = &'a mut dyn FnMut(&Page<'_>, usize) -> Result<PlacedPage>;

pub fn read(bytes: Vec<u8>, recognise: Recognise) -> Result<Document> {
    let pdf = Pdf::new(bytes).map_err(|error| match error {
        LoadPdfError::Decryption(_) => anyhow!("it is locked with a password"),
        LoadPdfError::Invalid => anyhow!("it is not a PDF, or is damaged"),
    })?;
    let (cache, mut survey) = (InterpreterCache::new(), damage::Survey::new(&pdf));
    let (mut pages, mut unread) = (Vec::new(), Vec::new());
    for (page, number) in survey.numbered_pages() {
        let mut canvas = Canvas::draw(page, &cache);
        survey.check(page, number, &canvas);
        annotations::add(page, &cache, &mut canvas);
        glyphs::keep_standing(&mut canvas);
        let mut placed = words::place(&canvas, number);

        if let Some(flaw) = Flaw::of(&canvas) {
            if flaw == Flaw::Unreadable {
                placed.words.retain(|word| !word.text.chars().any(is_unreadable));
            }
            match recognise(page, number) {
                Ok(recognised) if flaw != Flaw::Picture && recognised.words.len() >= placed.words.len() => {
                    placed = recognised
                }
                Ok(recognised) => placed = merge(placed, recognised),
                Err(cause) => unread.push(format!("page {number} {}, and was not read: {cause:#}", flaw.describe())),
            }
        }
        if placed.words.iter().any(|word| word.text.contains(char::REPLACEMENT_CHARACTER)) {
            unread.push(format!("page {number} has characters that could not be read"));
        }
        pages.push(placed);
    }
    let mut document = lay_out(pages);
    document.warnings = survey.findings().into_iter().chain(unread).map(Warning::unread).collect();
    attachments::add(&pdf, &mut document);
    if let ("", Some(cause)) = (&*document.text, document.warnings.first()) {
        bail!("{cause}");
    }
    Ok(document)
}

/// Why a page needs OCR.
#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    NoText,
    Unreadable,
    Picture,
}

impl Flaw {
    fn of(canvas: &Canvas) -> Option<Self> {
        let glyphs = || canvas.glyphs.iter().filter(|glyph| !canvas.is_blank(glyph));
        let count = glyphs().count();
        if count == 0 {
            return (!canvas.pictures.is_empty() || canvas.curves > 0).then_some(Self::NoText);
        }
        let unreadable = glyphs().filter(|glyph| canvas.text_of(glyph).chars().any(is_unreadable)).count();
        if unreadable as f64 > UNREADABLE_SHARE * count as f64 {
            return Some(Self::Unreadable);
        }
        if glyphs().any(|glyph| glyph.invisible) {
            return None;
        }
        let is_large = |area: f64| area > PICTURE_SHARE * canvas.page.area();
        // A picture under a page's worth of text is the paper that it is printed on.
        let is_bare =
            |picture: &&Rect| glyphs().filter(|glyph| picture.contains(glyph.centre())).nth(STAMP_CHARACTERS).is_none();
        let has_picture = is_large(canvas.pictures.iter().map(Rect::area).sum())
            && is_large(canvas.pictures.iter().filter(is_bare).map(Rect::area).sum());
        (has_picture || (count < STAMP_CHARACTERS && canvas.curves > LETTERING_CURVES)).then_some(Self::Picture)
    }

    fn describe(self) -> &'static str {
        match self {
            Self::NoText => "has no text",
            Self::Unreadable => "has text in a font that does not name its characters",
            Self::Picture => "is mostly a picture",
        }
    }
}

fn is_unreadable(character: char) -> bool {
    matches!(character, char::REPLACEMENT_CHARACTER | '\u{e000}'..='\u{f8ff}')
}

/// The page's own words are exact, so OCR adds only what they lack.
fn merge(own: PlacedPage, mut recognised: PlacedPage) -> PlacedPage {
    let overlap = |a: &PlacedWord, b: &PlacedWord| {
        let (x, y) = ((a.shown[0] + a.shown[2]) / 2.0, (a.shown[1] + a.shown[3]) / 2.0);
        (b.shown[0]..=b.shown[2]).contains(&x) && (b.shown[1]..=b.shown[3]).contains(&y)
    };
    recognised.words.retain(|word| !own.words.iter().any(|known| overlap(word, known) || overlap(known, word)));
    let (mut most, rest) = if own.words.len() > recognised.words.len() { (own, recognised) } else { (recognised, own) };
    // Their boxes have different units, and a full turn keeps them apart in layout.
    most.words.extend(rest.words.into_iter().map(|word| PlacedWord { turn: word.turn + 360, ..word }));
    most
}
