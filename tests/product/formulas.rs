//! The formula language, against the standard library and differences.

use std::path::Path;

use deepigen::config::{Document, Scorer};
use deepigen::formula::{Scratch, Tape};
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::support::*;

fn compile(text: &str) -> Result<std::sync::Arc<Tape>, String> {
    let define = json!({"late": "early + 1", "early": "2*x", "n": 3, "o": [1, 2, 4], "Q": [[1, 2], [3, 4]], "f(a, x)": "a - x + y"});
    let job = Document::new(with(himmelblau(text), json!({"define": define})), Path::new(""))
        .unwrap()
        .build();
    match job.map_err(|error| error.to_string())?.scorer {
        Scorer::Formula(tape) => Ok(tape),
        _ => unreachable!(),
    }
}

fn at(tape: &Tape, point: [f64; 2]) -> Vec<f64> {
    tape.evaluate(&[&point], true, &mut Scratch::default()).remove(0)
}

type Reference = fn(f64, f64) -> f64;

const TABLE: [(&str, Reference); 33] = [
    ("-x^2 - -y", |x, y| -(x * x) + y),
    ("2^x^2", |x, _| 2f64.powf(x * x)),
    ("x**-3 + x^0.5 + x^7", |x, _| x.powi(-3) + x.sqrt() + x.powi(7)),
    ("x^y", f64::powf),
    ("x - y - 1 + x / y / 3 * 2", |x, y| x - y - 1.0 + x / y / 3.0 * 2.0),
    ("1.5e1*x + .5 + 2. * pi", |x, _| 15.0 * x + 0.5 + std::f64::consts::TAU),
    ("sin(9*x)", |x, _| (9.0 * x).sin()),
    ("cos(9*x)", |x, _| (9.0 * x).cos()),
    ("tan(x)", |x, _| x.tan()),
    ("asin(x) + 2*acos(y)", |x, y| x.asin() + 2.0 * y.acos()),
    ("atan(x) + arctan(y)", |x, y| x.atan() + y.atan()),
    ("atan2(x, -y)", |x, y| x.atan2(-y)),
    ("sinh(x) * cosh(y)", |x, y| x.sinh() * y.cosh()),
    ("tanh(x)", |x, _| x.tanh()),
    ("exp(-5*x)", |x, _| (-5.0 * x).exp()),
    ("log(x) + 2*ln(y)", |x, y| x.ln() + 2.0 * y.ln()),
    ("log10(x)", |x, _| x.log10()),
    ("sqrt(x*y)", |x, y| (x * y).sqrt()),
    ("abs(x - y)", |x, y| (x - y).abs()),
    ("floor(9*x) + 10*ceil(9*y)", |x, y| (9.0 * x).floor() + 10.0 * (9.0 * y).ceil()),
    ("round(9*x)", |x, _| (9.0 * x).round()),
    ("min(x, y, 0.5)", |x, y| x.min(y).min(0.5)),
    ("max(x, y)", f64::max),
    ("if(x < y, x*y, -y)", |x, y| if x < y { x * y } else { -y }),
    ("if(0.3 <= x <= 0.6, 1, 0) + if(x != y, x, 9)", |x, _| {
        f64::from((0.3..=0.6).contains(&x)) + x
    }),
    (
        "if(x > y, sqrt(x - y), log(y - x))",
        |x, y| if x > y { (x - y).sqrt() } else { (y - x).ln() },
    ),
    ("sum(i=1..n, o[i] * x^i)", |x, _| x + 2.0 * x * x + 4.0 * x.powi(3)),
    ("prod(i=2..n, x + o[n - i + 1])", |x, _| (x + 2.0) * (x + 1.0)),
    ("sum(i=1..2, sum(j=1..i, Q[i][j] * x))", |x, _| 8.0 * x),
    ("sum(i=1..0, x) + prod(i=1..0, y)", |_, _| 1.0),
    ("sum(i=1..n, if(i > 1, o[i-1], 0))", |_, _| 3.0),
    ("late * early", |x, _| (2.0 * x + 1.0) * 2.0 * x),
    ("f(x, 3) * f(1, x)", |x, y| (x - 3.0 + y) * (1.0 - x + y)),
];

