//! A chart as data, and its drawing as SVG.

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::scale::Scale;
use crate::{Error, Result};

pub type Point = (f64, f64);

/// Okabe and Ito's colours, which stay distinct under colour blindness.
const DISTINCT: [RGBColor; 8] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(213, 94, 0),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
    RGBColor(240, 228, 66),
    RGBColor(0, 0, 0),
];
pub const GREY: RGBColor = RGBColor(150, 150, 150);
const FONT: (&str, u32) = ("sans-serif", 15);

pub fn colour(index: usize) -> RGBColor {
    DISTINCT[index % DISTINCT.len()]
}

/// The colour `share` of the way from one to the other.
pub fn blend(from: RGBColor, to: RGBColor, share: f64) -> RGBColor {
    let mix = |a: u8, b: u8| (f64::from(a) + share * (f64::from(b) - f64::from(a))).round() as u8;
    RGBColor(mix(from.0, to.0), mix(from.1, to.1), mix(from.2, to.2))
}

/// Blue at -1, pale at 0 and red at 1, in few enough shades that like cells merge.
pub fn diverging(value: f64) -> RGBColor {
    let step = (value.clamp(-1.0, 1.0) * 16.0).round() / 16.0;
    blend(blend(WHITE, GREY, 0.15), colour(if step < 0.0 { 0 } else { 3 }), step.abs())
}

#[derive(Clone, Copy, PartialEq)]
pub enum Symbol {
    Dot,
    Triangle,
    Ring,
    ThinRing,
    Line,
    ThinLine,
    Swatch,
}

pub enum Mark {
    /// Points joined or drawn one by one.
    Series(Symbol, Vec<Point>, RGBColor),
    /// The area between a lower and an upper line.
    Band(Vec<Point>, Vec<Point>, RGBColor),
    /// Thin lines, each from one point to another.
    Bars(Vec<[Point; 2]>, RGBColor),
    /// Text, centred on a point.
    Label(Point, String, RGBColor),
    /// Rows of cells that fill the plot from the bottom.
    Cells(Vec<Vec<RGBColor>>),
}

pub struct Chart {
    /// The stem of its SVG file.
    pub name: String,
    pub title: String,
    /// How to read it.
    pub caption: String,
    pub x: Scale,
    pub y: Scale,
    pub marks: Vec<Mark>,
    pub legend: Vec<(String, Symbol, RGBColor)>,
    /// Of the plot with its axes, without the legend.
    pub size: (u32, u32),
}

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

impl Chart {
    pub fn new(name: &str, title: &str, x: Scale, y: Scale) -> Self {
        let (marks, legend, caption) = (Vec::new(), Vec::new(), String::new());
        Self {
            name: name.into(),
            title: title.into(),
            caption,
            x,
            y,
            marks,
            legend,
            size: (680, 380),
        }
    }

    /// Adds points, and unless `label` is empty their entry in the legend.
    pub fn series(&mut self, label: &str, symbol: Symbol, points: Vec<Point>, colour: RGBColor) {
        if !label.is_empty() && !points.is_empty() {
            self.legend.push((label.into(), symbol, colour));
        }
        self.marks.push(Mark::Series(symbol, points, colour));
    }

    pub fn svg(&self) -> Result<String> {
        let longest = self.legend.iter().map(|entry| entry.0.chars().count().min(70) as u32).max();
        let height = self.size.1.max(50 + 18 * self.legend.len() as u32);
        let mut svg = String::new();
        let root = SVGBackend::with_string(
            &mut svg,
            (self.size.0 + longest.map_or(0, |n| 44 + 7 * n), height),
        );
        self.draw(&root.into_drawing_area())
            .map_err(|error| Error::Other(format!("cannot draw: {error}")))?;
        Ok(svg)
    }

