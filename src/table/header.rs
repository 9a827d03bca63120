//! Finds a table's header, and with it the separator: the line that names the wanted columns.

use crate::error::suggestion;

/// Titles and comments above the header may take this many lines.
const PREAMBLE_LINES: usize = 1_000;

pub struct Header {
    /// From 1.
    pub line: usize,
    /// The byte after it.
    pub end: usize,
    /// None for columns aligned with spaces.
    pub separator: Option<u8>,
    pub names: Vec<String>,
    /// Where each wanted column is.
    pub columns: Vec<usize>,
    /// Whether each row starts with a name that the header has no cell for, as R writes them.
    pub has_row_names: bool,
    /// Which column each name took, where the two differ.
    pub notes: Vec<String>,
}

/// Spreadsheet errors such as `#DIV/0!` are cells, not comments.
pub fn is_comment(start: &str) -> bool {
    let start = start.trim();
    let is_error = start == "#N/A" || (start.ends_with(['!', '?']) && !start.contains(' '));
    ["#", "//", "%"].iter().any(|mark| start.starts_with(mark)) && !is_error
}

/// Letters and digits only, in lower case: `Dose rate` and `dose_rate` agree.
fn squeezed(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The part of `name` before any of `marks`, which begin a unit.
fn before<'a>(name: &'a str, marks: &[char]) -> &'a str {
    name.split(marks).next().unwrap_or("").trim()
}

/// The columns that `wanted` could mean, by the strictest reading that finds any. A slash comes last,
/// as it may begin a unit, but also a ratio.
pub fn matches(names: &[String], wanted: &str) -> Vec<usize> {
    const BRACKETS: [char; 3] = ['(', '[', ','];
    let readings: [&dyn Fn(&str) -> bool; 6] = [
        &|name| name == wanted,
        &|name| before(name, &BRACKETS) == wanted,
        &|name| {
            squeezed(name) == squeezed(wanted)
                || squeezed(before(name, &BRACKETS)) == squeezed(wanted)
        },
        // A concentration, as in `[S] (mM)`.
        &|name| name.strip_prefix('[').is_some_and(|name| before(name, &[']']) == wanted),
        &|name| before(name, &['/']) == wanted,
        &|name| squeezed(before(name, &['/'])) == squeezed(wanted),
    ];
    let found =
        |reads: &dyn Fn(&str) -> bool| (0..names.len()).filter(|&i| reads(&names[i])).collect();
    readings.into_iter().map(found).find(|found: &Vec<_>| !found.is_empty()).unwrap_or_default()
}

/// Splits at the spaces that are not within quotes.
fn words(line: &str) -> Vec<&str> {
    let mut is_quoted = false;
    let is_gap = move |c: char| {
        is_quoted ^= c == '"';
        c.is_whitespace() && !is_quoted
    };
    line.split(is_gap).filter(|word| !word.is_empty()).collect()
}

fn wide_cells(line: &str) -> impl Iterator<Item = &str> {
    line.split("  ").map(str::trim).filter(|cell| !cell.is_empty())
}

/// The ways to split a line into names, most telling first.
fn readings(line: &str) -> Vec<(Option<u8>, Vec<String>)> {
    let name = |cell: &str| cell.trim().trim_matches('"').trim().to_owned();
    let split = |separator: u8| {
        let mut builder = csv::ReaderBuilder::new();
        let mut reader = builder.delimiter(separator).from_reader(line.as_bytes());
        (
            Some(separator),
            reader.headers().map_or(Vec::new(), |cells| cells.iter().map(name).collect()),
        )
    };
    let mut readings = Vec::from(b"\t;,|".map(split));
    readings.push((None, wide_cells(line).map(name).collect()));
    let words = words(line).into_iter().filter(|word| !word.starts_with(['(', '[']));
    readings.push((None, words.map(name).collect()));
    readings.retain(|(_, names)| names.len() > 1);
    readings.push(split(b';'));
    readings
}

