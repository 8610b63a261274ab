//! A TCP proxy that makes a server on loopback seem distant. It uses threads, since tokio's timers count milliseconds.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

/// Gives the port of a proxy that adds `round_trip` to each exchange with the server on the port `server`.
pub fn start(server: u16, round_trip: Duration) -> io::Result<u16> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let port = listener.local_addr()?.port();
    thread::spawn(move || listener.incoming().try_for_each(|client| connect(client?, server, round_trip)));
    Ok(port)
}

/// All of the delay is on the way back, which neither end can tell, and which takes fewer threads.
fn connect(client: TcpStream, server: u16, delay: Duration) -> io::Result<()> {
    let server = TcpStream::connect(("127.0.0.1", server))?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let mut requests = client.try_clone()?;
    let mut to_server = server.try_clone()?;
    thread::spawn(move || {
        let copied = io::copy(&mut requests, &mut to_server);
        to_server.shutdown(Shutdown::Both).and(copied)
    });
    let (in_flight, arriving) = mpsc::channel();
    thread::spawn(move || receive(server, delay, &in_flight));
    thread::spawn(move || deliver(&arriving, client));
    Ok(())
}

fn receive(mut server: TcpStream, delay: Duration, in_flight: &mpsc::Sender<(Instant, Vec<u8>)>) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        let length = server.read(&mut buffer)?;
        if length == 0 || in_flight.send((Instant::now() + delay, buffer[..length].to_vec())).is_err() {
            return Ok(());
        }
    }
}

fn deliver(arriving: &mpsc::Receiver<(Instant, Vec<u8>)>, mut client: TcpStream) -> io::Result<()> {
    for (due, bytes) in arriving {
        thread::sleep(due.saturating_duration_since(Instant::now()));
        client.write_all(&bytes)?;
    }
    client.shutdown(Shutdown::Both)
}
