//! Numbers to and from text, by Go's rules.

/// `%e`, `%f` or `%g`. Without a precision, the fewest digits that read back the same.
pub fn float(number: f64, style: char, precision: Option<usize>) -> String {
    if number.is_nan() {
        return "NaN".into();
    }
    if number.is_infinite() {
        return if number > 0.0 { "+Inf" } else { "-Inf" }.into();
    }
    match (style, precision) {
        ('f', None) => format!("{number}"),
        ('f', Some(precision)) => format!("{number:.precision$}"),
        ('e', _) => {
            let (mantissa, exponent) = scientific(number, precision);
            format!("{mantissa}e{exponent:+03}")
        }
        _ => compact(number, precision.map(|digits| digits.max(1))),
    }
}

fn scientific(number: f64, precision: Option<usize>) -> (String, i32) {
    let text = match precision {
        Some(precision) => format!("{number:.precision$e}"),
        None => format!("{number:e}"),
    };
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (mantissa.into(), exponent.parse().unwrap_or(0))
}

fn compact(number: f64, digits: Option<usize>) -> String {
    let (mantissa, exponent) = scientific(number, digits.map(|digits| digits - 1));
    let trim = |text: &str| match text.contains('.') {
        true => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => text.to_owned(),
    };
    let limit = digits.map_or(6, |digits| digits as i32);
    if exponent < -4 || exponent >= limit {
        return format!("{}e{exponent:+03}", trim(&mantissa));
    }
    trim(&float(
        number,
        'f',
        digits.map(|_| (limit - 1 - exponent) as usize),
    ))
}

/// As `encoding/json` writes it.
pub fn json_float(number: f64) -> String {
    if number == 0.0 || (1e-6..1e21).contains(&number.abs()) {
        return format!("{number}");
    }
    let (mantissa, exponent) = scientific(number, None);
    format!("{mantissa}e{exponent:+}")
}

/// An integer as Go source spells it: with a sign, a base prefix and underscores.
pub fn parse_integer(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let misplaced = unsigned.starts_with('_') || digits.ends_with('_') || digits.contains("__");
    if misplaced || digits.contains('+') {
        return None;
    }
    let size = i128::from(u64::from_str_radix(&digits.replace('_', ""), radix).ok()?);
    Some(if text.starts_with('-') { -size } else { size })
}

/// Go's `ParseFloat`, which refuses a number too large to hold.
pub fn parse_float(text: &str) -> Option<f64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    if let Some(hex) = unsigned.strip_prefix("0x").or(unsigned.strip_prefix("0X")) {
        let (mantissa, exponent) = hex.split_once(['p', 'P'])?;
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = u128::from_str_radix(&format!("{whole}{fraction}"), 16).ok()?;
        let exponent = exponent
            .parse::<i32>()
            .ok()?
            .checked_sub(4 * fraction.len() as i32)?;
        let size = digits as f64 * 2f64.powi(exponent);
        return Some(if text.starts_with('-') { -size } else { size });
    }
    let between_digits = |(at, _)| {
        let digit = |at: usize| text.as_bytes().get(at).is_some_and(u8::is_ascii_digit);
        digit(at + 1) && digit(usize::wrapping_sub(at, 1))
    };
    if !text.match_indices('_').all(between_digits) {
        return None;
    }
    let number: f64 = text.replace('_', "").parse().ok()?;
    (number.is_finite() || unsigned.starts_with(char::is_alphabetic)).then_some(number)
}
