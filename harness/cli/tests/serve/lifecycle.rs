//! The pool, the queue, clients that leave, and shutting down.

use std::net::TcpStream;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::Signal;

use crate::client::Call;
use crate::desk::Desk;
use crate::requests::{lingering, playground, reason, value};
use crate::service::{OPEN, Runtime, Service};
use crate::traces::{eventually, signal};

pub fn a_pooled_sandbox_serves_once_and_is_replaced(on: Runtime) {
    let desk = Desk::new();
    let service = Service::start(&desk, on, &format!("{OPEN} --pool 2"));
    let mut used = Vec::new();
    for _ in 0..3 {
        let (waiting, workers) = (service.settled(2), service.traces().workloads());
        assert!(used.iter().all(|name| !waiting.contains(name)));
        let call = service.call(&playground(
            "const found = os.list('/tmp'); os.mkdir('/tmp/used');
             os.tag('pooled'); os.linger(120000); return found",
        ));
        let worker = service.traces().await_tag("pooled");
        assert!(workers.contains(&worker), "it was not started ahead");
        signal(worker, Signal::URG);
        assert_eq!(*value(&call.report()), serde_json::json!([]));

        eventually("the used one is removed", || {
            let now = service.traces().sandboxes();
            used = waiting.iter().filter(|name| !now.contains(name)).cloned().collect();
            used.len() == 1
        });
    }
    service.stop();
}

pub fn a_pooled_sandbox_that_died_is_passed_over(on: Runtime) {
    let desk = Desk::new();
    let service = Service::start(&desk, on, &format!("{OPEN} --pool 2"));
    service.settled(2);
    service.traces().workloads().into_iter().for_each(|pid| signal(pid, Signal::USR1));
    eventually("they are known to be dead", || !service.traces().has_running_sandbox());
    // Nothing outside shows when the executor has heard of it too.
    sleep(Duration::from_secs(1));
    service.assert_works();
    service.assert_works();
    service.stop();
}

pub fn idle_sandboxes_die_with_the_executor(on: Runtime) {
    let desk = Desk::new();
    let mut service = Service::start(&desk, on, &format!("{OPEN} --pool 3"));
    service.settled(3);
    service.running.signal(Signal::KILL);
    let traces = service.traces();
    eventually("they end with no sweep", || traces.workloads().is_empty());
    eventually("their jailers end", || traces.helpers().is_empty());

    let next = Service::start(&desk, on, &format!("{OPEN} --pool 3"));
    assert_eq!(traces.sandboxes(), [""; 0]);
    next.settled(3);
    next.stop();
}

/// Whether a request that needs no sandbox is turned away.
fn is_overloaded(service: &Service) -> bool {
    let response = service.call(&serde_json::json!({})).response();
    if response.status == 503 {
        assert_eq!(reason(&response.body), "overloaded");
        assert_eq!(response.body["error"], "overloaded");
        assert!(response.head.contains("retry-after: 1"), "{response:?}");
    }
    response.status == 503
}

/// Sends a request into the last free place, again if the probe had that place at the time.
fn fill(service: &Service, tag: &str) -> Call {
    let mut call = service.call(&lingering(tag));
    eventually("the queue is full", || {
        if call.is_answered() {
            call = service.call(&lingering(tag));
        }
        is_overloaded(service)
    });
    call
}

pub fn a_full_queue_is_overloaded_until_clients_leave(on: Runtime) {
    let desk = Desk::new();
    let flags = "--enable playground --deadline 10m --pool 0 --concurrency 1 --queue 1";
    let service = Service::start(&desk, on, flags);
    let first = service.call(&lingering("first"));
    service.traces().await_tag("first");
    assert!(!is_overloaded(&service));
    let gives_up = fill(&service, "gives-up");
    assert!(service.is_ready());
    assert_eq!(service.traces().sandboxes().len(), 1, "a queued request has no sandbox");

    drop(gives_up);
    eventually("its place is free", || !is_overloaded(&service));
    let second = fill(&service, "second");
    drop(first);
    let worker = service.traces().await_tag("second");
    assert_eq!(service.traces().tagged("first"), [0; 0]);
    signal(worker, Signal::URG);
    assert_eq!(value(&second.report()), "second");
    service.stop();
    assert_eq!(desk.read("serve.log").matches(r#""message":"abandoned""#).count(), 2);
}

pub fn sigterm_lets_requests_finish_and_leaves_nothing(on: Runtime) {
    let desk = Desk::new();
    let mut service = Service::start(&desk, on, &format!("{OPEN} --concurrency 1 --queue 1"));
    let working = service.call(&lingering("working"));
    let worker = service.traces().await_tag("working");
    let queued = fill(&service, "queued");

    service.running.signal(Signal::TERM);
    eventually("it takes no new connection", || TcpStream::connect(&service.address).is_err());
    signal(worker, Signal::URG);
    assert_eq!(value(&working.report()), "working");
    signal(service.traces().await_tag("queued"), Signal::URG);
    assert_eq!(value(&queued.report()), "queued");
    service.stop();
}

pub fn sigterm_answers_a_queue_too_long_to_finish(on: Runtime) {
    let desk = Desk::new();
    let flags = "--enable playground --deadline 1s --pool 0 --concurrency 1 --queue 15";
    let mut service = Service::start(&desk, on, flags);
    let calls = [(); 16].map(|()| service.call(&lingering("slow")));
    // By the end of one deadline, all have been read.
    eventually("one is answered", || calls.iter().any(Call::is_answered));
    service.running.signal(Signal::TERM);
    let mut reasons = calls.map(|call| reason(&call.report()).to_owned()).to_vec();
    reasons.sort();
    reasons.dedup();
    assert_eq!(reasons, ["executor_error", "sandbox_timeout"]);
    service.stop();
}
