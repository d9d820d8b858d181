//! One report: what it asks the controller, and how the answer is laid out.

use std::time::Duration;

use drover_model::{
    ClusterConfig, JobFilter, Period, ReservationRecord, SizeQuery, Tres, TresCounts, UsageLine, UsageQuery,
    UsageSubject, Utilization,
};

use super::catalogue::{Definition, Kind};
use super::conditions::{Conditions, Key, admits};
use super::fields::{self, Field, Heading};
use super::session::{Resources, Session};
use super::{Surroundings, charges, error, fatal, sizes};
use crate::Failure;
use crate::display::{self, Clock};
use crate::table::{Cell, Column, Layout, entries};

const TOP_COUNT: u32 = 10;

#[derive(Debug)]
pub struct Report {
    definition: &'static Definition,
    pub(super) session: Session,
    pub(super) conditions: Conditions,
    pub(super) columns: Vec<(Field, Heading)>,
    period: Period,
    subject: UsageSubject,
}

pub(super) enum Value {
    Cell(Cell),
    /// Seconds of a resource, and how many there were in all.
    Amount(u64, u64),
}

impl Value {
    pub fn text(text: impl ToString) -> Self {
        Self::Cell(Cell::text(text))
    }
}

pub(super) struct Sheet {
    pub headings: Vec<Heading>,
    pub rows: Vec<Vec<Value>>,
}

impl Report {
    pub(super) fn parse(
        definition: &'static Definition,
        session: Session,
        words: &[String],
        surroundings: &Surroundings,
    ) -> Result<Self, Failure> {
        let (kind, conditions) = (definition.kind, Conditions::parse(definition.keys, words, surroundings)?);
        let mut format = Vec::from_iter(conditions.format.iter().map(String::as_str));
        if format.is_empty() {
            format.extend(entries(definition.formats[usize::from(session.resources.is_some())]));
        }
        let column = |entry| fields::parse(kind, entry, session.unit, conditions.has(Key::Tree));
        let mut columns = format.into_iter().map(column).collect::<Result<Vec<_>, _>>()?;
        // Scripts look for the header that Slurm prints, which has this word twice.
        for (field, heading) in columns.iter_mut().filter(|_| conditions.format.is_empty()) {
            if *field == Field::PlannedDown {
                heading.text = "Planned".into();
            }
        }
        let subject = match kind {
            Kind::Utilization => UsageSubject::Cluster,
            Kind::Reservations => UsageSubject::Reservations,
            Kind::SizesByAccount | Kind::SizesByWckey | Kind::SizesByBoth => {
                UsageSubject::JobSizes(Box::new(size_query(&session, &conditions, surroundings)?))
            }
            _ => UsageSubject::Charges,
        };
        let period = conditions.period(&surroundings.clock)?;
        let report = Self { definition, session, conditions, columns, period, subject };
        match (&report.session.resources, report.refuses_nodes()) {
            (Some(Resources::Named(named)), Some(place)) if named.contains(&Tres::Node) => {
                Err(fatal(format_args!(
                    "TRES node usage is no longer reported in {place}.  Please use TRES CPU instead."
                )))
            }
            _ => Ok(report),
        }
    }

    pub(super) fn kind(&self) -> Kind {
        self.definition.kind
    }

