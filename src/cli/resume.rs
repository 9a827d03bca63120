use std::path::PathBuf;

use clap::Args;
use deepigen::record::{Folder, RunResult};
use deepigen::{Result, refuse};

use super::run::Manner;
use super::signals::Signals;

/// Goes on with an interrupted run, or with a finished one under a larger budget.
#[derive(Args)]
#[command(after_help = "Example:\n  deepigen resume runs/bumpy-1 --set stop.evaluations=50000")]
pub struct Resume {
    /// The run's folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Changes a stop rule, or how a program is started
    #[arg(long, value_name = "PATH=VALUE")]
    set: Vec<String>,
    #[command(flatten)]
    manner: Manner,
}

impl Resume {
    pub fn run(self) -> Result<u8> {
        let mut document = Folder::document(&self.folder)?;
        let signals = Signals::catch()?;
        let folder = Folder::claim(&self.folder)?;
        Folder::check_config(&self.folder, document.given())?;
        for assignment in &self.set {
            document.assign(assignment)?;
            let changes = |key: &&str| {
                assignment.strip_prefix(key).is_some_and(|rest| rest.starts_with(['.', '=', '[']))
            };
            if !Folder::CHANGEABLE.iter().any(changes) {
                refuse!(
                    "--set {assignment}: a resumed run can change only {}",
                    Folder::CHANGEABLE.join(", ")
                );
            }
        }
        let job = document.build()?;
        let spent = RunResult::read_if_intact(&self.folder)?.map_or(0, |result| result.evaluations);
        if let Some(budget) =
            job.settings.stop.evaluations.filter(|&budget| budget < spent && !self.set.is_empty())
        {
            refuse!("stop.evaluations: the run has already made {spent}, more than {budget}");
        }
        self.manner.execute(&job, &document, &folder, &signals)
    }
}
