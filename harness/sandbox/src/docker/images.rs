//! Our images in the engine: loading, recognising, tagging and pruning them.
//!
//! A loaded image has the tag `sandproof-cache:HEX`, and each process that uses it adds a lease, a
//! tag with its own name. Pruning removes tags only, so the engine keeps an image for as long as a
//! lease, a container or a tag of the user's refers to it.

use std::time::Duration;

use bollard::models::ImageInspect;
use bollard::query_parameters::{ImportImageOptions, ListImagesOptions};
use bollard::query_parameters::{RemoveImageOptions, TagImageOptions};
use futures::TryStreamExt;

use super::connection::Docker;
use super::engine::{Engine, NOT_FOUND, Refusal};
use super::labels::{self, labelled, owner_of, unix_time};
use crate::error::Error;
use crate::image::config::{Config, IMAGE_LABEL, Process};
use crate::image::{Image, archive, hex_of};
use crate::owner::{self, Owner};
use crate::runtime::Pin;

const CACHE: &str = "sandproof-cache";
const LEASE: &str = "sandproof-lease";
/// Marks an impostor with the tag that it was made for.
const IMPOSTOR_LABEL: &str = "sandproof.impostor";
/// When the lease of an owner that we cannot see runs out.
const LEASE_DAYS: u64 = 30;
const LOADS_WITHIN: Duration = Duration::from_secs(120);

fn today() -> u64 {
    unix_time().as_secs() / (24 * 3600)
}

/// Whether `text` can be an Id, a tag or a digest reference. It becomes part of a URL's path.
pub(super) fn is_reference(text: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part.chars().all(|it| it.is_ascii_alphanumeric() || "_.-:@".contains(it))
    };
    text.len() <= 512 && text.split('/').all(is_part)
}

/// The Id of the image, if its config, and so its layer, is the one with this digest.
pub(super) fn id_if_pinned(found: &ImageInspect, digest: &str) -> Option<String> {
    let id = found.id.clone()?;
    // In the containerd store the Id is the manifest's digest, and the config's is not shown.
    let pinned =
        hex_of(&id) == hex_of(digest) || rebuilt(found).is_some_and(|it| it.digest() == digest);
    pinned.then_some(id)
}

/// The config that we would have written for this image, unless it does more than ours can.
fn rebuilt(found: &ImageInspect) -> Option<Config> {
    let shown = found.config.clone()?;
    let [layer] = found.root_fs.clone()?.layers?.try_into().ok()?;
    let plain = shown.entrypoint.is_none_or(|words| words.is_empty())
        && shown.volumes.is_none_or(|volumes| volumes.is_empty())
        && shown.working_dir.is_none_or(|dir| dir.is_empty())
        && shown.user.is_none_or(|user| user.is_empty())
        && shown.healthcheck.is_none();
    let mut config = Config::new(Vec::new(), layer);
    config.architecture = found.architecture.clone()?;
    let labels = shown.labels?.into_iter().collect();
    config.process = Process { env: shown.env?, cmd: shown.cmd?, labels };
    plain.then_some(config)
}

/// An Id as `sha256:HEX`. Podman leaves the algorithm out.
pub(super) fn as_digest(id: &str) -> Option<String> {
    let hex = hex_of(id);
    (hex.len() == 64 && hex.bytes().all(|it| it.is_ascii_hexdigit()))
        .then(|| format!("sha256:{hex}"))
}

fn digests(found: ImageInspect) -> Vec<String> {
    let config = rebuilt(&found).map(|config| config.digest());
    let named = found.repo_digests.iter().flatten().filter_map(|it| Some(it.rsplit_once('@')?.1));
    let descriptor = found.descriptor.as_ref().and_then(|it| it.digest.as_deref());
    // The containerd store does not show a config's digest, by which our own image is pinned.
    let ours = config.as_deref().filter(|_| descriptor.is_some() && is_ours(&found));
    let mut digests = Vec::new();
    for digest in found.id.as_deref().into_iter().chain(named).chain(descriptor).chain(ours) {
        digests.extend(as_digest(digest).filter(|it| !digests.contains(it)));
    }
    digests
}

fn is_ours(found: &ImageInspect) -> bool {
    let labels = found.config.as_ref().and_then(|config| config.labels.as_ref());
    labels.is_some_and(|labels| labels.contains_key(IMAGE_LABEL))
}

/// A reference's repository and tag.
fn split(reference: &str) -> Result<(&str, &str), Error> {
    if !is_reference(reference) {
        return Err(Error::Engine {
            action: "take a tag",
            why: format!("{reference:?} is not one"),
        });
    }
    Ok(reference
        .rsplit_once(':')
        .filter(|(_, tag)| !tag.contains('/'))
        .unwrap_or((reference, "latest")))
}

