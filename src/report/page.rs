//! The HTML page, which holds everything that it shows.

use std::path::{Path, PathBuf};

use super::chart::Chart;
use crate::record::write_atomically;
use crate::{AtPath, Result};

const STYLE: &str = "body{font:15px/1.5 sans-serif;color:#222;max-width:1000px;margin:2em auto;padding:0 1em}\
    figure{display:inline-block;margin:1em 0;vertical-align:top;max-width:100%}svg{max-width:100%;height:auto}\
    figcaption{color:#555;width:0;min-width:100%}div{overflow-x:auto}table{border-collapse:collapse}\
    th,td{padding:2px 10px;text-align:right;border-bottom:1px solid #ddd;white-space:nowrap}\
table{margin:1em 0}code{font-size:17px;overflow-wrap:anywhere}.warning{background:#fff4d6;padding:.4em .8em}";

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

pub struct Page {
    title: String,
    body: String,
    /// File stems and SVG.
    charts: Vec<(String, String)>,
}

impl Page {
    pub fn new(title: &str) -> Self {
        Self { title: escaped(title), body: String::new(), charts: Vec::new() }
    }

    pub fn heading(&mut self, text: &str) {
        self.body += &format!("<h2>{}</h2>\n", escaped(text));
    }

    pub fn paragraph(&mut self, text: &str) {
        self.body += &format!("<p>{}</p>\n", escaped(text));
    }

    pub fn warning(&mut self, text: &str) {
        self.body += &format!("<p class=\"warning\">{}</p>\n", escaped(text));
    }

    pub fn formula(&mut self, text: &str) {
        self.body += &format!("<p><code>{}</code></p>\n", escaped(text));
    }

    /// The first row is the header.
    pub fn table(&mut self, rows: &[Vec<String>]) {
        self.body += "<div><table>\n";
        for (index, row) in rows.iter().enumerate() {
            let tag = if index == 0 { "th" } else { "td" };
            let cells: String =
                row.iter().map(|cell| format!("<{tag}>{}</{tag}>", escaped(cell))).collect();
            self.body += &format!("<tr>{cells}</tr>\n");
        }
        self.body += "</table></div>\n";
    }

    pub fn chart(&mut self, chart: &Chart) -> Result<()> {
        let svg = chart.svg()?;
        self.body += &format!(
            "<figure>{svg}<figcaption>{}</figcaption></figure>\n",
            escaped(&chart.caption)
        );
        self.charts.push((chart.name.clone(), svg));
        Ok(())
    }

    /// Writes `report.html`, and the charts under `charts/`.
    pub fn save(self, folder: &Path) -> Result<PathBuf> {
        let (path, charts) = (folder.join("report.html"), folder.join("charts"));
        std::fs::create_dir_all(&charts).at(&charts)?;
        for (name, svg) in &self.charts {
            write_atomically(&charts.join(format!("{name}.svg")), |file| {
                file.write_all(svg.as_bytes())
            })?;
        }
        let Self { title, body, .. } = self;
        write_atomically(&path, |file| {
            writeln!(file, "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">")?;
            writeln!(file, "<meta name=\"viewport\" content=\"width=device-width\">")?;
            writeln!(
                file,
                "<title>{title}</title>\n<style>{STYLE}</style>\n<h1>{title}</h1>\n{body}</html>"
            )
        })?;
        Ok(path)
    }
}
