//! The detector may take a column of single characters, such as quantities, for one line that runs downwards.

use super::SURE;
use super::decode::Reading;
use super::line::{Line, bounds};
use hayro::kurbo::{Affine, Point};

/// A box for each row of the page that `line` crosses, if it is as narrow as a character and higher than a row.
pub fn cells(line: &Line, page: &[Line], angle: f64, usual_height: f64) -> Vec<Line> {
    let level = Affine::rotate(-angle);
    let extent = bounds(line.corners().into_iter().map(|corner| level * corner));
    if extent.height() < 1.6 * usual_height || extent.width() > 1.5 * usual_height {
        return Vec::new();
    }
    let beside = page.iter().filter(|other| !other.is_across(angle) && other.height < 1.6 * usual_height);
    let mut rows: Vec<f64> = beside.map(|other| (level * other.centre).y).collect();
    rows.retain(|row| (extent.y0..extent.y1).contains(row));
    rows.sort_by(f64::total_cmp);
    let cell = |row: &[f64]| Line {
        centre: Affine::rotate(angle) * Point::new(extent.center().x, row[row.len() / 2]),
        angle,
        length: extent.width(),
        height: usual_height,
    };
    rows.chunk_by(|above, below| below - above < 0.4 * usual_height).map(cell).collect()
}

/// Text that does run downwards has more characters than it crosses rows, and its pieces cannot be read upright.
pub fn is_better(cells: &[Reading], whole: &Reading) -> bool {
    let words = || cells.iter().flat_map(|cell| &cell.words);
    let sure = words().filter(|word| word.confidence >= SURE).count();
    let characters: usize = whole.words.iter().map(|word| word.text.chars().count()).sum();
    sure >= 2 && 3 * sure >= 2 * words().count().max(characters)
}
