//! What is particular to OCI. The names and figures are those of `rigs/rig/oci/catalogue.py`.

use std::sync::Arc;

use drover_cloud::provider::{Environment, LaunchOrder, Provider};
use drover_cloud::tags::Tags;
use drover_model::{Account, Architecture, ErrorKind, Group, Listing, Market, MiB, Money};
use drover_testbed::rig::{Cloud, Value, json};

use crate::fixture::{CLUSTER_ID, Fixture};

const FLEX: &str = "VM.Standard.E4.Flex";
const METAL: &str = "BM.Optimized3.36";

fn ocid(kind: &str, name: &str) -> String {
    format!("ocid1.{kind}.oc1.eu-frankfurt-1.{name}")
}

async fn listing(it: &Fixture, keys: Value) -> Listing {
    it.provider.describe(&it.pool(keys)).await.unwrap().into_values().next().unwrap()
}

/// The body of the latest launch.
fn sent(it: &Fixture) -> Value {
    it.rig.ask::<Vec<Value>>("instances", json!({})).pop().unwrap()["details"].take()
}

async fn connect_with(
    it: &Fixture,
    change: impl FnOnce(&mut Account, &mut Environment),
) -> Arc<dyn Provider> {
    let Some(drover_model::Cloud::Remote(mut account)) = it.setup(json!({})).await.config.cloud.clone()
    else {
        panic!("not a real cloud")
    };
    let mut environment = Environment(it.rig.about.environment.clone());
    change(&mut account, &mut environment);
    drover_cloud::connect(&account, Tags { cluster: "test".into(), id: CLUSTER_ID.into() }, environment)
        .unwrap()
}

fn in_second_zone(it: &Fixture, mut order: LaunchOrder) -> LaunchOrder {
    order.batch.supply.zone = Some(it.rig.about.zones[1].as_str().into());
    order
}

#[tokio::test]
async fn shapes_are_sized_priced_and_given_an_image() {
    let it = Fixture::start(Cloud::Oci);
    for (machine, flex, cpus, gib, image, price) in [
        (FLEX, json!({ "ocpus": 4 }), 8, 64, "stock", Some(0.196)),
        ("VM.Standard.E5.Flex", json!({ "ocpus": 2, "memory": "8G" }), 4, 8, "stock", Some(0.076)),
        ("VM.Standard.A1.Flex", json!({ "ocpus": 4 }), 4, 24, "arm", Some(0.076)),
        ("VM.Standard.A2.Flex", json!({ "ocpus": 4 }), 8, 24, "arm", None),
        ("VM.DenseIO.E4.Flex", json!({ "ocpus": 16 }), 32, 256, "stock", Some(1.61632)),
        ("VM.Standard2.2", Value::Null, 4, 30, "stock", Some(0.1276)),
        ("VM.GPU2.1", Value::Null, 24, 72, "gpu", Some(1.275)),
        ("VM.GPU.A10.1", Value::Null, 30, 240, "gpu", Some(2.0)),
        (METAL, Value::Null, 72, 512, "stock", Some(2.712)),
    ] {
        let mut keys = json!({ "machines": [machine] });
        if !flex.is_null() {
            keys["flex"] = flex;
        }
        let found = listing(&it, keys).await;
        let prices = &found.zones[0].prices;
        assert_eq!(
            (
                found.hardware.cpus(),
                found.hardware.memory,
                &found.image,
                prices.get(&Market::OnDemand).copied()
            ),
            (cpus, MiB(gib * 1024), &ocid("image", image), price.map(Money::from_dollars)),
            "{machine}"
        );
        let spot = price.filter(|_| machine != METAL).map(|price| Money::from_dollars(price / 2.0));
        assert_eq!(prices.get(&Market::Spot).copied(), spot, "{machine}");
        assert_eq!(found.architecture == Architecture::Arm64, image == "arm");
        assert_eq!(found.zones.len(), if machine == METAL { 1 } else { 2 });
        let kind = found.hardware.gres.first().and_then(|gres| gres.kind.as_deref());
        assert_eq!(
            kind,
            [("VM.GPU2.1", "p100"), ("VM.GPU.A10.1", "a10")].iter().find(|it| it.0 == machine).map(|it| it.1)
        );
    }
    let named = listing(&it, json!({ "image": "site-image", "zones": ["AD-2", "AD-1"] })).await;
    let [first, second] = &it.rig.about.zones;
    assert_eq!(Vec::from_iter(named.zones.iter().map(|it| it.zone.as_str())), [second, first]);
    assert_eq!(named.image, ocid("image", "custom"));
    assert_eq!(it.rig.calls().iter().filter(|call| call.action == "ListProducts").count(), 1);
}

