//! The times and host lists of requests.

use drover_model::{NodeName, Timestamp, hostlist};
use drover_slurm::values::{self, Tense};
use jiff::tz::TimeZone;

use super::excerpt;
use crate::Fault;

/// Seconds since 1970, or a time as commands take it. Zero is how a client leaves it out.
pub fn moment(text: &str) -> Result<Option<Timestamp>, Fault> {
    if text.is_empty() {
        return Ok(None);
    }
    if let Some(seconds) = values::number::<u64>(text) {
        // A row of nines is how a script says "for ever".
        let seconds = u32::try_from(seconds).unwrap_or(u32::MAX);
        return Ok((seconds > 0).then(|| Timestamp::from_seconds(seconds.into())));
    }
    let at = date(text, Tense::Past)?;
    // A job can begin and end within this second, so `now` must not fall before it.
    let is_now = text.eq_ignore_ascii_case("now");
    Ok(Some(if is_now { drover_wire::now() } else { Timestamp::from_seconds(at.seconds()) }))
}

/// As commands take it, in the server's time zone.
pub fn date(text: &str, tense: Tense) -> Result<Timestamp, Fault> {
    values::date(text, drover_wire::now(), &TimeZone::system(), tense)
        .map_err(|_| Fault::unconvertible(format_args!("Parsing of {} for timestamp failed", excerpt(text))))
}

/// They are expanded as one, so that the bound on a host list holds for them all.
pub fn node_names(lists: &[String]) -> Result<Vec<NodeName>, String> {
    let names = hostlist::expand(&lists.join(",")).map_err(|cause| cause.to_string())?;
    Ok(names.into_iter().map(Into::into).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_is_seconds_or_a_date() {
        assert_eq!(moment("1700000000"), Ok(Some(Timestamp::from_seconds(1_700_000_000))));
        assert_eq!(moment("9999999999"), moment("4294967295"));
        assert_eq!([moment("0"), moment("")], [Ok(None), Ok(None)]);
        assert!(moment("2024-02-29T12:00").unwrap().is_some() && moment("now-1hour").unwrap().is_some());
        for text in ["soon", "-5", "99999999999999999999"] {
            assert_eq!(moment(text).unwrap_err().number, 9202);
        }
    }

    #[test]
    fn many_host_lists_are_bounded_together() {
        assert_eq!(node_names(&["n[1,3]".into(), "g1".into()]).unwrap().len(), 3);
        assert!(node_names(&["a[1-60000]".into(), "b[1-60000]".into()]).is_err());
    }
}
