//! HTTP by hand, so that a test can send what a client library would not, and leave when it likes.

use std::io::{Read, Write};
use std::net::TcpStream;

use sandproof_protocol::read_json;
use serde_json::Value;

use crate::traces::PATIENCE;

pub const TOKEN: &str = "the-token-of-the-tests";
pub const EVALUATE: &str = "POST /v1/plugin-eval";

/// A request that is under way. Dropping it hangs up.
pub struct Call(pub TcpStream);

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    /// The status line and the headers, in lower case.
    pub head: String,
    pub body: Value,
}

pub fn bearer(token: &str) -> String {
    format!("Authorization: Bearer {token}\r\n")
}

impl Call {
    /// Sends a head. Each of `headers` ends its own line.
    pub fn open(address: &str, method_and_path: &str, headers: &str) -> Self {
        let mut stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(2 * PATIENCE)).unwrap();
        let head = format!("{method_and_path} HTTP/1.1\r\nHost: test\r\nConnection: close\r\n");
        stream.write_all(format!("{head}{headers}\r\n").as_bytes()).unwrap();
        Self(stream)
    }

    pub fn send(address: &str, method_and_path: &str, headers: &str, body: &[u8]) -> Self {
        let headers = format!("{headers}Content-Length: {}\r\n", body.len());
        let mut call = Self::open(address, method_and_path, &headers);
        call.0.write_all(body).unwrap();
        call
    }

    pub fn is_answered(&self) -> bool {
        use rustix::net::{RecvFlags, recv};
        recv(&self.0, &mut [0], RecvFlags::PEEK | RecvFlags::DONTWAIT).is_ok()
    }

    pub fn response(mut self) -> Response {
        let mut text = String::new();
        self.0.read_to_string(&mut text).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").expect("the server hung up unanswered");
        let (status, head) = (head[9..12].parse().unwrap(), head.to_lowercase());
        assert!(head.contains("content-type: application/json"), "{text}");
        Response { status, head, body: read_json(body.as_bytes()).unwrap() }
    }

    #[track_caller]
    pub fn report(self) -> Value {
        let response = self.response();
        assert_eq!(response.status, 200, "{response:?}");
        response.body
    }
}
