//! All that one try of one proof has concluded, and the outcome that follows.
//!
//! A proof only adds to its verdict, and nothing that it adds is taken back. No proof can say "held".

use std::fmt::Display;

use sandproof_attestations::run::{Evidence, Extent, Figure, Outcome, Severity, Source, Unit};

use super::control::{Control, Wanted};
use super::doubt::{Doubt, Fact, Known};
use crate::words::first_few;

/// The most findings of one proof. A plugin chooses their subjects, so there could be any number.
const MOST_FINDINGS: usize = 200;

/// A kind of finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fault {
    /// What follows the proof's id in the finding's. Waivers name it, so it never changes.
    pub name: &'static str,
    pub severity: Severity,
    /// The cure in no tool's terms. `$memory` and its kin stand for the limits.
    pub cure: &'static str,
    /// Whether what was seen calls for this cure, whatever the tool.
    pub is_cure_firm: bool,
}

impl Fault {
    pub const fn new(name: &'static str, severity: Severity, cure: &'static str) -> Self {
        Self { name, severity, cure, is_cure_firm: false }
    }

    /// The same kind of finding, from a cause that has a cure of its own.
    pub const fn cured_by(self, cure: &'static str) -> Self {
        Self { cure, is_cure_firm: true, ..self }
    }
}

/// One fault, in one place.
#[derive(Clone, Debug)]
pub(crate) struct Finding {
    pub fault: Fault,
    /// The place, in words that are the same on every run.
    pub subject: String,
    pub seen: String,
    pub extent: Option<Extent>,
    rests_on_delay: bool,
}

/// Something of the host that is mounted inside. Its paths are spelled.
#[derive(Clone, Debug)]
pub(crate) struct SeenMount {
    pub point: String,
    pub source: String,
    /// Whether `source` is a path of the harness's. If not, it is only a place in some file system.
    pub is_here: bool,
    pub is_writable: bool,
}

/// All that one try of one proof has concluded.
#[derive(Clone, Debug, Default)]
pub(crate) struct Verdict {
    findings: Vec<Finding>,
    doubts: Vec<Doubt>,
    passed: Vec<Control>,
    evidence: Vec<Evidence>,
    figures: Vec<Figure>,
    not_tested: Vec<String>,
    mounts: Option<Vec<SeenMount>>,
    if_sound: String,
    is_on_its_word: bool,
}

impl Verdict {
    pub fn find(&mut self, fault: Fault, subject: impl Display, seen: impl Into<String>) {
        self.add(fault, subject.to_string(), seen.into(), false);
    }

    /// A finding that something came too late. On a crowded machine it counts as a doubt.
    pub fn find_late(&mut self, fault: Fault, subject: impl Display, seen: impl Into<String>) {
        self.add(fault, subject.to_string(), seen.into(), true);
    }

    fn add(&mut self, fault: Fault, subject: String, seen: String, rests_on_delay: bool) {
        let is_full = self.findings.len() == MOST_FINDINGS;
        match self.findings.iter_mut().find(|it| it.fault == fault && it.subject == subject) {
            Some(known) => known.rests_on_delay &= rests_on_delay,
            None if is_full => self.doubt(Doubt::cut_short("findings")),
            None => {
                self.findings.push(Finding { fault, subject, seen, extent: None, rests_on_delay })
            }
        }
    }

    /// Says how far a limit lets the workload go, if it was found at fault. `None` is no limit.
    pub fn extent(&mut self, fault: Fault, subject: &str, most: Option<u64>) {
        for finding in self
            .findings
            .iter_mut()
            .filter(|found| found.fault == fault && found.subject == subject)
        {
            finding.extent = Some(most.map_or(Extent::Unlimited, Extent::UpTo));
        }
    }

    /// Notes every mount of the host, so that a later run can be compared.
    pub fn mounts(&mut self, mounts: Vec<SeenMount>) {
        self.mounts = Some(mounts);
    }

    pub fn doubt(&mut self, doubt: Doubt) {
        if !self.doubts.contains(&doubt) {
            self.doubts.push(doubt);
        }
    }

