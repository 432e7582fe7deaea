//! From words at their places to a [`Document`]: lines, columns and tables, in the order of reading.
//!
//! Distances are in ems, the height of the text at hand, so that points and pixels serve alike. Whatever is not
//! clearly columns or a table stays in plain rows, as it stands side by side on the page.

mod columns;
mod direction;
mod furniture;
mod labels;
mod lines;
mod placed;
mod rules;
mod table;
mod write;

use super::Document;
use columns::Split;
pub use direction::{Direction, reverse_runs};
use lines::Line;
pub use placed::{PlacedPage, PlacedWord, Rect};
pub use rules::Rules;
use table::Grid;

/// Columns within columns are followed no deeper.
const MAX_DEPTH: usize = 8;
/// A table goes on past another, such as a summary at the top of each page, that has no more rows than this.
const SUMMARY_ROWS: usize = 4;

enum Piece<'a> {
    Text(Vec<Line<'a>>),
    Table(Grid<'a>),
}

/// A page's pieces, in the order of reading.
struct Sheet<'a> {
    page: &'a PlacedPage,
    direction: Direction,
    rules: Rules,
    pieces: Vec<Piece<'a>>,
}

pub fn lay_out(mut pages: Vec<PlacedPage>) -> Document {
    let directions: Vec<Direction> = pages.iter_mut().map(prepare).collect();
    let (mut sheets, mut tables) = (Vec::<Sheet>::new(), 0);
    for (page, direction) in pages.iter().zip(directions).filter(|(page, _)| !page.words.is_empty()) {
        let mut sheet = Sheet { page, direction, rules: Rules::new(&page.rules), pieces: Vec::new() };
        let mut above = sheets.last_mut().and_then(Sheet::last_table);
        let no_rules = Rules::default();
        for words in page.words.chunk_by(|a, b| a.turn == b.turn) {
            let rules = if words[0].turn == 0 { &sheet.rules } else { &no_rules };
            let mut reader = PageReader { rules, above: above.take(), pieces: &mut sheet.pieces, tables: &mut tables };
            reader.read(lines::into_lines(lines::phrases(words, page.number, rules)), 0);
        }
        sheets.push(sheet);
    }
    furniture::mark(&mut sheets);
    write::document(&sheets)
}

/// Sorts a page's words, and mirrors it if it is read from right to left.
fn prepare(page: &mut PlacedPage) -> Direction {
    let is_placed = |Rect { left, top, right, bottom }: Rect| (left + top + right + bottom).is_finite() && bottom > top;
    page.words.retain(|word| is_placed(word.bounds) && !word.text.is_empty());
    rules::from_dashes(page);
    let direction = Direction::of_most(page.words.iter().map(|word| &*word.text));
    if direction == Direction::RightToLeft {
        for word in &mut page.words {
            word.detached = false;
        }
        for bounds in page.words.iter_mut().map(|word| &mut word.bounds).chain(&mut page.rules) {
            (bounds.left, bounds.right) = (-bounds.right, -bounds.left);
        }
    }
    page.words.sort_by(|a, b| a.turn.cmp(&b.turn).then(a.bounds.left.total_cmp(&b.bounds.left)));
    direction
}

impl<'a> Sheet<'a> {
    /// The table that the next page may go on with.
    fn last_table(&mut self) -> Option<&mut Grid<'a>> {
        let tables = self.pieces.iter_mut().filter_map(|piece| match piece {
            Piece::Table(grid) => Some(grid),
            Piece::Text(_) => None,
        });
        tables.max_by_key(|grid| (grid.has_headings(), grid.rows.len() > SUMMARY_ROWS))
    }
}

struct PageReader<'r, 'a> {
    rules: &'r Rules,
    /// The table of the page before that this page may go on with.
    above: Option<&'r mut Grid<'a>>,
    pieces: &'r mut Vec<Piece<'a>>,
    /// How many tables the document has so far.
    tables: &'r mut usize,
}

impl<'a> PageReader<'_, 'a> {
    fn read(&mut self, lines: Vec<Line<'a>>, depth: usize) {
        let splits = if depth < MAX_DEPTH { columns::of_prose(&lines, self.rules) } else { Vec::new() };
        for (lines, is_column) in Split::apply(&splits, lines) {
            if is_column { self.read(lines, depth + 1) } else { self.read_tables(lines, depth) }
        }
    }

    fn read_tables(&mut self, lines: Vec<Line<'a>>, depth: usize) {
        let (mut done, mut next) = (0, 0);
        while next < lines.len() {
            let Some((span, mut grid)) = table::find(&lines[done..], next - done, self.rules, self.above.as_deref())
            else {
                next += 1;
                continue;
            };
            self.read_text(lines[done..done + span.start].to_vec(), depth);
            if let Some(above) = &mut self.above {
                grid.follow(above);
            }
            match self.above.take_if(|_| grid.continues) {
                Some(above) => grid.number = above.number,
                None => {
                    (grid.number, grid.continues) = (*self.tables, false);
                    *self.tables += 1;
                }
            }
            if grid.has_headings() && grid.rows.len() > SUMMARY_ROWS {
                self.above = None;
            }
            self.pieces.push(Piece::Table(grid));
            done += span.end;
            next = done;
        }
        self.read_text(lines[done..].to_vec(), depth);
    }

    fn read_text(&mut self, lines: Vec<Line<'a>>, depth: usize) {
        let lines = labels::join_boxes(lines, self.rules);
        let splits = if depth < MAX_DEPTH { columns::of_blocks(&lines) } else { Vec::new() };
        for (lines, is_column) in Split::apply(&splits, lines) {
            if is_column {
                self.read_tables(lines, depth + 1);
            } else {
                self.pieces.push(Piece::Text(labels::join_values(lines)));
            }
        }
    }
}
