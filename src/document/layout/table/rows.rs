//! Decides which of a table's lines make one row.
//!
//! A row has one anchor, the line with its figures. The lines between two anchors are wrapped text of the one or the
//! other, or headings. Rules tell best where a row ends, then spacing, then the habit of the rest of the table.

use super::columns::Columns;
use super::{MAX_WRAPPED_LINES, Row};
use crate::document::layout::Rules;
use crate::document::layout::lines::{Line, Phrase, median};

/// The most space between the lines of a cell, unless the rows are ruled.
const WRAP_PITCH: f32 = 1.75;
/// Space between rows is clear if it is this many times that between lines.
const CLEARLY_WIDER: f32 = 1.2;

struct Placed<'a> {
    cells: Row<'a>,
    is_anchor: bool,
    /// It has a figure in the column of dates or item numbers.
    has_key: bool,
    spans: bool,
    pitch: f32,
    is_ruled_off: bool,
    is_larger: bool,
}

pub fn append<'a>(row: &mut Row<'a>, line: Row<'a>) {
    for (cell, more) in row.iter_mut().zip(line) {
        cell.extend(more);
    }
}

/// The rows of `lines[first..=last]` and of the wrapped text after them, and how many lines they take.
pub fn gather<'a>(
    lines: &[Line<'a>],
    first: usize,
    last: usize,
    columns: &Columns,
    rules: &Rules,
) -> (Vec<Row<'a>>, usize) {
    let mut placed = place(&lines[..lines.len().min(last + 2 + MAX_WRAPPED_LINES)], first, columns, rules);
    let last = last - first;
    let is_ruled = is_ruled(&placed[..=last], placed.get(last + 1..).unwrap_or_default());
    placed.truncate(last + 1 + wrapped_tail(&placed, last, is_ruled, columns));
    let starts = row_starts(&placed, is_ruled);

    let (taken, mut rows, mut has_anchor) = (placed.len(), Vec::<Row>::new(), false);
    for (line, starts_row) in placed.into_iter().zip(starts) {
        match rows.last_mut() {
            Some(row)
                if !starts_row
                    && (is_ruled || !has_anchor || line.pitch < 0.9 || goes_on(row, &line.cells, columns)) =>
            {
                has_anchor |= line.is_anchor;
                append(row, line.cells);
            }
            _ => {
                has_anchor = line.is_anchor;
                rows.push(line.cells);
            }
        }
    }
    (rows, taken)
}

fn place<'a>(lines: &[Line<'a>], first: usize, columns: &Columns, rules: &Rules) -> Vec<Placed<'a>> {
    let mut of_figures: Vec<usize> = (0..columns.0.len()).filter(|&index| columns.0[index].has_figures()).collect();
    let has_key = of_figures.len() > 1 && of_figures[0] == 0;
    let key = has_key.then(|| of_figures.remove(0));
    let place = |(index, line): (usize, &Line<'a>)| {
        let ((cells, spans), above) = (columns.place(line), lines[..index].last().unwrap_or(line));
        let has_figure = |column: usize| cells[column].iter().any(Phrase::is_figure);
        let is_anchor = if of_figures.is_empty() {
            !cells[0].is_empty() && line.phrases.len() > 1
        } else {
            // A dash stands for no figure.
            let has_dash =
                |column: usize| cells[column].iter().any(|phrase| matches!(&*phrase.words[0].text, "-" | "–" | "—"));
            of_figures.iter().any(|&column| has_figure(column) || (has_dash(column) && line.phrases.len() > 1))
        };
        Placed {
            is_anchor,
            has_key: key.is_some_and(has_figure),
            spans: spans && !columns.fit(line).is_tidy(),
            pitch: line.pitch(above),
            is_ruled_off: line.is_ruled_off(above, rules),
            is_larger: line.size > 1.3 * above.size,
            cells,
        }
    };
    lines.iter().enumerate().skip(first).map(place).collect()
}

/// Whether rules or stripes part the rows, and not just the header and the totals.
fn is_ruled(lines: &[Placed], after: &[Placed]) -> bool {
    let bands = lines.chunk_by(|_, next| !next.is_ruled_off);
    let anchors: Vec<usize> = bands.map(|band| band.iter().filter(|line| line.is_anchor).count()).collect();
    let single = anchors.iter().filter(|&&count| count == 1).count();
    let is_closed = anchors.len() > 1 || after.iter().any(|line| line.is_ruled_off);
    is_closed && 2 * single > anchors.iter().sum()
}

/// Whether a line's text goes on with cells of a row. A heading starts further left, or in another column.
fn goes_on(row: &Row, line: &Row, columns: &Columns) -> bool {
    row.iter().zip(line).zip(&columns.0).any(|((cell, more), column)| match (cell.first(), more.first()) {
        // Words in a column of figures are a total's label.
        (Some(first), Some(next)) if first.is_figure() || !column.has_figures() => {
            next.bounds.left > first.bounds.left - next.size || next.bounds.aligns_with(&first.bounds, next.size)
        }
        _ => false,
    })
}

