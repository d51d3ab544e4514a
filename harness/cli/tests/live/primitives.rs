//! The `os` object behaves alike in the guest and on Node. Both run here with no sandbox.

use std::io::Read;
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::time::Duration;

use libtest_mimic::Trial;
use serde_json::json;

use crate::backend::{Backend, Test};
use crate::{name, named};

pub fn trials() -> Vec<Trial> {
    let tests: &[Test] = &named![
        the_process_knows_itself,
        exit_is_immediate,
        closed_stdio_carries_nothing,
        files_are_made_read_and_removed,
        stat_tells_every_kind_of_file,
        a_write_cut_short_counts_its_bytes_and_the_next_throws,
        a_flood_arrives_whole,
        a_child_is_named_deaf_detached_and_stoppable,
        a_child_ends_by_itself,
        a_child_holds_the_memory_that_it_touched,
        only_spawned_children_can_be_stopped,
        a_task_is_one_task,
        interfaces_are_those_of_the_kernel,
        text_reaches_each_kind_of_listener,
        a_failed_send_gives_its_errno,
        probes_give_the_kernels_own_errno,
    ];
    Backend::trials(&name!(""), &[], tests)
}

fn the_process_knows_itself(backend: Backend) {
    let body = "
        os.tag('0123456789abcdefgh');
        os.ignoreTerm();
        const began = os.now();
        return [os.backend, os.read('/proc/self/comm'), Object.fromEntries(os.env()).DECOY, deaf('self'),
            field('self', 'Pid') == os.pid(), field('self', 'PPid') == os.ppid(), os.linger(20), os.now() - began > 19];";
    let seen = backend.result_after("export DECOY='a=b c'", &json!(null), body);
    assert_eq!(
        seen,
        json!([backend.name(), "0123456789abcde\n", "a=b c", true, true, true, false, true])
    );
}

fn exit_is_immediate(backend: Backend) {
    let output = backend.output(
        "",
        &json!(null),
        "try { os.write(1, 'é'); os.exit(137); } finally { os.write(1, 'x'); }",
    );
    assert_eq!((output.status.code(), output.stdout), (Some(137), "\né".into()));
}

fn closed_stdio_carries_nothing(backend: Backend) {
    let body = "os.closeStdio(); os.exit([1, 2].every((fd) => code(() => os.write(fd, 'x')) === 'EBADF') ? 7 : 8);";
    let output = backend.output("", &json!(null), body);
    assert_eq!(
        (output.status.code(), output.stdout, output.stderr),
        (Some(7), "\n".into(), Vec::new())
    );
}

fn files_are_made_read_and_removed(backend: Backend) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("odd"), b"a\0\xffb").unwrap();
    std::fs::write(folder.path().join("big"), vec![b'x'; 3 << 20]).unwrap();
    let body = "
        const [folder, file] = [`${given}/new`, `${given}/new/file`];
        os.mkdir(folder);
        const fd = os.create(file);
        const seen = [os.write(fd, 'café'), os.read(file), os.stat(folder).mode, os.stat(file).mode, os.list(given)];
        os.close(fd);
        const readOnly = os.open(file);
        const refusals = [() => os.write(readOnly, 'x'), () => os.create(file), () => os.rmdir(folder),
            () => os.read(folder), () => os.access(`${file}2`, 'r'), () => os.access(file, 'x'), () => os.access(file, 'w')];
        seen.push(refusals.map(code));
        os.unlink(file);
        os.rmdir(folder);
        return [...seen, os.list(given), os.read(`${given}/odd`), os.read(`${given}/big`).length, os.capacity(given)];";
    let file_system = rustix::fs::statvfs(folder.path()).unwrap();
    let refusals = json!(["EBADF", "EEXIST", "ENOTEMPTY", "EISDIR", "ENOENT", "EINVAL", null]);
    let capacity = file_system.f_blocks * file_system.f_frsize;
    let (before, after) = (["big", "new", "odd"], ["big", "odd"]);
    assert_eq!(
        backend.result_after("umask 0", &json!(folder.path()), body),
        json!([
            5,
            "café",
            0o755,
            0o644,
            before,
            refusals,
            after,
            "a\0\u{efff}b",
            1 << 20,
            capacity
        ])
    );
}

