//! Passing reports, each failure reason, and the pinned image.

use std::sync::Arc;

use sandproof_executor::{Evaluate, Executor, Settings};
use sandproof_protocol::{Kind, Limits};
use sandproof_sandbox::{Embedded, Image, unique_name};
use serde_json::json;

use crate::desk::{Desk, Done};
use crate::requests::{FLOOD, MISDEEDS, TIGHT_LIMITS};
use crate::requests::{lingering, playground, proposals, reason, rule, value};
use crate::service::{self, OPEN, Runtime, Service};
use crate::traces::{ENGINE, TOKIO};

const BINARY: &str = env!("CARGO_BIN_EXE_sandproof");

pub fn a_pass_says_what_ran_and_under_which_limits(on: Runtime) {
    let desk = Desk::new();
    desk.write("sandproof.toml", "[limits]\nmemory = '96MiB'\ncpus = 0.5\npids = 20\n");
    let service = Service::start(&desk, on, OPEN);
    let report = service.evaluate(&rule("return true", "bug"));
    let expected = json!({
        "overall": "pass", "evaluation_ok": true, "result": ["rule"], "evaluation_error": null,
        "proposals": proposals("bug"),
        "sandbox_image_ref": report["sandbox_image_ref"].as_str().unwrap(),
        "sandbox_image_digest": Image::build(BINARY.as_ref()).unwrap().digest(),
        "duration_ms": report["duration_ms"].as_u64().unwrap(),
        "isolation": {
            "network_disabled": true, "read_only_rootfs": true, "non_root": true,
            "capabilities_dropped": true, "no_new_privileges": true, "input_mount_read_only": true,
            "docker_socket_exposed": false,
            "resource_limits":
                {"memory_mb": 96, "cpus": 0.5, "pids_limit": 20, "wall_clock_ms": 60000},
        },
    });
    assert_eq!(report, expected);

    let odd = json!({"$serde_json::private::RawValue": "[1]"});
    let before = jiff::Timestamp::now() - jiff::SignedDuration::from_millis(1);
    let report = service.evaluate(&playground(&format!("return {odd}")));
    assert_eq!(*value(&report), odd);
    let at: jiff::Timestamp = report["evaluated_at"].as_str().unwrap().parse().unwrap();
    assert!(before <= at && at <= jiff::Timestamp::now());

    let report = service.evaluate(&playground("throw new Error('no such label')"));
    let seen = json!([report["overall"], report["evaluation_ok"], report["result"]]);
    assert_eq!(seen, json!(["pass", false, null]));
    assert!(report["evaluation_error"].as_str().unwrap().contains("no such label"));
    service.stop();
}

pub fn each_misdeed_has_its_own_reason(on: Runtime) {
    let desk = Desk::new();
    desk.write("sandproof.toml", TIGHT_LIMITS);
    let check = |service: &Service, request, expected| {
        let report = service.evaluate(&request);
        assert_eq!(reason(&report), expected, "{request}: {report}");
        assert_eq!(report["container_removed"], true);
        let name = report["container_name"].as_str().unwrap().to_owned();
        assert!(!service.traces().sandboxes().contains(&name));
    };
    let service = Service::start(&desk, on, OPEN);
    for (body, expected) in MISDEEDS {
        check(&service, rule(body, "a"), expected);
    }
    service.assert_works();
    service.stop();

    let service = Service::start(&desk, on, "--enable playground --pool 0 --deadline 300ms");
    check(&service, lingering("late"), "sandbox_timeout");
    service.stop();
}

pub fn eight_floods_of_64_mib_are_not_kept(on: Runtime) {
    let desk = Desk::new();
    let service = Service::start(&desk, on, OPEN);
    let before = service.peak_mib();
    for call in [(); 8].map(|()| service.call(&playground(FLOOD))) {
        assert_eq!(reason(&call.report()), "output_limit_exceeded");
    }
    assert!(service.peak_mib() < before + 32, "{before} MiB became {}", service.peak_mib());
    service.assert_works();
    service.stop();
}

/// An image that is the test's own to spoil: a directory, or a tag.
struct OwnImage {
    on: Runtime,
    image: Image,
    reference: String,
    _folder: sandproof_sandbox::Workspace,
}

