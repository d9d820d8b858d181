//! Accounts, users, associations and QOS through the REST API, and from `sacctmgr --json`.

use serde_json::{Value, json};

use crate::harness::{Cluster, TWO_NODES, assert_has, two_other_users};

const DB: &str = "/slurmdb/v0.0.42";
const TREE: &str = "set -e; s() { sacctmgr -i \"$@\"; }
    s add qos low; s add qos high Priority=10 Flags=DenyOnLimit MaxTRESPU=cpu=2 GrpSubmit=9 Preempt=low
    s add account phys Fairshare=7 MaxJobs=5 MaxTRES=cpu=4 qos=normal,high defaultqos=high
    s add account optics parent=phys fairshare=parent flags=UsersAreCoords
    s add user daemon account=phys MaxJobs=3 wckey=k1,k2; s add user daemon account=optics partition=long
    s add user nobody account=root; s add user ann account=optics adminlevel=operator
    s add coordinator account=phys names=daemon";
const EVERYTHING: &str = "sacctmgr -nP show assoc woplimits format=account,user,partition,parentname,share,\
    maxjobs,maxtres,qos,defaultqos,priority; sacctmgr -nP show qos; sacctmgr -nP show account withcoord; \
    sacctmgr -nP show user format=user,defaultaccount,defaultwckey,admin; sacctmgr -nP show wckey";

fn with_tree(conf: &str) -> Cluster {
    let cluster = Cluster::with_conf(&format!("{TWO_NODES}{conf}"));
    cluster.ok(TREE);
    cluster
}

fn column(reply: &Value, list: &str, field: &str) -> String {
    let values = reply[list].as_array().unwrap().iter().map(|it| it[field].as_str().unwrap());
    Vec::from_iter(values).join(",")
}

/// API-3
#[test]
fn what_a_get_gave_changes_nothing_and_the_config_brings_the_tree_to_another_cluster() {
    let cluster = with_tree("");
    let api = cluster.api();
    cluster.ok("sacctmgr -i modify qos low set PreemptMode=cancel,within");
    let all = format!("{EVERYTHING}; sacctmgr -nP show txn");
    let before = cluster.ok(&all);
    let lists = "accounts accounts?with_coords users?with_assocs&with_coords&with_wckeys associations qos wckeys \
                 associations?without_parent_limits associations?with_raw_qos clusters tres config";
    for version in ["v0.0.40", "v0.0.41", "v0.0.42"] {
        for list in lists.split(' ') {
            let reply = api.get(&format!("/slurmdb/{version}/{list}"));
            api.ok(&format!("POST /slurmdb/{version}/{}", list.split('?').next().unwrap()), reply);
        }
    }
    assert_eq!(cluster.ok(&all), before);

    cluster.ok("sacctmgr -i modify qos low set PreemptMode=cancel");
    let other = Cluster::with_conf(TWO_NODES);
    other.api().ok(&format!("POST {DB}/config"), api.get(&format!("{DB}/config")));
    assert_eq!(other.ok(EVERYTHING), cluster.ok(EVERYTHING));
}

/// API-3
#[test]
fn a_post_keeps_what_it_omits_and_is_made_whole_or_not_at_all() {
    let cluster = with_tree("");
    let api = cluster.api();
    let post = |list: &str, records: Value| api.send(&format!("POST {DB}/{list}"), json!({ list: records }));
    assert_eq!(post("qos", json!([{ "name": "high", "limits": { "grace_time": 60 } }])).0, 200);
    let shown = cluster.ok("sacctmgr -nP show qos high format=priority,flags,maxtrespu,preempt,gracetime");
    assert_eq!(shown, "10|DenyOnLimit|cpu=2|low|00:01:00");

    let own = "sacctmgr -nP show assoc woplimits user=daemon account=phys format=share,maxjobs";
    let good = json!({ "account": "phys", "user": "daemon", "shares_raw": 4 });
    let (status, reply) = post("associations", json!([good, { "account": "nowhere", "user": "daemon" }]));
    assert_eq!((status, &reply["errors"][0]["error_number"]), (422, &json!(2045)));
    assert_eq!(cluster.ok(own), "1|3");
    assert_eq!(post("associations", json!([good])).0, 200);
    assert_eq!(cluster.ok(own), "4|3");

    let looped = |name, parent| json!({ "account": name, "parent_account": parent, "lineage": "/" });
    assert_eq!(post("associations", json!([looped("phys", "optics"), looped("root", "root")])).0, 422);
    assert_eq!(post("associations", json!([looped("a", "b"), looped("b", "a")])).0, 422);
    assert_eq!(post("associations", json!([looped("a", "b"), looped("b", "phys")])).0, 200);

    assert_eq!(post("users", json!([{ "name": "cy", "default": { "account": "a" } }])).0, 200);
    assert_eq!(post("associations", json!([{ "account": "a", "user": "cy" }])).0, 200);
    assert_eq!(post("users", json!([{ "name": "di", "old_name": "cy" }])).0, 200);
    assert_eq!(cluster.ok("sacctmgr -nP show assoc user=di format=lineage"), "/phys/b/a/0-di/");

    let delete = |path: &str| api.send(&format!("DELETE {DB}/{path}"), Value::Null);
    for path in ["associations", "associations?account=a&user=", "association?account=a", "account/root"] {
        assert_eq!(delete(path).0, 422, "{path}");
    }
    assert_has(&delete("associations?account=a").1["removed_associations"].to_string(), "A = a of b");
    assert_eq!(delete("qos/low").1["removed_qos"], json!(["low"]));
    assert_eq!(column(&api.get(&format!("{DB}/accounts")), "accounts", "name"), "b,optics,phys,root");
}

