//! Finds named outputs in what a program prints or writes.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use regex::bytes::{Regex, RegexBuilder};
use serde::Deserialize;

use super::{Program, Template};
use crate::problem::Space;
use crate::{limits, text};

/// Where an output is found. The pattern's first group is the number, or else its whole match.
#[derive(Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "must be a pattern, or an object with file and pattern"
)]
pub enum Reading {
    Printed(String),
    Written { file: Option<PathBuf>, pattern: String },
}

struct Pattern {
    name: String,
    file: Option<PathBuf>,
    regex: Regex,
}

#[derive(Default)]
pub struct Patterns(Vec<Pattern>);

/// A pattern's last match so far: all of it, and the part that should be a number.
#[derive(Clone, Default)]
pub struct Match {
    pub whole: String,
    number: String,
}

/// Longer matches are cut to this in messages.
const SHOWN_BYTES: usize = 200;

impl Pattern {
    fn last_match(&self, bytes: &[u8]) -> Option<Match> {
        let found = self.regex.captures_at(bytes, self.regex.find_iter(bytes).last()?.start())?;
        let cut = |part: &[u8]| {
            String::from_utf8_lossy(&part[..part.len().min(SHOWN_BYTES)]).trim().to_owned()
        };
        let number =
            found.iter().skip(1).flatten().next().map_or(&found[0], |group| group.as_bytes());
        Some(Match { whole: cut(&found[0]), number: cut(number) })
    }
}

impl Patterns {
    /// Errors start with the key that they are about.
    pub fn new(program: &Program, space: &Space) -> Result<Self, String> {
        /// The memory of one compiled pattern.
        const MOST_BYTES: usize = 1 << 20;
        if program.read.len() > limits::OUTPUTS {
            return Err(format!("read: past the limit of {} outputs", limits::OUTPUTS));
        }
        let has_own_folder = program.is_isolated() || Template::new(program, space).needs_folder();
        let compile = |(name, given): (&String, &serde_json::Value)| {
            let named = |cause: &dyn std::fmt::Display| format!("read.{name}: {cause}");
            let (file, pattern) =
                match Reading::deserialize(given).map_err(|error| named(&error))? {
                    Reading::Printed(pattern) => (None, pattern),
                    Reading::Written { file, pattern } => (file, pattern),
                };
            let is_shared = |file: &PathBuf| file.is_absolute() || !has_own_folder;
            if file.as_ref().is_some_and(is_shared) && program.workers.unwrap_or(1) > 1 {
                return Err(named(
                    &"several workers would write this one file; set isolate to true, and give a relative path",
                ));
            }
            let regex = RegexBuilder::new(&pattern)
                .multi_line(true)
                .crlf(true)
                .size_limit(MOST_BYTES)
                .build();
            Ok(Pattern { name: name.clone(), file, regex: regex.map_err(|error| named(&error))? })
        };
        program.read.iter().map(compile).collect::<Result<_, _>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.iter().map(|pattern| &pattern.name)
    }

    /// Brings `matches` up to date with more of the standard output.
    pub(super) fn scan(&self, bytes: &[u8], matches: &mut Vec<Option<Match>>) {
        matches.resize(self.0.len(), None);
        for (pattern, last) in
            self.0.iter().zip(matches).filter(|(pattern, _)| pattern.file.is_none())
        {
            *last = pattern.last_match(bytes).or(last.take());
        }
    }

    /// Dates the files that an earlier call left back to 1970, so that they cannot pass for the next one's.
    pub(super) fn outdate_files(&self, folder: &Path) {
        for file in self.0.iter().filter_map(|pattern| pattern.file.as_ref()) {
            let _ = File::open(folder.join(file))
                .and_then(|file| file.set_modified(SystemTime::UNIX_EPOCH));
        }
    }

    /// Each file is taken from the first of `folders` where the call has written it.
    pub(super) fn scan_files(&self, folders: &[&Path], matches: &mut [Option<Match>]) {
        let is_fresh = |path: &PathBuf| {
            path.metadata()
                .and_then(|file| file.modified())
                .is_ok_and(|at| at > SystemTime::UNIX_EPOCH)
        };
        let mut read: (Option<&PathBuf>, Vec<u8>) = (None, Vec::new());
        for (pattern, last) in self.0.iter().zip(matches) {
            let Some(file) = &pattern.file else { continue };
            if read.0 != Some(file) {
                let path = folders.iter().map(|folder| folder.join(file)).find(is_fresh);
                let bytes = path.and_then(|path| text::read_bytes(&path, limits::DATA_BYTES).ok());
                read = (Some(file), bytes.unwrap_or_default());
            }
            *last = pattern.last_match(&read.1);
        }
    }

    /// The outputs that were found. Fails if one that `is_needed` was not.
    pub(super) fn outputs(
        &self,
        matches: &[Option<Match>],
        is_needed: impl Fn(&str) -> bool,
    ) -> Result<Vec<(String, f64)>, String> {
        let mut outputs = Vec::new();
        for (Pattern { name, file, regex }, last) in self.0.iter().zip(matches) {
            match (last, last.as_ref().and_then(|last| text::number(&last.number))) {
                (_, Some(number)) => outputs.push((name.clone(), number)),
                _ if !is_needed(name) => {}
                (Some(last), _) => {
                    return Err(format!("{name}: `{}` is not a number", last.number));
                }
                (None, _) => {
                    let place = file.as_ref().map_or("the standard output".into(), |file| {
                        format!(
                            "{}, or the call did not write that file in its folder",
                            file.display()
                        )
                    });
                    return Err(format!(
                        "{name}: the pattern `{regex}` matches nothing in {place}"
                    ));
                }
            }
        }
        Ok(outputs)
    }
}
