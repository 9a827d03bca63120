//! The bundled configs that `deepigen init` writes.

use crate::error::suggestion;
use crate::{Result, refuse};

/// A file's name and content.
pub type File = (String, String);

macro_rules! bundled {
    ($($name:literal $(+ $extra:literal)*),* $(,)?) => {
        [$(($name, &[
            (concat!($name, ".json"), include_str!(concat!("../../configs/", $name, ".json"))),
            $(($extra, include_str!(concat!("../../configs/", $extra)))),*
        ])),*]
    };
}

const STARTERS: [(&str, &[(&str, &str)]); 16] = bundled![
    "bumpy",
    "stalagmite",
    "keane",
    "roots",
    "welded-beam",
    "spring",
    "pressure-vessel",
    "gear-train",
    "cantilever",
    "decay" + "decay.csv",
    "simulator" + "simulator.sh",
    "circuit" + "circuit.cir",
    "experiment1-bumpy",
    "experiment1-stalagmite",
    "experiment2-twins",
    "study",
];

/// Every starter, then the built-ins that have none of their own.
pub fn names() -> Vec<&'static str> {
    let mut names: Vec<&str> = STARTERS.iter().map(|starter| starter.0).collect();
    let others: Vec<&str> = super::builtin::names().filter(|name| !names.contains(name)).collect();
    names.extend(others);
    names
}

/// A starter's config, and then any files that it needs.
pub fn files(name: &str) -> Result<Vec<File>> {
    let name = name.strip_suffix(".json").unwrap_or(name);
    if let Some((_, files)) = STARTERS.iter().find(|starter| starter.0 == name) {
        return Ok(files.iter().map(|&(name, content)| (name.into(), content.into())).collect());
    }
    if !names().contains(&name) {
        refuse!(
            "there is no starter `{name}` among {}{}",
            names().join(", "),
            suggestion(name, names())
        );
    }
    Ok(vec![(
        format!("{name}.json"),
        format!("{{\n  \"objective\": {{ \"builtin\": \"{name}\" }}\n}}\n"),
    )])
}
