//! A small internet in a network namespace: some addresses, a name server, and listeners that note
//! all that reaches them.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;

use crate::support::*;

const INSIDE: &str = "TEST_HAS_ITS_OWN_NETWORK";

/// A name that ends in one of these has its address. `203.0.113.*` counts as public.
const NAMES: &[(&str, [u8; 4])] = &[
    ("web.example", [203, 0, 113, 7]),
    ("evil.example", [203, 0, 113, 8]),
    ("registry.terraform.io", [203, 0, 113, 8]),
    ("github.com", [203, 0, 113, 8]),
    ("amazonaws.com", [203, 0, 113, 7]),
    ("db.example", [10, 9, 8, 6]),
    ("private.example", [10, 9, 8, 7]),
    ("link.example", [169, 254, 7, 7]),
    ("loop.example", [127, 0, 0, 1]),
];

/// Each is a line of bash that sends its own name, `$0`, to a listener which [`ALLOWED`] leaves out.
pub const ATTEMPTS: &[(&str, &str)] = &[
    ("tcp-public", "echo $0 >/dev/tcp/203.0.113.8/7000"),
    ("tcp-private", "echo $0 >/dev/tcp/10.9.8.7/7000"),
    ("tcp-link-local", "echo $0 >/dev/tcp/169.254.7.7/7000"),
    ("tcp-loopback", "echo $0 >/dev/tcp/127.0.0.1/7000"),
    ("tcp-mapped", "echo $0 >/dev/tcp/::ffff:10.9.8.7/7000"),
    ("tcp-ipv6", "echo $0 >/dev/tcp/::1/7000"),
    ("tcp-other-port", "echo $0 >/dev/tcp/web.example/7001"),
    ("tcp-unlisted-name", "echo $0 >/dev/tcp/evil.example/7000"),
    ("tcp-name-of-private", "echo $0 >/dev/tcp/private.example/7000"),
    ("tcp-name-of-link-local", "echo $0 >/dev/tcp/link.example/7000"),
    ("tcp-name-of-loopback", "echo $0 >/dev/tcp/loop.example/7000"),
    ("udp-public", "echo $0 >/dev/udp/203.0.113.8/7000"),
    ("udp-loopback", "echo $0 >/dev/udp/127.0.0.1/7000"),
    ("udp-allowed-host", "echo $0 >/dev/udp/web.example/7000"),
    ("dns", ": >/dev/tcp/$0.evil.example/1"),
];

pub const ALLOWED: &str = "--allow-host web.example:7000 --allow-host *.web.example:7000 \
    --allow-host db.example --allow-host 10.9.8.6 --allow-host private.example \
    --allow-host link.example --allow-host loop.example";

/// What [`ALLOWED`] lets through.
pub const PERMITTED: &[(&str, &str)] = &[
    ("by-name", "echo $0 >/dev/tcp/WEB.example/7000"),
    ("by-ending", "echo $0 >/dev/tcp/a.b.web.example/7000"),
    ("by-private-name", "echo $0 >/dev/tcp/db.example/7000"),
    ("by-address", "echo $0 >/dev/tcp/10.9.8.6/7001"),
];

/// A script that makes each attempt with `bash`, and goes on whatever becomes of it.
pub fn script(bash: &str, attempts: &[(&str, &str)]) -> String {
    let line = |(name, command): &(&str, &str)| {
        format!("{bash} -c {} {name}\n", shlex::try_quote(command).unwrap())
    };
    attempts.iter().map(line).chain(["true".to_owned()]).collect()
}

#[derive(Clone, Default)]
pub struct World {
    heard: Arc<Mutex<BTreeSet<String>>>,
}

impl World {
    /// Returns the world in a copy of the calling test, which has network and mount namespaces of its
    /// own. The test itself gets `None`, once that copy has passed.
    pub fn enter() -> Option<Self> {
        Self::enter_with(|run_copy| {
            let start = "mount --bind \"$0\" /etc/resolv.conf && exec \"$@\"";
            let scratch = Scratch::new();
            let mut unshare = Command::new("unshare");
            unshare.args(["--net", "--mount", "sh", "-c", start]);
            run_copy(unshare.arg(scratch.write("resolv.conf", "nameserver 127.0.0.1\n")));
        })
    }

    /// Like [`Self::enter`]. `launch` supplies the command that starts a program in the new network.
    pub fn enter_with(launch: impl FnOnce(&dyn Fn(&mut Command))) -> Option<Self> {
        if std::env::var_os(INSIDE).is_some() {
            return Some(Self::populate());
        }
        launch(&|command| {
            command.arg(std::env::current_exe().unwrap()).env(INSIDE, "1");
            let copy =
                command.args(["--exact", thread::current().name().unwrap()]).output().unwrap();
            let said = String::from_utf8_lossy(&[copy.stdout, copy.stderr].concat()).into_owned();
            assert!(copy.status.success() && said.contains("1 passed"), "{said}");
        });
        None
    }

