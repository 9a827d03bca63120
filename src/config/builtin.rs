//! The bundled formulas. `{n}` stands for the length of their vector `x`.

use super::schema::{Config, VariableConfig};
use crate::error::suggestion;
use crate::problem::Goal::{self, Maximize, Minimize};
use crate::{Result, refuse};

struct Builtin {
    name: &'static str,
    goal: Goal,
    bounds: (f64, f64),
    /// The default, and the least allowed if it can change.
    dimensions: (usize, Option<usize>),
    formula: &'static str,
    constraints: &'static [&'static str],
}

const fn builtin(
    name: &'static str,
    goal: Goal,
    bounds: (f64, f64),
    dimensions: (usize, Option<usize>),
    formula: &'static str,
) -> Builtin {
    Builtin { name, goal, bounds, dimensions, formula, constraints: &[] }
}

const PLANE: (usize, Option<usize>) = (2, None);
const ANY: (usize, Option<usize>) = (2, Some(1));

#[rustfmt::skip]
const BUILTINS: [Builtin; 10] = [
    builtin("bumpy", Maximize, (0.0, 10.0), PLANE,
        "if(x[1]^2 + x[2]^2 > 0, sin(x[1] - x[2])^2 * sin(x[1] + x[2])^2 / sqrt(x[1]^2 + x[2]^2), 0)"),
    builtin("stalagmite", Maximize, (0.0, 1.0), ANY,
        "prod(i=1..{n}, sin(5.1*pi*x[i] + 0.5)^6 * exp(-4*log(2) * (x[i] - 0.0667)^2 / 0.64))"),
    Builtin {
        constraints: &["prod(i=1..{n}, x[i]) >= 0.75", "sum(i=1..{n}, x[i]) <= 7.5 * {n}"],
        ..builtin("keane", Maximize, (0.0, 10.0), (20, Some(1)),
            "abs(sum(i=1..{n}, cos(x[i])^4) - 2*prod(i=1..{n}, cos(x[i])^2)) / sqrt(sum(i=1..{n}, i*x[i]^2))")
    },
    builtin("rastrigin", Minimize, (-5.12, 5.12), ANY,
        "sum(i=1..{n}, x[i]^2 + 10 - 10*cos(2*pi*x[i]))"),
    builtin("ackley", Minimize, (-32.768, 32.768), ANY,
        "20 - 20*exp(-0.2*sqrt(sum(i=1..{n}, x[i]^2) / {n})) + exp(1) - exp(sum(i=1..{n}, cos(2*pi*x[i])) / {n})"),
    builtin("himmelblau", Minimize, (-6.0, 6.0), PLANE,
        "(x[1]^2 + x[2] - 11)^2 + (x[1] + x[2]^2 - 7)^2"),
    builtin("shubert", Minimize, (-10.0, 10.0), ANY,
        "prod(i=1..{n}, sum(j=1..5, j*cos((j + 1)*x[i] + j)))"),
    builtin("vincent", Maximize, (0.25, 10.0), ANY,
        "sum(i=1..{n}, sin(10*log(x[i]))) / {n}"),
    builtin("rosenbrock", Minimize, (-5.0, 10.0), (2, Some(2)),
        "sum(i=1..{n} - 1, 100*(x[i+1] - x[i]^2)^2 + (1 - x[i])^2)"),
    builtin("schwefel", Minimize, (-500.0, 500.0), ANY,
        "sum(i=1..{n}, 418.9828872724338 - x[i]*sin(sqrt(abs(x[i]))))"),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    BUILTINS.iter().map(|builtin| builtin.name)
}

/// Rewrites a config that names a built-in as one with its formula.
pub fn expand(config: &mut Config, name: &str) -> Result<()> {
    let Some(builtin) = BUILTINS.iter().find(|builtin| builtin.name.eq_ignore_ascii_case(name))
    else {
        let (all, hint) = (names().collect::<Vec<_>>().join(", "), suggestion(name, names()));
        refuse!("objective.builtin: `{name}` is not one of {all}{hint}");
    };
    let (default, least) = builtin.dimensions;
    let own = config.variables.iter().flatten().find(|variable| variable.name == "x");
    let declared = own.and_then(|x| x.count);
    let n = config.dimensions.take().or(declared).unwrap_or(default);
    match least {
        None if n != default => refuse!("dimensions: {name} has {default}, not {n}"),
        Some(least) if n < least => refuse!("dimensions: {name} needs at least {least}, not {n}"),
        _ if config.variables.is_some() && declared != Some(n) => {
            refuse!(
                "variables: {name} needs the vector x with a count of {n}; leave them out to get it"
            )
        }
        _ => {}
    }
    let sized = |formula: &str| formula.replace("{n}", &n.to_string());
    config.objective.formula = Some(sized(builtin.formula));
    config.constraints.extend(builtin.constraints.iter().map(|constraint| sized(constraint)));
    config.goal.get_or_insert(builtin.goal);
    let (min, max) = (Some(builtin.bounds.0), Some(builtin.bounds.1));
    let x = VariableConfig { name: "x".into(), count: Some(n), min, max, ..Default::default() };
    config.variables.get_or_insert(vec![x]);
    Ok(())
}
