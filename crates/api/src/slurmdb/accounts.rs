//! Accounts, users, associations, QOS and WCKeys, with the cluster and the resources that they refer to.

mod additions;
mod book;
mod limits;
mod listings;
mod merge;
mod order;
mod posted;
mod queries;
mod records;
mod removals;
mod usage;

use drover_slurm::sacctmgr::Entity;

pub use self::book::Wanted;
pub use self::listings::{accounts, associations, clusters, qos, tres, users, wckeys};
use self::listings::{config, one_association, sought};
use self::posted::*;
use self::queries::*;
use crate::Routes;

pub(crate) fn routes(routes: &mut Routes) {
    account_routes(routes);
    association_routes(routes);
    user_routes(routes);
    qos_routes(routes);
    wckey_routes(routes);
    cluster_routes(routes);
}

fn account_routes(routes: &mut Routes) {
    routes.add("GET /slurmdb/accounts/", "get_accounts", "List accounts", |call, AccountsQuery(it), ()| {
        sought(call, it.of(Entity::Account), accounts)
    });
    let one = "GET /slurmdb/account/{account_name}";
    routes.add(one, "get_account", "Show an account", |call, AccountQuery(it), ()| {
        sought(call, it.of(Entity::Account), accounts)
    });
    let summary = "Add or change accounts";
    routes.add("POST /slurmdb/accounts/", "post_accounts", summary, |call, (), AccountsBody(it)| {
        merge::post(call, it)
    });
    let (line, summary) = ("POST /slurmdb/accounts_association/", "Add accounts with their associations");
    routes.add(line, "post_accounts_association", summary, additions::accounts);
    let summary = "Delete an account, and all beneath it";
    routes.add("DELETE /slurmdb/account/{account_name}", "delete_account", summary, removals::account);
}

fn association_routes(routes: &mut Routes) {
    let (line, summary) = ("GET /slurmdb/associations/", "List associations");
    routes.add(line, "get_associations", summary, |call, AssociationsQuery(it), ()| {
        sought(call, it.of(Entity::Association), associations)
    });
    let (line, summary) = ("GET /slurmdb/association/", "Show the one association that matches");
    routes.add(line, "get_association", summary, |call, AssociationsQuery(it), ()| {
        sought(call, it.of(Entity::Association), one_association)
    });
    let (line, summary) = ("POST /slurmdb/associations/", "Add or change associations");
    routes.add(line, "post_associations", summary, |call, (), AssociationsBody(it)| merge::post(call, it));
    let (line, summary) = ("DELETE /slurmdb/associations/", "Delete the associations that match");
    routes.add(line, "delete_associations", summary, |call, AssociationsQuery(it), ()| {
        removals::associations(call, it, usize::MAX)
    });
    let (line, summary) = ("DELETE /slurmdb/association/", "Delete the one association that matches");
    routes.add(line, "delete_association", summary, |call, AssociationsQuery(it), ()| {
        removals::associations(call, it, 1)
    });
}

fn user_routes(routes: &mut Routes) {
    routes.add("GET /slurmdb/users/", "get_users", "List users", |call, UsersQuery(it), ()| {
        sought(call, it.of(Entity::User), users)
    });
    routes.add("GET /slurmdb/user/{name}", "get_user", "Show a user", |call, UserQuery(it), ()| {
        sought(call, it.of(Entity::User), users)
    });
    routes.add("POST /slurmdb/users/", "post_users", "Add or change users", |call, (), UsersBody(it)| {
        merge::post(call, it)
    });
    let line = "POST /slurmdb/users_association/";
    routes.add(line, "post_users_association", "Add users to accounts", additions::users);
    routes.add("DELETE /slurmdb/user/{name}", "delete_user", "Delete a user", removals::user);
}

fn qos_routes(routes: &mut Routes) {
    routes.add("GET /slurmdb/qos/", "get_qos", "List QOS", |call, QosListQuery(it), ()| {
        sought(call, it.of(Entity::Qos), qos)
    });
    routes.add("GET /slurmdb/qos/{qos}", "get_single_qos", "Show a QOS", |call, QosQuery(it), ()| {
        sought(call, it.of(Entity::Qos), qos)
    });
    routes.add(
        "POST /slurmdb/qos/",
        "post_qos",
        "Add or change QOS",
        |call, _: QosPostQuery, QosBody(it)| merge::post(call, it),
    );
    routes.add("DELETE /slurmdb/qos/{qos}", "delete_single_qos", "Delete a QOS", removals::qos);
}

fn wckey_routes(routes: &mut Routes) {
    routes.add("GET /slurmdb/wckeys/", "get_wckeys", "List WCKeys", |call, WckeysQuery(it), ()| {
        sought(call, it.of(Entity::Wckey), wckeys)
    });
    routes.add("GET /slurmdb/wckey/{id}", "get_wckey", "Show a WCKey", |call, WckeyPath(it), ()| {
        sought(call, it.of(Entity::Wckey), wckeys)
    });
    let (line, summary) = ("POST /slurmdb/wckeys/", "Give users WCKeys");
    routes
        .add(line, "post_wckeys", summary, |call, _: WckeysPostQuery, WckeysBody(it)| merge::post(call, it));
    routes.add("DELETE /slurmdb/wckey/{id}", "delete_wckey", "Take a WCKey from all users", removals::wckey);
}

fn cluster_routes(routes: &mut Routes) {
    routes.add("GET /slurmdb/clusters/", "get_clusters", "List the one cluster", |call, _: Since, ()| {
        clusters(call, Filter::default().of(Entity::Cluster))
    });
    let line = "GET /slurmdb/cluster/{cluster_name}";
    routes.add(line, "get_cluster", "Show the cluster", |call, ClusterQuery(it), ()| {
        sought(call, it.of(Entity::Cluster), clusters)
    });
    let summary = "Refused for any cluster but this one, which it leaves as it is";
    routes.add("POST /slurmdb/clusters/", "post_clusters", summary, additions::clusters);
    let summary = "Refused: a controller keeps its own cluster";
    routes.add("DELETE /slurmdb/cluster/{cluster_name}", "delete_cluster", summary, removals::cluster);
    routes.add("GET /slurmdb/tres/", "get_tres", "List the resources that are tracked", |call, (), ()| {
        tres(call, Filter::default().of(Entity::Tres))
    });
    let summary = "Refused for any resource that is not tracked already";
    routes.add("POST /slurmdb/tres/", "post_tres", summary, additions::tres);
    routes.add("GET /slurmdb/config", "get_config", "List every record", |call, (), ()| config(call));
    routes.add(
        "POST /slurmdb/config",
        "post_config",
        "Add or change records of every kind",
        |call, (), it| merge::post_config(call, it),
    );
}
