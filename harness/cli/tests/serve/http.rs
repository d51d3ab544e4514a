//! Statuses, gates and logs.

use std::io::Write;

use sandproof_protocol::MAX_REQUEST_BYTES;
use serde_json::{Value, json};

use crate::client::{Call, EVALUATE, TOKEN, bearer};
use crate::desk::{Desk, Done};
use crate::requests::{playground, reason, rule, value};
use crate::service::{self, OPEN, Runtime, Service};

pub fn each_refusal_has_its_status_and_name(on: Runtime) {
    let desk = Desk::new();
    let service = Service::start(&desk, on, &format!("{OPEN} --pool 0"));
    let (right, good) = (bearer(TOKEN), playground("return 1").to_string());
    let deep = "[".repeat(100_000);
    for (route, headers, body, status, error) in [
        (EVALUATE, "", good.as_bytes(), 401, "unauthorized"),
        (EVALUATE, &bearer(""), good.as_bytes(), 401, "unauthorized"),
        (EVALUATE, &bearer(&TOKEN[1..]), good.as_bytes(), 401, "unauthorized"),
        (EVALUATE, &bearer(&format!("{TOKEN}x")), good.as_bytes(), 401, "unauthorized"),
        (EVALUATE, &right.replace("Bearer", "Basic"), good.as_bytes(), 401, "unauthorized"),
        (EVALUATE, "", b"{", 401, "unauthorized"),
        (EVALUATE, &right, b"", 400, "invalid_json"),
        (EVALUATE, &right, b"{} {}", 400, "invalid_json"),
        (EVALUATE, &right, b"\"\xff\"", 400, "invalid_json"),
        (EVALUATE, &right, deep.as_bytes(), 400, "invalid_json"),
        ("POST /v2/plugin-eval", &right, b"", 404, "not_found"),
        ("GET /v1/plugin-eval", &right, b"", 404, "not_found"),
    ] {
        let response = Call::send(&service.address, route, headers, body).response();
        let expected = (status, json!({"error": error}));
        assert_eq!((response.status, response.body), expected, "{route} {headers}");
    }
    let mut further_key = playground("return 1");
    further_key["argv"] = json!(["sh"]);
    for request in [further_key, json!([]), json!({"kind": "shell"})] {
        assert_eq!(reason(&service.evaluate(&request)), "protocol_violation");
    }
    let with_mark = format!("\u{feff}{good}");
    let call = Call::send(&service.address, EVALUATE, &right.to_lowercase(), with_mark.as_bytes());
    assert_eq!(value(&call.report()), 1);
    assert!(service.is_ready());

    let taken = format!("serve --runtime {on} --listen {}", service.address);
    desk.run(&taken).exits(2).says("cannot listen on").says("--listen");
    service.stop();
}

pub fn a_body_is_taken_up_to_the_limit_and_no_further(on: Runtime) {
    let desk = Desk::new();
    let service = Service::start(&desk, on, &format!("{OPEN} --pool 0"));
    let (address, token) = (&service.address, bearer(TOKEN));
    let assert_too_large = |call: Call| {
        let response = call.response();
        assert_eq!((response.status, response.body), (413, json!({"error": "payload_too_large"})));
    };
    let before = service.peak_mib();
    assert_too_large(Call::send(address, EVALUATE, &token, &vec![b' '; 64 << 20]));
    let mut unannounced =
        Call::open(address, EVALUATE, &format!("{token}Transfer-Encoding: chunked\r\n"));
    let chunk = format!("100000\r\n{}\r\n", " ".repeat(1 << 20));
    unannounced.0.write_all((chunk.repeat(64) + "0\r\n\r\n").as_bytes()).unwrap();
    assert_too_large(unannounced);
    assert!(service.peak_mib() < before + 48, "the flood was kept");

    let mut body = playground("return 1").to_string().into_bytes();
    body.resize(MAX_REQUEST_BYTES, b' ');
    assert_eq!(value(&Call::send(address, EVALUATE, &token, &body).report()), 1);
    body.push(b' ');
    assert_too_large(Call::send(address, EVALUATE, &token, &body));
    service.stop();
}

pub fn without_a_token_nothing_is_served(on: Runtime) {
    let desk = Desk::new();
    let mut command = service::command(&desk, on, &format!("{OPEN} --pool 0"));
    let service = Service::of(&desk, on, command.env("SANDPROOF_TOKEN", " \n"));
    let body = playground("return 1").to_string();
    for headers in [String::new(), bearer(""), bearer(TOKEN)] {
        let response = Call::send(&service.address, EVALUATE, &headers, body.as_bytes()).response();
        assert_eq!((response.status, reason(&response.body)), (503, "executor_error"));
    }
    assert!(!service.is_ready());
    assert!(desk.read("serve.log").contains("SANDPROOF_TOKEN is not set"));
    service.stop();
}

pub fn each_kind_is_off_until_it_is_enabled(on: Runtime) {
    let desk = Desk::new();
    for flag in ["", "--enable playground", "--enable custom_rules"] {
        let service = Service::start(&desk, on, &format!("--pool 0 {flag}"));
        for request in [playground("return 1"), rule("return 1", "a")] {
            let report = service.evaluate(&request);
            if flag.ends_with(request["kind"].as_str().unwrap()) {
                assert_eq!(report["overall"], "pass", "{report}")
            } else {
                assert_eq!(reason(&report), "kind_disabled")
            }
        }
        service.stop();
    }
    Done::of(&mut service::command(&desk, on, "--enable shell")).exits(2).says("custom_rules");
}

pub fn logs_are_json_and_hold_no_token_or_request(on: Runtime) {
    let desk = Desk::new();
    let service = Service::start(&desk, on, &format!("{OPEN} --pool 0"));
    service.evaluate(&playground("return 'private'"));
    service.evaluate(&rule("os.write(2, 'private'); os.exit(3)", "private"));
    service.evaluate(&json!({"kind": "private"}));
    Call::send(&service.address, EVALUATE, &bearer("private"), b"private").response();
    Call::send(&service.address, EVALUATE, &bearer(TOKEN), b"private").response();
    Call::open(&service.address, "GET /private", "").response();
    service.stop();

    let log = desk.read("serve.log");
    assert!(!log.contains(TOKEN) && !log.contains("private"), "{log}");
    let event = |line| {
        let event: Value = serde_json::from_str(line).unwrap();
        assert!(event["timestamp"].is_string() && event["level"] == "INFO", "{event}");
        let detail = ["fail_reason", "overall", "status"].iter().find_map(|key| event.get(key));
        json!([event["message"], detail])
    };
    let expected = json!([
        ["listening", null],
        ["evaluated", "pass"],
        ["evaluated", "sandbox_nonzero_exit"],
        ["evaluated", "protocol_violation"],
        ["refused", 401],
        ["refused", 400],
        ["refused", 404],
        ["stopping", null],
    ]);
    assert_eq!(log.lines().map(event).collect::<Value>(), expected);
}
