//! Reads the numeric columns of a table, as people and spreadsheets save them.

use schemars::JsonSchema;
use serde::Deserialize;

use super::header::Header;
use crate::{limits, text};

const MISSING: [&str; 6] = ["", "na", "n/a", "#n/a", "nan", "null"];

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
pub enum DecimalMark {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

/// The wanted columns, without the rows that lack one of them.
#[derive(Debug, Default)]
pub struct Table {
    pub columns: Vec<Vec<f64>>,
    /// The line of the file that each row came from.
    pub lines: Vec<u32>,
    pub rows_left_out: usize,
}

/// Errors name the line, but not the file.
pub fn read(text: &str, wanted: &[String], mark: Option<DecimalMark>) -> Result<Table, String> {
    let unix = text.contains('\r').then(|| text.replace("\r\n", "\n").replace('\r', "\n"));
    let text = unix.as_deref().unwrap_or(text);
    let header = Header::find(text, wanted)?;
    let table = Table { columns: vec![Vec::new(); wanted.len()], ..Table::default() };
    let mut reader =
        Reader { header: &header, table, mark, doubtful: None, ends_in_numbers: false };
    let body = &text[header.end..];
    match header.separator {
        Some(separator) => reader.delimited(body, separator)?,
        None => {
            for (index, line) in body.lines().enumerate() {
                reader.row(header.line + 1 + index, &header.aligned_cells(line))?;
            }
        }
    }
    // Semicolons go with decimal commas, and so with points that group thousands. Elsewhere it is
    // a comma that may do either.
    let suspect =
        if header.separator == Some(b';') { DecimalMark::Point } else { DecimalMark::Comma };
    match reader.doubtful.filter(|(mark, _)| reader.mark.is_none() && *mark == suspect) {
        Some((_, cell)) => Err(format!(
            "{cell} may have a decimal mark or a thousands separator; \
             set objective.fit.decimal, or save the numbers without grouping"
        )),
        None if reader.table.lines.is_empty() => {
            Err(format!("no complete rows of data below the header on line {}", header.line))
        }
        None => Ok(reader.table),
    }
}

struct Reader<'a> {
    header: &'a Header,
    table: Table,
    /// Given, or settled by the first number that shows it.
    mark: Option<DecimalMark>,
    /// The first cell like `1,250` or `1.250`, and its mark.
    doubtful: Option<(DecimalMark, String)>,
    /// Whether the last column has held a number, so that a shorter row has lost a cell somewhere.
    ends_in_numbers: bool,
}

impl Reader<'_> {
    fn delimited(&mut self, body: &str, separator: u8) -> Result<(), String> {
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(separator).has_headers(false).flexible(true);
        let (mut records, mut record) =
            (builder.from_reader(body.as_bytes()), csv::StringRecord::new());
        while records.read_record(&mut record).map_err(|error| error.to_string())? {
            // A record's position lies before any empty lines that precede it.
            let (byte, line) = record.position().map_or((0, 0), |at| (at.byte(), at.line()));
            let skipped = body.as_bytes()[byte as usize..].iter().take_while(|&&b| b == b'\n');
            let line = self.header.line + line as usize + skipped.count();
            let swallowed = record.as_slice().lines().skip(1).any(|later| {
                later.matches(char::from(separator)).count() + 1 >= self.header.names.len()
            });
            if swallowed {
                return Err(format!("line {line}: a quote opens here and runs on over other rows"));
            }
            self.row(line, &record.iter().collect::<Vec<_>>())?;
        }
        Ok(())
    }

    fn row(&mut self, line: usize, cells: &[&str]) -> Result<(), String> {
        let Some(last) = cells.iter().rposition(|cell| !cell.trim().is_empty()) else {
            return Ok(());
        };
        if super::header::is_comment(cells[0]) {
            // `#2` in a column of labels is no comment, and `#2` in a column of numbers is.
            let is_label =
                cells.len() == self.header.names.len() && !self.header.columns.contains(&0);
            if is_label
                && self.header.columns.iter().all(|&column| text::finite(cells[column]).is_some())
            {
                return Err(format!(
                    "line {line}: `{}` may start a comment or label a row; remove the line or the mark",
                    cells[0]
                ));
            }
            return Ok(());
        }
        let expected = self.header.names.len();
        self.ends_in_numbers |=
            cells.get(expected - 1).is_some_and(|cell| text::finite(cell).is_some());
        let has_all_used = self.header.columns.iter().all(|&column| column < cells.len());
        let may_be_shifted =
            self.header.separator.is_none() || (self.ends_in_numbers && has_all_used);
        if last >= expected || (cells.len() < expected && may_be_shifted) {
            let hint = match self.header.separator {
                Some(b',') if last >= expected => {
                    "; decimal commas need quotes or semicolons between cells"
                }
                _ => "",
            };
            let found = text::counted(last + 1, "cell", "cells");
            return Err(format!("line {line} has {found}, but the header has {expected}{hint}"));
        }
        let (rows, mut complete) = (self.table.lines.len(), true);
        for (wanted, &column) in self.header.columns.iter().enumerate() {
            match self.number(line, column, cells.get(column).unwrap_or(&""))? {
                Some(number) => self.table.columns[wanted].push(number),
                None => complete = false,
            }
        }
        if complete {
            self.table.lines.push(line as u32);
        } else {
            self.table.columns.iter_mut().for_each(|column| column.truncate(rows));
            self.table.rows_left_out += 1;
        }
        if rows >= limits::DATA_ROWS {
            return Err(format!("more than the limit of {} rows", limits::DATA_ROWS));
        }
        Ok(())
    }

    fn number(&mut self, line: usize, column: usize, cell: &str) -> Result<Option<f64>, String> {
        let cell = cell.trim().trim_matches('"').trim();
        if MISSING.iter().any(|missing| cell.eq_ignore_ascii_case(missing)) {
            return Ok(None);
        }
        let name = &self.header.names[column];
        let place = || format!("line {line}, column {} ({name}): `{cell}`", column + 1);
        let respelled = || text::number(&cell.replacen(',', ".", 1).replace('\u{2212}', "-"));
        let number = cell.parse().ok().or_else(respelled).filter(|number| number.is_finite());
        let Some(number) = number else { return Err(format!("{} is not a number", place())) };
        let Some((whole, fraction)) = cell.split_once([',', '.']) else { return Ok(Some(number)) };
        let mark = if cell.contains(',') { DecimalMark::Comma } else { DecimalMark::Point };
        let digits = whole.trim_start_matches(['-', '+', '\u{2212}']);
        let grouped =
            fraction.len() == 3 && (1..=3).contains(&digits.len()) && !digits.starts_with('0');
        let earlier = self.mark.or(self.doubtful.as_ref().map(|(mark, _)| *mark));
        if grouped {
            self.doubtful.get_or_insert_with(|| (mark, place()));
        } else {
            self.mark.get_or_insert(mark);
        }
        if earlier.is_some_and(|earlier| earlier != mark) {
            return Err(format!(
                "{} mixes commas and points with the other numbers; \
                 save them with one decimal mark and no thousands separators",
                place()
            ));
        }
        Ok(Some(number))
    }
}
