//! A run of RTF text with its tables. RTF knows only rows, each with the right edges of its cells.

use crate::document::formats::flow::Flow;
use crate::document::formats::grid::{self, Cell, Row};
use std::mem::take;

/// Edges that are closer than this many twips are one.
const EDGE_TOLERANCE: i32 = 30;

#[derive(Clone, Copy, Default)]
struct CellShape {
    right_edge: i32,
    continues: bool,
}

/// It holds for the rows that follow, until another is given.
#[derive(Clone, Default)]
struct RowShape {
    cells: Vec<CellShape>,
    is_header: bool,
}

#[derive(Default)]
pub struct Story {
    text: Flow,
    /// Text boxes, which follow the paragraph that anchors them.
    pub floating: Flow,
    cell: Flow,
    cells: Vec<Flow>,
    rows: Vec<(Vec<Flow>, RowShape)>,
    cell_shape: CellShape,
    row_shape: RowShape,
    /// Simple programs do not say of each paragraph that it is in the table.
    is_in_row: bool,
}

impl Story {
    pub fn flow(&mut self, is_in_table: bool) -> &mut Flow {
        if is_in_table || self.is_in_row {
            return &mut self.cell;
        }
        self.end_table();
        &mut self.text
    }

    pub fn end_paragraph(&mut self, is_in_table: bool) {
        let floating = take(&mut self.floating);
        let flow = self.flow(is_in_table);
        flow.append(floating);
        flow.label = None;
    }

    pub fn table_word(&mut self, word: &str, number: i32) {
        match word {
            "trowd" => (self.row_shape, self.is_in_row) = (RowShape::default(), true),
            "trhdr" => self.row_shape.is_header = true,
            "clvmrg" => self.cell_shape.continues = true,
            "cellx" => self.row_shape.cells.push(CellShape { right_edge: number, ..take(&mut self.cell_shape) }),
            "cell" => {
                self.end_paragraph(true);
                self.cells.push(take(&mut self.cell));
            }
            "row" => {
                self.rows.push((take(&mut self.cells), self.row_shape.clone()));
                self.is_in_row = false;
            }
            _ => {}
        }
    }

    fn end_table(&mut self) {
        if !self.cells.is_empty() {
            self.table_word("row", 0);
        }
        if self.rows.is_empty() {
            return;
        }
        // The columns are those of the row that has most cells, since rows are often drawn a little apart.
        let widest = self.rows.iter().map(|(_, shape)| &shape.cells).max_by_key(|cells| cells.len());
        let edges: Vec<_> = widest.into_iter().flatten().map(|cell| cell.right_edge).collect();
        let mut rows = Vec::new();
        for (contents, shape) in take(&mut self.rows) {
            let (mut cells, mut column) = (Vec::new(), 0);
            for (index, content) in contents.into_iter().enumerate() {
                let own = shape.cells.get(index).copied().unwrap_or_default();
                let end = edges.partition_point(|edge| *edge <= own.right_edge.saturating_add(EDGE_TOLERANCE));
                let columns = if shape.cells.len() == edges.len() { 1 } else { end.saturating_sub(column).max(1) };
                cells.push(Cell { continues: own.continues, ..Cell::new(content, columns, 1) });
                column += columns;
            }
            rows.push(Row { cells, is_header: shape.is_header });
        }
        grid::write(rows, &mut self.text);
    }

    pub fn finish(mut self) -> Flow {
        self.end_table();
        self.text.append(self.cell);
        self.text.append(self.floating);
        self.text
    }
}
