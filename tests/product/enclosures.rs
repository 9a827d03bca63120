//! Interval arithmetic, against high-precision values and against points of random formulas.

use deepigen::formula::Unary;
use deepigen::proof::{Interval, IntervalTape, Sweep};
use proptest::prelude::*;

use crate::support::*;

/// A formula in x and y, from the whole language.
pub fn random_formula() -> impl Strategy<Value = String> + Clone {
    const LEAVES: &str = "x|y|x|y|x|y|0|1|2|0.1|-2.5|pi|1e300|1e-310";
    const FORMS: &str = "(A+B)|(A-B)|(A*B)|(A/B)|(A+B)|(A-3*B)|(A*B)|(A)^(B)|(A)^2|(A)^3|(A)^-2|(A)^0.3|(A)^40|min(A,B)|max(A,B)|\
        atan2(A,B)|mod(A,B)|hypot(A,B)|if(A<B,x,B)|if(A>=B,A,1)|if(A==B,0,y)|voigt(A,B,1)|F(A)|F(A)|F(A)|F(A)|F(A)|F(A)|F(A)|F(A)";
    let one_of = |words: &'static str| prop::sample::select(words.split('|').collect::<Vec<_>>());
    one_of(LEAVES).prop_map(String::from).prop_recursive(4, 24, 2, move |inner| {
        (one_of(FORMS), prop::sample::select(&Unary::NAMED), inner.clone(), inner).prop_map(
            |(form, (name, _), a, b)| form.replace('F', name).replace('A', &a).replace('B', &b),
        )
    })
}

/// A side of a box, and two points on it.
fn side() -> impl Strategy<Value = (Interval, [f64; 2])> {
    let end = || {
        prop_oneof![
            6 => -4.0..4.0,
            3 => (-3..=3).prop_map(f64::from),
            1 => (-1.0..1.0, -320..300).prop_map(|(x, power): (f64, i32)| x * 10f64.powf(power.into())),
        ]
    };
    let share = || prop_oneof![3 => 0.0..1.0, 1 => Just(0.0), 1 => Just(1.0)];
    (end(), end(), prop::sample::select(&[1.0, 1.0, 0.1, 1e-6, 0.0]), [share(), share()]).prop_map(
        |(a, b, shrink, shares): (f64, f64, f64, [f64; 2])| {
            let b = a + shrink * (b - a);
            let side = Interval::new(a.min(b), a.max(b));
            (side, shares.map(|share| (a + share * (b - a)).clamp(side.low, side.high)))
        },
    )
}

#[test]
fn each_operation_holds_its_true_value() {
    let table = std::fs::read_to_string(repository("tests/fixtures/enclosures.csv")).unwrap();
    let mut narrow = 0;
    for line in table.lines() {
        let (text, numbers) = line.split_once(';').unwrap();
        let numbers: Vec<f64> = numbers.split(';').map(|cell| cell.parse().unwrap()).collect();
        let program = IntervalTape::new(tape_of(himmelblau(text)).unwrap()).unwrap();
        let mut sweep = Sweep::new(&program);
        sweep.run(&[Interval::point(numbers[0]), Interval::point(numbers[1])]);
        let (values, truth) =
            (sweep.value(program.tape.slot_of(0)), Interval::new(numbers[2], numbers[3]));
        assert!(truth.is_within(values), "{line}: {values:?}");
        narrow += usize::from(values.width() <= 1e-9 * truth.magnitude().max(1.0));
    }
    assert!(narrow > table.lines().count() * 4 / 5, "only {narrow} are narrow");
}

#[test]
fn no_point_escapes_its_box_s_values_slopes_or_narrowing() {
    const BOXES: usize = 20;
    fuzz((random_formula(), prop::collection::vec([side(), side()], BOXES)), |(text, boxes)| {
        let Ok(tape) = tape_of(himmelblau(&text)) else { return };
        let (slot, program) = (tape.slot_of(0), IntervalTape::new(tape.clone()).unwrap());
        let mut sweep = Sweep::new(&program);
        for [(x, xs), (y, ys)] in boxes {
            let points = [[xs[0], ys[0]], [xs[1], ys[1]]];
            let [first, second] = points.map(|point| {
                sweep.run(&point.map(Interval::point));
                (sweep.value(slot), sweep.is_continuous(slot))
            });
            sweep.run(&[x, y]);
            let (values, computed) = (sweep.value(slot), at(&tape, points[0])[0]);
            let place = format!("{text} over {x:?}, {y:?} at {points:?}: {values:?}");
            // The search's own sine is accurate to 1e-16 of 1, and not of its value.
            let near = Interval::around(computed) + Interval::new(-1e-15, 1e-15);
            let is_sure = first.1 && first.0.is_finite();
            assert!(
                !(is_sure && computed.is_finite() && values.meet(near).is_empty()),
                "{place} lacks {computed}"
            );
            if sweep.is_continuous(slot) {
                let slopes = sweep.gradient([(slot, 1.0)].into_iter());
                let step = |at: usize| {
                    slopes[at] * (Interval::point(points[1][at]) - Interval::point(points[0][at]))
                };
                assert!(
                    !(first.0 + step(0) + step(1)).meet(second.0).is_empty(),
                    "{place} with {slopes:?}"
                );
            }
            let mut left = [x, y];
            let survives = sweep.narrow([(slot, first.0)].into_iter(), &mut left).is_some();
            assert!(
                !is_sure || (survives && left[0].holds(xs[0]) && left[1].holds(ys[0])),
                "{place} leaves {left:?}"
            );
        }
    });
}
