//! Problems whose structure has to be learned: funnels that are not round, and shuffled groups.

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::cases::{Case, boxed, placement};
use crate::landscapes::Placement;
use crate::trial::Answer;

/// A formula in z(j), whose minimum is 0, and the half width of its usual box.
#[derive(Clone, Copy)]
pub struct Funnel(pub &'static str, pub &'static str, pub f64);

pub const RASTRIGIN: Funnel =
    Funnel("Rastrigin", "sum(j=1..n, z(j)^2 + 10 - 10*cos(2*pi*z(j)))", 5.12);
pub const LOPSIDED: Funnel = Funnel(
    "lopsided Rastrigin",
    "sum(j=1..n, if(z(j) > 0, 2, 1)*z(j)^2 + 10 - 10*cos(2*pi*z(j)))",
    5.12,
);
pub const ACKLEY: Funnel = Funnel(
    "Ackley",
    "20 - 20*exp(-0.2*sqrt(sum(j=1..n, z(j)^2)/n)) + exp(1) - exp(sum(j=1..n, cos(2*pi*z(j)))/n)",
    32.768,
);
pub const GRIEWANK: Funnel =
    Funnel("Griewank", "1 + sum(j=1..n, z(j)^2)/4000 - prod(j=1..n, cos(z(j)/sqrt(j)))", 600.0);
pub const LEVY: Funnel =
    Funnel("Levy", "sum(j=1..n, (z(j)/4)^2 * (1 + 10*sin(pi*(1 + z(j)/4) + 1)^2))", 10.0);
pub const ROSENBROCK: Funnel =
    Funnel("Rosenbrock", "sum(j=1..n-1, 100*((z(j) + 1)^2 - z(j+1) - 1)^2 + z(j)^2)", 5.0);

impl Funnel {
    /// Shifted and rotated.
    pub fn round(self, n: usize) -> Case {
        self.deformed(n, 1.0, 1.0)
    }

