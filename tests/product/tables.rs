//! Tables, as people save them.

use std::io::Write;

use serde_json::json;

use crate::fits::{CLEAN, line};
use crate::support::*;

#[test]
fn data_as_people_save_it_gives_the_clean_result() {
    let lab = Lab::new();
    let variants = [
        CLEAN.replace(',', ";").replace('.', ","),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "\t").replace('.', ","),
        CLEAN.replace(',', "    "),
        CLEAN.replace(',', " ").replace("x y", "# x y"),
        CLEAN.replace(',', " , ").replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        format!("\u{feff}{CLEAN}"),
        format!("Plot of y against x\nRun 7, 2024\n\n# x in s, y in V\n{CLEAN}# the end\n"),
        CLEAN.replace("\n3", "\n\n,\n3"),
        CLEAN.replace("x,y", "X (s),Y [mV]"),
        CLEAN.replace(',', "  ").replace("x  y", "x (s) y (mV)"),
        CLEAN
            .lines()
            .map(|row| format!("\"{}\",\"a, b\"\n", row.replace(',', "\",\"").replace('.', ",")))
            .collect(),
        CLEAN.replace("2.5", "0.25D+01"),
        CLEAN.replace("x,y", "x,y\ns,mV"),
        "\"x\" \"y\"\n\"1\" 1 2.5\n\"2\" 2 3.25\n\"a b\" 3 5.5\n\"4\" 4 5.75\n\"5\" 5 8\n".into(),
        "x\ty\n1\t1\t2.5\n2\t2\t3.25\n3\t3\t5.5\n4\t4\t5.75\n5\t5\t8\n".into(),
        CLEAN.replace(',', ",9,").replace("x,9,y", "x,y/x,Y"),
    ];
    let expected = line(&lab, CLEAN, "--json").json();
    for variant in variants {
        let found = line(&lab, &variant, "--json").exits(0).json();
        assert_eq!(
            (&found["optima"], &found["fit"]),
            (&expected["optima"], &expected["fit"]),
            "{variant}"
        );
    }
    let gaps = line(&lab, format!("{CLEAN}6,\nNA,3\n#N/A,4\n7\n"), "--json").exits(0).json();
    assert_eq!((&gaps["optima"], &gaps["fit"]["rows_left_out"]), (&expected["optima"], &json!(4)));
}

#[test]
fn nothing_is_misread_in_silence() {
    let mistakes = [
        (CLEAN.replace("\n3,5.5", "\n\n3,5.5V"), "line 5, column 2 (y): `5.5V` is not a number"),
        (CLEAN.replace("5.5", "inf"), "line 4, column 2"),
        (CLEAN.replace("1,2.5", "#DIV/0!,2.5"), "line 2, column 1"),
        (CLEAN.replace('.', ","), "line 2 has 3 cells"),
        ("x\ty\n1\t1,250\n2\t980\n".into(), "thousands separator"),
        ("x;y\n1;1.250\n2;980,5\n".into(), "line 3, column 2 (y): `980,5` mixes"),
        ("x;y\n1;1.250,5\n".into(), "is not a number"),
        ("x y z\n1 2 3\n2 4\n".into(), "line 3 has 2 cells"),
        ("x,y,note\n1,2,\"5 in\n2,3,b\n3,4,c\n".into(), "line 2: a quote opens"),
        ("x,y,y\n1,2,3\n".into(), "several columns could be `y`"),
        (
            CLEAN.replace("x,y", "time,y"),
            "`x` is neither a variable nor a column (the columns are: time, y)",
        ),
        (CLEAN.replace("x,y\n", ""), "no header line"),
        ("x,y\n".into(), "no complete rows"),
        ("X (m),xenon,y\n1,2,3\n".into(), "`x` could be the column `X (m)` or `xenon`"),
        ("x,y,a\n1,2,3\n".into(), "`a` is both a variable and a column"),
        ("x,y\n2024-01-01,1\n7,2\n".into(), "line 3, column 1 (x): `7` is not a date"),
        (format!("x,y\n{}", "1,".repeat(3 << 20)), "line 2 is longer than the limit"),
        ("x,y\n1,\u{1b}[2J\n".into(), "`\\u001b[2J` is not a number"),
        ("x;y\n1;500\n2;1.000\n".into(), "thousands separator"),
        ("x\ty\n1\t\u{2212}1,000\n".into(), "thousands separator"),
        ("id,x,y\nA,1,2\n#2,2,40\n".into(), "line 3: `#2` may start a comment"),
        ("x,y,z\n1,2,100\n2,100\n".into(), "line 3 has 2 cells"),
    ];
    for (data, words) in mistakes {
        line(&Lab::new(), data, "").exits(2).complains("d.csv").complains(words);
    }
    line(&Lab::new(), "x\ty\n1\t1,250\n2\t2,250\n", "--set objective.fit.decimal=, --json")
        .exits(0);
    line(&Lab::new(), CLEAN.replace("x,y", "Δ t,y"), "--set 'objective.fit.columns.x=Δ t'")
        .exits(0)
        .prints("1.35");
}

#[test]
fn what_is_not_read_as_it_stands_is_said() {
    let labelled =
        |last: &str| format!("id,x,y\nA,1,2.5\nB,2,3.25\nC,3,5.5\nD,4,5.75\nE,5,8\n{last}\n");
    let dates =
        "x,y\n2024-02-28,2.5\n2024-02-29,3.25\n2024-03-01,5.5\n2024-03-02,5.75\n2024-03-03,8\n";
    let clock = "x,y\n23:59:58,2.5\n23:59:59,3.25\n0:00:00,5.5\n00:00:01,5.75\n00:00:02,8\n";
    let cases = [
        (labelled("Total,15,25\nMean:,3,5"), "Line 8 sums up the other rows", 0.95),
        (labelled("Alle,15,25"), "Line 7 sums up the other rows", 0.95),
        (CLEAN.replace("x,y", "x,Y [mV]"), "`y` is the column `Y [mV]`", 0.95),
        (dates.into(), "`x` is in days since 2024-02-28", 2.3),
        (clock.into(), "`x` is in seconds since 23:59:58", 2.3),
    ];
    for (data, said, intercept) in cases {
        let result = line(&Lab::new(), data, "--json").exits(0).complains(said).json();
        assert_best_at(&result, &[[intercept, 1.35]], 1e-9);
        assert!(result["warnings"].to_string().contains(said));
    }
}

