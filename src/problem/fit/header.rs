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

/// The columns that `wanted` could mean, by the strictest reading that finds any.
fn matches(names: &[String], wanted: &str) -> Vec<usize> {
    let without_unit =
        |name: &str| name.split(['(', '[', '/', ',']).next().unwrap_or("").trim().to_owned();
    let readings: [&dyn Fn(&str) -> bool; 4] = [
        &|name| name == wanted,
        &|name| without_unit(name) == wanted,
        &|name| squeezed(name) == squeezed(wanted),
        &|name| squeezed(&without_unit(name)) == squeezed(wanted),
    ];
    let found =
        |reads: &dyn Fn(&str) -> bool| (0..names.len()).filter(|&i| reads(&names[i])).collect();
    readings.into_iter().map(found).find(|found: &Vec<_>| !found.is_empty()).unwrap_or_default()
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
    let words = line.split_whitespace().filter(|word| !word.starts_with(['(', '[']));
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
                    let header =
                        Self { line: index + 1, end, separator, names, columns: Vec::new() };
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
        Ok(header)
    }

    /// Whether `line` could be a row under this header, and not a further title.
    fn fits(&self, line: &str) -> bool {
        match self.separator {
            Some(separator) => line.contains(char::from(separator)) || self.names.len() == 1,
            None => self.aligned_cells(line).len() == self.names.len(),
        }
    }

    /// Splits at single spaces, unless only wider gaps give the header's number of cells.
    pub fn aligned_cells<'a>(&self, line: &'a str) -> Vec<&'a str> {
        let words: Vec<&str> = line.split_whitespace().collect();
        let wide = words.len() > self.names.len() && wide_cells(line).count() == self.names.len();
        if wide { wide_cells(line).collect() } else { words }
    }
}

fn missing(wanted: &[String], names: &[String]) -> String {
    if names.is_empty() {
        return format!("no header line names the columns ({})", wanted.join(", "));
    }
    let absent = wanted.iter().find(|name| matches(names, name).is_empty()).unwrap_or(&wanted[0]);
    let hint = suggestion(absent, names.iter().map(String::as_str));
    let shown: Vec<&str> = names.iter().take(30).map(String::as_str).collect();
    format!(
        "`{absent}` is neither a variable nor a column (the columns are: {}){hint}",
        shown.join(", ")
    )
}
