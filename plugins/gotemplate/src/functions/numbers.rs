//! Arithmetic, on arguments of any type: what is not a number counts as zero.

use belay_go::number;
use bigdecimal::{BigDecimal, RoundingMode, Zero};
use bstr::ByteSlice;

use super::call::{Call, text};
use super::{Function, Outcome, fixed, variadic};
use crate::format;
use crate::limits::check_list;
use crate::template::Param::{Any, Float, Int, Str};
use crate::value::{List, ListType, Value};

const BY_ZERO: &str = "division by zero";

pub const FUNCTIONS: &[Function] = &[
    fixed("int", &[Any], |c| Ok(Value::int(to_int(c.any(0))))),
    fixed("int64", &[Any], |c| Ok(Value::int64(to_int(c.any(0))))),
    fixed("float64", &[Any], |c| Ok(Value::Float(to_float(c.any(0))))),
    fixed("atoi", &[Str], |c| {
        Ok(Value::int(saturating_parse(&c.str(0))))
    }),
    fixed("toDecimal", &[Any], |c| {
        Ok(Value::int64(
            i64::from_str_radix(&format::to_text(c.any(0))?.to_str_lossy(), 8).unwrap_or(0),
        ))
    }),
    fixed("add1", &[Any], |c| {
        Ok(Value::int64(to_int(c.any(0)).wrapping_add(1)))
    }),
    variadic("add", &[Any], |c| integers(c, i64::wrapping_add)),
    fixed("sub", &[Any, Any], |c| integers(c, i64::wrapping_sub)),
    variadic("mul", &[Any, Any], |c| integers(c, i64::wrapping_mul)),
    fixed("div", &[Any, Any], |c| divide(c, i64::wrapping_div)),
    fixed("mod", &[Any, Any], |c| divide(c, i64::wrapping_rem)),
    variadic("max biggest", &[Any, Any], |c| integers(c, i64::max)),
    variadic("min", &[Any, Any], |c| integers(c, i64::min)),
    variadic("maxf", &[Any, Any], |c| floats(c, f64::max)),
    variadic("minf", &[Any, Any], |c| floats(c, f64::min)),
    fixed("add1f", &[Any], |c| {
        decimals(&[c.any(0).clone(), Value::int(1)], |a, b| Some(a + b))
    }),
    variadic("addf", &[Any], |c| {
        decimals(c.arguments, |a, b| Some(a + b))
    }),
    variadic("subf", &[Any, Any], |c| {
        decimals(c.arguments, |a, b| Some(a - b))
    }),
    variadic("mulf", &[Any, Any], |c| {
        decimals(c.arguments, |a, b| Some(a * b))
    }),
    variadic("divf", &[Any, Any], |c| {
        decimals(c.arguments, |a, b| {
            (!b.is_zero()).then(|| (a / b).with_scale_round(16, RoundingMode::HalfUp))
        })
    }),
    fixed("ceil", &[Any], |c| {
        Ok(Value::Float(to_float(c.any(0)).ceil()))
    }),
    fixed("floor", &[Any], |c| {
        Ok(Value::Float(to_float(c.any(0)).floor()))
    }),
    variadic("round", &[Any, Int, Float], round),
    fixed("until", &[Int], |c| {
        int_list(0, c.int(0), c.int(0).signum())
    }),
    fixed("untilStep", &[Int, Int, Int], |c| {
        int_list(c.int(0), c.int(1), c.int(2))
    }),
    variadic("seq", &[Int], sequence),
];

pub fn to_int(value: &Value) -> i64 {
    match value {
        Value::Int(number, _) => *number,
        // What Go's conversion gives on x86.
        Value::Float(number) if number.is_nan() || number.abs() >= i64::MAX as f64 => i64::MIN,
        Value::Float(number) => *number as i64,
        Value::Bool(truth) => i64::from(*truth),
        Value::Str(text) => {
            let text = text.to_str_lossy();
            let is_zeros = |(_, fraction): &(&str, &str)| {
                !fraction.is_empty() && fraction.bytes().all(|digit| digit == b'0')
            };
            let whole = text
                .rsplit_once('.')
                .filter(is_zeros)
                .map_or(&*text, |(whole, _)| whole);
            number::parse_integer(whole)
                .and_then(|number| number.try_into().ok())
                .unwrap_or(0)
        }
        Value::Object(object) if object.kind_name() == "int" => object.number().unwrap_or(0),
        _ => 0,
    }
}

