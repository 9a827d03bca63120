//! What each task of a search for a front works with.

use std::cell::{Ref, RefCell, RefMut};
use std::rc::Rc;

use super::archive::Archive;
use crate::problem::{Detail, Sample};
use crate::search::local::Projection;
use crate::search::runtime::Evaluator;

/// What is left to gain, as a share of the ranges, at a point that is to guide others, and at one that is listed.
pub const ROUGHLY: f64 = 1e-6;
pub const EXACTLY: f64 = 1e-11;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub evaluator: Evaluator<'a>,
    pub state: &'a RefCell<Archive>,
}

impl<'a> Context<'a> {
    pub fn archive(self) -> Ref<'a, Archive> {
        self.state.borrow()
    }

    pub fn archive_mut(self) -> RefMut<'a, Archive> {
        self.state.borrow_mut()
    }

    /// Offers the archive all that has been scored lately.
    pub fn absorb(self) {
        let mut archive = self.archive_mut();
        self.evaluator.run.take_unseen().iter().rev().for_each(|sample| archive.offer(sample));
    }

    pub async fn score_all(self, positions: Vec<Vec<f64>>) -> Vec<Rc<Sample>> {
        self.evaluator.score_all(positions, Detail::Value).await
    }

    /// Values that differ by less than this share of their ranges tie.
    pub fn tie(self) -> f64 {
        /// So many times the archive's margin.
        const MARGINS: f64 = 5.0;
        MARGINS * self.archive().margin
    }

    /// Starts a projection from near a piece, with what is known of the curvature there.
    pub fn near(self, piece: usize, start: &Sample) -> Projection<'a> {
        /// As a share of the width.
        const FIRST_STEP: f64 = 0.1;
        let archive = self.archive();
        let mut projection =
            Projection::new(self.evaluator, archive.ranges, start, FIRST_STEP * archive.width);
        projection.curvature.clone_from(&archive.pieces[piece].curvature);
        projection.most_curved = archive.pieces[piece].most_curved;
        projection
    }

    /// Starts one from anywhere.
    pub fn afar(self, start: &Sample, first_step: f64) -> Projection<'a> {
        Projection::new(self.evaluator, self.archive().ranges, start, first_step)
    }
}
