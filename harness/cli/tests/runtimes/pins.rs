//! Checking an image against its pin, and keeping it in the engine.

use std::fs;

use sandproof_protocol::FailReason::{ImageInspectionFailed, SandboxImageRefInvalid};
use sandproof_sandbox::{Docker, Embedded, Image, Pin, Runtime, Verified, Workspace, unique_name};

use crate::cache::flip_a_byte;
use crate::rig::{Kind, Rig, altered_binary, binary, strict};
use crate::roles::Holder;

pub async fn only_the_right_pin_verifies(kind: Kind) {
    let rig = Rig::new(kind).await;
    let Pin { reference, digest } = rig.verified.pin.clone();
    let wrong = format!("sha256:{}", "0".repeat(64));
    for (reference, digest, reason) in [
        (&*reference, &*wrong, ImageInspectionFailed),
        ("sandproof-missing", &digest, ImageInspectionFailed),
        (&reference, "latest", SandboxImageRefInvalid),
        (&reference, &digest.to_uppercase(), SandboxImageRefInvalid),
        ("", &digest, SandboxImageRefInvalid),
    ] {
        let pin = Pin { reference: reference.into(), digest: digest.into() };
        assert_eq!(rig.runtime.verify(&pin).await.unwrap_err().reason, reason, "{pin:?}");
    }
    assert_eq!(rig.value(&strict(), "return 6 * 7").await, 42);
}

pub async fn an_altered_rootfs_fails_verification() {
    let work = Workspace::create().unwrap();
    Image::build(binary()).unwrap().export(work.path()).unwrap();
    let rig = Rig::of(Embedded::new(binary()).unwrap(), Image::open(work.path()).unwrap()).await;
    let verdict =
        async || rig.runtime.verify(&rig.image.pin()).await.map(drop).map_err(|it| it.reason);
    assert_eq!(verdict().await, Ok(()));

    let program = rig.image.rootfs().join("sandproof/sandproof");
    flip_a_byte(&program);
    assert_eq!(verdict().await, Err(ImageInspectionFailed));
    flip_a_byte(&program);
    assert_eq!(verdict().await, Ok(()));

    fs::write(rig.image.rootfs().join("sandproof/extra"), "seen").unwrap();
    assert_eq!(verdict().await, Err(ImageInspectionFailed));
    assert_eq!(rig.value(&strict(), "return os.read('/sandproof/extra')").await, "seen");
}

pub async fn an_adopted_image_is_hashed_again_once_it_changes() {
    let work = Workspace::create().unwrap();
    let build = || {
        // The cache vouches only for files that have been still for a tick of their clock.
        std::thread::sleep(std::time::Duration::from_millis(50));
        Image::build_in(&work.path().join("cache"), binary()).unwrap()
    };
    let ([.., image], runtime) = ([build(), build(), build()], Embedded::new(binary()).unwrap());
    runtime.adopt(&image);
    runtime.verify(&image.pin()).await.unwrap();
    flip_a_byte(&image.rootfs().join("sandproof/sandproof"));
    assert_eq!(runtime.verify(&image.pin()).await.unwrap_err().reason, ImageInspectionFailed);
}

pub async fn a_moved_tag_fails_verification_but_would_run() {
    let docker = Docker::connect().await.unwrap();
    let mut rig = Rig::on(docker.clone(), Image::build(binary()).unwrap()).await;
    let (id, tag) = (rig.verified.id.clone(), format!("{}:moved", unique_name()));
    let pin = Pin { reference: tag.clone(), digest: rig.image.digest().into() };
    docker.tag(&id, &tag).await.unwrap();
    assert_eq!(docker.verify(&pin).await.unwrap().id, id);

    docker.load_impostor(&rig.image, &tag).await.unwrap();
    let impostor = docker.client().inspect_image(&tag).await.unwrap().id.unwrap();
    assert_eq!(docker.verify(&pin).await.unwrap_err().reason, ImageInspectionFailed);
    rig.verified = Verified { pin, id: tag.clone() };
    assert_eq!(rig.value(&strict(), "return 6 * 7").await, 42);

    docker.untag(&tag).await.unwrap();
    assert!(docker.client().inspect_image(&impostor).await.is_err());
    assert!(docker.client().inspect_image(&id).await.is_ok());
}

pub async fn an_image_is_pruned_only_after_its_last_user() {
    let work = Workspace::create().unwrap();
    let old = Image::build_in(&work.path().join("cache"), &altered_binary(work.path())).unwrap();
    let (docker, current) = (Docker::connect().await.unwrap(), Image::build(binary()).unwrap());
    let mut user = Holder::new(&["loader", old.dir().to_str().unwrap()]);
    docker.load(&current).await.unwrap();
    assert!(docker.client().inspect_image(&user.made).await.is_ok());
    user.kill();
    docker.load(&current).await.unwrap();
    assert!(docker.client().inspect_image(&user.made).await.is_err());
}
