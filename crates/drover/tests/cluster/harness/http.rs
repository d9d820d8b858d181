//! A client of the cluster's HTTP server, which is `curl`.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

use super::Cluster;

#[derive(Clone)]
pub struct Api {
    pub url: String,
    pub token: String,
}

impl Cluster {
    /// With a token of the user who runs the tests.
    pub fn api(&self) -> Api {
        self.api_with("")
    }

    /// With a token from these words of `scontrol token`, such as `username=bin`.
    pub fn api_with(&self, words: &str) -> Api {
        let url = self.ok(r#"eval "$(drover env)"; echo $SLURMRESTD_URL"#);
        Api { url, token: self.ok(&format!("scontrol token {words}")).replace("SLURM_JWT=", "") }
    }
}

impl Api {
    /// The status and the text of the reply. `options` are `curl`'s.
    pub fn curl(&self, path: &str, options: &[&str], body: &[u8]) -> (u16, String) {
        let mut curl = Command::new("curl");
        curl.args(["-sg", "--noproxy", "*", "--path-as-is", "-m60", "-w%{http_code}"]).args(options);
        curl.arg(format!("-HX-SLURM-USER-TOKEN: {}", self.token)).arg(format!("{}{path}", self.url));
        curl.args((!body.is_empty()).then_some(["--data-binary", "@-"]).into_iter().flatten());
        let mut curl = curl.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        curl.stdin.take().unwrap().write_all(body).unwrap();
        let mut text = String::from_utf8_lossy(&curl.wait_with_output().unwrap().stdout).into_owned();
        (text.split_off(text.len() - 3).parse().unwrap(), text)
    }

    /// `line` is as `GET /slurm/v0.0.42/jobs`. A null body is none.
    #[track_caller]
    pub fn send(&self, line: &str, body: Value) -> (u16, Value) {
        let ((method, path), text) = (line.split_once(' ').unwrap(), body.to_string());
        let body = if body.is_null() { &[] } else { text.as_bytes() };
        let (status, text) = self.curl(path, &["-X", method, "-HContent-Type: application/json"], body);
        (status, serde_json::from_str(&text).unwrap_or_else(|_| panic!("{line} gave {status}: {text}")))
    }

    /// The reply to a request that must succeed.
    #[track_caller]
    pub fn ok(&self, line: &str, body: Value) -> Value {
        let (status, reply) = self.send(line, body);
        assert_eq!(status, 200, "{line}: {reply}");
        reply
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.ok(&format!("GET {path}"), Value::Null)
    }
}
