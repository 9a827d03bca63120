//! Several objectives.

use deepigen::pareto::{hypervolume, place};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::noise::awk_worker;
use crate::support::*;

fn front(line: &str) -> Vec<Value> {
    Lab::new().deepigen(&format!("run --json {line}")).exits(0).json()["front"]
        .as_array()
        .unwrap()
        .clone()
}

fn values(point: &Value) -> Vec<f64> {
    point["values"].as_object().unwrap().values().map(number).collect()
}

fn column(front: &[Value], objective: usize) -> Vec<f64> {
    front.iter().map(|point| values(point)[objective]).collect()
}

/// A program whose front is √a + √b = 2.
fn served(noise: f64, calls: u64) -> Value {
    let field = |name: &str, formula: &str| {
        format!(r#"\"{name}\": " sprintf("%.17g", {formula} + {noise}*gauss()) ""#)
    };
    let reply = format!(
        r#""{{{}, {}}}""#,
        field("a", "x^2 + (y - 1)^2"),
        field("b", "(x - 2)^2 + (y - 1)^2")
    );
    json!({
        "objective": awk_worker(&reply, 1),
        "objectives": {"near": {"minimize": "a"}, "far": {"maximize": "-b"}},
        "variables": variables(&[("x", -5.0, 5.0), ("y", -5.0, 5.0)]),
        "stop": {"evaluations": calls},
    })
}

#[test]
fn a_concave_front_is_exact_and_even_with_its_ends_in_any_units() {
    let front = front(
        "--minimize '1e-9*x' --maximize '-1e6*(1 - x^2 + (y - sin(3*x))^2)' --var x=0..1 --var y=-50..50",
    );
    let places: Vec<[f64; 2]> =
        front.iter().map(values).map(|own| [1e9 * own[0], -1e-6 * own[1]]).collect();
    assert!(places.len() == 100 && places.iter().all(|[a, b]| (b - (1.0 - a * a)).abs() < 1e-8));
    assert!(places[0][0] < 1e-9 && places[99][0] > 1.0 - 1e-9);
    let steps = places.array_windows().map(|[a, b]| (a[0] - b[0]).hypot(a[1] - b[1]));
    assert!(steps.into_iter().all(|step| (0.012..0.018).contains(&step)), "{places:?}");
}

#[test]
fn twins_are_sets_of_their_own_and_an_idle_variable_makes_none() {
    let twins = front(
        "--minimize x^2 --minimize '(x - 2)^2 + (y^2 - 1)^2' --var x,y,idle=-5..5 --set front_size=30",
    );
    let side = |set: u64| {
        twins.iter().filter(move |own| own["set"] == set).map(|own| number(&own["point"]["y"]))
    };
    assert_eq!((twins.len(), side(1).count(), side(2).count()), (60, 30, 30));
    assert!((side(1).sum::<f64>() * side(2).sum::<f64>() + 900.0).abs() < 0.1);
    let lesser =
        front("--minimize x^2 --minimize '(x - 2)^2 + (y^2 - 1)^2 + 1e-3*y' --var x,y=-5..5");
    assert!(lesser.iter().all(|own| own["set"] == 1 && number(&own["point"]["y"]) < 0.0));
}

#[test]
fn gaps_stay_empty() {
    let curve = |x: f64| 1.0 - x + 0.2 * (15.0 * x).sin();
    let front =
        front("--minimize x --minimize '1 - x + 0.2*sin(15*x) + y^2' --var x=0..1 --var y=-1..2");
    let lowest_before = |x: f64| {
        (0..=2000).map(|step| curve(x * f64::from(step) / 2000.0)).fold(f64::MAX, f64::min)
    };
    assert!(front.iter().map(values).all(|own| own[1] <= lowest_before(own[0]) + 1e-6));
    assert_eq!(column(&front, 0).array_windows().filter(|[a, b]| b - a > 0.1).count(), 2);
}

#[test]
fn three_objectives_cover_a_sphere_under_a_constraint() {
    let front = front(
        "--maximize x --maximize y --maximize z --var x,y,z=0..2 --constraint 'x^2 + y^2 + z^2 <= 1'",
    );
    let places: Vec<Vec<f64>> = front.iter().map(values).collect();
    assert!(
        places.len() > 90
            && places.iter().all(|own| (own.iter().map(|x| x * x).sum::<f64>() - 1.0).abs() < 1e-6)
    );
    let third = 3f64.sqrt().recip();
    for wanted in [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0], [third; 3], [0.6, 0.8, 0.0]] {
        assert!(
            places.iter().any(|own| own.iter().zip(wanted).all(|(a, b)| (a - b).abs() < 0.12)),
            "{wanted:?}"
        );
    }
}

