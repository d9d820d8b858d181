//! Name look-ups that hang, inside a namespace.

use std::net::{ToSocketAddrs, UdpSocket};
use std::path::Path;
use std::thread::JoinHandle;
use std::time::Duration;

use super::namespace::Mount;
use super::{Cluster, assert_has};

/// The only name server of this namespace. It takes questions and answers none.
pub struct DeafResolver {
    socket: UdpSocket,
    look_up: JoinHandle<bool>,
    _mounts: [Mount; 2],
}

impl DeafResolver {
    const OUR_NAME: &str = "hangs-for-the-test";

    /// Returns once a look-up has been seen to hang.
    pub fn install(cluster: &Cluster) -> Self {
        let socket = UdpSocket::bind("127.0.0.1:53").unwrap();
        let files = [
            ("resolv.conf", "nameserver 127.0.0.1\noptions timeout:30 attempts:5\n"),
            ("nsswitch.conf", "passwd: files\ngroup: files\nhosts: dns\n"),
        ];
        let mounts = files.map(|(name, text)| {
            cluster.write(name, text);
            Mount::bind(&cluster.path(name), &Path::new("/etc").join(name))
        });
        let name = format!("{}.example", Self::OUR_NAME);
        let look_up = std::thread::spawn(move || (name, 0).to_socket_addrs().is_ok());
        let resolver = Self { socket, look_up, _mounts: mounts };
        resolver.socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        assert_has(&resolver.next_question().expect("look-ups come to this resolver"), Self::OUR_NAME);
        std::thread::sleep(Duration::from_secs(2));
        assert!(!resolver.look_up.is_finished(), "look-ups do not hang here");
        resolver
    }

    fn next_question(&self) -> Option<String> {
        let mut packet = [0; 512];
        let length = self.socket.recv(&mut packet).ok()?;
        Some(String::from_utf8_lossy(&packet[..length]).into_owned())
    }

    pub fn questions_from_others(&self) -> Vec<String> {
        self.socket.set_nonblocking(true).unwrap();
        std::iter::from_fn(|| self.next_question()).filter(|text| !text.contains(Self::OUR_NAME)).collect()
    }
}
