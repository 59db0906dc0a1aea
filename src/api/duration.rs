//! Durations as Go writes them: `20s`, `1m30s`, `1.5h`, `500ms`.

use std::{borrow::Cow, fmt, str::FromStr, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::schema::rule;

/// Go's own limit, about 292 years. It also keeps sums with an instant from overflowing.
const LONGEST: Duration = Duration::from_nanos(i64::MAX as u64);

/// A duration that is read and written in Go's syntax.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct GoDuration(pub Duration);

impl GoDuration {
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl JsonSchema for GoDuration {
    fn schema_name() -> Cow<'static, str> {
        "GoDuration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let pattern = r"^\+?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h))+$";
        json_schema!({"type": "string", "maxLength": 64, "pattern": pattern})
    }
}

/// Has a CRD refuse a duration of zero.
pub(super) fn above_zero(duration: &mut Schema) {
    let message = "must be a duration above 0, such as 30s or 1m30s";
    rule("duration(self) > duration('0s')", message)(duration);
}

impl FromStr for GoDuration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse(text)
            .map(Self)
            .ok_or_else(|| format!("{text:?} is not a duration such as 30s, 1m30s or 500ms"))
    }
}

// jiff reads most of this syntax, but not a fraction before a smaller unit (`1.5h30m`) or units out of order.
fn parse(text: &str) -> Option<Duration> {
    let numeric = |character: char| character.is_ascii_digit() || character == '.';
    let mut rest = text.strip_prefix('+').unwrap_or(text);
    let mut total = Duration::ZERO;
    while rest != "0" {
        let (number, tail) = rest.split_at(rest.find(|character| !numeric(character))?);
        let (unit, tail) = tail.split_at(tail.find(numeric).unwrap_or(tail.len()));
        let unit = match unit {
            "ns" => 1e-9,
            "us" | "µs" | "μs" => 1e-6,
            "ms" => 1e-3,
            "s" => 1.0,
            "m" => 60.0,
            "h" => 3600.0,
            _ => return None,
        };
        total = total
            .checked_add(Duration::try_from_secs_f64(number.parse::<f64>().ok()? * unit).ok()?)?;
        if tail.is_empty() {
            break;
        }
        rest = tail;
    }
    (total <= LONGEST).then_some(total)
}

impl fmt::Display for GoDuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let whole = self.0.as_secs();
        let seconds = (self.0 - Duration::from_secs(whole / 60 * 60)).as_secs_f64();
        match (whole / 3600, whole / 60 % 60) {
            (0, 0) => write!(f, "{seconds}s"),
            (0, minutes) => write!(f, "{minutes}m{seconds}s"),
            (hours, minutes) => write!(f, "{hours}h{minutes}m{seconds}s"),
        }
    }
}

impl TryFrom<String> for GoDuration {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<GoDuration> for String {
    fn from(duration: GoDuration) -> String {
        duration.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_and_writes_go_syntax() {
        for (text, written) in [
            ("20s", "20s"),
            ("1m", "1m0s"),
            ("1.5h30m", "2h0m0s"),
            ("1500ms", "1.5s"),
            ("0", "0s"),
        ] {
            assert_eq!(text.parse::<GoDuration>().unwrap().to_string(), written);
        }
        for text in ["", "5", "s", "-1s", "1d", "1..2s", "9999999999h"] {
            assert!(text.parse::<GoDuration>().is_err(), "{text}");
        }
    }
}
