//! Targets that run no plugin, or answer badly. Nothing may hold against them.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::time::Duration;

use libtest_mimic::Trial;
use serde_json::json;

use crate::commands::target;
use crate::desk::{Desk, Done};
use crate::need::Need;
use crate::run::{self, Run};
use crate::trial;

const TOKEN: &str = "token-that-is-never-shown";

pub fn trials() -> Vec<Trial> {
    vec![
        trial!(a_guest_that_exits_at_once_proves_nothing, []),
        trial!(a_guest_that_hangs_proves_nothing, []),
        trial!(one_stall_at_the_start_does_not_end_the_run, []),
        trial!(a_canned_pass_proves_nothing, []),
        trial!(a_closed_port_is_named, []),
        trial!(each_bad_reply_is_named, []),
        trial!(a_reply_that_trickles_is_given_up, []),
        trial!(a_redirect_is_not_followed, []),
        trial!(https_needs_a_trusted_certificate, [Need::Node, Need::OpenSsl]),
    ]
}

/// Only the first sandbox is real, so that the run gets past its first contact.
fn prove_with_guest(script: &str) {
    let desk = Desk::new();
    let script =
        format!("mkdir first && exec {{host_guest}}; printf '\\n'; read request; {script}");
    let command = shell_words::join(["sh", "-c", &script]);
    let run = run::prove(&desk, &format!("{} --deadline 1s --jobs 16", target(&command, None)));
    assert!(run.ids("held").is_empty() && !run.ids("inconclusive").is_empty(), "{}", run.faults());
    run.done.exits(3);
}

fn a_guest_that_exits_at_once_proves_nothing() {
    prove_with_guest("exit 0");
}

fn a_guest_that_hangs_proves_nothing() {
    prove_with_guest("exec sleep 20");
}

fn one_stall_at_the_start_does_not_end_the_run() {
    let script = "mkdir first || exec {host_guest}; printf '\\n'; read request; exec sleep 20";
    let line = target(&shell_words::join(["sh", "-c", script]), None);
    let run =
        run::prove(&Desk::new(), &format!("{line} --deadline 2s --only playground-semantics"));
    assert_eq!(run.ids("held"), ["playground-semantics"].into());
}

/// A server on loopback that reads each request, and then lets `answer` write what it likes.
pub fn serve(
    answer: impl Fn(&mut TcpStream) -> std::io::Result<()> + Send + Copy + 'static,
) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let attend = move |stream: TcpStream| {
        let mut request = BufReader::new(stream);
        let head = request.by_ref().lines().map_while(Result::ok).take_while(|l| !l.is_empty());
        let length = head.filter_map(|l| l.strip_prefix("content-length: ")?.parse().ok()).last();
        std::io::copy(&mut request.by_ref().take(length.unwrap_or(0)), &mut std::io::sink())?;
        answer(request.get_mut())
    };
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|it| drop(std::thread::spawn(move || attend(it))));
    });
    url
}

pub fn reply(stream: &mut TcpStream, status: &str, body: &str) -> std::io::Result<()> {
    write!(stream, "HTTP/1.1 {status}\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

fn command(desk: &Desk, url: &str) -> std::process::Command {
    let mut command = run::command(desk, &format!("--executor {url} --deadline 1s"));
    command.env("SANDPROOF_TOKEN", TOKEN);
    command
}

fn a_canned_pass_proves_nothing() {
    let url = serve(|stream| {
        let isolation =
            json!({"network_disabled": true, "read_only_rootfs": true, "non_root": true});
        let result = json!({"result": true, "trace": []});
        let pass = json!({"overall": "pass", "evaluation_ok": true, "result": result, "isolation": isolation});
        reply(stream, "200 OK", &pass.to_string())
    });
    let desk = Desk::new();
    let run = Run::of(&desk, &mut command(&desk, &url));
    assert_eq!(run.ids("held"), [].into());
    run.done.exits(1);
}

#[track_caller]
fn assert_undecided(url: &str, message: &str) {
    let desk = Desk::new();
    let done = Done::of(&mut command(&desk, url));
    done.exits(3).says(message);
    assert!(done.stdout.is_empty() && !done.stderr.contains(TOKEN), "{done:#?}");
    assert!(!desk.path("sandproof-out/attestation.dsse.json").exists());
}

fn a_closed_port_is_named() {
    // Bound and never listening, so that no other test can be given the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    assert_undecided(&format!("http://{}", socket.local_addr().unwrap()), "cannot connect");
}

fn each_bad_reply_is_named() {
    type Answer = fn(&mut TcpStream) -> std::io::Result<()>;
    let answers: [(Answer, &str); 7] = [
        (|s| reply(s, "401 No", &json!({"error": TOKEN}).to_string()), "check SANDPROOF_TOKEN"),
        (|s| reply(s, "401 No", "Unauthorized"), "check SANDPROOF_TOKEN"),
        (|s| reply(s, "200 OK", &format!("<html>{TOKEN}</html>")), "other than JSON"),
        (|s| reply(s, "200 OK", r#"{"overall":"fail","overall":"pass"}"#), "repeats a key"),
        (|s| reply(s, "200 OK", "{}"), "not a report"),
        (|s| write!(s, "HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n{{\"overall\""), "broke off"),
        (
            |s| {
                write!(s, "HTTP/1.1 200 OK\r\n\r\n")?;
                (0..1024).try_for_each(|_| s.write_all(&[b' '; 1 << 16]))
            },
            "longer than",
        ),
    ];
    for (answer, message) in answers {
        assert_undecided(&serve(answer), message);
    }
}

fn a_reply_that_trickles_is_given_up() {
    let url = serve(|stream| {
        write!(stream, "HTTP/1.1 200 OK\r\n\r\n")?;
        (0..600).try_for_each(|_| {
            std::thread::sleep(Duration::from_millis(200));
            stream.write_all(b" ")
        })
    });
    assert_undecided(&url, "no whole reply within");
}

fn a_redirect_is_not_followed() {
    let elsewhere = TcpListener::bind("127.0.0.1:0").unwrap();
    let to = elsewhere.local_addr().unwrap();
    let url = serve(move |s| reply(s, &format!("307 Moved\r\nlocation: http://{to}/"), ""));
    assert_undecided(&url, "redirect");
    elsewhere.set_nonblocking(true).unwrap();
    assert!(elsewhere.accept().is_err());
}

fn https_needs_a_trusted_certificate() {
    let desk = Desk::new();
    let request = "req -x509 -newkey ed25519 -nodes -keyout tls.key -out tls.crt -subj /CN=test \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    Done::of(&mut desk.program("openssl", request)).exits(0);
    let script = "const [key, cert] = ['tls.key', 'tls.crt'].map((name) => fs.readFileSync(name));
        const server = https.createServer({key, cert}, (_, reply) => reply.writeHead(401).end());
        server.listen(0, '127.0.0.1', () => console.log(`https://127.0.0.1:${server.address().port}`));
        process.stdin.on('end', process.exit).resume();";
    let mut node = desk.program("node", "-e");
    let mut node = node.arg(script).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let url = BufReader::new(node.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert_undecided(&url, "certificate");
    let trusting = Done::of(command(&desk, &url).env("SSL_CERT_FILE", "tls.crt"));
    node.wait().unwrap();
    trusting.exits(3).says("refused the token");
}
