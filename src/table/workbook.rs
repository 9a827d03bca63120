//! Turns the sheets of an `.xlsx` workbook into text, with tabs between the cells.

use std::fmt::Write;
use std::io::Cursor;

use calamine::{DataRef, Reader, Xlsx, XlsxError};

use crate::limits;

/// Every workbook starts so, as it is a zip archive.
pub const SIGNATURE: &[u8] = b"PK\x03\x04";

/// Each sheet's name and text. A row's line is its number in the sheet.
pub fn sheets(bytes: &[u8]) -> Result<Vec<(String, String)>, String> {
    let damaged =
        |error: XlsxError| format!("this is not an .xlsx workbook that can be read: {error}");
    let too_large =
        || format!("unpacked, it is larger than the limit of {} MB", limits::DATA_BYTES >> 20);
    let archive =
        zip::ZipArchive::new(Cursor::new(bytes)).map_err(|error| damaged(error.into()))?;
    if archive.decompressed_size().is_some_and(|size| size > limits::DATA_BYTES.into()) {
        return Err(too_large());
    }
    let mut workbook = Xlsx::new(Cursor::new(bytes)).map_err(damaged)?;
    let (mut sheets, mut left) = (Vec::new(), limits::DATA_BYTES as usize);
    for name in workbook.sheet_names() {
        // A sheet that holds only a chart has no cells.
        let Ok(mut cells) = workbook.worksheet_cells_reader(&name) else { continue };
        let (mut rows, mut size) = (Vec::<(String, u32)>::new(), 0);
        while let Some(cell) = cells.next_cell().map_err(damaged)? {
            let ((row, column), text) = (cell.get_position(), written(cell.get_value()));
            if text.is_empty() {
                continue;
            }
            size = rows
                .len()
                .max(row as usize + 1)
                .saturating_mul(column as usize + 1)
                .max(size + text.len());
            if size > left || row as usize > limits::DATA_ROWS {
                return Err(too_large());
            }
            rows.resize(rows.len().max(row as usize + 1), (String::new(), 0));
            let (line, tabs) = &mut rows[row as usize];
            line.extend((std::mem::replace(tabs, column)..column).map(|_| '\t'));
            line.push_str(&text);
        }
        let (width, mut text) = (rows.iter().map(|row| row.1).max().unwrap_or(0), String::new());
        left = left.checked_sub(size.max(rows.len() * width as usize)).ok_or_else(too_large)?;
        for (line, tabs) in rows {
            let _ = writeln!(text, "{line}{}", "\t".repeat((width - tabs) as usize));
        }
        sheets.push((name, text));
    }
    Ok(sheets)
}

fn written(cell: &DataRef) -> String {
    let plain = |text: &str| text.replace(['\t', '\n', '\r', '"'], " ");
    match cell {
        DataRef::Int(number) => number.to_string(),
        DataRef::Float(number) => number.to_string(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            plain(text)
        }
        DataRef::SharedString(text) => plain(text),
        DataRef::Bool(holds) => holds.to_string(),
        DataRef::DateTime(moment) => {
            let (year, month, day, hour, minute, second, milli) = moment.to_ymd_hms_milli();
            let time = format!("{hour:02}:{minute:02}:{second:02}.{milli:03}");
            let time = time.trim_end_matches(".000");
            match moment.as_f64() < 1.0 {
                true => time.into(),
                false => format!("{year:04}-{month:02}-{day:02} {time}")
                    .trim_end_matches(" 00:00:00")
                    .into(),
            }
        }
        DataRef::Error(error) => error.to_string(),
        DataRef::Empty => String::new(),
    }
}
