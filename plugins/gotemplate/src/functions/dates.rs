//! Dates and durations, and the methods of Go's times.

use belay_go::duration::{self, HOUR, MINUTE, SECOND};
use bstr::ByteSlice;

use super::call::{Call, text, truth};
use super::numbers::saturating_parse;
use super::{Function, Outcome, fixed};
use crate::format;
use crate::template::Param::{self, Any, Int, Str};
use crate::time::Time;
use crate::time::layout::Unit;
use crate::value::{Object, Value};

const TIME_TYPE: &str = "time.Time";
const TIME: Param = Param::Named(TIME_TYPE);
const HTML_DATE: &str = "2006-01-02";

pub const FUNCTIONS: &[Function] = &[
    fixed("now", &[], |c| time(c.world.now.clone())),
    fixed("date", &[Str, Any], |c| {
        text(moment(c, 1)?.in_zone("UTC").format(&c.str(0)))
    }),
    fixed("dateInZone date_in_zone", &[Str, Any, Str], |c| {
        text(moment(c, 1)?.in_zone(&c.str(2)).format(&c.str(0)))
    }),
    fixed("htmlDate", &[Any], |c| {
        text(moment(c, 0)?.in_zone("UTC").format(HTML_DATE))
    }),
    fixed("htmlDateInZone", &[Any, Str], |c| {
        text(moment(c, 0)?.in_zone(&c.str(1)).format(HTML_DATE))
    }),
    fixed("dateModify date_modify", &[Str, TIME], |c| {
        time(
            c.state::<Time>(1)?
                .add(duration::parse(&c.str(0)).unwrap_or(0))?,
        )
    }),
    fixed("mustDateModify must_date_modify", &[Str, TIME], |c| {
        let change = duration::parse(&c.str(0))
            .ok_or_else(|| format!("`{}` is not a duration", c.str(0)))?;
        time(c.state::<Time>(1)?.add(change)?)
    }),
    fixed("toDate", &[Str, Str], |c| {
        time(to_date(c).or_else(|_| Time::from_seconds(Time::ZERO_SECONDS))?)
    }),
    fixed("mustToDate", &[Str, Str], |c| time(to_date(c)?)),
    fixed("unixEpoch", &[TIME], |c| {
        text(this(c)?.seconds().to_string())
    }),
    fixed("ago", &[Any], |c| {
        let elapsed = c.world.now.since(&moment(c, 0)?);
        text(duration::format(
            elapsed.saturating_add(elapsed.signum() * SECOND / 2) / SECOND * SECOND,
        ))
    }),
    fixed("duration", &[Any], |c| {
        text(duration::format(
            match c.any(0) {
                Value::Str(seconds) => saturating_parse(&seconds.to_str_lossy()),
                _ => int64_or_zero(c),
            }
            .wrapping_mul(SECOND),
        ))
    }),
    fixed("durationRound", &[Any], round),
];

pub const METHODS: &[Function] = &[
    fixed(
        "time.Time.String time.Month.String time.Weekday.String time.Duration.String",
        &[],
        |c| format::to_text(c.any(0)).map(Value::Str),
    ),
    fixed("time.Time.Format", &[Str], |c| {
        text(this(c)?.format(&c.str(1)))
    }),
    fixed("time.Time.UTC time.Time.Local", &[], |c| {
        time(this(c)?.in_zone("UTC"))
    }),
    fixed("time.Time.Unix", &[], |c| {
        Ok(Value::int64(this(c)?.seconds()))
    }),
    fixed("time.Time.UnixMilli", &[], |c| {
        Ok(Value::int64(this(c)?.0.timestamp().as_millisecond()))
    }),
    fixed("time.Time.UnixMicro", &[], |c| {
        Ok(Value::int64(this(c)?.0.timestamp().as_microsecond()))
    }),
    fixed("time.Time.UnixNano", &[], |c| {
        Ok(Value::int64(this(c)?.0.timestamp().as_nanosecond() as i64))
    }),
    fixed("time.Time.Year", &[], |c| unit(c, Unit::Year)),
    fixed("time.Time.Day", &[], |c| unit(c, Unit::Day)),
    fixed("time.Time.YearDay", &[], |c| unit(c, Unit::DayOfYear)),
    fixed("time.Time.Hour", &[], |c| unit(c, Unit::Hour)),
    fixed("time.Time.Minute", &[], |c| unit(c, Unit::Minute)),
    fixed("time.Time.Second", &[], |c| unit(c, Unit::Second)),
    fixed("time.Time.Nanosecond", &[], |c| {
        Ok(Value::int(this(c)?.0.subsec_nanosecond().into()))
    }),
    fixed("time.Time.Month", &[], |c| {
        named(
            "time.Month",
            unit(c, Unit::Month)?,
            this(c)?.format("January"),
        )
    }),
    fixed("time.Time.Weekday", &[], |c| {
        let number = Value::int(this(c)?.0.weekday().to_sunday_zero_offset().into());
        named("time.Weekday", number, this(c)?.format("Monday"))
    }),
    fixed("time.Time.IsZero", &[], |c| {
        truth(this(c)?.seconds() == Time::ZERO_SECONDS)
    }),
    fixed("time.Time.Before", &[TIME], |c| truth(difference(c)? < 0)),
    fixed("time.Time.After", &[TIME], |c| truth(difference(c)? > 0)),
    fixed("time.Time.Equal", &[TIME], |c| truth(difference(c)? == 0)),
    fixed("time.Time.Compare", &[TIME], |c| {
        Ok(Value::int(difference(c)?.signum()))
    }),
    fixed("time.Time.Sub", &[TIME], |c| {
        named(
            "time.Duration",
            Value::int64(difference(c)?),
            duration::format(difference(c)?),
        )
    }),
    fixed("time.Time.Add", &[Any], |c| {
        time(this(c)?.add(nanos(c.any(1))?)?)
    }),
    fixed("time.Time.AddDate", &[Int, Int, Int], |c| {
        time(this(c)?.add_date(c.int(1), c.int(2), c.int(3))?)
    }),
    fixed("time.Duration.Hours", &[], |c| {
        Ok(Value::Float(nanos(c.any(0))? as f64 / HOUR as f64))
    }),
    fixed("time.Duration.Minutes", &[], |c| {
        Ok(Value::Float(nanos(c.any(0))? as f64 / MINUTE as f64))
    }),
    fixed("time.Duration.Seconds", &[], |c| {
        Ok(Value::Float(nanos(c.any(0))? as f64 / SECOND as f64))
    }),
    fixed("time.Duration.Milliseconds", &[], |c| {
        Ok(Value::int64(nanos(c.any(0))? / 1_000_000))
    }),
    fixed("time.Duration.Nanoseconds", &[], |c| {
        Ok(Value::int64(nanos(c.any(0))?))
    }),
];

