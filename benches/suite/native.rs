//! The cases' objectives in plain Rust, for peers that take a closure.

use std::f64::consts::{LN_2, PI, SQRT_2, TAU};

use crate::cases;
use crate::landscapes::{self as shapes, Shape};

/// The value to minimize, and the violation of the constraints.
pub type Native = Box<dyn Fn(&[f64]) -> (f64, f64) + Sync + Send>;

/// `max` is the upper bound of each of the `n` variables.
pub fn objective(name: &str, n: usize, max: f64, seed: u64) -> Native {
    let free = |shape: Shape| -> Native { Box::new(move |x| (shape(x), 0.0)) };
    let rotated = |shape: Shape| -> Native {
        let placement = cases::placement(n, max, seed);
        Box::new(move |x| (shape(&placement.rotate(&placement.offset(x))), 0.0))
    };
    let family = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == ' ');
    match family.trim_start_matches("CEC ").trim_start_matches(|c: char| !c.is_alphabetic()) {
        "STALAGMITE" => free(|x| -x.iter().map(stalagmite).product::<f64>()),
        "Keane" => Box::new(keane),
        "rotated Rastrigin" => rotated(shapes::rastrigin),
        "rotated Ackley" => rotated(ackley),
        "rotated Griewank" => rotated(shapes::griewank),
        "rotated Levy" => rotated(levy),
        "rotated Rosenbrock" => rotated(shapes::rosenbrock),
        "Schwefel" => {
            free(|x| x.iter().map(|x| 418.982_887_272_433_8 - x * x.abs().sqrt().sin()).sum())
        }
        "Lennard-Jones" => free(cluster),
        "welded-beam" => Box::new(welded_beam),
        "spring" => Box::new(spring),
        "pressure-vessel" => Box::new(pressure_vessel),
        "gear-train" => free(|x| {
            (1.0 / 6.931 - x[0].round() * x[1].round() / (x[2].round() * x[3].round())).powi(2)
        }),
        "trap" => free(trap),
        "equal maxima" => free(|x| -(5.0 * PI * x[0]).sin().powi(6)),
        "uneven maxima" => free(uneven_maxima),
        "Himmelblau" => {
            free(|x| (x[0] * x[0] + x[1] - 11.0).powi(2) + (x[0] + x[1] * x[1] - 7.0).powi(2))
        }
        "camel" => free(camel),
        "Shubert" => free(|x| x.iter().map(shubert).product()),
        "Vincent" => {
            free(|x| -x.iter().map(|x| (10.0 * x.ln()).sin()).sum::<f64>() / x.len() as f64)
        }
        "Rastrigin grid" => {
            free(|x| 20.0 + 9.0 * (6.0 * PI * x[0]).cos() + 9.0 * (8.0 * PI * x[1]).cos())
        }
        other => panic!("{other} has no native objective"),
    }
}

/// The total by which `excesses` exceed zero.
fn violation<const N: usize>(excesses: [f64; N]) -> f64 {
    excesses.iter().map(|excess| excess.max(0.0)).sum()
}

fn stalagmite(x: &f64) -> f64 {
    (5.1 * PI * x + 0.5).sin().powi(6) * (-4.0 * LN_2 * (x - 0.0667).powi(2) / 0.64).exp()
}

fn keane(x: &[f64]) -> (f64, f64) {
    let (mut fourths, mut product, mut weighted) = (0.0, 1.0, 0.0);
    for (i, x) in x.iter().enumerate() {
        let square = x.cos().powi(2);
        fourths += square * square;
        product *= square;
        weighted += (i + 1) as f64 * x * x;
    }
    (
        -(fourths - 2.0 * product).abs() / weighted.sqrt().max(1e-300),
        violation([0.75 - x.iter().product::<f64>(), x.iter().sum::<f64>() - 7.5 * x.len() as f64]),
    )
}

fn ackley(z: &[f64]) -> f64 {
    let waves = z.iter().map(|z| (TAU * z).cos()).sum::<f64>() / z.len() as f64;
    20.0 - 20.0 * (-0.2 * (shapes::sphere(z) / z.len() as f64).sqrt()).exp() + 1f64.exp()
        - waves.exp()
}

fn levy(z: &[f64]) -> f64 {
    let term = |w: f64| w * w * (1.0 + 10.0 * (PI * (1.0 + w) + 1.0).sin().powi(2));
    z.iter().map(|z| term(z / 4.0)).sum()
}