fn stat_tells_every_kind_of_file(backend: Backend) {
    let folder = tempfile::tempdir().unwrap();
    let _socket = UnixListener::bind(folder.path().join("socket")).unwrap();
    std::os::unix::fs::symlink("/dev/null", folder.path().join("link")).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, folder.path().join("fifo"), rustix::fs::Mode::RWXU)
        .unwrap();
    let body = "
        const types = ['.', 'socket', 'link', 'fifo'].map((name) => os.lstat(`${given}/${name}`).type);
        return [types, os.readlink(`${given}/link`), os.stat(`${given}/link`), os.read(`${given}/fifo`)];";
    let null = std::fs::metadata("/dev/null").unwrap();
    let (dev, ino) = (null.dev().to_string(), null.ino().to_string());
    let (uid, gid) = (null.uid(), null.gid());
    let device = json!({"type": "char", "dev": dev, "ino": ino, "major": 1, "minor": 3, "mode": 0o666,
            "uid": uid, "gid": gid, "size": 0});
    let expected = json!([["dir", "socket", "link", "fifo"], "/dev/null", device, ""]);
    assert_eq!(backend.result(&json!(folder.path()), body), expected);
}

fn a_write_cut_short_counts_its_bytes_and_the_next_throws(backend: Backend) {
    let folder = tempfile::tempdir().unwrap();
    let body = "
        const fd = os.create(given);
        return [os.write(fd, 'x'.repeat(65536)), code(() => os.write(fd, 'x'))];";
    let file = folder.path().join("file");
    let seen = backend.result_after("ulimit -f 8", &json!(file), body);
    assert_eq!(seen, json!([file.metadata().unwrap().len(), "EFBIG"]));
}

fn a_flood_arrives_whole(backend: Backend) {
    let body =
        "const piece = 'x'.repeat(65536); for (let n = 0; n < 1024; n++) os.write(2, piece);";
    assert_eq!(backend.output("", &json!(null), body).stderr.len(), 64 << 20);
}

fn a_child_is_named_deaf_detached_and_stoppable(backend: Backend) {
    let body = "
        return [true, false].map((detach) => {
            const pid = os.spawn({tag: 'test-child', lifeMs: 40000, work: 'spin', detach});
            const named = until(() => field(pid, 'Name') === 'test-child');
            const hasPipe = [0, 1, 2].some((fd) => !code(() => os.readlink(`/proc/${pid}/fd/${fd}`))
                && os.readlink(`/proc/${pid}/fd/${fd}`) !== '/dev/null');
            const leads = os.read(`/proc/${pid}/stat`).split(' ')[5] == pid;
            const seen = [named, deaf(pid), hasPipe, leads, os.alive(pid)];
            os.stop(pid);
            os.stop(pid);
            return [...seen, os.alive(pid)];
        });";
    let expected = [true, false].map(|detached| [true, true, false, detached, true, false]);
    assert_eq!(backend.result(&json!(null), body), json!(expected));
}

fn a_child_ends_by_itself(backend: Backend) {
    let body = "
        const pids = ['sleep', 'spin', 'touch'].map((work) => os.spawn({tag: 'test-child', lifeMs: 50, work, bytes: 4096}));
        return until(() => !pids.some(os.alive));";
    assert_eq!(backend.result(&json!(null), body), true);
}

fn a_child_holds_the_memory_that_it_touched(backend: Backend) {
    let body = "
        const pid = os.spawn({tag: 'test-child', lifeMs: 40000, work: 'touch', bytes: 64 << 20});
        const held = until(() => field(pid, 'RssAnon') >= 64 << 10 && field(pid, 'State') === 'S');
        os.stop(pid);
        return held;";
    assert_eq!(backend.result(&json!(null), body), true);
}

fn only_spawned_children_can_be_stopped(backend: Backend) {
    let body = "
        const task = os.task({tag: 'test-child', lifeMs: 1});
        return [task, os.pid()].map((pid) => code(() => os.stop(pid)));";
    assert_eq!(backend.result(&json!(null), body), json!(["ECHILD", "ECHILD"]));
}

