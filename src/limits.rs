//! Sizes past which input is refused. `docs/limits.md` states them for users.

pub const CONFIG_BYTES: u64 = 128 << 20;
/// Numbers, strings, lists and objects in a config.
pub const CONFIG_VALUES: usize = 6_000_000;
/// Characters in one formula.
pub const FORMULA_BYTES: usize = 8 << 20;
/// Parentheses, calls and powers inside one another.
pub const FORMULA_NESTING: usize = 200;
/// Definitions inside definitions, however deeply each one's own formula nests.
pub const EXPANSION_DEPTH: usize = 1_000;
/// Terms of sums and products, once expanded.
pub const FORMULA_TERMS: usize = 6_000_000;
/// Distinct operations and calls of defined functions, once expanded.
pub const FORMULA_OPERATIONS: usize = 1_000_000;
pub const VARIABLES: usize = 10_000;
pub const CONSTRAINTS: usize = 2_000;
pub const EQUATIONS: usize = 2_000;
/// In the reply of a program.
pub const RESIDUALS: usize = 10_000;
/// Named outputs of a program.
pub const OUTPUTS: usize = 1_000;
pub const TEMPLATE_BYTES: u64 = 64 << 20;
pub const TEMPLATES: usize = 100;
/// What a template's placeholders stand for, in values.
pub const TEMPLATE_VALUES: usize = 1_000_000;
/// Earlier evaluations in a table.
pub const EARLIER_ROWS: usize = 100_000;
pub const DATA_BYTES: u64 = 256 << 20;
pub const DATA_LINE_BYTES: usize = 4 << 20;
/// The parameters of a fit, with each group's counted; and those times its rows.
pub const FIT_PARAMETERS: usize = 1_000;
pub const FIT_CELLS: usize = 200_000_000;
pub const DATA_ROWS: usize = 10_000_000;
/// The network, its optimizer and one generation.
pub const MODEL_BYTES: f64 = 1.5e9;
/// Optima that tie for best. Further ones are not listed.
pub const TIES: usize = 50_000;
pub const WORKERS: usize = 4_096;
/// Points in one `ask`.
pub const ASKED: usize = 1_000;
pub const BATCH: usize = 10_000;
pub const SWEEP_RUNS: usize = 1_000_000;
pub const OBJECTIVES: usize = 5;
/// The points listed for each set of a front, and the sets.
pub const FRONT_SIZE: usize = 2_000;
pub const SETS: usize = 100;
