//! Curve fits, against regressions worked out by hand.

use serde_json::{Value, json};

use crate::support::*;

const CLEAN: &str = "x,y\n1,2.5\n2,3.25\n3,5.5\n4,5.75\n5,8\n";

fn line(lab: &Lab, data: impl AsRef<[u8]>, flags: &str) -> Done {
    lab.write("d.csv", data);
    lab.deepigen(&format!(
        "run --fit 'y ~ a + b*x' --data d.csv --var a=-50..50 --var b=-50..50 {flags}"
    ))
}

fn fit(data: &str, model: &str, ranges: &[(&str, f64, f64)], changes: Value) -> Value {
    let lab = Lab::new();
    lab.write("d.csv", data);
    let config = json!({"objective": {"fit": {"data": "d.csv", "model": model}}, "variables": variables(ranges)});
    lab.run(&with(config, changes), "").exits(0).json()
}

#[test]
fn a_straight_line_has_its_textbook_estimates_and_errors() {
    // The means are 3 and 5, Sxx = 10, Sxy = 13.5 and Syy = 19.125.
    let (result, squares) =
        (line(&Lab::new(), CLEAN, "--json").exits(0).json(), 19.125 - 13.5 * 1.35);
    let deviation = f64::sqrt(squares / 3.0);
    assert_best_at(&result, &[[0.95, 1.35]], 1e-7);
    assert_near(&result["fit"]["sum_of_squares"], squares, 1e-12);
    assert_near(&result["fit"]["residual_standard_deviation"], deviation, 1e-12);
    assert_near(&result["optima"][0]["standard_errors"]["b"], deviation / 10f64.sqrt(), 1e-10);
    assert_near(&result["optima"][0]["standard_errors"]["a"], deviation * 1.1f64.sqrt(), 1e-10);
    line(&Lab::new(), CLEAN, "")
        .prints("standard error")
        .prints("0.173205")
        .prints("5 used, 0 left out");
}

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
    ];
    let expected = line(&lab, CLEAN, "--json").json();
    for variant in variants {
        assert_eq!(
            timeless(line(&lab, &variant, "--json").exits(0).json()),
            timeless(expected.clone()),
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
fn swapped_exponentials_are_both_listed() {
    let lab = Lab::new();
    let result = lab
        .shell("deepigen init decay >&2; deepigen run --config decay.json --json")
        .exits(0)
        .json();
    let [a, b, c, d] = coordinates(&result["optima"][0])[..] else { panic!() };
    assert_best_at(&result, &[[a, b, c, d], [c, d, a, b]], 1e-5);
    assert!((b.max(d) - 1.5).abs() < 0.1 && (b.min(d) - 0.2).abs() < 0.02);
    lab.deepigen("run --config decay.json").prints("2 fits are equally good");
}

#[test]
fn a_parameter_on_its_bound_or_undetermined_is_named() {
    let bound = fit(CLEAN, "y ~ a + b*x", &[("a", -9.0, 9.0), ("b", 0.0, 1.0)], json!({}));
    assert_best_at(&bound, &[[2.0, 1.0]], 1e-7);
    assert_eq!(bound["fit"]["at_bound"], json!(["b"]));
    let twice = fit(
        CLEAN,
        "y ~ a + b*c*x",
        &[("a", -9.0, 9.0), ("b", 0.1, 9.0), ("c", 0.1, 9.0)],
        json!({}),
    );
    assert_eq!(twice["fit"]["undetermined"], json!(["b", "c"]));
    assert!(twice["optima"][0]["standard_errors"]["b"].is_null() && best(&twice).len() <= 10);
}

#[test]
fn weights_constraints_fixed_variables_and_formula_sides_work() {
    let weights = json!({"objective": {"fit": {"weights": "1/s^2"}}});
    let mean = fit("y,s\n1,1\n4,0.5\n", "y ~ m", &[("m", 0.0, 9.0)], weights);
    assert_best_at(&mean, &[[17.0 / 5.0]], 1e-7);
    let tied = fit(
        CLEAN,
        "y ~ a + b*x",
        &[("a", -9.0, 9.0), ("b", -9.0, 9.0)],
        json!({"constraints": ["a >= b"]}),
    );
    assert_best_at(&tied, &[[113.5 / 90.0; 2]], 1e-7);
    let log = json!({"variables": [{"name": "k", "min": 1e-9, "max": 1e3, "scale": "log"}, {"name": "p", "min": 2, "max": 2}]});
    assert_best_at(
        &fit("x,y\n1,3e-6\n2,12e-6\n5,75e-6\n", "log(y) ~ log(k) + p*log(x)", &[], log),
        &[[3e-6, 2.0]],
        1e-15,
    );
}

#[test]
fn a_large_table_is_searched_on_a_sample_and_finished_on_all_rows() {
    let rows =
        (0..20_000).map(|row| format!("{},{}\n", row / 2, 3 * (row / 2) + 5 + 2 * (row % 2) - 1));
    let data = format!("x,y\n{}", rows.collect::<String>());
    let ranges = [("a", -50.0, 50.0), ("b", -50.0, 50.0)];
    let result = fit(&data, "y ~ a + b*x", &ranges, json!({}));
    assert_best_at(&result, &[[5.0, 3.0]], 1e-6);
    assert_near(&result["optima"][0]["value"], 20_000.0, 1e-6);
    assert_eq!(
        fit(&data, "y ~ a + b*x", &ranges, json!({"stop": {"evaluations": 30}}))["evaluations"],
        30
    );
}

#[test]
fn a_large_table_lists_its_lesser_optima_too() {
    let count = |rows: u32| {
        let row = |row: u32| {
            let t = 10.0 * f64::from(row) / f64::from(rows);
            format!("{t},{}\n", (7.0 * t).sin())
        };
        let data = format!("t,y\n{}", (0..rows).map(row).collect::<String>());
        let result = fit(&data, "y ~ sin(w*t)", &[("w", 0.0, 20.0)], json!({"optima": "all"}));
        assert_best_at(&result, &[[7.0]], 1e-9);
        result["optima"].as_array().unwrap().len()
    };
    // Side lobes lie 2π/10 apart.
    assert!(count(4_096) > 25 && count(4_097) == count(4_096));
}
