//! What the models show of their parameters: the role of each, and which form one term together.

use std::collections::BTreeMap;

use super::{FITTED, Fit, Series};
use crate::formula::{Addend, Tape, Wave};
use crate::problem::Space;

/// The numbers are outputs of the model's inner tape. Terms are put in order by their first role.
#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    /// It is subtracted from this expression of columns, as a peak's centre is.
    Location {
        output: usize,
        factor: f64,
    },
    /// The arguments of these waves are in proportion to it, or to its inverse.
    Frequency {
        /// Each with its harmonic.
        waves: Vec<(usize, f64)>,
        is_period: bool,
    },
    Other,
    /// It moves the argument of this wave alike in every row. The wave peaks where that is `crest`.
    Phase {
        wave: usize,
        crest: f64,
        harmonic: f64,
    },
    Linear,
}

impl Role {
    fn rank(&self) -> u8 {
        match self {
            Self::Location { .. } => 0,
            Self::Frequency { .. } => 1,
            Self::Other => 2,
            Self::Phase { .. } => 3,
            Self::Linear => 4,
        }
    }
}

/// Coordinates that are best guessed together, such as one peak's centre and width.
pub struct Term {
    pub series: usize,
    pub own: Vec<usize>,
    /// The linear ones that no other term has.
    pub amplitudes: Vec<usize>,
    /// The grouping and the group whose rows it is about.
    pub group: Option<(usize, u32)>,
    /// Terms of one kind have the same roles, in as many terms of the sum.
    pub kind: (Vec<u8>, usize),
}

impl Term {
    /// Whether the two may be able to change places.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.series, self.group, &self.kind) == (other.series, other.group, &other.kind)
    }
}

pub struct Terms {
    /// By input.
    pub roles: Vec<Role>,
    pub all: Vec<Term>,
    /// For each model, a tape of the arguments of its waves, and then of what its locations shift.
    pub inner: Vec<Tape>,
    pub has_open_frequency: bool,
}

impl Terms {
    pub fn new(fit: &Fit, space: &Space) -> Self {
        let role = |is_linear| if is_linear { Role::Linear } else { Role::Other };
        let roles = fit.linear_inputs(space).into_iter().map(role).collect();
        let mut terms =
            Self { roles, all: Vec::new(), inner: Vec::new(), has_open_frequency: false };
        let is_free =
            |&input: &usize| space.domain(fit.parameters[input].first).levels() != Some(1);
        let mut left: Vec<usize> = (0..fit.parameters.len())
            .filter(is_free)
            .filter(|&input| terms.roles[input] != Role::Linear)
            .collect();
        for (index, series) in fit.series.iter().enumerate() {
            let inputs: Vec<usize> =
                left.extract_if(.., |input| series.tape.depends_on(*input)).collect();
            terms.assign_roles(fit, series, &inputs, space.names().len());
            terms.add(fit, index, &inputs);
        }
        let is_open =
            |input: usize| space.domain(fit.parameters[input].first).open_sides() != [false; 2];
        terms.has_open_frequency = terms
            .roles
            .iter()
            .enumerate()
            .any(|(input, role)| matches!(role, Role::Frequency { .. }) && is_open(input));
        terms
    }

