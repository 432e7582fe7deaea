//! Records what a page draws: glyphs, lines, and the paint that may hide them. Units are points, from the top left.

use super::paint::{Coat, Coats, Colour};
use super::strings::text_entry;
use hayro_interpret::font::{self, GlyphRun};
use hayro_interpret::hayro_cmap::{BfString, WritingMode};
use hayro_interpret::hayro_syntax::content::TypedIter;
use hayro_interpret::hayro_syntax::object::Dict;
use hayro_interpret::hayro_syntax::page::Page;
use hayro_interpret::kurbo::{Affine, BezPath, PathEl, PathSeg, Point, Rect, Shape, Vec2};
use hayro_interpret::{
    BlendMode, ClipPath, Context, Device, DrawMode, DrawProps, Image, ImageDrawProps, InterpreterCache,
    InterpreterSettings, Paint, SoftMask, TransformExt, interpret,
};
use std::ops::Range;

/// Glyphs are measured in thousandths of their size.
const EM: f64 = 1000.0;
/// A filled box that is no thicker than this is a line.
const LINE_WIDTH: f64 = 2.5;
/// The interpreter stops silently at what it cannot parse, so a mark after the page's content shows that it got there.
const END_MARK: &str = "FormworkEnd";

#[derive(Clone, Debug, Default)]
pub struct Glyph {
    /// In [`Canvas::text`].
    pub text: Range<usize>,
    pub origin: Point,
    /// A unit vector along the baseline.
    pub direction: Vec2,
    pub advance: f64,
    pub size: f64,
    /// Which showing of text it belongs to.
    pub run: usize,
    /// How many coats of paint were there before it.
    pub depth: usize,
    /// If it has one plain colour.
    pub colour: Option<Colour>,
    pub clip: Rect,
    pub invisible: bool,
    /// It is drawn outside its clip, or painted over.
    pub cut_off: bool,
}

impl Glyph {
    /// The point at a share of its advance, and a share of its size above the baseline.
    pub fn point(&self, along: f64, above: f64) -> Point {
        self.origin + self.direction * (along * self.advance) - self.direction.turn_90() * (above * self.size)
    }

    pub fn centre(&self) -> Point {
        self.point(0.5, 0.3)
    }

    /// From its end to the start of `next`, in points along the baseline and above it.
    pub fn step_to(&self, next: &Self) -> (f64, f64) {
        let step = next.origin - self.origin;
        (step.dot(self.direction) - self.advance, step.cross(self.direction))
    }
}

#[derive(Default)]
pub struct Canvas {
    pub page: Rect,
    pub text: String,
    /// In the order of drawing.
    pub glyphs: Vec<Glyph>,
    /// Level and upright lines.
    pub lines: Vec<Rect>,
    /// The tops and bottoms of shaded boxes.
    pub edges: Vec<Rect>,
    pub pictures: Vec<Rect>,
    pub curves: usize,
    pub coats: Coats,
    /// The page's content was drawn to its end. What follows are annotations, which hide nothing.
    pub complete: bool,
    runs: usize,
    /// The bounds of each clip, and whether it is just that box.
    clips: Vec<(Rect, bool)>,
    /// Whether each transparency group is opaque.
    groups: Vec<bool>,
    /// For each open mark, its first glyph and the text that it stands for.
    marks: Vec<(usize, Option<String>)>,
}