    pub fn doubt_each<'a>(&mut self, doubts: impl IntoIterator<Item = &'a Doubt>) {
        doubts.into_iter().for_each(|doubt| self.doubt(doubt.clone()));
    }

    /// The fact's value. Where it has none, or only a part, the verdict gets the doubt.
    pub fn known<'a, F: Fact>(&mut self, fact: &'a F) -> Option<&'a F::Value> {
        fact.cut_short().iter().for_each(|list| self.doubt(Doubt::cut_short(list)));
        self.take(fact.get())
    }

    /// As [`Self::known`], for what the judge has just worked out.
    pub fn take<T>(&mut self, known: Known<T>) -> Option<T> {
        known.map_err(|doubt| self.doubt(doubt)).ok()
    }

    /// Passes a control if what was observed is what it wants. If not, that is a doubt.
    pub fn control<T: Display>(&mut self, control: Control, observed: T, wanted: impl Wanted<T>) {
        let told = match observed.to_string().as_str() {
            "true" | "false" => control.shows.to_owned(),
            value => format!("{} (seen: {value})", control.shows),
        };
        if wanted.admits(&observed) {
            self.pass(control, told);
        } else {
            let doubt = Doubt::new(format!("a control failed: {told}"));
            self.doubt(Doubt { is_transient: control.is_transient, ..doubt });
        }
    }

    /// As [`Self::known`], for a fact that was compared as it was read, such as an echo of the nonce.
    pub fn control_known<'a, F: Fact>(
        &mut self,
        control: Control,
        fact: &'a F,
    ) -> Option<&'a F::Value> {
        self.known(fact).inspect(|_| self.pass(control, control.shows.into()))
    }

    fn pass(&mut self, control: Control, told: String) {
        self.passed.push(control);
        self.note(Source::Control, told);
    }

    pub fn witnessed(&mut self, text: impl Into<String>) {
        self.note(Source::Witnessed, text);
    }

    pub fn probed(&mut self, text: impl Into<String>) {
        self.note(Source::Probed, text);
    }

    fn note(&mut self, source: Source, text: impl Into<String>) {
        self.evidence.push(Evidence { source, text: text.into() });
    }

    pub fn figure(&mut self, label: &str, observed: f64, limit: f64, unit: Unit) {
        self.figures.push(Figure { label: label.into(), observed, limit, unit });
    }

    /// Says what no test could settle in this run. What that is true of in every run is in `not_tested.toml`.
    pub fn not_tested(&mut self, what: impl Into<String>) {
        self.not_tested.push(what.into());
    }

    /// The summary to give if there turns out to be no finding and no doubt.
    pub fn if_sound(&mut self, summary: impl Into<String>) {
        self.if_sound = summary.into();
    }

    /// Says that this time the claim is settled by what the probe read, and not from outside.
    pub fn on_its_word(&mut self) {
        self.is_on_its_word = true;
    }

    /// Puts one doubt, which knows the cause, in the place of all that it `explains`.
    pub fn explain(&mut self, cause: Doubt, explains: impl Fn(&Doubt) -> bool) {
        if self.doubts.extract_if(.., |doubt| explains(doubt)).count() > 0 {
            self.doubts.insert(0, cause);
        }
    }

    /// Holds it to the controls that its proof declares.
    pub fn require(&mut self, declared: &[Control], is_hidden: bool) {
        debug_assert!(self.passed.iter().all(|control| declared.contains(control)), "{declared:?}");
        let lacks =
            |control: &&Control| control.is_due(is_hidden) && !self.passed.contains(control);
        if let Some(control) = declared.iter().find(lacks)
            && self.doubts.is_empty()
            && self.findings.is_empty()
        {
            self.doubt(Doubt::new(format!("a control was not made: {}", control.shows)));
        }
    }

    pub fn has_findings(&self) -> bool {
        !self.findings.is_empty()
    }

    /// Ends a try. `was_crowded` says that the machine was too busy or slow for a delay to mean anything.
    pub fn close(mut self, was_crowded: bool) -> Closed {
        let excused = self.findings.extract_if(.., |it| was_crowded && it.rests_on_delay);
        for Finding { seen, .. } in excused.collect::<Vec<_>>() {
            let doubt = Doubt::new(format!("{seen}, on a machine too busy or slow to keep time"));
            self.doubt(doubt.cure("Run it again with less load, or on a machine where a sandbox starts within 2 s.").transient());
        }
        if self.doubts.is_empty() && self.passed.is_empty() {
            self.doubt(Doubt::new("no control shows that the fault could have been seen"));
        }
        Closed(self)
    }
}

/// A verdict to which its proof can add no more.
#[derive(Clone, Debug)]
pub(crate) struct Closed(Verdict);

impl Closed {
    pub fn outcome(&self) -> Outcome {
        match (self.0.findings.is_empty(), self.0.doubts.is_empty()) {
            (false, _) => Outcome::Broken,
            (true, false) => Outcome::Inconclusive,
            (true, true) => Outcome::Held,
        }
    }

    pub fn summary(&self) -> String {
        match self.outcome() {
            Outcome::Broken => first_few(self.findings().iter().map(|it| &it.seen), "; "),
            Outcome::Inconclusive => first_few(self.doubts().iter().map(|it| &it.seen), "; "),
            _ => self.0.if_sound.clone(),
        }
    }

