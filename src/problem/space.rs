//! The variables together: points as users see them, and positions as the search does.

use serde_json::{Map, Value};

use super::Domain;

/// A named number, or with `count` a vector of them.
#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub count: Option<usize>,
    /// For a fit's parameter that has a value per group: the names of those, as many as `count`.
    pub groups: Vec<String>,
    pub domain: Domain,
}

/// A number that the search may change.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    /// Its place in a point.
    pub coordinate: usize,
    variable: usize,
    /// The bounds, as positions.
    pub low: f64,
    pub high: f64,
    /// Where the window begins: the part of width 1 that is searched first. It is the whole range,
    /// unless a bound is missing or the search has focused on a part.
    pub start: f64,
    /// How many of the domain's own positions one of this axis is worth. A power of two, so that
    /// converting loses no digit.
    pub unit: f64,
    /// How many values it has, if it is stepped or a choice.
    pub levels: Option<u64>,
}

impl Axis {
    pub fn is_partly_outside_window(&self) -> bool {
        /// A window that was narrowed is at most half of the range, and any other all of it.
        const LEAST_RANGE: f64 = 1.5;
        self.high - self.low > LEAST_RANGE
    }

    pub fn clamp(&self, position: f64) -> f64 {
        position.max(self.low).min(self.high)
    }
}

/// A point has a value for every coordinate; a position has one number for every axis.
#[derive(Clone, Debug)]
pub struct Space {
    variables: Vec<Variable>,
    names: Vec<String>,
    owners: Vec<usize>,
    axes: Vec<Axis>,
    /// The coordinates that the objective solves for itself. They are no axes.
    solved: Vec<usize>,
    lowest: Vec<f64>,
}

impl Space {
    pub fn new(variables: Vec<Variable>) -> Self {
        let (mut names, mut owners, mut axes, mut lowest) = (vec![], vec![], vec![], vec![]);
        for (variable, Variable { name, count, groups, domain }) in variables.iter().enumerate() {
            for index in 1..=count.unwrap_or(1) {
                let ((low, high), levels) = (domain.span(), domain.levels());
                if levels != Some(1) {
                    axes.push(Axis {
                        coordinate: names.len(),
                        variable,
                        low,
                        high,
                        start: domain.start(),
                        unit: 1.0,
                        levels,
                    });
                }
                names.push(match (groups.get(index - 1), count) {
                    (Some(group), _) => format!("{name}[{group}]"),
                    (None, Some(_)) => format!("{name}[{index}]"),
                    (None, None) => name.clone(),
                });
                owners.push(variable);
                lowest.push(domain.ends().0);
            }
        }
        Self { variables, names, owners, axes, solved: Vec::new(), lowest }
    }

    /// The same variables, of which the objective solves just these coordinates, given ascending.
    pub fn solving(&self, solved: Vec<usize>) -> Self {
        let mut space = Self::new(self.variables.clone());
        space.axes.retain(|axis| solved.binary_search(&axis.coordinate).is_err());
        Self { solved, ..space }
    }

    pub fn solved(&self) -> &[usize] {
        &self.solved
    }

    /// Whether each coordinate of `point` has one of its values.
    pub fn holds(&self, point: &[f64]) -> bool {
        point
            .iter()
            .enumerate()
            .all(|(coordinate, &x)| self.domain(coordinate).admit(&x.into()).is_ok())
    }

    pub fn variables(&self) -> &[Variable] {
        &self.variables
    }

