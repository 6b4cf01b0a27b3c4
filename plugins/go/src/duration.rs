//! Durations, in nanoseconds, spelt like `1h30m`.

pub const SECOND: i64 = 1_000_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;

pub fn parse(text: &str) -> Option<i64> {
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest == "0" || rest.is_empty() {
        return (rest == "0").then_some(0);
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0_i64;
    while !rest.is_empty() {
        let (number, after) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        rest = after;
        let scale = match unit {
            "ns" => 1,
            "us" | "µs" | "μs" => 1000,
            "ms" => 1_000_000,
            "s" => SECOND,
            "m" => MINUTE,
            "h" => HOUR,
            _ => return None,
        };
        number.parse::<f64>().ok()?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let whole: i64 = format!("0{whole}").parse().ok()?;
        let fraction: i128 = format!("{fraction:0<18.18}").parse().ok()?;
        let part = (fraction * i128::from(scale) / 10_i128.pow(18)) as i64;
        total = total
            .checked_add(whole.checked_mul(scale)?)?
            .checked_add(part)?;
    }
    Some(if text.starts_with('-') { -total } else { total })
}

pub fn format(nanos: i64) -> String {
    let size = nanos.unsigned_abs();
    let decimal = |size: u64, digits: usize, unit: &str| {
        let scale = 10_u64.pow(digits as u32);
        let text = format!("{}.{:0digits$}", size / scale, size % scale);
        format!("{}{unit}", text.trim_end_matches('0').trim_end_matches('.'))
    };
    let text = match size {
        0 => "0s".into(),
        1..1000 => format!("{size}ns"),
        1000..1_000_000 => decimal(size, 3, "µs"),
        1_000_000..1_000_000_000 => decimal(size, 6, "ms"),
        _ => match (size / MINUTE as u64, decimal(size % MINUTE as u64, 9, "s")) {
            (0, seconds) => seconds,
            (minutes @ ..60, seconds) => format!("{minutes}m{seconds}"),
            (minutes, seconds) => format!("{}h{}m{seconds}", minutes / 60, minutes % 60),
        },
    };
    if nanos < 0 { format!("-{text}") } else { text }
}
