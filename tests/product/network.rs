//! The network, against the paper's example, arithmetic by hand, and plain candle.

#[path = "../../benches/speed/plain.rs"]
mod plain;

use candle_core::{Device, Tensor};
use deepigen::model::{Activation, Blueprint, Cloud, Decoder, Feature, Loss, Network, Pull};
use plain::{Plain, Size};
use rand::SeedableRng;

/// A network of one variable, one bit and one hidden unit, whose features have these places.
fn tiny(places: &[f32], heads: usize, key_dim: usize, activation: Activation) -> Network {
    let features = places.iter().map(|&place| Feature { variable: 0, place }).collect();
    let decoder = Decoder { variables: 1, heads, features, activation };
    let (consensus, score_spread, offset_spread) = (vec![0.0], 0.0, 0.0);
    let blueprint = Blueprint {
        bits: 1,
        hidden: 1,
        key_dim,
        embed: false,
        decoder,
        consensus,
        score_spread,
        offset_spread,
    };
    Network::new(blueprint, &mut rand_chacha::ChaCha8Rng::seed_from_u64(0)).unwrap()
}

fn overwrite(weights: &Tensor, value: impl Fn(usize) -> f32) {
    let new = Tensor::from_iter((0..weights.elem_count()).map(value), &Device::Cpu).unwrap();
    weights.slice_set(&new.reshape(weights.shape()).unwrap(), 0, 0).unwrap();
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f32], tolerance: f32) {
    assert_eq!(found.len(), expected.len());
    assert!(
        found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance),
        "{found:?} against {expected:?}"
    );
}

#[test]
fn the_papers_worked_example_gives_both_roots() {
    // The digits [5, 5] read as 5.5. Two heads attend with [1/5, 1] and [2/5, 1].
    let (network, attention) =
        (tiny(&[1.0, 0.1], 2, 1, Activation::DoubleSigmoid), [0.2f32, 1.0, 0.4, 1.0]);
    overwrite(network.weights()[1], |cell| match (cell / 8, attention.get(cell % 8)) {
        (1, Some(a)) => (a / (2.0 - a)).ln(),
        (3, _) => 1.0,
        _ => 0.0,
    });
    let expressions = network.express(vec![1.0, 1.0], vec![5.0, 5.0]).unwrap();
    assert_close(&expressions.attention().weights().unwrap(), &attention, 1e-6);
    assert_close(&expressions.coordinates().unwrap(), &[1.5, 2.5], 1e-5);
}

#[test]
fn attention_is_the_scaled_dot_product_through_the_activation() {
    // h = tanh(-0.7 + 0.2), q = (h + 2, 3h), k = (0.5h - 1, -h + 0.25).
    let h = (-0.5f32).tanh();
    let score = ((h + 2.0) * (0.5 * h - 1.0) + 3.0 * h * (0.25 - h)) / 2f32.sqrt();
    let sigmoid = 1.0 / (1.0 + (-score).exp());
    for (activation, expected) in [
        (Activation::Sigmoid, sigmoid),
        (Activation::DoubleSigmoid, 2.0 * sigmoid),
        (Activation::Tanh, score.tanh()),
    ] {
        let network = tiny(&[1.0], 1, 2, activation);
        overwrite(network.weights()[0], |cell| [0.7, 0.2][cell]);
        overwrite(network.weights()[1], |cell| {
            [1.0, 2.0, 0.5, -1.0, 3.0, 0.0, -1.0, 0.25][cell / 8]
        });
        let expressions = network.express(vec![-1.0, 1.0], vec![0.8]).unwrap();
        assert_close(&expressions.attention().weights().unwrap(), &[expected], 2e-6);
        assert_close(&expressions.coordinates().unwrap(), &[0.8 * expected], 2e-6);
    }
}

#[test]
fn the_fast_form_expresses_and_trains_as_plain_candle_does() {
    let shapes = [
        (Activation::Sigmoid, true, 1, 8),
        (Activation::DoubleSigmoid, true, 3, 6),
        (Activation::Tanh, false, 5, 10),
    ];
    for (activation, embed, heads, value_dim) in shapes {
        let size = Size {
            population: 9,
            bits: 10,
            hidden: 7,
            key_dim: 5,
            heads,
            value_dim,
            embed,
            activation,
        };
        let mut network = size.network();
        let mut reference = Plain::like(&network, size).unwrap();
        for seed in 0..6 {
            let batch = size.batch(seed);
            assert_close(
                &plain::step(&mut network, &batch),
                &reference.step(&batch).unwrap(),
                2e-4,
            );
        }
    }
}

const POINTS: [f64; 8] = [0.1, 0.1, 0.9, 0.8, 0.3, 0.2, 0.7, 0.6];
const COSTS: [f64; 4] = [1.0, 5.0, 3.0, 2.0];
const SLOPES: [f64; 8] = [3.0, 0.0, 1.0, 1.0, 1.0, 1.0, 0.0, 4.0];

fn cloud(points: &[f64]) -> Cloud<'_> {
    Cloud { heads: 2, variables: 2, points, costs: &COSTS, slopes: &SLOPES }
}

#[test]
fn the_pooled_loss_trains_each_chromosomes_best_head_alone() {
    assert_eq!(cloud(&POINTS).pooled().collect::<Vec<_>>(), [0, 3]);
    let (pull, size) = (Loss::Pooled.pull(&cloud(&POINTS)), 50f64.sqrt());
    assert_eq!(
        (pull.loss, pull.slopes),
        (1.5, vec![3.0 / size, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 4.0 / size])
    );
    assert_eq!(Loss::Mean.pull(&cloud(&POINTS)).loss, 2.75);
}

#[test]
fn the_slopes_of_the_targets_loss_and_of_diffusion_match_differences() {
    assert_eq!(cloud(&POINTS).targets(), [Some(0), Some(3)]);
    let total = |points: &[f64]| -> Pull {
        let mut pull = Loss::Targets.pull(&cloud(points));
        cloud(points).head_spread(Some(&mut pull));
        pull
    };
    // The targets are constants to the loss, so only the other points are moved.
    for coordinate in 2..6 {
        let moved = |by: f64| {
            total(&std::array::from_fn::<_, 8, _>(|at| {
                POINTS[at] + if at == coordinate { by } else { 0.0 }
            }))
            .loss
        };
        assert!(
            ((moved(1e-6) - moved(-1e-6)) / 2e-6 - total(&POINTS).slopes[coordinate]).abs() < 1e-8
        );
    }
}
