//! Qualities of service.

use std::rc::Rc;
use std::sync::Arc;

use drover_model::accounting::Qos;
use drover_slurm::conf::value::word_for;

use crate::shape::{Fields, Number, Record};
use crate::slurmdb::accounts::book::Book;
use crate::slurmdb::accounts::limits::{PREEMPT_MODES, QOS_FLAGS, qos_counts, qos_tres};

pub struct QosRecord {
    pub book: Rc<Book>,
    pub qos: Arc<Qos>,
}

impl Record for QosRecord {
    const NAME: &'static str = "qos";

    fn fields(f: &mut Fields<Self>) {
        f.put("description", "Any text", |it| &it.qos.description);
        f.flags("flags", "How it is applied", &QOS_FLAGS.map(|(word, _)| word), |it| {
            QOS_FLAGS.into_iter().filter(|(_, flag)| it.qos.flags.contains(flag)).map(|(word, _)| word)
        });
        f.put("id", "Its number", |it| it.qos.id);
        f.put("limits/grace_time", "Seconds that a preempted job may run on", |it| {
            it.qos.grace_time.as_secs()
        });
        for (path, kind, about) in qos_counts(f.version()) {
            f.put(path, about, |it| Number::or_infinite(it.qos.count_limit(kind)));
        }
        for (path, kind, about) in qos_tres(f.version()) {
            f.maybe(path, about, |it| Some(it.book.tres.amounts(it.qos.tres_limit(kind)?)));
        }
        f.put("limits/factor", "Scales an association's limits on resources", |it| {
            Number::or_infinite(it.qos.limit_factor.map(|factor| factor.0))
        });
        f.put("name", "Its name", |it| it.qos.name.as_str());
        f.put("preempt/list", "The QOS whose jobs it may displace", |Self { book, qos }| {
            let mut names = Vec::from_iter(&qos.preempts);
            names.sort_by_key(|name| book.tree.qos.get(*name).map(|it| it.id));
            Vec::from_iter(names.into_iter().map(|name| name.as_str()))
        });
        f.flags("preempt/mode", "What becomes of its displaced jobs", &PREEMPT_MODES.map(|it| it.0), |it| {
            word_for(&PREEMPT_MODES, &it.qos.preempt_mode)
        });
        f.put("preempt/exempt_time", "Seconds before its jobs may be displaced", |it| {
            Number::or_infinite(it.qos.preempt_exempt_time.map(|time| time.as_secs()))
        });
        f.put("priority", "What it adds to its jobs' priority", |it| Number::Set(it.qos.priority));
        f.put("usage_factor", "Scales what its jobs are charged", |it| Number::Set(it.qos.usage_factor.0));
        f.put("usage_threshold", "The share of all usage above which jobs wait", |it| {
            Number::or_infinite(it.qos.usage_threshold.map(|threshold| threshold.0))
        });
    }
}