impl Canvas {
    pub fn draw<'a>(page: &Page<'a>, cache: &InterpreterCache<'a>) -> Self {
        let area = area(page);
        let mut canvas = Self { page: area, coats: Coats::new(area), ..Self::default() };
        let content = [page.page_stream().unwrap_or_default(), format!("\n/{END_MARK} BMC EMC").as_bytes()].concat();
        let mut context = context(page, cache, InterpreterSettings::default());
        interpret(TypedIter::new(&content), page.resources(), &mut context, &mut canvas);
        canvas.clips.clear();
        canvas
    }

    pub fn text_of(&self, glyph: &Glyph) -> &str {
        &self.text[glyph.text.clone()]
    }

    pub fn is_blank(&self, glyph: &Glyph) -> bool {
        self.text_of(glyph).chars().all(char::is_whitespace)
    }

    pub fn store(&mut self, text: &str) -> Range<usize> {
        let start = self.text.len();
        let is_junk = |character: char| character.is_control() && !character.is_whitespace();
        self.text.extend(text.chars().map(|each| if is_junk(each) { char::REPLACEMENT_CHARACTER } else { each }));
        start..self.text.len()
    }

    pub fn next_run(&mut self) -> usize {
        self.runs += 1;
        self.runs
    }

    fn clip(&self) -> (Rect, bool) {
        self.clips.last().copied().unwrap_or((self.page, true))
    }

    /// The colour that results, unless it depends on what lies below.
    fn solid_colour(&self, props: &DrawProps) -> Option<Colour> {
        let Paint::Color(colour) = &props.paint else { return None };
        let [red, green, blue, alpha] = colour.to_rgba().to_rgba8();
        let is_plain = props.soft_mask.is_none() && props.blend_mode == BlendMode::Normal;
        (alpha == u8::MAX && is_plain && !self.groups.contains(&false)).then_some([red, green, blue])
    }

    fn visible_part(&self, bounds: Rect) -> Option<Rect> {
        let clip = self.clip().0;
        clip.overlaps(bounds).then(|| clip.intersect(bounds))
    }

    fn fill(&mut self, path: &BezPath, colour: Option<Colour>) {
        let shapes: Vec<_> = path.elements().chunk_by(|_, next| !matches!(next, PathEl::MoveTo(_))).collect();
        for shape in &shapes {
            let Some(bounds) = self.visible_part(shape.bounding_box()) else { continue };
            let is_box = is_box(shape) && self.clip().1;
            if bounds.width().min(bounds.height()) <= LINE_WIDTH {
                self.lines.extend(is_box.then_some(bounds));
                continue;
            }
            // One of several shapes may be a hole in another.
            let colour = if is_box && shapes.len() == 1 && !self.complete { colour } else { None };
            if colour.is_some() && colour != self.coats.colour_under(bounds.center(), self.coats.len()) {
                self.edges.extend([Rect { y1: bounds.y0, ..bounds }, Rect { y0: bounds.y1, ..bounds }]);
            }
            self.coats.push(Coat { bounds, colour });
        }
    }

    fn stroke(&mut self, path: &BezPath, width: f64) {
        for segment in path.segments() {
            let Some(bounds) = self.visible_part(segment.bounding_box()) else { continue };
            if width > 2.0 * LINE_WIDTH {
                self.coats.push(Coat { bounds: bounds.inflate(width / 2.0, width / 2.0), colour: None });
            } else if matches!(segment, PathSeg::Line(_)) && bounds.width().min(bounds.height()) < 1.0 {
                self.lines.push(bounds);
            }
        }
    }
}

fn area(page: &Page) -> Rect {
    let (width, height) = page.render_dimensions();
    Rect::new(0.0, 0.0, width.into(), height.into())
}

/// From the page's own coordinates to the canvas's.
pub fn view(page: &Page) -> Affine {
    page.initial_transform(true).to_kurbo()
}

pub fn context<'a>(page: &Page<'a>, cache: &InterpreterCache<'a>, settings: InterpreterSettings) -> Context<'a> {
    Context::new(view(page), area(page), cache, page.xref(), settings)
}

fn is_box(shape: &[PathEl]) -> bool {
    let is_straight = |element: &PathEl| !matches!(element, PathEl::QuadTo(..) | PathEl::CurveTo(..));
    let mut closed = BezPath::from_iter(shape.iter().copied());
    shape.len() <= 6 && shape.iter().all(is_straight) && {
        closed.close_path();
        closed.area().abs() > 0.98 * shape.bounding_box().area()
    }
}

/// A font that is not embedded is drawn with another, each glyph stretched to its width. The stated widths are
/// right, so the stretch must not count twice. `widths` are in ems.
fn undo_stretch(glyphs: &mut [Glyph], widths: &[f64]) {
    let scale = |index: usize| glyphs[index].advance / widths[index];
    if (1..glyphs.len()).all(|index| (scale(index) / scale(0) - 1.0).abs() < 1e-3) {
        return;
    }
    let mut steps: Vec<f64> =
        (glyphs.array_windows().zip(widths)).map(|([a, b], width)| a.origin.distance(b.origin) / width).collect();
    steps.sort_by(f64::total_cmp);
    for (glyph, width) in glyphs.iter_mut().zip(widths) {
        glyph.advance = width * steps[steps.len() / 2].min(glyph.size);
    }
}

