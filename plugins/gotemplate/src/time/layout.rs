//! Layouts, which spell out the time `Mon Jan 2 15:04:05 MST 2006`.

use super::Time;

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] = [
    "Sunday",
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Year,
    YearOfCentury,
    Month,
    Day,
    DayOfYear,
    Hour,
    Hour12,
    Minute,
    Second,
}

#[derive(Clone, Copy)]
pub enum Piece {
    Literal,
    /// With its least width, and what fills that.
    Number(Unit, usize, char),
    MonthName,
    WeekdayName,
    Meridiem,
    ZoneName,
    Offset,
    Fraction,
}

/// The first that fits wins.
const PIECES: [(&str, Piece); 33] = [
    ("January", Piece::MonthName),
    ("Jan", Piece::MonthName),
    ("Monday", Piece::WeekdayName),
    ("Mon", Piece::WeekdayName),
    ("MST", Piece::ZoneName),
    ("01", Piece::Number(Unit::Month, 2, '0')),
    ("02", Piece::Number(Unit::Day, 2, '0')),
    ("03", Piece::Number(Unit::Hour12, 2, '0')),
    ("04", Piece::Number(Unit::Minute, 2, '0')),
    ("05", Piece::Number(Unit::Second, 2, '0')),
    ("06", Piece::Number(Unit::YearOfCentury, 2, '0')),
    ("002", Piece::Number(Unit::DayOfYear, 3, '0')),
    ("15", Piece::Number(Unit::Hour, 2, '0')),
    ("1", Piece::Number(Unit::Month, 1, '0')),
    ("2006", Piece::Number(Unit::Year, 4, '0')),
    ("2", Piece::Number(Unit::Day, 1, '0')),
    ("_2", Piece::Number(Unit::Day, 2, ' ')),
    ("__2", Piece::Number(Unit::DayOfYear, 3, ' ')),
    ("3", Piece::Number(Unit::Hour12, 1, '0')),
    ("4", Piece::Number(Unit::Minute, 1, '0')),
    ("5", Piece::Number(Unit::Second, 1, '0')),
    ("PM", Piece::Meridiem),
    ("pm", Piece::Meridiem),
    ("-070000", Piece::Offset),
    ("-07:00:00", Piece::Offset),
    ("-0700", Piece::Offset),
    ("-07:00", Piece::Offset),
    ("-07", Piece::Offset),
    ("Z070000", Piece::Offset),
    ("Z07:00:00", Piece::Offset),
    ("Z0700", Piece::Offset),
    ("Z07:00", Piece::Offset),
    ("Z07", Piece::Offset),
];

/// Each piece of a layout, with its spelling.
pub fn pieces(mut layout: &str) -> impl Iterator<Item = (&str, Piece)> {
    std::iter::from_fn(move || {
        let (length, piece) =
            first_piece(layout).unwrap_or((layout.chars().next()?.len_utf8(), Piece::Literal));
        let (spelling, rest) = layout.split_at(length);
        layout = rest;
        Some((spelling, piece))
    })
}

fn first_piece(layout: &str) -> Option<(usize, Piece)> {
    if let [b'.' | b',', digit @ (b'0' | b'9'), ..] = layout.as_bytes() {
        let length = 1 + layout
            .bytes()
            .skip(1)
            .take_while(|byte| byte == digit)
            .count();
        return (!layout[length..].starts_with(|c: char| c.is_ascii_digit()))
            .then_some((length, Piece::Fraction));
    }
    let &(spelling, piece) = PIECES
        .iter()
        .find(|(spelling, _)| layout.starts_with(spelling))?;
    let is_in_a_word = matches!(spelling, "Jan" | "Mon")
        && layout[3..].starts_with(|c: char| c.is_ascii_lowercase());
    (!is_in_a_word && !layout.starts_with("_2006")).then_some((spelling.len(), piece))
}

impl Time {
    pub fn format(&self, layout: &str) -> String {
        pieces(layout)
            .map(|(spelling, piece)| self.piece(spelling, piece))
            .collect()
    }

    pub fn unit(&self, unit: Unit) -> i64 {
        let time = &self.0;
        match unit {
            Unit::Year => time.year().into(),
            Unit::YearOfCentury => (time.year().max(0) % 100).into(),
            Unit::Month => time.month().into(),
            Unit::Day => time.day().into(),
            Unit::DayOfYear => time.day_of_year().into(),
            Unit::Hour => time.hour().into(),
            Unit::Hour12 => ((time.hour() + 11) % 12 + 1).into(),
            Unit::Minute => time.minute().into(),
            Unit::Second => time.second().into(),
        }
    }

    fn piece(&self, spelling: &str, piece: Piece) -> String {
        let name = |name: &str| {
            if spelling.len() == 3 {
                name[..3].to_owned()
            } else {
                name.to_owned()
            }
        };
        match piece {
            Piece::Literal => spelling.into(),
            Piece::Number(unit, width, ' ') => format!("{:width$}", self.unit(unit)),
            Piece::Number(unit, width, _) => format!("{:0width$}", self.unit(unit)),
            Piece::MonthName => name(MONTHS[self.0.month() as usize - 1]),
            Piece::WeekdayName => name(WEEKDAYS[self.0.weekday().to_sunday_zero_offset() as usize]),
            Piece::Meridiem if self.0.hour() >= 12 => spelling.into(),
            Piece::Meridiem => spelling.replace('P', "A").replace('p', "a"),
            Piece::ZoneName if self.0.time_zone().iana_name().is_none() => self.offset("-0700"),
            Piece::ZoneName => self
                .0
                .time_zone()
                .to_offset_info(self.0.timestamp())
                .abbreviation()
                .into(),
            Piece::Offset => self.offset(spelling),
            Piece::Fraction => {
                let mut text = format!("{}{:09}", &spelling[..1], self.0.subsec_nanosecond());
                text.truncate(spelling.len());
                match spelling.ends_with('9') {
                    true => text
                        .trim_end_matches('0')
                        .trim_end_matches(['.', ','])
                        .into(),
                    false => text,
                }
            }
        }
    }

    fn offset(&self, spelling: &str) -> String {
        let seconds = self.0.offset().seconds();
        if seconds == 0 && spelling.starts_with('Z') {
            return "Z".into();
        }
        let size = seconds.abs();
        let parts = [size / 3600, size / 60 % 60, size % 60].map(|part| format!("{part:02}"));
        let mut text = if seconds < 0 { "-" } else { "+" }.to_owned();
        text += &parts.join(if spelling.contains(':') { ":" } else { "" });
        text.truncate(spelling.len());
        text
    }
}