#[test]
fn a_lattice_has_just_the_points_that_nothing_dominates() {
    let all: Vec<(i32, i32)> = (0..13 * 13)
        .map(|k| (k / 13 - 6, k % 13 - 6))
        .map(|(a, b)| (a * a + 2 * b + 12, (a * a - 9_i32).pow(2) + (b - 3_i32).pow(2)))
        .collect();
    let wanted = all
        .iter()
        .filter(|own| {
            !all.iter().any(|other| other != *own && other.0 <= own.0 && other.1 <= own.1)
        })
        .count();
    let front =
        front("--minimize 'a^2 + 2*b + 12' --minimize '(a^2 - 9)^2 + (b - 3)^2' --var a,b=-6..6:1");
    assert!(
        front.len() == wanted && front.iter().all(|own| own["converged"] == true),
        "{wanted}: {front:?}"
    );
}

#[test]
fn a_stepped_variable_takes_each_value_where_that_is_best() {
    let front =
        front("--minimize x --minimize '(1 - x)^2 + 0.3*(n - 4*x)^2' --var x=0..1 --var n=0..9:1");
    assert!(
        front
            .iter()
            .all(|own| (number(&own["point"]["n"]) - 4.0 * values(own)[0]).abs() <= 0.5 + 1e-6)
    );
    assert!((0..=4).all(|n| front.iter().any(|own| own["point"]["n"] == n)));
}

#[test]
fn a_program_has_a_front_that_resumes_and_reports() {
    let lab = Lab::new();
    let whole = lab.run(&served(0.0, 1500), "--out whole").exits(0).json();
    let on_front =
        |own: &&Value| (values(own)[0].sqrt() + (-values(own)[1]).sqrt() - 2.0).abs() < 1e-4;
    assert!(whole["front"].as_array().unwrap().iter().filter(on_front).count() >= 95);
    lab.run(&served(0.0, 300), "--out r").exits(0);
    assert_eq!(
        timeless(lab.deepigen("resume r --json --set stop.evaluations=1500").exits(0).json()),
        timeless(whole)
    );
    let volumes: Vec<f64> = lab
        .table("r/convergence.csv")
        .iter()
        .map(|row| row["hypervolume"].parse().unwrap())
        .collect();
    assert!(volumes.is_sorted() && volumes[0] < volumes[volumes.len() - 1]);
    assert!(lab.read("r/front.csv").starts_with("set,near,far,x,y,converged,a,b\n"));
    lab.deepigen("resume r").exits(0).prints("knee").prints("best far");
    lab.deepigen("report r").exits(0);
    assert!(lab.read("r/report.html").contains("y along the front"));
}

#[test]
fn noise_is_named_and_no_lucky_draw_is_listed() {
    let result = solve(&served(0.3, 3000));
    assert!(result["warnings"][0].as_str().unwrap().contains("noisy"));
    let front = result["front"].as_array().unwrap();
    let luck = |own: &Value| {
        let [x, y] = coordinates(own)[..] else { unreachable!() };
        x * x + (y - 1.0).powi(2) - values(own)[0]
            + (x - 2.0).powi(2)
            + (y - 1.0).powi(2)
            + values(own)[1]
    };
    assert!(
        front.len() >= 8 && (front.iter().map(luck).sum::<f64>() / front.len() as f64).abs() < 0.15,
        "{result}"
    );
}

