//! Reads the rows below a table's header.

use rustc_hash::FxHashMap;

use super::cells::{self, Marks};
use super::header::{self, Header};
use super::times::{self, Times};
use super::{Labels, Request, Table};
use crate::{limits, text};

/// What people call the rows that they add below the data.
const SUMMARIES: [&str; 20] = [
    "total",
    "totals",
    "grand total",
    "sum",
    "mean",
    "average",
    "avg",
    "median",
    "sd",
    "stdev",
    "std",
    "std dev",
    "min",
    "max",
    "count",
    "summe",
    "gesamt",
    "mittelwert",
    "moyenne",
    "somme",
];
/// More such rows than this are data.
const MOST_SUMMARIES: usize = 7;

/// Errors name the line, but not the file.
pub fn read(text: &str, request: &Request) -> Result<Table, String> {
    if let Some(line) =
        text.split(['\n', '\r']).position(|line| line.len() > limits::DATA_LINE_BYTES)
    {
        return Err(format!(
            "line {} is longer than the limit of {} MB",
            line + 1,
            limits::DATA_LINE_BYTES >> 20
        ));
    }
    let unix = text.contains('\r').then(|| text.replace("\r\n", "\n").replace('\r', "\n"));
    let text = unix.as_deref().unwrap_or(text);
    let header = Header::find(text, &[request.numbers, request.labels].concat())?;
    let table = Table {
        columns: vec![Vec::new(); request.numbers.len()],
        labels: vec![Labels::default(); request.labels.len()],
        header: header.names.clone(),
        notes: header.notes.clone(),
        ..Table::default()
    };
    let mut reader = Reader {
        header: &header,
        table,
        marks: Marks::new(request.mark),
        times: header.columns[..request.numbers.len()]
            .iter()
            .map(|&column| Times::under(&header.names[column]))
            .collect(),
        levels: vec![FxHashMap::default(); request.labels.len()],
        ends_in_numbers: false,
        has_begun: false,
        keeps_gaps: request.keeps_gaps,
        summaries: Vec::new(),
        last_has_text: false,
    };
    let body = &text[header.end..];
    match header.separator {
        Some(separator) => reader.delimited(body, separator)?,
        None => {
            for (index, line) in body.lines().enumerate() {
                reader.row(header.line + 1 + index, &header.aligned_cells(line))?;
            }
        }
    }
    reader.finish(request)
}

