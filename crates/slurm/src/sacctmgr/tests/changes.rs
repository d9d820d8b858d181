//! `add`, `modify` and `delete`.

use super::Site;

fn university() -> Site {
    Site::after(
        "add qos gold,silver; add account science MaxJobs=3 MaxTRES=cpu=8 GrpTRES=mem=2G; add account arts; \
         add account optics parent=science; add user ann account=science; add user bob account=optics,arts",
    )
}

#[test]
fn an_addition_is_echoed_in_slurms_words() {
    let mut site = Site::default();
    assert_eq!(
        site.ok("add account Chem Description='Wet Lab' maxwall=90 fairshare=5"),
        " Adding Account(s)\n  chem\n Settings\n  Description     = wet lab\n  Organization    = Parent/Account \
         Name\n Associations =\n  C = test       A = chem                \n Settings\n  Fairshare     = 5\n  \
         MaxWall       = 01:30:00\n"
    );
    assert_eq!(site.refusal("root", "add account chem"), " Already existing account chem on cluster test\n");
}

#[test]
fn max_limits_are_inherited_for_each_resource_and_group_limits_are_not() {
    let mut site = university();
    site.ok("modify user bob where account=optics set MaxTRES=mem=1.5G qos+=gold");
    let format = "format=maxjobs,maxtres,grptres,qos";
    assert_eq!(
        site.show(&format!("assoc user=bob account=optics {format}")),
        "3|cpu=8,mem=1.50G||gold,normal"
    );
    assert_eq!(
        site.show(&format!("assoc user=bob account=optics wopl withraw {format}")),
        "|mem=1.50G||+gold"
    );
    site.ok("modify account science set MaxJobs=-1 MaxTRES=cpu=-1");
    assert_eq!(site.show(&format!("assoc user=ann {format}")), "|||normal");
}

/// ACC-6
#[test]
fn associations_with_a_partition_lie_beneath_their_account_however_many_are_added() {
    let mut site = university();
    let users = Vec::from_iter((0..500).map(|number| format!("u{number}"))).join(",");
    site.ok(&format!("add user {users} account=optics,arts partition=cpu,gpu"));
    assert_eq!(site.tree.associations.keys().filter(|key| key.partition.is_some()).count(), 2000);
    assert_eq!(
        site.show("assoc user=u7 partition=gpu format=lineage,parentid,maxjobs"),
        "/arts/0-u7/gpu/|4| /science/optics/0-u7/gpu/|5|3"
    );
}

#[test]
fn the_tree_lists_users_before_the_accounts_beside_them() {
    assert_eq!(
        university().ok("-nP show assoc tree format=account,user"),
        "root|\n root|root\n arts|\n  arts|bob\n science|\n  science|ann\n  optics|\n   optics|bob\n"
    );
}

/// ACC-5
#[test]
fn a_default_account_goes_only_with_the_users_last_association() {
    let mut site = university();
    for line in ["delete user bob account=optics", "delete account science"] {
        assert!(site.refusal("root", line).contains("You can not remove the default account of a user"));
    }
    site.ok("modify user bob set defaultaccount=arts");
    site.ok("delete account science");
    assert_eq!(site.show("user format=user,defaultaccount"), "ann| bob|arts root|root");
    assert_eq!(site.show("problem"), "||ann|User has no Associations");
}

/// SEC-1
#[test]
fn a_coordinator_grants_no_more_than_they_hold() {
    let mut site = university();
    site.ok("add coordinator account=science names=ann");
    site.run("ann", "add user cy account=optics MaxJobs=2").unwrap();
    for line in [
        "add user dee account=optics AdminLevel=Operator",
        "add user cy account=science AdminLevel=Admin",
        "modify user cy set AdminLevel=Operator",
        "modify user ann set AdminLevel=Admin",
        "add user dee account=arts",
        "add user dee account=optics MaxJobs=4",
        "modify user cy set MaxTRES=cpu=9",
        "modify user cy set qos+=gold",
        "modify account science set MaxJobs=2",
        "modify account optics set parent=arts",
        "add coordinator account=arts names=ann",
        "modify user cy set newname=dee",
        "delete user bob",
        "add qos mine",
    ] {
        assert!(site.refusal("ann", line).contains("Access/permission denied"), "{line}");
    }
}