    fn draw(&self, root: &Area) -> Drawn {
        root.fill(&WHITE)?;
        let (plot, key) = root.split_horizontally(self.size.0);
        let mut chart = ChartBuilder::on(&plot)
            .caption(&self.title, (FONT.0, 19))
            .margin(12)
            .margin_right(24)
            .x_label_area_size(42)
            .y_label_area_size(36 + 7 * self.y.longest_label() as u32)
            .build_cartesian_2d(self.x.clone(), self.y.clone())?;
        let mut mesh = chart.configure_mesh();
        mesh.x_desc(&self.x.title)
            .y_desc(&self.y.title)
            .label_style(FONT)
            .axis_desc_style((FONT.0, 17));
        mesh.light_line_style(TRANSPARENT).bold_line_style(BLACK.mix(0.08)).draw()?;
        let pixel = |point: &Point| chart.backend_coord(point);
        let shown = |(x, y): &&Point| self.x.holds(*x) && self.y.holds(*y);
        for mark in &self.marks {
            match mark {
                Mark::Series(symbol @ (Symbol::Line | Symbol::ThinLine), points, colour) => {
                    let width = if *symbol == Symbol::Line { 2 } else { 1 };
                    // A line breaks where it is undefined, and a lone point must still show.
                    for run in points.split(|point| !shown(&point)) {
                        let mut path: Vec<_> = run.iter().map(pixel).collect();
                        path.dedup();
                        match path[..] {
                            [] => {}
                            [only] => draw_symbol(root, Symbol::Dot, only, *colour)?,
                            _ => root.draw(&PathElement::new(path, colour.stroke_width(width)))?,
                        }
                    }
                }
                Mark::Series(symbol, points, colour) => {
                    let mut places: Vec<_> = points.iter().filter(shown).map(pixel).collect();
                    places.sort_unstable();
                    places.dedup();
                    places
                        .into_iter()
                        .try_for_each(|place| draw_symbol(root, *symbol, place, *colour))?;
                }
                Mark::Band(lower, upper, colour) => {
                    let outline: Vec<_> = lower
                        .iter()
                        .chain(upper.iter().rev())
                        .filter(|(x, y)| self.x.holds(*x) && y.is_finite())
                        .map(pixel)
                        .collect();
                    root.draw(&Polygon::new(outline, colour.mix(0.2)))?;
                }
                Mark::Bars(bars, colour) => {
                    for ends in bars.iter().filter(|ends| self.x.holds(ends[0].0)) {
                        root.draw(&PathElement::new(ends.each_ref().map(pixel), colour))?;
                    }
                }
                Mark::Label(point, text, colour) => {
                    let style =
                        FONT.into_font().color(colour).pos(Pos::new(HPos::Center, VPos::Center));
                    root.draw(&Text::new(text.as_str(), pixel(point), style))?;
                }
                Mark::Cells(rows) => {
                    draw_cells(root, rows, chart.plotting_area().get_pixel_range())?
                }
            }
        }
        for (index, (label, symbol, colour)) in self.legend.iter().enumerate() {
            let y = 46 + 18 * index as i32;
            draw_symbol(&key, *symbol, (10, y), *colour)?;
            key.draw(&Text::new(label.chars().take(70).collect::<String>(), (26, y - 6), FONT))?;
        }
        root.present()
    }
}

fn draw_symbol(area: &Area, symbol: Symbol, (x, y): (i32, i32), colour: RGBColor) -> Drawn {
    match symbol {
        Symbol::Dot => area.draw(&Circle::new((x, y), 3, colour.filled())),
        Symbol::Triangle => area.draw(&TriangleMarker::new((x, y), 5, colour.filled())),
        Symbol::Ring => {
            area.draw(&Circle::new((x, y), 9, WHITE.stroke_width(4)))?;
            area.draw(&Circle::new((x, y), 9, colour.stroke_width(2)))
        }
        Symbol::Line => {
            area.draw(&PathElement::new([(x - 8, y), (x + 8, y)], colour.stroke_width(3)))
        }
        Symbol::ThinLine => area.draw(&PathElement::new([(x - 8, y), (x + 8, y)], colour)),
        Symbol::ThinRing => area.draw(&Circle::new((x, y), 6, colour)),
        Symbol::Swatch => {
            area.draw(&Rectangle::new([(x - 8, y - 8), (x + 8, y + 8)], colour.filled()))
        }
    }
}

/// One comb-shaped polygon per row and colour, which is a fraction of the size of a shape per cell.
fn draw_cells(
    area: &Area,
    rows: &[Vec<RGBColor>],
    (xs, ys): (std::ops::Range<i32>, std::ops::Range<i32>),
) -> Drawn {
    let y = |row: usize| ys.end - (row * ys.len() / rows.len()) as i32;
    for (row, cells) in rows.iter().enumerate() {
        let x = |column: usize| xs.start + (column * xs.len() / cells.len()) as i32;
        // Each row reaches a pixel under the next, so that no seam shows when scaled.
        let (bottom, top) = (y(row), (y(row + 1) - 1).max(ys.start));
        let (mut combs, mut start): (Vec<(RGBColor, Vec<_>)>, _) = (Vec::new(), 0);
        for run in cells.chunk_by(RGBColor::eq) {
            let (left, right) = (x(start), x(start + run.len()));
            let tooth = [(left, bottom), (left, top), (right, top), (right, bottom)];
            match combs.iter_mut().find(|comb| comb.0 == run[0]) {
                Some(comb) => comb.1.extend(tooth),
                None => combs.push((run[0], tooth.into())),
            }
            start += run.len();
        }
        combs
            .into_iter()
            .try_for_each(|(colour, outline)| area.draw(&Polygon::new(outline, colour)))?;
    }
    Ok(())
}
