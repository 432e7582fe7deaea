//! Finds a table among lines: a header, and below it the lines that keep to its columns, ruled or not.

mod columns;
mod header;
mod rows;

use super::Rules;
use super::lines::{Line, Phrase};
use columns::{Column, Columns};
use header::{HEADER_PITCH, Header, is_header};
use std::ops::Range;

/// The most space between the lines of a table, and above a row that is clearly one.
const LINE_PITCH: f32 = 3.6;
const ROW_PITCH: f32 = 8.0;

/// Between two rows there may be this many lines of a wrapped cell, and this many headings and notes.
const MAX_WRAPPED_LINES: usize = 40;
const MAX_NOTES: usize = 3;
const TRIAL_LINES: usize = 150;

/// The phrases of each cell.
pub type Row<'a> = Vec<Vec<Phrase<'a>>>;

/// A table, or as much of one as lies on a page.
pub struct Grid<'a> {
    columns: Columns,
    pub header: Vec<Row<'a>>,
    pub rows: Vec<Row<'a>>,
    /// Which of the document's tables it is, from 0, once that is settled.
    pub number: usize,
    /// It goes on with a table of the page before.
    pub continues: bool,
    /// The words over each column, on this page or an earlier one.
    headings: Vec<String>,
}

impl<'a> Grid<'a> {
    pub fn has_headings(&self) -> bool {
        self.headings.iter().any(|heading| !heading.is_empty())
    }

    /// Goes on with the table of the page before, if it has the same header or was found by that one's columns.
    pub fn follow(&mut self, above: &mut Self) {
        let same = self.headings.iter().zip(&above.headings).filter(|(a, b)| !a.is_empty() && a == b).count();
        // OCR may misread a heading.
        self.continues |= self.headings.len() == above.headings.len() && 3 * same >= 2 * self.headings.len();
        let wraps = |grid: &Self| grid.rows.iter().flatten().any(|cell| cell.len() > 1);
        if !self.continues || self.rows.len() < 2 || !(wraps(above) || wraps(self)) {
            return;
        }
        // The page may have ended in the middle of a row.
        let (first, last) = (&self.rows[0], above.rows.last_mut().expect("a table has a row"));
        let goes_on = |((cell, before), column): ((&Vec<Phrase>, &Vec<Phrase>), &Column)| match (&cell[..], &before[..])
        {
            ([], _) => true,
            ([next, ..], [start, ..]) => !column.has_figures() && (next.size / start.size) < 1.15,
            _ => false,
        };
        if first.iter().zip(&*last).zip(&self.columns.0).all(goes_on) {
            rows::append(last, self.rows.remove(0));
        }
    }
}

/// The table whose header or first row is `lines[at]`, and the lines that it takes.
pub fn find<'a>(
    lines: &[Line<'a>],
    at: usize,
    rules: &Rules,
    above: Option<&Grid>,
) -> Option<(Range<usize>, Grid<'a>)> {
    let find_in = |lines: &[Line<'a>]| {
        if lines[at].phrases.len() < 2 {
            None
        } else if is_header(&lines[at]) {
            with_header(lines, at, rules)
        } else {
            above.and_then(|above| continued(lines, at, rules, above)).or_else(|| without_header(lines, at, rules))
        }
    };
    // Any line may start a table, so a trial on a very long page must be short.
    let end = lines.len().min(at + TRIAL_LINES);
    let trial = find_in(&lines[..end])?;
    if end < lines.len() && trial.0.end + MAX_WRAPPED_LINES >= end {
        find_in(lines).or(Some(trial))
    } else {
        Some(trial)
    }
}

