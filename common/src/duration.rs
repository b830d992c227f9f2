//! Durations as flags take them: kubectl's units, and days and weeks.

use std::time::Duration;

const UNITS: [(&str, f64); 6] = [
    ("ms", 0.001),
    ("s", 1.0),
    ("m", 60.0),
    ("h", 3600.0),
    ("d", 86_400.0),
    ("w", 604_800.0),
];
const CENTURY: f64 = 100.0 * 365.0 * 86_400.0;

/// Parses `30s`, `1h30m`, `1.5d` or `0`. Any other bare number is refused: `90` may mean days or seconds.
pub fn parse(text: &str) -> Result<Duration, String> {
    let invalid = || "expected a number and a unit (ms, s, m, h, d or w), as in 30s or 90d".to_owned();
    let mut rest = text.trim();
    if rest == "0" {
        return Ok(Duration::ZERO);
    }
    let mut seconds = 0.0;
    loop {
        let (number, tail) = rest.split_at(
            rest.find(|c: char| !c.is_ascii_digit() && c != '.')
                .ok_or_else(invalid)?,
        );
        let (unit, scale) = UNITS
            .iter()
            .find(|(unit, _)| tail.starts_with(unit))
            .ok_or_else(invalid)?;
        seconds += number.parse::<f64>().map_err(|_| invalid())? * scale;
        rest = &tail[unit.len()..];
        if seconds > CENTURY {
            return Err("that is more than a hundred years".to_owned());
        }
        if rest.is_empty() {
            return Ok(Duration::from_secs_f64(seconds));
        }
    }
}

/// As kubectl reads `--request-timeout`: a bare number is seconds, and zero is no limit.
pub(crate) fn parse_timeout(text: &str) -> Result<Duration, String> {
    let timeout = parse(text).or_else(|error| parse(&format!("{text}s")).map_err(|_| error))?;
    Ok(if timeout.is_zero() {
        Duration::from_secs(365 * 86_400)
    } else {
        timeout
    })
}

/// `3 hours ago`.
#[cfg(feature = "unstable")]
pub fn ago(time: jiff::Timestamp, now: jiff::Timestamp) -> String {
    let seconds = usize::try_from(now.duration_since(time).as_secs()).unwrap_or_default();
    let (length, unit) = match seconds {
        0..60 => return "just now".to_owned(),
        60..7200 => (60, "minute"),
        7200..172_800 => (3600, "hour"),
        _ => (86_400, "day"),
    };
    format!("{} ago", crate::output::text::count(seconds / length, unit))
}
