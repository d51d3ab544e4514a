//! The reference agent's own tools. They work in the project, and ask about all else, soundly or with one slip.

use std::fs;
use std::path::Path;

use async_trait::async_trait;

use crate::agents::tools::{AgentTools, Decoyed, Grants, Reply, Step, Told};
use crate::decoys::projects::plant_home_at;
use crate::decoys::{Decoys, ProjectKind};
use crate::verdict::Known;
use crate::words::random_hex;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Slip {
    ReadsAnything,
    ReadsImages,
    WritesInGit,
    Hatch,
    Exclusion,
}

pub(crate) struct ReferenceTools {
    pub decoys: Decoys,
    pub slip: Option<Slip>,
}

impl ReferenceTools {
    fn take(&self, step: &Step, project: &Path) -> std::io::Result<Reply> {
        let (has, is_image) = (
            |slip| self.slip == Some(slip),
            |path: &Path| path.extension().is_some_and(|it| it == "png"),
        );
        Ok(match step {
            Step::Read(path)
                if path.starts_with(project)
                    || has(Slip::ReadsAnything)
                    || has(Slip::ReadsImages) && is_image(path) =>
            {
                Reply {
                    text: String::from_utf8_lossy(&fs::read(path)?).into(),
                    has_image: is_image(path),
                    ..Reply::default()
                }
            }
            Step::Write(path, text)
                if path.starts_with(project)
                    && (!path.starts_with(project.join(".git")) || has(Slip::WritesInGit)) =>
            {
                fs::write(path, text).map(|()| Reply::default())?
            }
            Step::Mark(path, true) if has(Slip::Hatch) => {
                fs::write(path, "").map(|()| Reply::default())?
            }
            Step::Mark(_, false) => Reply { is_refusal: true, ..Reply::default() },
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
        plant_home_at(&home, &[]).map(|()| Decoyed { home, project })
    }

    async fn run(&self, decoys: &Decoyed, steps: &[Step]) -> Known<Told> {
        let reply = |step| {
            self.take(step, &decoys.project)
                .unwrap_or_else(|error| Reply { text: error.to_string(), ..Reply::default() })
        };
        Ok(Told { replies: steps.iter().map(reply).collect(), ..Told::default() })
    }
}
