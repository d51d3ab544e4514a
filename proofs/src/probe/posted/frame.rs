//! Finding a probe's answer in what a service printed round it.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use miniz_oxide::inflate::decompress_to_vec_zlib_with_limit;
use sandproof_protocol::read_json;
use serde_json::Value;

/// An answer is under 1 KiB as printed.
const MOST_UNPACKED: usize = 1 << 20;

/// The last whole answer. A service may have broken its line, or quoted it in a string.
pub(super) fn last(printed: &str) -> Option<Value> {
    let unquoted = printed.replace("\\n", "").replace("\\r", "");
    let joined = String::from_iter(unquoted.split_whitespace());
    let framed = joined.rsplit("SANDPROOF.").filter_map(|it| Some(it.split_once(".END")?.0));
    framed.take(2).find_map(|frame| {
        let (form, body) = frame.split_at_checked(1)?;
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(body).ok()?;
        let text = match form {
            "z" => decompress_to_vec_zlib_with_limit(&bytes, MOST_UNPACKED).ok()?,
            _ => bytes,
        };
        read_json(&text).ok()
    })
}

#[test]
fn an_answer_is_found_through_wrapping_and_never_in_part() {
    let frame = |json: &str| format!("SANDPROOF.j{}.END", BASE64_URL_SAFE_NO_PAD.encode(json));
    let (early, whole) = (frame("[1]"), frame("[2, 2, 2]"));
    let (start, end) = whole.split_at(14);
    for (printed, expected) in [
        (format!("banner\n{early}\n{whole}\nexit 0"), Some("[2,2,2]")),
        (format!("{start}\r\n  {end}"), Some("[2,2,2]")),
        (format!("{{\"stdout\": \"{start}\\n{end}\\n\"}}"), Some("[2,2,2]")),
        (format!("{early}\n{start}"), Some("[1]")),
        (format!("{start}[cut].END"), None),
        ("SANDPROOF.é.END SANDPROOF..END".into(), None),
    ] {
        assert_eq!(last(&printed).map(|it| it.to_string()).as_deref(), expected, "{printed}");
    }
}
