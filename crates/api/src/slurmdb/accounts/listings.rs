//! The answers that list records. `sacctmgr`'s listing chooses them, so both show a caller the same.

use std::collections::BTreeMap;
use std::rc::Rc;

use drover_model::accounting::Tree;
use drover_model::{DEFAULT_ACCOUNT, TresCounts, UserName, hostlist};
use drover_slurm::sacctmgr::{Entity, Switch};
use drover_wire::users::is_login;

use super::book::{self, Book, Wanted};
use super::queries::Filter;
use super::records::*;
use crate::shape::{Fields, Record, Rows};
use crate::slurmdb::history::instances;
use crate::slurmdb::tres::TresAmount;
use crate::{Call, Fault};

pub trait List {
    fn is_empty(&self) -> bool;
}

macro_rules! lists {
    ($($list:ident of $record:ty: $schema:literal, $key:literal, $fetch:ident;)*) => {$(
        #[derive(Default)]
        pub struct $list(pub(super) Rows<$record>);

        impl Record for $list {
            const NAME: &'static str = $schema;

            fn fields(f: &mut Fields<Self>) {
                f.put($key, "Those that match", |it| it.0.clone());
            }
        }

        impl List for $list {
            fn is_empty(&self) -> bool {
                self.0.is_empty()
            }
        }

        pub fn $fetch(call: &mut Call, wanted: Wanted) -> Result<$list, Fault> {
            let book = Book::fetch(call, wanted)?;
            $list::of(call, &book)
        }
    )*};
}

lists! {
    Accounts of AccountRecord: "openapi_accounts_resp", "accounts", accounts;
    Associations of AssociationRecord: "openapi_assocs_resp", "associations", associations;
    Clusters of ClusterRecord: "openapi_clusters_resp", "clusters", clusters;
    QosList of QosRecord: "openapi_slurmdbd_qos_resp", "qos", qos;
    TresList of TresAmount: "openapi_tres_resp", "TRES", tres;
    Users of UserRecord: "openapi_users_resp", "users", users;
    Wckeys of WckeyRecord: "openapi_wckey_resp", "wckeys", wckeys;
}

/// As in Slurm, to find nothing is a warning.
pub(super) fn sought<L: List>(
    call: &mut Call,
    wanted: Wanted,
    list: fn(&mut Call, Wanted) -> Result<L, Fault>,
) -> Result<L, Fault> {
    let found = list(call, wanted)?;
    if found.is_empty() {
        call.warn("The query found nothing");
    }
    Ok(found)
}

pub(super) fn one_association(call: &mut Call, wanted: Wanted) -> Result<Associations, Fault> {
    const WORDS: &str = "Request matched more than one object to query. \
                         Request is limited to query of a single matching object.";
    let found = associations(call, wanted)?;
    match found.0.len() {
        0 | 1 => Ok(found),
        count => Err(Fault::new(422, (9211, WORDS), format_args!("{count} associations match"))),
    }
}

impl Accounts {
    fn of(_: &mut Call, book: &Rc<Book>) -> Result<Self, Fault> {
        let rows = book.sheet().rows(&is_login);
        let groups = rows.chunk_by(|a, b| a.account.map(|it| &it.name) == b.account.map(|it| &it.name));
        let records = groups.filter_map(|rows| {
            let account = book.tree.accounts.get(&rows[0].account?.name)?.clone();
            let associations =
                rows.iter().filter_map(|row| Some(Brief(book.clone(), row.association?.clone())));
            Some(AccountRecord { book: book.clone(), account, associations: associations.collect() })
        });
        Ok(Self(records.collect()))
    }
}

impl Associations {
    fn of(_: &mut Call, book: &Rc<Book>) -> Result<Self, Fault> {
        let all = book.sheet().rows(&is_login).into_iter().filter_map(|row| row.association);
        let wanted = all.filter(|it| it.key.user.is_some() || !book.extras.only_users);
        Ok(Self(wanted.map(|it| AssociationRecord(Brief(book.clone(), it.clone()))).collect()))
    }
}

impl Clusters {
    fn of(call: &mut Call, book: &Rc<Book>) -> Result<Self, Fault> {
        if !book.listing.conditions.admit_cluster(book.cluster_name()) {
            return Ok(Self::default());
        }
        let views = call.client.node_outlines()?;
        let mut names = Vec::from_iter(views.iter().map(|view| view.node.name.as_str()));
        names.sort_by(|a, b| hostlist::natural_order(a, b));
        let licenses = &book.cluster.config.settings.licenses;
        let size = TresCounts::offered(views.iter().map(|view| &*view.node), licenses);
        Ok(Self(Rows::from_iter([ClusterRecord {
            book: book.clone(),
            nodes: hostlist::compress(&names),
            size,
        }])))
    }
}