    /// Jobs that share a node each count it, so its time is no part of a whole.
    fn refuses_nodes(&self) -> Option<&'static str> {
        match self.kind() {
            Kind::Utilization => Some("the Cluster Utilization report"),
            _ => self.session.unit.with_percent.then_some("percent format reports"),
        }
    }

    /// `None` if only other clusters were asked about.
    pub fn query(&self, cluster: &str) -> Option<UsageQuery> {
        let is_wanted = match &self.conditions.clusters[..] {
            _ if self.session.all_clusters || self.conditions.has(Key::AllClusters) => true,
            [] => admits(&self.session.clusters, Some(cluster)),
            named => admits(named, Some(cluster)),
        };
        is_wanted.then(|| UsageQuery { period: self.period, subject: self.subject.clone() })
    }

    /// What Slurm prints after a refusal.
    pub fn complaint(&self) -> &'static str {
        match self.subject {
            UsageSubject::Reservations => " Problem with reservation query.",
            UsageSubject::JobSizes(_) => " Problem with job query.",
            UsageSubject::Cluster | UsageSubject::Charges => " Problem with cluster query.",
        }
    }

    /// `lines` answer `query`.
    pub fn render(&self, config: &ClusterConfig, lines: &[UsageLine], surroundings: &Surroundings) -> String {
        let resources = match &self.session.resources {
            None => vec![Tres::Cpu],
            Some(Resources::Named(named)) => named.clone(),
            Some(Resources::All) => {
                let all = config.settings.policy.tracked_tres().into_iter();
                all.filter(|tres| *tres != Tres::Node || self.refuses_nodes().is_none()).collect()
            }
        };
        let (cluster, clock) = (config.name.as_str(), &surroundings.clock);
        let whole =
            lines.iter().find_map(|line| if let UsageLine::Cluster(it) = line { Some(&**it) } else { None });
        let whole = whole.cloned().unwrap_or_default();
        let mut sheet =
            Sheet { headings: self.columns.iter().map(|(_, it)| it.clone()).collect(), rows: Vec::new() };
        match self.subject {
            UsageSubject::Cluster if whole == Utilization::default() => {}
            UsageSubject::Cluster => {
                let rows =
                    resources.iter().map(|tres| self.row(cluster, tres, |it| of_cluster(&whole, tres, it)));
                sheet.rows.extend(rows);
            }
            UsageSubject::Charges => {
                for line in charges::lines(self, lines, resources.first().unwrap_or(&Tres::Cpu)) {
                    let value = |tres, field| line.value(field, tres, &whole.reported, surroundings);
                    sheet
                        .rows
                        .extend(resources.iter().map(|tres| self.row(cluster, tres, |it| value(tres, it))));
                }
            }
            UsageSubject::Reservations => {
                for line in lines {
                    let UsageLine::Reservation(record, used) = line else { continue };
                    let is_shown = |tres: &&Tres| match &self.session.resources {
                        Some(Resources::Named(named)) => named.contains(tres),
                        _ => true,
                    };
                    for tres in record.tres.0.keys().filter(|_| self.admits(record)).filter(is_shown) {
                        sheet.rows.push(
                            self.row(cluster, tres, |it| of_reservation(record, used, tres, it, clock)),
                        );
                    }
                }
            }
            UsageSubject::JobSizes(_) => sizes::fill(self, cluster, lines, &mut sheet),
        }
        self.write(&sheet, clock)
    }

    pub(super) fn row(
        &self,
        cluster: &str,
        tres: &Tres,
        value: impl Fn(Field) -> Option<Value>,
    ) -> Vec<Value> {
        let cell = |field| match field {
            Field::Cluster => Value::text(cluster),
            Field::TresName => Value::text(tres),
            _ => value(field).unwrap_or(Value::Cell(Cell::BLANK)),
        };
        self.columns.iter().map(|(field, _)| cell(*field)).collect()
    }

    fn admits(&self, record: &ReservationRecord) -> bool {
        let Conditions { names, ids, nodes, .. } = &self.conditions;
        record.period.since < self.period.until
            && admits(names, Some(&record.name))
            && (ids.is_empty() || ids.contains(&record.id))
            && (nodes.is_empty() || record.nodes.iter().any(|node| nodes.contains(node)))
    }

    pub(super) fn top_count(&self) -> u32 {
        self.conditions.top_count.unwrap_or(TOP_COUNT)
    }

    fn title(&self, clock: &Clock) -> String {
        let (Period { since, until }, unit) = (self.period, self.session.unit);
        let rank =
            if self.kind() == Kind::TopUsers { format!("Top {} ", self.top_count()) } else { String::new() };
        let length = match self.subject {
            UsageSubject::Cluster | UsageSubject::Reservations => String::new(),
            _ => format!(" ({} secs)", until.since(since).as_secs()),
        };
        let units = match &self.subject {
            UsageSubject::JobSizes(query) => {
                let named = self.session.resources.as_ref().map(|_| format!("TRES type is {}\n", query.tres));
                let units = match self.conditions.has(Key::PrintJobCount) {
                    true => "Units are in number of jobs ran".into(),
                    false => format!("Time reported in {}", unit.title("")),
                };
                named.unwrap_or_default() + &units
            }
            _ if self.session.resources.is_none() && self.kind() != Kind::Reservations => {
                format!("Usage reported in {}", unit.title("CPU "))
            }
            _ => format!("Usage reported in {}", unit.title("TRES ")),
        };
        let [first, last] = [since, until - Duration::from_secs(1)].map(|at| clock.timestamp(at));
        let rule = "-".repeat(80);
        format!("{rule}\n{rank}{} {first} - {last}{length}\n{units}\n{rule}\n", self.definition.title)
    }

    fn write(&self, sheet: &Sheet, clock: &Clock) -> String {
        let (style, unit) = (&self.session.style, self.session.unit);
        let fitted = |index: usize| {
            let amounts =
                sheet.rows.iter().map(|row| if let Value::Amount(it, _) = row[index] { it } else { 0 });
            unit.width(amounts.max().unwrap_or(0))
        };
        let widths =
            sheet.headings.iter().enumerate().map(|(index, it)| it.width.unwrap_or_else(|| fitted(index)));
        let columns = Vec::from_iter(widths.map(|width| Column { header: "", width }));
        let mut out = if style.header { self.title(clock) } else { String::new() };
        let mut write = |cells: &mut dyn Iterator<Item = Cell>| {
            style.write_row(columns.iter().copied().zip(cells), &mut out)
        };
        if style.header {
            write(&mut sheet.headings.iter().map(|heading| Cell::Clipped(heading.text.clone())));
        }
        if style.header && style.layout == Layout::Fixed {
            write(
                &mut columns
                    .iter()
                    .map(|column| Cell::Whole("-".repeat(column.width.unsigned_abs() as usize))),
            );
        }
        for row in &sheet.rows {
            write(&mut row.iter().map(|value| match value {
                Value::Cell(cell) => cell.clone(),
                Value::Amount(seconds, whole) => Cell::Whole(unit.show(*seconds, *whole)),
            }));
        }
        out
    }
}

