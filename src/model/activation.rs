//! What turns a score into an attention weight.

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Activation {
    /// From 0 to 1: a gene can only be silenced. The paper's suggestion.
    Sigmoid,
    /// From 0 to 2: a gene is expressed as written at a score of 0, and can also be enhanced.
    DoubleSigmoid,
    /// From -1 to 1: a gene can be mirrored about the consensus.
    Tanh,
}

/// Every activation is `middle + reach · tanh(steepness · score)`.
#[derive(Clone, Copy)]
pub struct Curve {
    middle: f32,
    reach: f32,
    steepness: f32,
}

impl Activation {
    pub fn curve(self) -> Curve {
        let (middle, reach, steepness) = match self {
            Self::Sigmoid => (0.5, 0.5, 0.5),
            Self::DoubleSigmoid => (1.0, 1.0, 0.5),
            Self::Tanh => (0.0, 1.0, 1.0),
        };
        Curve { middle, reach, steepness }
    }
}

impl Curve {
    /// The weight, and its derivative by the score.
    #[inline(always)]
    pub fn at(self, score: f32) -> (f32, f32) {
        let t = tanh(self.steepness * score);
        (self.middle + self.reach * t, self.reach * self.steepness * (1.0 - t * t))
    }
}

/// Within 1e-6 of tanh, and vectorisable: Lambert's continued fraction for tanh(x/2), doubled.
#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    let half = 0.5 * x.clamp(-9.0, 9.0);
    let square = half * half;
    let top = half * (135135.0 + square * (17325.0 + square * (378.0 + square)));
    let bottom = 135135.0 + square * (62370.0 + square * (3150.0 + square * 28.0));
    2.0 * top * bottom / (top * top + bottom * bottom)
}
