//! Trackable resources, as the records of accounting list them.

use drover_model::{ClusterConfig, Tres, TresCounts};

use crate::shape::{Fields, Record};

/// The number of each resource that the cluster tracks.
pub struct TresIds(Vec<(Tres, u32)>);

impl TresIds {
    pub fn of(config: &ClusterConfig) -> Self {
        Self(config.settings.policy.numbered_tres())
    }

    pub fn all(&self) -> &[(Tres, u32)] {
        &self.0
    }

    /// One that a limit names and the site does not list has the number 0.
    pub fn amount(&self, tres: &Tres, count: u64) -> TresAmount {
        let id = self.0.iter().find(|(known, _)| known == tres).map_or(0, |(_, id)| *id);
        TresAmount { name: tres.to_string(), id, count }
    }

    pub fn amounts(&self, counts: &TresCounts) -> Vec<TresAmount> {
        let mut amounts = Vec::from_iter(counts.0.iter().map(|(tres, count)| self.amount(tres, *count)));
        amounts.sort_by_key(|amount| amount.id);
        amounts
    }
}

pub struct TresAmount {
    name: String,
    id: u32,
    count: u64,
}

impl Record for TresAmount {
    const NAME: &'static str = "tres";

    fn fields(f: &mut Fields<Self>) {
        f.maybe("type", "Such as cpu, mem or gres", |it| it.name.split('/').next());
        f.maybe("name", "Which of that type, such as gpu", |it| Some(it.name.split_once('/')?.1));
        f.put("id", "Its number", |it| it.id);
        f.put("count", "How much", |it| it.count);
    }
}
