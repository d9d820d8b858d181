//! Tokens, TLS, limits, health and metrics.

use std::time::Duration;

use drover_testbed::Postgres;
use serde_json::{Value, json};

use crate::harness::http::Api;
use crate::harness::{
    AWAIT_GATE, Cluster, TWO_NODES, assert_has, free_address, one_pool, two_other_users, wait_for,
};

const LICENSES: &str = "/slurm/v0.0.42/licenses";

/// The user whom the server takes a request to come from, or why it does not.
fn who(api: &Api, options: &[&str]) -> Result<String, String> {
    let (status, text) = api.curl(LICENSES, options, b"");
    let reply: Value = serde_json::from_str(&text).map_err(|_| text)?;
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    assert!([200, 401].contains(&status), "{reply}");
    if status == 200 {
        Ok(text(&reply["meta"]["client"]["user"]))
    } else {
        Err(text(&reply["errors"][0]["description"]))
    }
}

fn holding(api: &Api, token: &str) -> Api {
    Api { token: token.into(), ..api.clone() }
}

#[test]
fn a_token_speaks_for_its_user_and_roots_for_anyone() {
    let Some([daemon, _]) = two_other_users() else { return };
    let cluster = Cluster::unstarted_for_all_users();
    cluster.write("slurm.conf", TWO_NODES);
    cluster.ok("drover up --detach --emulate slurm.conf");
    let root = cluster.api();
    let own = holding(&root, &cluster.run_as(&daemon, "scontrol token").ok().replace("SLURM_JWT=", ""));
    assert_eq!(who(&own, &[]).unwrap(), "daemon");
    assert_eq!(who(&own, &["-HX-SLURM-USER-NAME: daemon"]).unwrap(), "daemon");
    assert_eq!(who(&root, &["-HX-SLURM-USER-NAME: nobody"]).unwrap(), "nobody");
    assert_eq!(who(&holding(&root, ""), &["--oauth2-bearer", &own.token]).unwrap(), "daemon");
    assert_has(&who(&own, &["-HX-SLURM-USER-NAME: root"]).unwrap_err(), "not that of the user");
    assert_has(&who(&cluster.api_with("username=0"), &[]).unwrap_err(), "knows no user 0");
    assert_has(&who(&holding(&root, ""), &[]).unwrap_err(), "scontrol token");
    cluster.run_as(&daemon, "scontrol token username=root").fails_with("Access/permission denied");

    let parts = |api: &Api| Vec::from_iter(api.token.split('.').map(String::from));
    let (roots, own_parts) = (parts(&root), parts(&own));
    let (spliced, unsigned) =
        (format!("{}.{}.{}", roots[0], roots[1], own_parts[2]), format!("eyJhbGciOiJub25lIn0.{}.", roots[1]));
    assert_has(&who(&holding(&root, &spliced), &[]).unwrap_err(), "not signed");
    assert_has(&who(&holding(&root, &unsigned), &[]).unwrap_err(), "not a JSON Web Token");
    let brief = cluster.api_with("lifespan=1");
    wait_for("the token to expire", || who(&brief, &[]) == Err("the token has expired".into()));

    cluster.crash();
    cluster.resume();
    assert_eq!(who(&own, &[]).unwrap(), "daemon");
    cluster.write("slurm.conf", format!("{TWO_NODES}AuthAltParameters=max_token_lifespan=60\n"));
    cluster.ok("scontrol reconfigure && scontrol token lifespan=infinite");
    cluster.run_as(&daemon, "scontrol token lifespan=60").ok();
    cluster.run_as(&daemon, "scontrol token lifespan=61").fails_with("60 s at most");
    cluster.write("slurm.conf", format!("{TWO_NODES}AuthAltParameters=disable_token_creation\n"));
    cluster.ok("scontrol reconfigure && scontrol token username=daemon");
    cluster.run_as(&daemon, "scontrol token").fails_with("only administrators");
    cluster.run_as(&daemon, "drover web --print").ok();
}

/// As an identity provider would, with a library of another language.
const PROVIDER: &str = r#"
import json, sys, time, jwt
from cryptography.hazmat.primitives.asymmetric import rsa
old, new, other = (rsa.generate_private_key(65537, 2048) for _ in range(3))
jwk = lambda key, kid: jwt.algorithms.RSAAlgorithm.to_jwk(key.public_key(), as_dict=True) | {"kid": kid}
json.dump({"keys": [{"kty": "EC"}, jwk(old, "old"), jwk(new, "new")]}, open("jwks.json", "w"))
claims = {"login": sys.argv[1], "exp": time.time() + 600, "aud": "portal"}
print(json.dumps({
    "named": jwt.encode(claims, new, "RS256", {"kid": "new"}),
    "unnamed": jwt.encode(claims, new, "RS256"),
    "stranger": jwt.encode(claims, other, "RS256", {"kid": "new"}),
    "endless": jwt.encode({"sun": sys.argv[1]}, new, "RS256"),
    "early": jwt.encode(claims | {"nbf": claims["exp"]}, new, "RS256"),
    "shared": jwt.encode(claims, "s" * 32, "HS256"),
}))
"#;

