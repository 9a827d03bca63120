//! The fitness losses and the diffusion term, as derivatives by each expression.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::vector::{add_scaled, distance, dot, log_rank_weight, mean, ranking, squared_distance};

/// How far apart two heads' targets must be, as a share of the range.
pub const NICHE_RADIUS: f64 = 0.1;
/// The reward for spread over the heads, beside a fitness loss whose slopes have size 1.
const DIFFUSION_WEIGHT: f64 = 0.3;

/// What trains the network. Pooling always decides selection.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Loss {
    /// Each chromosome's best head follows the objective's gradient. The paper's loss.
    Pooled,
    /// Every head follows the objective's gradient.
    Mean,
    /// Each head moves toward a good point of its own.
    Targets,
    /// The cloud of expressions moves toward the weighted mean of its best quarter.
    Elite,
}

/// One generation's expressions, by chromosome and then head.
pub struct Cloud<'a> {
    pub heads: usize,
    pub variables: usize,
    pub points: &'a [f64],
    /// Lower is better; infinite where undefined.
    pub costs: &'a [f64],
    /// The gradient of each cost, for the losses that need it.
    pub slopes: &'a [f64],
}

/// A loss's value, and its derivative by each coordinate of each expression.
pub struct Pull {
    pub loss: f64,
    pub slopes: Vec<f64>,
}

impl Cloud<'_> {
    fn point(&self, index: usize) -> &[f64] {
        &self.points[index * self.variables..][..self.variables]
    }

    /// Optimum pooling: the index of each chromosome's best expression.
    pub fn pooled(&self) -> impl Iterator<Item = usize> {
        self.costs.chunks(self.heads).enumerate().map(|(chromosome, costs)| {
            let best = (0..costs.len()).min_by(|&a, &b| costs[a].total_cmp(&costs[b]));
            chromosome * self.heads + best.unwrap_or(0)
        })
    }

    /// The mean over chromosomes of the deviation of their expressions from one another. With
    /// `pull`, also rewards it there: the diffusion term.
    pub fn head_spread(&self, mut pull: Option<&mut Pull>) -> f64 {
        let (width, count) = (self.heads * self.variables, self.costs.len() as f64);
        let mut total = 0.0;
        for (chromosome, points) in self.points.chunks(width).enumerate().filter(|_| self.heads > 1)
        {
            let heads = points.chunks(self.variables);
            let centre = mean(heads.clone());
            let squares: f64 = heads.map(|point| squared_distance(point, &centre)).sum();
            let deviation = (squares / self.heads as f64).sqrt();
            total += deviation * self.heads as f64 / count;
            if let Some(pull) = pull.as_mut().filter(|_| deviation > 0.0) {
                let slopes = pull.slopes[chromosome * width..].iter_mut();
                for ((slope, s), centre) in slopes.zip(points).zip(centre.iter().cycle()) {
                    *slope -= DIFFUSION_WEIGHT * (s - centre) / deviation / count;
                }
            }
        }
        if let Some(pull) = pull {
            pull.loss -= DIFFUSION_WEIGHT * total;
        }
        total
    }

    /// For each head, one of its own expressions: the best that no other outshines nearby, and that
    /// is not near another head's. A head without such an expression takes its best.
    pub fn targets(&self) -> Vec<Option<usize>> {
        let near = |a: usize, b: usize| {
            squared_distance(self.point(a), self.point(b)) < NICHE_RADIUS * NICHE_RADIUS
        };
        let mut order = ranking(self.costs);
        order.retain(|&index| self.costs[index].is_finite());
        let mut targets = vec![None; self.heads];
        for demoted_too in [false, true] {
            for (rank, &index) in order.iter().enumerate() {
                if targets[index % self.heads].is_none()
                    && !targets.iter().flatten().any(|&taken| near(index, taken))
                    && (demoted_too
                        || !order[..rank].iter().rev().any(|&better| near(index, better)))
                {
                    targets[index % self.heads] = Some(index);
                }
            }
        }
        for &index in &order {
            targets[index % self.heads].get_or_insert(index);
        }
        targets
    }

    /// The mean of the best quarter, weighted by the logarithm of the rank.
    fn elite_mean(&self) -> Vec<f64> {
        let count = self.costs.len().div_ceil(4);
        let weight = |rank: usize| log_rank_weight(rank, 2 * count);
        let total: f64 = (0..count).map(weight).sum();
        let mut centre = vec![0.0; self.variables];
        for (rank, index) in ranking(self.costs).into_iter().take(count).enumerate() {
            add_scaled(&mut centre, weight(rank) / total, self.point(index));
        }
        centre
    }
}

impl Loss {
    pub fn needs_gradients(self) -> bool {
        matches!(self, Self::Pooled | Self::Mean)
    }

    pub fn pull(self, cloud: &Cloud) -> Pull {
        match self {
            Self::Pooled => downhill(cloud, cloud.pooled()),
            Self::Mean => downhill(cloud, 0..cloud.costs.len()),
            Self::Targets => toward_targets(cloud),
            Self::Elite => toward_elite(cloud),
        }
    }
}

/// The mean cost of the `trained` expressions. Dividing the slopes by their root mean square makes
/// training blind to the objective's scale and offset.
fn downhill(cloud: &Cloud, trained: impl Iterator<Item = usize>) -> Pull {
    let (mut slopes, mut total, mut count) = (vec![0.0; cloud.points.len()], 0.0, 0.0);
    for index in trained.filter(|&index| cloud.costs[index].is_finite()) {
        let cells = index * cloud.variables..(index + 1) * cloud.variables;
        slopes[cells.clone()].copy_from_slice(&cloud.slopes[cells]);
        total += cloud.costs[index];
        count += 1.0;
    }
    let size = (dot(&slopes, &slopes) * count).sqrt().max(f64::MIN_POSITIVE);
    slopes.iter_mut().for_each(|slope| *slope /= size);
    Pull { loss: total / count, slopes }
}

/// The mean distance, not squared, from each expression to its head's target.
fn toward_targets(cloud: &Cloud) -> Pull {
    let (targets, count) = (cloud.targets(), cloud.costs.len() as f64);
    let mut pull = Pull { loss: 0.0, slopes: vec![0.0; cloud.points.len()] };
    for (index, slopes) in pull.slopes.chunks_mut(cloud.variables).enumerate() {
        let Some(target) = targets[index % cloud.heads] else { continue };
        let (point, target) = (cloud.point(index), cloud.point(target));
        let gap = distance(point, target);
        pull.loss += gap / count;
        for ((slope, s), t) in slopes.iter_mut().zip(point).zip(target).filter(|_| gap > 0.0) {
            *slope = (s - t) / gap / count;
        }
    }
    pull
}

/// The distance from the mean expression to the elite's. It moves the cloud without shrinking it.
fn toward_elite(cloud: &Cloud) -> Pull {
    let (centre, elite) = (mean(cloud.points.chunks(cloud.variables)), cloud.elite_mean());
    let gap = distance(&centre, &elite);
    let size = (gap * cloud.costs.len() as f64).max(f64::MIN_POSITIVE);
    let slope: Vec<f64> = centre.iter().zip(&elite).map(|(c, e)| (c - e) / size).collect();
    Pull { loss: gap, slopes: slope.repeat(cloud.costs.len()) }
}
