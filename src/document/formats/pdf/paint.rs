//! The coats of paint on a page, which say what lies under a glyph and what covers it.

use hayro_interpret::kurbo::{Point, Rect};

/// The page is indexed by a grid of this many cells each way.
const CELLS: usize = 24;
/// A cell with more coats than this is part of a drawing. Its colour counts as unknown, and it hides nothing.
const MAX_COATS: usize = 256;
const PAPER: Colour = [u8::MAX; 3];

pub type Colour = [u8; 3];

pub struct Coat {
    pub bounds: Rect,
    /// If it fills its bounds with one opaque colour.
    pub colour: Option<Colour>,
}

#[derive(Default)]
pub struct Coats {
    page: Rect,
    coats: Vec<Coat>,
    cells: Vec<Vec<usize>>,
}

impl Coats {
    pub fn new(page: Rect) -> Self {
        Self { page, coats: Vec::new(), cells: vec![Vec::new(); CELLS * CELLS] }
    }

    pub fn len(&self) -> usize {
        self.coats.len()
    }

    pub fn push(&mut self, coat: Coat) {
        let Rect { x0, y0, x1, y1 } = coat.bounds;
        let ((left, top), (right, bottom)) = (self.cell(Point::new(x0, y0)), self.cell(Point::new(x1, y1)));
        for row in top..=bottom {
            for column in left..=right {
                let cell = &mut self.cells[row * CELLS + column];
                if cell.len() <= MAX_COATS {
                    cell.push(self.coats.len());
                }
            }
        }
        self.coats.push(coat);
    }

    /// The colour at a point after the first `depth` coats, if it is known.
    pub fn colour_under(&self, point: Point, depth: usize) -> Option<Colour> {
        let top = self.at(point)?.rfind(|(index, _)| *index < depth);
        top.map_or(Some(PAPER), |(_, coat)| coat.colour)
    }

    /// Whether an opaque coat, later than the first `depth`, lies on both points.
    pub fn cover(&self, [first, second]: [Point; 2], depth: usize) -> bool {
        let hides =
            |(index, coat): (usize, &Coat)| index >= depth && coat.colour.is_some() && coat.bounds.contains(second);
        self.at(first).is_some_and(|mut coats| coats.any(hides))
    }

    fn at(&self, point: Point) -> Option<impl DoubleEndedIterator<Item = (usize, &Coat)>> {
        let (column, row) = self.cell(point);
        let cell = &self.cells[row * CELLS + column];
        let coats = cell.iter().map(|&index| (index, &self.coats[index]));
        (cell.len() <= MAX_COATS).then(|| coats.filter(move |(_, coat)| coat.bounds.contains(point)))
    }

    fn cell(&self, point: Point) -> (usize, usize) {
        let index = |share: f64| ((share * CELLS as f64) as usize).min(CELLS - 1);
        (index(point.x / self.page.width()), index(point.y / self.page.height()))
    }
}