#[test]
fn a_sites_own_keys_are_heeded() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let (own, me) = (cluster.api(), cluster.ok("id -un"));
    cluster.write("provider.py", PROVIDER);
    let python = drover_testbed::rig::python();
    let tokens: Value =
        serde_json::from_str(&cluster.ok(&format!("{} provider.py {me}", python.display()))).unwrap();
    let with = |name: &str| who(&holding(&own, tokens[name].as_str().unwrap()), &[]);
    assert_has(&with("named").unwrap_err(), "takes no token that is signed with RS256");

    let configure = |more: &str| {
        let jwks = cluster.path("jwks.json");
        cluster.write(
            "slurm.conf",
            format!("{TWO_NODES}AuthAltParameters=jwks={},userclaimfield=login{more}\n", jwks.display()),
        );
        cluster.ok("chmod 644 jwks.json && scontrol reconfigure");
    };
    configure("");
    assert_eq!([with("named"), with("unnamed")], [Ok(me.clone()), Ok(me.clone())]);
    for (name, why) in [
        ("stranger", "not signed"),
        ("endless", "`exp`"),
        ("early", "not valid yet"),
        ("shared", "identity provider"),
    ] {
        assert_has(&with(name).unwrap_err(), why);
    }
    assert!(who(&own, &[]).is_err());
    cluster.run("scontrol token").fails_with("identity provider");

    cluster.write("secret", "s".repeat(32));
    configure(&format!(",jwt_key={}", cluster.path("secret").display()));
    cluster.ok("chmod 604 secret");
    cluster.run("scontrol token").fails_with("chmod o-rwx");
    cluster.ok("chmod 600 secret");
    assert_eq!([with("shared"), who(&cluster.api(), &[])], [Ok(me.clone()), Ok(me)]);
    assert_has(&cluster.ok("scontrol show config"), "userclaimfield=login");
}

#[test]
fn the_files_address_is_served_with_tls_and_never_without() {
    let (cluster, address) = (Cluster::with_blueprint(&one_pool("", "max: 1", "")), free_address());
    cluster.write("open.yaml", one_pool("", "max: 1", "api_listen: '0.0.0.0:6820'"));
    cluster.run("drover check open.yaml").fails_with("only with TLS");
    cluster.write("open.conf", format!("{TWO_NODES}SlurmrestdParameters=listen=[::]:6820\n"));
    cluster.run("drover check open.conf").fails_with("only with TLS");

    let [certificate, key] = ["api.pem", "api.key"].map(|name| cluster.path(name).display().to_string());
    let settings = format!("api_listen: '{address}', api_certificate: {certificate}, api_private_key: {key}");
    cluster.write("cluster.yaml", one_pool("", "max: 1", &settings));
    cluster.ok("drover apply --yes cluster.yaml");
    cluster.until("grep -c 'cannot serve the API.*api.pem' $DROVER_DIR/controller.log", "1");
    let secure = Api { url: format!("https://{address}"), ..cluster.api() };
    // The second is a renewal.
    for _ in 0..2 {
        cluster.ok(&format!(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=api \
             -addext subjectAltName=IP:{} -keyout api.key -out api.pem",
            address.ip()
        ));
        wait_for("the certificate to be served", || who(&secure, &["--cacert", &certificate]).is_ok());
    }
    assert_eq!(Api { url: format!("http://{address}"), ..secure.clone() }.curl(LICENSES, &[], b"").0, 0);
    cluster.write("cluster.yaml", one_pool("", "max: 1", ""));
    cluster.ok("drover apply --yes cluster.yaml");
    wait_for("the port to close", || std::net::TcpStream::connect(address).is_err());
}

