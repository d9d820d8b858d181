//! The operations that delete records.

use drover_model::accounting::{Change, Selection};
use drover_slurm::ONE_CLUSTER;
use drover_slurm::sacctmgr::{Entity, deleted_lines};

use super::book::{self, qos_named};
use super::listings;
use super::order;
use super::queries::{AccountPath, ClusterQuery, Filter, QosPath, UserPath, WckeyPath};
use crate::shape::{Fields, Record};
use crate::{Call, Fault};

const NOTHING: &str = "The query found nothing, so nothing was deleted";

macro_rules! replies {
    ($($reply:ident: $schema:literal, $key:literal;)*) => {$(
        #[derive(Default)]
        pub struct $reply(Vec<String>);

        impl Record for $reply {
            const NAME: &'static str = $schema;

            fn fields(f: &mut Fields<Self>) {
                f.put($key, "What was deleted", |it| &it.0[..]);
            }
        }
    )*};
}

replies! {
    Accounts: "openapi_accounts_removed_resp", "removed_accounts";
    Associations: "openapi_assocs_removed_resp", "removed_associations";
    Clusters: "openapi_clusters_removed_resp", "deleted_clusters";
    QosList: "openapi_slurmdbd_qos_removed_resp", "removed_qos";
    Users: "openapi_users_removed_resp", "removed_users";
    Wckeys: "openapi_wckey_removed_resp", "deleted_wckeys";
}

/// The lines that `sacctmgr` would print for the records of this kind.
fn delete(call: &mut Call, entity: Entity, change: Change) -> Result<Vec<String>, Fault> {
    let report = order::make(call, change)?;
    if !report.is_change {
        call.warn(NOTHING);
    }
    if report.unlisted > 0 {
        call.warn(format_args!("{} more records were deleted than are listed", report.unlisted));
    }
    let kinds = deleted_lines(&report, &call.cluster_name()?).into_iter();
    Ok(kinds.filter(|(kind, _)| *kind == entity).flat_map(|(_, lines)| lines).collect())
}

pub fn account(call: &mut Call, AccountPath(it): AccountPath, (): ()) -> Result<Accounts, Fault> {
    delete(call, Entity::Account, Change::DeleteAccounts(it.conditions.selection)).map(Accounts)
}

pub fn user(call: &mut Call, UserPath(it): UserPath, (): ()) -> Result<Users, Fault> {
    // Of two spellings that both exist, the one that was given is meant. It sorts before its lower case.
    let spellings = it.conditions.selection.users;
    let tree = book::records(call, spellings.iter().flatten().cloned().collect())?.live;
    let name = spellings.iter().flatten().find(|name| tree.users.contains_key(*name));
    let name = name.or(spellings.iter().flatten().next_back()).cloned();
    let which = Selection { users: [name].into(), ..Selection::default() };
    delete(call, Entity::User, Change::DeleteUsers(which)).map(Users)
}

pub fn qos(call: &mut Call, QosPath(mut it): QosPath, (): ()) -> Result<QosList, Fault> {
    let tree = book::records(call, [drover_model::accounting::ROOT_USER.into()].into())?.live;
    let qos = it.which().qos.iter().map(|name| qos_named(&tree, name)).collect();
    delete(call, Entity::Qos, Change::DeleteQos(Selection { qos, ..Selection::default() })).map(QosList)
}

pub fn wckey(call: &mut Call, WckeyPath(it): WckeyPath, (): ()) -> Result<Wckeys, Fault> {
    delete(call, Entity::Wckey, Change::DeleteWckeys(it.conditions.selection)).map(Wckeys)
}

/// Those that a GET with the same query lists, if there are no more than `most`.
pub fn associations(call: &mut Call, filter: Filter, most: usize) -> Result<Associations, Fault> {
    const AMBIGUOUS: &str = "Request matched more than one object to modify. Modifications must only apply to a \
                             single object. Try adding more properties to make update match a unique object.";
    // An unset variable in a script must not widen what is deleted.
    if let Some(name) = filter.blank {
        return Err(Fault::invalid(format_args!("`{name}` is empty; leave it out to match any")));
    }
    if filter.conditions.selection == Selection::default() {
        return Err(Fault::invalid("say which associations to delete, such as by `account` and `user`"));
    }
    let found = listings::associations(call, filter.of(Entity::Association))?.0;
    if found.len() > most {
        return Err(Fault::new(422, (9210, AMBIGUOUS), format_args!("{} associations match", found.len())));
    }
    let ids = found.iter().map(|record| record.0.1.id).collect();
    delete(call, Entity::Association, Change::DeleteBranches(ids)).map(Associations)
}

pub fn cluster(call: &mut Call, ClusterQuery(it): ClusterQuery, (): ()) -> Result<Clusters, Fault> {
    if it.conditions.admit_cluster(&call.cluster_name()?) {
        return Err(Fault::unsupported(format_args!("the cluster cannot be deleted: {ONE_CLUSTER}")));
    }
    call.warn(NOTHING);
    Ok(Clusters::default())
}
