//! A quality of service, as a request gives it.

use std::collections::BTreeSet;
use std::time::Duration;

use drover_model::QosName;
use drover_model::accounting::{self, ListEdit, PreemptMode, QosFlag, QosSetting};

use super::values::{Count, Names, change, name, tres_limits};
use crate::Fault;
use crate::form::{Form, Inputs};
use crate::shape::Number;
use crate::slurmdb::accounts::limits::{PREEMPT_MODES, QOS_FLAGS, qos_counts, qos_tres};

#[derive(Default)]
pub struct PostedQos {
    pub name: Option<QosName>,
    /// It counts only where there is no name, since another cluster's ids are not this one's.
    pub id: u32,
    pub settings: Vec<QosSetting>,
}

#[derive(Clone, Copy, PartialEq)]
enum Word {
    Flag(QosFlag),
    NotSet,
    Add,
    Remove,
}

fn flags_edit(words: &[Word]) -> Option<ListEdit<QosFlag>> {
    let flags = words.iter().filter_map(|word| if let Word::Flag(flag) = word { Some(*flag) } else { None });
    let (flags, none) = (BTreeSet::from_iter(flags), BTreeSet::new());
    match () {
        _ if words.contains(&Word::Remove) => Some(ListEdit::Adjust { added: none, removed: flags }),
        _ if words.contains(&Word::Add) => Some(ListEdit::Adjust { added: flags, removed: none }),
        _ if words.contains(&Word::NotSet) && flags.is_empty() => None,
        _ => Some(ListEdit::Exactly(flags)),
    }
}

/// No record has a word for `within`, so the stored value is put in later.
fn preempt_mode(modes: &[Option<PreemptMode>]) -> Result<Option<QosSetting>, Fault> {
    let (suspend, gang) = (Some(PreemptMode::Suspend), Some(PreemptMode::Off));
    let mode = match modes {
        [] => return Ok(None),
        // Slurm needs the word for suspension, which works here without it.
        [_, _] if modes.contains(&suspend) && modes.contains(&gang) => suspend,
        _ if modes.contains(&gang) => {
            return Err(Fault::unsupported("GANG: jobs do not share CPUs in turns"));
        }
        [mode] => *mode,
        _ => return Err(Fault::invalid("a QOS has one mode of preemption")),
    };
    Ok(Some(QosSetting::PreemptMode { mode, within: false }))
}

impl Form for PostedQos {
    const NAME: &'static str = "qos_req";

    fn inputs(f: &mut Inputs<Self>) {
        use QosSetting::*;
        let seconds = |count: u32| Duration::from_secs(count.into());
        f.take("description", "Any text", |it, text| it.settings.push(Description(text)));
        let verbs = [("NOT_SET", Word::NotSet), ("ADD", Word::Add), ("REMOVE", Word::Remove)];
        let words = [&verbs[..], &QOS_FLAGS.map(|(word, flag)| (word, Word::Flag(flag)))].concat();
        f.flags("flags", "All that it is to have, or those to ADD or REMOVE", &words, |it, words| {
            it.settings.extend(flags_edit(&words).map(Flags))
        });
        f.take("id", "Its number, if it is not named", |it, id| it.id = id);
        f.take("limits/grace_time", "Seconds that a preempted job may run on", |it, count| {
            it.settings.push(GraceTime(seconds(count)))
        });
        for (path, kind, about) in qos_counts(f.version()) {
            f.take(path, about, |it, Count(count)| {
                it.settings.extend(count.map(|count| Limit(accounting::Limit::Count(kind, count))))
            });
        }
        for (path, kind, about) in qos_tres(f.version()) {
            f.take(path, about, |it, given| {
                tres_limits(given)
                    .map(|limits| it.settings.push(Limit(accounting::Limit::Tres(kind, limits))))
            });
        }
        f.take("limits/factor", "Scales an association's limits on resources", |it, factor: Number<f64>| {
            it.settings.extend(change(factor).map(|factor| LimitFactor(factor.map(Into::into))))
        });
        f.take("name", "Its name", |it, given| it.name = name(given));
        f.take("preempt/list", "The QOS whose jobs it may displace; `[\"\"]` for none", |it, Names(edit)| {
            it.settings.extend(edit.map(Preempts))
        });
        f.flags("preempt/mode", "What becomes of its displaced jobs", &PREEMPT_MODES, |it, modes| {
            preempt_mode(&modes).map(|setting| it.settings.extend(setting))
        });
        f.take("preempt/exempt_time", "Seconds before its jobs may be displaced", |it, Count(time)| {
            it.settings.extend(time.map(|time| PreemptExemptTime(time.map(seconds))))
        });
        f.take("priority", "What it adds to its jobs' priority", |it, Count(priority)| {
            it.settings.extend(priority.map(|priority| Priority(priority.unwrap_or(0))))
        });
        f.take("usage_factor", "Scales what its jobs are charged", |it, factor: Number<f64>| {
            it.settings.extend(change(factor).map(|factor| UsageFactor(factor.unwrap_or(1.0).into())))
        });
        f.take(
            "usage_threshold",
            "The share of all usage above which jobs wait",
            |it, share: Number<f64>| {
                it.settings.extend(change(share).map(|share| UsageThreshold(share.map(Into::into))))
            },
        );
    }
}