/// API-4
#[test]
fn requests_past_a_limit_or_off_the_routes_are_refused() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let api = cluster.api();
    let status = |path: &str, options: &[&str], body: &[u8]| api.curl(path, options, body).0;
    let paths = [
        "/slurm/v0.0.42/licenses/",
        "//slurm/v0.0.40/licenses",
        "/slurm/v0.0.42/licenses/x",
        "/slurm/v0.0.42/license",
        "/slurm/v0.0.39/licenses",
        "/assets/../../etc/passwd",
    ];
    assert_eq!(paths.map(|path| status(path, &[], b"")), [200, 200, 404, 404, 404, 404]);
    assert_has(&api.curl(LICENSES, &["-HAccept: application/yaml"], b"").1, "licenses: []");

    let submit = "/slurm/v0.0.42/job/submit";
    let large = vec![b' '; (16 << 20) + 1];
    assert_eq!(status(submit, &[], &large), 413);
    assert_eq!(status(submit, &["-HTransfer-Encoding: chunked"], &large), 413);
    for media_type in ["application/json", "application/yaml"] {
        assert_eq!(status(submit, &["-H", &format!("Content-Type: {media_type}")], &[b'['; 100_000]), 400);
    }
    assert_eq!(status(LICENSES, &["-H", &format!("X-Long: {}", "x".repeat(70_000))], b""), 431);
    assert_eq!(status(LICENSES, &["-HOrigin: http://127.0.0.1:1"], b""), 403);

    cluster.write("slurm.conf", format!("{TWO_NODES}SlurmrestdParameters=requests_per_second=1\n"));
    cluster.ok("scontrol reconfigure");
    wait_for("the rate limit", || status(LICENSES, &[], b"") == 429);
    std::thread::sleep(Duration::from_secs(1));
    assert_eq!(status(LICENSES, &[], b""), 200);
}

#[test]
fn a_standby_and_a_login_host_serve_it_too_and_are_ready_while_a_controller_leads() {
    let database = Postgres::start();
    let [first, second] = [(); 2].map(|()| {
        let controller = Cluster::unstarted();
        controller.write("cluster.yaml", "name: test\nnodes: { n1: {} }\n");
        controller.ok(&format!(
            "drover up --detach --database '{}' --listen {} cluster.yaml",
            database.url(),
            free_address()
        ));
        controller
    });
    let (login, node) = (second.joined("--login"), second.joined("--name n1"));
    let token = first.api().token;
    let apis = [&second, &login].map(|host| holding(&host.api(), &token));
    let probe = |api: &Api, path| holding(api, "").curl(path, &[], b"").0;
    assert!(apis.iter().all(|api| who(api, &[]).is_ok() && probe(api, "/readyz") == 200));
    node.run("scontrol token").fails_with("compute node");
    assert!(!node.ok("drover env").contains("SLURMRESTD_URL"));

    first.stop();
    wait_for("a takeover", || second.leads());
    wait_for("the same token to work", || apis.iter().all(|api| api.curl(LICENSES, &[], b"").0 == 200));
    second.stop();
    wait_for("the login host to say so", || probe(&apis[1], "/readyz") == 503);
    assert_eq!(probe(&apis[1], "/healthz"), 200);
}

#[test]
fn metrics_follow_jobs_machines_and_money() {
    let site =
        one_pool("", "max: 2, idle_timeout: never", "") + "prices: { small: 0.5 }\nbudget: { monthly: 10 }\n";
    let cluster = Cluster::with_blueprint(&site);
    let api = cluster.api();
    assert_eq!(holding(&api, "").curl("/metrics", &[], b"").0, 401);
    cluster.until_ended(cluster.submit("", "exit 1"), "FAILED|1:0");
    cluster.submit("--hold --array=1-5", "true");
    cluster.until_state(cluster.submit("--no-requeue", AWAIT_GATE), "RUNNING");
    let shows = |lines: &[&str]| {
        for line in lines {
            wait_for(line, || api.curl("/metrics", &[], b"").1.contains(&format!("\ndrover_{line}\n")));
        }
    };
    shows(&[
        r#"jobs{partition="cpu",state="pending"} 5.0"#,
        r#"jobs{partition="cpu",state="running"} 1.0"#,
        "jobs_submitted_total 7",
        r#"jobs_ended_total{state="failed"} 1"#,
        r#"job_wait_seconds_count{partition="cpu"} 2"#,
        r#"nodes{pool="cpu",state="full"} 1.0"#,
        r#"nodes{pool="cpu",state="off"} 1.0"#,
        r#"cpus{pool="cpu",state="allocated"} 1.0"#,
        r#"instances_launched_total{pool="cpu",machine="small",market="on_demand"} 1"#,
        r#"instance_boot_seconds_count{pool="cpu"} 1"#,
        "spend_hourly_dollars 0.5",
        r#"budget_dollars{payer="cluster",name=""} 10.0"#,
        r#"request_seconds_count{kind="submit_batch"} 3"#,
    ]);
    crate::harness::send(cluster.instances()[0], nix::sys::signal::Signal::SIGKILL);
    shows(&[
        r#"instances_ended_total{pool="cpu",cause="failed"} 1"#,
        r#"jobs_ended_total{state="node_fail"} 1"#,
    ]);
    assert!(api.curl("/metrics", &[], b"").1.ends_with("\n# EOF\n"));
}

