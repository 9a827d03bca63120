//! Linear least squares by QR, which does not square the condition number.

use multiversion::multiversion;
use nalgebra::DMatrix;

use crate::vector::{add_scaled, dot};

/// A column with less than this share of its length outside the span of the earlier ones adds nothing.
const DEPENDENT: f64 = 2e-14;

/// The R of a matrix with so many columns, given one after the other, by modified Gram-Schmidt. That
/// is as stable as Householder's way for least squares (Björck, 1967), and faster on tall matrices.
/// A dependent column gets a row of zeros.
#[multiversion(targets("x86_64+avx2"))]
pub fn triangular_factor(cells: &mut [f64], width: usize) -> DMatrix<f64> {
    let (height, mut factor) = (cells.len() / width, DMatrix::zeros(width, width));
    for j in 0..width {
        let (earlier, rest) = cells.split_at_mut(j * height);
        let column = &mut rest[..height];
        // Squares of the cells themselves could overflow or vanish.
        let size = column.iter().fold(f64::MIN_POSITIVE, |size, cell| {
            if cell.abs() > size { cell.abs() } else { size }
        });
        column.iter_mut().for_each(|cell| *cell *= size.recip());
        let length = dot(column, column).sqrt();
        for (i, unit) in earlier.chunks_exact(height).enumerate() {
            let along = dot(unit, column);
            add_scaled(column, -along, unit);
            factor[(i, j)] = along * size;
        }
        let left = dot(column, column).sqrt();
        let (left, inverse) =
            if left <= DEPENDENT * length { (0.0, 0.0) } else { (left, left.recip()) };
        column.iter_mut().for_each(|cell| *cell *= inverse);
        factor[(j, j)] = left * size;
    }
    factor
}

/// The least ‖Aβ + b‖ within `bounds`, given the R of [A b] (Stark and Parker, 1995).
pub fn within_bounds(factor: &DMatrix<f64>, bounds: &[(f64, f64)]) -> Vec<f64> {
    let count = bounds.len();
    let clamped = |(x, &(low, high)): (&f64, &(f64, f64))| x.clamp(low, high);
    let unbounded = back_substituted(factor);
    let mut beta: Vec<f64> = unbounded.iter().zip(bounds).map(clamped).collect();
    let mut is_free: Vec<bool> = beta.iter().zip(&unbounded).map(|(a, b)| a == b).collect();
    if beta == unbounded || beta.iter().any(|x| x.is_nan()) {
        return beta;
    }
    // Each turn frees or holds one coefficient. Rounding alone could keep that going.
    for _ in 0..4 * count + 4 {
        let free: Vec<usize> = (0..count).filter(|&j| is_free[j]).collect();
        let mut cells: Vec<f64> = free.iter().flat_map(|&j| column(factor, j)).copied().collect();
        cells.extend(residual(factor, &beta));
        let step = back_substituted(&triangular_factor(&mut cells, free.len() + 1));
        let end = |j: usize, d: f64| if d < 0.0 { bounds[j].0 } else { bounds[j].1 };
        let room = free
            .iter()
            .zip(&step)
            .map(|(&j, &d)| (((end(j, d) - beta[j]) / d).abs(), j, end(j, d)));
        let blocked = room.filter(|(share, ..)| *share < 1.0).min_by(|a, b| a.0.total_cmp(&b.0));
        for (&j, d) in free.iter().zip(&step) {
            beta[j] =
                clamped((&(beta[j] + d * blocked.map_or(1.0, |blocked| blocked.0)), &bounds[j]));
        }
        if let Some((_, j, bound)) = blocked {
            (beta[j], is_free[j]) = (bound, false);
            continue;
        }
        let left = residual(factor, &beta);
        let inward_pull = |j: usize| {
            let slope = dot(column(factor, j), &left) / factor.column(j).amax();
            (if beta[j] == bounds[j].0 { -slope } else { slope }, j)
        };
        let held = (0..count).filter(|&j| !is_free[j]).map(inward_pull);
        match held.filter(|(pull, _)| *pull > 0.0).max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((_, j)) => is_free[j] = true,
            None => break,
        }
    }
    beta
}

fn column(matrix: &DMatrix<f64>, j: usize) -> &[f64] {
    &matrix.as_slice()[j * matrix.nrows()..][..matrix.nrows()]
}

fn residual(factor: &DMatrix<f64>, beta: &[f64]) -> Vec<f64> {
    let mut sum = column(factor, beta.len()).to_vec();
    beta.iter().enumerate().for_each(|(j, &x)| add_scaled(&mut sum, x, column(factor, j)));
    sum
}

/// The least ‖Aβ + b‖, with zero for each dependent column.
fn back_substituted(factor: &DMatrix<f64>) -> Vec<f64> {
    let count = factor.ncols() - 1;
    let (mut beta, mut left) = (vec![0.0; count], column(factor, count).to_vec());
    for j in (0..count).rev().filter(|&j| factor[(j, j)] != 0.0) {
        beta[j] = -left[j] / factor[(j, j)];
        add_scaled(&mut left, beta[j], column(factor, j));
    }
    beta
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vector::distance;

    /// a + b·t through (0, 1), (1, 3) and (2, 4), with `t` in these units.
    fn line(unit: f64, bounds: [(f64, f64); 2]) -> Vec<f64> {
        let mut cells = [1.0, 1.0, 1.0, 0.0, unit, 2.0 * unit, -1.0, -3.0, -4.0];
        within_bounds(&triangular_factor(&mut cells, 3), &bounds)
    }

    #[test]
    fn a_line_has_its_textbook_coefficients_in_any_units() {
        let open = [(f64::MIN, f64::MAX); 2];
        assert!(distance(&line(1.0, open), &[7.0 / 6.0, 1.5]) < 1e-14);
        assert!((line(1e200, open)[1] * 1e200 - 1.5).abs() < 1e-14);
        assert!(distance(&line(0.0, open), &[8.0 / 3.0, 0.0]) < 1e-14);
    }

    #[test]
    fn a_coefficient_on_its_bound_leaves_the_rest_to_the_others() {
        assert!(distance(&line(1.0, [(0.0, 9.0), (0.0, 1.0)]), &[5.0 / 3.0, 1.0]) < 1e-14);
        // Both start on a bound, and the intercept leaves its own again.
        assert!(distance(&line(1.0, [(1.5, 9.0), (0.0, 0.5)]), &[13.0 / 6.0, 0.5]) < 1e-14);
    }
}
