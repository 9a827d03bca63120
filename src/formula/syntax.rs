//! The formula grammar: a scanner and a precedence-climbing parser.

use std::ops::Range;

use super::Source;
use crate::{Result, limits};

#[derive(Debug)]
pub struct Expr {
    pub kind: Kind,
    pub span: Range<usize>,
}

#[derive(Debug)]
pub enum Kind {
    Number(f64),
    /// A name, with any indices after it.
    Name(Box<str>, Vec<Expr>),
    Call(Box<str>, Vec<Expr>),
    Negate(Box<Expr>),
    Power(Box<[Expr; 2]>),
    /// Operands joined by operators of one precedence. Flat, so that long sums need no recursion.
    Chain(Level, Box<Expr>, Vec<(Operator, Expr)>),
    Series(Box<Series>),
}

/// `sum(index = from..to, body)`, or `prod`.
#[derive(Debug)]
pub struct Series {
    pub is_sum: bool,
    pub index: Box<str>,
    pub from: Expr,
    pub to: Expr,
    pub body: Expr,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Level {
    Relation,
    Sum,
    Product,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Equal,
    Unequal,
    ModelledBy,
}

impl Level {
    fn operators(self) -> &'static [(&'static str, Operator)] {
        use Operator::*;
        match self {
            Level::Relation => &[
                ("<=", AtMost),
                (">=", AtLeast),
                ("==", Equal),
                ("!=", Unequal),
                ("<", Less),
                (">", Greater),
                ("~", ModelledBy),
            ],
            Level::Sum => &[("+", Add), ("-", Subtract)],
            Level::Product => &[("*", Multiply), ("/", Divide)],
        }
    }
}

fn starts_name(c: char) -> bool {
    c.is_alphabetic() || c == '_'
}

fn continues_name(c: char) -> bool {
    starts_name(c) || c.is_ascii_digit()
}

/// Whether a formula can refer to `text`.
pub fn is_name(text: &str) -> bool {
    text.starts_with(starts_name) && text.chars().all(continues_name)
}

pub fn parse(source: &Source) -> Result<Expr> {
    if source.text.len() > limits::FORMULA_BYTES {
        let limit = limits::FORMULA_BYTES;
        return Err(source.error(&(0..0), format!("longer than the limit of {limit} characters")));
    }
    let mut parser = Parser { source, position: 0, end_of_last: 0, depth: 0 };
    parser.advance(0);
    let tree = parser.chain(Level::Relation)?;
    match parser.rest().chars().next() {
        None => Ok(tree),
        Some(_) => parser.unexpected("an operator"),
    }
}