#[test]
fn sweeps_rank_by_hypervolume_and_a_person_may_measure() {
    let lab = Lab::new();
    lab.shell("deepigen init cantilever; deepigen sweep --config cantilever.json --vary stop.evaluations=40,4000 --out s").exits(0).prints("hypervolume").prints("1     4000");
    lab.deepigen("report s").exits(0);
    lab.write(
        "c.json",
        with(served(0.0, 99), json!({"objective": null}))
            .to_string()
            .replace("\"objective\":null", "\"objective\":{\"manual\":{}}"),
    );
    let fill =
        r#"awk -F, 'NR == 1 { print; next } { print $1 "," $2 "," $3 "," $2^2 "," ($2 - 2)^2 }'"#;
    lab.shell(&format!("for day in 1 2 3; do deepigen ask m --config c.json --count 6 | {fill} | deepigen tell m -; done")).exits(0).prints("a front of");
}

#[test]
fn what_has_no_meaning_with_a_front_is_refused() {
    for (key, changes) in [
        ("stop.target", json!({"stop": {"target": 1}})),
        ("goal", json!({"goal": "minimize"})),
        ("prove", json!({"prove": true})),
        ("objectives.mass", json!({"objectives": {"mass": {"maximize": "wall"}}})),
    ] {
        refused(&with(bundled("cantilever"), changes), key);
    }
    refused(&with(himmelblau(HIMMELBLAU), json!({"front_size": 9})), "front_size");
    Lab::new()
        .deepigen("run --minimize x --maximize x --var x=0..1 --constraint 'x >= 2'")
        .exits(3)
        .complains("no feasible point");
}

#[test]
fn hypervolume_counts_the_cells_that_are_dominated() {
    fuzz(
        (2usize..=5, prop::collection::vec([0u8..5, 0..5, 0..5, 0..5, 0..5], 0..12)),
        |(objectives, points)| {
            let is_dominated = |cell: &u32| {
                points.iter().any(|point| {
                    (0..objectives).all(|i| u32::from(point[i]) <= cell / 4u32.pow(i as u32) % 4)
                })
            };
            let places =
                points.iter().map(|point| place(point[..objectives].iter().map(|&x| f64::from(x))));
            assert_eq!(
                hypervolume(places, &vec![4.0; objectives]),
                (0..4u32.pow(objectives as u32)).filter(is_dominated).count() as f64
            );
        },
    );
}

#[test]
fn a_front_is_found_between_its_corners_and_on_level_ground_and_may_have_no_end() {
    let wall = "--constraint 'x^2 + y^2 + z^2 >= 1' --var x,y,z=0..";
    for seed in 1..=3 {
        assert!(
            front(&format!("--minimize x --minimize y --minimize z {wall} --seed {seed}")).len()
                > 90
        );
    }
    let well = |at: i32| format!("--minimize '-exp(-sum(i=1..3, (x[i] - {at}/2)^2))'");
    assert!(front(&format!("{} {} --var x[3]=-100..100", well(1), well(-1))).len() > 90);
    Lab::new()
        .deepigen("run --maximize q --minimize q^2 --var q=0..")
        .exits(0)
        .prints("has no end");
}

#[test]
fn a_stale_table_leaves_nothing_on_the_front() {
    let lab = Lab::new();
    lab.write("old.csv", "x,y,a,b\n1,1,-5,-5\n0,0,-9,3\n");
    let result = lab.run(&served(0.0, 600), "--set start.table=old.csv").exits(0).json();
    assert!(column(result["front"].as_array().unwrap(), 0).iter().all(|near| *near >= 0.0));
}