fn time(time: Time) -> Outcome {
    let text = Some(time.format("2006-01-02 15:04:05.999999999 -0700 MST"));
    let data = Some(Value::text(
        time.format("2006-01-02T15:04:05.999999999Z07:00"),
    ));
    Ok(Object {
        type_name: TIME_TYPE,
        text,
        data,
        state: Some(Box::new(time)),
        ..Object::default()
    }
    .into())
}

/// An integer that prints as a word.
fn named(type_name: &'static str, number: Value, text: String) -> Outcome {
    Ok(Object {
        type_name,
        text: Some(text),
        data: Some(number),
        ..Object::default()
    }
    .into())
}

fn this<'a>(c: &Call<'a, '_>) -> Result<&'a Time, String> {
    c.state(0)
}

fn unit(c: &Call, unit: Unit) -> Outcome {
    Ok(Value::int(this(c)?.unit(unit)))
}

fn difference(c: &Call) -> Result<i64, String> {
    Ok(this(c)?.since(c.state(1)?))
}

fn nanos(duration: &Value) -> Result<i64, String> {
    let nanos = match duration {
        Value::Int(nanos, _) => Some(*nanos),
        Value::Object(object) => object.number(),
        _ => None,
    };
    nanos.ok_or_else(|| format!("a {} is not a duration", duration.type_name()))
}

/// A time, or an integer of seconds. Sprig takes anything else, a float too, for now.
fn moment(c: &Call, index: usize) -> Result<Time, String> {
    match c.any(index) {
        Value::Int(seconds, _) => Time::from_seconds(*seconds),
        _ => Ok(c.state::<Time>(index).unwrap_or(&c.world.now).clone()),
    }
}

fn to_date(c: &Call) -> Result<Time, String> {
    let (layout, text) = (c.str(0), c.str(1));
    Time::parse(&layout, &text)
        .ok_or_else(|| format!("`{text}` is not a time in the layout `{layout}`"))
}

/// Sprig's durations take an `int64`, but neither an `int` nor a float.
fn int64_or_zero(c: &Call) -> i64 {
    if c.any(0).type_name() == "int64" {
        c.int(0)
    } else {
        0
    }
}

fn round(c: &mut Call) -> Outcome {
    const DAY: i64 = 24 * HOUR;
    let size = match (c.any(0), this(c)) {
        (Value::Str(spelt), _) => duration::parse(&spelt.to_str_lossy()).unwrap_or(0),
        (_, Ok(time)) => c.world.now.since(time),
        _ => int64_or_zero(c),
    }
    .saturating_abs();
    let units = [
        (365 * DAY, "y"),
        (30 * DAY, "mo"),
        (DAY, "d"),
        (HOUR, "h"),
        (MINUTE, "m"),
        (SECOND, "s"),
    ];
    text(
        units
            .iter()
            .find(|(unit, _)| size > *unit)
            .map_or("0s".into(), |(unit, name)| format!("{}{name}", size / unit)),
    )
}