fn cluster(x: &[f64]) -> f64 {
    let (atoms, mut energy) = (x.as_chunks::<3>().0, 0.0);
    for (i, a) in atoms.iter().enumerate() {
        for b in &atoms[..i] {
            let pull = (0..3).map(|k| (a[k] - b[k]).powi(2)).sum::<f64>().powi(-3);
            energy += 4.0 * pull * (pull - 1.0);
        }
    }
    energy
}

fn welded_beam(x: &[f64]) -> (f64, f64) {
    let (h, l, t, b) = (x[0], x[1], x[2], x[3]);
    let (load, span, young, rigidity) = (6000.0, 14.0_f64, 30e6_f64, 12e6);
    let arm = (l * l / 4.0 + ((h + t) / 2.0).powi(2)).sqrt();
    let inertia = 2.0 * SQRT_2 * h * l * (l * l / 12.0 + ((h + t) / 2.0).powi(2));
    let (direct, torsion) = (load / (SQRT_2 * h * l), load * (span + l / 2.0) * arm / inertia);
    let buckling = 4.013 * young * t * b.powi(3) / 6.0 / span.powi(2)
        * (1.0 - t / (2.0 * span) * (young / (4.0 * rigidity)).sqrt());
    let bar = 0.04811 * t * b * (span + l);
    let excesses = [
        (direct * direct + direct * torsion * l / arm + torsion * torsion).sqrt() - 13_600.0,
        6.0 * load * span / (b * t * t) - 30_000.0,
        h - b,
        0.10471 * h * h + bar - 5.0,
        0.125 - h,
        4.0 * load * span.powi(3) / (young * t.powi(3) * b) - 0.25,
        load - buckling,
    ];
    (1.10471 * h * h * l + bar, violation(excesses))
}

fn spring(x: &[f64]) -> (f64, f64) {
    let (wire, coil, turns) = (x[0], x[1], x[2]);
    let stress = (4.0 * coil * coil - wire * coil) / (12_566.0 * wire.powi(3) * (coil - wire));
    let excesses = [
        1.0 - coil.powi(3) * turns / (71_785.0 * wire.powi(4)),
        stress + 1.0 / (5_108.0 * wire * wire) - 1.0,
        1.0 - 140.45 * wire / (coil * coil * turns),
        (wire + coil) / 1.5 - 1.0,
    ];
    ((turns + 2.0) * coil * wire * wire, violation(excesses))
}

fn pressure_vessel(x: &[f64]) -> (f64, f64) {
    let ([shell, head], r, l) = ([x[0], x[1]].map(|x| (16.0 * x).round() / 16.0), x[2], x[3]);
    let volume = PI * r * r * (l + 4.0 / 3.0 * r);
    (
        0.6224 * shell * r * l + 1.7781 * head * r * r + shell * shell * (3.1661 * l + 19.84 * r),
        violation([0.0193 * r - shell, 0.00954 * r - head, 1_296_000.0 - volume, l - 240.0]),
    )
}

fn trap(x: &[f64]) -> f64 {
    // Each piece ends somewhere, and is zero somewhere.
    #[rustfmt::skip]
    const PIECES: [(f64, f64, f64); 7] = [
        (2.5, 2.5, 80.0), (5.0, 2.5, 64.0), (7.5, 7.5, 64.0), (12.5, 7.5, 28.0),
        (17.5, 17.5, 28.0), (22.5, 17.5, 32.0), (27.5, 27.5, 32.0),
    ];
    let (_, zero, slope) = PIECES.iter().find(|p| x[0] < p.0).unwrap_or(&(30.0, 27.5, 80.0));
    -slope * (x[0] - zero).abs()
}

fn uneven_maxima(x: &[f64]) -> f64 {
    -(-2.0 * LN_2 * ((x[0] - 0.08) / 0.854).powi(2)).exp()
        * (5.0 * PI * (x[0].powf(0.75) - 0.05)).sin().powi(6)
}

fn camel(x: &[f64]) -> f64 {
    let (xx, yy) = (x[0] * x[0], x[1] * x[1]);
    (4.0 - 2.1 * xx + xx * xx / 3.0) * xx + x[0] * x[1] + (4.0 * yy - 4.0) * yy
}

fn shubert(x: &f64) -> f64 {
    (1..=5).map(f64::from).map(|j| j * ((j + 1.0) * x + j).cos()).sum()
}