struct Reader<'a> {
    header: &'a Header,
    table: Table,
    marks: Marks,
    /// For each column of numbers, and for each of labels.
    times: Vec<Times>,
    levels: Vec<FxHashMap<String, u32>>,
    /// Whether the last column has held a number, so that a shorter row has lost a cell somewhere.
    ends_in_numbers: bool,
    /// Whether there has been a row, so that no later one can hold the units.
    has_begun: bool,
    keeps_gaps: bool,
    /// The labels of the latest rows, for as long as each is called something like `Total`.
    summaries: Vec<String>,
    /// Whether the latest row has text in an unused column.
    last_has_text: bool,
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
        if header::is_comment(cells[0]) {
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
        let skipped = usize::from(self.header.has_row_names);
        let (cells, last) = (&cells[skipped..], last.saturating_sub(skipped));
        if !std::mem::replace(&mut self.has_begun, true) && self.holds_units(cells) {
            self.table.notes.push(format!("Line {line} is taken to hold the units."));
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
        if self.table.lines.len() >= limits::DATA_ROWS {
            return Err(format!("more than the limit of {} rows", limits::DATA_ROWS));
        }
        self.add(line, cells)
    }

    /// The cells of the wanted columns: the numbers, and then the labels.
    fn used<'c>(&self, cells: &[&'c str]) -> impl Iterator<Item = &'c str> + Clone {
        self.header.columns.iter().map(|&column| cells::bare(cells.get(column).unwrap_or(&"")))
    }

    fn holds_units(&self, cells: &[&str]) -> bool {
        let is_unit = |cell: &str| {
            cells::number(cell).is_none()
                && !times::is_time(cell)
                && !cell.starts_with('#')
                && (cell.starts_with("1/") || !cell.starts_with(|c: char| c.is_ascii_digit()))
        };
        let mut numbers = self.used(cells).take(self.times.len());
        numbers.clone().all(is_unit) && !numbers.all(|cell| cells::gap(cell).is_some())
    }

    fn add(&mut self, line: usize, cells: &[&str]) -> Result<(), String> {
        let (header, rows, count) = (self.header, self.table.lines.len(), self.times.len());
        let cell_of = |wanted: usize| cells::bare(cells.get(header.columns[wanted]).unwrap_or(&""));
        for wanted in 0..count {
            let number =
                match cells::gap(cell_of(wanted)).filter(|gap| self.keeps_gaps || gap.is_nan()) {
                    Some(gap) => gap,
                    None => self.number(line, wanted, cell_of(wanted))?,
                };
            self.table.columns[wanted].push(number);
        }
        if !self.keeps_gaps && self.used(cells).any(cells::is_missing) {
            self.table.columns.iter_mut().for_each(|column| column.truncate(rows));
            self.table.rows_left_out += 1;
            return Ok(());
        }
        for (index, (labels, known)) in
            self.table.labels.iter_mut().zip(&mut self.levels).enumerate()
        {
            let label = cell_of(count + index);
            if !known.contains_key(label) {
                known.insert(label.into(), labels.levels.len() as u32);
                labels.levels.push(label.into());
            }
            labels.by_row.push(known[label]);
        }
        self.table.lines.push(line as u32);
        let unused = cells
            .iter()
            .enumerate()
            .filter(|(column, _)| !header.columns[..count].contains(column));
        let mut texts = unused
            .map(|(_, cell)| cells::bare(cell).trim_end_matches([':', '.']))
            .filter(|cell| cell.starts_with(char::is_alphabetic))
            .peekable();
        self.last_has_text = texts.peek().is_some();
        match texts.find(|text| SUMMARIES.iter().any(|word| text.eq_ignore_ascii_case(word))) {
            Some(label) => self.summaries.push(label.into()),
            None => self.summaries.clear(),
        }
        Ok(())
    }

    fn number(&mut self, line: usize, wanted: usize, cell: &str) -> Result<f64, String> {
        let (column, times) = (self.header.columns[wanted], &mut self.times[wanted]);
        let place = || {
            format!("line {line}, column {} ({}): `{cell}`", column + 1, self.header.names[column])
        };
        match cells::number(cell).filter(|_| !times.is_used()) {
            Some(number) => self.marks.note(cell, place).map(|()| number),
            None if times.is_used() => times
                .read(cell)
                .ok_or_else(|| format!("{} is not a date or time like those above it", place())),
            None => times.read(cell).filter(|_| self.table.columns[wanted].is_empty()).ok_or_else(
                || format!("{} is not a number, nor in a column of ISO dates or times", place()),
            ),
        }
    }

    /// Whether the last row has a label, and in each column the sum of the rows above it.
    fn ends_in_sums(&self) -> bool {
        /// Sums may have been rounded for display.
        const ROUNDING: f64 = 1e-3;
        const LEAST_ADDENDS: usize = 4;
        let is_sum = |column: &Vec<f64>| {
            column.split_last().is_some_and(|(last, rest)| {
                rest.len() >= LEAST_ADDENDS
                    && (rest.iter().sum::<f64>() - last).abs() < ROUNDING * last.abs()
            })
        };
        self.last_has_text && self.table.columns.iter().all(is_sum)
    }

    fn finish(mut self, request: &Request) -> Result<Table, String> {
        let rows = self.table.lines.len();
        let summaries = match self.summaries.len() {
            0 => usize::from(self.ends_in_sums()),
            count if count <= MOST_SUMMARIES && 2 * count < rows => count,
            _ => 0,
        };
        let table = &mut self.table;
        if summaries > 0 {
            let said = |line: &u32| format!("Line {line} sums up the other rows, and is left out.");
            table.notes.extend(table.lines[rows - summaries..].iter().map(said));
            table.retain(|row| row < rows - summaries);
        }
        for ((times, column), name) in
            self.times.iter().zip(&mut table.columns).zip(request.numbers)
        {
            table.notes.extend(
                times.is_used().then(|| format!("`{name}` is in {}.", times.finish(column))),
            );
        }
        self.marks.finish(self.header.separator)?;
        match self.table.lines.is_empty() && !self.keeps_gaps {
            true => Err(format!(
                "no complete rows of data below the header on line {}",
                self.header.line
            )),
            false => Ok(self.table),
        }
    }
}
