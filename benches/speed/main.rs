//! Times the hot paths on one thread, each beside its plain form: `cargo bench --bench speed`.

mod plain;

use std::f64::consts::TAU;
use std::hint::black_box;
use std::path::Path;
use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode};
use deepigen::config::{Document, Scorer, read_json};
use deepigen::formula::Scratch;
use deepigen::model::Activation;
use deepigen::record::{Folder, Watcher, execute};
use deepigen::search::Progress;
use deepigen::sweep::Grid;
use plain::{Plain, Size};
use rand::{RngExt, SeedableRng};
use serde_json::json;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Benchmarks two ways to do one thing, and prints the ratio of their median times.
fn compare(criterion: &mut Criterion, name: &str, ours: &mut dyn FnMut(), plain: &mut dyn FnMut()) {
    let mut group = criterion.benchmark_group(name);
    group.sampling_mode(SamplingMode::Flat);
    let mut median = |label: &str, work: &mut dyn FnMut()| {
        let mut times = Vec::new();
        group.bench_function(label, |bencher| {
            bencher.iter_custom(|count| {
                let start = Instant::now();
                (0..count).for_each(|_| work());
                times.push(start.elapsed().as_secs_f64() / count as f64);
                start.elapsed()
            });
        });
        times.sort_by(f64::total_cmp);
        times.get(times.len() / 2).copied()
    };
    if let Some((ours, plain)) = median("deepigen", ours).zip(median("plain", plain)) {
        println!(
            "ratio: {name}: {:.1} times as fast as plain ({:.3} ms against {:.3})\n",
            plain / ours,
            1e3 * ours,
            1e3 * plain
        );
    }
}

fn training(criterion: &mut Criterion) {
    let sizes =
        [("small", [32, 1, 8, 16]), ("mid", [256, 8, 16, 32]), ("large", [1024, 16, 64, 64])];
    for (name, [population, heads, value_dim, key_dim]) in sizes {
        let activation = Activation::DoubleSigmoid;
        let size = Size {
            population,
            heads,
            value_dim,
            key_dim,
            bits: 32,
            hidden: 32,
            embed: true,
            activation,
        };
        let (mut network, batches) = (size.network(), [1, 2, 3].map(|seed| size.batch(seed)));
        let mut plain = Plain::like(&network, size).unwrap();
        let (mut ours, mut theirs) = (batches.iter().cycle(), batches.iter().cycle());
        compare(
            criterion,
            &format!("training step, {name}"),
            &mut || drop(black_box(plain::step(&mut network, ours.next().unwrap()))),
            &mut || drop(black_box(plain.step(theirs.next().unwrap()).unwrap())),
        );
    }
}

fn formulas(criterion: &mut Criterion) {
    let config = json!({"objective": {"builtin": "rastrigin"}, "dimensions": 100});
    let Scorer::Formula(tape) =
        Document::new(config, Path::new("")).unwrap().build().unwrap().scorer
    else {
        return;
    };
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let points: Vec<Vec<f64>> =
        (0..256).map(|_| (0..100).map(|_| rng.random_range(-5.12..5.12)).collect()).collect();
    let (points, mut scratch): (Vec<&[f64]>, _) =
        (points.iter().map(Vec::as_slice).collect(), Scratch::default());
    let value = |x: &[f64]| x.iter().map(|x| x * x + 10.0 - 10.0 * (TAU * x).cos()).sum::<f64>();
    let mut gradient = vec![0.0; 100];
    let mut with_gradient = |x: &[f64]| {
        let mut sum = 0.0;
        for (x, slope) in x.iter().zip(&mut gradient) {
            let (sine, cosine) = (TAU * x).sin_cos();
            sum += x * x + 10.0 - 10.0 * cosine;
            *slope = 2.0 * x + 10.0 * TAU * sine;
        }
        black_box(&mut gradient);
        sum
    };
    for (name, gradients) in [("values", false), ("gradients", true)] {
        let mut plain = |x: &[f64]| if gradients { with_gradient(x) } else { value(x) };
        compare(
            criterion,
            &format!("Rastrigin 100, {name}"),
            &mut || drop(black_box(tape.evaluate(black_box(&points), gradients, &mut scratch))),
            &mut || {
                drop(black_box(black_box(&points).iter().map(|x| plain(x)).collect::<Vec<_>>()))
            },
        );
    }
}

struct Nobody;

impl Watcher for Nobody {
    fn heartbeat(&self, _: &Progress) -> bool {
        true
    }

    fn warn(&self, _: &str) {}
}

/// Whole runs of 30 of the study's configurations, against plain candle's training steps alone.
fn study() {
    let configs = Path::new(env!("CARGO_MANIFEST_DIR")).join("configs");
    let mut base = Document::read(&configs.join("experiment1-bumpy.json")).unwrap();
    base.assign("model.loss=targets").unwrap();
    let grid = Grid {
        sample: Some(30),
        ..Grid::from_json(&read_json(&configs.join("study.json")).unwrap()).unwrap()
    };
    let (mut ours, mut theirs) = (0.0, 0.0);
    for setting in grid.settings(&base, 1).unwrap() {
        let mut document = base.clone();
        grid.values(&setting).for_each(|(path, value)| {
            value.into_iter().for_each(|v| document.set(path, v).unwrap())
        });
        let (job, folder, start) =
            (document.build().unwrap(), tempfile::tempdir().unwrap(), Instant::now());
        execute(&job, document.given(), &Folder::create(folder.path()).unwrap(), 1, &Nobody, None)
            .unwrap();
        ours += start.elapsed().as_secs_f64();

        let (ga, model) = (job.settings.ga, job.settings.model);
        let bits = ga.chromosome_bits.unwrap();
        let size = Size {
            population: ga.population.unwrap(),
            bits,
            hidden: 16,
            heads: model.heads.unwrap(),
            value_dim: model.value_dim.unwrap_or(bits),
            key_dim: model.key_dim.unwrap(),
            embed: model.embed.unwrap(),
            activation: Activation::DoubleSigmoid,
        };
        let (mut plain, batch) = (Plain::like(&size.network(), size).unwrap(), size.batch(1));
        plain.step(&batch).unwrap();
        let start = Instant::now();
        (0..3).for_each(|_| drop(plain.step(&batch).unwrap()));
        theirs += 33.0 * start.elapsed().as_secs_f64();
    }
    println!(
        "ratio: the study: {:.1} times less CPU time than plain ({ours:.1} s against {theirs:.0})",
        theirs / ours
    );
}

fn main() {
    // SAFETY: no other thread has started. Only this keeps plain candle on one thread, as ours is.
    unsafe { std::env::set_var("RAYON_NUM_THREADS", "1") };
    let quick = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(300));
    let mut criterion = quick.measurement_time(Duration::from_millis(1500)).configure_from_args();
    training(&mut criterion);
    formulas(&mut criterion);
    let words: Vec<String> = std::env::args().skip(1).collect();
    if words == ["--bench"] || words.iter().any(|word| word == "study") {
        study();
    }
}
