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
    let (lab, readme) = (Lab::new(), std::fs::read_to_string(repository("README.md")).unwrap());
    // The last digits of a value differ between processors, so rows are compared by their other numbers.
    let numbers = |text: &str| {
        let rows = text.lines().filter(|row| row.ends_with("best") || row.contains(" to "));
        let cells = rows.flat_map(|row| row.split_whitespace().skip(2).take(2));
        let rounded = cells.filter_map(|cell| Some(format!("{:.3}", cell.parse::<f64>().ok()?)));
        rounded.collect::<std::collections::BTreeSet<_>>()
    };
    let (blocks, mut shown) = (Vec::from_iter(readme.split("```").skip(1).step_by(2)), 0);
    for [commands, output] in blocks.array_windows() {
        if let Some((commands, output)) =
            commands.strip_prefix("sh").zip(output.strip_prefix("text"))
        {
            let printed = numbers(&lab.shell(commands).exits(0).out);
            assert!(
                numbers(output).len() > 2 && numbers(output).is_subset(&printed),
                "{printed:?}"
            );
            shown += 1;
        }
    }
    assert_eq!(shown, 3);
}

#[test]
#[ignore = "needs Python and a running Slurm; .ci/run starts one"]
fn the_python_and_slurm_examples_work() {
    assert!(run_page(&repository("docs/programs.md"), &["sh", "bash"]) >= 3);
}
