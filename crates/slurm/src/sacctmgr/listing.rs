//! `sacctmgr show`: its conditions, and the records that it lists.

use std::collections::BTreeMap;

use drover_model::{ClusterView, DEFAULT_ACCOUNT, DEFAULT_QOS, GPU, NodeView};

use super::{Entity, error, fields, stands_for};
use crate::display::{self, Tres};
use crate::sacct::record::{DEFAULT_QOS_ID, ROOT_ASSOCIATION};
use crate::sacct::table::{self, Cell, Column, Style};
use crate::{Failure, values};

const ROOT_USER: &str = "root";
/// The association of the account itself.
const ACCOUNT_ASSOCIATION: u32 = 1;
/// The protocol number of the Slurm release that Drover follows.
const PROTOCOL: u32 = 10752;
/// Type, name and Slurm's id for each resource that is tracked.
const TRES: [(&str, &str, u32); 5] =
    [("cpu", "", 1), ("mem", "", 2), ("node", "", 4), ("billing", "", 5), ("gres", GPU, 1001)];

/// Values by their columns' headers. Any other column is blank, which for a limit means none.
type Record = BTreeMap<&'static str, String>;

fn record<const N: usize>(values: [(&'static str, &dyn ToString); N]) -> Record {
    values.into_iter().map(|(header, value)| (header, value.to_string())).collect()
}

/// The key of a condition, the fewest letters that stand for it, and the header that it tests.
type Key = (&'static str, usize, &'static str);

const ASSOCIATION_KEYS: &[Key] = &[
    ("IDs", 1, "ID"),
    ("Accounts", 2, "Account"),
    ("Acct", 4, "Account"),
    ("Clusters", 1, "Cluster"),
    ("DefaultQOS", 8, "Def QOS"),
    ("Parents", 4, "ParentName"),
    ("Partitions", 3, "Partition"),
    ("QOSLevel", 1, "QOS"),
    ("Users", 1, "User"),
];

/// A word with no key is a value for the first.
fn keys(entity: Entity) -> &'static [Key] {
    match entity {
        Entity::Account => &[
            ("Names", 1, "Account"),
            ("Accounts", 1, "Account"),
            ("Acct", 4, "Account"),
            ("Descriptions", 1, "Descr"),
            ("Organizations", 1, "Org"),
        ],
        Entity::Association => ASSOCIATION_KEYS,
        Entity::Cluster => &[
            ("Names", 1, "Cluster"),
            ("Clusters", 3, "Cluster"),
            ("Classification", 3, "Class"),
            ("Federations", 3, "Federation"),
            ("Flags", 2, "Flags"),
            ("RPCVersions", 1, "RPC"),
        ],
        Entity::Qos => &[
            ("Names", 1, "Name"),
            ("QOSLevel", 1, "Name"),
            ("Descriptions", 1, "Descr"),
            ("IDs", 1, "ID"),
            ("PreemptMode", 8, "PreemptMode"),
        ],
        Entity::Tres => &[("Types", 1, "Type"), ("Names", 1, "Name"), ("IDs", 1, "ID")],
        Entity::User => &[
            ("Names", 1, "User"),
            ("Users", 1, "User"),
            ("AdminLevel", 2, "Admin"),
            ("DefaultAccount", 8, "Def Acct"),
            ("DefaultWCKey", 8, "Def WCKey"),
        ],
    }
}

/// For each header, the values of which a record must have one.
#[derive(Debug, Default)]
struct Conditions(BTreeMap<&'static str, Vec<String>>);

impl Conditions {
    fn add(&mut self, header: &'static str, list: &str) {
        let wanted = self.0.entry(header).or_default();
        wanted.extend(table::entries(list).map(String::from));
        if wanted.is_empty() {
            wanted.push(String::new());
        }
    }

    fn admit(&self, record: &Record) -> bool {
        self.0.iter().all(|(header, wanted)| {
            let value = record.get(header).map_or("", String::as_str);
            wanted.iter().any(|wanted| match *header {
                "Admin" => table::abbreviates(wanted, value),
                _ => wanted.eq_ignore_ascii_case(value),
            })
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Switch {
    OnlyDefaults,
    Tree,
    WithAssociations,
    WithCoordinators,
    WithFederation,
    WithoutLimits,
    /// Leave out what an association has only from its parent.
    WithoutInherited,
    /// It asks for more of what there is none of, such as deleted records.
    Nothing,
}

const SWITCHES: [(&str, usize, Switch); 12] = [
    ("OnlyDefaults", 4, Switch::OnlyDefaults),
    ("Tree", 4, Switch::Tree),
    ("Where", 5, Switch::Nothing),
    ("WithAssoc", 5, Switch::WithAssociations),
    ("WithCoordinators", 5, Switch::WithCoordinators),
    ("WithDeleted", 5, Switch::Nothing),
    ("WithFed", 5, Switch::WithFederation),
    ("WithRawQOSLevel", 5, Switch::WithoutInherited),
    ("WithSubAccounts", 5, Switch::Nothing),
    ("WOLimits", 3, Switch::WithoutLimits),
    ("WOPInfo", 4, Switch::WithoutInherited),
    ("WOPLimits", 4, Switch::WithoutInherited),
];

#[derive(Debug)]
pub struct Listing {
    entity: Entity,
    style: Style,
    switches: Vec<Switch>,
    conditions: Conditions,
    /// Which of an account's or a user's associations are shown with it.
    association_conditions: Conditions,
    columns: Vec<Column>,
}

impl Listing {
    pub(super) fn parse(
        entity: Entity,
        words: &[String],
        style: Style,
        with_associations: bool,
    ) -> Result<Self, Failure> {
        let mut listing = Self {
            entity,
            style,
            switches: with_associations.then_some(Switch::WithAssociations).into_iter().collect(),
            conditions: Conditions::default(),
            association_conditions: Conditions::default(),
            columns: Vec::new(),
        };
        let mut format = Vec::new();
        for word in words {
            match word.split_once('=') {
                Some((key, list)) if stands_for(key, "Format", 1) => format.extend(table::entries(list)),
                Some((key, list)) => listing.add_condition(key, list)?,
                None => listing.add_word(word)?,
            }
        }
        if !listing.association_conditions.0.is_empty() && !listing.has(Switch::WithAssociations) {
            return Err(error("a condition on associations is valid only with WithAssoc"));
        }
        if format.is_empty() {
            format.extend(listing.default_format().into_iter().flat_map(table::entries));
        }
        listing.columns = format.into_iter().map(|entry| listing.column(entry)).collect::<Result<_, _>>()?;
        Ok(listing)
    }

    fn has(&self, switch: Switch) -> bool {
        self.switches.contains(&switch)
    }

    fn has_associations(&self) -> bool {
        matches!(self.entity, Entity::Account | Entity::User)
    }

    fn add_condition(&mut self, key: &str, list: &str) -> Result<(), Failure> {
        let header = |keys: &[Key]| {
            keys.iter()
                .find(|(name, shortest, _)| stands_for(key, name, *shortest))
                .map(|(.., header)| *header)
        };
        match (header(keys(self.entity)), header(ASSOCIATION_KEYS)) {
            (Some(header), _) => self.conditions.add(header, list),
            (None, Some(header)) if self.has_associations() => self.association_conditions.add(header, list),
            _ => return Err(Failure::new(1, format_args!(" Unknown condition: {key}={list}"))),
        }
        Ok(())
    }

    fn add_word(&mut self, word: &str) -> Result<(), Failure> {
        match SWITCHES.iter().find(|(name, shortest, _)| stands_for(word, name, *shortest)) {
            Some((.., switch)) => self.switches.push(*switch),
            None if self.entity == Entity::Association
                && table::entries(word).any(|id| values::number::<u32>(id).is_none()) =>
            {
                return Err(error(format_args!("Invalid value for AssocId ({word})")));
            }
            None => self.conditions.add(keys(self.entity)[0].2, word),
        }
        Ok(())
    }

    fn default_format(&self) -> Vec<&'static str> {
        let with_limits = match self.entity {
            Entity::Account | Entity::User => self.has(Switch::WithAssociations),
            Entity::Association | Entity::Cluster => !self.has(Switch::WithoutLimits),
            Entity::Qos | Entity::Tres => true,
        };
        let parts = [
            (fields::identity(self.entity), true),
            (fields::limits(self.entity), with_limits),
            ("Coordinators", self.has_associations() && self.has(Switch::WithCoordinators)),
            (
                "Federation,ID,Features,FedState",
                self.entity == Entity::Cluster && self.has(Switch::WithFederation),
            ),
        ];
        parts.into_iter().filter(|(_, wanted)| *wanted).map(|(part, _)| part).collect()
    }

    fn column(&self, entry: &str) -> Result<Column, Failure> {
        let (name, width) = table::split_width(entry).map_err(error)?;
        let column =
            fields::column(name).ok_or_else(|| Failure::new(1, format_args!("Unknown field '{name}'")))?;
        let in_tree = (self.has(Switch::Tree) && column.header == "Account").then_some(-20);
        Ok(Column { width: width.or(in_tree).unwrap_or(column.width), ..column })
    }

    /// Whether a column counts the nodes or what they have.
    pub fn needs_nodes(&self) -> bool {
        self.columns.iter().any(|column| matches!(column.header, "NodeCount" | "TRES"))
    }

    pub fn render(&self, cluster: &ClusterView, nodes: &[NodeView]) -> String {
        let mut out = String::new();
        self.style.write_header(self.columns.iter().copied(), &mut out);
        let records = self.records(cluster, nodes).into_iter().filter(|record| self.conditions.admit(record));
        for record in records.flat_map(|record| self.with_associations(record, &cluster.config.name)) {
            let cell = |header| match record.get(header) {
                Some(account)
                    if header == "Account" && self.has(Switch::Tree) && record.contains_key("User") =>
                {
                    Cell::Text(format!(" {account}"))
                }
                value => value.map_or(Cell::BLANK, Cell::text),
            };
            self.style.write_row(self.columns.iter().map(|column| (*column, cell(column.header))), &mut out);
        }
        out
    }

    fn records(&self, cluster: &ClusterView, nodes: &[NodeView]) -> Vec<Record> {
        match self.entity {
            Entity::Account => vec![record([
                ("Account", &DEFAULT_ACCOUNT),
                ("Descr", &"default root account"),
                ("Org", &DEFAULT_ACCOUNT),
                ("Flags", &"None"),
            ])],
            Entity::Association => self.associations(&cluster.config.name),
            Entity::Cluster => vec![cluster_record(cluster, nodes)],
            Entity::Qos => vec![record([
                ("Name", &DEFAULT_QOS),
                ("ID", &DEFAULT_QOS_ID),
                ("Descr", &"Normal QOS default"),
                ("Priority", &0),
                ("GraceTime", &"00:00:00"),
                ("PreemptMode", &"cluster"),
                ("UsageFactor", &"1.000000"),
            ])],
            Entity::Tres => TRES
                .iter()
                .map(|(kind, name, id)| record([("Type", kind), ("Name", name), ("ID", id)]))
                .collect(),
            Entity::User => {
                vec![record([
                    ("User", &ROOT_USER),
                    ("Def Acct", &DEFAULT_ACCOUNT),
                    ("Admin", &"Administrator"),
                ])]
            }
        }
    }

    /// The account's own, then its user's.
    fn associations(&self, cluster: &str) -> Vec<Record> {
        let of_account = account_association(cluster);
        let mut of_user = of_account.clone();
        of_user.extend(record([
            ("User", &ROOT_USER),
            ("ID", &ROOT_ASSOCIATION),
            ("ParentID", &ACCOUNT_ASSOCIATION),
            ("Lineage", &format!("/0-{ROOT_USER}/")),
        ]));
        if self.has(Switch::WithoutInherited) {
            of_user.retain(|header, _| !matches!(*header, "QOS" | "QOS_RAW"));
        }
        let users_only = self.entity == Entity::User || self.has(Switch::OnlyDefaults);
        if users_only { vec![of_user] } else { vec![of_account, of_user] }
    }

    /// A line for each of the record's associations that is wanted, or else the record alone.
    fn with_associations(&self, record: Record, cluster: &str) -> Vec<Record> {
        if !self.has_associations() || !self.has(Switch::WithAssociations) {
            return vec![record];
        }
        let mut lines = self.associations(cluster);
        lines.retain(|association| self.association_conditions.admit(association));
        lines.iter_mut().for_each(|line| line.extend(record.clone()));
        if lines.is_empty() { vec![record] } else { lines }
    }
}

fn account_association(cluster: &str) -> Record {
    record([
        ("Cluster", &cluster),
        ("Account", &DEFAULT_ACCOUNT),
        ("ID", &ACCOUNT_ASSOCIATION),
        ("ParentID", &0),
        ("Lineage", &"/"),
        ("Flags", &"None"),
        ("Share", &1),
        ("QOS", &DEFAULT_QOS),
        ("QOS_RAW", &DEFAULT_QOS_ID),
    ])
}

fn cluster_record(cluster: &ClusterView, nodes: &[NodeView]) -> Record {
    let total = nodes.iter().map(Tres::offered).fold(Tres::default(), |sum, node| Tres {
        cpus: sum.cpus + node.cpus,
        memory: sum.memory + node.memory,
        nodes: sum.nodes + 1,
        billing: sum.billing + node.billing,
        gpus: sum.gpus.saturating_add(node.gpus),
    });
    let mut values = account_association(&cluster.config.name);
    values.extend(record([
        ("ControlHost", &cluster.controller_host),
        // Commands reach the controller by a Unix socket, not a port.
        ("ControlPort", &0),
        ("RPC", &PROTOCOL),
        ("ID", &0),
        ("Flags", &""),
        ("FedState", &"NA"),
        ("FedStateRaw", &0),
        ("NodeCount", &nodes.len()),
        ("TRES", &total.alphabetical(display::memory)),
    ]));
    values
}
