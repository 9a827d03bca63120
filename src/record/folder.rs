//! Makes, locks and finds the files of a run's folder.

use std::fs::{self, File, TryLockError};
use std::io::{BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::{Document, Job, Scorer};
use crate::{AtPath, Error, Result, refuse};

const CONFIG: &str = "config.json";
const LOCK: &str = "lock";
const NOTES: &str = "resume.json";
/// Marks a file that is still being written.
const PARTIAL: &str = ".partial-";

/// A run's folder, locked for as long as this lives.
pub struct Folder {
    path: PathBuf,
    _lock: File,
}

/// What `resume` must know besides the config.
#[derive(Default, Deserialize, Serialize, PartialEq)]
#[serde(default)]
pub struct Notes {
    /// The fingerprints of the configs that the run has had.
    pub configs: Vec<u32>,
    /// That of a fit's data, or of a program's templates.
    pub data: Option<u64>,
    /// How many rows of the journal are taken as given, because their replay went another way.
    pub adopted: usize,
}

/// Readers see the old file or the new, never a part.
pub fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>,
) -> Result<()> {
    replace(path, write, false)
}

/// The same, and the file survives a power cut.
pub fn write_durably(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>,
) -> Result<()> {
    replace(path, write, true)?;
    sync(path.parent().unwrap_or(Path::new(".")))
}

fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).at(path)
}

fn replace(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>,
    is_durable: bool,
) -> Result<()> {
    let mut builder = tempfile::Builder::new();
    // Temporary files are private by default; this one gets the user's usual permissions.
    builder.prefix(PARTIAL).permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    let mut file =
        BufWriter::new(builder.tempfile_in(path.parent().unwrap_or(Path::new("."))).at(path)?);
    write(&mut file).at(path)?;
    let file = file.into_inner().at(path)?;
    if is_durable {
        file.as_file().sync_all().at(path)?;
    }
    file.persist(path).at(path).map(drop)
}

impl Folder {
    /// The keys that do not change what the search asks for.
    pub const CHANGEABLE: [&str; 10] = [
        "stop",
        "prove",
        "start.table",
        "objective.fit.data",
        "objective.program.command",
        "objective.program.directory",
        "objective.program.launcher",
        "objective.program.templates",
        "objective.program.timeout",
        "objective.program.workers",
    ];

    /// Makes `path`, which may exist but must hold nothing.
    pub fn create(path: &Path) -> Result<Self> {
        let occupied = || match fs::read_dir(path) {
            Ok(entries) => entries.flatten().any(|entry| {
                entry.file_name() != LOCK
                    && !entry.file_name().to_string_lossy().starts_with(PARTIAL)
            }),
            Err(error) => error.kind() == ErrorKind::NotADirectory,
        };
        // The second look is under the lock, for two runs that start at once.
        let folder = (!occupied()).then(|| Self::claim(path)).transpose()?.filter(|_| !occupied());
        let path = path.display();
        let taken = || {
            format!(
                "{path} already holds files; choose another --out, or go on with: deepigen resume {path}"
            )
        };
        folder.ok_or_else(|| Error::Input(taken()))
    }

    /// Makes `parent/NAME-N` with the first number past those in use.
    pub fn create_numbered(parent: &Path, name: &str) -> Result<Self> {
        fs::create_dir_all(parent).at(parent)?;
        let prefix = format!("{name}-");
        let number = |entry: fs::DirEntry| {
            entry.file_name().to_str()?.strip_prefix(&prefix)?.parse::<u32>().ok()
        };
        let mut next = u64::from(
            fs::read_dir(parent).at(parent)?.flatten().filter_map(number).max().unwrap_or(0),
        );
        loop {
            next += 1;
            let path = parent.join(format!("{prefix}{next}"));
            match fs::create_dir(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                made => return made.at(&path).and_then(|()| Self::claim(&path)),
            }
        }
    }

