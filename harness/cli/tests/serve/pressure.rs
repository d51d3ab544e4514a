//! Clients that would take the server's memory, connections or descriptors.

use std::io::Read;

use rustix::process::Signal;
use serde_json::json;

use crate::client::{Call, EVALUATE, TOKEN, bearer};
use crate::crowds::{self, Bulk, crowd, status};
use crate::desk::Desk;
use crate::requests::{lingering, reason, value};
use crate::service::{self, OPEN, Runtime, Service};
use crate::traces::{eventually, signal};

fn send(service: &Service, body: &[u8]) -> Call {
    Call::send(&service.address, EVALUATE, &bearer(TOKEN), body)
}

pub fn a_small_request_gets_no_huge_report(on: Runtime) {
    let desk = Desk::new();
    let service = Service::start(&desk, on, &format!("{OPEN} --pool 0"));
    let huge = crowds::long_name(200_000, 10_000);
    assert_eq!(reason(&send(&service, &huge).report()), "protocol_violation");
    let report = send(&service, &crowds::long_name(60, 10_000)).report();
    assert_eq!(report["proposals"].as_array().unwrap().len(), 10_000);
    service.stop();
    desk.write("huge.json", huge);
    desk.run(&format!("eval --runtime {on} huge.json")).exits(1).says("limit of 16 MiB");
}

pub fn eval_does_not_indent_a_deep_report(on: Runtime) {
    let desk = Desk::new();
    let deep = (0..90).fold(json!(vec![0; 100_000]), |inner, _| json!([inner]));
    let rule = json!({"if": "true", "run": [{"action": "a", "args": deep}]});
    let config = json!({"custom_rules": {"deep": rule}});
    let request =
        json!({"kind": "custom_rules", "ctx": {}, "config": config, "plugin_sources": []});
    desk.write("deep.json", request.to_string());
    let done = desk.run(&format!("eval --runtime {on} deep.json"));
    assert!(done.exits(0).stdout.len() < 1 << 20);
    assert!(done.json()["proposals"][0]["args"] == deep);
}

pub fn a_body_costs_little_more_than_its_text(on: Runtime) {
    let desk = Desk::new();
    let service = Service::start(&desk, on, &format!("{OPEN} --pool 0"));
    let before = service.peak_mib();
    let [alone, config, context] = [Bulk::Alone, Bulk::Config, Bulk::Context]
        .map(|place| send(&service, &crowds::zeros(place, 2 << 20)))
        .map(Call::report);
    assert_eq!([reason(&alone), reason(&config)], ["protocol_violation"; 2]);
    assert_eq!(context["evaluation_ok"], true, "{context}");
    // Built, each would take 72 MiB.
    assert!(service.peak_mib() < before + 32, "{} MiB", service.peak_mib());
    service.stop();
}

pub fn unread_replies_shut_out_large_ones_only(on: Runtime) {
    let desk = Desk::new();
    let service = Service::start(&desk, on, &format!("{OPEN} --pool 0"));
    let body = crowds::large_report();
    let request = [crowds::head(TOKEN, body.len()), body.clone()].concat();
    let unread = crowd(&service.address, 30, &request);
    let statuses: Vec<_> = unread.iter().map(|stream| status(stream).unwrap()).collect();
    assert!(statuses.contains(&200) && statuses.contains(&503), "{statuses:?}");
    service.assert_works();
    drop(unread);
    eventually("there is room again", || send(&service, &body).response().status == 200);
    service.stop();
}

pub fn only_stalled_connections_give_way(on: Runtime) {
    let desk = Desk::new();
    let line = format!("{OPEN} --pool 0 --concurrency 2 --queue 0");
    let mut command = service::command_under(&desk, "prlimit --nofile=128", on, &line);
    let service = Service::of(&desk, on, &mut command);
    let working = service.call(&lingering("working"));
    let worker = service.traces().await_tag("working");
    for (_, bytes) in crowds::stalls(TOKEN) {
        let stalled = crowd(&service.address, 130, &bytes);
        service.assert_works();
        // Some are still open, so no timeout made the room. Which ones depends on the order of accepting.
        let is_open = |mut stream: &std::net::TcpStream| {
            stream.set_nonblocking(true).unwrap();
            stream.read(&mut [0]).is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
        };
        assert!(stalled.iter().any(is_open));
    }
    signal(worker, Signal::URG);
    assert_eq!(value(&working.report()), "working");
    service.stop();
    assert!(desk.read("serve.log").contains(r#""message":"displaced""#));
}

pub fn headers_are_taken_up_to_the_limit(on: Runtime) {
    let desk = Desk::new();
    let service = Service::start(&desk, on, &format!("{OPEN} --pool 0"));
    let long = format!("Padding: {}\r\n", "x".repeat(63 << 10));
    assert_eq!(Call::open(&service.address, "GET /health", &long).report()["ready"], true);
    let unfinished = crowd(&service.address, 1, &crowds::half_head(65 << 10));
    assert_eq!(status(&unfinished[0]), Some(431));
    service.stop();
}
