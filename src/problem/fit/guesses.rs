//! Starting guesses that suit the data, as a person would make them: a peak where the residual is
//! largest, a frequency from the periodogram, and a rate or a width from the span of a column.

use std::f64::consts::{PI, TAU};
use std::sync::Arc;

use rand::RngExt;
use rand::distr::weighted::WeightedIndex;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng as Rng;
use rand_distr::StandardNormal;

use super::terms::{Role, Term, Terms};
use super::{Fit, Loss, RESIDUAL, Spectra};
use crate::problem::Space;
use crate::vector::extent;

pub struct Guesser {
    fit: Arc<Fit>,
    terms: Arc<Terms>,
    space: Space,
    /// For each model, the columns that it is a function of, each with its span.
    predictors: Vec<Vec<(usize, f64)>>,
    /// By input: for a location, its place in each row.
    places: Vec<Vec<f64>>,
}

impl Guesser {
    pub(super) fn new(fit: Arc<Fit>, terms: Arc<Terms>, space: Space) -> Self {
        let spans = |series: &super::Series| {
            series
                .predictors()
                .into_iter()
                .map(|column| (column, span(&series.columns[column])))
                .collect()
        };
        let mut guesser = Self {
            predictors: fit.series.iter().map(spans).collect(),
            places: vec![Vec::new(); fit.parameters.len()],
            fit,
            terms: terms.clone(),
            space,
        };
        for (term, &coordinate) in
            terms.all.iter().flat_map(|term| term.own.iter().map(move |own| (term, own)))
        {
            let input = guesser.fit.input_of(coordinate);
            if let (&Role::Location { output, factor }, []) =
                (&terms.roles[input], &guesser.places[input][..])
            {
                guesser.places[input] = guesser
                    .inner(term, output, None, &guesser.space.centre())
                    .iter()
                    .map(|x| factor * x)
                    .collect();
            }
        }
        guesser
    }

    pub fn terms(&self) -> usize {
        self.terms.all.len()
    }

    fn role(&self, coordinate: usize) -> &Role {
        &self.terms.roles[self.fit.input_of(coordinate)]
    }

    /// In each row, an output of the inner tape, or its slope by a coordinate.
    fn inner(&self, term: &Term, output: usize, by: Option<usize>, point: &[f64]) -> Vec<f64> {
        let by = by.map(|coordinate| self.fit.input_of(coordinate));
        self.fit.series[term.series].trace(
            &self.terms.inner[term.series],
            output,
            by,
            (&self.fit.parameters, point),
        )
    }

    /// A point that owes nothing to any other.
    pub fn draw(&self, rng: &mut Rng) -> Vec<f64> {
        let mut point = self.space.centre();
        for axis in self.space.axes() {
            point[axis.coordinate] = self.any_value(axis.coordinate, 0, rng);
        }
        for (term, &coordinate) in
            self.terms.all.iter().flat_map(|term| term.own.iter().map(move |own| (term, own)))
        {
            let place = self.places[self.fit.input_of(coordinate)].choose(rng).copied();
            point[coordinate] = self.value(coordinate, term, place, rng);
        }
        self.sorted(point)
    }

    /// So many versions of `point`, each with other values in one term.
    pub fn redraw(
        &self,
        point: &[f64],
        term: usize,
        count: usize,
        spectra: &mut Spectra,
        rng: &mut Rng,
    ) -> Vec<Vec<f64>> {
        /// Rows are drawn by this power of their residual, so that noise seldom outweighs a missed peak.
        const SHARPNESS: i32 = 4;
        /// The chance that a value follows that of a like term, and the deviation of its logarithm then.
        const FOLLOWING: f64 = 0.6;
        const SCATTER: f64 = 0.4;
        let term = &self.terms.all[term];
        let (residuals, weights) = self.residuals(term, point);
        let sizes = residuals.iter().zip(&weights).map(|(r, w)| r.abs() * w.sqrt());
        let largest = sizes.clone().fold(0.0, f64::max);
        let rows = WeightedIndex::new(sizes.map(|size| (size / largest).powi(SHARPNESS))).ok();
        let is_alike = |other: &&Term| other.kind == term.kind && other.series == term.series;
        let alike: Vec<&Term> = self.terms.all.iter().filter(is_alike).collect();
        let mut guesses = vec![point.to_vec(); count];
        for (place, &coordinate) in term.own.iter().enumerate() {
            let places = &self.places[self.fit.input_of(coordinate)];
            for guess in &mut guesses {
                let likely = match (self.role(coordinate), alike.choose(rng)) {
                    (Role::Location { .. }, _) => rows
                        .as_ref()
                        .map(|rows| places[rng.sample(rows)])
                        .or(places.choose(rng).copied()),
                    (_, Some(other)) if alike.len() > 1 && rng.random_bool(FOLLOWING) => Some(
                        point[other.own[place]]
                            * (SCATTER * rng.sample::<f64, _>(StandardNormal)).exp(),
                    ),
                    _ => None,
                };
                guess[coordinate] = self.value(coordinate, term, likely, rng);
            }
        }
        self.tune_waves(term, point, &mut guesses, spectra, rng);
        guesses.into_iter().map(|guess| self.sorted(guess)).collect()
    }