    /// Locks `path`, making it if need be, whatever it holds.
    pub fn claim(path: &Path) -> Result<Self> {
        fs::create_dir_all(path).at(path)?;
        let lock = File::options().create(true).append(true).open(path.join(LOCK)).at(path)?;
        // A child that a killed run was just starting holds the lock for a moment longer.
        let is_held = |_: &u32| matches!(lock.try_lock(), Err(TryLockError::WouldBlock));
        (0..20).take_while(is_held).for_each(|_| std::thread::sleep(Duration::from_millis(25)));
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.to_owned(), _lock: lock }),
            Err(TryLockError::WouldBlock) => {
                refuse!("{} is in use by another deepigen", path.display())
            }
            Err(TryLockError::Error(error)) => Err(error).at(&path.join(LOCK)),
        }
    }

    pub fn is_run(path: &Path) -> bool {
        path.join(CONFIG).is_file()
    }

    /// The config stored in the run folder at `path`.
    pub fn document(path: &Path) -> Result<Document> {
        if !Self::is_run(path) {
            refuse!("{} is not a run's folder: it has no {CONFIG}", path.display());
        }
        Document::read(&path.join(CONFIG))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// Stores the config, and notes what it and its data are, so that `resume` sees any change.
    pub(super) fn write_config(&self, config: &Value, job: &Job) -> Result<Notes> {
        let (mut notes, own) = (Self::notes(&self.path), fingerprint(config));
        // In either order, a kill between the two writes leaves a folder that can be resumed.
        let is_first = notes.configs.is_empty();
        let store = || match job.scorer {
            Scorer::Simulator(_) => {
                write_durably(&self.file(CONFIG), |file| writeln!(file, "{config:#}"))
            }
            _ => self.write_json(CONFIG, config),
        };
        is_first.then(store).transpose()?;
        if !notes.configs.contains(&own) || notes.data != job.scorer.fingerprint() {
            notes.configs.push(own);
            notes.data = job.scorer.fingerprint();
            self.write_notes(&notes)?;
        }
        (!is_first).then(store).transpose().map(|_| notes)
    }

    /// Refuses a config that states another problem than the run at `path` has had.
    pub fn check_config(path: &Path, config: &Value) -> Result<()> {
        let known = Self::notes(path).configs;
        if !known.is_empty() && !known.contains(&fingerprint(config)) {
            refuse!(
                "the config is not the one that the run in {} began with; undo the edit, or start a new run. `resume --set` changes a stop rule or a command",
                path.display()
            );
        }
        Ok(())
    }

    pub(super) fn write_json(&self, name: &str, value: &impl Serialize) -> Result<()> {
        write_atomically(&self.file(name), |file| {
            serde_json::to_writer_pretty(&mut *file, value)?;
            writeln!(file)
        })
    }

    /// Refuses a fit whose numbers, or a program whose templates, are not those that the run at `path` began with.
    pub fn check_data(path: &Path, job: &Job) -> Result<()> {
        if Self::notes(path).data.is_some_and(|data| Some(data) != job.scorer.fingerprint()) {
            let what =
                if matches!(job.scorer, Scorer::Fit(..)) { "the data" } else { "a template" };
            refuse!("{what} has changed since the run in {} began", path.display());
        }
        Ok(())
    }

    /// A run can do without them, as after a power cut.
    fn notes(path: &Path) -> Notes {
        fs::read(path.join(NOTES))
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default()
    }

    /// Makes the names of its files survive a power cut.
    pub(super) fn sync(&self) -> Result<()> {
        sync(&self.path)
    }

    pub(super) fn write_notes(&self, notes: &Notes) -> Result<()> {
        self.write_json(NOTES, notes)
    }
}

/// Changes with anything in a config that bears on the problem or the search, however it is laid out.
fn fingerprint(config: &Value) -> u32 {
    fn add(hasher: &mut crc32fast::Hasher, value: &Value, path: &str) {
        match value {
            Value::Object(map) => {
                let mut keys: Vec<&String> = map.keys().collect();
                keys.sort();
                for key in keys {
                    let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                    if !Folder::CHANGEABLE.contains(&path.as_str()) && path != "description" {
                        hasher.update(key.as_bytes());
                        add(hasher, &map[key], &path);
                    }
                }
            }
            Value::Array(list) => list.iter().for_each(|item| add(hasher, item, "[]")),
            Value::Number(number) => {
                hasher.update(&number.as_f64().unwrap_or_default().to_le_bytes())
            }
            other => hasher.update(other.to_string().as_bytes()),
        }
    }
    let mut hasher = crc32fast::Hasher::new();
    add(&mut hasher, config, "");
    hasher.finalize()
}

/// Opens `path` for appending, after dropping its lines from the first that is torn or that `keep`,
/// given its index, refuses.
pub(super) fn reopen(path: &Path, keep: impl Fn(u64, &[u8]) -> bool) -> Result<File> {
    use std::io::BufRead;
    let file = File::options().create(true).read(true).append(true).open(path).at(path)?;
    let (mut reader, mut line, mut length) = (std::io::BufReader::new(&file), Vec::new(), 0);
    for index in 0.. {
        line.clear();
        reader.read_until(b'\n', &mut line).at(path)?;
        if !line.ends_with(b"\n") || !keep(index, &line) {
            break;
        }
        length += line.len() as u64;
    }
    file.set_len(length).at(path)?;
    Ok(file)
}