/// How many lines after the last row are its wrapped text.
fn wrapped_tail(lines: &[Placed], last: usize, is_ruled: bool, columns: &Columns) -> usize {
    let row = &lines[last].cells;
    // A note under a total is no part of it.
    let is_sparse = row.iter().filter(|cell| !cell.is_empty()).count() < (columns.0.len() / 2 + 1).min(3);
    if lines[last].spans || (is_sparse && lines[last].is_anchor) {
        return 0;
    }
    // Text may follow a table as closely as its rows follow each other, so something must show that cells wrap.
    let others_wrap =
        lines[..last].array_windows().any(|[a, b]| a.is_anchor && !b.is_anchor && goes_on(&a.cells, &b.cells, columns));
    let is_wrapped = |line: &&Placed| {
        let starts_small =
            line.cells.iter().flatten().all(|phrase| !phrase.words[0].text.starts_with(char::is_uppercase));
        let is_indented = line.cells[0].is_empty();
        let may_wrap = is_ruled || others_wrap || starts_small || is_indented || 1.1 * line.pitch < lines[last].pitch;
        let is_near = may_wrap && line.pitch <= if is_ruled { WRAP_PITCH } else { 1.5 };
        let goes_on = goes_on(row, &line.cells, columns) || line.pitch < 0.9 || is_ruled;
        is_near && goes_on && !(line.is_anchor || line.spans || line.is_ruled_off || line.is_larger)
    };
    lines[last + 1..].iter().take_while(is_wrapped).count()
}

fn row_starts(lines: &[Placed], is_ruled: bool) -> Vec<bool> {
    let is_break = |index: usize| {
        let (line, reach) = (&lines[index], if is_ruled { 2.0 * WRAP_PITCH } else { WRAP_PITCH });
        let spans = line.spans || lines[index - 1].spans;
        line.is_ruled_off || spans || line.pitch > reach || (line.is_larger && !is_ruled)
    };
    let mut starts: Vec<bool> = (0..lines.len()).map(|index| index == 0 || is_break(index)).collect();
    let anchors: Vec<usize> = (0..lines.len()).filter(|&index| lines[index].is_anchor).collect();

    // The line with which the row of `next` begins, if it has the first cell that `next` lacks.
    let opening = |from: usize, next: usize| {
        let first = |index: usize| lines[index].cells.iter().position(|cell| !cell.is_empty());
        (from..next).find(|&index| {
            (lines[index].has_key && !lines[next].has_key) || (first(index) == Some(0) && first(next) > Some(0))
        })
    };
    let (mut undecided, mut lead) = (Vec::new(), 0);
    for &[anchor, next] in anchors.array_windows() {
        if starts[anchor + 1..=next].contains(&true) {
            continue;
        }
        let pitch = |index: &usize| lines[*index].pitch;
        let widest = (anchor + 1..=next).max_by(|a, b| pitch(a).total_cmp(&pitch(b))).unwrap_or(next);
        let is_clear =
            (anchor + 1..=next).all(|index| index == widest || pitch(&widest) > CLEARLY_WIDER * pitch(&index));
        // An anchor that has text in the first column may well wrap there.
        let opens =
            || opening(anchor + 1, next).filter(|&index| lines[index].has_key || lines[anchor].cells[0].is_empty());
        match if is_clear { Some(widest) } else { opens() } {
            Some(start) => {
                starts[start] = true;
                lead += i32::from(start < next) - i32::from(start > anchor + 1);
            }
            None => undecided.push((anchor, next)),
        }
    }
    let figures_come_last = lead > 0;
    for (anchor, next) in undecided {
        starts[if figures_come_last { anchor + 1 } else { next }] = true;
    }
    if let Some(&first) = anchors.first().filter(|&&first| first > 0 && !is_ruled) {
        let row_pitch =
            median((first + 1..lines.len()).filter(|&index| starts[index]).map(|index| lines[index].pitch).collect());
        let is_tight = lines[first].pitch < 0.9
            || CLEARLY_WIDER * lines[first].pitch < if row_pitch > 0.0 { row_pitch } else { lines[0].pitch };
        starts[first] |= !(figures_come_last || is_tight || opening(0, first).is_some());
    }
    // A second date or item number starts a row that has no figures, unless it is set as tightly as wrapped text.
    let row_pitch = anchors.iter().skip(1).map(|&index| lines[index].pitch).fold(f32::MAX, f32::min);
    let mut has_key = false;
    for (line, start) in lines.iter().zip(&mut starts) {
        *start |= !is_ruled && has_key && line.has_key && (line.is_anchor || CLEARLY_WIDER * line.pitch > row_pitch);
        has_key = line.has_key || (has_key && !*start);
    }
    starts
}
