//! Sizes past which a chart is refused, well before the sandbox would stop it.

/// A chart and its subcharts, unpacked.
pub const MAX_CHART_BYTES: usize = 100 << 20;

/// Files and directories in a chart and its subcharts.
pub const MAX_CHART_FILES: usize = 50_000;

/// Subcharts, or directories, inside each other.
pub const MAX_CHART_DEPTH: usize = 32;

/// Subcharts in use, each alias counting once.
pub const MAX_SUBCHARTS: usize = 2000;
