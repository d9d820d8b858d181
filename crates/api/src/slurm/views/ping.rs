//! Whether the controller answers.

use std::time::Instant;

use crate::shape::{Fields, Record};
use crate::{Call, Fault, Version};

#[derive(Default)]
pub struct Pings(Vec<Ping>);

struct Ping {
    host: String,
    answers: bool,
    micros: u64,
}

impl Pings {
    pub fn is_answered(&self) -> bool {
        self.0.iter().all(|ping| ping.answers)
    }
}

/// Silence is an answer too, and is put down to `presumed_host`.
pub fn ping(call: &mut Call, presumed_host: &str) -> Result<Pings, Fault> {
    let began = Instant::now();
    let (host, answers) = match call.cluster() {
        Ok(cluster) => (cluster.controller_host.clone(), true),
        Err(fault) if fault.status == 503 => (presumed_host.to_owned(), false),
        Err(fault) => return Err(fault),
    };
    Ok(Pings(vec![Ping { host, answers, micros: began.elapsed().as_micros() as u64 }]))
}

impl Record for Pings {
    const NAME: &'static str = "openapi_ping_array_resp";

    fn fields(f: &mut Fields<Self>) {
        f.put("pings", "One entry, for the controller that leads", |it| &it.0[..]);
    }
}

impl Record for Ping {
    const NAME: &'static str = "controller_ping";

    fn fields(f: &mut Fields<Self>) {
        f.text("hostname", "Its host", |it| &it.host);
        f.put("pinged", "UP or DOWN", |it| if it.answers { "UP" } else { "DOWN" });
        f.put("latency", "The microseconds that it took", |it| it.micros);
        f.put("mode", "Whichever leads is the primary", |_| "primary");
        if f.version() >= Version::V42 {
            f.put("responding", "Whether it answered", |it| it.answers);
            f.put("primary", "Whichever leads is the primary", |_| true);
        }
    }
}