    /// Each row's residual and weight. Rows of other groups weigh nothing.
    fn residuals(&self, term: &Term, point: &[f64]) -> (Vec<f64>, Vec<f64>) {
        let series = &self.fit.series[term.series];
        let weight = |row: usize| {
            if term.group.is_none_or(|(by, group)| series.groups[by][row] == group) {
                series.weights[row]
            } else {
                0.0
            }
        };
        let residuals = match self.fit.loss {
            Loss::Likelihood => vec![1.0; series.rows()],
            _ => series.values(RESIDUAL, (&self.fit.parameters, point)),
        };
        (residuals, (0..series.rows()).map(weight).collect())
    }

    /// Gives the guesses the frequencies that best explain the data without this term, and phases to match.
    fn tune_waves(
        &self,
        term: &Term,
        point: &[f64],
        guesses: &mut [Vec<f64>],
        spectra: &mut Spectra,
        rng: &mut Rng,
    ) {
        let without = std::cell::LazyCell::new(|| {
            let silenced: Vec<f64> = (0..point.len())
                .map(|at| if term.amplitudes.contains(&at) { 0.0 } else { point[at] })
                .collect();
            self.residuals(term, &silenced)
        });
        let is_frequency = |&&at: &&usize| matches!(self.role(at), Role::Frequency { .. });
        let has_several_waves = term.own.iter().filter(is_frequency).count() > 1;
        for &coordinate in &term.own {
            let (domain, (min, max)) =
                (self.space.domain(coordinate), self.space.domain(coordinate).ends());
            match *self.role(coordinate) {
                Role::Frequency { ref waves, is_period } => {
                    let unit: Vec<f64> = (0..point.len())
                        .map(|at| if at == coordinate { 1.0 } else { point[at] })
                        .collect();
                    let (wave, harmonic) = waves[rng.random_range(0..waves.len())];
                    let mut times = self.inner(term, wave, Some(coordinate), &unit);
                    times.iter_mut().for_each(|time| *time *= harmonic);
                    let sign = if max > 0.0 { 1.0 } else { -1.0 };
                    let far = if domain.open_sides()[usize::from(max > 0.0)] {
                        f64::INFINITY
                    } else {
                        (sign * min).max(sign * max)
                    };
                    let near = (sign * min).min(sign * max).max(0.0);
                    let range = if is_period { (far.recip(), near.recip()) } else { (near, far) };
                    let peaks = spectra.peaks(&times, &without.0, &without.1, range);
                    for (rank, guess) in guesses.iter_mut().enumerate() {
                        // Several waves in one term mix, so a peak need not be any one's frequency.
                        let peak = match has_several_waves {
                            false => peaks.get(rank),
                            true => peaks.choose(rng).filter(|_| rng.random()),
                        };
                        let Some(&peak) = peak else { continue };
                        guess[coordinate] =
                            (sign * if is_period { peak.recip() } else { peak }).clamp(min, max);
                    }
                }
                Role::Phase { wave, crest, harmonic } => {
                    for guess in &mut *guesses {
                        let rows = self
                            .inner(term, wave, None, guess)
                            .into_iter()
                            .zip(without.0.iter().zip(&without.1));
                        let (c, s) = rows.fold((0.0, 0.0), |(c, s), (angle, (r, w))| {
                            let (sine, cosine) = (harmonic * angle).sin_cos();
                            (c + w * r * cosine, s + w * r * sine)
                        });
                        let slope = self.inner(term, wave, Some(coordinate), guess)[0];
                        let phase = wrapped(
                            guess[coordinate] + (crest - f64::atan2(s, c) / harmonic) / slope,
                            TAU / slope.abs(),
                            (min, max),
                        );
                        guess[coordinate] = Some(phase)
                            .filter(|phase| phase.is_finite())
                            .unwrap_or(guess[coordinate])
                            .clamp(min, max);
                    }
                }
                _ => {}
            }
        }
    }

    /// Mostly the `likely` value, if there is one within the bounds.
    fn value(&self, coordinate: usize, term: &Term, likely: Option<f64>, rng: &mut Rng) -> f64 {
        /// A location may lie outside the data too, as the pole of 1/(x + b) does.
        const TRUST: f64 = 0.8;
        let (min, max) = self.space.domain(coordinate).ends();
        likely
            .filter(|value| (min..=max).contains(value) && rng.random_bool(TRUST))
            .unwrap_or_else(|| self.any_value(coordinate, term.series, rng))
    }