/// API-4, API-5
#[test]
fn queries_choose_records_and_sacctmgr_prints_the_same() {
    let cluster = with_tree("");
    let api = cluster.api();
    let found =
        |query: &str| column(&api.get(&format!("{DB}/associations?{query}")), "associations", "lineage");
    assert_eq!(found("user=ann&user=nobody"), "/0-nobody/,/phys/optics/0-ann/");
    assert_eq!(found("parent_account=phys"), "/phys/optics/");
    assert_eq!(found("user=daemon&Filter%20to%20only%20defaults"), "/phys/0-daemon/");
    assert_eq!(found("cluster=elsewhere"), "");
    let alone = api.get(&format!("{DB}/associations?account=optics&Exclude%20parent%20id%2Fname"));
    assert_eq!(column(&alone, "associations", "parent_account"), ",,");
    for (words, path, list) in [
        ("user daemon withassoc", "user/daemon?with_assocs&with_wckeys", "users"),
        ("account withcoord", "accounts?WithCoordinators", "accounts"),
        ("assoc", "associations", "associations"),
        ("qos nothing", "qos/nothing", "qos"),
        ("wckey", "wckeys", "wckeys"),
        ("cluster", "clusters", "clusters"),
        ("tres", "tres", "TRES"),
    ] {
        let printed: Value =
            serde_json::from_str(&cluster.ok(&format!("sacctmgr --json show {words}"))).unwrap();
        assert!(printed[list].is_array(), "{words}");
        assert_eq!(printed[list], api.get(&format!("{DB}/{path}"))[list], "{words}");
    }
    assert_has(&cluster.ok("sacctmgr --yaml show qos high"), "DENY_LIMIT");
}

/// SEC-1
#[test]
fn each_user_has_the_rights_and_the_sight_that_sacctmgr_gives() {
    let Some(_) = two_other_users() else { return };
    let cluster = with_tree("PrivateData=users,accounts\n");
    let (coordinator, user) = (cluster.api_with("username=daemon"), cluster.api_with("username=nobody"));
    let member =
        |account, jobs| json!([{ "account": account, "user": "cy", "max": { "jobs": { "active": jobs } } }]);
    for (api, list, records, status) in [
        (&user, "associations", member("phys", 1), 403),
        (&user, "users", json!([{ "name": "nobody", "administrator_level": ["Administrator"] }]), 403),
        (&user, "wckeys", json!([{ "name": "k", "user": "nobody" }]), 403),
        // That it is so already is private too.
        (&user, "associations", json!([{ "account": "phys", "user": "daemon", "is_default": true }]), 403),
        (&coordinator, "associations", member("root", 1), 403),
        (&coordinator, "associations", member("phys", 6), 403),
        (&coordinator, "associations", member("phys", 4), 200),
        (&coordinator, "associations", json!([{ "account": "phys", "shares_raw": 99 }]), 403),
        (&coordinator, "accounts", json!([{ "name": "optics", "description": "mine" }]), 403),
        (&coordinator, "users", json!([{ "name": "di", "administrator_level": ["Operator"] }]), 403),
        (&coordinator, "users", json!([{ "name": "daemon", "default": { "account": "optics" } }]), 200),
        (&coordinator, "qos", json!([{ "name": "low", "priority": 99 }]), 403),
    ] {
        let (got, reply) = api.send(&format!("POST {DB}/{list}"), json!({ list: records }));
        assert_eq!(got, status, "{records}: {reply}");
    }
    let renamed = (0..=100).map(|at| json!({ "old_name": format!("u{at}"), "name": format!("u{}", at + 1) }));
    let (_, reply) =
        cluster.api().send(&format!("POST {DB}/users"), json!({ "users": Vec::from_iter(renamed) }));
    assert!(reply["errors"].to_string().contains("renamings"), "{reply}");
    assert_eq!(user.send(&format!("GET {DB}/accounts"), Value::Null).0, 403);
    let config = user.get(&format!("{DB}/config"));
    let seen = [("accounts", "name"), ("users", "name"), ("associations", "lineage")];
    assert_eq!(seen.map(|(list, field)| column(&config, list, field)), ["", "nobody", "/0-nobody/"]);
    assert_eq!(column(&coordinator.get(&format!("{DB}/accounts")), "accounts", "name"), "optics,phys");
    coordinator.ok(&format!("POST {DB}/associations"), coordinator.get(&format!("{DB}/associations")));
    coordinator.ok(&format!("DELETE {DB}/association?user=cy"), Value::Null);
    assert_eq!(coordinator.send(&format!("DELETE {DB}/account/optics"), Value::Null).0, 403);
}
