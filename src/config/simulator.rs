//! Builds a program or a manual objective, with its decks, its patterns and the formulas over its outputs.

use super::evaluations::{self, Purpose};
use super::objective::{add_constraints, add_objectives, parse_all, scope};
use super::schema::Config;
use crate::formula::{Compiler, Definition, Formula, Scope, Tape};
use crate::problem::program::{
    Deck, Formulas, Patterns, Program, Readout, ReplyFormat, Simulator, VALUE,
};
use crate::problem::{Constraint, Domain, Goal, Known, Rules, Space};
use crate::{Error, Result, limits, refuse};

pub fn build(
    config: &Config,
    objectives: &[Formula],
    space: &Space,
) -> Result<(Simulator, Vec<Constraint>)> {
    let named = |cause| Error::Input(format!("objective.program.{cause}"));
    let program = match (&config.objective.program, &config.objective.manual) {
        (Some(program), _) => program.validate(space).map_err(named).map(|()| program.clone())?,
        (_, manual) => Program {
            value: manual.as_ref().and_then(|manual| manual.value.clone()),
            ..Program::default()
        },
    };
    if program.command.is_empty() && space.names().iter().any(|name| name == evaluations::ID) {
        refuse!(
            "variables: `id` is the column that numbers the points asked for; choose another name"
        );
    } else if program.residuals.is_some() && config.goal == Some(Goal::Maximize) {
        refuse!("goal: residuals are minimized");
    } else if program.value.is_some() && (program.gradient || program.residuals.is_some()) {
        refuse!("objective.program.value: a formula cannot go with gradient or residuals");
    } else if program.templates.len() > limits::TEMPLATES {
        refuse!("objective.program.templates: past the limit of {} files", limits::TEMPLATES);
    }
    let decks = program.templates.iter().map(|(name, source)| Deck::read(name, source, space));
    let decks =
        decks.collect::<Result<_>>().map_err(|error| named(format!("templates: {error}")))?;
    let patterns = Patterns::new(&program, space).map_err(named)?;
    let format = ReplyFormat::new(&program, space).map_err(named)?;
    let (formulas, kinds) = compile(config, objectives, &program, space, format.constraints())?;
    let constraints = [vec![Constraint::Inequality; format.constraints()], kinds].concat();
    let readout = Readout { format, formulas };
    let mut simulator =
        Simulator { program, decks, patterns, readout, earlier: Vec::new(), notes: Vec::new() };
    if let Some(path) = &config.start.table {
        let (rows, notes) = evaluations::read(path, &simulator, space, Purpose::Earlier)
            .map_err(|error| Error::Input(format!("start.table: {error}")))?;
        let known = |row: evaluations::Row| Known { number: 0, point: row.point, reply: row.reply };
        (simulator.earlier, simulator.notes) = (rows.into_iter().map(known).collect(), notes);
    }
    Ok((simulator, constraints))
}

/// `replied` constraints come before those of the formulas.
fn compile(
    config: &Config,
    objectives: &[Formula],
    program: &Program,
    space: &Space,
    replied: usize,
) -> Result<(Formulas, Vec<Constraint>)> {
    let place = if program.command.is_empty() {
        "objective.manual.value"
    } else {
        "objective.program.value"
    };
    let written = program
        .value
        .as_deref()
        .or(objectives.first().map(Formula::text))
        .filter(|text| text.trim() != VALUE);
    let constraints = parse_all("constraints", &config.constraints)?;
    let mut scope = scope(space, &config.define)?;
    let variables = space.names().len();
    // A variable may be called `value` too, so a plain value goes by a name that is surely free.
    let plain = std::iter::successors(Some(VALUE.to_owned()), |name| Some(format!("{name}_")))
        .find(|name| scope.define(name, Definition::Input(variables)) || written.is_some())
        .unwrap_or_default();
    let value = Formula::parse(
        objectives.first().map_or(place, Formula::place),
        written.unwrap_or(&plain),
    )?;
    let mut outputs = vec![VALUE.to_owned()];
    for name in program.read.keys().filter(|name| *name != VALUE) {
        if !scope.define(name, Definition::Input(variables + outputs.len())) {
            refuse!("objective.program.read.{name}: a variable or a definition has this name");
        }
        outputs.push(name.clone());
    }
    // Without patterns, any other name is an output of a JSON reply, or a measured column.
    if program.read.is_empty() && replied == 0 && !program.gradient && program.residuals.is_none() {
        for name in scope
            .undefined_names(&Vec::from_iter(objectives.iter().chain(&constraints).chain([&value])))
        {
            scope.define(&name, Definition::Input(variables + outputs.len()));
            outputs.push(name);
            if outputs.len() > limits::OUTPUTS {
                refuse!("{place}: past the limit of {} outputs", limits::OUTPUTS);
            }
        }
    }
    let mut compiler = Compiler::new(&scope, variables + outputs.len());
    compiler.add_value(&value)?;
    let mut kinds = add_constraints(&mut compiler, &constraints, config)?;
    kinds.push(add_objectives(&mut compiler, objectives)?);
    let tape = compiler.finish();
    let is_text = |coordinate: &usize| {
        matches!(space.domain(*coordinate), Domain::Labels(_)) && tape.depends_on(*coordinate)
    };
    if let Some(coordinate) = (0..variables).find(is_text) {
        refuse!("a formula uses {}, whose choices are text", space.names()[coordinate]);
    }
    let rules = rules(config, (&scope, &tape), (&constraints, &kinds), space, replied)?;
    if program.gradient && (1..tape.outputs()).any(|output| uses_outputs(&tape, output, variables))
    {
        refuse!("constraints: with objective.program.gradient, they can use only variables");
    }
    let outputs = outputs
        .into_iter()
        .enumerate()
        .map(|(index, name)| tape.depends_on(variables + index).then_some(name));
    Ok((
        Formulas {
            outputs: outputs.collect(),
            tape,
            has_plain_value: written.is_none(),
            rules: rules.map(Into::into),
        },
        kinds.concat(),
    ))
}

fn uses_outputs(tape: &Tape, output: usize, variables: usize) -> bool {
    tape.inputs_of(output)[variables..].contains(&true)
}

/// The constraints that use no output, on a tape of their own.
fn rules(
    config: &Config,
    (scope, tape): (&Scope, &Tape),
    (formulas, kinds): (&[Formula], &[Vec<Constraint>]),
    space: &Space,
    replied: usize,
) -> Result<Option<Rules>> {
    let (mut free, mut places, mut next) = (Vec::new(), Vec::new(), 0);
    for (formula, kinds) in formulas.iter().zip(kinds) {
        let own = next..next + kinds.len();
        next = own.end;
        if !own.clone().any(|index| uses_outputs(tape, 1 + index, space.names().len())) {
            free.push(formula);
            places.extend(own.map(|index| replied + index).zip(kinds.iter().copied()));
        }
    }
    let mut compiler = Compiler::new(scope, tape.inputs());
    add_constraints(&mut compiler, free, config)?;
    Ok((!places.is_empty()).then(|| Rules::new(compiler.finish(), places, space)))
}