fn size_query(
    session: &Session,
    conditions: &Conditions,
    surroundings: &Surroundings,
) -> Result<SizeQuery, Failure> {
    let tres = match &session.resources {
        None => Tres::Cpu,
        Some(Resources::Named(named)) if named.len() == 1 => named[0].clone(),
        Some(_) => {
            return Err(Failure::new(
                1,
                " Job report only supports a single --tres type.\n Generate a separate report for each TRES type.",
            ));
        }
    };
    let uid = |name: &String| {
        (surroundings.uid)(name).ok_or_else(|| error(format_args!("Invalid user id: {name}")))
    };
    let filter = JobFilter {
        jobs: conditions.jobs.clone(),
        users: conditions.users.iter().map(uid).collect::<Result<_, _>>()?,
        partitions: conditions.partitions.iter().map(|name| name.as_str().into()).collect(),
        nodes: conditions.nodes.clone(),
        former_nodes: true,
        ..JobFilter::default()
    };
    Ok(SizeQuery { filter, groups: conditions.groups.clone(), tres })
}

fn of_cluster(whole: &Utilization, tres: &Tres, field: Field) -> Option<Value> {
    let reported = whole.reported.of(tres);
    let amount = match field {
        Field::Allocated => whole.allocated.of(tres),
        Field::Down => whole.down.of(tres),
        Field::Idle => whole.idle(tres),
        Field::OverCommitted => whole.overcommitted.of(tres),
        Field::Planned => whole.planned.of(tres),
        Field::PlannedDown => whole.planned_down.of(tres),
        Field::Reported => reported,
        Field::TresCount => return Some(Value::Cell(Cell::whole(whole.size.of(tres)))),
        _ => return None,
    };
    Some(Value::Amount(amount, reported))
}

fn of_reservation(
    record: &ReservationRecord,
    used: &TresCounts,
    tres: &Tres,
    field: Field,
    clock: &Clock,
) -> Option<Value> {
    let (count, length) =
        (record.tres.of(tres), display::whole_seconds(record.period.since, record.period.until));
    let whole = count.saturating_mul(length.as_secs());
    Some(match field {
        Field::Allocated => Value::Amount(used.of(tres), whole),
        Field::Associations => {
            Value::text(display::comma_list(record.associations.iter().map(u32::to_string)))
        }
        Field::End => Value::Cell(Cell::Date(clock.timestamp(record.period.until))),
        Field::Flags => Value::text(display::comma_list(&record.flags)),
        Field::Id => Value::Cell(Cell::whole(record.id)),
        Field::Idle => Value::Amount(whole.saturating_sub(used.of(tres)), whole),
        Field::Name => Value::text(&record.name),
        Field::Nodes => Value::text(display::node_list(&record.nodes)),
        Field::Start => Value::Cell(Cell::Date(clock.timestamp(record.period.since))),
        Field::TotalTime => Value::Cell(Cell::Whole(display::padded_duration(length))),
        Field::TresCount => Value::Cell(Cell::whole(count)),
        Field::TresTime => Value::Cell(Cell::Whole(display::padded_duration(Duration::from_secs(whole)))),
        _ => return None,
    })
}