fn to_float(value: &Value) -> f64 {
    match value {
        Value::Float(number) => *number,
        Value::Str(text) => number::parse_float(&text.to_str_lossy()).unwrap_or(0.0),
        other => to_int(other) as f64,
    }
}

pub fn saturating_parse(text: &str) -> i64 {
    text.parse()
        .unwrap_or_else(|error: std::num::ParseIntError| match error.kind() {
            std::num::IntErrorKind::PosOverflow => i64::MAX,
            std::num::IntErrorKind::NegOverflow => i64::MIN,
            _ => 0,
        })
}

fn integers(c: &Call, combine: fn(i64, i64) -> i64) -> Outcome {
    Ok(Value::int64(
        c.arguments.iter().map(to_int).reduce(combine).unwrap_or(0),
    ))
}

fn divide(c: &Call, combine: fn(i64, i64) -> i64) -> Outcome {
    if to_int(c.any(1)) == 0 {
        Err(BY_ZERO.into())
    } else {
        integers(c, combine)
    }
}

fn floats(c: &Call, combine: fn(f64, f64) -> f64) -> Outcome {
    Ok(Value::Float(
        c.arguments
            .iter()
            .map(to_float)
            .reduce(combine)
            .unwrap_or(0.0),
    ))
}

/// Sprig works in decimal, so 0.1 and 0.2 make 0.3.
fn decimals(
    arguments: &[Value],
    combine: fn(BigDecimal, BigDecimal) -> Option<BigDecimal>,
) -> Outcome {
    let mut numbers = arguments.iter().map(|value| {
        let parsed = format!("{:e}", to_float(value)).parse::<BigDecimal>();
        parsed.map_err(|_| "infinity and NaN have no decimal value")
    });
    let first = numbers.next().transpose()?.unwrap_or_default();
    let result = numbers.try_fold(first, |sum, next| combine(sum, next?).ok_or(BY_ZERO))?;
    let (digits, scale) = result.into_bigint_and_exponent();
    Ok(Value::Float(
        format!("{digits}e{}", -scale).parse().unwrap_or(0.0),
    ))
}

fn round(c: &mut Call) -> Outcome {
    let threshold = c.rest(2).first().map_or(0.5, to_float);
    let scale = 10_f64.powi(c.int(1).clamp(-400, 400) as i32);
    let scaled = scale * to_float(c.any(0));
    Ok(Value::Float(
        if scaled.fract() >= threshold {
            scaled.ceil()
        } else {
            scaled.floor()
        } / scale,
    ))
}

/// From `start` towards `stop`, which is left out. Nothing if `step` leads away.
fn steps(start: i64, stop: i64, step: i64) -> Result<impl Iterator<Item = i64>, String> {
    let distance = i128::from(stop) - i128::from(start);
    let leads_there = step != 0 && distance.signum() == i128::from(step.signum());
    let count = if leads_there {
        distance.unsigned_abs().div_ceil(step.unsigned_abs().into())
    } else {
        0
    };
    check_list(usize::try_from(count).unwrap_or(usize::MAX))?;
    Ok((0..count as i64).map(move |index| start.wrapping_add(index.wrapping_mul(step))))
}

fn int_list(start: i64, stop: i64, step: i64) -> Outcome {
    Ok(List::of(
        ListType::Ints,
        steps(start, stop, step)?.map(Value::int),
    ))
}

fn sequence(c: &mut Call) -> Outcome {
    let (start, step, end) = match c.arguments.len() {
        1 => (1, None, c.int(0)),
        2 => (c.int(0), None, c.int(1)),
        3 => (c.int(0), Some(c.int(1)), c.int(2)),
        _ => return text(""),
    };
    let direction = if end < start { -1 } else { 1 };
    let numbers = steps(
        start,
        end.saturating_add(direction),
        step.unwrap_or(direction),
    )?;
    text(
        numbers
            .map(|number| number.to_string())
            .collect::<Vec<_>>()
            .join(" "),
    )
}