struct Parser<'a> {
    source: &'a Source,
    /// Always at the start of a token, or at the end.
    position: usize,
    end_of_last: usize,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn rest(&self) -> &'a str {
        &self.source.text[self.position..]
    }

    fn advance(&mut self, bytes: usize) -> &'a str {
        let (token, after) = self.rest().split_at(bytes);
        self.end_of_last = self.position + bytes;
        self.position = self.source.text.len() - after.trim_start().len();
        token
    }

    fn accept(&mut self, token: &str) -> bool {
        let found = self.rest().starts_with(token);
        if found {
            self.advance(token.len());
        }
        found
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.accept(token) { Ok(()) } else { self.unexpected(&format!("`{token}`")) }
    }

    fn unexpected<T>(&self, wanted: &str) -> Result<T> {
        let next = self.rest().chars().next();
        let hint = match next {
            Some('=') => "; write `==` to compare, and `~` between the sides of a model",
            Some('|') => "; write `abs(x)` for |x|",
            Some('²' | '³') => "; write `^` for a power",
            Some(c) if self.position > 0 && (c == '(' || continues_name(c)) => {
                "; write `*` to multiply"
            }
            _ => "",
        };
        let found = next.map_or("the end".to_owned(), |c| format!("`{c}`"));
        let span = self.position..self.position + next.map_or(0, char::len_utf8);
        Err(self.source.error(&span, format!("expected {wanted}, found {found}{hint}")))
    }

    fn node(&self, start: usize, kind: Kind) -> Expr {
        Expr { kind, span: start..self.end_of_last }
    }

    fn chain(&mut self, level: Level) -> Result<Expr> {
        let start = self.position;
        let operand = |parser: &mut Self| match level {
            Level::Relation => parser.chain(Level::Sum),
            Level::Sum => parser.chain(Level::Product),
            Level::Product => parser.signed(),
        };
        let first = operand(self)?;
        let mut rest = Vec::new();
        while let Some(&(_, operator)) = level.operators().iter().find(|op| self.accept(op.0)) {
            rest.push((operator, operand(self)?));
        }
        if rest.is_empty() {
            return Ok(first);
        }
        Ok(self.node(start, Kind::Chain(level, Box::new(first), rest)))
    }

    /// A sign binds less tightly than a power, and powers group from the right.
    fn signed(&mut self) -> Result<Expr> {
        let start = self.position;
        self.depth += 1;
        if self.depth > limits::FORMULA_NESTING {
            let message = format!("nested deeper than the limit of {}", limits::FORMULA_NESTING);
            return Err(self.source.error(&(start..start), message));
        }
        let tree = if self.accept("-") {
            let operand = self.signed()?;
            self.node(start, Kind::Negate(Box::new(operand)))
        } else if self.accept("+") {
            self.signed()?
        } else {
            let base = self.atom()?;
            if self.accept("^") || self.accept("**") {
                let exponent = self.signed()?;
                self.node(start, Kind::Power(Box::new([base, exponent])))
            } else {
                base
            }
        };
        self.depth -= 1;
        Ok(tree)
    }

    fn atom(&mut self) -> Result<Expr> {
        let start = self.position;
        if self.accept("(") {
            let inner = self.chain(Level::Relation)?;
            self.expect(")")?;
            return Ok(inner);
        }
        let digits = self.rest().strip_prefix('.').unwrap_or(self.rest());
        let kind = if digits.starts_with(|c: char| c.is_ascii_digit()) {
            self.number()?
        } else if self.rest().starts_with(starts_name) {
            self.named()?
        } else {
            return self.unexpected("a number, a name or `(`");
        };
        Ok(self.node(start, kind))
    }

    fn number(&mut self) -> Result<Kind> {
        let bytes = self.rest().as_bytes();
        let after_digits =
            |from: usize| from + bytes.iter().skip(from).take_while(|b| b.is_ascii_digit()).count();
        let mut end = after_digits(0);
        if bytes.get(end) == Some(&b'.') && bytes.get(end + 1) != Some(&b'.') {
            end = after_digits(end + 1);
        }
        if matches!(bytes.get(end), Some(b'e' | b'E')) {
            let exponent = end + 1 + usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-')));
            if after_digits(exponent) > exponent {
                end = after_digits(exponent);
            }
        }
        let span = self.position..self.position + end;
        match self.advance(end).parse::<f64>() {
            Ok(number) if number.is_finite() => Ok(Kind::Number(number)),
            _ => Err(self.source.error(&span, "this number is too large")),
        }
    }

    fn name(&mut self) -> Box<str> {
        let rest = self.rest();
        self.advance(rest.find(|c| !continues_name(c)).unwrap_or(rest.len())).into()
    }

    fn named(&mut self) -> Result<Kind> {
        let name = self.name();
        let mut operands = Vec::new();
        if self.accept("(") {
            if matches!(&*name, "sum" | "prod") {
                return self.series(&*name == "sum");
            }
            loop {
                operands.push(self.chain(Level::Relation)?);
                if !self.accept(",") {
                    self.expect(")")?;
                    return Ok(Kind::Call(name, operands));
                }
            }
        }
        while self.accept("[") {
            operands.push(self.chain(Level::Sum)?);
            self.expect("]")?;
        }
        Ok(Kind::Name(name, operands))
    }

    fn series(&mut self, is_sum: bool) -> Result<Kind> {
        let index = self.name();
        if !is_name(&index) || !self.accept("=") {
            return self.unexpected("a range such as `i=1..n`");
        }
        let from = self.chain(Level::Sum)?;
        self.expect("..")?;
        let to = self.chain(Level::Sum)?;
        self.expect(",")?;
        let body = self.chain(Level::Relation)?;
        self.expect(")")?;
        Ok(Kind::Series(Box::new(Series { is_sum, index, from, to, body })))
    }
}

impl Expr {
    /// Calls `visit` on each plain name that no enclosing sum or `bound` accounts for.
    pub fn free_names<'a>(&'a self, bound: &mut Vec<&'a str>, visit: &mut impl FnMut(&'a str)) {
        match &self.kind {
            Kind::Number(_) => {}
            Kind::Name(name, indices) if indices.is_empty() => {
                if !bound.contains(&&**name) {
                    visit(name);
                }
            }
            Kind::Name(_, operands) | Kind::Call(_, operands) => {
                operands.iter().for_each(|operand| operand.free_names(bound, visit));
            }
            Kind::Negate(operand) => operand.free_names(bound, visit),
            Kind::Power(pair) => pair.iter().for_each(|operand| operand.free_names(bound, visit)),
            Kind::Chain(_, first, rest) => {
                first.free_names(bound, visit);
                rest.iter().for_each(|(_, operand)| operand.free_names(bound, visit));
            }
            Kind::Series(series) => {
                bound.push(&series.index);
                series.body.free_names(bound, visit);
                bound.pop();
            }
        }
    }
}
