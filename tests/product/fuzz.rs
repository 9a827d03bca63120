//! Property tests of every reader: no input may panic.

use std::path::Path;

use deepigen::config::{Document, Job, Scorer};
use deepigen::problem::Call;
use deepigen::problem::program::{Program, ReplyFormat};
use deepigen::problem::{Detail, Outputs, Reply};
use deepigen::record::journal;
use deepigen::search::{self, Start};
use deepigen::sweep::Grid;
use deepigen::table::{self, Request};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::*;
use crate::tables::{clean_rows, workbook};

/// Text glued from the `|`-separated tokens, with the odd arbitrary character.
fn soup(tokens: &'static str, most: usize) -> impl Strategy<Value = String> {
    let token = prop_oneof![12 => prop::sample::select(tokens.split('|').collect::<Vec<_>>()).prop_map(String::from), 1 => any::<char>().prop_map(String::from)];
    prop::collection::vec(token, 0..most).prop_map(|tokens| tokens.concat())
}

/// `text`, with a stretch replaced by soup.
fn damaged(
    text: impl Strategy<Value = String>,
    tokens: &'static str,
) -> impl Strategy<Value = String> {
    (text, 0.0..1.0, 0..4usize, soup(tokens, 4)).prop_map(|(mut text, share, length, patch)| {
        let start = text.floor_char_boundary((share * text.len() as f64) as usize);
        text.replace_range(start..text.floor_char_boundary(start + length), &patch);
        text
    })
}

fn document(config: Value) -> Document {
    Document::new(config, Path::new("")).unwrap()
}

/// A short search of whatever was accepted must end, inside the bounds, on a finite value.
fn search_briefly(mut job: Job) {
    job.settings.stop.evaluations = Some(400);
    let Some(mut objective) = job.in_process(1) else { return };
    let outcome = search::run(
        &job.problem,
        &mut *objective,
        &job.settings,
        Start::new(&job.settings),
        &mut (),
    );
    assert!(outcome.error.is_none() && outcome.counts.evaluations <= 400);
    for listed in &outcome.front {
        assert!(listed.values.iter().all(|value| value.is_finite()));
        assert!(listed.point.iter().all(|x| x.abs() <= 6.0));
    }
    for optimum in outcome.optima {
        let space = &job.problem.space;
        assert_eq!(
            space.read(&space.group(space.values(&optimum.point))).as_ref(),
            Ok(&optimum.point)
        );
        let call = Call { number: 1, point: optimum.point, detail: Detail::Value };
        let replies = objective.score(&[call]).unwrap();
        assert!(matches!(&replies[0], Reply::Scored(again) if again.value == optimum.value));
    }
}

#[test]
fn formulas() {
    const TOKENS: &str = "x|y|o[|]|(|)|,|+|-|*|/|^|**|<|<=|==|~|..|=|1|0|2.5|1e308|1e-320|sum(i=1..|prod(|if(|min(|sin(|f(|i|pi| |\n|é";
    let leaf =
        prop::sample::select(vec!["x", "y", "x", "y", "0", "1", "-2.5", "1e300", "1e-300", "o[2]"])
            .prop_map(String::from);
    let forms = "(A+B)|(A-B)|(A*B)|(A/B)|(A)^(B)|min(A,B)|atan2(A,B)|if(A<B,A,1)|sum(i=1..3,i*A)|f(A)|sin(A)|exp(A)|log(A)|sqrt(A)|abs(A)|floor(A)|tan(A)";
    let tree = leaf.prop_recursive(4, 24, 2, move |inner| {
        let form = prop::sample::select(forms.split('|').collect::<Vec<_>>());
        (form, inner.clone(), inner).prop_map(|(form, a, b)| form.replace('A', &a).replace('B', &b))
    });
    let text =
        prop_oneof![1 => soup(TOKENS, 14), 1 => damaged(tree.clone(), TOKENS), 2 => tree.clone()];
    let constraint = prop::option::of((tree, prop::sample::select(vec!["<= 1", ">= x", "== y"])));
    fuzz((text, constraint), |(text, constraint)| {
        let constraints: Vec<String> =
            constraint.iter().map(|(left, right)| format!("{left} {right}")).collect();
        let extras = json!({"define": {"o": [1, 2], "f(t)": "t^2"}, "constraints": constraints});
        document(with(himmelblau(&text), extras)).build().into_iter().for_each(search_briefly);
    });
}

