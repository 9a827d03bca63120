//! `learned.json`: what the heads have learned.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::problem::Space;
use crate::search::Learned;
use crate::{AtPath, Result};

pub const FILE: &str = "learned.json";

#[derive(Deserialize, Serialize)]
pub struct LearnedRecord {
    /// The free variables, to which the rest refers by place.
    pub variables: Vec<String>,
    #[serde(flatten)]
    pub learned: Learned,
}

impl LearnedRecord {
    /// Nothing, if the run ended before the heads had learned anything.
    pub fn new(space: &Space, learned: &Learned) -> Option<Self> {
        let name = |axis: &crate::problem::Axis| space.names()[axis.coordinate].clone();
        let has_shape =
            !learned.scales.is_empty() && learned.scales.iter().all(|scale| scale.is_normal());
        let learned = if has_shape {
            learned.clone()
        } else {
            Learned { groups: learned.groups.clone(), ..Learned::default() }
        };
        (has_shape || !learned.groups.is_empty())
            .then(|| Self { variables: space.axes().iter().map(name).collect(), learned })
    }

    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(FILE);
        path.exists()
            .then(|| serde_json::from_slice(&std::fs::read(&path).at(&path)?).at(&path))
            .transpose()
    }
}
