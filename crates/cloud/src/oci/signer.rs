//! OCI's request signatures.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimePrinter;
use reqwest::{Client, Method, RequestBuilder, Url};
use ring::signature::RsaKeyPair;
use sha2::{Digest, Sha256};

use crate::http::rejected;
use crate::provider::Result;
use crate::signing;

const TARGET: &str = "(request-target)";

pub struct Signer {
    pub key_id: String,
    pub key: Arc<RsaKeyPair>,
    /// The federation server alone takes signatures without it.
    pub signs_host: bool,
}

/// PKCS#1 or PKCS#8. The error goes after the key's name.
pub fn read_key(pem: &str) -> std::result::Result<Arc<RsaKeyPair>, String> {
    if pem.contains("BEGIN ENCRYPTED") || pem.contains("4,ENCRYPTED") {
        return Err(
            "has a pass phrase: make a copy without one (`openssl pkey -in KEY -out COPY`), and name \
                    that as `key_file`"
                .into(),
        );
    }
    let key = signing::key_from_pem(pem).ok_or("holds no RSA private key in PEM form")?;
    key.map(Arc::new).map_err(|error| format!("is not an RSA key of 2,048 to 4,096 bits ({error})"))
}

impl Signer {
    pub fn headers(
        &self,
        method: &Method,
        url: &Url,
        body: Option<&[u8]>,
        now: Timestamp,
    ) -> Result<Vec<(&'static str, String)>> {
        let date = DateTimePrinter::new().timestamp_to_rfc9110_string(&now).map_err(rejected)?;
        let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
        let target = format!("{} {}{query}", method.as_str().to_lowercase(), url.path());
        let mut headers = vec![("date", date), (TARGET, target)];
        if self.signs_host {
            let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
            headers.push(("host", format!("{}{port}", url.host_str().unwrap_or_default())));
        }
        if let Some(body) = body {
            headers.push(("content-length", body.len().to_string()));
            headers.push(("content-type", "application/json".into()));
            headers.push(("x-content-sha256", STANDARD.encode(Sha256::digest(body))));
        }
        let text = Vec::from_iter(headers.iter().map(|(name, value)| format!("{name}: {value}"))).join("\n");
        let signature =
            signing::signature(&self.key, &text).ok_or_else(|| rejected("cannot sign the request"))?;
        let authorization = format!(
            r#"Signature algorithm="rsa-sha256",headers="{}",keyId="{}",signature="{}",version="1""#,
            Vec::from_iter(headers.iter().map(|(name, _)| *name)).join(" "),
            self.key_id,
            STANDARD.encode(signature),
        );
        headers.retain(|(name, _)| *name != TARGET);
        headers.push(("authorization", authorization));
        Ok(headers)
    }

    pub fn request(
        &self,
        client: &Client,
        method: &Method,
        url: &Url,
        body: Option<&[u8]>,
    ) -> Result<RequestBuilder> {
        let mut request = client.request(method.clone(), url.clone()).header("accept", "application/json");
        for (name, value) in self.headers(method, url, body, Timestamp::now())? {
            request = request.header(name, value);
        }
        Ok(match body {
            Some(body) => request.body(body.to_vec()),
            None => request,
        })
    }
}