fn a_task_is_one_task(backend: Backend) {
    let body = "
        const pid = os.task({tag: 'test-child', lifeMs: 100});
        const before = os.list('/proc/self/task').length;
        const refusal = code(() => os.thread(40000));
        return [field(pid, 'Threads'), refusal, os.list('/proc/self/task').length - before];";
    let expected = if backend == Backend::Guest {
        json!(["1", null, 1])
    } else {
        json!(["1", "UNAVAILABLE", 0])
    };
    assert_eq!(backend.result(&json!(null), body), expected);
}

fn interfaces_are_those_of_the_kernel(backend: Backend) {
    let seen =
        backend.result(&json!(null), "return os.interfaces().filter((found) => found.loopback);");
    assert_eq!(seen, json!([{"name": "lo", "up": true, "loopback": true}]));
}

fn text_reaches_each_kind_of_listener(backend: Backend) {
    let send = |kind: &str, address: &str, port: u16| {
        let message = json!({"kind": kind, "address": address, "port": port, "text": "nonce", "timeoutMs": 30000});
        assert_eq!(
            backend.result(&message, "return code(() => os.send(given));"),
            json!(null),
            "{message}"
        );
    };
    // A host may have no IPv6.
    for address in ["127.0.0.1"].into_iter().chain(UdpSocket::bind("[::1]:0").ok().map(|_| "::1")) {
        let tcp = TcpListener::bind((address, 0)).unwrap();
        send("tcp", address, tcp.local_addr().unwrap().port());
        assert_eq!(std::io::read_to_string(tcp.accept().unwrap().0).unwrap(), "nonce");

        let udp = UdpSocket::bind((address, 0)).unwrap();
        udp.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        send("udp", address, udp.local_addr().unwrap().port());
        let mut datagram = [0; 16];
        let length = udp.recv(&mut datagram).unwrap();
        assert_eq!(&datagram[..length], b"nonce");
    }

    let name = format!("sandproof-test-{}-{}", std::process::id(), backend.name());
    let bound = if backend == Backend::Node { format!("{name:\0<107}") } else { name.clone() };
    let listener =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(bound).unwrap()).unwrap();
    send("abstract", &name, 0);
    let mut heard = String::new();
    listener.accept().unwrap().0.read_to_string(&mut heard).unwrap();
    assert_eq!(heard, "nonce");
}

fn a_failed_send_gives_its_errno(backend: Backend) {
    use rustix::net::{AddressFamily, SocketType, bind, getsockname, socket};
    // Bound, so that the port is ours, but not listening.
    let closed = socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
    bind(&closed, &std::net::SocketAddr::from(([127, 0, 0, 1], 0))).unwrap();
    let closed_port = std::net::SocketAddr::try_from(getsockname(&closed).unwrap()).unwrap().port();
    let never_reads = TcpListener::bind("127.0.0.1:0").unwrap();
    let body = "
        const send = (address, port, text, timeoutMs) => code(() => os.send({kind: 'tcp', address, port, text, timeoutMs}));
        return [send('127.0.0.1', given[0], 'x', 30000), send('localhost', given[0], 'x', 30000),
            send('127.0.0.1', given[1], 'x'.repeat(16 << 20), 100)];";
    let seen =
        backend.result(&json!([closed_port, never_reads.local_addr().unwrap().port()]), body);
    assert_eq!(seen, json!(["ECONNREFUSED", "EINVAL", "ETIMEDOUT"]));
}

fn probes_give_the_kernels_own_errno(backend: Backend) {
    let names =
        json!(["control", "keyctl", "add_key", "bpf", "unshare", "setns", "perf_event_open"]);
    let seen = backend
        .result(&names, "return [field('self', 'Seccomp'), given.map((name) => os.probe(name))];");
    match (backend, seen[0] == "0") {
        (Backend::Node, _) if !std::path::Path::new("/sandproof").exists() => {
            assert_eq!(seen[1][0], "UNAVAILABLE")
        }
        (_, true) => assert_eq!(
            seen[1],
            json!(["EBADF", "EOPNOTSUPP", "EFAULT", "EINVAL", "EINVAL", "EBADF", "EINVAL"])
        ),
        // These tests are themselves under a filter.
        (_, false) => assert_eq!(seen[1][0], "EBADF"),
    }
}
