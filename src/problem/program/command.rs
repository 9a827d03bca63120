//! Fills a command's placeholders.

use std::ffi::OsString;
use std::path::Path;

use super::{Deck, Program};
use crate::problem::{Domain, Space};
use crate::text;

pub const POINT_FILE: &str = "point.txt";

#[derive(Debug, PartialEq)]
enum Piece {
    Text(String),
    /// Coordinates: one, or a whole vector.
    Values(Vec<usize>),
    PointFile,
    WorkDir,
    ConfigDir,
    Seed,
}

/// The launcher and the command, cut at their placeholders once, so that no value is ever read as one.
pub struct Template {
    arguments: Vec<Vec<Piece>>,
    /// The arguments that name programs.
    programs: [usize; 2],
}

fn pieces(mut argument: &str, space: &Space) -> Vec<Piece> {
    let mut pieces = Vec::new();
    while let Some((before, after)) = argument.split_once('{') {
        let placeholder = after.split_once('}').and_then(|(name, rest)| {
            let piece = match (name, space.coordinates(name)) {
                (_, coordinates) if !coordinates.is_empty() => Piece::Values(coordinates),
                ("point_file", _) => Piece::PointFile,
                ("work_dir", _) => Piece::WorkDir,
                ("config_dir", _) => Piece::ConfigDir,
                ("seed", _) => Piece::Seed,
                _ => return None,
            };
            Some((piece, rest))
        });
        let (piece, rest) = placeholder.unwrap_or((Piece::Text("{".into()), after));
        pieces.extend([Piece::Text(before.into()), piece]);
        argument = rest;
    }
    pieces.push(Piece::Text(argument.into()));
    pieces.retain(|piece| *piece != Piece::Text(String::new()));
    pieces
}

/// Each coordinate as a program receives it.
pub fn words(space: &Space, point: &[f64]) -> Vec<String> {
    space.values(point).map(|value| text::bare(&value)).collect()
}

/// What the placeholders stand for in one call.
pub struct Filling<'a> {
    pub words: &'a [String],
    pub seed: u32,
    pub config_dir: &'a Path,
    pub work_dir: &'a Path,
}

impl Filling<'_> {
    pub fn values(&self, coordinates: &[usize]) -> String {
        coordinates.iter().map(|&c| &*self.words[c]).collect::<Vec<_>>().join(" ")
    }
}

impl Template {
    pub fn new(program: &Program, space: &Space) -> Self {
        let words = program.launcher.iter().chain(&program.command);
        let arguments = words.map(|argument| pieces(argument, space)).collect();
        Self { arguments, programs: [0, program.launcher.len()] }
    }

    fn has(&self, is: impl Fn(&Piece) -> bool) -> bool {
        self.arguments.iter().flatten().any(is)
    }

    pub fn has_point_file(&self) -> bool {
        self.has(|piece| *piece == Piece::PointFile)
    }

    pub fn needs_folder(&self) -> bool {
        self.has(|piece| matches!(piece, Piece::PointFile | Piece::WorkDir))
    }

    /// The free coordinates that no argument or deck passes on.
    pub fn unsent(&self, space: &Space, decks: &[Deck]) -> Vec<usize> {
        let mut sent = vec![self.has_point_file(); space.names().len()];
        decks.iter().flat_map(Deck::coordinates).for_each(|coordinate| sent[coordinate] = true);
        for piece in self.arguments.iter().flatten() {
            if let Piece::Values(coordinates) = piece {
                coordinates.iter().for_each(|&coordinate| sent[coordinate] = true);
            }
        }
        space.axes().iter().map(|axis| axis.coordinate).filter(|&c| !sent[c]).collect()
    }

    pub fn validate(&self, program: &Program, space: &Space) -> Result<(), String> {
        if program.persistent && self.has(|p| matches!(p, Piece::Values(_) | Piece::PointFile)) {
            return Err("command: a persistent worker reads points from standard input, \
                        so its arguments cannot hold variables or {point_file}"
                .into());
        }
        for variable in
            space.variables().iter().filter(|_| program.persistent || self.has_point_file())
        {
            let Domain::Labels(labels) = &variable.domain else { continue };
            let spaced = |label: &String| label.is_empty() || label.contains(char::is_whitespace);
            if let Some(label) = labels.iter().map(text::bare).find(spaced) {
                let name = &variable.name;
                return Err(format!(
                    "command: the choice {label:?} of {name} is sent on a line of values, so it must be one word"
                ));
            }
        }
        Ok(())
    }

    pub fn fill(&self, filling: &Filling) -> Vec<OsString> {
        let Filling { words, seed, config_dir, work_dir } = *filling;
        let mut filled = Vec::new();
        for (index, pieces) in self.arguments.iter().enumerate() {
            // A vector alone in an argument becomes an argument per element.
            if let [Piece::Values(coordinates)] = pieces.as_slice() {
                filled.extend(coordinates.iter().map(|&c| OsString::from(&words[c])));
                continue;
            }
            let mut argument = OsString::new();
            for piece in pieces {
                match piece {
                    Piece::Text(text) => argument.push(text),
                    Piece::Values(all) => argument.push(filling.values(all)),
                    Piece::Seed => argument.push(seed.to_string()),
                    Piece::PointFile => argument.push(work_dir.join(POINT_FILE)),
                    Piece::WorkDir => argument.push(work_dir),
                    Piece::ConfigDir => argument.push(config_dir),
                }
            }
            // `./sim` lies beside the config wherever the call starts, unless a template has written it.
            if self.programs.contains(&index)
                && argument.as_encoded_bytes().contains(&b'/')
                && !work_dir.join(&argument).is_file()
            {
                argument = config_dir.join(argument).into();
            }
            filled.push(argument);
        }
        filled
    }
}