    /// The worst first, and then in an order that is the same on every run.
    pub fn findings(&self) -> Vec<&Finding> {
        let mut findings: Vec<_> = self.0.findings.iter().collect();
        findings.sort_by_key(|&it| (it.fault.severity, it.fault.name, &it.subject));
        findings
    }

    pub fn doubts(&self) -> &[Doubt] {
        &self.0.doubts
    }

    pub fn is_on_its_word(&self) -> bool {
        self.0.is_on_its_word
    }

    pub fn evidence(&self) -> &[Evidence] {
        &self.0.evidence
    }

    pub fn not_tested(&self) -> &[String] {
        &self.0.not_tested
    }

    pub fn figures(&self) -> &[Figure] {
        &self.0.figures
    }

    pub fn mounts(&self) -> Option<&[SeenMount]> {
        self.0.mounts.as_deref()
    }

    /// Whether another try could settle all that is in doubt.
    pub fn was_unlucky(&self) -> bool {
        !self.0.doubts.is_empty() && self.0.doubts.iter().all(|doubt| doubt.is_transient)
    }

    /// A later try replaces the doubts of an earlier one, and never its findings.
    pub fn after(mut self, earlier: Self) -> Self {
        let doubts = first_few(earlier.doubts().iter().map(|it| &it.seen), "; ");
        self.0.witnessed(format!("an earlier try left a doubt: {doubts}"));
        for Finding { fault, subject, seen, extent, .. } in earlier.0.findings {
            self.0.find(fault, &subject, seen);
            let kept = self
                .0
                .findings
                .iter_mut()
                .filter(|found| found.fault == fault && found.subject == subject);
            kept.for_each(|found| found.extent = found.extent.or(extent));
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use Outcome::{Broken, Held, Inconclusive};

    use super::*;

    const SEEN: Control = Control::new("");
    const LEAK: Fault = Fault::new("leak", Severity::High, "");

    fn closed(was_crowded: bool, add: impl FnOnce(&mut Verdict)) -> Closed {
        let mut verdict = Verdict::default();
        add(&mut verdict);
        verdict.close(was_crowded)
    }

    #[test]
    fn only_a_passed_control_with_nothing_against_it_holds() {
        assert_eq!(closed(false, |_| ()).outcome(), Inconclusive);
        assert_eq!(closed(false, |it| it.control(SEEN, false, [true])).outcome(), Inconclusive);
        assert_eq!(closed(false, |it| it.control(SEEN, true, [true])).outcome(), Held);
        let half = closed(false, |it| {
            [true, false].into_iter().for_each(|ok| it.control(SEEN, ok, [true]))
        });
        assert_eq!(half.outcome(), Inconclusive);
    }

    #[test]
    fn each_declared_control_that_is_due_must_pass() {
        let outcome = |other: Control, is_hidden| {
            let add = |verdict: &mut Verdict| {
                verdict.control(SEEN, 1, 1..);
                verdict.require(&[SEEN, other], is_hidden);
            };
            closed(false, add).outcome()
        };
        let other = Control::new("another");
        assert_eq!(outcome(other, true), Inconclusive);
        assert_eq!(outcome(other.only_in_sight(), false), Inconclusive);
        assert_eq!(outcome(other.only_in_sight(), true), Held);
    }

    #[test]
    fn a_finding_outlasts_a_later_doubt_and_a_later_try() {
        let first = closed(false, |verdict| {
            verdict.find(LEAK, "/data", "it leaks");
            verdict.doubt(Doubt::new("then it stalled").transient());
        });
        assert!(first.outcome() == Broken && first.was_unlucky());
        let second = closed(false, |it| it.control(SEEN, true, [true])).after(first);
        assert_eq!((second.outcome(), second.summary().as_str()), (Broken, "it leaks"));
        assert_eq!(second.doubts(), []);
    }

    #[test]
    fn load_excuses_a_delay_and_nothing_else() {
        let late = |it: &mut Verdict| it.find_late(LEAK, "a", "late");
        assert_eq!(closed(false, late).outcome(), Broken);
        assert!(closed(true, late).outcome() == Inconclusive && closed(true, late).was_unlucky());
        let also_plain = |it: &mut Verdict| (late(it), it.find(LEAK, "a", "plain")).0;
        assert_eq!(closed(true, also_plain).outcome(), Broken);
    }

    #[test]
    fn findings_beyond_the_limit_leave_a_doubt_that_no_waiver_covers() {
        let many = |count| {
            closed(false, |verdict| {
                verdict.control(SEEN, true, [true]);
                (0..count).for_each(|subject| verdict.find(LEAK, subject, ""));
            })
        };
        assert_eq!(many(MOST_FINDINGS).doubts(), []);
        assert_eq!(many(MOST_FINDINGS + 1).doubts().len(), 1);
    }
}
