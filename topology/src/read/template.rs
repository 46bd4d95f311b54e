//! An output's `path`, such as `region={account.region}/day={event_time:%Y-%m-%d}`.
//!
//! Records' values are escaped when they are written. What is checked here is all the rest: that the template's own
//! text and time formats can neither leave the output's folder nor hide one.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::field;
use crate::plan::PathPart;

pub const EVENT_TIME: &str = "event_time";

/// A whole second and a fraction of one, in nanoseconds: `%.f` writes nothing for the first, and a dot for the second.
const SAMPLE_TIMES: [i128; 2] = [1_700_000_000_000_000_000, 1_700_000_000_500_000_000];

pub fn by_day() -> Vec<PathPart> {
    vec![PathPart::Text("day=".into()), PathPart::Time { field: None, format: "%Y-%m-%d".into() }]
}

pub fn parse(template: &str, at: usize, zone: &TimeZone) -> Result<Vec<PathPart>, String> {
    if template.starts_with('/') {
        return Err("a path lies under the output's folder, so it cannot start with `/`".into());
    }
    let parts = parts(template.trim_end_matches('/'), at)?;
    if !parts.is_empty() {
        for nanos in SAMPLE_TIMES {
            sample(&parts, nanos, zone)?.split('/').try_for_each(check_folder)?;
        }
    }
    Ok(parts)
}

/// Splits text from what is in braces.
pub fn parts(mut rest: &str, at: usize) -> Result<Vec<PathPart>, String> {
    let mut parts = Vec::new();
    while !rest.is_empty() {
        if let Some(open) = rest.strip_prefix('{') {
            let inside;
            (inside, rest) = open.split_once('}').filter(|(inside, _)| !inside.contains('{')).ok_or(BRACES)?;
            parts.push(placeholder(inside, at)?);
        } else {
            let text;
            (text, rest) = rest.split_at(rest.find('{').unwrap_or(rest.len()));
            parts.push(plain(text)?);
        }
    }
    Ok(parts)
}

const BRACES: &str = "the braces do not pair up; a value is written as {field}";

fn plain(text: &str) -> Result<PathPart, &'static str> {
    if text.contains('}') {
        return Err(BRACES);
    }
    if text.contains('%') {
        return Err("`%` belongs inside a time, as in {event_time:%Y-%m-%d}");
    }
    Ok(PathPart::Text(text.into()))
}

fn placeholder(inside: &str, at: usize) -> Result<PathPart, String> {
    let Some((name, format)) = inside.split_once(':') else {
        if inside.trim() == EVENT_TIME {
            return Err("the event time needs a format, as in {event_time:%Y-%m-%d}".into());
        }
        return field::parse(inside, at).map(PathPart::Value);
    };
    if !format.contains('%') {
        return Err(format!("`{format}` is not a strftime format, such as %Y-%m-%d for a day or %H for an hour"));
    }
    let field = (name.trim() != EVENT_TIME).then(|| field::parse(name, at)).transpose()?;
    Ok(PathPart::Time { field, format: format.trim().into() })
}

fn sample(parts: &[PathPart], nanos: i128, zone: &TimeZone) -> Result<String, String> {
    let time = Timestamp::from_nanosecond(nanos).unwrap_or_default().to_zoned_datetime(zone.clone());
    let texts = parts.iter().map(|part| match part {
        PathPart::Text(text) => Ok(text.clone()),
        PathPart::Value(_) => Ok("value".into()),
        PathPart::Time { format, .. } => jiff::fmt::strtime::format(format, &time)
            .map_err(|error| format!("`{format}` is not a strftime format: {error}")),
    });
    texts.collect()
}

fn check_folder(name: &str) -> Result<(), String> {
    let problem = match name {
        "" => return Err("the path would hold a folder with no name".into()),
        ".." => "would leave the output's folder",
        _ if name.starts_with(['_', '.']) => {
            "would be hidden from readers, which skip names that start with `_` or `.`"
        }
        _ if name.contains(':') => "holds `:`, which Hadoop cannot read in a path",
        _ if name.contains('\\') => "holds `\\`; folders are separated by `/`",
        _ if name.contains(char::is_control) => "holds a control character",
        _ if name.len() > 255 => "is longer than 255 bytes",
        _ => return Ok(()),
    };
    Err(format!("a folder such as `{}` {problem}", name.escape_debug()))
}