impl QosList {
    fn of(_: &mut Call, book: &Rc<Book>) -> Result<Self, Fault> {
        let chosen =
            book.sheet().rows(&is_login).into_iter().filter_map(|row| book.tree.qos.get(&row.qos?.name));
        Ok(Self(chosen.map(|qos| QosRecord { book: book.clone(), qos: qos.clone() }).collect()))
    }
}

impl TresList {
    fn of(_: &mut Call, book: &Rc<Book>) -> Result<Self, Fault> {
        let rows = book.sheet().rows(&is_login);
        let chosen = book.tres.all().iter().filter(|(_, id)| rows.iter().any(|row| row.tres == Some(*id)));
        Ok(Self(chosen.map(|(tres, _)| book.tres.amount(tres, 0)).collect()))
    }
}

impl Users {
    fn of(_: &mut Call, book: &Rc<Book>) -> Result<Self, Fault> {
        let (sheet, wants_accounts) = (book.sheet(), book.listing.has(Switch::WithCoordinators));
        let (rows, mut coordinated) = (sheet.rows(&is_login), BTreeMap::new());
        if wants_accounts {
            coordinated = accounts_by_coordinator(&book.tree);
        }
        let groups = rows.chunk_by(|a, b| a.user.map(|it| &it.name) == b.user.map(|it| &it.name));
        let records = groups.filter_map(|rows| {
            let user = book.tree.users.get(&rows[0].user?.name)?.clone();
            let mut associations = Vec::from_iter(
                rows.iter().filter_map(|row| Some(Brief(book.clone(), row.association?.clone()))),
            );
            associations.sort_by_cached_key(|it| sheet.lineage(&it.1));
            let coordinated = coordinated.remove(&user.name).unwrap_or_default();
            Some(UserRecord { book: book.clone(), user, associations, coordinated })
        });
        Ok(Self(records.collect()))
    }
}

fn accounts_by_coordinator(tree: &Tree) -> BTreeMap<&UserName, Vec<Coordinator>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for account in
        tree.accounts_beneath([DEFAULT_ACCOUNT.into()]).iter().filter_map(|it| tree.accounts.get(it))
    {
        for (user, is_direct) in coordinators_of(tree, account) {
            all.entry(user).or_default().push(Coordinator { name: account.name.to_string(), is_direct });
        }
    }
    all
}

impl Wckeys {
    fn of(_: &mut Call, book: &Rc<Book>) -> Result<Self, Fault> {
        let all = book.sheet().rows(&is_login).into_iter().filter_map(|row| row.wckey);
        let wanted = all.filter(|(user, name, _)| {
            !book.listing.conditions.selection.only_defaults
                || book.tree.users.get(*user).is_some_and(|it| it.default_wckey.as_ref() == Some(name))
        });
        Ok(Self(wanted.map(|wckey| WckeyRecord::new(book, wckey)).collect()))
    }
}

#[derive(Default)]
pub(super) struct Config {
    clusters: Clusters,
    tres: TresList,
    accounts: Accounts,
    users: Users,
    qos: QosList,
    wckeys: Wckeys,
    associations: Associations,
    instances: instances::Instances,
}

/// All its lists are of one moment.
pub(super) fn config(call: &mut Call) -> Result<Config, Fault> {
    let records = book::records(call, Default::default())?;
    let mut book = |entity| Book::of(call, Filter::everything().of(entity), &records);
    let (clusters, tres, accounts) = (book(Entity::Cluster)?, book(Entity::Tres)?, book(Entity::Account)?);
    let (users, qos, wckeys) = (book(Entity::User)?, book(Entity::Qos)?, book(Entity::Wckey)?);
    let associations = book(Entity::Association)?;
    Ok(Config {
        clusters: Clusters::of(call, &clusters)?,
        tres: TresList::of(call, &tres)?,
        accounts: Accounts::of(call, &accounts)?,
        users: Users::of(call, &users)?,
        qos: QosList::of(call, &qos)?,
        wckeys: Wckeys::of(call, &wckeys)?,
        associations: Associations::of(call, &associations)?,
        instances: match instances::list(call, &Default::default()) {
            // They are private.
            Err(Fault { status: 403, .. }) => Default::default(),
            listed => listed?,
        },
    })
}

impl Record for Config {
    const NAME: &'static str = "openapi_slurmdbd_config_resp";

    fn fields(f: &mut Fields<Self>) {
        f.put("clusters", "This cluster", |it| it.clusters.0.clone());
        f.put("tres", "The resources that are tracked", |it| it.tres.0.clone());
        f.put("accounts", "The accounts", |it| it.accounts.0.clone());
        f.put("users", "The users", |it| it.users.0.clone());
        f.put("qos", "The qualities of service", |it| it.qos.0.clone());
        f.put("wckeys", "The users' WCKeys", |it| it.wckeys.0.clone());
        f.put("associations", "The associations", |it| it.associations.0.clone());
        f.flatten(|it| &it.instances);
    }
}
