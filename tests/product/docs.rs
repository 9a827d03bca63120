//! Runs the commands in the README and the docs.
//!
//! A page's `sh` blocks run in order in one empty folder. A block whose opening fence names a file
//! (such as `json title="sim.json"`) is saved there first. Blocks marked `bash` need more than this
//! binary and `sh`: `.ci/run` covers those for Python and Slurm.

use crate::support::*;

fn run_page(path: &std::path::Path, languages: &[&str]) -> usize {
    let (lab, text, mut scripts) = (Lab::new(), std::fs::read_to_string(path).unwrap(), 0);
    for block in text.split("```").skip(1).step_by(2) {
        let (fence, body) = block.split_once('\n').unwrap();
        if let Some(name) = fence.split('"').nth(1) {
            lab.write(name, body);
        } else if languages.contains(&fence) {
            let done = lab.shell(body);
            assert_eq!(done.status, 0, "{}:\n{body}\n{}", path.display(), done.errors);
            scripts += 1;
        }
    }
    scripts
}

#[test]
fn the_commands_in_the_readme_and_the_docs_work() {
    let pages = std::fs::read_dir(repository("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let scripts: usize =
        pages.chain([repository("README.md")]).map(|page| run_page(&page, &["sh"])).sum();
    assert!(scripts >= 10);
}

#[test]
fn the_readme_shows_real_output() {
    let (readme, done) = (
        std::fs::read_to_string(repository("README.md")).unwrap(),
        Lab::new().shell("deepigen init bumpy >&2; deepigen run --config bumpy.json"),
    );
    for row in done.out.lines().skip(1).take(2) {
        let value = row.split_whitespace().nth(1).unwrap();
        assert!(
            row.ends_with("best") && row.contains("1.3932491") && readme.contains(value),
            "{row}"
        );
    }
}

#[test]
#[ignore = "needs Python and a running Slurm; .ci/run starts one"]
fn the_python_and_slurm_examples_work() {
    assert!(run_page(&repository("docs/programs.md"), &["sh", "bash"]) >= 3);
}
