//! A long queue in few bytes: a waiting job is told by how it differs from an earlier one.

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::{Job, JobId, JobView, Ranking, Seniority, Timestamp};

/// One job of a list. The names are short since there is one for each job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outline {
    #[serde(rename = "w")]
    Whole(Box<JobView>),
    #[serde(rename = "l")]
    Like(Likeness),
}

/// The position of an earlier job in the list; then this one's id, its name if that differs, when it was submitted
/// and became eligible, its seniority and its ranking.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Likeness(
    u32,
    JobId,
    Option<String>,
    Timestamp,
    Option<Timestamp>,
    Option<Box<Seniority>>,
    Option<Box<Ranking>>,
);

/// Makes the outlines of one list, in order.
#[derive(Default)]
pub struct Outliner {
    count: u32,
    /// By kinship.
    models: HashMap<(usize, usize), (u32, JobView)>,
}

fn is_plain(JobView { job, forecast, .. }: &JobView) -> bool {
    job.is_pending()
        && forecast.is_none()
        && job.attempt == Default::default()
        && job.dependencies.is_empty()
        && (job.array.is_none() && job.component.is_none() && job.lien.is_none() && job.previous.is_none())
}

fn are_alike(one: &JobView, other: &JobView) -> bool {
    let facts = |job: &Job| (job.estimate, job.standing, job.hold, job.batch.is_some());
    facts(&one.job) == facts(&other.job) && one.wait == other.wait
}

impl Outliner {
    pub fn outline(&mut self, view: JobView) -> Outline {
        let (job, position) = (&view.job, self.count);
        self.count += 1;
        if !is_plain(&view) {
            return Outline::Whole(Box::new(view));
        }
        let key = job.kinship();
        let Some((model, earlier)) = self.models.get(&key).filter(|(_, earlier)| are_alike(earlier, &view))
        else {
            self.models.insert(key, (position, view.clone()));
            return Outline::Whole(Box::new(view));
        };
        let name = (job.request.name != earlier.job.request.name).then(|| job.request.name.clone());
        let seniority = job.seniority.clone();
        Outline::Like(Likeness(*model, job.id, name, job.submitted, job.eligible, seniority, view.ranking))
    }
}

impl Outline {
    /// `None` if it refers to no job among the `earlier` ones of its list. A job that was told by its likeness has
    /// another's key, payload, comment, command, folder, files, command line and session.
    pub fn fill_in(self, earlier: &[JobView]) -> Option<JobView> {
        let Likeness(model, id, name, submitted, eligible, seniority, ranking) = match self {
            Self::Whole(view) => return Some(*view),
            Self::Like(likeness) => likeness,
        };
        let model = earlier.get(model as usize)?;
        let mut job = Job { id, submitted, eligible, seniority, ..Job::clone(&model.job) };
        if let Some(name) = name {
            job.request = Arc::new(crate::JobRequest { name, ..job.request.terms.clone().into() });
        }
        Some(JobView { wait: model.wait.clone(), ranking, ..JobView::of(Arc::new(job)) })
    }
}
