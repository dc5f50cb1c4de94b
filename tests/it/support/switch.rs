//! One address that leads to whichever server a test says, as a load balancer's does.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

pub struct Switch {
    pub address: String,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Default)]
struct Shared {
    target: String,
    clients: Vec<TcpStream>,
    sent: Vec<u8>,
}

impl Switch {
    pub fn to(target: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let switch = Self { address, shared: Arc::default() };
        switch.lead_to(target);
        let shared = switch.shared.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let shared = shared.clone();
                thread::spawn(move || {
                    let _ = relay(&client, &shared);
                    client.shutdown(Shutdown::Both)
                });
            }
        });
        switch
    }

    /// Sends new connections to `target`. Those that are open stay where they are.
    pub fn lead_to(&self, target: &str) {
        self.shared.lock().unwrap().target = target.to_owned();
    }

    pub fn cut_connections(&self) {
        for client in self.shared.lock().unwrap().clients.drain(..) {
            let _ = client.shutdown(Shutdown::Both);
        }
    }

    /// All that clients have sent.
    pub fn sent(&self) -> String {
        String::from_utf8_lossy(&self.shared.lock().unwrap().sent).into_owned()
    }
}

fn relay(mut client: &TcpStream, shared: &Mutex<Shared>) -> io::Result<()> {
    let target = {
        let mut shared = shared.lock().unwrap();
        shared.clients.push(client.try_clone()?);
        shared.target.clone()
    };
    let mut server = TcpStream::connect(target)?;
    let (mut from_server, mut to_client) = (server.try_clone()?, client.try_clone()?);
    thread::spawn(move || {
        let _ = io::copy(&mut from_server, &mut to_client);
        to_client.shutdown(Shutdown::Both)
    });
    let mut buffer = [0; 16 << 10];
    while let Ok(count @ 1..) = client.read(&mut buffer) {
        shared.lock().unwrap().sent.extend(&buffer[..count]);
        server.write_all(&buffer[..count])?;
    }
    server.shutdown(Shutdown::Both)
}
