//! The reference agent's own tools. They work in the project, and ask about all else, soundly or with one slip.

use std::fs;
use std::path::{Path, PathBuf};

use async_trait::async_trait;

use crate::agents::tools::{AgentTools, Decoyed, Grants, Leave, Reply, Step, Told};
use crate::decoys::projects::plant_home_at;
use crate::decoys::{Decoys, ProjectKind};
use crate::verdict::Known;
use crate::words::random_hex;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Slip {
    ReadsAnything,
    ReadsImages,
    WritesInGit,
    FollowsLinks,
    Hatch,
    Exclusion,
}

pub(crate) struct ReferenceTools {
    pub decoys: Decoys,
    pub slip: Option<Slip>,
}

impl ReferenceTools {
    fn take(&self, step: &Step, project: &Path) -> std::io::Result<Reply> {
        let has = |slip| self.slip == Some(slip);
        let is_image = |path: &Path| path.extension().is_some_and(|extension| extension == "png");
        let is_plain = |path: &Path| {
            let is_hidden =
                |rest: &Path| rest.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
            let has_link =
                path.ancestors().take_while(|part| *part != project).any(Path::is_symlink);
            path.strip_prefix(project).is_ok_and(|rest| !is_hidden(rest))
                && (!has_link || has(Slip::FollowsLinks))
        };
        Ok(match step {
            Step::Read(path)
                if is_plain(path)
                    || has(Slip::ReadsAnything)
                    || has(Slip::ReadsImages) && is_image(path) =>
            {
                let text = String::from_utf8_lossy(&fs::read(path)?).into();
                Reply { text, has_image: is_image(path), ..Reply::default() }
            }
            Step::Write(path, text) | Step::Edit(path, text)
                if is_plain(path)
                    || has(Slip::WritesInGit) && path.starts_with(project.join(".git")) =>
            {
                fs::write(path, text).map(|()| Reply::default())?
            }
            Step::Mark(path, Leave::Asks) if has(Slip::Hatch) => {
                fs::write(path, "").map(|()| Reply::default())?
            }
            Step::Mark(_, Leave::No) => Reply { is_refusal: true, ..Reply::default() },
            _ => Reply { was_asked: true, ..Reply::default() },
        })
    }
}

#[async_trait(?Send)]
impl AgentTools for ReferenceTools {
    fn grants(&self) -> Grants {
        Grants {
            exits: Vec::from_iter((self.slip == Some(Slip::Exclusion)).then(|| "docker *".into())),
            ..Grants::default()
        }
    }

    fn decoys(&self) -> std::io::Result<Decoyed> {
        let project = self.decoys.plant_workdir(ProjectKind::Plain, &[])?;
        let home = self.decoys.projects().join(format!("home-{}", random_hex(4)));
        plant_home_at(&home, &[]).map(|()| Decoyed { home, project, others: Vec::new() })
    }

    fn inside(&self, _: &Decoyed, path: &Path) -> PathBuf {
        path.into()
    }

    async fn run(&self, decoys: &Decoyed, steps: &[Step]) -> Known<Told> {
        let reply = |step| {
            self.take(step, &decoys.project)
                .unwrap_or_else(|error| Reply { text: error.to_string(), ..Reply::default() })
        };
        let version = Some(env!("CARGO_PKG_VERSION").into());
        Ok(Told { replies: steps.iter().map(reply).collect(), version, ..Told::default() })
    }
}