    fn assign_roles(&mut self, fit: &Fit, series: &Series, inputs: &[usize], width: usize) {
        const PROBED_ROWS: usize = 16;
        /// Slopes that agree within this share are the same.
        const SAME: f64 = 1e-9;
        let (waves, shifts) = (series.tape.waves(), series.tape.shifts(fit.parameters.len()));
        let inner = series.tape.exposing(
            waves.iter().map(|wave| wave.argument).chain(shifts.iter().map(|shift| shift.slot)),
        );
        for (output, shift) in
            (waves.len()..).zip(&shifts).filter(|(_, shift)| inputs.contains(&shift.input))
        {
            self.roles[shift.input] = Role::Location { output, factor: shift.factor };
        }
        let rows = series.sample(PROBED_ROWS);
        for (wave, &Wave { crest, harmonic, .. }) in waves.iter().enumerate() {
            for &input in inputs {
                // How the wave's argument follows the parameter, in each row, when that is 1 and 2.
                let [once, twice] = [1.0, 2.0].map(|value| {
                    let point: Vec<f64> = (0..width)
                        .map(|at| if fit.coordinates(input).contains(&at) { value } else { 1.0 })
                        .collect();
                    rows.trace(&inner, wave, Some(input), (&fit.parameters, &point))
                });
                let scales_by = |ratio: f64| {
                    once.iter().zip(&twice).all(|(a, b)| (ratio * a - b).abs() <= SAME * a.abs())
                };
                match (&mut self.roles[input], once.iter().all(|slope| *slope == once[0])) {
                    (_, true) if once[0] == 0.0 => {}
                    (Role::Frequency { waves, .. }, _) => waves.push((wave, harmonic)),
                    (role, true) if scales_by(1.0) => *role = Role::Phase { wave, crest, harmonic },
                    (role, false) if scales_by(1.0) || scales_by(0.25) => {
                        *role = Role::Frequency {
                            waves: vec![(wave, harmonic)],
                            is_period: scales_by(0.25),
                        }
                    }
                    _ => {}
                }
            }
        }
        self.inner.push(inner);
    }

    /// Inputs that occur in just the same terms of a sum belong together. The sum that covers the most
    /// of them decides.
    fn add(&mut self, fit: &Fit, series: usize, inputs: &[usize]) {
        let occurrences = |sum: &[Addend], input: usize| -> Vec<usize> {
            (0..sum.len()).filter(|&at| sum[at].inputs.contains(&input)).collect()
        };
        let classes = |sum: &[Addend]| {
            let mut classes: BTreeMap<Vec<usize>, Vec<usize>> = BTreeMap::new();
            inputs
                .iter()
                .for_each(|&input| classes.entry(occurrences(sum, input)).or_default().push(input));
            classes
        };
        let covered = |sum: &&Vec<Addend>| {
            let present: Vec<Vec<usize>> = classes(sum)
                .into_iter()
                .filter(|(terms, _)| !terms.is_empty())
                .map(|(_, own)| own)
                .collect();
            // A wave's argument is a sum too, but its phase belongs with its frequency.
            let is_phase = |own: &Vec<usize>| {
                own.iter().all(|&input| matches!(self.roles[input], Role::Phase { .. }))
            };
            if present.len() > 1 && !present.iter().any(is_phase) {
                present.iter().map(Vec::len).sum()
            } else {
                0
            }
        };
        let sums = fit.series[series].tape.sums(FITTED);
        let sum = sums.iter().rev().max_by_key(covered).unwrap_or(&sums[0]);
        for (addends, mut own) in classes(sum) {
            own.sort_by_key(|&input| self.roles[input].rank());
            let is_amplitude = |&input: &usize| {
                let found = occurrences(sum, input);
                self.roles[input] == Role::Linear
                    && !found.is_empty()
                    && found.iter().all(|at| addends.contains(at))
            };
            let amplitudes: Vec<usize> = (0..fit.parameters.len()).filter(is_amplitude).collect();
            let mut by_grouping: BTreeMap<Option<usize>, Vec<usize>> = BTreeMap::new();
            own.into_iter().for_each(|input| {
                by_grouping.entry(fit.parameters[input].grouping).or_default().push(input)
            });
            for (grouping, own) in by_grouping {
                for group in 0..fit.coordinates(own[0]).len() {
                    let coordinates = |inputs: &[usize]| {
                        let alike = inputs
                            .iter()
                            .map(|&input| fit.parameters[input])
                            .filter(|parameter| parameter.grouping == grouping);
                        alike.map(|parameter| parameter.first + group).collect()
                    };
                    let (kind, group) = (
                        (
                            own.iter().map(|&input| self.roles[input].rank()).collect(),
                            addends.len(),
                        ),
                        grouping.map(|by| (by, group as u32)),
                    );
                    self.all.push(Term {
                        series,
                        own: coordinates(&own),
                        amplitudes: coordinates(&amplitudes),
                        group,
                        kind,
                    });
                }
            }
        }
    }
}