impl Docker {
    /// Makes sure that the engine has `image` and keeps it while this process lives.
    pub async fn load(&self, image: &Image) -> Result<Pin, Error> {
        let _turn = self.0.loading.lock().await;
        let short = &hex_of(image.digest())[..12];
        let cached = format!("{CACHE}:{short}");
        let lease = format!("{LEASE}:{}-{short}-{}", owner::signature(), today());
        let mut attempts = 0;
        let id = loop {
            attempts += 1;
            // Another process may prune the image before our lease is on it.
            match self.load_and_lease(image, &cached, &lease).await {
                Err(Error::Engine { .. }) if attempts < 3 => {}
                outcome => break outcome?,
            }
        };
        if let Err(error) = self.sweep_images().await.and(self.prune(&id).await) {
            tracing::debug!("cannot prune images: {error}");
        }
        Ok(Pin { reference: id, digest: image.digest().into() })
    }

    async fn load_and_lease(
        &self,
        image: &Image,
        cached: &str,
        lease: &str,
    ) -> Result<String, Error> {
        let pinned = |found: Option<ImageInspect>| id_if_pinned(&found?, image.digest());
        let id = match pinned(self.find_image(cached).await?) {
            Some(id) => id,
            None => {
                self.import(archive::pack(image.config(), &layer_of(image).await?, cached)).await?;
                let why = format!("{cached} is not {} after the load", image.digest());
                pinned(self.find_image(cached).await?)
                    .ok_or(Error::Engine { action: "load the image", why })?
            }
        };
        self.tag(&id, lease).await.map(|()| id)
    }

    /// Points `tag` at an image. A tag that holds a [`unique_name`](crate::unique_name) is swept
    /// once this process is dead.
    pub async fn tag(&self, id: &str, tag: &str) -> Result<(), Error> {
        let (repo, tag) = split(tag)?;
        let options = TagImageOptions { repo: Some(repo.into()), tag: Some(tag.into()) };
        Ok(self.0.engine.call("tag the image", self.client().tag_image(id, Some(options))).await?)
    }

    /// Removes `tag` if it is there, and any impostor that was made for it.
    pub async fn untag(&self, tag: &str) -> Result<(), Error> {
        split(tag)?;
        self.remove_image(tag).await?;
        for impostor in self.list_images(&format!("{IMPOSTOR_LABEL}={tag}")).await? {
            self.remove_image(&impostor.id).await?;
        }
        Ok(())
    }

    /// Points `tag` at another image than `image`, which runs the same guest.
    pub async fn load_impostor(&self, image: &Image, tag: &str) -> Result<(), Error> {
        let (repo, version) = split(tag)?;
        let mut config = image.config().clone();
        config.process.labels.extend(labels::ours());
        config.process.labels.insert(IMPOSTOR_LABEL.into(), tag.into());
        let tag = format!("{repo}:{version}");
        // The classic store, whose Ids are config digests, needs no second copy of a layer.
        let classic = self.find_image(image.digest()).await?.is_some();
        if classic && self.import(archive::pack(&config, &[], &tag)).await.is_ok() {
            return Ok(());
        }
        self.import(archive::pack(&config, &layer_of(image).await?, &tag)).await
    }

    /// Every digest by which an image may be pinned: its Id, its registries' and its descriptor's.
    ///
    /// An image that the engine does not have is an error.
    pub async fn image_digests(&self, image_id: &str) -> Result<Vec<String>, Error> {
        Ok(digests(self.inspect_image(image_id).await?))
    }

    /// The variables that an image itself sets, each as `NAME=value`.
    pub async fn image_variables(&self, image_id: &str) -> Result<Vec<String>, Error> {
        let config = self.inspect_image(image_id).await?.config;
        Ok(config.and_then(|config| config.env).unwrap_or_default())
    }

    /// What an image runs before each command.
    pub async fn image_entrypoint(&self, image_id: &str) -> Result<Vec<String>, Error> {
        let config = self.inspect_image(image_id).await?.config;
        Ok(config.and_then(|config| config.entrypoint).unwrap_or_default())
    }

    async fn inspect_image(&self, image_id: &str) -> Result<ImageInspect, Error> {
        let action = "inspect the image";
        if !is_reference(image_id) {
            return Err(Error::Engine { action, why: format!("{image_id:?} is not an Id") });
        }
        Ok(self.0.engine.call(action, self.client().inspect_image(image_id)).await?)
    }

