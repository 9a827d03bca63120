//! The formula language, against the standard library, mpmath and differences.

use std::f64::consts::PI;

use deepigen::formula::{Scratch, Tape};
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::support::*;

fn compile(text: &str) -> Result<std::sync::Arc<Tape>, String> {
    let define = json!({"late": "early + 1", "early": "2*x", "n": 3, "o": [1, 2, 4], "Q": [[1, 2], [3, 4]], "f(a, x)": "a - x + y"});
    tape_of(with(himmelblau(text), json!({"define": define})))
}

type Reference = fn(f64, f64) -> f64;

const TABLE: [(&str, Reference); 39] = [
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
    ("expm1(x) + 2*log1p(y)", |x, y| x.exp() - 1.0 + 2.0 * (1.0 + y).ln()),
    ("log2(x) + cbrt(-y)", |x, y| x.ln() / 2f64.ln() - y.powf(1.0 / 3.0)),
    ("sign(x - y) * x", |x, y| if x > y { x } else { -x }),
    ("mod(-5*x, y)", |x, y| (-5.0 * x).rem_euclid(y)),
    ("hypot(x, -y, 2)", |x, y| (x * x + y * y + 4.0).sqrt()),
    ("gamma(x) * gamma(1 - x)", |x, _| PI / (PI * x).sin()),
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

fn assert_close(found: f64, exact: f64, tolerance: f64, what: &str) {
    assert!((found - exact).abs() <= tolerance, "{what}: {found:e}, not {exact:e}");
}

#[test]
fn special_functions_and_their_slopes_match_mpmath() {
    let cases: [(&str, f64, f64, f64); _] = [
        ("erf(x)", -0.7, -0.6778011938374184, 0.6912748604105386),
        ("erf(x)", 2.0, 0.9953222650189527, 0.020666985354092053),
        ("erfc(x)", -0.7, 1.6778011938374184, -0.6912748604105386),
        ("erfc(x)", 20.0, 5.395865611607901e-176, -2.1610374743867984e-174),
        ("gamma(x)", 0.3, 2.991568987687591, -10.47804284175852),
        ("gamma(x)", -2.5, -0.9453087204829419, -1.0428235924606153),
        ("gamma(x)", 150.5, 4.661072627097378e+261, 2.335494364522892e+262),
        ("lgamma(x)", 1e-07, 16.118095593236763, -10000000.5772155),
        ("lgamma(x)", -2.5, -0.056243716497674054, 1.103156640645243),
        ("lgamma(x)", 100000000.0, 1742068066.1038346, 18.420680738952367),
        ("expm1(x)", 1e-12, 1.0000000000005e-12, 1.000000000001),
        ("expm1(x)", -40.0, -1.0, 4.248354255291589e-18),
        ("log1p(x)", 1e-12, 9.999999999995e-13, 0.999999999999),
        ("log1p(x)", -0.75, -1.3862943611198906, 4.0),
        ("log2(x)", 7.0, 2.807354922057604, 0.2060992915555662),
        ("cbrt(x)", -5.0, -1.709975946676697, 0.11399839644511313),
    ];
    for (text, x, value, slope) in cases {
        for (found, exact) in at(&compile(text).unwrap(), [x, 0.0]).into_iter().zip([value, slope])
        {
            assert_close(found, exact, 1e-13 * exact.abs(), &format!("{text} at {x}"));
        }
    }
}

#[test]
fn signs_remainders_and_lengths_are_as_in_python() {
    for (text, point, value) in [
        ("mod(x, y)", [7.0, 3.0], 1.0),
        ("mod(x, y)", [-7.0, 3.0], 2.0),
        ("mod(x, y)", [7.0, -3.0], -2.0),
        ("mod(x, y)", [-7.0, -3.0], -1.0),
        ("mod(x, y)", [6.0, -3.0], 0.0),
        ("mod(x, y)", [1.0, 0.1], 0.09999999999999995),
        ("sign(x)", [0.0, 0.0], 0.0),
        ("sign(x)", [-1e-300, 0.0], -1.0),
        ("hypot(x, y)", [-1e200, 1.0], 1e200),
    ] {
        assert_eq!(at(&compile(text).unwrap(), point)[0], value, "{text} at {point:?}");
    }
}

#[test]
fn undefined_values_pass_through_special_functions() {
    let unary = ["erf", "erfc", "gamma", "lgamma", "sign", "expm1", "log1p", "log2", "cbrt"];
    let others = ["mod(x, 1)", "mod(1, x)", "mod(1, y)", "hypot(1/y, x)", "hypot(x, 1/y)"];
    for text in unary.map(|name| format!("{name}(x)")).into_iter().chain(others.map(String::from)) {
        assert!(at(&compile(&text).unwrap(), [f64::NAN, 0.0])[0].is_nan(), "{text}");
    }
}

/// x, sigma and gamma; then the value and the slope by each, from mpmath at 120 digits.
#[rustfmt::skip]
const VOIGT: [([f64; 3], [f64; 4]); 11] = [
    ([0.0, 1.0, 1.0], [0.2087092805203677, 0.0, -0.0991086748569447, -0.10960060566342299]),
    ([-0.7, 1.3, 0.4], [0.21783582518454742, 0.07023426824054681, -0.09842403177113833, -0.10180149028421204]),
    ([3e-09, 1e-09, 2e-10], [15125554.400947832, -2.1043381076768868e+16, 3.806169751185512e+16, 4.971445658751826e+16]),
    ([9.9, 1.0, 0.01], [3.3526063065366064e-05, -6.996761879059283e-06, 2.215890335079798e-06, 0.0033525989202241036]),
    ([10.1, 1.0, 0.01], [3.216979903013069e-05, -6.571863668517419e-06, 2.0362928682934675e-06, 0.003216973115360177]),
    ([11.0, 1.0, 1e-25], [2.3886939596363388e-27, -2.3357373253771904e-26, 2.5427253712572763e-25, 0.002698747061269853]),
    ([0.5, 0.01, 2.0], [0.1497901924675054, -0.03524099551148489, -0.0005390122879432728, -0.06608215229444177]),
    ([-1000000.0, 1.0, 0.5], [1.59154943092333e-13, 3.1830988618554137e-19, 9.549296585601255e-25, 3.183098861845069e-13]),
    ([1.5, 0.0, 0.5], [0.06366197723675814, -0.07639437268410976, 0.0, 0.10185916357881301]),
    ([1.5, 2.0, 0.0], [0.15056871607740221, -0.05646326852902583, -0.03293690664193173, -0.04233523882629347]),
    ([15.0, 1.0, 0.0], [5.530709549844416e-50, -8.296064324766625e-49, 1.2388789391651493e-47, 0.0014340061765181103]),
];

fn voigt() -> std::sync::Arc<Tape> {
    let ranges = ["x", "sigma", "gamma"].map(|name| (name, 0.0, 1.0));
    tape_of(formula("voigt(x, sigma, gamma)", &ranges)).unwrap()
}

#[test]
fn the_voigt_profile_and_its_slopes_match_mpmath() {
    let tape = voigt();
    for (point, [value, slopes @ ..]) in VOIGT {
        let (found, what) = (at(&tape, point), format!("voigt at {point:?}"));
        assert_close(found[0], value, 1e-13 * value, &what);
        // Every slope carries the rounding of the value over the largest argument.
        let rounding = 1e-14 * value / point.iter().fold(0.0, |size, x| x.abs().max(size));
        for (&found, exact) in found[1..].iter().zip(slopes) {
            assert_close(found, exact, 1e-11 * exact.abs() + rounding, &what);
        }
    }
}

#[test]
fn the_voigt_profile_needs_widths_that_are_not_negative() {
    let (tape, nan) = (voigt(), f64::NAN);
    let negative = [[3.0, -1.0, 1.0], [3.0, 1.0, -1.0], [0.0, -1.0, -1.0], [0.5, 0.0, -1.0]];
    for point in negative.into_iter().chain([[nan, 1.0, 1.0], [1.0, nan, 1.0], [1.0, 1.0, nan]]) {
        assert!(at(&tape, point)[0].is_nan(), "{point:?}");
    }
    assert_eq!(at(&tape, [1.0, 0.0, 0.0])[0], 0.0);
    assert_eq!(at(&tape, [f64::INFINITY, 1.0, 1.0])[0], 0.0);
}

#[test]
fn a_users_names_come_before_those_of_functions() {
    let config = formula("gamma(gamma) + sign * mod(1, 2) + voigt(2)", &[("gamma", 1.0, 9.0)]);
    let define = json!({"sign": 100, "mod(a, b)": "a + b", "voigt(t)": "1000*t"});
    let tape = tape_of(with(config, json!({"define": define}))).unwrap();
    assert_eq!(at(&tape, [4.0])[0], 6.0 + 300.0 + 2000.0);

    let lab = Lab::new();
    lab.write("d.csv", "gamma,sign\n1,3\n2,6\n3,9\n");
    let fit = lab.deepigen("run --fit sign~mod*gamma --data d.csv --var mod=0..9 --json").exits(0);
    assert_near(&fit.json()["optima"][0]["point"]["mod"], 3.0, 1e-9);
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
        ("hypot(x)", "takes 2 or more arguments, not 1"),
        ("mod(x, y, 2)", "takes 2 arguments, not 3"),
        ("voigt(x, y)", "takes 3 arguments, not 2"),
        ("voight(x, y, 1)", "did you mean `voigt`?"),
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
