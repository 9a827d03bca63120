//! An input file that is written afresh for each call, from a template.

use std::fs;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use regex::bytes::Regex;

use super::command::Filling;
use crate::problem::Space;
use crate::{AtPath, Error, Result, limits, refuse, text};

pub struct Deck {
    /// Within the call's folder.
    pub name: PathBuf,
    /// Bytes, since a simulator's input may be in any encoding.
    pub template: Vec<u8>,
    /// Each placeholder, and its coordinates. The seed has none.
    places: Vec<(Range<usize>, Vec<usize>)>,
    permissions: fs::Permissions,
}

impl Deck {
    pub fn read(name: &Path, source: &Path, space: &Space) -> Result<Self> {
        let is_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !name.components().all(is_inside) || name.file_name().is_none() {
            refuse!("`{}` must be a file inside the call's folder", name.display());
        }
        let template = text::read_bytes(source, limits::TEMPLATE_BYTES)?;
        let placeholder = Regex::new(r"\{\{[ \t]*([^{}\r\n]+?)[ \t]*\}\}").expect("it is valid");
        let (mut places, mut values) = (Vec::new(), 0);
        let mut named = rustc_hash::FxHashMap::default();
        for found in placeholder.captures_iter(&template) {
            let (word, span) =
                (String::from_utf8_lossy(&found[1]).into_owned(), found.get_match().range());
            let coordinates = match named.entry(word.clone()).or_insert_with(|| space.known(&word))
            {
                Ok(coordinates) => coordinates.clone(),
                Err(_) if word == "seed" => Vec::new(),
                // Such as `{{1, 2}}`, which is the simulator's own.
                Err(_) if !word.starts_with(char::is_alphabetic) || word.contains(',') => continue,
                Err(cause) => {
                    let line = template[..span.start].split(|&byte| byte == b'\n').count();
                    return Err(Error::Input(format!(
                        "{}: line {line}: {cause}",
                        source.display()
                    )));
                }
            };
            values += coordinates.len();
            if values > limits::TEMPLATE_VALUES {
                refuse!(
                    "{}: past the limit of {} values",
                    source.display(),
                    limits::TEMPLATE_VALUES
                );
            }
            places.push((span, coordinates));
        }
        let permissions = source.metadata().at(source)?.permissions();
        Ok(Self { name: name.into(), template, places, permissions })
    }

    pub fn coordinates(&self) -> impl Iterator<Item = usize> {
        self.places.iter().flat_map(|(_, coordinates)| coordinates).copied()
    }

    /// In one pass, so that no value is ever read as a placeholder.
    pub(super) fn fill(&self, filling: &Filling) -> Vec<u8> {
        let (mut filled, mut from) = (Vec::with_capacity(self.template.len()), 0);
        for (span, coordinates) in &self.places {
            filled.extend(&self.template[from..span.start]);
            let value = match coordinates.is_empty() {
                true => filling.seed.to_string(),
                false => filling.values(coordinates),
            };
            filled.extend(value.bytes());
            from = span.end;
        }
        [&filled, &self.template[from..]].concat()
    }

    pub(super) fn write(&self, filling: &Filling) -> Result<()> {
        let path = filling.work_dir.join(&self.name);
        fs::create_dir_all(path.parent().unwrap_or(filling.work_dir)).at(&path)?;
        fs::write(&path, self.fill(filling)).at(&path)?;
        fs::set_permissions(&path, self.permissions.clone()).at(&path)
    }
}