impl OwnImage {
    fn new(on: Runtime) -> Self {
        let folder = sandproof_sandbox::Workspace::create().unwrap();
        let reference = match on {
            Runtime::Embedded => folder.path().display().to_string(),
            Runtime::Docker => format!("sandproof-test:{}", unique_name()),
        };
        let image = Image::build(BINARY.as_ref()).unwrap();
        let own = Self { on, image, reference, _folder: folder };
        match on {
            Runtime::Embedded => own.image.export(own.reference.as_ref()).unwrap(),
            Runtime::Docker => own.restore(),
        }
        own
    }

    fn stray_file(&self) -> String {
        format!("{}/rootfs/sandproof/stray", self.reference)
    }

    fn spoil(&self) {
        match self.on {
            Runtime::Embedded => std::fs::write(self.stray_file(), "").unwrap(),
            Runtime::Docker => {
                let engine = &*ENGINE;
                TOKIO.block_on(engine.load_impostor(&self.image, &self.reference)).unwrap();
            }
        }
    }

    fn restore(&self) {
        if self.on == Runtime::Embedded {
            return std::fs::remove_file(self.stray_file()).unwrap();
        }
        let engine = &*ENGINE;
        let id = TOKIO.block_on(engine.load(&self.image)).unwrap().reference;
        TOKIO.block_on(engine.tag(&id, &self.reference)).unwrap();
    }
}

impl Drop for OwnImage {
    fn drop(&mut self) {
        if self.on == Runtime::Docker {
            let _ = TOKIO.block_on(ENGINE.untag(&self.reference));
        }
    }
}

fn another_digest() -> String {
    format!("sha256:{}", "0".repeat(64))
}

pub fn a_wrong_pin_is_refused_at_the_start(on: Runtime) {
    let (desk, own) = (Desk::new(), OwnImage::new(on));
    let (reference, digest, other) = (&own.reference, own.image.digest(), another_digest());
    for (flags, cause) in [
        (format!("--image-ref {reference}"), "--image-digest"),
        (format!("--image-digest {digest}"), "--image-ref"),
        (format!("--image-ref {reference} --image-digest latest"), "64 lower-case hex digits"),
        (format!("--image-ref {reference} --image-digest {other}"), "not the pinned"),
        (format!("--image-ref {reference}-missing --image-digest {digest}"), "-missing"),
    ] {
        Done::of(&mut service::command(&desk, on, &flags)).exits(2).says(cause);
    }
}

/// `serve` does not start with these, so only a program that embeds the executor can see them.
pub fn a_wrong_pin_has_its_own_reason_in_the_library(on: Runtime) {
    let own = OwnImage::new(on);
    let runtime: Arc<dyn sandproof_sandbox::Runtime> = match on {
        Runtime::Embedded => Arc::new(Embedded::new(BINARY.as_ref()).unwrap()),
        Runtime::Docker => Arc::new(ENGINE.clone()),
    };
    for (image_digest, expected) in [
        (None, "sandbox_image_not_configured"),
        (Some("latest".into()), "sandbox_image_ref_invalid"),
        (Some(another_digest()), "image_inspection_failed"),
    ] {
        let settings = Settings {
            kinds: Kind::ALL.into(),
            image_ref: Some(own.reference.clone()),
            image_digest,
            ..Settings::strict(Limits::default(), own.image.pin())
        };
        let evaluate = async {
            Executor::new(runtime.clone(), settings).evaluate(playground("return 1")).await
        };
        assert_eq!(reason(&TOKIO.block_on(evaluate)), expected);
    }
}

pub fn a_given_image_is_checked_before_each_request(on: Runtime) {
    let (desk, own) = (Desk::new(), OwnImage::new(on));
    let pin = format!("--image-ref {} --image-digest {}", own.reference, own.image.digest());
    let service = Service::start(&desk, on, &format!("{OPEN} {pin}"));
    let report = service.evaluate(&playground("return 1"));
    assert_eq!(report["sandbox_image_ref"], own.reference);
    assert_eq!(report["sandbox_image_digest"], service.digest);

    // Not even a sandbox that was started from the right image may serve now.
    service.settled(2);
    own.spoil();
    assert_eq!(reason(&service.evaluate(&playground("return 1"))), "image_inspection_failed");
    assert!(!service.is_ready());
    own.restore();
    service.assert_works();
    service.stop();
}
