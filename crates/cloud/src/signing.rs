//! RSA signatures with SHA-256, which Google and Oracle both take.

use ring::error::KeyRejected;
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;

/// `None` if the text holds neither PKCS#1 nor PKCS#8.
pub fn key_from_pem(pem: &str) -> Option<Result<RsaKeyPair, KeyRejected>> {
    match PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok()? {
        PrivateKeyDer::Pkcs1(der) => Some(RsaKeyPair::from_der(der.secret_pkcs1_der())),
        PrivateKeyDer::Pkcs8(der) => Some(RsaKeyPair::from_pkcs8(der.secret_pkcs8_der())),
        _ => None,
    }
}

pub fn signature(key: &RsaKeyPair, text: &str) -> Option<Vec<u8>> {
    let mut signature = vec![0; key.public().modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), text.as_bytes(), &mut signature).ok()?;
    Some(signature)
}
