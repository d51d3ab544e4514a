//! Dates as people write them in policies and on the command line.

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::text::excerpt;

/// Text that is not a date.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not a date; write one like 2027-06-30 or 2027-06-30T12:00:00Z")]
pub struct DateError(String);

/// Parses RFC 3339. With no offset it is UTC, and a bare date means the last second of that day.
pub fn parse(text: &str) -> Result<Timestamp, DateError> {
    let text = text.trim();
    let civil = || {
        let time = if text.len() <= "2027-06-30".len() {
            text.parse::<Date>()?.at(23, 59, 59, 0)
        } else {
            text.parse::<DateTime>()?
        };
        TimeZone::UTC.to_timestamp(time)
    };
    text.parse().or_else(|_| civil()).map_err(|_| DateError(excerpt(text)))
}

/// A moment as [`parse`] reads it back: a bare date if it is the last second of its day.
pub(crate) fn toml_date(time: Timestamp) -> String {
    let day = time.strftime("%F").to_string();
    if parse(&day) == Ok(time) { day } else { time.to_string() }
}

/// The last second of the day that comes so many days after a moment.
pub fn days_after(time: Timestamp, days: i64) -> Result<Timestamp, DateError> {
    let later = time.saturating_add(SignedDuration::from_hours(24 * days)).unwrap_or(time);
    parse(&later.strftime("%F").to_string())
}

/// A moment for people to read, to the second.
pub fn show(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}
