//! Request signing, as Apache's clients do it.
//!
//! The field `Signature` is the Base64 of an HMAC-SHA1, under the secret key, of the values of all other fields in the
//! order of their names, and then the body. The code, the names and the time are not signed.

use std::borrow::Cow;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha1::Sha1;
use smallvec::SmallVec;

use crate::command::{Command, Fields, Refused};
use crate::user;

pub const ACCESS_KEY: &str = "AccessKey";
pub const SIGNATURE: &str = "Signature";
/// Java before 4.9.4 adds this field to a look-up after signing it. It only chooses between two indexes of one topic.
const ADDED_LATE: &str = "_UNIQUE_KEY_QUERY";

pub const TAG_BYTES: usize = 20;
pub type Tag = [u8; TAG_BYTES];

/// A secret key. It has no `Display`, and `Debug` hides it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// 160 random bits, in characters that need no quoting anywhere.
    pub fn generate() -> Self {
        Self(random_tag().iter().map(|byte| format!("{byte:02x}")).collect())
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("(secret)")
    }
}

/// Bytes from the system's source of randomness.
pub fn random_tag() -> Tag {
    let mut bytes = [0; TAG_BYTES];
    getrandom::fill(&mut bytes).expect("the kernel has randomness");
    bytes
}

/// A secret that is ready to sign with: its two blocks of key schedule are hashed once, and not for each request.
#[derive(Clone)]
pub struct Key(Hmac<Sha1>);

impl Key {
    pub fn new(secret: &[u8]) -> Self {
        Self(Hmac::new_from_slice(secret).expect("HMAC takes a key of any length"))
    }

    /// The HMAC of the parts, joined.
    pub fn tag(&self, parts: &[&[u8]]) -> Tag {
        self.hash(parts.iter().copied()).finalize().into_bytes().into()
    }

    /// Compares in constant time.
    pub fn has_tag(&self, parts: &[&[u8]], tag: &Tag) -> bool {
        self.hash(parts.iter().copied()).verify_slice(tag).is_ok()
    }

    #[inline]
    fn hash<'a>(&self, parts: impl Iterator<Item = &'a [u8]>) -> Hmac<Sha1> {
        let mut hash = self.0.clone();
        parts.for_each(|part| hash.update(part));
        hash
    }
}

/// An access key and its secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Credentials {
    pub access_key: String,
    pub secret: Secret,
}

impl Credentials {
    pub fn new(access_key: impl Into<String>, secret: impl Into<String>) -> Self {
        Self { access_key: access_key.into(), secret: Secret::new(secret) }
    }

    /// From text as files hold it: an editor may have put a byte order mark before it, or a line break after it.
    pub fn from_saved(access_key: &str, secret: &str) -> Result<Self, Refused> {
        let [access_key, secret] = [access_key, secret].map(|text| text.trim_start_matches('\u{feff}').trim());
        Self::new(access_key, secret).checked()
    }

    /// Refuses those that no user can have.
    pub fn checked(self) -> Result<Self, Refused> {
        user::check_name(&self.access_key).and(user::check_secret(&self.secret)).map(|()| self)
    }

    /// The request with our access key and signature, in place of any that it had.
    pub fn sign<'a>(&self, request: &'a Command<'_>) -> Command<'a> {
        let mut fields = Fields::default();
        for (name, value) in request.fields.iter().filter(|(name, _)| ![ACCESS_KEY, SIGNATURE].contains(name)) {
            fields.push(name, value);
        }
        fields.push(ACCESS_KEY, &self.access_key);
        let key = Key::new(self.secret.reveal().as_bytes());
        let tag = Signed::read(&fields, &request.body).hash(&key, |_| true).finalize().into_bytes();
        fields.push(SIGNATURE, STANDARD.encode(tag));
        Command { code: request.code, remark: Cow::from(&*request.remark), fields, body: Cow::from(&*request.body) }
    }
}

/// What a request's signature covers, and whose it claims to be. Reading up to 32 fields allocates nothing.
pub struct Signed<'a> {
    /// Empty if the request is not signed. The C++ client always sends the field, and leaves it empty.
    pub access_key: &'a str,
    signature: &'a str,
    /// Each name, after its first bytes as a number that settles most comparisons, and its value.
    sorted: SmallVec<[(u32, &'a str, &'a str); 32]>,
    body: &'a [u8],
}