#[tokio::test]
async fn what_cannot_be_had_is_refused_by_name() {
    let it = Fixture::start(Cloud::Oci);
    let reservation = ocid("capacityreservation", "held");
    let mut pools = Vec::from(
        [
            (json!({ "zones": ["AD-3"] }), "`zones` has AD-3"),
            (json!({ "machines": [METAL], "zones": ["AD-1"] }), "BM.Optimized3.36 is not offered"),
            (json!({ "machines": [FLEX], "flex": { "ocpus": 65 } }), "takes 1 to 64"),
            (json!({ "machines": [FLEX], "flex": { "ocpus": 1, "memory": "65G" } }), "`flex.memory`"),
            (json!({ "machines": ["VM.Standard2.2"], "hyperthreading": false }), "`hyperthreading: false`"),
            (json!({ "machines": [METAL], "markets": ["spot"] }), "never preemptible"),
            (json!({ "machines": [METAL], "fast_network": true }), "add `placement: compact`"),
            (json!({ "machines": [METAL, FLEX], "fast_network": true }), "a pool of its own"),
            (json!({ "scratch": "/scratch" }), "`scratch`"),
            (json!({ "image": ocid("image", "arm") }), "does not boot on"),
            (json!({ "image": ocid("image", "none") }), "is not found"),
            (json!({ "machines": [FLEX], "flex": { "ocpus": 33 }, "image": "site-image" }), "with 33 OCPUs"),
            (json!({ "reservation": reservation }), "`reservation` holds no"),
            (
                json!({ "reservation": reservation, "machines": [FLEX], "zones": ["AD-1"] }),
                "`reservation` is in",
            ),
        ]
        .map(|(keys, words)| (it.pool(keys), words)),
    );
    // A blueprint may be stopped sooner over these.
    let mut with = |change: fn(&mut drover_model::Build), words| {
        let mut pool = it.pool(json!({}));
        change(&mut pool.build);
        pools.push((pool, words));
    };
    with(|it| it.flex = Some(drover_model::FlexSize { ocpus: 2, memory: None }), "`flex` cannot size");
    with(|it| it.gpus = Some(drover_model::AttachedGpus { kind: "a10".into(), count: 1 }), "`gpus`");
    with(|it| it.local_ssds = 1, "`local_ssds`");
    with(|it| it.boot_disk_size = Some(MiB(49 << 10)), "`boot_disk.size`");
    with(|it| it.boot_disk_type = Some("gp3".into()), "`boot_disk.type`");
    with(|it| it.labels.extend((0..5).map(|at| (format!("k{at}"), String::new()))), "room for 4");
    with(|it| it.labels.extend([("a.b".into(), String::new())]), "`labels` has `a.b`");
    for (pool, words) in pools {
        let error = it.provider.describe(&pool).await.unwrap_err();
        assert!(error.kind == ErrorKind::Rejected && error.message.contains(words), "{words}: {error}");
    }
}

