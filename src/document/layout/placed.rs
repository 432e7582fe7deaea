//! What layout works from: words and rules at their places on a page, from a PDF or from OCR.

/// A box in any one unit for a page, such as points or pixels. `top` is less than `bottom`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rect {
    pub left: f32,
    pub top: f32,
    pub right: f32,
    pub bottom: f32,
}

impl Rect {
    pub fn width(&self) -> f32 {
        self.right - self.left
    }

    pub fn height(&self) -> f32 {
        self.bottom - self.top
    }

    pub fn centre(&self) -> f32 {
        (self.left + self.right) / 2.0
    }

    /// The height by which text is sorted into lines: a little above its baseline.
    pub(super) fn level(&self) -> f32 {
        self.bottom - 0.35 * self.height()
    }

    pub(super) fn union(&self, other: &Self) -> Self {
        Self {
            left: self.left.min(other.left),
            top: self.top.min(other.top),
            right: self.right.max(other.right),
            bottom: self.bottom.max(other.bottom),
        }
    }

    /// Whether their left edges, right edges or centres are in line.
    pub(super) fn aligns_with(&self, other: &Self, tolerance: f32) -> bool {
        let offsets = [self.left - other.left, self.right - other.right, self.centre() - other.centre()];
        offsets.iter().any(|offset| offset.abs() <= tolerance)
    }
}

#[derive(Clone, Debug, Default)]
pub struct PlacedPage {
    /// From 1.
    pub number: usize,
    /// The height of the upright page, in the unit of its boxes.
    pub height: f32,
    /// In any order.
    pub words: Vec<PlacedWord>,
    /// Level and upright lines, as thin boxes. Tables are found without them too.
    pub rules: Vec<Rect>,
}

#[derive(Clone, Debug)]
pub struct PlacedWord {
    /// In the order of reading.
    pub text: String,
    /// Its box once the page is upright and level. It is about as high as the font's size, whatever its letters.
    pub bounds: Rect,
    /// Left, top, right and bottom, as shares of the page as it is shown.
    pub shown: [f32; 4],
    /// From 0 to 1, if OCR read it.
    pub confidence: Option<f32>,
    /// Degrees by which it is turned against most of the page. `bounds` are then those on a page turned with it.
    pub turn: u16,
    /// It was drawn apart from the word before it, so it may start a cell however near that is.
    pub detached: bool,
}

impl PlacedWord {
    pub fn new(text: String, bounds: Rect, shown: [f32; 4], confidence: Option<f32>) -> Self {
        Self { text, bounds, shown, confidence, turn: 0, detached: false }
    }
}
