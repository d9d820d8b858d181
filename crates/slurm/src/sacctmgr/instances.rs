//! `sacctmgr show instance`: the cloud's machines, live and ended.

use std::time::Duration;

use drover_model::{InstanceQuery, InstanceRecord, NodeName, NodeView, Period, Timestamp, hostlist};

use super::{error, fields, stands_for};
use crate::Failure;
use crate::display::{self, Clock};
use crate::table::{self, Cell, Column, Style};
use crate::values::{self, Tense};

const DEFAULT_FORMAT: &str = "Cluster,NodeName,Start,End,InstanceId,InstanceType,Extra";

#[derive(Debug, Default)]
pub struct Instances {
    style: Style,
    columns: Vec<Column>,
    start: Option<String>,
    end: Option<String>,
    /// Less the times, which are read against a clock.
    conditions: InstanceConditions,
}

/// An instance must meet each that is given.
#[derive(Clone, Debug, Default)]
pub struct InstanceConditions {
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    pub nodes: Vec<NodeName>,
    pub clusters: Vec<String>,
    pub ids: Vec<String>,
    pub types: Vec<String>,
    pub extras: Vec<String>,
}

pub struct InstanceLine<'a> {
    pub node: &'a NodeName,
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    pub id: &'a str,
    pub kind: &'a str,
    pub extra: &'a str,
}

impl Instances {
    pub(super) fn parse(words: &[String], style: Style) -> Result<Self, Failure> {
        let (mut listing, mut format) = (Self { style, ..Self::default() }, Vec::new());
        for word in words.iter().filter(|word| !stands_for(word, "Where", 5)) {
            let (key, list) = word.split_once('=').unwrap_or(("InstanceId", word));
            let (is, entries) = (|name, shortest| stands_for(key, name, shortest), table::entries(list));
            match () {
                _ if is("Clusters", 1) => listing.conditions.clusters.extend(entries.map(String::from)),
                _ if is("End", 1) => listing.end = Some(list.into()),
                _ if is("Extra", 2) => listing.conditions.extras.extend(entries.map(String::from)),
                _ if is("Format", 1) => format.extend(entries),
                _ if is("InstanceId", 9) => listing.conditions.ids.extend(entries.map(String::from)),
                _ if is("InstanceType", 9) => listing.conditions.types.extend(entries.map(String::from)),
                _ if is("Nodes", 1) => listing
                    .conditions
                    .nodes
                    .extend(hostlist::expand(list).map_err(error)?.into_iter().map(Into::into)),
                _ if is("Start", 1) => listing.start = Some(list.into()),
                _ => return Err(Failure::new(1, format_args!(" Unknown condition: {word}"))),
            }
        }
        if format.is_empty() {
            format.extend(table::entries(DEFAULT_FORMAT));
        }
        for entry in format {
            let (name, width) = table::split_width(entry).map_err(error)?;
            let column = fields::of_instance(name);
            let column = column.ok_or_else(|| Failure::new(1, format_args!("Unknown field '{name}'")))?;
            listing.columns.push(Column { width: width.unwrap_or(column.width), ..column });
        }
        Ok(listing)
    }

    pub fn conditions(&self, clock: &Clock) -> Result<InstanceConditions, Failure> {
        let read =
            |text: &Option<String>| text.as_deref().map(|text| date(text, clock.now, clock)).transpose();
        Ok(InstanceConditions { start: read(&self.start)?, end: read(&self.end)?, ..self.conditions.clone() })
    }

    pub fn query(&self, clock: &Clock) -> Result<InstanceQuery, Failure> {
        Ok(self.conditions(clock)?.query(clock))
    }

    /// `records` answer `query`.
    pub fn render(
        &self,
        cluster: &str,
        records: &[InstanceRecord],
        nodes: &[NodeView],
        clock: &Clock,
    ) -> Result<String, Failure> {
        let mut out = String::new();
        self.style.write_header(self.columns.iter().copied(), &mut out);
        for line in self.conditions(clock)?.select(cluster, records, nodes, clock) {
            let cells = self.columns.iter().map(|column| (*column, line.cell(column.header, cluster, clock)));
            self.style.write_row(cells, &mut out);
        }
        Ok(out)
    }
}

