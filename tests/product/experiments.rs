//! `ask` and `tell`.

use serde_json::{Value, json};

use crate::support::*;

fn started() -> Lab {
    let lab = Lab::new();
    lab.write("c.json", json!({"objective": {"manual": {}}, "variables": variables(&[("x", -5.0, 5.0), ("y", -5.0, 5.0)])}).to_string());
    lab
}

/// The rows of id, x and y.
fn ask(lab: &Lab, count: usize) -> Vec<[f64; 3]> {
    let table = lab
        .deepigen(&format!("ask r --config c.json --count {count}"))
        .exits(0)
        .prints("id,x,y,value")
        .out;
    let row = |line: &str| {
        std::array::from_fn(|index| line.split(',').nth(index).unwrap().parse().unwrap())
    };
    table.lines().skip(1).map(row).collect()
}

fn tell(lab: &Lab, table: &str) -> Done {
    lab.write("told.csv", table);
    lab.deepigen("tell r told.csv --json")
}

fn bowl(x: f64, y: f64) -> f64 {
    (x - 1.0).powi(2) + (y + 2.0).powi(2)
}

#[test]
fn a_table_may_come_back_rounded_reordered_and_incomplete() {
    let (lab, mut result) = (started(), Value::Null);
    for _ in 0..12 {
        let rows = ask(&lab, 5)
            .into_iter()
            .rev()
            .skip(1)
            .map(|row| row.map(|cell| (cell * 100.0).round() / 100.0));
        let rows: String = rows
            .map(|[id, x, y]| format!("{};{y};{id};{x};fine\r\n", bowl(x, y)).replace('.', ","))
            .collect();
        result = tell(&lab, &format!("Value;y;ID;x;note\r\n{rows}")).exits(0).json();
    }
    let [x, y] = coordinates(&result["optima"][0])[..] else { unreachable!() };
    assert!(result["evaluations"] == 48 && bowl(x, y) < 1e-3, "{result}");
}

#[test]
fn asking_or_telling_twice_changes_nothing_and_a_mistake_loses_nothing() {
    let lab = started();
    let first = ask(&lab, 3);
    assert_eq!(first, ask(&lab, 3));
    for _ in 0..2 {
        assert_eq!(tell(&lab, "id,value\n1,7\n2,\n3,failed\n").exits(0).json()["evaluations"], 2);
    }
    tell(&lab, "id,value\n2,1\n99,1\n").exits(2).complains("line 3");
    tell(&lab, "id,x,value\n2,50,1\n").exits(2).complains("x:");
    assert!(ask(&lab, 3).contains(&first[1]));
    let result =
        tell(&lab, "id,x,y,value\n2,1,-2,0.5\n1,,,6\n").exits(0).complains("Replaced 1").json();
    assert_eq!(
        (coordinates(&result["optima"][0]), &result["evaluations"]),
        (vec![1.0, -2.0], &json!(3))
    );
    lab.deepigen("run --config c.json").exits(2).complains("deepigen ask");
}