    /// A size near 1, or near a column's or its inverse, or any size at all; with either sign.
    fn any_value(&self, coordinate: usize, series: usize, rng: &mut Rng) -> f64 {
        const TRIES: usize = 8;
        const POSITIVE: f64 = 0.7;
        /// The share of the guesses that lie anywhere between two bounds.
        const EVEN: f64 = 0.25;
        /// In decades: around 1, around a column's span, and of any size.
        const NEAR_ONE: std::ops::Range<f64> = -1.0..1.0;
        const OF_SPAN: std::ops::Range<f64> = -2.5..1.0;
        const ANY: std::ops::Range<f64> = -8.0..8.0;
        const POWERS: [i32; 8] = [1, 1, 1, -1, -1, -1, 2, -2];
        let domain = self.space.domain(coordinate);
        let (min, max) = domain.ends();
        let is_even = domain.open_sides() == [false; 2] && rng.random_bool(EVEN);
        for _ in (0..TRIES).filter(|_| !is_even) {
            let size = match (rng.random_range(0..8), self.predictors[series].choose(rng)) {
                (0..4, Some(&(_, span))) => (span * 10f64.powf(rng.random_range(OF_SPAN)))
                    .powi(POWERS[rng.random_range(0..POWERS.len())]),
                (4, Some(&(column, _))) => self.fit.series[series].columns[column]
                    .choose(rng)
                    .map_or(1.0, |cell| cell.abs()),
                (5, _) => 10f64.powf(rng.random_range(ANY)),
                _ => 10f64.powf(rng.random_range(NEAR_ONE)),
            };
            let value = if rng.random_bool(POSITIVE) { size } else { -size };
            if (min..=max).contains(&value) {
                return value;
            }
        }
        domain.value(domain.start() + rng.random::<f64>())
    }

    /// Constraints on like terms mostly put them in order, so a guess then has them in order too.
    fn sorted(&self, mut point: Vec<f64>) -> Vec<f64> {
        let terms = &self.terms.all;
        for (index, term) in
            terms.iter().enumerate().filter(|_| !self.fit.constraints.groupings.is_empty())
        {
            if let Some(first) = first_in_order(&terms[index..], &point) {
                exchange(&mut point, term, first);
            }
        }
        point
    }

    /// For each coordinate, about how far it can move before the curve is another.
    pub fn lengths(&self, point: &[f64]) -> Vec<f64> {
        /// Of the span of the data, for a location within it.
        const OF_SPAN: f64 = 0.05;
        let mut lengths: Vec<f64> = point.iter().map(|value| value.abs()).collect();
        for (term, &coordinate) in
            self.terms.all.iter().flat_map(|term| term.own.iter().map(move |own| (term, own)))
        {
            lengths[coordinate] = match *self.role(coordinate) {
                Role::Location { .. } => {
                    let (low, high) =
                        extent(self.places[self.fit.input_of(coordinate)].iter().copied());
                    (OF_SPAN * (high - low))
                        .max(low - point[coordinate])
                        .max(point[coordinate] - high)
                }
                Role::Frequency { ref waves, .. } => {
                    PI / span(&self.inner(term, waves[0].0, Some(coordinate), point))
                }
                Role::Phase { wave, .. } => {
                    PI / self.inner(term, wave, Some(coordinate), point)[0].abs()
                }
                _ => lengths[coordinate],
            };
        }
        lengths
    }
}

fn span(values: &[f64]) -> f64 {
    let (low, high) = extent(values.iter().copied());
    high - low
}

/// The phase nearest to zero, within the bounds if any is, that is whole periods from `phase`.
pub(super) fn wrapped(phase: f64, period: f64, (min, max): (f64, f64)) -> f64 {
    let turns = (-phase / period)
        .round()
        .max(((min - phase) / period).ceil())
        .min(((max - phase) / period).floor());
    phase + turns * period
}

/// The later term that is like the first of `terms`, and should come before it and all the others.
pub(super) fn first_in_order<'a>(terms: &'a [Term], point: &[f64]) -> Option<&'a Term> {
    let key = |term: &Term| point[term.own[0]];
    let earlier =
        terms.iter().filter(|other| other.is_like(&terms[0]) && key(other) < key(&terms[0]));
    earlier.min_by(|a, b| key(a).total_cmp(&key(b)))
}

pub(super) fn exchange(point: &mut [f64], a: &Term, b: &Term) {
    let pairs = a.own.iter().zip(&b.own).chain(a.amplitudes.iter().zip(&b.amplitudes));
    pairs.for_each(|(&a, &b)| point.swap(a, b));
}
