//! The user and the groups of a container. Only the id that is at fault changes.

use crate::targets::lines::line::Line;
use crate::targets::lines::tables::IdEdit;
use crate::witness::groups;

const NOBODY: &str = "65534";

/// `subject` is the finding's: for a group its name, or "group" for root's.
pub(super) fn edit(line: &mut Line, edit: IdEdit, subject: &str) -> Result<(), String> {
    let user = line.value("--user").map(str::to_owned);
    let ids = user.as_deref().map(|user| user.split_once(':').unwrap_or((user, "")));
    let (name, number) =
        if subject == "group" { ("root", Some(0)) } else { (subject, groups::number_of(subject)) };
    let is_at_fault =
        |group: &str| group == name || number.is_some_and(|gid| group.parse() == Ok(gid));
    let (uid, gid) = match (edit, ids) {
        // With no group of its own, a user that the image does not know gets root's.
        (IdEdit::Uid, None | Some((_, ""))) => (NOBODY, NOBODY),
        (IdEdit::Uid, Some((_, gid))) => (NOBODY, gid),
        (IdEdit::Gid, Some((uid, _))) => (uid, NOBODY),
        (IdEdit::Gid, None) => {
            return Err("the image chooses the user; name it with `--user UID:GID`".into());
        }
        (IdEdit::Group, _) => {
            let gives_it = |group: &String| is_at_fault(group) || group == "keep-groups";
            line.flags
                .retain(|flag| flag.name != "--group-add" || !flag.values.iter().any(gives_it));
            let Some((uid, _)) = ids.filter(|(_, gid)| is_at_fault(gid)) else { return Ok(()) };
            (uid, NOBODY)
        }
    };
    line.set("--user", format!("{uid}:{gid}"));
    Ok(())
}
