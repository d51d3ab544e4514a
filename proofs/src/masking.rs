//! Masks all of a record that sandproof did not write itself. No run leaves this crate unmasked.

use sandproof_attestations::run::{Proof, Run, Target};
use sandproof_secrets::{mask, mask_json};

fn mask_all<'a>(texts: impl IntoIterator<Item = &'a mut String>) {
    texts.into_iter().for_each(|text| *text = mask(text));
}

/// Its digest is then that of the masked line, so it lasts when a secret is replaced.
pub(crate) fn masked_target(mut target: Target) -> Target {
    let Target { command, stop_command, exec_command, put_command, url, pod, .. } = &mut target;
    mask_all([command, stop_command, exec_command, put_command, url].into_iter().flatten());
    if let Some(pod) = pod {
        mask_all(pod.labels.values_mut().chain([&mut pod.source]).chain(&mut pod.guest_image));
        pod.admitted.iter_mut().for_each(mask_json);
    }
    let collect_command = target.collect_command.as_deref().map(mask);
    target.collected_by(collect_command)
}

/// A witness pod masks its own records, but knows no secret of the manifest or of this process.
pub(crate) fn mask_run(run: &mut Run) {
    run.target = masked_target(run.target.clone());
    for Proof { summary, cure, findings, doubts, evidence, figures, mounts, .. } in &mut run.proofs
    {
        if !doubts.is_empty() {
            mask_all(cure);
        }
        mask_all([summary]);
        for found in findings {
            mask_all([&mut found.subject, &mut found.seen].into_iter().chain(&mut found.source));
        }
        mask_all(
            doubts.iter_mut().flat_map(|doubt| doubt.cure.iter_mut().chain([&mut doubt.seen])),
        );
        mask_all(evidence.iter_mut().map(|seen| &mut seen.text));
        mask_all(figures.iter_mut().map(|figure| &mut figure.label));
        mask_all(
            mounts
                .iter_mut()
                .flatten()
                .flat_map(|mount| mount.source.iter_mut().chain([&mut mount.point])),
        );
    }
}