#[tokio::test]
async fn a_pools_options_reach_the_wire() {
    let it = Fixture::start(Cloud::Oci);
    let reservation = ocid("capacityreservation", "held");
    let keys = json!({
        "machines": [FLEX], "flex": { "ocpus": 2, "memory": "8G" }, "hyperthreading": false, "fast_network": true,
        "boot_disk": { "size": "100G", "type": "higher-performance" }, "reservation": reservation,
        "markets": ["on-demand", "spot"], "labels": { "a": "1", "b": "2", "c": "3", "d": "4" },
    });
    let setup = it.setup(keys).await;
    let order = in_second_zone(&it, it.order(&setup, 1));
    let handles = it.launch(&order).await;
    assert_eq!(handles[0].key.as_ref(), order.batch.keys.first());
    let body = sent(&it);
    for (pointer, expected) in [
        ("/displayName", json!("cpu-1")),
        ("/shapeConfig", json!({ "ocpus": 2.0, "memoryInGBs": 8.0 })),
        ("/platformConfig", json!({ "type": "AMD_VM", "isSymmetricMultiThreadingEnabled": false })),
        ("/launchOptions/networkType", json!("VFIO")),
        ("/sourceDetails/bootVolumeSizeInGBs", json!(100)),
        ("/sourceDetails/bootVolumeVpusPerGB", json!(20)),
        ("/capacityReservationId", json!(reservation)),
        ("/createVnicDetails/freeformTags/drover-id", json!(CLUSTER_ID)),
    ] {
        assert_eq!(body.pointer(pointer), Some(&expected), "{pointer}");
    }

    let mut spot = in_second_zone(&it, it.order(&setup, 1));
    spot.batch.supply.market = Market::Spot;
    let handles = it.launch(&spot).await;
    it.provider.console(&handles[0]).await.unwrap();
    assert_eq!(it.rig.calls().pop().unwrap().action, "DeleteConsoleHistory");
    it.provider.terminate(&handles).await.unwrap();
    let body = sent(&it);
    assert_eq!(body["preemptibleInstanceConfig"]["preemptionAction"]["preserveBootVolume"], false);
    assert_eq!((&body["capacityReservationId"], &body["preserveBootVolume"]), (&Value::Null, &json!(false)));
}

#[tokio::test]
async fn rdma_shapes_go_in_a_compute_cluster_that_can_be_made_again() {
    let it = Fixture::start(Cloud::Oci);
    let setup = it.setup(json!({ "machines": [METAL], "fast_network": true, "placement": "compact" })).await;
    let pool = &setup.config.pools[0];
    let group = Group { pool: pool.name.clone(), zone: it.rig.about.zones[1].as_str().into() };
    let first = it.provider.make_group(&group, pool).await.unwrap();
    it.provider.remove_group(&group).await.unwrap();
    assert!(it.rig.groups().is_empty());
    let second = it.provider.make_group(&group, pool).await.unwrap();
    assert_ne!(first, second);
    it.launch(&LaunchOrder { group: Some(second.clone()), ..in_second_zone(&it, it.order(&setup, 1)) }).await;
    let body = sent(&it);
    assert_eq!((&body["computeClusterId"], &body["launchOptions"]), (&json!(second), &Value::Null));
    assert_eq!(body["agentConfig"]["pluginsConfig"][0]["name"], "Compute HPC RDMA Authentication");
}

#[tokio::test]
async fn the_accounts_network_is_checked_and_used() {
    let mut it = Fixture::start(Cloud::Oci);
    let security_group = ocid("networksecuritygroup", "nodes");
    type Change = fn(&mut Account);
    let refusals: [(Change, &str); 5] = [
        (|it| it.subnets = vec!["nodes".into()], "`subnets` names nodes"),
        (|it| it.subnets = vec![ocid("subnet", "second")], "no subnet reaches Kxyz:EU-FRANKFURT-1-AD-1"),
        (
            |it| (it.subnets, it.public_addresses) = (vec![ocid("subnet", "private")], Some(true)),
            "is private",
        ),
        (|it| it.firewall_groups = vec![ocid("networksecuritygroup", "none")], "`security_groups` names"),
        (
            |it| it.vendor = drover_model::Vendor::Oci { compartment: "ocid1.tenancy.oc1..rig".into() },
            "write `subnets: [OCID]` under `cloud.oci`, since the compartment has 2 subnets",
        ),
    ];
    for (change, words) in refusals {
        let provider = connect_with(&it, |account, _| change(account)).await;
        let error = provider.describe(&it.pool(json!({ "zones": ["AD-1"] }))).await.unwrap_err();
        assert!(error.message.contains(words), "{error}");
    }
    it.provider = connect_with(&it, |account, _| {
        account.subnets = vec![ocid("subnet", "second"), ocid("subnet", "nodes")];
        (account.firewall_groups, account.public_addresses) = (vec![security_group.clone()], Some(false));
    })
    .await;
    let setup = it.setup(json!({})).await;
    for (order, subnet) in
        [(it.order(&setup, 1), "nodes"), (in_second_zone(&it, it.order(&setup, 1)), "second")]
    {
        let handles = it.launch(&order).await;
        let vnic = &sent(&it)["createVnicDetails"];
        assert_eq!(
            (&vnic["subnetId"], &vnic["nsgIds"]),
            (&json!(ocid("subnet", subnet)), &json!([security_group]))
        );
        assert_eq!(it.provider.addresses(&handles[0]).await.unwrap().len(), 1);
    }
}

