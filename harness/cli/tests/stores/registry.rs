//! An attestation that cosign attaches to an image in Debian's registry, and the gate that reads it there.

use sandproof_attestations::{PrivateKey, Statement, Subject};

use crate::desk::Desk;
use crate::fixture::passing;
use crate::recipe::{recipe, shell};
use crate::server::Server;

/// An image of one file, in the registry and in the engine, which loses it at the end.
struct Image<'a> {
    desk: &'a Desk,
    id: String,
    /// `NAME@sha256:...`
    reference: String,
}

impl<'a> Image<'a> {
    fn push(desk: &'a Desk, registry: &Server, name: &str) -> Self {
        let tag = format!("{}/{name}", registry.address);
        desk.write(name, &tag);
        let script = format!("tar -c {name} | docker import - {tag}");
        let id = shell(desk, &[], &script).exits(0).stdout.trim().to_owned();
        let mut image = Self { desk, id, reference: String::new() };
        let script = format!(
            "docker push {tag} >&2; docker image inspect --format '{{{{index .RepoDigests 0}}}}' {tag}"
        );
        image.reference = shell(desk, &[], &script).exits(0).stdout.trim().into();
        image
    }
}

impl Drop for Image<'_> {
    fn drop(&mut self) {
        shell(self.desk, &[], &format!("docker image rm --force {}", self.id));
    }
}

pub fn gates_an_image() {
    let desk = Desk::new();
    let registry = Server::start(|address| {
        let storage = "{filesystem: {rootdirectory: registry}, delete: {enabled: true}}";
        desk.write(
            "registry.yml",
            format!("version: 0.1\nstorage: {storage}\nhttp: {{addr: '{address}'}}"),
        );
        desk.program("docker-registry", "serve registry.yml")
    });
    let [tested, other] = ["tested", "other"].map(|name| Image::push(&desk, &registry, name));
    // Whatever cosign might send to another host ends at the registry.
    let run = |image: &Image<'_>, script: &str| {
        shell(&desk, &[("IMAGE", &image.reference), ("HTTPS_PROXY", &registry.url())], script)
    };
    let (attach, gate) = (recipe("cosign attach"), recipe("cosign download"));
    desk.run("keygen gate/ci --algorithm p256").exits(0);
    desk.write("gate/release.toml", "profiles = ['container']\n[[key]]\nfile = 'ci.pub.pem'");
    run(&tested, gate).exits(1).says("stdin: it holds no attestation");

    // A real run names the image as the gate's recipe does.
    let prove =
        "\"$BINARY\" prove --key gate/ci.pem --only playground-semantics -- docker run --rm $IMAGE";
    run(&tested, prove).exits(0);
    run(&tested, attach).exits(0);
    let partial = run(&tested, gate);
    partial.exits(1).says(&tested.id).says("skipped");
    assert!(!partial.stdout.contains("not among the subjects"), "{partial:#?}");

    let key = PrivateKey::read(&desk.path("gate/ci.pem")).unwrap();
    let mut whole = passing();
    whole.target.image = Some(tested.id.clone());
    let envelope = Statement::of(whole, vec![Subject::image(&tested.id)]).seal(&key);
    desk.write("sandproof-out/attestation.dsse.json", envelope.to_json());
    run(&tested, attach).exits(0);
    run(&tested, gate).exits(1).says("stdin, envelope 2");
    run(&tested, "cosign clean --force --type attestation $IMAGE").exits(0);
    run(&tested, attach).exits(0);
    run(&tested, gate).exits(0).says("ALLOWED");

    run(&other, attach).exits(0);
    run(&other, gate).exits(1).says("is not among the subjects");
}
