//! A table's file: text in some encoding, or a workbook.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::header::Header;
use super::{Request, Table, rows, workbook};
use crate::{Error, Result, limits, refuse, text};

pub struct Source {
    path: PathBuf,
    /// The name and the text of each sheet. A text file has one, without a name.
    sheets: Vec<(String, String)>,
}

impl Source {
    /// Whether `path` can be read only once, as standard input and other pipes can.
    pub fn is_stream(path: &Path) -> bool {
        path == "-" || path.metadata().is_ok_and(|file| !file.is_file() && !file.is_dir())
    }

    /// What came through a pipe. A process reads one such table, and keeps it for every later use.
    pub fn streamed(path: &Path) -> Result<&'static [u8]> {
        static BYTES: OnceLock<Vec<u8>> = OnceLock::new();
        let bytes = match BYTES.get() {
            Some(bytes) => return Ok(bytes),
            None => text::read_bytes(path, limits::DATA_BYTES)?,
        };
        Ok(BYTES.get_or_init(|| bytes))
    }

    pub fn open(path: &Path, encoding: Option<&str>, sheet: Option<&str>) -> Result<Self> {
        let bytes = match Self::is_stream(path) {
            true => Self::streamed(path)?.to_vec(),
            false => text::read_bytes(path, limits::DATA_BYTES)?,
        };
        let mut source = Self { path: path.into(), sheets: Vec::new() };
        let label = encoding.unwrap_or("utf-8");
        let Some(encoding) = encoding_rs::Encoding::for_label(label.as_bytes()) else {
            refuse!(
                "encoding: `{label}` is unknown; common ones are utf-8, windows-1252 and utf-16le"
            );
        };
        source.sheets = match bytes.starts_with(workbook::SIGNATURE) {
            true => workbook::sheets(&bytes).map_err(|cause| source.error(cause))?,
            false => vec![(String::new(), encoding.decode(&bytes).0.into_owned())],
        };
        let names: Vec<String> = source.sheets.iter().map(|(name, _)| name.clone()).collect();
        source
            .sheets
            .retain(|(name, _)| sheet.is_none_or(|sheet| name.eq_ignore_ascii_case(sheet)));
        match (source.sheets.is_empty(), sheet) {
            (true, Some(sheet)) => Err(source.error(format!(
                "it has no sheet `{sheet}` (the sheets are: {})",
                names.join(", ")
            ))),
            (true, None) => Err(source.error("it has no sheet with cells".into())),
            _ => Ok(source),
        }
    }

    /// An error that names the file.
    pub fn error(&self, cause: String) -> Error {
        Error::Input(format!("{}: {cause}", text::source_name(&self.path)))
    }

    /// Reads the first sheet that has the columns.
    pub fn read(&self, request: &Request) -> Result<Table> {
        let wanted = [request.numbers, request.labels].concat();
        let has_columns = |sheet: &&(String, String)| {
            self.sheets.len() > 1 && Header::find(&sheet.1, &wanted).is_ok()
        };
        let (name, text) = self.sheets.iter().find(has_columns).unwrap_or(&self.sheets[0]);
        let mut table = rows::read(text, request).map_err(|cause| self.error(cause))?;
        table
            .notes
            .extend((self.sheets.len() > 1).then(|| format!("The table is the sheet `{name}`.")));
        Ok(table)
    }
}
