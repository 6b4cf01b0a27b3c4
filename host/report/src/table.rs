//! Columns of text.

use console::{Alignment, measure_text_width, pad_str};

use super::one_line;

pub struct Table<const N: usize> {
    rows: Vec<[String; N]>,
}

impl<const N: usize> Table<N> {
    pub fn new(header: [&str; N]) -> Self {
        Self {
            rows: vec![header.map(Into::into)],
        }
    }

    pub fn without_header() -> Self {
        Self { rows: Vec::new() }
    }

    pub fn row(&mut self, cells: [&str; N]) {
        self.rows.push(cells.map(one_line));
    }

    /// For cells that are printable already, and may be coloured.
    pub(super) fn styled_row(&mut self, cells: [String; N]) {
        self.rows.push(cells);
    }

    pub fn text(&self) -> String {
        let width = |column: usize| {
            self.rows
                .iter()
                .map(|row| measure_text_width(&row[column]))
                .max()
                .unwrap_or_default()
        };
        let widths: [usize; N] =
            std::array::from_fn(|column| if column + 1 == N { 0 } else { width(column) });
        let line = |row: &[String; N]| {
            let cells: Vec<_> = row
                .iter()
                .zip(widths)
                .map(|(cell, width)| pad_str(cell, width, Alignment::Left, None))
                .collect();
            format!("{}\n", cells.join("  ").trim_end())
        };
        self.rows.iter().map(line).collect()
    }
}