#[test]
fn an_operator_keeps_accounts_and_neither_levels_nor_qos() {
    let mut site = university();
    site.ok("modify user ann set adminlevel=operator");
    site.run("ann", "add account new").unwrap();
    for line in [
        "modify user bob set adminlevel=operator",
        "add user cy account=new adminlevel=admin",
        "delete qos gold",
    ] {
        site.refusal("ann", line);
    }
}

#[test]
fn the_users_of_a_flagged_account_coordinate_it() {
    let mut site = university();
    site.refusal("ann", "add user cy account=optics");
    site.ok("modify account science set flags=UsersAreCoords");
    site.run("ann", "add user cy account=optics").unwrap();
    assert_eq!(site.show("user ann withcoord format=coord"), "optics,science");
}

/// SEC-2
#[test]
fn quotes_and_sql_are_plain_text() {
    let mut site = university();
    site.ok(r#"add account "o'brien" "description=x'); drop table item; --""#);
    assert_eq!(site.show(r#"account "o'brien" format=account,desc"#), "o'brien|x'); drop table item; --");
    assert_eq!(site.show(r#"account "name=x' or '1'='1""#), "");
    assert_eq!(site.show("account name=%"), "");
}

#[test]
fn a_user_keeps_the_case_of_their_login() {
    let mut site = Site::after("add user McCoy,Ann account=root");
    assert_eq!(site.show("user format=user"), "McCoy ann root");
}

#[test]
fn a_faulty_change_names_its_cause_and_changes_nothing() {
    let mut site = university();
    site.ok("modify qos gold set preempt=silver");
    for (line, cause) in [
        ("modify qos silver set preempt=gold", "QOS Preemption loop detected"),
        ("modify account science set parent=optics", "account science would lie beneath itself"),
        ("modify account optics set parent=nowhere", "No parent account 'nowhere'"),
        ("modify user ann set defaultqos=gold", "don't have access to their default qos"),
        ("modify user ann set qos=tin", "You gave a bad qos 'tin'. Valid QOS's are normal,gold,silver"),
        ("modify user ann set maxjobs=many", "Invalid value for MaxJobs (many)"),
        ("modify user ann set maxjobs+=1", "Unknown option: maxjobs+=1"),
        ("modify user ann set maxtres=gres/fpga=1", "no TRES known by type gres/fpga"),
        ("modify user ann set defaultaccount=arts", "aren't associated with new default account 'arts'"),
        ("modify user ann cluster=other set maxjobs=1", "Request didn't affect anything"),
        ("modify account arts set rawusage=5", "Raw usage can only be set to 0"),
        ("modify qos gold set preemptmode=gang", "not supported by Drover"),
        ("delete user name=", "Nothing deleted"),
        ("delete account ''", "Nothing deleted"),
        ("delete user", "No conditions given to remove"),
        ("delete account root", "not allowed to remove the root account"),
        ("delete qos normal", "every cluster has QOS normal"),
        ("-r add account new", "readonly mode"),
    ] {
        let said = site.refusal("root", line);
        assert!(said.contains(cause), "{line}: {said}");
    }
}

#[test]
fn a_deleted_qos_leaves_every_list() {
    let mut site = university();
    site.ok("modify user ann set qos+=gold,silver");
    site.ok("modify qos silver set preempt=gold");
    site.ok("delete qos gold");
    assert_eq!(site.show("assoc user=ann format=qos"), "normal,silver");
    assert_eq!(site.show("qos format=name,preempt"), "normal| silver|");
}