    /// Also so many times `steeper` one way than another, and with bounds up to so many times `wider`.
    pub fn deformed(self, n: usize, steeper: f64, wider: f64) -> Case {
        let Self(name, formula, half_width) = self;
        let config = move |seed| {
            let Placement { mut rotation, origin } = placement(n, half_width, seed);
            for (j, row) in rotation.iter_mut().enumerate() {
                row.iter_mut().for_each(|q| *q *= steeper.powf(j as f64 / (n - 1) as f64));
            }
            let mut config = boxed(formula, n, -half_width, half_width);
            config["define"] = json!({"n": n, "Q": rotation, "o": origin, "z(j)": "sum(i=1..n, Q[j][i]*(x[i] - o[i]))"});
            if wider > 1.0 {
                let mut rng = ChaCha8Rng::seed_from_u64(seed);
                let variable = |i| {
                    let bound = half_width * wider.powf(rng.random());
                    json!({"name": format!("x{i}"), "min": -bound, "max": bound})
                };
                config["variables"] = (1..=n).map(variable).collect();
                let terms: Vec<_> = (1..=n).map(|i| format!("Q[j][{i}]*(x{i} - o[{i}])")).collect();
                config["define"]["z(j)"] = terms.join(" + ").into();
            }
            config
        };
        let mut name = format!("rotated {name} {n}");
        for (factor, what) in [(steeper, "steeper"), (wider, "too wide")] {
            name.extend((factor > 1.0).then(|| format!(", {factor}× {what}")));
        }
        Case {
            name,
            config: Box::new(config),
            answer: Answer::single(0.0, 1e-6),
            budget: 400_000,
            runs: 10,
            peer: None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Wells {
    /// The lowest of ten parabolas.
    Bowls,
    /// The sum of ten Gaussians.
    Gaussians,
}

struct Well {
    centre: Vec<f64>,
    depth: f64,
    /// The inverse of its squared width.
    sharpness: f64,
}

impl Wells {
    /// One group's term, whose least value is 0, and where it has that.
    fn term(self, variables: &[usize], rng: &mut ChaCha8Rng) -> (String, Vec<f64>) {
        let size = variables.len();
        let well = |rank: usize| Well {
            centre: (0..size).map(|_| rng.random_range(-4.0..4.0)).collect(),
            depth: if rank == 0 { 3.0 } else { rng.random_range(1.0..2.7) },
            sharpness: rng.random_range(1.0..2.0) / size as f64,
        };
        let wells: Vec<Well> = (0..10).map(well).collect();
        let square = |well: &Well| {
            let gaps = variables.iter().zip(&well.centre).map(|(i, c)| format!("(x[{i}] - {c})^2"));
            format!("{}*({})", well.sharpness, gaps.collect::<Vec<_>>().join(" + "))
        };
        let each = |term: &dyn Fn(&Well) -> String| wells.iter().map(term).collect::<Vec<_>>();
        if let Self::Bowls = self {
            let bowls = each(&|well| format!("{} - {}", square(well), well.depth));
            return (format!("3 + min({})", bowls.join(", ")), wells[0].centre.clone());
        }
        let bottoms = wells.iter().map(|well| deepest_near(&wells, well.centre.clone()));
        let (depth, bottom) = bottoms.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        let gaussians = each(&|well| format!("{}*exp(-{})", well.depth, square(well)));
        (format!("{depth} - {}", gaussians.join(" - ")), bottom)
    }

    /// So many shuffled groups of `sizes` variables. Neighbouring groups are coupled with this weight.
    pub fn groups(self, count: usize, sizes: (usize, usize), coupling: f64) -> Case {
        let config = move |seed| {
            let mut rng = ChaCha8Rng::seed_from_u64(seed);
            let sizes: Vec<usize> =
                (0..count).map(|_| rng.random_range(sizes.0..=sizes.1)).collect();
            let mut variables: Vec<usize> = (1..=sizes.iter().sum()).collect();
            variables.shuffle(&mut rng);
            let (mut terms, mut gaps, mut left) = (Vec::new(), Vec::new(), &variables[..]);
            for size in sizes {
                let own = left.split_off(..size).unwrap();
                let (term, bottom) = self.term(own, &mut rng);
                terms.push(term);
                gaps.push(format!("(x[{}] - {})", own[0], bottom[0]));
            }
            terms.extend(
                gaps.windows(2).map(|pair| format!("{coupling}*({} + {})^2", pair[0], pair[1])),
            );
            boxed(&terms.join(" + "), variables.len(), -5.0, 5.0)
        };
        let of = if sizes.0 == sizes.1 {
            sizes.0.to_string()
        } else {
            format!("{} to {}", sizes.0, sizes.1)
        };
        let name =
            format!("{count} groups of {of}, {}", format!("{self:?}").replace("Bowls", "bowls"));
        Case {
            name,
            config: Box::new(config),
            answer: Answer::single(0.0, 1e-6),
            budget: 200_000,
            runs: 10,
            peer: None,
        }
    }
}

/// The depth and the place of the bottom of a sum of Gaussians, by mean shift from `place`.
fn deepest_near(wells: &[Well], mut place: Vec<f64>) -> (f64, Vec<f64>) {
    let depth = |well: &Well, place: &[f64]| {
        let square: f64 = well.centre.iter().zip(place).map(|(c, x)| (x - c).powi(2)).sum();
        well.depth * (-well.sharpness * square).exp()
    };
    for _ in 0..500 {
        let pulls: Vec<f64> =
            wells.iter().map(|well| well.sharpness * depth(well, &place)).collect();
        let mean = |i: usize| {
            wells.iter().zip(&pulls).map(|(well, pull)| pull * well.centre[i]).sum::<f64>()
        };
        place = (0..place.len()).map(|i| mean(i) / pulls.iter().sum::<f64>()).collect();
    }
    (wells.iter().map(|well| depth(well, &place)).sum(), place)
}

pub fn cluster(atoms: usize) -> Value {
    let half_width = 0.85 * (atoms as f64).cbrt();
    let energy = "sum(i=2..n, sum(j=1..i-1, 4*(r(i,j)^-6 - r(i,j)^-3)))";
    let mut config = boxed(energy, 3 * atoms, -half_width, half_width);
    config["define"] = json!({"n": atoms, "r(i,j)": "sum(k=0..2, (x[3*i-k] - x[3*j-k])^2)"});
    config
}
