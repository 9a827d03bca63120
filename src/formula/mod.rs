//! Formulas: text to tree, tree to a deduplicated tape, tape to batched values and gradients.

mod evaluate;
mod groups;
mod kernels;
mod lower;
mod operation;
mod rounding;
mod special;
mod squares;
mod structure;
mod syntax;
mod tape;
mod voigt;

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

pub use evaluate::{Block, Evaluation, Extras, LANES, Scratch, VANISHING};
pub use lower::{Compiler, Definition, Scope};
pub use operation::{Binary, Unary};
pub use structure::{Addend, Shift, Wave};
pub use syntax::is_name;
pub use tape::{Fold, Op, Slot, Tape};

use crate::{Error, Result};

/// A parsed formula that remembers where it was written.
#[derive(Debug)]
pub struct Formula {
    source: Source,
    tree: syntax::Expr,
}

impl Formula {
    /// `place` is what error messages call it, such as `constraints[0]`.
    pub fn parse(place: &str, text: &str) -> Result<Self> {
        let source = Source { place: place.to_owned(), text: text.to_owned() };
        let tree = syntax::parse(&source)?;
        Ok(Self { source, tree })
    }

    pub fn place(&self) -> &str {
        &self.source.place
    }

    pub fn text(&self) -> &str {
        &self.source.text
    }

    /// The text on each side of `~`, if the formula is a model.
    pub fn sides(&self) -> Option<(&str, &str)> {
        self.source.text.split_once('~').map(|(left, right)| (left.trim(), right.trim()))
    }
}

/// The value of a formula without variables, such as `2*pi`.
pub fn constant(text: &str) -> Option<f64> {
    let (scope, formula) = (Scope::default(), Formula::parse("", text).ok()?);
    let mut compiler = Compiler::new(&scope, 0);
    compiler.add_value(&formula).ok()?;
    let value = compiler.finish().evaluate(&[&[]], false, &mut Scratch::default())[0][0];
    value.is_finite().then_some(value)
}

#[derive(Debug)]
struct Source {
    place: String,
    text: String,
}

impl Source {
    /// An error with a caret under `span`.
    fn error(&self, span: &Range<usize>, message: impl AsRef<str>) -> Error {
        // The renderer is slow on megabyte lines, and nobody reads that far from the caret.
        const CONTEXT: usize = 300;
        let start = self.text.floor_char_boundary(span.start.saturating_sub(CONTEXT));
        let end = self.text.floor_char_boundary(span.start + CONTEXT);
        let shown = format!("{} ", &self.text[start..end]);
        let caret = span.start - start..span.end.min(end) - start;
        let snippet = Snippet::source(&shown)
            .line_start(1 + self.text[..start].matches('\n').count())
            .annotation(AnnotationKind::Primary.span(caret));
        let title = format!("{}: {}", self.place, message.as_ref());
        let report = [Level::ERROR.no_name().primary_title(title).element(snippet)];
        Error::Input(Renderer::plain().render(&report))
    }
}
