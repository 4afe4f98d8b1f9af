//! Replaces what JSON allows and `jsonb` does not. PostgreSQL does the parsing afterwards.

use crate::json::strip_bom;

/// `jsonb` prints 1e100000 in full, so a small body could outgrow the 1 GB that a row may send.
const MAX_DIGITS_FROM_EXPONENTS: u64 = 16 * 1024 * 1024;

/// The body as text with U+FFFD for bad UTF-8, `\u0000` and lone surrogates, or `None` where
/// `jsonb` could not hold it or print it.
pub fn jsonb_text(raw: &[u8]) -> Option<String> {
    let mut text = String::from_utf8_lossy(strip_bom(raw)).into_owned().into_bytes();
    if text.contains(&0) || digits_from_exponents(&text) > MAX_DIGITS_FROM_EXPONENTS {
        return None;
    }
    let mut at = 0;
    while let Some(distance) = memchr::memchr(b'\\', &text[at..]) {
        at += distance;
        at += repair_escape(&mut text[at..]);
    }
    String::from_utf8(text).ok()
}

/// One for each comma and opening bracket outside strings, and one for each 256 bytes that the body
/// would take when printed. `None` if it is nested deeper than `max_depth`.
pub fn weight(raw: &[u8], max_depth: u32) -> Option<u64> {
    let (mut values, mut printed, mut depth) = (0, raw.len() as u64, 0_i64);
    let mut rest = raw;
    while let Some((byte, after)) = rest.split_first() {
        rest = after;
        match byte {
            b'"' => rest = after_string(rest),
            b'[' | b'{' if depth >= i64::from(max_depth) => return None,
            b'[' | b'{' => (values, depth) = (values + 1, depth + 1),
            b']' | b'}' => depth -= 1,
            b',' => values += 1,
            b'e' | b'E' => printed = printed.saturating_add(exponent(rest)),
            _ => {}
        }
    }
    Some(values + printed / 256)
}

fn digits_from_exponents(mut rest: &[u8]) -> u64 {
    let mut digits = 0_u64;
    while let Some(at) = memchr::memchr3(b'"', b'e', b'E', rest) {
        let (byte, after) = (rest[at], &rest[at + 1..]);
        rest = if byte == b'"' { after_string(after) } else { after };
        digits = digits.saturating_add(if byte == b'"' { 0 } else { exponent(after) });
    }
    digits
}

fn after_string(mut rest: &[u8]) -> &[u8] {
    while let Some(at) = memchr::memchr2(b'"', b'\\', rest) {
        if rest[at] == b'"' {
            return &rest[at + 1..];
        }
        rest = rest.get(at + 2..).unwrap_or_default();
    }
    &[]
}

/// Repairs the escape that `text` starts with, and returns how many bytes are dealt with.
fn repair_escape(text: &mut [u8]) -> usize {
    match (code_unit(text), text.get(6..).and_then(code_unit)) {
        (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => 12,
        (Some(0 | 0xD800..=0xDFFF), _) => {
            text[..6].copy_from_slice(br"\ufffd");
            6
        }
        _ if matches!(text.get(1), Some(b'"' | b'\\')) => 2,
        _ => 1,
    }
}

fn code_unit(text: &[u8]) -> Option<u16> {
    let mut unit = [0; 2];
    hex::decode_to_slice(text.strip_prefix(br"\u")?.get(..4)?, &mut unit).ok()?;
    Some(u16::from_be_bytes(unit))
}

fn exponent(text: &[u8]) -> u64 {
    let unsigned = text.strip_prefix(b"+").or(text.strip_prefix(b"-")).unwrap_or(text);
    unsigned
        .iter()
        .take_while(|byte| byte.is_ascii_digit())
        .fold(0, |sum, digit| sum.saturating_mul(10).saturating_add(u64::from(digit - b'0')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_jsonb_refuses_is_replaced() {
        let text =
            jsonb_text(br#"["\u0000", "\\u0000", "\ud800\ud83d\ude00\udc00", "\"1e99999999"]"#);
        let expected = r#"["\ufffd", "\\u0000", "\ufffd\ud83d\ude00\ufffd", "\"1e99999999"]"#;
        assert_eq!(text.as_deref(), Some(expected));
    }

    #[test]
    fn a_zero_byte_is_refused_even_after_a_backslash() {
        assert_eq!(jsonb_text(b"\"\\\0\""), None);
    }

    #[test]
    fn numbers_too_long_to_print_are_refused() {
        assert_eq!(jsonb_text(format!("[{}0]", "1e131000,".repeat(200)).as_bytes()), None);
    }
}