impl<'a> Device<'a> for Canvas {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, 'a>, props: DrawProps<'a>, mode: &DrawMode) {
        let is_clear = matches!(&props.paint, Paint::Color(colour) if colour.to_rgba().to_rgba8()[3] == 0);
        let is_bitmap = matches!(run.glyphs().first().map(|glyph| &**glyph), Some(font::Glyph::Type3(_)));
        let style = Glyph {
            run: self.next_run(),
            depth: self.coats.len(),
            // A Type 3 glyph may bring its own colours.
            colour: if is_bitmap { None } else { self.solid_colour(&props) },
            clip: self.clip().0,
            invisible: is_clear || matches!(mode, DrawMode::Invisible),
            ..Glyph::default()
        };
        let (first, mut widths) = (self.glyphs.len(), Vec::with_capacity(run.glyphs().len()));
        for glyph in run.glyphs() {
            let [a, b, c, d, x, y] = (props.transform * glyph.transform()).as_coeffs();
            let (along, up) = (Vec2::new(a, b) * EM, Vec2::new(c, d) * EM);
            let width = match &**glyph {
                font::Glyph::Outline(glyph) => glyph.advance_width(),
                font::Glyph::Type3(glyph) => glyph.advance_width(),
            };
            let width = width.map_or(0.5, |width| f64::from(width) / EM).max(1e-6);
            let (mut origin, mut direction, mut advance) =
                (Point::new(x, y), along.normalize(), width * along.length());
            let size = up.cross(direction).abs();
            if run.writing_mode() == WritingMode::Vertical {
                (origin, direction, advance) = (origin + up * 0.88 + along * 0.2, -up.normalize(), size);
            }
            if !(size.is_normal() && origin.is_finite() && advance.is_finite()) {
                continue;
            }
            let text = match glyph.as_unicode() {
                Some(BfString::Char(character)) => self.store(character.encode_utf8(&mut [0; 4])),
                Some(BfString::String(text)) => self.store(&text),
                None => self.store("\u{fffd}"),
            };
            widths.push(width);
            self.glyphs.push(Glyph { text, origin, direction, advance, size, ..style.clone() });
        }
        let glyphs = &mut self.glyphs[first..];
        if is_bitmap {
            // Such a font may be designed at any scale, and then only its widths tell its size.
            let size = 2.0 * glyphs.iter().map(|glyph| glyph.advance).sum::<f64>() / glyphs.len() as f64;
            for glyph in glyphs.iter_mut().filter(|glyph| size > 1.0 && !(0.3..3.0).contains(&(size / glyph.size))) {
                glyph.size = size;
            }
        } else if run.writing_mode() == WritingMode::Horizontal {
            undo_stretch(glyphs, &widths);
        }
    }

    fn draw_path(&mut self, path: &BezPath, props: DrawProps<'a>, mode: &DrawMode) {
        let path = props.transform * path;
        match mode {
            DrawMode::Stroke(stroke) => {
                self.stroke(&path, f64::from(stroke.line_width) * props.transform.determinant().abs().sqrt());
            }
            DrawMode::Fill(_) | DrawMode::FillAndStroke(..) => {
                self.curves += path.iter().filter(|each| matches!(each, PathEl::CurveTo(..))).count();
                self.fill(&path, self.solid_colour(&props));
            }
            DrawMode::Invisible => {}
        }
    }

    fn draw_image(&mut self, image: Image<'a, '_>, props: ImageDrawProps<'a>) {
        let pixels = Rect::new(0.0, 0.0, image.width().into(), image.height().into());
        if let Some(bounds) = self.visible_part(props.transform.transform_rect_bbox(pixels)) {
            self.pictures.push(bounds);
            self.coats.push(Coat { bounds, colour: None });
        }
    }

    fn push_clip_path(&mut self, clip: &ClipPath) {
        let (outer, outer_is_box) = self.clip();
        self.clips.push((outer.intersect(clip.path.bounding_box()), outer_is_box && is_box(clip.path.elements())));
    }

    fn pop_clip(&mut self) {
        self.clips.pop();
    }

    fn push_transparency_group(&mut self, alpha: f32, mask: Option<SoftMask<'a>>, blend: BlendMode, _: bool, _: bool) {
        self.groups.push(alpha >= 1.0 && mask.is_none() && blend == BlendMode::Normal);
    }

    fn pop_transparency_group(&mut self) {
        self.groups.pop();
    }

    fn begin_marked_content(&mut self, tag: &[u8], properties: Option<&Dict<'_>>) {
        self.complete |= tag == END_MARK.as_bytes();
        self.marks.push((self.glyphs.len(), properties.and_then(|properties| text_entry(properties, "ActualText"))));
    }

    /// Browsers name a ligature or an alternate glyph only in a mark around it.
    fn end_marked_content(&mut self) {
        let Some((first, Some(actual))) = self.marks.pop() else { return };
        let glyphs = &self.glyphs[first..];
        if glyphs.iter().any(|glyph| self.text_of(glyph).chars().any(super::is_unreadable)) {
            let advance = glyphs.iter().map(|glyph| glyph.advance).sum();
            self.glyphs.truncate(first + 1);
            self.glyphs[first].advance = advance;
            self.glyphs[first].text = self.store(&actual);
        }
    }
}
