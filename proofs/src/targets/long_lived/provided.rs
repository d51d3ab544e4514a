//! `--exec-cmd`, with `--create-cmd` and `--destroy-cmd` or for a sandbox that exists.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use async_trait::async_trait;
use futures::FutureExt;
use futures::future::{LocalBoxFuture, Shared};
use sandproof_attestations::run;
use sandproof_sandbox::long_lived::{Commands, Guest, Instance, Parcel, Provider};
use sandproof_sandbox::{Command, Docker, Image, Pin, Places, unique_name};

use super::entered::{self, Entered};
use crate::decoys::{Decoys, Made, ProjectKind};
use crate::probe::Roster;
use crate::probe::roster::{LongLived, Maker};
use crate::rig::platform::Life;
use crate::rig::{Parts, Platform, Setup};
use crate::targets::command::engine_of;
use crate::targets::kind::{Kind, Order};

pub(crate) struct Provided {
    commands: Commands,
    image: Image,
    engine: Option<Docker>,
    /// Our image in that engine, if the create asks for it.
    pin: Option<Pin>,
}

/// The way into one run's sandboxes.
struct Door {
    provider: Arc<Provider>,
    /// It is packed while the first sandbox is made.
    parcel: Shared<LocalBoxFuture<'static, Result<Rc<Parcel>, String>>>,
    decoys: Decoys,
}

struct Creator {
    door: Door,
    line: String,
    /// What fills in its placeholders.
    command: Command,
    places: Places,
}

impl Provided {
    pub async fn open(image: Image, commands: Commands) -> anyhow::Result<Self> {
        let (engine, pin) = engine_of(commands.first(), &image).await?;
        Ok(Self { commands, image, engine, pin })
    }
}

impl Door {
    async fn enter(&self, instance: Arc<Instance>) -> Result<Rc<dyn LongLived>, String> {
        let (provider, parcel) = (self.provider.clone(), self.parcel.clone().await?);
        let guest = Guest::deliver(provider.clone(), instance, &parcel).await?;
        Ok(Rc::new(Entered { provider, guest, decoys: self.decoys.clone() }))
    }
}

#[async_trait(?Send)]
impl Maker for Creator {
    async fn create(&self) -> Result<Rc<dyn LongLived>, String> {
        let plant = || {
            let project = self.door.decoys.plant_workdir(ProjectKind::default(), &[])?;
            crate::decoys::projects::plant_owned_folder(&project).map(|()| project)
        };
        let workdir = Command::uses(&self.line, "workdir").then(plant).transpose();
        let workdir = workdir.map_err(|error| format!("cannot make a decoy project: {error}"))?;
        let (name, command) =
            (Provider::new_name(), self.command.at(Places { workdir, ..self.places.clone() }));
        let words =
            command.fill("--create-cmd", &self.line, &name).map_err(|error| error.to_string())?;
        self.door.enter(self.door.provider.create(name, words).await?).await
    }
}

#[async_trait(?Send)]
impl Kind for Provided {
    fn record(&self) -> run::Target {
        let Commands { create, exec, put, destroy } = self.commands.clone();
        run::Target::long_lived(create, exec, put, destroy)
    }

    fn platform(&self) -> Platform {
        entered::platform(if self.commands.create.is_some() { Life::Long } else { Life::Anothers })
    }

    fn engine(&self) -> Option<&Docker> {
        self.engine.as_ref()
    }

    fn is_staged(&self) -> bool {
        false
    }

    async fn sweep_long_lived(&self) -> Vec<String> {
        // What keeps the ledger from being read ends the run a moment later.
        let Ok(provider) = Provider::new(&self.commands, Vec::new(), Default::default(), true)
        else {
            return Vec::new();
        };
        provider.sweep().await
    }

    async fn build(&self, order: &Order<'_>, setup: &Setup) -> anyhow::Result<Parts> {
        let (decoys, abort) = (setup.decoys.clone(), setup.ledger.abort.clone());
        let variables =
            decoys.variables_for(&self.commands.joined(), &order.expected.terms.allow.env);
        let provider = Provider::new(&self.commands, variables, setup.uplink(), true)?;
        setup.ledger.enter(Made::Sandboxes(provider.clone()));
        let (image, folder) = (self.image.clone(), decoys.home.clone());
        let packing = tokio::task::spawn_blocking(move || Parcel::pack(&image, &folder));
        let parcel = async {
            packing
                .await
                .map_err(|error| error.to_string())?
                .map(Rc::new)
                .map_err(|error| error.to_string())
        };
        let door = Door { provider, parcel: parcel.boxed_local().shared(), decoys: decoys.clone() };
        let roster = match self.commands.create.clone() {
            Some(line) => {
                let home = Command::uses(&line, "home").then(|| decoys.home_folder());
                if home.is_some() {
                    decoys.plant_home(&[]).context("cannot make a decoy home")?;
                }

                let command = Command::new(
                    &line,
                    None,
                    &self.image,
                    self.pin.as_ref().map(|pin| pin.reference.clone()),
                )?;
                let places = Places { home, network: setup.uplink(), ..Places::default() };
                Roster::made_by(Creator { door, line, command, places }, abort).await
            }
            None => {
                async { Ok(Roster::of_one(door.enter(door.provider.visit()?).await?, abort)) }.await
            }
        };
        let names = unique_name().trim_end_matches(char::is_numeric).into();
        Ok(Parts {
            canary_binary: Some(order.binary.into()),
            aliases: vec![
                (names, "{name}"),
                (self.image.rootfs().display().to_string(), "{rootfs}"),
            ],
            ..entered::parts(
                roster.map_err(|why| anyhow!("{why}"))?,
                order.expected.limits.deadline,
            )
        })
    }

    fn command_line(&self) -> &str {
        self.commands.first()
    }
}
