//! `sacctmgr show`: its switches and columns.

mod cells;
mod rows;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use drover_model::accounting::Tree;
use drover_model::{AccountName, ClusterView, Item, NodeView, UserName};

pub use self::cells::coordinators;
use super::conditions::Conditions;
use super::words::{Assignment, IsLogin};
use super::{Entity, Mode, error, fields, stands_for};
use crate::Failure;
use crate::table::{self, Column, Style};

/// The accounting records, as the controller lists them.
#[derive(Debug)]
pub struct Records {
    pub live: Tree,
    pub deleted: Tree,
}

impl FromIterator<Item> for Records {
    fn from_iter<I: IntoIterator<Item = Item>>(items: I) -> Self {
        let mut records = Self { live: Tree::empty(), deleted: Tree::empty() };
        for item in items {
            match item {
                Item::Deleted(record) => records.deleted.put(&record),
                record => records.live.put(&record),
            }
        }
        records
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Switch {
    OnlyDefaults,
    Tree,
    Where,
    WithAssociations,
    WithCoordinators,
    WithDeleted,
    WithFederation,
    /// Show what each association adds to its parent's QOS, and takes from them.
    WithRawQos,
    WithSubAccounts,
    WithoutLimits,
    /// Leave out what an association has only from its parent.
    WithoutInherited,
    WithoutParent,
}

const SWITCHES: [(&str, usize, Switch); 12] = [
    ("OnlyDefaults", 4, Switch::OnlyDefaults),
    ("Tree", 4, Switch::Tree),
    ("Where", 5, Switch::Where),
    ("WithAssociations", 5, Switch::WithAssociations),
    ("WithCoordinators", 5, Switch::WithCoordinators),
    ("WithDeleted", 5, Switch::WithDeleted),
    ("WithFed", 5, Switch::WithFederation),
    ("WithRawQOSLevel", 5, Switch::WithRawQos),
    ("WithSubAccounts", 5, Switch::WithSubAccounts),
    ("WOLimits", 3, Switch::WithoutLimits),
    ("WOPInfo", 4, Switch::WithoutParent),
    ("WOPLimits", 4, Switch::WithoutInherited),
];

#[derive(Debug)]
pub struct Listing {
    pub entity: Entity,
    style: Style,
    switches: Vec<Switch>,
    pub conditions: Conditions,
    columns: Vec<Column>,
    has_default_format: bool,
}

impl Listing {
    pub(super) fn parse(
        entity: Entity,
        words: &[String],
        mode: &Mode,
        is_login: IsLogin,
    ) -> Result<Self, Failure> {
        let (mut conditions, mut format) = (Conditions::default(), Vec::new());
        let mut switches = Vec::from_iter(mode.with_associations.then_some(Switch::WithAssociations));
        for word in words {
            let switch = SWITCHES.iter().find(|(name, shortest, _)| stands_for(word, name, *shortest));
            match (switch, Assignment::parse(word)) {
                (Some((.., switch)), _) => switches.push(*switch),
                (_, Some(word)) if word.is("Format", 1) => format.extend(table::entries(word.value)),
                _ => conditions.add(entity, word, is_login)?,
            }
        }
        // Every record is of the one cluster, so that condition needs no associations.
        let which = &conditions.selection;
        let other_names = if entity == Entity::User { which.accounts.len() } else { which.users.len() };
        let needs_associations =
            conditions.tests_associations && (which.tests_associations() || other_names > 0);
        if needs_associations && !mode.is_immediate && !switches.contains(&Switch::WithAssociations) {
            return Err(error("a condition on associations is valid only with WithAssoc"));
        }
        conditions.selection.only_defaults = switches.contains(&Switch::OnlyDefaults);
        conditions.selection.with_sub_accounts =
            entity != Entity::Account && switches.contains(&Switch::WithSubAccounts);
        let (style, has_default_format) = (mode.style.clone(), format.is_empty());
        let mut listing =
            Self { entity, style, switches, conditions, columns: Vec::new(), has_default_format };
        if has_default_format {
            format.extend(listing.default_format().into_iter().flat_map(table::entries));
        }
        listing.columns = format.into_iter().map(|entry| listing.column(entry)).collect::<Result<_, _>>()?;
        Ok(listing)
    }

    /// One with no columns, for those who want its records and not its text.
    pub fn of(entity: Entity, conditions: Conditions, switches: Vec<Switch>) -> Self {
        let (style, columns) = Default::default();
        Self { entity, style, switches, conditions, columns, has_default_format: false }
    }

    pub fn has(&self, switch: Switch) -> bool {
        self.switches.contains(&switch)
    }

    fn default_format(&self) -> Vec<&'static str> {
        let has_associations = matches!(self.entity, Entity::Account | Entity::User);
        let with_limits = match self.entity {
            Entity::Account | Entity::User => self.has(Switch::WithAssociations),
            Entity::Association | Entity::Cluster => !self.has(Switch::WithoutLimits),
            Entity::Problem | Entity::Qos | Entity::Tres | Entity::Wckey => true,
        };
        let parts = [
            (fields::identity(self.entity), true),
            (fields::limits(self.entity), with_limits),
            ("Coordinators", has_associations && self.has(Switch::WithCoordinators)),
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

    /// The only users whose records it needs. With none, it needs them all.
    pub fn users(&self) -> BTreeSet<UserName> {
        let named = self.conditions.selection.users.iter().flatten().cloned();
        match self.entity {
            Entity::Association | Entity::User | Entity::Wckey => named.collect(),
            Entity::Cluster | Entity::Qos | Entity::Tres => {
                [drover_model::accounting::ROOT_USER.into()].into()
            }
            Entity::Account | Entity::Problem => BTreeSet::new(),
        }
    }

    /// It fails if the caller may see no record of its kind.
    pub fn check_access(&self, sight: &drover_model::Sight) -> Result<(), Failure> {
        if self.entity != Entity::Account || sight.sees_some_account() {
            return Ok(());
        }
        let refusal = drover_model::Refusal::Private(drover_model::Private::Accounts);
        Err(crate::messages::failure_then("sacctmgr: error: ", &refusal, " Problem with query."))
    }

    /// With the deleted records, if they are asked for.
    pub fn tree(&self, records: &Records) -> Tree {
        let mut tree = records.live.clone();
        if self.has(Switch::WithDeleted) {
            records.deleted.items(&BTreeSet::new()).for_each(|item| tree.put(&item));
        }
        tree
    }

    pub fn sheet<'a>(&'a self, cluster: &'a ClusterView, tree: &'a Tree, deleted: &'a Tree) -> Sheet<'a> {
        Sheet { listing: self, cluster, tree, deleted, nodes: &[], coordinated: OnceCell::new() }
    }

    pub fn render(
        &self,
        cluster: &ClusterView,
        records: &Records,
        nodes: &[NodeView],
        is_login: IsLogin,
    ) -> String {
        let hides_wckey = self.has_default_format && !cluster.config.settings.policy.fills_in_wckeys();
        let columns =
            self.columns.iter().copied().filter(|column| !hides_wckey || column.header != "Def WCKey");
        let tree = self.tree(records);
        let sheet = Sheet { nodes, ..self.sheet(cluster, &tree, &records.deleted) };
        let mut out = String::new();
        self.style.write_header(columns.clone(), &mut out);
        for row in sheet.rows(is_login) {
            self.style
                .write_row(columns.clone().map(|column| (column, sheet.cell(&row, column.header))), &mut out);
        }
        out
    }
}

/// A listing with all that it is made from.
pub struct Sheet<'a> {
    listing: &'a Listing,
    cluster: &'a ClusterView,
    /// With the deleted records, if they are asked for.
    tree: &'a Tree,
    deleted: &'a Tree,
    nodes: &'a [NodeView],
    /// The highest accounts that each user coordinates.
    coordinated: OnceCell<BTreeMap<&'a UserName, Vec<AccountName>>>,
}