#[test]
fn values_match_the_standard_library_and_gradients_match_differences() {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let points: Vec<[f64; 2]> =
        (0..19).map(|_| [rng.random_range(0.1..0.9), rng.random_range(0.1..0.9)]).collect();
    for (text, reference) in TABLE {
        let tape = compile(text).unwrap();
        let slices: Vec<&[f64]> = points.iter().map(|point| &point[..]).collect();
        for (row, &[x, y]) in
            tape.evaluate(&slices, true, &mut Scratch::default()).iter().zip(&points)
        {
            let h = 1e-7;
            let slopes = [
                reference(x + h, y) - reference(x - h, y),
                reference(x, y + h) - reference(x, y - h),
            ];
            let expected = [
                (reference(x, y), 1e-13),
                (slopes[0] / (2.0 * h), 1e-6),
                (slopes[1] / (2.0 * h), 1e-6),
            ];
            for (found, (expected, tolerance)) in row.iter().zip(expected) {
                assert!(
                    (found - expected).abs() <= tolerance * (1.0 + expected.abs()),
                    "{text} at {x}, {y}: {found}, not {expected}"
                );
            }
            assert_eq!(*row, at(&tape, [x, y]), "{text} depends on its batch");
        }
    }
}

#[test]
fn constants_follow_the_precedence_of_mathematics() {
    for (text, value) in [
        ("-3^2", -9.0),
        ("2^3^2", 512.0),
        ("2^-1", 0.5),
        ("2*-3", -6.0),
        ("8/4/2", 1.0),
        ("1/2", 0.5),
    ] {
        assert_eq!(at(&compile(text).unwrap(), [0.0; 2])[0], value, "{text}");
    }
}

#[test]
fn the_vector_kernels_are_within_two_units_of_the_last_place() {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(2);
    for (text, exact) in
        [("sin(x)", f64::sin as fn(f64) -> f64), ("cos(x)", f64::cos), ("exp(x)", f64::exp)]
    {
        let tape = compile(text).unwrap();
        let drawn = (0..50_000)
            .map(|_| rng.random_range(-1.0..1.0) * 10f64.powf(rng.random_range(-8.0..8.0)));
        let turns = (0..2_000).map(|k| f64::from(k * 311) * std::f64::consts::FRAC_PI_2);
        for x in drawn.chain(turns).chain([
            0.0,
            709.7,
            710.0,
            -744.0,
            -800.0,
            f64::INFINITY,
            f64::NEG_INFINITY,
            f64::NAN,
        ]) {
            let (found, exact) = (at(&tape, [x, 0.0])[0], exact(x));
            let close = (found - exact).abs()
                <= 2.0 * f64::EPSILON * exact.abs() + 1e-24 * f64::from(text != "exp(x)");
            assert!(
                close || found == exact || (found.is_nan() && exact.is_nan()),
                "{text} at {x}: {found}, not {exact}"
            );
        }
    }
}

#[test]
fn undefined_values_pass_through_comparisons() {
    for text in ["min(log(x), 1)", "max(1, log(x))", "if(log(x) < 1, 2, 3)"] {
        assert!(at(&compile(text).unwrap(), [-1.0, 0.0])[0].is_nan(), "{text}");
    }
}

#[test]
fn each_mistake_is_named() {
    let mistakes = [
        ("2x", "write `*` to multiply"),
        ("(x + 1", "expected `)`, found the end"),
        ("x + é$", "found `$`"),
        ("erly", "did you mean `early`?"),
        ("o", "a vector"),
        ("x[1]", "takes no index"),
        ("o[4]", "index 4 is outside 1..3"),
        ("o[0]", "index 0 is outside 1..3"),
        ("o[x]", "cannot depend on a variable"),
        ("o[1.5]", "whole number"),
        ("Q[1]", "a matrix"),
        ("sin(x, y)", "takes 1 argument, not 2"),
        ("f(1)", "takes 2 arguments"),
        ("x < y", "a comparison belongs"),
        ("if(x, 1, 2)", "a condition is a comparison"),
        ("sum(x, y)", "i=1..n"),
        ("1e999", "too large"),
    ];
    for (text, words) in mistakes {
        let message = compile(text).unwrap_err();
        assert!(message.contains(words) && message.contains('^'), "{text}: {message}");
    }
}
