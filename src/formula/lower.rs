//! Resolves names and expands sums and definitions onto a tape.

use rustc_hash::FxHashMap;

use super::operation::{Binary, Unary, choose};
use super::syntax::{Expr, Kind, Level, Operator, Series};
use super::tape::{Builder, Tape, Term};
use super::{Formula, Source, voigt};
use crate::error::suggestion;
use crate::{Error, Result, limits};

/// Stack that suffices to lower one formula nested to the limit, even without optimization.
const STACK_PER_BODY: usize = 4 << 20;
/// What the stack grows by when less than that is left.
const STACK_GROWTH: usize = 32 << 20;

/// What a name stands for.
#[derive(Debug)]
pub enum Definition {
    /// One input of the tape, by position.
    Input(usize),
    /// Consecutive inputs, indexed from 1.
    Inputs(std::ops::Range<usize>),
    Number(f64),
    Vector(Vec<f64>),
    Matrix(Vec<Vec<f64>>),
    /// A function of its parameters, or without any a named formula.
    Formula {
        parameters: Vec<String>,
        body: Formula,
    },
}

/// The names that formulas may use.
#[derive(Debug, Default)]
pub struct Scope(FxHashMap<String, Definition>);

impl Scope {
    /// Returns false, and changes nothing, if the name is taken.
    pub fn define(&mut self, name: &str, definition: Definition) -> bool {
        let free = !self.0.contains_key(name);
        if free {
            self.0.insert(name.to_owned(), definition);
        }
        free
    }

    /// The names that `formulas` or any definition use without a meaning: a fit's columns.
    pub fn undefined_names(&self, formulas: &[&Formula]) -> Vec<String> {
        let mut bodies: Vec<(Vec<&str>, &Formula)> = Vec::new();
        for definition in self.0.values() {
            if let Definition::Formula { parameters, body } = definition {
                bodies.push((parameters.iter().map(String::as_str).collect(), body));
            }
        }
        bodies.sort_by_key(|(_, body)| &body.source.place);
        let mut names: Vec<String> = Vec::new();
        for (mut bound, formula) in formulas.iter().map(|&formula| (vec![], formula)).chain(bodies)
        {
            formula.tree.free_names(&mut bound, &mut |name| {
                if name != "pi" && !self.0.contains_key(name) && !names.iter().any(|n| n == name) {
                    names.push(name.to_owned());
                }
            });
        }
        names
    }
}

/// A definition, lowered for one list of arguments.
#[derive(Clone, Copy)]
struct Expansion {
    term: Term,
    /// The longest chain of definitions in it, counting its own.
    levels: usize,
}