impl<'a> Signed<'a> {
    #[inline]
    pub fn read(fields: &'a Fields<'_>, body: &'a [u8]) -> Self {
        let mut signed = Self { access_key: "", signature: "", sorted: SmallVec::new(), body };
        for (name, value) in fields.iter() {
            match name {
                SIGNATURE => signed.signature = value,
                _ => {
                    if name == ACCESS_KEY {
                        signed.access_key = value;
                    }
                    let byte = |index| name.as_bytes().get(index).copied().unwrap_or(0);
                    signed.sorted.push((u32::from_be_bytes([byte(0), byte(1), byte(2), byte(3)]), name, value));
                }
            }
        }
        signed.sorted.sort_unstable_by(|a, b| (a.0, a.1).cmp(&(b.0, b.1)));
        // In a binary header, Java writes each field of a signed send twice, and signs it once.
        signed.sorted.dedup();
        signed
    }

    /// Whether `key` made the signature. Never where a name has two values, as readers could differ on which counts.
    #[inline]
    pub fn is_by(&self, key: &Key) -> bool {
        let mut tag = [0; TAG_BYTES];
        if STANDARD.decode_slice(self.signature, &mut tag) != Ok(TAG_BYTES)
            || self.sorted.windows(2).any(|pair| (pair[0].0, pair[0].1) == (pair[1].0, pair[1].1))
        {
            return false;
        }
        self.hash(key, |_| true).verify_slice(&tag).is_ok()
            || self.sorted.iter().any(|field| field.1 == ADDED_LATE)
                && self.hash(key, |name| name != ADDED_LATE).verify_slice(&tag).is_ok()
    }

    #[inline]
    fn hash(&self, key: &Key, covers: impl Fn(&str) -> bool) -> Hmac<Sha1> {
        let values = self.sorted.iter().filter(|field| covers(field.1)).map(|field| field.2.as_bytes());
        key.hash(values.chain([self.body]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_by(request: &Command<'_>, secret: &str) -> bool {
        Signed::read(&request.fields, &request.body).is_by(&Key::new(secret.as_bytes()))
    }

    /// The second case of RFC 2202, cut up so that only the right order of names gives its text.
    #[test]
    fn values_are_signed_in_the_order_of_their_names_with_upper_case_first() {
        let request = Command::new(10).with("topicB", " for").with("b", " ya").with("topicA", " want").with("Z", " do");
        let request = request.with_body(&b" nothing?"[..]);
        let signed = Credentials::new("what", "Jefe").sign(&request);
        assert_eq!(signed.fields.get(SIGNATURE), Some("7/zfauXrL6LSdBbV8YTfnCWafHk="));
        assert!(is_by(&signed, "Jefe") && !is_by(&signed, "jefe"));
    }

    #[test]
    fn no_value_can_be_added_or_changed() {
        let request = Command::new(10).with("topic", "T").with_body(&b"body"[..]);
        let signed = Credentials::new("app", "secret").sign(&request);
        assert!(!is_by(&signed.clone().with("b", "U"), "secret"));
        assert!(!is_by(&signed.clone().with("topic", ""), "secret"));
        assert!(!is_by(&signed.clone().with_body(&b"Body"[..]), "secret"));
        assert!(!is_by(&request.clone().with(ACCESS_KEY, "app"), "secret"));
        assert!(!is_by(&request.clone().with(ACCESS_KEY, "app").with(SIGNATURE, "A".repeat(400)), "secret"));
        assert!(is_by(&signed.clone().with("topic", "T"), "secret"));
        assert!(is_by(&signed.with(ADDED_LATE, true), "secret"));
    }

    #[test]
    fn debug_output_shows_no_secret_signature_or_body() {
        let (credentials, request) = (Credentials::new("app", "hunter22"), Command::new(1).with_body(&[77; 3][..]));
        let signed = credentials.sign(&request);
        let shown = format!("{credentials:?} {signed:?}");
        for hidden in ["hunter22", "77", signed.fields.get(SIGNATURE).unwrap()] {
            assert!(!shown.contains(hidden), "{shown}");
        }
    }
}
