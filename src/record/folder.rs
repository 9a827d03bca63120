//! Makes, locks and finds the files of a run's folder.

use std::fs::{self, File, TryLockError};
use std::io::{BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::{Document, Job};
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
pub struct Notes {
    /// The fingerprint of a fit's data.
    pub data: Option<u64>,
    /// How many rows of the journal are start points, because their replay went another way.
    pub adopted: usize,
}

/// Readers see the old file or the new, never a part.
pub fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>,
) -> Result<()> {
    let mut builder = tempfile::Builder::new();
    // Temporary files are private by default; this one gets the user's usual permissions.
    builder.prefix(PARTIAL).permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    let mut file =
        BufWriter::new(builder.tempfile_in(path.parent().unwrap_or(Path::new("."))).at(path)?);
    write(&mut file).at(path)?;
    file.into_inner().at(path)?.persist(path).at(path).map(drop)
}

impl Folder {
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
        let folder =
            if occupied() { None } else { Some(Self::claim(path)?).filter(|_| !occupied()) };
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

    /// The config stored in the run folder at `path`.
    pub fn document(path: &Path) -> Result<Document> {
        if !path.join(CONFIG).is_file() {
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

    pub fn write_config(&self, config: &Value) -> Result<()> {
        self.write_json(CONFIG, config)
    }

    pub(super) fn write_json(&self, name: &str, value: &impl Serialize) -> Result<()> {
        write_atomically(&self.file(name), |file| {
            serde_json::to_writer_pretty(&mut *file, value)?;
            writeln!(file)
        })
    }

    /// Refuses a fit whose numbers are not those that the run at `path` began with.
    pub fn check_data(path: &Path, job: &Job) -> Result<()> {
        if Self::notes(path)?.data.is_some_and(|data| Some(data) != job.scorer.fingerprint()) {
            refuse!("the data has changed since the run in {} began", path.display());
        }
        Ok(())
    }

    pub(super) fn notes(path: &Path) -> Result<Notes> {
        let path = path.join(NOTES);
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Notes::default()),
            bytes => serde_json::from_slice(&bytes.at(&path)?).at(&path),
        }
    }

    pub(super) fn write_notes(&self, notes: &Notes) -> Result<()> {
        self.write_json(NOTES, notes)
    }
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
