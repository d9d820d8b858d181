//! A cloud of a test's own. `rigs/rig/control.py` has what can be done to it.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{IpAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde::Deserialize;
use serde::de::DeserializeOwned;
pub use serde_json::{Value, json};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// The controller's address, as machines see it.
pub const GATEWAY: &str = "10.77.0.1";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cloud {
    Aws,
    Gcp,
    Oci,
    /// An EC2 that was written elsewhere. Of the faults, it has only those of calls, boots and instances.
    Moto,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Shape {
    pub name: String,
    pub vcpus: u32,
    pub cores: u32,
    pub memory_mib: u64,
    pub gpus: u64,
}

#[derive(Debug, Deserialize)]
pub struct Description {
    control: String,
    /// The blueprint's `cloud:`.
    pub cloud: Value,
    /// Variables that lead to dummy credentials.
    pub environment: BTreeMap<String, String>,
    pub zones: [String; 2],
    pub small: Shape,
    pub high_memory: Shape,
    pub arm: Shape,
    pub gpu: Shape,
    pub gives_spot_notice: bool,
    pub has_prices: bool,
    /// Keys that a pool needs beside `placement: compact`.
    pub compact_pool: Value,
}

/// The truth about an instance, whatever listings say.
#[derive(Clone, Debug, Deserialize)]
pub struct Instance {
    pub id: String,
    pub shape: Shape,
    pub zone: String,
    pub market: String,
    pub tags: BTreeMap<String, String>,
    pub user_data: String,
    pub group: Option<String>,
    pub address: IpAddr,
    /// `pending`, `running`, `stopped`, `ending` or `ended`.
    pub state: String,
    pub cause: Option<String>,
    pub console: String,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Call {
    /// Seconds since the epoch.
    pub at: f64,
    pub kind: String,
    pub action: String,
    /// `over-limit` if it broke one of the real API's rate limits.
    pub outcome: String,
}

/// It ends, with its machines, when it is dropped or this process dies.
pub struct Rig {
    pub cloud: Cloud,
    pub about: Description,
    child: Child,
}

impl Rig {
    /// On loopback. Its instances run nothing.
    pub fn start(cloud: Cloud) -> Self {
        Self::spawn(cloud, &[])
    }

    /// Its instances run their user data. This takes root, and a network namespace of the caller's own.
    /// Machines can write in `shared` alone, and start with a copy of what is in `image`.
    pub fn with_machines(cloud: Cloud, shared: &Path, image: &Path) -> Self {
        Self::spawn(cloud, &["--share".as_ref(), shared, "--image".as_ref(), image])
    }

    /// The same on moto, as an account in which OpenTofu can make heads that boot. This fills `image`.
    pub fn with_foundation(shared: &Path, image: &Path) -> Self {
        let packages = std::env::var_os("DROVER_GUEST_PACKAGES").expect("run this by scripts/test");
        for folder in [PathBuf::from(packages), Path::new(ROOT).join("rigs/rig/stock")] {
            assert!(Command::new("cp").arg("-aT").args([&folder, image]).status().unwrap().success());
        }
        Self::spawn_as(Cloud::Moto, "foundation", &["--share".as_ref(), shared, "--image".as_ref(), image])
    }

    fn spawn(cloud: Cloud, options: &[&Path]) -> Self {
        Self::spawn_as(cloud, &format!("{cloud:?}").to_lowercase(), options)
    }

    fn spawn_as(cloud: Cloud, name: &str, options: &[&Path]) -> Self {
        let python = python();
        let mut command = Command::new(&python);
        command.args(["-m", "rig", name]).args(options);
        command.current_dir(Path::new(ROOT).join("rigs")).env_clear();
        command.env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap_or_else(|error| {
            panic!(
                "cannot run {}, which scripts/test installs (or set DROVER_RIG_ENV): {error}",
                python.display()
            )
        });
        let mut line = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let about =
            serde_json::from_str(&line).unwrap_or_else(|error| panic!("the rig did not start: {error}"));
        Self { cloud, about, child }
    }

    /// Injects a fault, or does anything else that has no result.
    #[track_caller]
    pub fn tell(&self, name: &str, arguments: Value) {
        self.ask::<()>(name, arguments);
    }

    #[track_caller]
    pub fn ask<T: DeserializeOwned>(&self, name: &str, arguments: Value) -> T {
        let reply = self.post(name, &arguments.to_string()).expect("the rig answers");
        let (head, body) = reply.split_once("\r\n\r\n").expect("the reply has a body");
        assert!(head.starts_with("HTTP/1.1 200"), "{name} {arguments}: {body}");
        serde_json::from_str(body).unwrap()
    }

    fn post(&self, name: &str, body: &str) -> std::io::Result<String> {
        let mut stream = TcpStream::connect(self.about.control.trim_start_matches("http://"))?;
        let request = format!("POST /{name} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        stream.write_all(request.as_bytes())?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply).map(|_| reply)
    }

    /// Ends every fault.
    pub fn clear(&self) {
        self.tell("clear", json!({}));
    }

    /// All that there have been, in order of launch.
    pub fn instances(&self) -> Vec<Instance> {
        self.ask("instances", json!({}))
    }

    /// Those that have not ended.
    pub fn existing(&self) -> Vec<Instance> {
        self.instances().into_iter().filter(|instance| instance.state != "ended").collect()
    }

    pub fn groups(&self) -> Vec<Value> {
        self.ask("groups", json!({}))
    }

    pub fn calls(&self) -> Vec<Call> {
        self.ask("calls", json!({}))
    }

    pub fn calls_that_were(&self, outcome: &str) -> usize {
        self.calls().iter().filter(|call| call.outcome == outcome).count()
    }

    /// A blueprint of this cloud, as JSON, which is also YAML. `rest` is merged into it.
    pub fn blueprint(&self, rest: Value) -> String {
        let mut blueprint = json!({ "name": "test", "cloud": self.about.cloud });
        merge(&mut blueprint, rest);
        format!("{blueprint:#}")
    }

    /// For `blueprint`: more keys of the cloud's own mapping.
    pub fn account(&self, keys: Value) -> Value {
        let vendors = self.about.cloud.as_object().expect("a mapping").keys();
        vendors.map(|vendor| (vendor.clone(), keys.clone())).collect()
    }

    /// The last calls, and each instance with the end of its console.
    pub fn report(&self) -> String {
        let calls = self.calls();
        let calls = calls[calls.len().saturating_sub(20)..].iter().map(|call| format!("{call:?}\n"));
        let instances = self.instances().into_iter().take(20).map(|it| {
            let console = Vec::from_iter(it.console.lines());
            let console = console[console.len().saturating_sub(20)..].join("\n  ");
            let Instance { id, zone, market, state, cause, .. } = &it;
            format!("{id}: {market} {} in {zone}, {state} ({cause:?})\n  {console}\n", it.shape.name)
        });
        calls.chain(instances).collect()
    }
}

/// Mappings are joined, and anything else is replaced.
pub fn merge(base: &mut Value, more: Value) {
    match (base, more) {
        (Value::Object(base), Value::Object(more)) => {
            more.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (base, more) => *base = more,
    }
}

/// That of the environment which `scripts/python-env` makes.
pub fn python() -> PathBuf {
    let variable = |name| std::env::var_os(name).map(|path| Path::new(ROOT).join(path));
    let target = || variable("CARGO_TARGET_DIR").unwrap_or_else(|| Path::new(ROOT).join("target"));
    variable("DROVER_RIG_ENV").unwrap_or_else(|| target().join("rig-env")).join("bin/python")
}

impl Drop for Rig {
    fn drop(&mut self) {
        let is_alive = matches!(self.child.try_wait(), Ok(None));
        if std::thread::panicking() && is_alive {
            eprintln!("{}", self.report());
        }
        // Waiting closes its input first. It fails if a double raised an exception, which it prints.
        let status = self.child.wait().unwrap();
        assert!(status.success() || std::thread::panicking(), "the rig ended with {status}");
    }
}