#[tokio::test]
async fn sessions_and_instance_principals_are_accepted() {
    let it = Fixture::start(Cloud::Oci);
    let session = connect_with(&it, |account, _| account.profile = Some("SESSION".into())).await;
    let instance = connect_with(&it, |_, environment| environment.0.clear()).await;
    let setup = it.setup(json!({})).await;
    for provider in [session, instance] {
        assert_eq!(provider.launch(&it.order(&setup, 2)).await.error, None);
    }
    let count = |action: &str| it.rig.calls().iter().filter(|call| call.action == action).count();
    assert_eq!((count("Federate"), count("CreateComputeCapacityReport"), count("LaunchInstance")), (1, 2, 4));
}

/// CAP-3
#[tokio::test]
async fn a_shortage_costs_few_calls_and_a_capacity_report_spares_a_partial_launch() {
    let it = Fixture::start(Cloud::Oci);
    let setup = it.setup(json!({})).await;
    let launches = || it.rig.calls().iter().filter(|call| call.kind == "launch").count();
    it.rig.tell("stock_out", json!({ "left": 2 }));
    let refused = it.provider.launch(&it.order(&setup, 3)).await;
    assert_eq!((refused.error.map(|it| it.kind), launches()), (Some(ErrorKind::NoCapacity), 0));

    // A repeat finds no room left, since it has taken it all, and must still get its instances.
    let pair = it.order(&setup, 2);
    let made = it.provider.launch(&pair).await;
    assert_eq!((made.instances.len(), &made.error), (2, &None));
    assert_eq!(it.connect(CLUSTER_ID).launch(&pair).await, made);

    // A report that the policy forbids stops nothing, and the first refusal stops the rest.
    it.rig.tell("calls_fail", json!({ "how": "denied", "kind": "other" }));
    let before = launches();
    let refused = it.provider.launch(&it.order(&setup, 40)).await;
    assert_eq!((refused.error.unwrap().message.as_str(), launches() - before), ("Out of host capacity.", 1));
    it.rig.clear();
    it.rig.tell("quota", json!({ "most": 5 }));
    let before = launches();
    let short = it.provider.launch(&it.order(&setup, 40)).await;
    assert_eq!((short.instances.len(), short.error.map(|it| it.kind)), (3, Some(ErrorKind::ZoneQuota)));
    assert!(launches() - before < 20, "{} calls", launches() - before);
}

#[tokio::test]
async fn a_repeated_order_asks_only_for_what_it_lacks() {
    let it = Fixture::start(Cloud::Oci);
    let order = it.order(&it.setup(json!({})).await, 2);
    let launches = || it.rig.calls().iter().filter(|call| call.kind == "launch").count();
    it.rig.tell("calls_fail", json!({ "how": "held", "kind": "launch", "times": 1 }));
    let fail_the_second = async {
        it.until("the first call", || launches() == 1).await;
        it.rig.tell("calls_fail", json!({ "how": "outage", "kind": "launch", "times": 1 }));
        it.rig.tell("release", json!({}));
    };
    let (first, ()) = tokio::join!(it.provider.launch(&order), fail_the_second);
    assert_eq!((first.instances.len(), first.error.map(|it| it.kind)), (1, Some(ErrorKind::Unknown)));
    let second = it.provider.launch(&order).await;
    assert_eq!((second.instances.len(), second.error, launches()), (2, None, 3));
}
