//! The genetic operators, against their definitions.

use deepigen::genetics::{Breeding, Chromosome, Crossover, Layout, Selection, Selector};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

const COPYING: Breeding = Breeding {
    selection: Selection::Tournament,
    tournament_size: 1,
    crossover: Crossover::Uniform,
    crossover_rate: 0.0,
    mutation_rate: 0.0,
    gene_mutation_rate: 0.0,
    elitism: 0,
};

fn bits(layout: &Layout, chromosome: &Chromosome) -> Vec<bool> {
    let mut signs = vec![0.0; layout.bits()];
    chromosome.write_signs(&mut signs);
    signs.into_iter().map(|sign| sign == 1.0).collect()
}

#[test]
fn genes_share_the_bits_evenly_and_read_as_binary_numbers() {
    let layout = Layout::new(131, 3);
    assert_eq!(layout.genes(), [0..43, 43..87, 87..131]);
    let chromosome = layout.random(&mut ChaCha8Rng::seed_from_u64(1));
    for (gene, range) in layout.genes().iter().enumerate() {
        let digits = bits(&layout, &chromosome);
        let number = range.clone().rev().fold(0.0, |sum, bit| 2.0 * sum + f64::from(digits[bit]));
        assert_eq!(layout.read(&chromosome, gene), number / (2f64.powi(range.len() as i32) - 1.0));
    }
    let written = layout.encode(&[1.0, 0.25, 0.0]);
    assert!(
        [1.0, 0.25, 0.0]
            .iter()
            .enumerate()
            .all(|(gene, share)| (layout.read(&written, gene) - share).abs() < 1e-12)
    );
}

#[test]
fn each_selection_draws_with_its_textbook_odds() {
    let costs = [1.0, 2.0, 4.0, f64::INFINITY];
    let odds = [
        (Selection::Tournament, [7.0 / 16.0, 5.0 / 16.0, 3.0 / 16.0, 1.0 / 16.0]),
        (Selection::Roulette, [0.6, 0.4, 0.0, 0.0]),
        (Selection::Rank, [0.4, 0.3, 0.2, 0.1]),
    ];
    for (selection, expected) in odds {
        let (selector, mut rng, mut shares) =
            (Selector::new(selection, 2, &costs), ChaCha8Rng::seed_from_u64(2), [0.0f64; 4]);
        (0..40_000).for_each(|_| shares[selector.draw(&mut rng)] += 1.0 / 40_000.0);
        assert!(
            shares.iter().zip(expected).all(|(share, odds)| (share - odds).abs() < 0.01),
            "{selection:?}: {shares:?}"
        );
    }
}

#[test]
fn crossover_exchanges_one_stretch_or_whole_genes() {
    let (layout, mut rng) = (Layout::new(150, 5), ChaCha8Rng::seed_from_u64(3));
    for (crossover, most_cuts) in
        [(Crossover::OnePoint, 1), (Crossover::TwoPoint, 2), (Crossover::Uniform, 4)]
    {
        let mut seen = 0;
        for _ in 0..200 {
            let mut pair = [layout.encode(&[0.0; 5]), layout.encode(&[1.0; 5])];
            crossover.cross(&layout, &mut pair, &mut rng);
            let [a, b] = pair.map(|child| bits(&layout, &child));
            let cuts: Vec<usize> = (1..150).filter(|&bit| a[bit] != a[bit - 1]).collect();
            assert!(a.iter().zip(&b).all(|(a, b)| a != b));
            assert!(crossover != Crossover::Uniform || cuts.iter().all(|cut| cut % 30 == 0));
            seen = seen.max(cuts.len());
        }
        assert_eq!(seen, most_cuts, "{crossover:?}");
    }
}

#[test]
fn bits_flip_at_the_mutation_rate_and_the_elite_is_spared() {
    let (layout, mut rng) = (Layout::new(100, 4), ChaCha8Rng::seed_from_u64(4));
    let zeros = [layout.encode(&[0.0; 4])];
    for mutation_rate in [0.0, 0.013, 0.3, 0.5, 1.0] {
        let children = Breeding { mutation_rate, elitism: 1, ..COPYING }.breed(
            &layout,
            &zeros,
            &[0.0],
            2001,
            &mut rng,
        );
        let flipped =
            children[1..].iter().flat_map(|child| bits(&layout, child)).filter(|&bit| bit).count();
        assert!(
            (flipped as f64 / 2e5 - mutation_rate).abs()
                <= 0.01 * (mutation_rate * (1.0 - mutation_rate)).sqrt()
        );
        assert_eq!(children[0], zeros[0]);
    }
}