#[test]
fn metrics_count_a_run_once_though_its_record_is_amended() {
    let cluster = Cluster::with_conf(&format!("{TWO_NODES}MinJobAge=2\n"));
    let job = cluster.submit("", "exit 1");
    cluster.until_ended(job, "FAILED|1:0");
    cluster.until("squeue -ht all", "");
    cluster.ok(&format!("sacctmgr -i modify job jobid={job} set comment=late"));
    cluster.until_ended(cluster.submit("", "true"), "COMPLETED|0:0");
    let metrics = || cluster.api().curl("/metrics", &[], b"").1;
    wait_for("the second to count", || metrics().contains("state=\"completed\"} 1\n"));
    assert_has(&metrics(), "drover_jobs_ended_total{state=\"failed\"} 1\n");
}

#[test]
fn a_page_stays_small_whatever_the_pool_or_the_number_of_attempts() {
    let cluster = Cluster::with_blueprint(&one_pool("", "max: 1000, idle_timeout: never", ""));
    let (api, job) = (cluster.api(), cluster.submit("-w cpu-900", AWAIT_GATE));
    for _ in 0..12 {
        cluster.until_state(job, "RUNNING");
        cluster.ok(&format!("scontrol requeuehold {job}"));
        cluster.until_state(job, "PENDING");
        cluster.ok(&format!("scontrol update job={job} starttime=now && scontrol release {job}"));
    }
    assert_eq!(api.get(&format!("/dashboard/jobs/{job}"))["attempts"], json!({ "shown": 11, "all": 13 }));
    let pool = &api.get("/dashboard/overview")["groups"][0];
    assert_eq!([&pool["nodes"][256][0], &pool["moreOff"]], [&json!("cpu-900"), &json!(743)]);
}

#[test]
fn a_link_signs_in_once_and_opens_only_the_dashboard() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let (api, link) = (cluster.api(), cluster.ok("drover web --print"));
    let code = json!({ "code": link.strip_prefix(&format!("{}/#code=", api.url)).unwrap() });
    let session = holding(
        &api,
        holding(&api, "").ok("POST /dashboard/session", code.clone())["token"].as_str().unwrap(),
    );
    assert_eq!(api.send("POST /dashboard/session", code).0, 401);
    assert_has(&who(&session, &[]).unwrap_err(), "only the dashboard");

    let samples = || session.get("/dashboard/trend")["samples"].clone();
    wait_for("a reading", || samples()[0]["cpus"] == 8.0);
    let first = samples()[0]["at"].clone();
    wait_for("the next", || samples()[1].is_object());
    cluster.stop();
    cluster.resume();
    wait_for("the charts to outlast a restart", || samples()[0]["at"] == first);

    cluster.write("browser", "#!/bin/sh\necho \"$1\" >argument; stat -c %a \"$1\" >mode; cp \"$1\" page\n");
    let link = cluster.ok("chmod +x browser && BROWSER=./browser drover web");
    wait_for("the browser", || cluster.read("page").contains(&link));
    assert!(cluster.read("mode") == "600\n" && !cluster.read("argument").contains("code="));
}

#[test]
fn a_search_pages_through_the_jobs_in_order() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let api = cluster.api();
    // Each task that is changed gets a record of its own.
    let array = cluster.submit("--hold -J Sweep --array=1-1000", "true");
    let other = cluster.submit("--hold -J élan --array=1-1000", "true");
    for id in [array, other] {
        cluster.ok(&format!("seq -f 'update job={id}_%g comment=x' 1 600 | scontrol >/dev/null"));
    }
    let done = cluster.submit("-J done", "exit 1");
    cluster.until_ended(done, "FAILED|1:0");
    let search = |query: &str| api.get(&format!("/dashboard/jobs?{query}"));
    let first = |query: &str| search(query)["jobs"][0]["label"].as_str().unwrap_or_default().to_owned();
    assert_eq!(
        [&search("")["records"], &search("q=%C3%89LAN")["records"], &search("")["stages"][1][1]],
        [1203, 601, 2000]
    );
    assert_eq!(first("q=sweep&page=2"), format!("{array}_50"));
    assert_eq!(first("order=name"), format!("{array}_[601-1000]"));
    assert_eq!(first("order=name&reverse=1&page=2"), format!("{other}_550"));
    assert_eq!(first(&format!("q={array}_700")), format!("{array}_[601-1000]"));
    assert_eq!(
        ["stage=failed", "reverse=1", "days=1&q=n1+DONE"].map(first),
        [(); 3].map(|()| done.to_string())
    );
    assert_eq!(first("partition=other"), "");
    // Its bare id is in the name of the node that the last job ran on.
    assert_eq!(search(&format!("q={array}_*"))["records"], 601);
    let page = api.get(&format!("/dashboard/jobs/{array}"));
    assert_eq!(page["job"]["label"], format!("{array}_[601-1000]"));
}