/// Compiles formulas into the outputs of one tape, in the order they are added.
pub struct Compiler<'a> {
    scope: &'a Scope,
    builder: Builder,
    outputs: Vec<Term>,
    first_constraint: Option<usize>,
    /// Indices and parameters. Those below `frame` belong to a caller.
    locals: Vec<(&'a str, Term)>,
    frame: usize,
    expanding: Vec<&'a str>,
    expanded: FxHashMap<(&'a str, Vec<Term>), Expansion>,
    /// The most levels of any definition that the body being lowered has used so far.
    levels_below: usize,
    terms: usize,
    visited: usize,
}

impl<'a> Compiler<'a> {
    pub fn new(scope: &'a Scope, inputs: usize) -> Self {
        Self {
            scope,
            builder: Builder::new(inputs),
            outputs: Vec::new(),
            first_constraint: None,
            locals: Vec::new(),
            frame: 0,
            expanding: Vec::new(),
            expanded: FxHashMap::default(),
            levels_below: 0,
            terms: 0,
            visited: 0,
        }
    }

    pub fn add_value(&mut self, formula: &'a Formula) -> Result<()> {
        let value = self.lower(&formula.source, &formula.tree)?;
        self.outputs.push(value);
        Ok(())
    }

    /// Adds the sum of the squared differences between the sides of each `==`.
    pub fn add_equations(&mut self, formulas: &'a [Formula]) -> Result<()> {
        let mut squares = Vec::new();
        for formula in formulas {
            let usage = "an equation has `==` between its sides, as in `x^2 == 2`";
            for (residual, _) in self.comparisons(formula, &[Operator::Equal], usage)? {
                if residual.as_constant().is_some() {
                    let message = "this equation has no variable";
                    return Err(formula.source.error(&formula.tree.span, message));
                }
                squares.push(self.builder.binary(Binary::Multiply, residual, residual));
            }
        }
        self.outputs.push(self.builder.sum(&squares));
        Ok(())
    }

    /// Adds an output per comparison, feasible at or below zero, and says which are equalities.
    /// Constraints come after all other outputs.
    pub fn add_constraint(&mut self, formula: &'a Formula) -> Result<Vec<bool>> {
        let allowed = [Operator::AtMost, Operator::AtLeast, Operator::Equal];
        let found =
            self.comparisons(formula, &allowed, "a constraint compares with `<=`, `>=` or `==`")?;
        self.first_constraint.get_or_insert(self.outputs.len());
        self.outputs.extend(found.iter().map(|(excess, _)| *excess));
        Ok(found.into_iter().map(|(_, operator)| operator == Operator::Equal).collect())
    }

    /// Adds one of several objectives, among the constraints.
    pub fn add_objective(&mut self, formula: &'a Formula) -> Result<()> {
        self.first_constraint.get_or_insert(self.outputs.len());
        self.add_value(formula)
    }

    /// For each comparison in a chain: the side that should be less, minus the other.
    fn comparisons(
        &mut self,
        formula: &'a Formula,
        allowed: &[Operator],
        usage: &str,
    ) -> Result<Vec<(Term, Operator)>> {
        let (source, tree) = (&formula.source, &formula.tree);
        let wrong = || source.error(&tree.span, usage);
        let Kind::Chain(Level::Relation, first, rest) = &tree.kind else { return Err(wrong()) };
        let (mut left, mut found) = (self.lower(source, first)?, Vec::new());
        for (operator, side) in rest {
            let right = self.lower(source, side)?;
            let excess = match operator {
                _ if !allowed.contains(operator) => return Err(wrong()),
                Operator::AtLeast => [right, left.negated()],
                _ => [left, right.negated()],
            };
            found.push((self.builder.sum(&excess), *operator));
            left = right;
        }
        Ok(found)
    }

    /// Adds three outputs for `observed ~ fitted`: the residual, and each side.
    pub fn add_model(&mut self, formula: &'a Formula) -> Result<()> {
        let (source, tree) = (&formula.source, &formula.tree);
        if let Kind::Chain(Level::Relation, observed, rest) = &tree.kind
            && let [(Operator::ModelledBy, fitted)] = rest.as_slice()
        {
            let (observed, fitted) = (self.lower(source, observed)?, self.lower(source, fitted)?);
            let residual = self.builder.sum(&[observed, fitted.negated()]);
            self.outputs.extend([residual, observed, fitted]);
            return Ok(());
        }
        Err(source.error(&tree.span, "a model has two sides, as in `y ~ a * exp(-b * t)`"))
    }

    /// Adds the same three outputs for a row's log-likelihood, which has no observed side.
    pub fn add_likelihood(&mut self, formula: &'a Formula) -> Result<()> {
        let density = self.lower(&formula.source, &formula.tree)?;
        self.outputs.extend([density, Term::constant(0.0), density]);
        Ok(())
    }

    pub fn finish(self) -> Tape {
        self.builder.finish(&self.outputs, self.first_constraint.unwrap_or(self.outputs.len()))
    }

    fn lower(&mut self, source: &'a Source, expr: &'a Expr) -> Result<Term> {
        self.visited += 1;
        self.check_size(source, expr)?;
        Ok(match &expr.kind {
            Kind::Number(number) => Term::constant(*number),
            Kind::Name(name, indices) => self.name(source, expr, name, indices)?,
            Kind::Call(name, arguments) => self.call(source, expr, name, arguments)?,
            Kind::Negate(operand) => self.lower(source, operand)?.negated(),
            Kind::Power(pair) => {
                let base = self.lower(source, &pair[0])?;
                let exponent = self.lower(source, &pair[1])?;
                self.builder.binary(Binary::Power, base, exponent)
            }
            Kind::Chain(Level::Sum, first, rest) => {
                let mut terms = vec![self.lower(source, first)?];
                for (operator, operand) in rest {
                    let term = self.lower(source, operand)?;
                    terms.push(if *operator == Operator::Add { term } else { term.negated() });
                }
                self.builder.sum(&terms)
            }
            Kind::Chain(Level::Product, first, rest) => {
                let mut product = self.lower(source, first)?;
                for (operator, operand) in rest {
                    let factor = self.lower(source, operand)?;
                    let divides = *operator == Operator::Divide;
                    let function = if divides { Binary::Divide } else { Binary::Multiply };
                    product = self.builder.binary(function, product, factor);
                }
                product
            }
            Kind::Chain(Level::Relation, ..) => {
                let message = "a comparison belongs in `if(a < b, then, else)` or in a constraint";
                return Err(source.error(&expr.span, message));
            }
            Kind::Series(series) => self.series(source, expr, series)?,
        })
    }

    fn check_size(&self, source: &Source, expr: &Expr) -> Result<()> {
        // Long bodies that fold to constants add neither terms nor operations, only time.
        const NODES_PER_TERM: usize = 10;
        let operations = self.builder.operations() + self.expanded.len();
        let (limit, unit) = if operations > limits::FORMULA_OPERATIONS {
            (limits::FORMULA_OPERATIONS, "operations")
        } else if self.terms.max(self.visited / NODES_PER_TERM) > limits::FORMULA_TERMS {
            (limits::FORMULA_TERMS, "terms")
        } else {
            return Ok(());
        };
        Err(past_limit(source, expr, limit, unit))
    }

    fn whole_number(&mut self, source: &'a Source, expr: &'a Expr) -> Result<f64> {
        match self.lower(source, expr)?.as_constant() {
            Some(number) if number.fract() == 0.0 => Ok(number),
            Some(number) => {
                Err(source.error(&expr.span, format!("must be a whole number, not {number}")))
            }
            None => Err(source.error(&expr.span, "an index cannot depend on a variable")),
        }
    }

    /// The zero-based position that `expr` picks among `length` elements.
    fn index(&mut self, source: &'a Source, expr: &'a Expr, length: usize) -> Result<usize> {
        let index = self.whole_number(source, expr)?;
        if index < 1.0 || index > length as f64 {
            return Err(source.error(&expr.span, format!("index {index} is outside 1..{length}")));
        }
        Ok(index as usize - 1)
    }

    fn name(
        &mut self,
        source: &'a Source,
        expr: &'a Expr,
        name: &'a str,
        indices: &'a [Expr],
    ) -> Result<Term> {
        let locals = &self.locals[self.frame..];
        if indices.is_empty()
            && let Some(local) = locals.iter().rfind(|local| local.0 == name)
        {
            return Ok(local.1);
        }
        let Some(definition) = self.scope.0.get(name) else {
            if name == "pi" && indices.is_empty() {
                return Ok(Term::constant(std::f64::consts::PI));
            }
            let known = self.scope.0.keys().map(String::as_str).chain(locals.iter().map(|l| l.0));
            let hint = match name {
                "e" => "; Euler's number is `exp(1)`".to_owned(),
                _ if name.len() > 1
                    && name
                        .split_inclusive(|_| true)
                        .all(|letter| self.scope.0.contains_key(letter)) =>
                {
                    "; write `*` to multiply".to_owned()
                }
                _ => suggestion(name, known.chain(["pi"]).filter(|known| *known != name)),
            };
            return Err(source.error(&expr.span, format!("unknown name `{name}`{hint}")));
        };
        let usage = match (definition, indices) {
            (Definition::Input(input), []) => return Ok(Term::input(*input)),
            (Definition::Number(number), []) => return Ok(Term::constant(*number)),
            (Definition::Inputs(inputs), [i]) => {
                return Ok(Term::input(inputs.start + self.index(source, i, inputs.len())?));
            }
            (Definition::Vector(vector), [i]) => {
                return Ok(Term::constant(vector[self.index(source, i, vector.len())?]));
            }
            (Definition::Matrix(rows), [i, j]) => {
                let row = &rows[self.index(source, i, rows.len())?];
                return Ok(Term::constant(row[self.index(source, j, row.len())?]));
            }
            (Definition::Formula { parameters, body }, []) if parameters.is_empty() => {
                return self.expand(source, expr, name, (parameters, body), Vec::new());
            }
            (Definition::Inputs(_) | Definition::Vector(_), _) => format!("a vector: `{name}[i]`"),
            (Definition::Matrix(_), _) => format!("a matrix: `{name}[i][j]`"),
            (Definition::Formula { parameters, .. }, _) if !parameters.is_empty() => {
                format!("a function: `{name}({})`", parameters.join(", "))
            }
            _ => "a single number, which takes no index".to_owned(),
        };
        Err(source.error(&expr.span, format!("`{name}` is {usage}")))
    }

    fn expand(
        &mut self,
        source: &Source,
        expr: &Expr,
        name: &'a str,
        (parameters, body): (&'a [String], &'a Formula),
        arguments: Vec<Term>,
    ) -> Result<Term> {
        let key = (name, arguments);
        let known = self.expanded.get(&key).copied();
        // A known expansion counts in full, so that the order of use does not decide a refusal.
        if self.expanding.len() + known.map_or(1, |known| known.levels) > limits::EXPANSION_DEPTH {
            return Err(past_limit(source, expr, limits::EXPANSION_DEPTH, "levels"));
        }
        if let Some(Expansion { term, levels }) = known {
            self.levels_below = self.levels_below.max(levels);
            return Ok(term);
        }
        if let Some(start) = self.expanding.iter().position(|&open| open == name) {
            let cycle = self.expanding[start..].join(" -> ");
            let message = format!("`{name}` is defined through itself: {cycle} -> {name}");
            return Err(source.error(&expr.span, message));
        }
        let caller = std::mem::replace(&mut self.frame, self.locals.len());
        self.locals.extend(parameters.iter().map(String::as_str).zip(key.1.iter().copied()));
        self.expanding.push(name);
        let levels_beside = std::mem::take(&mut self.levels_below);
        // The nesting of a chain's bodies adds up to more than any thread's stack holds.
        let lower_body = || self.lower(&body.source, &body.tree);
        let term = stacker::maybe_grow(STACK_PER_BODY, STACK_GROWTH, lower_body)?;
        let levels = 1 + self.levels_below;
        self.levels_below = levels.max(levels_beside);
        self.expanding.pop();
        self.locals.truncate(self.frame);
        self.frame = caller;
        self.expanded.insert(key, Expansion { term, levels });
        Ok(term)
    }

    fn call(
        &mut self,
        source: &'a Source,
        expr: &'a Expr,
        name: &'a str,
        arguments: &'a [Expr],
    ) -> Result<Term> {
        let takes = |count: usize, or_more: bool| {
            if arguments.len() == count || (or_more && arguments.len() > count) {
                return Ok(());
            }
            let (more, given) = (if or_more { " or more" } else { "" }, arguments.len());
            let noun = if count == 1 { "argument" } else { "arguments" };
            let message = format!("`{name}` takes {count}{more} {noun}, not {given}");
            Err(source.error(&expr.span, message))
        };
        if name == "if" {
            takes(3, false)?;
            return self.conditional(source, arguments);
        }
        let values: Vec<Term> =
            arguments.iter().map(|argument| self.lower(source, argument)).collect::<Result<_>>()?;
        if let Some(Definition::Formula { parameters, body }) = self.scope.0.get(name) {
            takes(parameters.len(), false)?;
            return self.expand(source, expr, name, (parameters, body), values);
        }
        if let Some(&(_, function)) = Unary::NAMED.iter().find(|named| named.0 == name) {
            takes(1, false)?;
            return Ok(self.builder.unary(function, values[0]));
        }
        if let Some(&(_, function)) = Binary::NAMED.iter().find(|named| named.0 == name) {
            takes(2, matches!(function, Binary::Min | Binary::Max | Binary::Hypot))?;
            let fold = |a, &b| self.builder.binary(function, a, b);
            return Ok(values[1..].iter().fold(values[0], fold));
        }
        if name == "voigt" {
            takes(3, false)?;
            return Ok(voigt::lower(&mut self.builder, values[0], values[1], values[2]));
        }
        let hint = if self.scope.0.contains_key(name) {
            format!("; write `{name}[i]` to index, or `{name} * (...)` to multiply")
        } else {
            let built_in = Unary::NAMED.iter().map(|n| n.0).chain(Binary::NAMED.map(|n| n.0));
            let defined = self.scope.0.keys().map(String::as_str);
            suggestion(name, built_in.chain(["if", "sum", "prod", "voigt"]).chain(defined))
        };
        Err(source.error(&expr.span, format!("unknown function `{name}`{hint}")))
    }

    fn conditional(&mut self, source: &'a Source, arguments: &'a [Expr]) -> Result<Term> {
        let condition = self.condition(source, &arguments[0])?;
        // Only the branch taken is expanded, so that `if(i > 1, x[i-1], 0)` is legal.
        if let Some(holds) = condition.as_constant().filter(|holds| !holds.is_nan()) {
            return self.lower(source, &arguments[choose(holds, 1.0, 2.0) as usize]);
        }
        let then = self.lower(source, &arguments[1])?;
        let otherwise = self.lower(source, &arguments[2])?;
        Ok(self.builder.choose([condition, then, otherwise]))
    }

    /// 1 where every comparison of the chain holds, and otherwise 0.
    fn condition(&mut self, source: &'a Source, expr: &'a Expr) -> Result<Term> {
        let wrong = || source.error(&expr.span, "a condition is a comparison, such as `a < b`");
        let Kind::Chain(Level::Relation, first, rest) = &expr.kind else { return Err(wrong()) };
        let (mut left, mut all) = (self.lower(source, first)?, Term::constant(1.0));
        for (operator, side) in rest {
            let right = self.lower(source, side)?;
            let holds = match operator {
                Operator::Less => self.builder.binary(Binary::Less, left, right),
                Operator::Greater => self.builder.binary(Binary::Less, right, left),
                Operator::AtMost => self.builder.binary(Binary::AtMost, left, right),
                Operator::AtLeast => self.builder.binary(Binary::AtMost, right, left),
                Operator::Equal => self.builder.binary(Binary::Equal, left, right),
                Operator::Unequal => {
                    let equal = self.builder.binary(Binary::Equal, left, right);
                    self.builder.sum(&[Term::constant(1.0), equal.negated()])
                }
                _ => return Err(wrong()),
            };
            (left, all) = (right, self.builder.binary(Binary::Multiply, all, holds));
        }
        Ok(all)
    }

    fn series(&mut self, source: &'a Source, expr: &'a Expr, series: &'a Series) -> Result<Term> {
        let from = self.whole_number(source, &series.from)?;
        let count = (self.whole_number(source, &series.to)? - from + 1.0) as usize;
        self.terms = self.terms.saturating_add(count);
        self.check_size(source, expr)?;
        let mut terms = Vec::with_capacity(count);
        for step in 0..count {
            self.locals.push((&series.index, Term::constant(from + step as f64)));
            terms.push(self.lower(source, &series.body)?);
            self.locals.pop();
        }
        if series.is_sum {
            return Ok(self.builder.sum(&terms));
        }
        let mut product = Term::constant(1.0);
        for factor in terms {
            product = self.builder.binary(Binary::Multiply, product, factor);
            self.check_size(source, expr)?;
        }
        Ok(product)
    }
}

fn past_limit(source: &Source, expr: &Expr, limit: usize, unit: &str) -> Error {
    source.error(&expr.span, format!("expands past the limit of {limit} {unit}"))
}
