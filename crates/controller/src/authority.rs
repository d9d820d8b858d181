//! The cluster's own certificate authority. Its key is part of the state.

use anyhow::Result;
use drover_model::{NodeName, Timestamp};
use drover_store::Store;
use drover_wire::tls::{CONTROLLER_NAME, Identity};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    PKCS_ECDSA_P256_SHA256, PublicKeyData, SignatureAlgorithm,
};
use serde::{Deserialize, Serialize};

const KIND: &str = "authority";
const NAME: &str = "cluster";

/// Certificates are valid from 1975, and a controller's never expires, so only the leader's clock matters.
#[derive(Clone, Serialize, Deserialize)]
pub struct Authority {
    pub root: Identity,
    /// Every controller shows this one.
    pub controller: Identity,
}

/// A point on P-256, as `tls::new_key` gives it.
struct PublicKey<'a>(&'a [u8]);

impl PublicKeyData for PublicKey<'_> {
    fn der_bytes(&self) -> &[u8] {
        self.0
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        &PKCS_ECDSA_P256_SHA256
    }
}

fn named(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

fn root_params() -> CertificateParams {
    let mut params = named("Drover authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params
}

impl Authority {
    pub fn load(store: &Store) -> Result<Option<Self>> {
        Ok(store.entry(KIND, NAME)?)
    }

    pub fn load_or_create(store: &mut Store) -> Result<Self> {
        if let Some(authority) = Self::load(store)? {
            return Ok(authority);
        }
        let new_key = || KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256);
        let (root_key, key) = (new_key()?, new_key()?);
        let mut params = CertificateParams::new([CONTROLLER_NAME.to_owned()])?;
        params.extended_key_usages =
            vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        let identity = |certificate: rcgen::Certificate, key: &KeyPair| Identity {
            certificate: certificate.der().to_vec().into(),
            key: key.serialize_der().into(),
        };
        let authority = Self {
            root: identity(root_params().self_signed(&root_key)?, &root_key),
            controller: identity(params.signed_by(&key, &Issuer::new(root_params(), &root_key))?, &key),
        };
        store.put_entry(KIND, NAME, Some(&authority))?;
        Ok(authority)
    }

    /// A certificate that can only dial, so that no host can pose as a controller.
    pub fn certify(&self, host: &NodeName, public_key: &[u8], expires: Timestamp) -> Result<Vec<u8>> {
        let mut params = named(host.as_str());
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        params.not_after = rcgen::date_time_ymd(1970, 1, 1) + expires.since(Timestamp(0));
        let issuer = Issuer::new(root_params(), KeyPair::try_from(&self.root.key[..])?);
        Ok(params.signed_by(&PublicKey(public_key), &issuer)?.der().to_vec())
    }
}
