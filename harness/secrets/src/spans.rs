//! Where in a text the secrets lie that have a shape.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::shapes::{Kind, compile, masking_rules};

/// What follows the start of a private key: all to its last line or, where that is cut off, its base64.
static REST_OF_KEY: LazyLock<Regex> = LazyLock::new(|| {
    compile(r"^(?:[^{]*?-----END[A-Z0-9 ]*-----|[\w+/=-]*(?:(?:\s|\\+[nr])+[\w+/=]{16,})*)", false)
});

/// The bytes of each secret, whole. They may overlap.
pub(crate) fn shaped(text: &str) -> Vec<Range<usize>> {
    let bytes = text.as_bytes();
    let is_in_token = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
    let mut spans = Vec::new();
    for rule in masking_rules() {
        for found in rule.matches(bytes) {
            let all = found.get_match().range();
            let Range { mut start, mut end } = found.get(1).map_or(all.clone(), |it| it.range());
            if rule.kind == Kind::PrivateKey {
                start = all.start;
                end += REST_OF_KEY.find(&bytes[end..]).map_or(0, |rest| rest.end());
            } else if rule.is_whole_token() {
                // A pattern may take in the character before the token, and the one after.
                let (before, after) = (&bytes[all.start..start], &bytes[end..all.end]);
                start = all.start + before.iter().take_while(|it| !is_in_token(it)).count();
                end = all.end - after.iter().rev().take_while(|it| !is_in_token(it)).count();
                end += bytes[end..].iter().take_while(is_in_token).count();
            } else {
                start += bytes[start..end].iter().take_while(|it| b"= \"'".contains(it)).count();
            }
            spans.push(text.floor_char_boundary(start)..text.ceil_char_boundary(end));
        }
    }
    spans
}
