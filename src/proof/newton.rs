//! Interval Newton for a system of residuals: it narrows a box to their roots, and can show that the box
//! holds exactly one (Hansen and Sengupta, 1981).

use nalgebra::DMatrix;

use super::Interval;
use super::sweep::Sweep;
use crate::formula::Slot;

/// Shrinks `part` to where each residual may lie in its range. Fails if nothing is left, and otherwise
/// says whether the box surely holds exactly one root. `over` has been run on `part` and `at` on `centre`.
pub fn step(
    residuals: &[(Slot, Interval)],
    (over, at): (&mut Sweep, &Sweep),
    centre: &[Interval],
    part: &mut [Interval],
) -> Option<bool> {
    let free: Vec<usize> = (0..part.len()).filter(|&j| !part[j].is_point()).collect();
    let (rows, count) = (residuals.len(), free.len());
    if count == 0 || rows < count || !residuals.iter().all(|&(slot, _)| over.is_continuous(slot)) {
        return Some(false);
    }
    let jacobian: Vec<Vec<Interval>> =
        residuals.iter().map(|&(slot, _)| over.gradient([(slot, 1.0)].into_iter())).collect();
    let middle = DMatrix::from_fn(rows, count, |i, j| jacobian[i][free[j]].middle());
    // Any matrix would keep the result true. The inverse of the middle makes it narrow.
    let inverse = match rows == count {
        _ if !middle.iter().all(|cell| cell.is_finite()) => None,
        true => middle.try_inverse(),
        false => middle.tr_mul(&middle).try_inverse().map(|inverse| inverse * middle.transpose()),
    };
    let Some(inverse) = inverse.filter(|inverse| inverse.iter().all(|cell| cell.is_finite()))
    else {
        return Some(false);
    };
    let mut is_unique = rows == count;
    for (i, &own) in free.iter().enumerate() {
        let (mut row, mut right) = (vec![Interval::ZERO; count], Interval::ZERO);
        for (k, &(slot, range)) in residuals.iter().enumerate() {
            let factor = inverse[(i, k)];
            right = right + (range - at.value(slot)).scaled(factor);
            for (cell, &j) in
                row.iter_mut().zip(&free).filter(|(_, j)| jacobian[k][**j] != Interval::ZERO)
            {
                *cell = *cell + jacobian[k][j].scaled(factor);
                over.work += 2;
            }
        }
        for (cell, &j) in row.iter().zip(&free).filter(|(_, j)| **j != own) {
            right = right - *cell * (part[j] - centre[j]);
        }
        let offset = super::functions::factor(part[own] - centre[own], right, row[i]);
        if offset.is_empty() {
            return None;
        }
        let narrowed = centre[own] + offset;
        is_unique &=
            !row[i].holds(0.0) && part[own].low < narrowed.low && narrowed.high < part[own].high;
        part[own] = Some(part[own].meet(narrowed)).filter(|left| !left.is_empty())?;
    }
    Some(is_unique)
}
