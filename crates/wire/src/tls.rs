//! Mutual TLS under the cluster's own authority.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use drover_model::Timestamp;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tokio::io::{ReadHalf, WriteHalf};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::frame::{self, Receiver};
use crate::remote::{Greeting, Response};

/// Every controller's certificate has this name, so that trust does not depend on addresses or on DNS.
pub const CONTROLLER_NAME: &str = "controller.drover.invalid";

/// A certificate and its private key, both in DER.
#[derive(Clone, Serialize, Deserialize)]
pub struct Identity {
    pub certificate: ByteBuf,
    pub key: ByteBuf,
}

impl Identity {
    /// The certificate's `notAfter`: the second half of the fifth part of its first part (RFC 5280).
    pub fn expires(&self) -> Option<Timestamp> {
        let part = |der: Vec<u8>, at: usize| {
            let parts = yasna::parse_der(&der, |whole| whole.collect_sequence_of(|part| part.read_der()));
            parts.ok()?.into_iter().nth(at)
        };
        let end = [0, 4, 1].into_iter().try_fold(self.certificate.to_vec(), part)?;
        let time = yasna::parse_der(&end, |time| Ok(*time.read_utctime()?.datetime()))
            .or_else(|_| yasna::parse_der(&end, |time| Ok(*time.read_generalized_time()?.datetime())));
        Some(Timestamp::from_seconds(time.ok()?.unix_timestamp()))
    }

    fn parts(&self) -> (Vec<CertificateDer<'static>>, rustls::pki_types::PrivateKeyDer<'static>) {
        (vec![self.certificate.to_vec().into()], PrivatePkcs8KeyDer::from(self.key.to_vec()).into())
    }
}

/// A new private key, and the public key for the authority to sign.
pub fn new_key() -> io::Result<(ByteBuf, ByteBuf)> {
    let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).map_err(io::Error::other)?;
    Ok((pair.serialize_der().into(), pair.public_key_raw().to_vec().into()))
}

pub(crate) fn roots(authority: &[u8]) -> io::Result<Arc<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    roots.add(authority.into()).map_err(io::Error::other)?;
    Ok(Arc::new(roots))
}

#[expect(deprecated, reason = "its successor adds post-quantum key exchange, and a far larger C build")]
pub(crate) fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// For servers outside the cluster, such as a cloud's.
pub fn public_client(roots: RootCertStore) -> Result<ClientConfig, rustls::Error> {
    let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

/// For clients outside the cluster, such as browsers.
pub fn public_acceptor(
    chain: Vec<CertificateDer<'static>>,
    key: rustls::pki_types::PrivateKeyDer<'static>,
) -> Result<TlsAcceptor, rustls::Error> {
    let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    Ok(Arc::new(builder.with_no_client_auth().with_single_cert(chain, key)?).into())
}

/// A peer may come without a certificate, as one that is joining does.
pub fn acceptor(authority: &[u8], own: &Identity) -> io::Result<TlsAcceptor> {
    let verifier = WebPkiClientVerifier::builder_with_provider(roots(authority)?, provider());
    let verifier = verifier.allow_unauthenticated().build().map_err(io::Error::other)?;
    let (chain, key) = own.parts();
    let config = ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&rustls::version::TLS13])
        .and_then(|builder| builder.with_client_cert_verifier(verifier).with_single_cert(chain, key));
    Ok(Arc::new(config.map_err(io::Error::other)?).into())
}

#[derive(Clone)]
pub struct Dialler(TlsConnector);

pub struct Connection {
    pub reader: Receiver<ReadHalf<TlsStream<TcpStream>>>,
    pub writer: WriteHalf<TlsStream<TcpStream>>,
    /// This host's address on the way to the controller.
    pub own_address: IpAddr,
}

impl Dialler {
    pub fn new(authority: &[u8], own: Option<&Identity>) -> io::Result<Self> {
        let builder = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .map_err(io::Error::other)?
            .with_root_certificates(roots(authority)?);
        let config = match own.map(Identity::parts) {
            Some((chain, key)) => builder.with_client_auth_cert(chain, key).map_err(io::Error::other)?,
            None => builder.with_no_client_auth(),
        };
        Ok(Self(Arc::new(config).into()))
    }

    /// Connects and gets the first response. A refusal is a `PermissionDenied` error. The caller bounds the wait.
    pub async fn greet(&self, address: &str, greeting: &Greeting) -> io::Result<(Connection, Response)> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let own_address = stream.local_addr()?.ip();
        let name = ServerName::try_from(CONTROLLER_NAME).map_err(io::Error::other)?;
        let (reader, mut writer) = tokio::io::split(self.0.connect(name, stream).await.map_err(explain)?);
        frame::send(&mut writer, greeting).await?;
        let mut reader = Receiver::new(reader);
        match reader.next().await.map_err(|error| explain(error.into()))? {
            None => Err(io::ErrorKind::UnexpectedEof.into()),
            Some(Response::Refused(reason)) => Err(io::Error::new(io::ErrorKind::PermissionDenied, reason)),
            Some(response) => Ok((Connection { reader, writer, own_address }, response)),
        }
    }
}

fn explain(error: io::Error) -> io::Error {
    let reason = match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(_)) => "it is another cluster's controller",
        Some(rustls::Error::AlertReceived(rustls::AlertDescription::CertificateExpired)) => {
            "this host's certificate has expired; join again with a new token"
        }
        _ => return error,
    };
    io::Error::new(io::ErrorKind::PermissionDenied, reason)
}
