//! What `accept` keeps of a policy's comments and layout.

use crate::accept::{accepted, run_of};

/// The policy after a run with these mounts and variables, with `TARGET` for its digest.
fn after(policy: &str, mounts: &[&str], env: &[&str]) -> String {
    let findings = Vec::from_iter(mounts.iter().map(|path| format!("host-hidden/mount {path}")));
    let mut run = run_of("line", &Vec::from_iter(findings.iter().map(String::as_str)));
    run.terms.allow.env = env.iter().map(ToString::to_string).collect();
    accepted(policy, &run, Some("why")).replace(&run.target.digest, "TARGET")
}

#[test]
fn comments_and_layout_stay() {
    let policy = "\
# Our gate.

targets   = [ 'docker' ]  # the one line

# Reviewed in May.
[[waiver]]
proof = 'non-root'
outcome = 'broken'
reason = 'gone'
expires = 2027-01-01

[limits]
# Enough for the tests.
memory = '1g'   # ask first
pids   = 64

[[waiver]] # the models
finding = 'host-hidden/mount'
subjects = [
  '/a', # weights
  '/b',
  '/c', # tokens
]
reason = '''public'''
expires = 2027-01-01

[allow]
env = [
  'OLD',
  'KEPT' # the image's
]

# The end.
";
    let expected = "\
# Our gate.

targets   = [ \"TARGET\" ]  # the one line

# Reviewed in May.

[limits]
# Enough for the tests.
memory = \"256MiB\"   # ask first
pids   = 64

[[waiver]] # the models
finding = 'host-hidden/mount'
subjects = [
  '/a', # weights
  '/c', # tokens
]
reason = '''public'''
expires = 2027-01-01

[allow]
env = [
  'KEPT', # the image's
  \"NEW\"
]

# The end.

[[waiver]]
finding = \"host-hidden/mount\"
subject = \"/d\"
reason = \"why\"
expires = 2026-09-01
";
    assert_eq!(after(policy, &["/a", "/c", "/d"], &["KEPT", "NEW"]), expected);
}

#[test]
fn a_new_setting_goes_below_the_opening_comment_and_above_every_table() {
    let text = after("# Our gate.\n\n[limits]\npids = 64", &[], &[]);
    assert_eq!(text, "# Our gate.\n\ntargets = [\"TARGET\"]\n\n[limits]\npids = 64\n");
    assert_eq!(after("# Our gate.", &[], &[]), "# Our gate.\n\ntargets = [\"TARGET\"]\n");
}

#[test]
fn every_form_that_toml_has_for_a_table_is_edited() {
    let until = "reason = 'r', expires = 2027-01-01";
    let inline = format!(
        "limits.pids = 99\nallow = {{ env = ['OLD'], writable = [{{ path = '/w' }}] }}\nwaiver = [\n\
         {{ proof = 'non-root', outcome = 'broken', {until} }},\n\
         {{ proof = 'host-hidden', subjects = {{ fifo = ['/f'], mount = ['/a', '/b'] }}, {until} }}, # ours\n]"
    );
    let headed = "\
        [[allow.writable]]\npath = '/w'\n\n\
        [[waiver]]\nproof = 'host-hidden'\nreason = 'r'\nexpires = 2027-01-01\n\
        [waiver.subjects]\nfifo = ['/f']\nmount = ['/a', '/b']\n\n\
        # ours\n[[waiver]]\nproof = 'non-root'\noutcome = 'broken'\nreason = 'r'\nexpires = 2027-01-01\n";
    for policy in [&inline, headed] {
        let text = after(policy, &["/a", "/c"], &["NEW"]);
        let has = |part: &&str| text.contains(part);
        assert!(["'/a'", "\"/c\"", "\"NEW\"", "\"/tmp\"", "# ours"].iter().all(has), "{text}");
        assert!(!["99", "OLD", "/w", "non-root", "/f", "/b"].iter().any(has), "{text}");
    }
}