const PATHS: &str = "ga.population|ga.chromosome_bits|ga.generations|ga.elitism|ga.selection|ga.mutation_rate|model.heads|model.embed|\
    model.value_dim|model.mode|model.loss|method|optima|batch|ties|stop.target|variables[0].min|variables[0].max|variables.y.step|\
    variables.x.step|variables.x.scale|variables.y.min|start.region.x|start.points|define.n|objective.formula|seed";
const VALUES: &str = "0|1|2|3|7|-1|0.5|1e-300|1e300|1e19|true|false|null|paper|off|frozen|mean|elite|all|log|rank|roulette|[1,2]|[{\"x\":1}]|{}";
const PUNCTUATION: &str = ".|[|]|=|,|..|:|\"|{|0|-|1e9| ";

fn word(words: &'static str) -> impl Strategy<Value = &'static str> {
    prop::sample::select(words.split('|').collect::<Vec<_>>())
}

#[test]
fn assignments() {
    let whole = || (word(PATHS), word(VALUES)).prop_map(|(path, value)| format!("{path}={value}"));
    fuzz(
        prop::collection::vec(prop_oneof![4 => whole(), 1 => damaged(whole(), PUNCTUATION)], 1..8),
        |assignments| {
            let mut accepted = document(himmelblau(HIMMELBLAU));
            for assignment in assignments {
                let mut changed = accepted.clone();
                let small =
                    |job: Job| search::model_bytes(&job.problem, &job.settings, job.traits()) < 1e7;
                if changed.assign(&assignment).and_then(|()| changed.build()).is_ok_and(small) {
                    accepted = changed;
                }
            }
            search_briefly(accepted.build().unwrap());
        },
    );
}

#[test]
fn variations() {
    let values = soup("0|1|5|0.1|1e-9|1e300|-|..|:|,|[|]|\"|true|a| ", 8);
    fuzz(prop::collection::vec((word(PATHS), values), 1..4), |variations| {
        let mut grid = Grid { sample: Some(5), ..Grid::default() };
        variations.iter().for_each(|(path, values)| drop(grid.vary(&format!("{path}={values}"))));
        let settings = grid.settings(&document(bundled("bumpy")), 1).unwrap();
        assert!((1..=5).contains(&settings.len()));
        assert!(settings.iter().all(|setting| grid.values(setting).count() == grid.factors.len()));
    });
}

#[test]
fn tables() {
    const TOKENS: &str = "x|y|X (s)|,|;|\t| |  |\n|\r|\"|#|%|1|2.5|1,250|NA|e9|2024-02-29|T|23:59|Total|-|é|\u{feff}";
    let clean = word("x,y\n1,2\n3,4.5\n|t\nx;y;z\n1,5;2;a\n\n3;4;b\n|# x  y\n1  2\n3  4\n")
        .prop_map(String::from);
    fuzz(prop_oneof![soup(TOKENS, 30), damaged(damaged(clean, TOKENS), TOKENS)], |text| {
        if let Ok(table) = table::read(
            &text,
            &Request { numbers: &["x".into(), "y".into()], ..Request::default() },
        ) {
            assert!(
                table
                    .columns
                    .iter()
                    .all(|c| c.len() == table.lines.len() && c.iter().all(|x| x.is_finite()))
            );
        }
    });
}

#[test]
fn workbooks_and_groups() {
    const TOKENS: &str = "<|>|/|\"|A|Z|0|9|99999|-|.|e| t=\"s\"| s=\"1\"|&|é";
    let lab = Lab::new();
    fuzz(damaged(damaged(Just(clean_rows()), TOKENS), TOKENS), |rows| {
        lab.write("d.xlsx", workbook(&rows));
        let fit = json!({"data": lab.path("d.xlsx"), "model": "y ~ a"});
        let config = json!({"objective": {"fit": fit}, "variables": [{"name": "a", "by": "x"}]});
        if let Ok(job) = document(config).build() {
            assert!((1..=rows.matches("<c ").count()).contains(&job.problem.space.names().len()));
        }
    });
}

#[test]
fn journals() {
    const JOURNAL: &str = "evaluation,seconds,status,value,x,y,message\n1,0.1,ok,2.5,1.0,-2.0,\n2,0.2,failed,,0.5,0.5,\"a, b\"\n";
    const TOKENS: &str = ",|\n|\"|ok|timeout|1|-|nan|1e999|\r";
    let problem = document(himmelblau("x")).build().unwrap().problem;
    fuzz(
        prop_oneof![soup(TOKENS, 40), damaged(damaged(Just(JOURNAL.into()), TOKENS), TOKENS)],
        |text| {
            for entry in journal::parse(text.as_bytes(), &problem).unwrap_or_default() {
                assert!(
                    entry.point.len() == 2
                        && !matches!(&entry.reply, Reply::Scored(o) if !o.numbers().all(f64::is_finite))
                );
            }
        },
    );
}

#[test]
fn decks_patterns_and_earlier_evaluations() {
    const TOKENS: &str = "{{|}}|x|y|seed|[1]|(|)|\\S|+|*|^|,|;| |\n|1|-|failed|1e999|value|é";
    let near = |text: &str| prop_oneof![Just(text.to_owned()), damaged(Just(text.into()), TOKENS)];
    let (deck, pattern) = (near("r1 {{x}} {{ y }} {{seed}}"), near("^cost = (\\S+)"));
    let lab = Lab::new();
    fuzz((deck, pattern, near("x,y,value\n1,2,3\n-4,0.5,failed\n")), |(deck, pattern, table)| {
        lab.write("deck", deck);
        lab.write("old.csv", table);
        let program = json!({"command": ["true"], "templates": {"in": lab.path("deck")}, "read": {"value": pattern}});
        let config = json!({
            "objective": {"program": program},
            "variables": himmelblau("")["variables"],
            "start": {"table": lab.path("old.csv")},
        });
        if let Ok(Job { scorer: Scorer::Simulator(simulator), .. }) = document(config).build() {
            assert!(simulator.earlier.iter().flat_map(|row| &row.point).all(|x| x.abs() <= 6.0));
            assert!(simulator.decks[0].coordinates().all(|coordinate| coordinate < 2));
        }
    });
}

#[test]
fn fronts() {
    let objective =
        word("x|-x|x*y|1|x^2+y^2|sqrt(x)|1/y|floor(x)|abs(y-1)|1e300*x|1e-300*y|sin(9*x)");
    let changes = word(
        "seed=2|front_size=2|variables.x.step=1|variables.y.step=2|variables.y.min=6|method=paper|constraints=[\"x==y\"]",
    );
    let inputs = (prop::collection::vec(objective, 2..=5), prop::collection::vec(changes, 0..3));
    fuzz(inputs, |(objectives, changes)| {
        let named = objectives.iter().enumerate();
        let named: Value =
            named.map(|(index, text)| (format!("f{index}"), json!({"minimize": text}))).collect();
        let mut config =
            document(json!({"objectives": named, "variables": himmelblau("")["variables"]}));
        changes.iter().for_each(|change| config.assign(change).unwrap());
        search_briefly(config.build().unwrap());
    });
}

#[test]
fn replies() {
    let space = document(himmelblau("x")).build().unwrap().problem.space;
    let format =
        ReplyFormat::new(&Program { constraints: Some(1), ..Program::default() }, &space).unwrap();
    fuzz((soup("1|0|.|e|D|+|-| |\t|,|nan|inf|é|_", 12), any::<[f64; 2]>()), |(text, numbers)| {
        if let Ok(reply) = format.read(&text) {
            assert!(
                reply.numbers().count() == 2
                    && text.split_whitespace().count() == 2
                    && !text.contains([',', '_'])
            );
        }
        assert_eq!(
            format.read(&format!("{:E} {:e}", numbers[0], numbers[1]).replace('E', "D")),
            Ok(Outputs::from_numbers(numbers.to_vec(), 1))
        );
    });
}
