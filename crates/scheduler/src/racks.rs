//! The hosts, in racks that each know the most room that any of theirs has. A search passes over a rack that has
//! too little, and reads only a few numbers of the hosts in the others.

use std::ops::Range;
use std::sync::Arc;

use drover_model::Timestamp;

use crate::space::Space;
use crate::{Host, HostIndex, Readiness, gres};

const RACK_SIZE: usize = 64;

/// What a search reads of a host, or the best of that among several.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Gauge {
    /// With no jobs, as the best machine that it could be.
    pub whole: Space,
    /// For a job that starts now.
    pub free: Space,
    pub is_off: bool,
    /// When the first and the last of its jobs are due to end.
    pub first_end: Timestamp,
    pub last_end: Timestamp,
}

/// The room that a host will have once each of its jobs has ended, soonest first. No limit is `Timestamp::MAX`.
pub(crate) type Endings = Arc<[(Timestamp, Space)]>;

impl Gauge {
    fn of(host: &Host) -> (Self, Endings) {
        let machines = |after_replacement| Space::of(host.options(after_replacement).map(|(it, _)| it));
        let (now, mut holders) = (machines(false), Vec::from_iter(host.holders()));
        holders.sort_by_key(|tenant| std::cmp::Reverse(tenant.expires.unwrap_or(Timestamp::MAX)));
        let mut staying = Space::default();
        let mut endings = Vec::from_iter(holders.into_iter().map(|tenant| {
            let (share, left) = (&tenant.share, now.less(staying));
            let gpus = gres::gpus_in(share.gres.iter().map(|grant| &grant.gres));
            staying = Space {
                cpus: staying.cpus.saturating_add(share.cpus.len()),
                memory: staying.memory.saturating_add(share.memory.0.try_into().unwrap_or(u32::MAX)),
                gpus: staying.gpus.saturating_add(gpus.try_into().unwrap_or(u32::MAX)),
                is_private: true,
            };
            (tenant.expires.unwrap_or(Timestamp::MAX), left)
        }));
        endings.reverse();
        let end = |ending: Option<&(Timestamp, Space)>| ending.map_or(Timestamp::default(), |(at, _)| *at);
        let gauge = Self {
            whole: machines(true),
            free: match host.readiness {
                Readiness::Returning | Readiness::Unavailable => Space::default(),
                _ => Space::left_on(host, host.load()),
            },
            is_off: host.readiness == Readiness::Off,
            first_end: end(endings.first()),
            last_end: end(endings.last()),
        };
        (gauge, endings.into())
    }

    fn best<'a>(gauges: impl Iterator<Item = &'a Self>, is_off: bool) -> Self {
        let (whole, free) = Default::default();
        let none = Self { whole, free, is_off, first_end: Timestamp::MAX, last_end: Timestamp::MAX };
        gauges.filter(|gauge| gauge.is_off == is_off).fold(none, |best, gauge| Self {
            whole: best.whole.cover(gauge.whole),
            free: best.free.cover(gauge.free),
            is_off,
            first_end: best.first_end.min(gauge.first_end),
            last_end: best.last_end.min(gauge.last_end),
        })
    }
}

#[derive(Clone, Debug, Default)]
struct Rack {
    gauges: Vec<Gauge>,
    hosts: Vec<(Arc<Host>, Endings)>,
}

impl Rack {
    /// Of the hosts that are on, and of those that are off.
    fn best(&self) -> [Gauge; 2] {
        [false, true].map(|is_off| Gauge::best(self.gauges.iter(), is_off))
    }
}

/// A clone shares its structure, and a change copies one rack.
#[derive(Clone, Debug, Default)]
pub(crate) struct Racks {
    racks: Arc<Vec<([Gauge; 2], Arc<Rack>)>>,
    len: usize,
}

impl Racks {
    pub fn new(hosts: Vec<Host>) -> Self {
        let (len, mut racks) = (hosts.len(), vec![Rack::default(); hosts.len().div_ceil(RACK_SIZE)]);
        for (index, host) in hosts.into_iter().enumerate() {
            let (rack, (gauge, endings)) = (&mut racks[index / RACK_SIZE], Gauge::of(&host));
            rack.gauges.push(gauge);
            rack.hosts.push((Arc::new(host), endings));
        }
        Self { racks: Arc::new(racks.into_iter().map(|rack| (rack.best(), Arc::new(rack))).collect()), len }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn host(&self, index: HostIndex) -> &Host {
        &self.racks[index / RACK_SIZE].1.hosts[index % RACK_SIZE].0
    }

    pub fn gauge(&self, index: HostIndex) -> &Gauge {
        &self.racks[index / RACK_SIZE].1.gauges[index % RACK_SIZE]
    }

    pub fn endings(&self, index: HostIndex) -> &Endings {
        &self.racks[index / RACK_SIZE].1.hosts[index % RACK_SIZE].1
    }

    pub fn edit<T>(&mut self, index: HostIndex, edit: impl FnOnce(&mut Host) -> T) -> T {
        let (best, rack) = &mut Arc::make_mut(&mut self.racks)[index / RACK_SIZE];
        let (rack, place) = (Arc::make_mut(rack), index % RACK_SIZE);
        let (host, endings) = &mut rack.hosts[place];
        let result = edit(Arc::make_mut(host));
        (rack.gauges[place], *endings) = Gauge::of(host);
        *best = rack.best();
        result
    }

    /// The hosts of a span that pass a test. If any of several would pass it, so must the best of them.
    pub fn passing<'a>(
        &'a self,
        span: Range<HostIndex>,
        test: impl Fn(&Gauge) -> bool + Copy + 'a,
    ) -> impl Iterator<Item = HostIndex> + 'a {
        let mut next = span.start;
        std::iter::from_fn(move || {
            while next < span.end {
                let (best, rack) = &self.racks[next / RACK_SIZE];
                let (start, first) = (next, next - next % RACK_SIZE);
                next = (first + RACK_SIZE).min(span.end);
                let gauges =
                    if best.iter().any(test) { &rack.gauges[start - first..next - first] } else { &[] };
                if let Some(offset) = gauges.iter().position(test) {
                    next = start + offset + 1;
                    return Some(start + offset);
                }
            }
            None
        })
    }
}