    pub(super) async fn find_image(
        &self,
        reference: &str,
    ) -> Result<Option<ImageInspect>, Refusal> {
        match self.0.engine.call("inspect the image", self.client().inspect_image(reference)).await
        {
            Err(Refusal { status: Some(NOT_FOUND), .. }) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    async fn import(&self, archive: Vec<u8>) -> Result<(), Error> {
        let engine = Engine {
            patience: LOADS_WITHIN.min(self.0.engine.patience * 4),
            ..self.0.engine.clone()
        };
        let options = ImportImageOptions { quiet: true, ..<_>::default() };
        // A failure arrives inside the stream, after a status of 200.
        let news = engine.client.import_image(options, bollard::body_full(archive.into()), None);
        Ok(engine.call("load the image", news.try_for_each(async |_| Ok(()))).await?)
    }

    async fn list_images(
        &self,
        label: &str,
    ) -> Result<Vec<bollard::models::ImageSummary>, Refusal> {
        let options = ListImagesOptions { filters: labelled(label), ..<_>::default() };
        self.0.engine.call("list images", self.client().list_images(Some(options))).await
    }

    async fn remove_image(&self, reference: &str) -> Result<(), Refusal> {
        let removal = self.client().remove_image(reference, None::<RemoveImageOptions>, None);
        match self.0.engine.call("remove the image", removal).await {
            Err(Refusal { status: Some(NOT_FOUND), .. }) => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    /// Removes what it can. The engine refuses the last tag of an image that a container uses.
    async fn try_to_remove(&self, references: Vec<String>) -> Result<(), Error> {
        for reference in references {
            match self.remove_image(&reference).await {
                Err(refusal) if refusal.status.is_none() => return Err(refusal.into()),
                _ => {}
            }
        }
        Ok(())
    }

    /// Removes the leases, tags and impostors of dead processes.
    pub(super) async fn sweep_images(&self) -> Result<(), Error> {
        let mut stale = Vec::new();
        for image in self.list_images(IMAGE_LABEL).await? {
            stale.extend(image.repo_tags.into_iter().filter(|tag| is_stale(tag)));
            stale.extend((owner_of(&image.labels) == Some(Owner::Dead)).then_some(image.id));
        }
        self.try_to_remove(stale).await
    }

    /// Removes the images that we loaded and that nobody has leased, except `kept`.
    async fn prune(&self, kept: &str) -> Result<(), Error> {
        let is_cached =
            |tag: &String| tag.rsplit('/').next().is_some_and(|it| it.starts_with(CACHE));
        let images = self.list_images(IMAGE_LABEL).await?.into_iter();
        let unused = images.filter(|it| it.id != kept && it.repo_tags.iter().all(is_cached));
        self.try_to_remove(unused.flat_map(|image| image.repo_tags).collect()).await
    }
}

fn is_stale(tag: &str) -> bool {
    let day = tag.rsplit('-').next().and_then(|day| day.parse::<u64>().ok());
    match Owner::of(tag) {
        Some(Owner::Dead) => true,
        Some(Owner::OutOfSight) => {
            tag.contains(LEASE) && day.is_some_and(|day| today().saturating_sub(day) > LEASE_DAYS)
        }
        Some(Owner::Alive) | None => false,
    }
}

async fn layer_of(image: &Image) -> Result<Vec<u8>, Error> {
    let image = image.clone();
    let packed = tokio::task::spawn_blocking(move || image.layer()).await;
    packed.map_err(|error| Error::Engine { action: "get the image", why: error.to_string() })?
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// An image as the containerd store shows it, whose Id is not its config's digest.
    fn shown(config: &Config, change: impl Fn(&mut serde_json::Value)) -> ImageInspect {
        let mut shown = json!({
            "Id": format!("sha256:{}", "1".repeat(64)),
            "Architecture": config.architecture,
            "Config": config.process,
            "RootFS": {"Type": "layers", "Layers": [config.layer()]},
        });
        change(&mut shown);
        serde_json::from_value(shown).unwrap()
    }

    #[test]
    fn an_image_with_another_kind_of_id_is_known_by_its_config_and_layer() {
        let config = Config::new(vec!["/guest".into()], format!("sha256:{}", "2".repeat(64)));
        let pinned = |change: fn(&mut serde_json::Value)| {
            id_if_pinned(&shown(&config, change), &config.digest()).is_some()
        };
        assert!(pinned(|_| {}));
        assert!(!pinned(|it| it["RootFS"]["Layers"][0] = json!("sha256:3")));
        assert!(!pinned(|it| it["Config"]["Cmd"][0] = json!("/other")));
        assert!(!pinned(|it| it["Config"]["Entrypoint"] = json!(["/other"])));
        assert!(!pinned(|it| it["Config"]["Labels"]["extra"] = json!("")));
    }

    #[test]
    fn an_image_is_known_by_each_of_its_digests_once() {
        let digest = |digit: &str| format!("sha256:{}", digit.repeat(64));
        let config = Config::new(vec!["/guest".into()], digest("2"));
        let found = shown(&config, |it| {
            let named = [("a", "3"), ("localhost:5000/b", "1")];
            it["RepoDigests"] =
                json!(named.map(|(name, digit)| format!("{name}@{}", digest(digit))));
            it["Descriptor"] = json!({"digest": digest("4")});
        });
        assert_eq!(digests(found), [digest("1"), digest("3"), digest("4"), config.digest()]);
        let podman = shown(&config, |it| it["Id"] = json!("5".repeat(64)));
        assert_eq!(digests(podman), [digest("5")]);
    }

    #[test]
    fn a_reference_cannot_reach_another_route_of_the_engine() {
        assert!(is_reference("localhost:5000/a/b:c") && is_reference("a@sha256:0f"));
        for text in ["", "../containers/x", "a/../b", "a?all=1", "a b", "-a", "a#", "/a"] {
            assert!(!is_reference(text), "{text}");
        }
    }
}
