//! Message properties: `name 0x01 value 0x02`, repeated, with no escaping. The last `0x02` may be missing.

use std::borrow::Cow;

/// The tag that subscriptions select by.
pub const TAGS: &str = "TAGS";
/// The application's look-up keys, separated by spaces.
pub const KEYS: &str = "KEYS";
/// The message id that applications see. Retried sends repeat it.
pub const UNIQ_KEY: &str = "UNIQ_KEY";
/// The producer group of a transaction.
pub const PGROUP: &str = "PGROUP";
/// Gantry's addition to a half message: the user who began its transaction.
pub const BEGUN_BY: &str = "GANTRY_BEGUN_BY";
/// The key by which POP keeps messages in order.
pub const MESSAGE_GROUP: &str = "__SHARDINGKEY";
/// Of a retry or a dead letter: the topic that the message was first sent to.
pub const RETRY_TOPIC: &str = "RETRY_TOPIC";
/// Of a retry or a dead letter: the offset id that the message had there.
pub const ORIGIN_MESSAGE_ID: &str = "ORIGIN_MESSAGE_ID";

const NAME_END: u8 = 1;
const VALUE_END: u8 = 2;

/// Each name and value, in order. As in Apache's clients, a pair with an empty half does not count.
#[inline]
pub fn pairs(mut properties: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    std::iter::from_fn(move || {
        while !properties.is_empty() {
            let end = memchr::memchr(VALUE_END, properties).unwrap_or(properties.len());
            let pair = &properties[..end];
            properties = properties.get(end + 1..).unwrap_or_default();
            match pair.iter().position(|&byte| byte == NAME_END) {
                Some(middle) if middle > 0 && middle + 1 < end => return Some((&pair[..middle], &pair[middle + 1..])),
                _ => {}
            }
        }
        None
    })
}

/// The value of the first property called `name`.
#[inline]
pub fn get<'a>(properties: &'a [u8], name: &str) -> Option<&'a [u8]> {
    pairs(properties).find(|(found, _)| *found == name.as_bytes()).map(|(_, value)| value)
}

/// As [`get`], with U+FFFD for what is not UTF-8.
pub fn text<'a>(properties: &'a [u8], name: &str) -> Option<Cow<'a, str>> {
    get(properties, name).map(String::from_utf8_lossy)
}

/// A name or value holds one of the two separators, which the format cannot escape.
#[derive(Debug, thiserror::Error)]
#[error("a message property cannot hold the characters U+0001 and U+0002")]
pub struct HoldsSeparator;

/// Appends one property.
pub fn push(properties: &mut String, name: &str, value: &str) -> Result<(), HoldsSeparator> {
    let separators = [char::from(NAME_END), char::from(VALUE_END)];
    if name.contains(separators) || value.contains(separators) {
        return Err(HoldsSeparator);
    }
    properties.push_str(name);
    properties.push(NAME_END.into());
    properties.push_str(value);
    properties.push(VALUE_END.into());
    Ok(())
}

/// The properties whose names `keep` accepts, followed by `added`, which may hold no separator.
pub fn rewrite(properties: &[u8], keep: impl Fn(&[u8]) -> bool, added: &[(&str, &[u8])]) -> Vec<u8> {
    let added = added.iter().map(|&(name, value)| (name.as_bytes(), value));
    let mut out = Vec::with_capacity(properties.len());
    for (name, value) in pairs(properties).filter(|(name, _)| keep(name)).chain(added) {
        for part in [name, &[NAME_END], value, &[VALUE_END]] {
            out.extend_from_slice(part);
        }
    }
    out
}

/// Java's `String.hashCode` of a tag, so 0 for an empty one.
#[inline]
pub fn tag_hash(tag: &[u8]) -> i32 {
    let step = |hash: i32, unit: u16| hash.wrapping_mul(31).wrapping_add(unit.into());
    if tag.is_ascii() {
        tag.iter().map(|&byte| u16::from(byte)).fold(0, step)
    } else {
        String::from_utf8_lossy(tag).encode_utf16().fold(0, step)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pairs_with_an_empty_half_are_skipped_and_the_last_separator_is_optional() {
        let found: Vec<_> = pairs(b"a\x011\x02\x01x\x02b\x01\x02junk\x02\x02c\x013").collect();
        assert_eq!(found, [(&b"a"[..], &b"1"[..]), (b"c", b"3")]);
    }

    #[test]
    fn a_value_cannot_smuggle_in_another_property() {
        let mut properties = String::new();
        push(&mut properties, TAGS, "paid").unwrap();
        assert!(push(&mut properties, KEYS, "k\u{2}DELAY\u{1}3").is_err());
        assert_eq!(properties, "TAGS\u{1}paid\u{2}");
    }

    #[test]
    fn tags_hash_as_in_java() {
        assert_eq!(tag_hash(b""), 0);
        assert_eq!(tag_hash(b"TagA"), 2_598_919);
        assert_eq!(tag_hash(b"Aa"), tag_hash(b"BB"));
        assert_eq!(tag_hash("订单".as_bytes()), 0x8BA2 * 31 + 0x5355);
        assert_eq!(tag_hash("😀".as_bytes()), 0xD83D * 31 + 0xDE00);
    }
}
