//! Many clients at once, one request in ten hostile.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use serde_json::json;

use crate::desk::Desk;
use crate::is_full_size;
use crate::requests::{MISDEEDS, TIGHT_LIMITS, playground, proposals, reason, rule, value};
use crate::service::{Runtime, Service};
use crate::traces::eventually;

const POOL: usize = 2;
/// The allocator keeps some of what a burst needed. At full size, a leak of 1 KiB each is more.
const MEMORY_SLACK_KIB: u64 = 8 << 10;

/// Sends request `number`, whose answer no other request has, and checks it.
fn exchange(service: &Service, number: usize) {
    let own = format!("request-{number}");
    if number % 10 != 9 {
        let body = format!("os.mkdir('/tmp/{own}'); return os.list('/tmp').join()");
        if number.is_multiple_of(2) {
            assert_eq!(*value(&service.evaluate(&playground(&body))), own);
        } else {
            let report = service.evaluate(&rule(&format!("{body} === '{own}'"), &own));
            assert_eq!(report["result"], json!(["rule"]), "{report}");
            assert_eq!(report["proposals"], proposals(&own));
        }
        return;
    }
    // A timeout takes a whole deadline, so only the full size has them.
    let kinds = MISDEEDS.len() + usize::from(is_full_size());
    let outstay = ("os.ignoreTerm(); os.sleep(120000)", "sandbox_timeout");
    let (body, expected) = MISDEEDS.get(number / 10 % kinds).unwrap_or(&outstay);
    let report = service.evaluate(&rule(&format!("os.write(2, '{own}.'); {body}"), &own));
    assert_eq!(reason(&report), *expected, "{body}: {report}");
    assert_eq!(report["container_removed"], true);
    if *expected == "sandbox_nonzero_exit" {
        assert!(report["fail_detail"].as_str().unwrap().contains(&format!("{own}.")), "{report}");
    }
}

fn load(service: &Service, clients: usize, numbers: std::ops::Range<usize>) {
    let next = AtomicUsize::new(numbers.start);
    let client = || {
        std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|number| numbers.contains(number))
            .for_each(|number| exchange(service, number));
    };
    std::thread::scope(|scope| (0..clients).for_each(|_| drop(scope.spawn(client))));
}

#[derive(Debug, PartialEq)]
struct Holdings {
    descriptors: usize,
    /// Its children, dead or alive.
    children: usize,
    sandboxes: usize,
    workloads: usize,
}

fn holdings(service: &Service) -> Holdings {
    let process = service.running.process();
    let all = procfs::process::all_processes().unwrap().flatten().flat_map(|it| it.stat());
    Holdings {
        descriptors: process.fd_count().unwrap(),
        children: all.filter(|stat| stat.ppid == process.pid).count(),
        sandboxes: service.traces().sandboxes().len(),
        workloads: service.traces().workloads().len(),
    }
}

/// What it holds once that has stopped changing.
fn at_rest(service: &Service) -> Holdings {
    service.settled(POOL);
    let (mut last, mut alike) = (holdings(service), 0);
    eventually("it comes to rest", || {
        let now = holdings(service);
        alike = if now == last { alike + 1 } else { 0 };
        last = now;
        alike == 10
    });
    last
}

fn heap_kib(service: &Service) -> u64 {
    service.running.process().status().unwrap().rssanon.unwrap()
}

pub fn every_answer_is_its_own_and_nothing_grows(on: Runtime) {
    let (clients, warm_up, count) = match (is_full_size(), on) {
        (true, Runtime::Embedded) => (32, 320, 10_000),
        (true, Runtime::Docker) => (32, 32, 300),
        (false, Runtime::Embedded) => (32, 32, 240),
        (false, Runtime::Docker) => (8, 2, 20),
    };
    let desk = Desk::new();
    desk.write("sandproof.toml", TIGHT_LIMITS);
    let deadline = if is_full_size() { "10s" } else { "60s" };
    let flags = format!("--enable custom_rules,playground --pool {POOL} --deadline {deadline}");
    let service = Service::start(&desk, on, &flags);
    load(&service, clients, 0..warm_up);
    // The first failure that quotes a plugin compiles the shapes of secrets, once.
    (0..MISDEEDS.len()).for_each(|kind| exchange(&service, kind * 10 + 9));
    let (before, heap_before) = (at_rest(&service), heap_kib(&service));

    let began = Instant::now();
    load(&service, clients, warm_up..warm_up + count);
    let took = began.elapsed();
    let (after, heap_after) = (at_rest(&service), heap_kib(&service));
    println!(
        "{on}: {count} evaluations from {clients} clients in {took:.0?}\n  \
         before: {before:?}, heap {heap_before} KiB\n  after:  {after:?}, heap {heap_after} KiB"
    );
    eventually("it holds what it held before", || holdings(&service) == before);
    assert!(heap_after < heap_before + MEMORY_SLACK_KIB);
    service.stop();
}