    /// The name of each coordinate: `k`, `x[1]`, `x[2]`.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn domain(&self, coordinate: usize) -> &Domain {
        &self.variables[self.owners[coordinate]].domain
    }

    /// The coordinates of a variable or of one element.
    pub fn coordinates(&self, name: &str) -> Vec<usize> {
        let named =
            |&c: &usize| self.names[c] == name || self.variables[self.owners[c]].name == name;
        (0..self.names.len()).filter(named).collect()
    }

    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    /// The axis of a coordinate, unless that is fixed.
    pub fn axis_of(&self, coordinate: usize) -> Option<usize> {
        self.axes.binary_search_by_key(&coordinate, |axis| axis.coordinate).ok()
    }

    pub fn axis_domain(&self, axis: &Axis) -> &Domain {
        &self.variables[axis.variable].domain
    }

    /// How many points there are, if every axis is discrete.
    pub fn size(&self) -> Option<u64> {
        self.axes.iter().try_fold(1u64, |size, axis| Some(size.saturating_mul(axis.levels?)))
    }

    /// Whether there are so few points that each one's score can be remembered, and all be tried.
    pub fn is_small(&self) -> bool {
        self.size().is_some_and(|size| size <= 1 << 20)
    }

    /// Moves `position` inside the bounds and onto the discrete values, and returns its point.
    /// `axes` are this space's, perhaps in other units, narrowed, or without their levels.
    pub fn snap(&self, axes: &[Axis], position: &mut [f64]) -> Vec<f64> {
        let mut point = self.lowest.clone();
        for (axis, position) in axes.iter().zip(position) {
            let domain = self.axis_domain(axis);
            *position = axis.clamp(*position);
            point[axis.coordinate] = if axis.levels.is_some() {
                let value = domain.value(*position * axis.unit);
                *position = domain.position(value) / axis.unit;
                value
            } else {
                domain.relaxed_value(*position * axis.unit)
            };
        }
        point
    }

    /// The position `steps` values further along a discrete axis, stopping at its ends.
    pub fn stepped(&self, axis: &Axis, position: f64, steps: i64) -> f64 {
        self.axis_domain(axis).stepped(position * axis.unit, steps) / axis.unit
    }

    /// The position of a lattice's point by its number, from 0 to below [`Self::size`].
    pub fn numbered(&self, axes: &[Axis], mut number: u64) -> Vec<f64> {
        let along = |axis: &Axis| {
            let levels = axis.levels.unwrap_or(1);
            let level = number % levels;
            number /= levels;
            self.stepped(axis, axis.low, level as i64)
        };
        axes.iter().map(along).collect()
    }

    pub fn position(&self, point: &[f64]) -> Vec<f64> {
        let locate = |axis| self.axis_domain(axis).position(point[axis.coordinate]);
        self.axes.iter().map(locate).collect()
    }

    pub fn centre(&self) -> Vec<f64> {
        let middle = |axis: &Axis| axis.start.midpoint(axis.clamp(axis.start + 1.0));
        self.snap(&self.axes, &mut self.axes.iter().map(middle).collect::<Vec<_>>())
    }

    /// Each coordinate's value as users see it.
    pub fn values<'a>(&'a self, point: &'a [f64]) -> impl Iterator<Item = Value> + 'a {
        point.iter().enumerate().map(|(coordinate, &x)| self.domain(coordinate).written(x))
    }

    /// A value per coordinate as a JSON object, with a list for each vector and an object for groups.
    pub fn group(&self, mut values: impl Iterator<Item = Value>) -> Map<String, Value> {
        let mut entry = |variable: &Variable| match variable.count {
            Some(count) if variable.groups.is_empty() => values.by_ref().take(count).collect(),
            Some(_) => variable.groups.iter().cloned().zip(values.by_ref()).collect(),
            None => values.next().unwrap_or_default(),
        };
        self.variables.iter().map(|variable| (variable.name.clone(), entry(variable))).collect()
    }

    /// The inverse of [`Self::group`]. What is left out stays at the centre, and one value
    /// given for a vector fills it.
    pub fn read(&self, described: &Map<String, Value>) -> Result<Vec<f64>, String> {
        let mut point = self.centre();
        self.read_into(&mut point, described).map(|()| point)
    }

    fn read_into(&self, point: &mut [f64], described: &Map<String, Value>) -> Result<(), String> {
        for (name, written) in described {
            if let Some(groups) = written.as_object() {
                let each =
                    groups.iter().map(|(group, value)| (format!("{name}[{group}]"), value.clone()));
                self.read_into(point, &each.collect())?;
                continue;
            }
            let coordinates = self.known(name)?;
            let list = written.as_array();
            if let Some(list) = list.filter(|list| list.len() != coordinates.len()) {
                return Err(format!("{name} has {} values, not {}", coordinates.len(), list.len()));
            }
            for (index, &coordinate) in coordinates.iter().enumerate() {
                let admitted = self.domain(coordinate).admit(list.map_or(written, |l| &l[index]));
                point[coordinate] =
                    admitted.map_err(|cause| format!("{}: {cause}", self.names[coordinate]))?;
            }
        }
        Ok(())
    }

    /// Like [`Self::coordinates`], with a message if there are none.
    pub fn known(&self, name: &str) -> Result<Vec<usize>, String> {
        let coordinates = self.coordinates(name);
        if coordinates.is_empty() {
            let hint = crate::error::suggestion(name, self.names.iter().map(String::as_str));
            return Err(format!("there is no variable `{name}`{hint}"));
        }
        Ok(coordinates)
    }
}
