//! Reads a time by a layout.

use jiff::civil::Date;
use jiff::tz::{Offset, TimeZone};

use super::Time;
use super::layout::{MONTHS, Piece, Unit, WEEKDAYS, pieces};

impl Time {
    pub fn parse(layout: &str, text: &str) -> Option<Self> {
        let mut reader = Reader {
            rest: text,
            ..Reader::default()
        };
        let mut pieces = pieces(layout).peekable();
        while let Some((spelling, piece)) = pieces.next() {
            reader.piece(spelling, piece)?;
            // Seconds may have a fraction that the layout does not show.
            if matches!(piece, Piece::Number(Unit::Second, ..))
                && !matches!(pieces.peek(), Some((_, Piece::Fraction)))
            {
                reader.fraction(None);
            }
            while spelling == " " && pieces.next_if(|(next, _)| *next == " ").is_some() {}
        }
        reader.finish()
    }
}

#[derive(Default)]
struct Reader<'a> {
    rest: &'a str,
    year: i16,
    month: Option<i8>,
    day: Option<i8>,
    day_of_year: Option<i16>,
    hour: i8,
    minute: i8,
    second: i8,
    nanos: i32,
    is_afternoon: Option<bool>,
    offset: i32,
}

impl<'a> Reader<'a> {
    fn take(&mut self, length: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest;
        Some(taken)
    }

    fn eat(&mut self, expected: &str) -> bool {
        self.rest.starts_with(expected) && self.take(expected.len()).is_some()
    }

    fn digits(&mut self, least: usize, most: usize) -> Option<&'a str> {
        let length = self
            .rest
            .bytes()
            .take(most)
            .take_while(u8::is_ascii_digit)
            .count();
        self.take(length).filter(|_| length >= least)
    }

    fn name(&mut self, names: &[&str], is_short: bool) -> Option<usize> {
        let mut spelt = names
            .iter()
            .map(|name| if is_short { &name[..3] } else { name })
            .enumerate();
        let (index, name) = spelt.find(|(_, name)| {
            self.rest
                .get(..name.len())
                .is_some_and(|start| start.eq_ignore_ascii_case(name))
        })?;
        self.take(name.len()).map(|_| index)
    }

    fn piece(&mut self, spelling: &str, piece: Piece) -> Option<()> {
        match piece {
            Piece::Literal if spelling == " " => {
                (self.rest.is_empty() || self.eat(" ")).then_some(())?;
                self.rest = self.rest.trim_start_matches(' ');
            }
            Piece::Literal => self.eat(spelling).then_some(())?,
            Piece::Number(unit, width, fill) => self.number(unit, width, fill)?,
            Piece::MonthName => {
                self.month = Some(self.name(&MONTHS, spelling.len() == 3)? as i8 + 1)
            }
            Piece::WeekdayName => self.name(&WEEKDAYS, spelling.len() == 3).map(drop)?,
            Piece::Meridiem => {
                let morning = if spelling == "PM" { "AM" } else { "am" };
                let found = self
                    .take(2)
                    .filter(|found| [spelling, morning].contains(found))?;
                self.is_afternoon = Some(found == spelling);
            }
            Piece::ZoneName => {
                // Go knows the offset of no abbreviation but the local zone's.
                let length = self.rest.bytes().take_while(u8::is_ascii_uppercase).count();
                self.take(length)
                    .filter(|name| (3..=5).contains(&name.len()))?;
            }
            Piece::Offset => self.offset(spelling)?,
            Piece::Fraction if spelling.ends_with('9') => self.fraction(None).unwrap_or_default(),
            Piece::Fraction => self.fraction(Some(spelling.len() - 1))?,
        }
        Some(())
    }

    fn number(&mut self, unit: Unit, width: usize, fill: char) -> Option<()> {
        for _ in (1..width).filter(|_| fill == ' ') {
            self.eat(" ");
        }
        let least = if fill == ' ' || unit == Unit::Hour {
            1
        } else {
            width
        };
        let number: i16 = self.digits(least, width.max(2))?.parse().ok()?;
        match unit {
            Unit::Year => self.year = number,
            Unit::YearOfCentury => self.year = number + if number >= 69 { 1900 } else { 2000 },
            Unit::Month => self.month = Some(number as i8),
            Unit::Day => self.day = Some(number as i8),
            Unit::DayOfYear => self.day_of_year = Some(number),
            Unit::Hour12 if number > 12 => return None,
            Unit::Hour | Unit::Hour12 => self.hour = number as i8,
            Unit::Minute => self.minute = number as i8,
            Unit::Second => self.second = number as i8,
        }
        Some(())
    }

    fn fraction(&mut self, length: Option<usize>) -> Option<()> {
        matches!(self.rest.as_bytes(), [b'.' | b',', b'0'..=b'9', ..]).then(|| self.take(1))?;
        let digits = self.digits(length.unwrap_or(1), length.unwrap_or(usize::MAX))?;
        self.nanos = format!("{digits:0<9.9}").parse().ok()?;
        Some(())
    }

    fn offset(&mut self, spelling: &str) -> Option<()> {
        if spelling.starts_with('Z') && self.eat("Z") {
            return Some(());
        }
        let sign = if self.eat("-") {
            -1
        } else {
            self.eat("+").then_some(1)?
        };
        let parts = spelling.bytes().filter(u8::is_ascii_digit).count() / 2;
        for (seconds, most) in [(3600, 24), (60, 60), (1, 60)].into_iter().take(parts) {
            (seconds == 3600 || !spelling.contains(':') || self.eat(":")).then_some(())?;
            self.offset += sign
                * seconds
                * self
                    .digits(2, 2)?
                    .parse::<i32>()
                    .ok()
                    .filter(|&part| part <= most)?;
        }
        Some(())
    }

    fn finish(self) -> Option<Time> {
        let mut date = Date::new(self.year, self.month.unwrap_or(1), self.day.unwrap_or(1)).ok()?;
        if let Some(day) = self.day_of_year {
            date = date.with().day_of_year(day).build().ok()?;
        }
        let hour = match (self.is_afternoon, self.hour) {
            (Some(true), hour @ ..12) => hour + 12,
            (Some(false), 12) => 0,
            (_, hour) => hour,
        };
        let clock = jiff::civil::Time::new(hour, self.minute, self.second, self.nanos).ok()?;
        let zone = TimeZone::fixed(Offset::from_seconds(self.offset).ok()?);
        date.to_datetime(clock)
            .to_zoned(zone)
            .ok()
            .map(Time)
            .filter(|_| self.rest.is_empty())
    }
}
