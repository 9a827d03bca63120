//! The preferred values of IEC 60063, in which resistors and capacitors are sold.

/// E12 and E6 take every second and fourth of these. They depart from a geometric row by tradition.
const E24: [u32; 24] = [
    10, 11, 12, 13, 15, 16, 18, 20, 22, 24, 27, 30, 33, 36, 39, 43, 47, 51, 56, 62, 68, 75, 82, 91,
];

/// Those of the series `name` from `min` to `max`, ascending.
pub fn values(name: &str, min: f64, max: f64) -> Result<Vec<f64>, String> {
    let count = name.strip_prefix(['E', 'e']).and_then(|count| count.parse::<usize>().ok());
    let count = count.filter(|count| [6, 12, 24, 48, 96, 192].contains(count));
    let count =
        count.ok_or(format!("series must be E6, E12, E24, E48, E96 or E192, not {name}"))?;
    if min <= 0.0 {
        return Err(format!("a series needs min above 0, not {min}"));
    }
    let hundredths = |index: usize| match count {
        ..=24 => 10 * E24[index * 24 / count],
        // The standard's one exception to the rounded geometric row.
        192 if index == 185 => 920,
        _ => (100.0 * 10f64.powf(index as f64 / count as f64)).round() as u32,
    };
    let decades = min.log10().floor() as i32 - 1..=max.max(min).log10().ceil() as i32;
    // Reading the decimal gives the very number that a user would type.
    let all = decades.flat_map(|decade| {
        (0..count)
            .filter_map(move |index| format!("{}e{}", hundredths(index), decade - 2).parse().ok())
    });
    let values: Vec<f64> = all.filter(|value| (min..=max).contains(value)).collect();
    if values.is_empty() {
        return Err(format!("{name} has no value from {min} to {max}"));
    }
    Ok(values)
}
