//! TLS for task I/O between hosts, under a key that `srun` makes for one step and never shows.
//!
//! A node trusts the one certificate that came with its launch, and then shows the step's secret inside
//! the session. It does no I/O, since one side blocks and the other never does.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;

use rustls::client::Resumption;
use rustls::pki_types::{PrivatePkcs8KeyDer, ServerName};
use rustls::version::TLS13;
use rustls::{ClientConfig, ClientConnection, Connection, ServerConfig, ServerConnection};
use serde_bytes::ByteBuf;

use crate::tls::{provider, roots};

const NAME: &str = "step.drover.invalid";

pub struct StepKey {
    pub certificate: ByteBuf,
    config: Arc<ServerConfig>,
}

impl StepKey {
    /// The certificate is good at any date, so the hosts' clocks do not matter.
    pub fn generate() -> io::Result<Self> {
        let made = rcgen::generate_simple_self_signed([NAME.to_owned()]).map_err(io::Error::other)?;
        let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&TLS13])
            .and_then(|it| {
                it.with_no_client_auth().with_single_cert(vec![made.cert.der().clone()], key.into())
            })
            .map_err(io::Error::other)?;
        config.send_tls13_tickets = 0;
        Ok(Self { certificate: made.cert.der().to_vec().into(), config: Arc::new(config) })
    }

    pub fn accept(&self) -> io::Result<Cipher> {
        ServerConnection::new(self.config.clone()).map(Cipher::new).map_err(io::Error::other)
    }
}

/// One end of one connection.
pub struct Cipher(Box<Connection>);

impl Cipher {
    fn new(connection: impl Into<Connection>) -> Self {
        let mut connection = Box::new(connection.into());
        // What is sealed is taken out at once.
        connection.set_buffer_limit(None);
        Self(connection)
    }

    pub fn dial(certificate: &[u8]) -> io::Result<Self> {
        let mut config = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&TLS13])
            .map_err(io::Error::other)?
            .with_root_certificates(roots(certificate)?)
            .with_no_client_auth();
        config.resumption = Resumption::disabled();
        let name = ServerName::try_from(NAME).map_err(io::Error::other)?;
        ClientConnection::new(Arc::new(config), name).map(Self::new).map_err(io::Error::other)
    }

    /// Appends all that is due to be sent. Until the handshake is over, `plain` is held back.
    pub fn seal(&mut self, plain: &[u8], sealed: &mut Vec<u8>) {
        // With no limit and a vector to write to, neither can fail.
        let _ = self.0.writer().write_all(plain);
        while self.0.wants_write() && self.0.write_tls(sealed).is_ok() {}
    }

    /// Appends the contents of each record that is whole and genuine. After an error, nothing more is.
    pub fn open(&mut self, mut sealed: &[u8], plain: &mut Vec<u8>) -> io::Result<()> {
        while !sealed.is_empty() {
            if self.0.read_tls(&mut sealed)? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            self.0.process_new_packets().map_err(|error| io::Error::new(ErrorKind::InvalidData, error))?;
            match self.0.reader().read_to_end(plain) {
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &[u8] = b"the secret of the step";

    fn said(from: &mut Cipher, plain: &[u8]) -> Vec<u8> {
        let mut sealed = Vec::new();
        from.seal(plain, &mut sealed);
        sealed
    }

    /// Both ends, and all that the node put on the wire in showing the secret.
    fn connect(key: &StepKey, trusted: &StepKey) -> io::Result<(Cipher, Cipher, Vec<u8>)> {
        let (mut node, mut srun, mut heard) =
            (Cipher::dial(&trusted.certificate)?, key.accept()?, Vec::new());
        let first = said(&mut node, SECRET);
        srun.open(&first, &mut heard)?;
        node.open(&said(&mut srun, b""), &mut heard)?;
        let second = said(&mut node, b"");
        srun.open(&second, &mut heard)?;
        assert_eq!(heard, SECRET);
        Ok((node, srun, [first, second].concat()))
    }

    /// SEC-4
    #[test]
    fn the_secret_is_not_on_the_wire_and_a_recording_or_another_steps_key_is_refused() {
        let [key, other] = [(); 2].map(|()| StepKey::generate().unwrap());
        let (.., recording) = connect(&key, &key).unwrap();
        assert!(!recording.windows(SECRET.len()).any(|window| window == SECRET));
        let mut heard = Vec::new();
        assert!(key.accept().unwrap().open(&recording, &mut heard).is_err() && heard.is_empty());
        assert!(connect(&other, &key).is_err());
    }

    /// SEC-3
    #[test]
    fn a_message_with_a_byte_added_removed_or_changed_is_rejected_whole() {
        let key = StepKey::generate().unwrap();
        let damages: [fn(&mut Vec<u8>, usize); 3] = [
            |bytes, at| bytes.insert(at, !bytes[at]),
            |bytes, at| _ = bytes.remove(at),
            |bytes, at| bytes[at] ^= 1,
        ];
        // The record's length, its contents and its tag. Its outer type and version carry nothing in TLS 1.3.
        for (at, damage) in [4, 6, 20].into_iter().flat_map(|at| damages.map(|damage| (at, damage))) {
            let (mut node, mut srun, _) = connect(&key, &key).unwrap();
            let (mut sealed, mut heard) = (said(&mut node, b"message"), Vec::new());
            damage(&mut sealed, at);
            sealed.extend(said(&mut node, &[0; 1 << 16]));
            assert!(srun.open(&sealed, &mut heard).is_err() && heard.is_empty(), "byte {at}");
        }
    }
}