fn with_header<'a>(lines: &[Line<'a>], at: usize, rules: &Rules) -> Option<(Range<usize>, Grid<'a>)> {
    let found = Header::around(lines, at, rules)?;
    let (Range { start, end }, mut columns) = (found.span.clone(), found.columns());
    let (last, count) = grow(&mut columns, lines, end, rules)?;
    columns.settle(count, rules, lines[last].level);
    let full = full_rows(&columns, &lines[end..=last])?;
    let with = |is: &dyn Fn(&Row) -> bool| full.iter().filter(|row| is(row)).count();
    let has_amounts = 2 * with(&|row| row[1..].iter().flatten().any(Phrase::is_amount)) > full.len();
    let is_numeric = |&column: &usize| {
        let mut shapes: Vec<String> =
            full.iter().filter_map(|row| row[column].iter().find(|each| each.is_figure())).map(shape).collect();
        shapes.sort_unstable();
        let alike = shapes.chunk_by(PartialEq::eq).map(<[_]>::len).max().unwrap_or(0);
        columns.0[column].has_header && columns.0[column].is_numeric() && alike >= 2 && 3 * alike >= 2 * shapes.len()
    };
    let numeric: Vec<usize> = (1..columns.0.len()).filter(is_numeric).collect();
    let is_proven = full.len() >= 3 || full.len() == last + 1 - end;
    let has_figures =
        is_proven && 5 * with(&|row| numeric.iter().any(|&column| !row[column].is_empty())) >= 4 * full.len();
    let named = columns.0.iter().filter(|column| column.has_header).count();
    let is_ruled = || {
        let ruled_off = (end..=last).filter(|&index| lines[index].is_ruled_off(&lines[index - 1], rules)).count();
        ruled_off >= full.len() && 2 * full.iter().flatten().filter(|cell| cell.is_empty()).count() < full.len()
    };
    // Forms look like tables too, and their labels must stay with their values.
    let is_table = match (named, full.len()) {
        (3.., 1) => has_amounts,
        (3.., _) => has_amounts || has_figures || is_ruled(),
        (_, rows) => rows > 1 && (has_amounts || (has_figures && numeric.len() > 1)),
    };
    let unnamed = columns.0.iter().skip(1).filter(|column| !column.has_header).count();
    // With no heading, the first column names the rows. If it names only some, it is other text beside them.
    let is_beside = !columns.0[0].has_header && 5 * with(&|row| !row[0].is_empty()) < 4 * full.len();
    if !is_table || is_beside || 4 * unnamed >= columns.0.len() {
        return None;
    }
    let header = found.rows(&columns);
    let heading = |column: usize| {
        let words = header.iter().flat_map(|row| &row[column]).flat_map(|phrase| &phrase.words);
        words.map(|word| &*word.text).collect()
    };
    let headings = (0..columns.0.len()).map(heading).collect();
    let (rows, taken) = rows::gather(lines, end, last, &columns, rules);
    Some((start..end + taken, Grid { columns, header, rows, number: 0, continues: false, headings }))
}

/// What is left of a figure without its number, which is the same down a column: `//` for a date, say.
fn shape(figure: &Phrase) -> String {
    let characters = figure.words.iter().flat_map(|word| word.text.chars());
    let marks = characters.filter(|character| !character.is_alphanumeric() && !".,'-−+()".contains(*character));
    marks.chain((figure.letters > 0).then_some('a')).collect()
}

/// The lines that fill a good part of the columns, one phrase to a cell, unless too many others do not.
fn full_rows<'a>(columns: &Columns, lines: &[Line<'a>]) -> Option<Vec<Row<'a>>> {
    let (mut full, mut untidy, mut odd, mut odd_before_last) = (Vec::new(), 0, 0, 0);
    for line in lines.iter().filter(|line| line.phrases.len() > 1) {
        let (row, fit) = (columns.place(line).0, columns.fit(line));
        // A sign or a unit may stand apart from its figure.
        let is_crowded = |(cell, column): (&Vec<Phrase>, &Column)| {
            column.has_figures() && cell.iter().filter(|phrase| phrase.digits > 0 || phrase.letters > 5).count() > 1
        };
        if line.phrases.len() > 2 && (!fit.is_tidy() || row.iter().zip(&columns.0).any(is_crowded)) {
            untidy += 1;
        } else if fit.is_tidy() && fit.filled >= (columns.0.len() / 3).max(2) && 3 * fit.misplaced < fit.filled {
            full.push(row);
            odd_before_last = odd;
        } else {
            odd += 1;
        }
    }
    (!full.is_empty() && 3 * untidy <= full.len() && odd_before_last <= full.len()).then_some(full)
}

/// Rows that go on in the columns of the page before.
fn continued<'a>(lines: &[Line<'a>], at: usize, rules: &Rules, above: &Grid) -> Option<(Range<usize>, Grid<'a>)> {
    let fit = above.columns.fit(&lines[at]);
    let is_full = fit.filled.min(lines[at].phrases.len()) >= 3 || lines[at].phrases.iter().any(Phrase::is_amount);
    if fit.figures == 0 || fit.aligned < 2 || fit.stray + fit.spanning > 0 || !is_full {
        return None;
    }
    let (last, count) = grow(&mut above.columns.clone(), lines, at, rules)?;
    if count < 2 && fit.filled < above.columns.0.len().min(3) {
        return None;
    }
    full_rows(&above.columns, &lines[at..=last])?;
    let is_wrapped = |&index: &usize| {
        let fit = above.columns.fit(&lines[index]);
        lines[index + 1].pitch(&lines[index]) < 1.9 && fit.aligned == lines[index].phrases.len() && fit.misplaced == 0
    };
    let start = at - (0..at).rev().take(MAX_NOTES).take_while(is_wrapped).count();
    let (rows, taken) = rows::gather(lines, start, last, &above.columns, rules);
    let (columns, headings) = (above.columns.clone(), above.headings.clone());
    Some((start..start + taken, Grid { columns, header: Vec::new(), rows, number: 0, continues: true, headings }))
}