fn date(text: &str, now: Timestamp, clock: &Clock) -> Result<Timestamp, Failure> {
    values::date(text, now, clock.zone(), Tense::Past).map_err(|error| Failure::new(1, error))
}

impl InstanceConditions {
    /// From the start of yesterday until now, unless others were given. Both are to the second.
    fn period(&self, clock: &Clock) -> Period {
        let midnight = |at| date("00:00", at, clock).unwrap_or(at);
        let since = self.start.unwrap_or_else(|| midnight(midnight(clock.now) - Duration::from_secs(1)));
        let end = self.end.unwrap_or(Timestamp::from_seconds(clock.now.seconds()));
        Period { since, until: end + Duration::from_millis(999) }
    }

    pub fn query(&self, clock: &Clock) -> InstanceQuery {
        let Period { since, until } = self.period(clock);
        InstanceQuery {
            since: Some(since),
            until: Some(until),
            nodes: self.nodes.clone(),
            ..Default::default()
        }
    }

    /// `records` answer `query`. Among `nodes` are any whose instances the site's own programs have named.
    pub fn select<'a>(
        &self,
        cluster: &str,
        records: &'a [InstanceRecord],
        nodes: &'a [NodeView],
        clock: &Clock,
    ) -> Vec<InstanceLine<'a>> {
        let until = self.period(clock).until;
        let extras: std::collections::HashMap<_, _> =
            nodes.iter().map(|view| (&view.node.name, view.node.remarks.extra.as_str())).collect();
        let launched = records.iter().filter_map(|InstanceRecord { instance, ended, .. }| {
            let node = &instance.key.node;
            Some(InstanceLine {
                node,
                start: instance.accepted(),
                end: *ended,
                id: instance.id.as_ref()?.as_str(),
                kind: instance.machine.as_str(),
                extra: extras.get(node).filter(|_| ended.is_none()).unwrap_or(&""),
            })
        });
        let named = nodes.iter().map(|view| &*view.node).filter(|node| node.pool.is_none()).map(|node| {
            InstanceLine {
                node: &node.name,
                start: node.present_boot().map(|boot| boot.booted),
                end: None,
                id: &node.remarks.instance_id,
                kind: &node.remarks.instance_type,
                extra: &node.remarks.extra,
            }
        });
        let named = named.filter(|line| {
            !(line.id.is_empty() && line.kind.is_empty())
                && line.start.is_none_or(|start| start <= until)
                && (self.nodes.is_empty() || self.nodes.contains(line.node))
        });
        let allows = |wanted: &[String], value: &str| {
            wanted.is_empty() || wanted.iter().any(|wanted| wanted.eq_ignore_ascii_case(value))
        };
        let is_wanted = |line: &InstanceLine| {
            allows(&self.clusters, cluster)
                && allows(&self.ids, line.id)
                && allows(&self.types, line.kind)
                && allows(&self.extras, line.extra)
        };
        launched.chain(named).filter(is_wanted).collect()
    }
}

impl InstanceLine<'_> {
    fn cell(&self, header: &str, cluster: &str, clock: &Clock) -> Cell {
        let date =
            |at: Option<_>| at.map_or(Cell::Clipped("Unknown".into()), |at| Cell::Date(clock.timestamp(at)));
        match header {
            "Cluster" => Cell::text(cluster),
            "NodeName" => Cell::text(self.node),
            "TimeStart" => date(self.start),
            "TimeEnd" => date(self.end),
            "InstanceId" => Cell::Text(display::plain_field(self.id)),
            "InstanceType" => Cell::text(self.kind),
            "Extra" => Cell::text(self.extra),
            _ => Cell::BLANK,
        }
    }
}
