//! Lays a table's cells out in rows and columns, and tells data from a page's layout.

use super::flow::Flow;

/// The limit that HTML sets.
const MAX_COLUMN_SPAN: usize = 1000;

#[derive(Default)]
pub struct Row {
    pub cells: Vec<Cell>,
    pub is_header: bool,
}

/// The places that it covers have no cells of their own.
pub struct Cell {
    pub content: Flow,
    pub columns: usize,
    pub rows: usize,
    /// It is merged with the cell above, which is how Word says that a cell spans rows.
    pub continues: bool,
}

impl Cell {
    pub fn new(content: Flow, columns: usize, rows: usize) -> Self {
        Self { content, columns: columns.clamp(1, MAX_COLUMN_SPAN), rows: rows.max(1), continues: false }
    }
}

/// Whether a cell is mostly digits, as an amount, a date or a code is.
pub fn is_figure(cell: &str) -> bool {
    let digits = cell.chars().filter(|character| character.is_numeric()).count();
    digits > 0 && digits >= cell.chars().filter(|character| character.is_alphabetic()).count()
}

pub fn filled(row: &[String]) -> usize {
    row.iter().filter(|cell| !cell.trim().is_empty()).count()
}

/// Whether a row reads like the names of columns.
pub fn could_be_header(row: &[String]) -> bool {
    let is_label = |cell: &String| cell.trim_end().ends_with(':');
    let labels_values = row.iter().any(is_label) && !row.iter().all(|cell| cell.trim().is_empty() || is_label(cell));
    filled(row) > 1 && !labels_values && !row.iter().any(|cell| is_figure(cell))
}

/// A row with a text for each column.
struct Placed {
    row: Row,
    texts: Vec<String>,
    /// How many cells it has, with those that reach into it from above.
    cell_count: usize,
}

/// A cell that spans rows is repeated in each, and one that spans columns stands in the first.
fn place(rows: Vec<Row>) -> Vec<Placed> {
    let mut placed: Vec<Placed> = Vec::new();
    // For each column, the last cell that began in it or covers it, and the first row that this cell does not reach.
    let mut above: Vec<(String, usize)> = Vec::new();
    for (index, mut row) in rows.into_iter().enumerate() {
        let mut texts: Vec<_> =
            above.iter().map(|(text, end)| if *end > index { text.clone() } else { String::new() }).collect();
        let cell_count = row.cells.len() + above.iter().filter(|(_, end)| *end > index).count();
        let (mut column, mut has_own_text) = (0, false);
        for cell in &mut row.cells {
            while above.get(column).is_some_and(|(_, end)| *end > index) {
                column += 1;
            }
            above.resize(above.len().max(column + cell.columns), (String::new(), 0));
            texts.resize(above.len(), String::new());
            let text = cell.content.text();
            has_own_text |= !text.trim().is_empty();
            texts[column] = if cell.continues && text.trim().is_empty() { above[column].0.clone() } else { text };
            above[column..column + cell.columns].fill((String::new(), index.saturating_add(cell.rows)));
            above[column].0.clone_from(&texts[column]);
            column += cell.columns;
        }
        // A row that only repeats the one above is not there to be seen.
        if !has_own_text {
            texts.clear();
        }
        placed.push(Placed { row, texts, cell_count });
    }
    placed
}

/// Writes a table. Mails and letters lay whole pages out in tables of one column, or of tables: those rows are no
/// data, and are written as paragraphs. So are the rows of one cell at a table's head and foot.
pub fn write(rows: Vec<Row>, flow: &mut Flow) {
    let placed = place(rows);
    let is_wide = |row: &Placed| row.cell_count > 1;
    let first = placed.iter().position(is_wide).unwrap_or(usize::MAX);
    let wide = first..=placed.iter().rposition(is_wide).unwrap_or(0);
    let mut data = Vec::new();
    for (index, placed) in placed.into_iter().enumerate() {
        if wide.contains(&index) && !placed.row.cells.iter().any(|cell| cell.content.has_table()) {
            data.push(placed);
            continue;
        }
        write_data(std::mem::take(&mut data), flow);
        for cell in placed.row.cells {
            flow.append(cell.content);
        }
    }
    write_data(data, flow);
}

fn write_data(rows: Vec<Placed>, flow: &mut Flow) {
    let Some(first) = rows.first() else { return };
    let header_rows = match rows.iter().take_while(|placed| placed.row.is_header).count() {
        stated if stated > 0 && stated < rows.len() => stated,
        _ => usize::from(rows.len() > 1 && could_be_header(&first.texts)),
    };
    let (mut texts, mut contents) = (Vec::new(), Vec::new());
    for placed in rows {
        texts.push(placed.texts);
        contents.extend(placed.row.cells.into_iter().map(|cell| cell.content));
    }
    flow.table(texts, header_rows, contents);
}