impl Header {
    /// The last line that names every wanted column before the numbers start.
    pub fn find(text: &str, wanted: &[String]) -> Result<Self, String> {
        let (mut found, mut end) = (None::<(Self, bool)>, 0);
        let (mut nearest, mut most) = (Vec::new(), 0);
        for (index, line) in text.split_inclusive('\n').take(PREAMBLE_LINES).enumerate() {
            end += line.len();
            let commented = is_comment(line);
            let bare = line.trim_start_matches(['#', '%', '/', ' ']).trim_end_matches('\n');
            let numeric = |cell: &str| cell.trim_matches('"').parse().is_ok_and(f64::is_finite);
            let has_numbers = bare.split([',', ';', '\t', '|', ' ']).any(numeric);
            let named =
                |names: &[String]| wanted.iter().filter(|w| !matches(names, w).is_empty()).count();
            let mut readings = readings(bare);
            match readings.iter().position(|(_, names)| named(names) == wanted.len()) {
                // Some programs write the header as a comment, but a real one takes precedence.
                Some(_) if commented && found.as_ref().is_some_and(|(_, commented)| !commented) => {
                }
                Some(reading) => {
                    let (separator, names) = readings.swap_remove(reading);
                    let mut header = Self {
                        line: index + 1,
                        end,
                        separator,
                        names,
                        columns: Vec::new(),
                        has_row_names: false,
                        notes: Vec::new(),
                    };
                    header.has_row_names =
                        text[end..].lines().next().is_some_and(|row| header.starts_with_name(row));
                    found = Some((header, commented));
                }
                None if has_numbers
                    && !commented
                    && found.as_ref().is_some_and(|f| f.0.fits(line)) =>
                {
                    break;
                }
                None if !has_numbers && !bare.is_empty() => {
                    let names = readings.swap_remove(0).1;
                    if named(&names) > most
                        || (named(&names) == most && names.len() >= nearest.len())
                    {
                        (most, nearest) = (named(&names), names);
                    }
                }
                None => {}
            }
        }
        let Some((mut header, _)) = found else { return Err(missing(wanted, &nearest)) };
        for name in wanted {
            match matches(&header.names, name)[..] {
                [column] if !header.columns.contains(&column) => header.columns.push(column),
                [column] => {
                    return Err(format!(
                        "two names of the model, one of them `{name}`, mean column {}",
                        column + 1
                    ));
                }
                _ => {
                    return Err(format!("line {}: several columns could be `{name}`", header.line));
                }
            }
        }
        for (name, &column) in wanted
            .iter()
            .zip(&header.columns)
            .filter(|(name, column)| header.names[**column] != **name)
        {
            let found = &header.names[column];
            if let Some(rival) = header.rival(name, found) {
                return Err(format!(
                    "line {}: `{name}` could be the column `{found}` or `{rival}`; write the name as the header does, or set objective.fit.columns",
                    header.line
                ));
            }
            header.notes.push(format!("`{name}` is the column `{found}`."));
        }
        Ok(header)
    }

    /// A symbol's case is part of its meaning. So one that was `found` only in the other case may as well
    /// be short for another column, as `t` is for `time` beside `T`.
    fn rival(&self, symbol: &str, found: &str) -> Option<&String> {
        const LONGEST_SYMBOL: usize = 2;
        let is_spelled_out = |(column, name): &(usize, &String)| {
            let rest = name.to_lowercase().strip_prefix(&symbol.to_lowercase()).map(str::to_owned);
            rest.is_some_and(|rest| rest.starts_with(char::is_alphabetic))
                && !self.columns.contains(column)
        };
        let is_in_doubt = symbol.chars().count() <= LONGEST_SYMBOL && !found.starts_with(symbol);
        self.names
            .iter()
            .enumerate()
            .find(is_spelled_out)
            .filter(|_| is_in_doubt)
            .map(|(_, name)| name)
    }

    /// Whether the first `row` has one more cell than the header, which looks like a row's name.
    fn starts_with_name(&self, row: &str) -> bool {
        let cells = match self.separator {
            Some(separator) => row.split(char::from(separator)).collect(),
            None => self.aligned_cells(row),
        };
        // Between commas, a further cell more often comes of a decimal comma.
        let is_name = |first: &str| {
            first.starts_with('"')
                || first.starts_with(char::is_alphabetic)
                || (first == "1" && self.separator != Some(b','))
        };
        cells.len() == self.names.len() + 1
            && is_name(cells[0])
            && !cells[self.names.len()].trim().is_empty()
            && cells.iter().all(|cell| cell.matches('"').count() % 2 == 0)
    }

    /// Whether `line` could be a row under this header, and not a further title.
    fn fits(&self, line: &str) -> bool {
        match self.separator {
            Some(separator) => line.contains(char::from(separator)) || self.names.len() == 1,
            None => self.has_row_names || self.aligned_cells(line).len() == self.names.len(),
        }
    }

    /// Splits at single spaces, unless only wider gaps give the header's number of cells.
    pub fn aligned_cells<'a>(&self, line: &'a str) -> Vec<&'a str> {
        let words = words(line);
        let wide = words.len() > self.names.len() && wide_cells(line).count() == self.names.len();
        if wide { wide_cells(line).collect() } else { words }
    }
}

fn missing(wanted: &[String], names: &[String]) -> String {
    if names.is_empty() {
        return format!("no header line names the columns ({})", wanted.join(", "));
    }
    let absent = wanted.iter().find(|name| matches(names, name).is_empty()).unwrap_or(&wanted[0]);
    if names.iter().any(|name| name.contains(char::REPLACEMENT_CHARACTER)) && !absent.is_ascii() {
        return format!(
            "no column is `{absent}`, but the header is not in UTF-8. If Windows wrote it, set objective.fit.encoding to windows-1252"
        );
    }
    let hint = suggestion(absent, names.iter().map(String::as_str));
    let shown: Vec<&str> = names.iter().take(30).map(String::as_str).collect();
    format!(
        "`{absent}` is neither a variable nor a column (the columns are: {}){hint}",
        shown.join(", ")
    )
}