/// With no header to go by, it takes three full columns and three rows, with amounts or other figures.
fn without_header<'a>(lines: &[Line<'a>], at: usize, rules: &Rules) -> Option<(Range<usize>, Grid<'a>)> {
    let is_row = |line: &Line| {
        let numbers = line.phrases.iter().filter(|phrase| phrase.letters == 0 && phrase.digits > 0).count();
        line.phrases.len() >= 3 && (numbers >= 3 || line.phrases.iter().any(Phrase::is_amount))
    };
    if !is_row(&lines[at]) || lines[at].phrases.iter().any(Phrase::ends_with_colon) {
        return None;
    }
    let mut columns = Columns::default();
    columns.add(&lines[at]);
    let (last, count) = grow(&mut columns, lines, at + 1, rules)?;
    columns.settle(count + 1, rules, lines[last].level);
    let full = columns.0.iter().filter(|column| 2 * column.cells > count + 1).count();
    let wide: Vec<&Line> = lines[at..=last].iter().filter(|line| line.phrases.len() >= 3).collect();
    let is_regular = 5 * wide.iter().filter(|line| is_row(line)).count() >= 4 * wide.len();
    if !is_regular || full < 3 || 2 * full <= columns.0.len() || full_rows(&columns, &lines[at..=last])?.len() < 3 {
        return None;
    }
    let (rows, taken) = rows::gather(lines, at, last, &columns, rules);
    let headings = vec![String::new(); columns.0.len()];
    Some((at..at + taken, Grid { columns, header: Vec::new(), rows, number: 0, continues: false, headings }))
}

/// Follows the columns down from `lines[start]`. Gives the index of the last line that is a row, and how many are.
fn grow(columns: &mut Columns, lines: &[Line], start: usize, rules: &Rules) -> Option<(usize, usize)> {
    let (mut last, mut count, mut wrapped, mut notes) = (None, 0, 0, 0);
    for (index, line) in lines.iter().enumerate().skip(start) {
        let fit = columns.fit(line);
        let above = lines[..index].last().unwrap_or(line);
        let pitch = line.pitch(above);
        let is_clear =
            fit.spanning == 0 && fit.filled >= 3 && fit.aligned + 1 >= line.phrases.len() && fit.misplaced == 0;
        let stands_apart = pitch > HEADER_PITCH || line.is_ruled_off(above, rules);
        let has_headings = fit.misplaced >= 2 || (fit.misplaced == 1 && line.phrases.len() >= 3);
        let is_new_header = is_header(line) && (fit.misplaced >= 3 || (has_headings && stands_apart));
        if pitch > if is_clear { ROW_PITCH } else { LINE_PITCH } || is_new_header {
            break;
        }
        // Every line of a long list of words looks like a header.
        if count == MAX_WRAPPED_LINES && !stands_apart && !columns.0.iter().any(Column::has_figures) {
            return None;
        }

        // Until there are rows, cells may stand beside their headings.
        let is_first = count == 0 && line.phrases.len() >= 2 && line.phrases.len() <= columns.0.len() + 1;
        let keeps_to_columns = is_first
            || (fit.filled >= 2 && fit.aligned >= 1 && fit.stray < fit.filled)
            || (fit.figures > 0 && fit.stray <= 2);
        if fit.is_tidy() && keeps_to_columns && (fit.misplaced == 0 || line.phrases.iter().any(Phrase::is_figure)) {
            // A total's label says nothing about the column in which it stands.
            if fit.misplaced == 0 || count < 2 {
                columns.add(line);
            }
            (last, count, wrapped, notes) = (Some(index), count + 1, 0, 0);
        } else if fit.spanning == 1 && fit.figures > 0 && fit.figures + 2 >= line.phrases.len() {
            (last, wrapped, notes) = (Some(index), 0, 0);
        } else if fit.spanning == 0 && pitch < 2.0 && wrapped < MAX_WRAPPED_LINES {
            wrapped += 1;
        } else if notes < MAX_NOTES && line.phrases.len() <= if count > 0 { 3 } else { 1 } {
            notes += 1;
        } else {
            break;
        }
    }
    last.map(|last| (last, count))
}
