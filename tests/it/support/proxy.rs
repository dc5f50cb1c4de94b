//! A forward proxy that sends everything to one loopback port, whatever host was asked for.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

/// A name that never resolves, so a client that reaches it has used the proxy.
pub const PROXIED_HOST: &str = "site.invalid";

pub struct Proxy {
    pub url: String,
    requests: Arc<AtomicUsize>,
    tunnels: Arc<Mutex<BTreeSet<String>>>,
}

impl Proxy {
    pub fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            requests: Arc::default(),
            tunnels: Arc::default(),
        };
        let (requests, tunnels) = (proxy.requests.clone(), proxy.tunnels.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                requests.fetch_add(1, Ordering::SeqCst);
                let tunnels = tunnels.clone();
                thread::spawn(move || relay(client, port, &tunnels));
            }
        });
        proxy
    }

    /// How many connections it has had.
    pub fn requests(&self) -> usize {
        self.requests.load(Ordering::SeqCst)
    }

    /// Each `HOST:PORT` that a client has asked for with `CONNECT`, in order.
    pub fn tunnels(&self) -> Vec<String> {
        self.tunnels.lock().unwrap().iter().cloned().collect()
    }
}

fn relay(mut client: TcpStream, port: u16, tunnels: &Mutex<BTreeSet<String>>) -> io::Result<u64> {
    let mut from_client = BufReader::new(client.try_clone()?);
    if from_client.fill_buf()?.starts_with(b"CONNECT") {
        let mut lines = (&mut from_client).lines().map_while(Result::ok);
        let target = lines.next().and_then(|line| Some(line.split(' ').nth(1)?.to_owned()));
        tunnels.lock().unwrap().extend(target);
        lines.find(String::is_empty);
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    }
    let mut server = TcpStream::connect(("127.0.0.1", port))?;
    let mut from_server = server.try_clone()?;
    thread::spawn(move || {
        io::copy(&mut from_server, &mut client).and_then(|_| client.shutdown(Shutdown::Both))
    });
    io::copy(&mut from_client, &mut server)
}