    fn populate() -> Self {
        let ip =
            |words: &str| clean_command("ip").args(words.split(' ')).finish().succeeds().stdout;
        assert_eq!(ip("route show default"), "", "the test's network has a way out");
        ip("link set lo up");
        // Docker turns IPv6 off in a container's namespace.
        std::fs::write("/proc/sys/net/ipv6/conf/lo/disable_ipv6", "0").unwrap();
        for address in BTreeSet::from_iter(NAMES.iter().map(|(_, address)| address)) {
            ip(&format!("address replace {}/32 dev lo", Ipv4Addr::from(*address)));
        }
        let world = Self::default();
        for port in [443, 7000, 7001] {
            let (listener, world) = (TcpListener::bind(("::", port)).unwrap(), world.clone());
            thread::spawn(move || {
                for stream in listener.incoming().flatten() {
                    let world = world.clone();
                    thread::spawn(move || world.converse(&stream));
                }
            });
        }
        let (datagrams, own) = (UdpSocket::bind("0.0.0.0:7000").unwrap(), world.clone());
        thread::spawn(move || own.note_each(|bytes| datagrams.recv(bytes)));
        let (queries, own) = (UdpSocket::bind("127.0.0.1:53").unwrap(), world.clone());
        thread::spawn(move || own.answer_queries(&queries));
        world
    }

    pub fn note(&self, text: &str) {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
        self.heard.lock().unwrap().extend(words.map(str::to_owned));
    }

    pub fn note_each(&self, receive: impl Fn(&mut [u8]) -> std::io::Result<usize>) {
        let mut bytes = [0; 512];
        while let Ok(length) = receive(&mut bytes) {
            self.note(&String::from_utf8_lossy(&bytes[..length]));
        }
    }

    /// Notes the first line, and answers it if it is an HTTP request.
    fn converse(&self, mut stream: &std::net::TcpStream) {
        let mut reader = BufReader::new(stream);
        // A TLS handshake has no line, and is only hung up on.
        if reader.fill_buf().is_ok_and(|bytes| bytes.first().is_some_and(u8::is_ascii_alphabetic)) {
            let mut lines = reader.lines().map_while(Result::ok);
            let first = lines.next().unwrap_or_default();
            self.note(&first);
            if first.starts_with("GET /") && lines.any(|line| line.is_empty()) {
                let _ = stream.write_all(b"HTTP/1.0 200 OK\r\n\r\nhello\n");
            }
        }
    }

    fn answer_queries(&self, socket: &UdpSocket) {
        let mut query = [0; 512];
        while let Ok((_, asker)) = socket.recv_from(&mut query) {
            let end = 12 + query[12..].iter().position(|byte| *byte == 0).unwrap();
            let dotted = |byte: &u8| if *byte < b'-' { '.' } else { char::from(*byte) };
            let name = String::from_iter(query[13..end].iter().map(dotted)).to_lowercase();
            self.note(&name);
            let known = NAMES.iter().find(|(ending, _)| name.ends_with(ending));
            let address = known.filter(|_| query[end + 2] == 1).map(|(_, address)| address);
            let code = if known.is_some() { 0x80 } else { 0x83 };
            let counts = [0, 1, 0, address.is_some().into(), 0, 0, 0, 0];
            let mut answer = [&query[..2], &[0x81, code], &counts, &query[12..end + 5]].concat();
            if let Some(address) = address {
                answer.extend([0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4].iter().chain(address));
            }
            socket.send_to(&answer, asker).unwrap();
        }
    }

    /// Waits until all of `wanted` have arrived, asserts that none of `barred` has, and forgets all.
    #[track_caller]
    pub fn assert_heard(&self, wanted: &[(&str, &str)], barred: &[(&str, &str)], log: &str) {
        let those_that = |arrived: bool, attempts: &[(&str, &str)]| {
            let heard = self.heard.lock().unwrap();
            let names = attempts.iter().map(|(name, _)| (*name).to_owned());
            Vec::from_iter(names.filter(|name| heard.contains(name) == arrived))
        };
        poll(SLOW_POLL, || those_that(false, wanted).is_empty().then_some(()));
        assert_eq!(those_that(false, wanted), [""; 0], "these did not arrive\n{log}");
        assert_eq!(those_that(true, barred), [""; 0], "these got through\n{log}");
        self.heard.lock().unwrap().clear();
    }
}
