//! `dump` and `load`.

use super::Site;

/// As Slurm 24.11 wrote it.
const DUMPED: &str = "\
Cluster - 'test':Fairshare=1:QOS='normal'
Parent - 'root'
User - 'root':DefaultAccount='root':AdminLevel='Administrator':Fairshare=1
Account - 'chem':Description='wet lab':Organization='science':DefaultQOS='normal':Fairshare=5:GrpTRES=cpu=4,mem=2G:MaxJobs=3:MaxWallDurationPerJob=90:Priority=4:QOS='normal'
Account - 'physics':Description='new':Organization='org':Fairshare=2147483647:MaxJobs=3
Parent - 'chem'
User - 'daemon':DefaultAccount='chem':DefaultWCKey='a':AdminLevel='Operator':Coordinator='physics':WCKeys='a,b':Fairshare=1:MaxJobs=2
User - 'nobody':Partition='batch':DefaultAccount='physics':Fairshare=1:QOS='+gold'
Parent - 'physics'
User - 'nobody':DefaultAccount='physics':Comment='a b':Fairshare=1";

fn loaded(text: &str) -> Site {
    let mut site = Site { file: text.into(), ..Site::after("add qos gold") };
    site.ok("load file");
    site
}

#[test]
fn slurms_file_is_dumped_again_as_it_was_however_it_is_spaced() {
    let rough = format!("\u{feff}# note\n\n{}", DUMPED.replace(" - ", "\t-  ").replace("Parent", "  PARENT"));
    for text in [DUMPED.to_owned(), rough.replace('\n', " # why\r\n")] {
        assert_eq!(loaded(&text).ok("dump test"), DUMPED);
    }
}

#[test]
fn awkward_values_come_back_from_a_dump() {
    let mut site =
        Site::after("add account lab GrpTRES=gres/gpu:a100=2,mem=1536 MinPrioThresh=7 flags=UsersAreCoords");
    site.ok(r#"add account "o'brien" parent=lab "description=a:b #c" organization="it's:"'"x":'"#);
    site.ok(r#"add user ann "account=o'brien""#);
    let text = site.ok("dump test");
    let mut copy = Site { file: text, ..Site::default() };
    copy.ok("load file");
    assert_eq!(copy.tree, site.tree);
}

#[test]
fn a_clean_load_leaves_only_what_the_file_has() {
    let mut site = loaded(DUMPED);
    assert_eq!(site.run("root", "load file").unwrap_err().code, 0);
    site.ok("add account extra");
    site.ok("modify account chem set grpjobs=1");
    site.ok("load file clean");
    assert_eq!(site.ok("dump test"), DUMPED);
}

#[test]
fn a_faulty_file_is_refused_whole_with_its_line() {
    for (last, cause) in [
        ("User - ann:Foo=1", "Unknown option: Foo=1"),
        ("User - ann:QOS=tin", "You gave a bad qos 'tin'"),
        ("User - 'ann", "A quote is not closed"),
        ("Users ann", "Misformatted line"),
        ("User - ann:DefaultAccount=root", "root cannot be the default"),
    ] {
        let file = format!("Cluster - test\nAccount - lab\nParent - lab\n{last}\n");
        let said = Site { file, ..Site::default() }.refusal("root", "load file");
        assert!(said.contains(cause) && said.contains("line(4)"), "{last}: {said}");
    }
}

#[test]
fn another_clusters_file_is_loaded_only_under_this_ones_name() {
    let mut site = Site { file: "Cluster - old\nAccount - lab".into(), ..Site::default() };
    assert!(site.refusal("root", "load file").contains("add cluster=test"));
    site.ok("load file cluster=test");
    assert_eq!(site.show("account format=account"), "lab root");
}
