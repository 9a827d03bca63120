//! Reads the columns of a table, as people and spreadsheets save them.

mod cells;
pub mod columns;
mod header;
mod rows;
mod source;
mod times;
mod workbook;

pub use cells::DecimalMark;
pub use rows::read;
pub use source::Source;

/// The columns to read, and how.
#[derive(Clone, Default)]
pub struct Request<'a> {
    /// The names of the columns of numbers, and of those of text.
    pub numbers: &'a [String],
    pub labels: &'a [String],
    pub mark: Option<DecimalMark>,
    /// Keeps the rows that lack a number, with NaN for an empty cell and infinity for one that says `failed`.
    pub keeps_gaps: bool,
}

/// The wanted columns, without the rows that lack one of them.
#[derive(Debug, Default)]
pub struct Table {
    pub columns: Vec<Vec<f64>>,
    pub labels: Vec<Labels>,
    /// The line of the file that each row came from.
    pub lines: Vec<u32>,
    pub rows_left_out: usize,
    /// All the names in the header.
    pub header: Vec<String>,
    /// Sentences on whatever was not read exactly as it stands.
    pub notes: Vec<String>,
}

/// A column of text.
#[derive(Clone, Debug, Default)]
pub struct Labels {
    /// Its different texts, in the order they first appear.
    pub levels: Vec<String>,
    pub by_row: Vec<u32>,
}

impl Table {
    /// Whether the header has a column that `name` could mean.
    pub fn offers(&self, name: &str) -> bool {
        !header::matches(&self.header, name).is_empty()
    }

    /// Drops the rows that `keep`, given their place, refuses, and counts them as left out.
    pub fn retain(&mut self, keep: impl Fn(usize) -> bool) {
        fn filter<T>(cells: &mut Vec<T>, keep: impl Fn(usize) -> bool) {
            let mut rows = 0..;
            cells.retain(|_| rows.next().is_some_and(&keep));
        }
        self.rows_left_out += (0..self.lines.len()).filter(|&row| !keep(row)).count();
        self.columns.iter_mut().for_each(|column| filter(column, &keep));
        self.labels.iter_mut().for_each(|labels| filter(&mut labels.by_row, &keep));
        filter(&mut self.lines, &keep);
    }
}
