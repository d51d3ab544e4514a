//! A server on loopback that lasts as long as its test.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

pub struct Server {
    process: Child,
    pub address: SocketAddr,
}

impl Server {
    /// Runs the command that is made for a free address, and waits until it listens there.
    pub fn start(command: impl FnOnce(SocketAddr) -> Command) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let process = command(address).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let mut server = Self { process, address };
        server.wait_until(|| TcpStream::connect(address).is_ok());
        server
    }

    pub fn wait_until(&mut self, is_ready: impl Fn() -> bool) {
        let began = Instant::now();
        while !is_ready() {
            assert_eq!(self.process.try_wait().unwrap(), None, "the server ended");
            assert!(began.elapsed() < Duration::from_secs(120), "the server did not start");
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