#[test]
fn a_header_in_another_encoding_names_the_key_to_set() {
    let lab = Lab::new();
    lab.write("d.csv", [b"Temp\xe9rature", &CLEAN.as_bytes()[1..]].concat());
    let command = "run --fit 'y ~ a + b*Température' --data d.csv --var a,b";
    lab.deepigen(command).exits(2).complains("objective.fit.encoding to windows-1252");
    lab.deepigen(&format!("{command} --set objective.fit.encoding=windows-1252"))
        .exits(0)
        .prints("1.35");
}

#[test]
fn a_row_where_the_model_is_never_defined_is_named() {
    let lab = Lab::new();
    lab.write("d.csv", CLEAN.replace("3,5.5", "0,5.5"));
    for model in ["a*log(x)", "a/x"] {
        lab.deepigen(&format!("run --fit 'y ~ {model}' --data d.csv --var a"))
            .exits(2)
            .complains("line 4: the model is undefined at x = 0");
    }
    lab.deepigen("run --fit 'y ~ log(x - a)' --data d.csv --var a").exits(0);
}

#[test]
fn a_piped_table_is_kept_for_the_report_and_a_resume() {
    let lab = Lab::new();
    lab.write("d.csv", CLEAN);
    lab.shell("cat d.csv | deepigen run --fit 'y ~ a + b*x' --data - --var a,b --out r; rm d.csv; deepigen report r").exits(0);
    assert!(lab.read("r/report.html").contains("The data and the fit"));
    lab.deepigen("resume r").exits(0).prints("1.35");
}

/// A workbook whose second sheet, `Data`, has these `rows` of XML under the header x, y.
pub fn workbook(rows: &str) -> Vec<u8> {
    const KINDS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    const SHEETS: &str = r#"<sheet name="Notes" r:id="a"/><sheet name="Data" r:id="b"/>"#;
    let text = |place: &str, text: &str| {
        format!(r#"<c r="{place}" t="inlineStr"><is><t>{text}</t></is></c>"#)
    };
    let sheet = |rows: String| format!("<worksheet><sheetData>{rows}</sheetData></worksheet>");
    let link = |id: &str, kind: &str, target: &str| {
        format!(r#"<Relationship Id="{id}" Type="{KINDS}/{kind}" Target="{target}"/>"#)
    };
    let links = |links: String| format!("<Relationships>{links}</Relationships>");
    let to_sheet = |id: &str| link(id, "worksheet", &format!("worksheets/{id}.xml"));
    let header = text("B3", "x") + &text("D3", "y");
    let parts = [
        ("_rels/.rels", links(link("w", "officeDocument", "xl/workbook.xml"))),
        ("xl/workbook.xml", format!("<workbook><sheets>{SHEETS}</sheets></workbook>")),
        ("xl/_rels/workbook.xml.rels", links(to_sheet("a") + &to_sheet("b"))),
        ("xl/worksheets/a.xml", sheet(format!(r#"<row r="1">{}</row>"#, text("A1", "In May")))),
        ("xl/worksheets/b.xml", sheet(format!(r#"<row r="3">{header}</row>{rows}"#))),
    ];
    let mut workbook = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, content) in parts {
        workbook.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        workbook.write_all(content.as_bytes()).unwrap();
    }
    workbook.finish().unwrap().into_inner()
}

pub fn clean_rows() -> String {
    let row = |(line, row): (usize, &str)| {
        let (x, y) = row.split_once(',').unwrap();
        format!(
            r#"<row r="{line}"><c r="B{line}"><v>{x}</v></c><c r="D{line}"><v>{y}</v></c></row>"#
        )
    };
    (4..).zip(CLEAN.lines().skip(1)).map(row).collect()
}

#[test]
fn a_workbook_is_read_from_the_sheet_that_has_the_columns() {
    let (lab, bytes) = (Lab::new(), workbook(&clean_rows()));
    let result = line(&lab, &bytes, "--json --out r").exits(0).complains("the sheet `Data`").json();
    assert_best_at(&result, &[[0.95, 1.35]], 1e-9);
    assert_eq!(lab.table("r/fitted.csv")[0]["line"], "4");
    line(&lab, &bytes[..bytes.len() / 2], "").exits(2).complains("not an .xlsx workbook");
    let far_corner = r#"<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>"#;
    line(&lab, workbook(far_corner), "").exits(2).complains("limit of 256 MB");
}

#[test]
fn minutes_and_seconds_follow_the_header() {
    let lab = Lab::new();
    let rows = "0:00,1\n12:30,2.5\n25:00,4\n";
    let result = line(&lab, format!("x (mm:ss),[y] (mM)\n{rows}"), "--json").exits(0).json();
    assert_best_at(&result, &[[1.0, 0.002]], 1e-9);
    line(&lab, "x,y\n0:00,1\n12:30,2.5\n", "").exits(0).complains("hours:minutes");
}

#[test]
fn errors_that_are_too_small_for_the_scatter_are_named() {
    line(&Lab::new(), CLEAN, "--set objective.fit.sigma=0.001")
        .exits(0)
        .prints("as much as sigma says");
}
