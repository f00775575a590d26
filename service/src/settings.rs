//! Settings files: Java properties, as Apache's servers read them, but with nothing dropped in silence.
//!
//! A value that does not parse stops the start with its file, line and key. Each getter marks its key as read, so the
//! keys that the server honours are listed nowhere but in the code that honours them, and the rest can be reported.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::Path;
use std::str::FromStr;

use bytesize::ByteSize;
use java_properties::{LineContent, PropertiesError, PropertiesIter};
use tracing::warn;

use crate::{Unreadable, read_text};

/// Why a server cannot start from its settings.
#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    /// To start from the defaults would make a master of what may be a slave, with a store in the wrong place.
    #[error("{file} has no settings: add some, or leave out -c to take the defaults")]
    Empty { file: String },
    #[error("{file} is not a properties file: {cause}")]
    Syntax { file: String, cause: PropertiesError },
    #[error("{file}:{line}: {key}={}: {problem}", value.escape_debug())]
    BadValue { file: String, line: usize, key: String, value: String, problem: String },
    /// It leaves out the value, which may be a secret.
    #[error("{file}:{line}: write this key as {key}=, in that letter case and with plain ASCII characters")]
    Misspelt { file: String, line: usize, key: String },
    /// A key that the file leaves out is needed, or its default does not fit the other keys.
    #[error("{key} is not set: {problem}")]
    Unset { key: String, problem: String },
    #[error("the hard limit on open files is {limit}: raise it to {needed} or more, as with ulimit -n or LimitNOFILE")]
    OpenFiles { limit: usize, needed: usize },
}

/// The keys of one file. Getters give `None` for a key that is absent or empty; of a repeated key, the last counts.
#[derive(Debug, Default)]
pub struct Settings {
    file: String,
    entries: BTreeMap<String, Entry>,
}

#[derive(Debug)]
struct Entry {
    line: usize,
    value: String,
    read: bool,
}

impl Settings {
    /// Reads `file`. With no file, every key is absent.
    pub fn load(file: Option<&Path>) -> Result<Self, SettingsError> {
        let Some(path) = file else { return Ok(Self::default()) };
        let settings = Self::parse(&path.display().to_string(), read_text(path)?.as_bytes())?;
        if settings.entries.is_empty() { Err(SettingsError::Empty { file: settings.file }) } else { Ok(settings) }
    }

    /// Parses a file's content. `file` is its name in messages.
    pub fn parse(file: &str, bytes: &[u8]) -> Result<Self, SettingsError> {
        let mut entries = BTreeMap::new();
        // The library's own decoding panics at bytes that end within a character.
        let text = String::from_utf8_lossy(bytes);
        for line in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
            let line = line.map_err(|cause| SettingsError::Syntax { file: file.to_owned(), cause })?;
            if let LineContent::KVPair(key, value) = line.content() {
                let entry = Entry { line: line.line_number(), value: value.trim().to_owned(), read: false };
                entries.insert(key.trim().to_owned(), entry);
            }
        }
        Ok(Self { file: file.to_owned(), entries })
    }

    /// The value of `key` by way of `parse`, whose error says what was expected.
    pub fn get<T>(
        &mut self,
        key: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>, SettingsError> {
        let Some(entry) = self.entries.get_mut(key) else { return self.refuse_misspelt(key).map(|()| None) };
        entry.read = true;
        if entry.value.is_empty() {
            return Ok(None);
        }
        if entry.value.contains(char::REPLACEMENT_CHARACTER) {
            return Err(self.invalid(key, "save the file as UTF-8"));
        }
        let hint = if entry.value.contains('#') { "; a comment needs a line of its own" } else { "" };
        parse(&entry.value).map(Some).map_err(|problem| self.invalid(key, problem + hint))
    }

    /// Looks for `key` in another letter case, or joined to a full-width `＝` or to an invisible character.
    fn refuse_misspelt(&self, key: &str) -> Result<(), SettingsError> {
        let is_meant = |written: &str| {
            let mut ascii = written.split(|c: char| !c.is_ascii());
            ascii.find(|part| !part.is_empty()).is_some_and(|part| part.eq_ignore_ascii_case(key))
        };
        let Some((_, entry)) = self.entries.iter().find(|(written, _)| is_meant(written)) else { return Ok(()) };
        Err(SettingsError::Misspelt { file: self.file.clone(), line: entry.line, key: key.to_owned() })
    }

    /// As [`Self::get`], and forgets the value, so that no message or dump can show it.
    pub fn take_secret<T>(
        &mut self,
        key: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>, SettingsError> {
        let Some(entry) = self.entries.get_mut(key).filter(|entry| !entry.value.is_empty()) else {
            return self.get(key, parse);
        };
        let secret = std::mem::replace(&mut entry.value, "(secret)".to_owned());
        self.get(key, |_| parse(&secret))
    }

    /// The value as it was written, even if it is empty. This does not count as reading it.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.entries.get(key).map(|entry| entry.value.as_str())
    }

    /// A value that has a standard text form, which `expected` describes: "an IP address".
    pub fn parsed<T: FromStr>(&mut self, key: &str, expected: &str) -> Result<Option<T>, SettingsError> {
        self.get(key, |text| text.parse().map_err(|_| format!("expected {expected}")))
    }

    /// A whole number within `range`.
    pub fn number<T>(&mut self, key: &str, range: RangeInclusive<T>) -> Result<Option<T>, SettingsError>
    where
        T: FromStr + PartialOrd + Display,
    {
        self.get(key, |text| {
            let number = text.parse().ok().filter(|number| range.contains(number));
            number.ok_or_else(|| format!("expected a whole number from {} to {}", range.start(), range.end()))
        })
    }

    /// A size within `range`: in bytes, or with a unit that means what it does in Kubernetes.
    pub fn bytes<T>(&mut self, key: &str, range: RangeInclusive<T>) -> Result<Option<T>, SettingsError>
    where
        T: TryFrom<u64> + PartialOrd + Display,
    {
        self.get(key, |text| {
            // In `4.096` the dot may part thousands.
            let is_clear = !text.contains('.') || text.ends_with(char::is_alphabetic);
            let bytes = text.parse().ok().filter(|_| is_clear).and_then(|ByteSize(bytes)| T::try_from(bytes).ok());
            let expected =
                || format!("expected {} to {} bytes, as a number or with Ki, Mi or Gi", range.start(), range.end());
            bytes.filter(|bytes| range.contains(bytes)).ok_or_else(expected)
        })
    }

    /// One of the named `choices`, in any letter case.
    pub fn choice<T: Copy>(&mut self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>, SettingsError> {
        self.get(key, |text| match choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)) {
            Some(&(_, choice)) => Ok(choice),
            None => Err(format!("expected {}", choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(" or "))),
        })
    }

    /// `true` or `false`, in any letter case.
    pub fn flag(&mut self, key: &str) -> Result<Option<bool>, SettingsError> {
        self.choice(key, &[("true", true), ("false", false)])
    }

    /// A port that, where the file leaves it out, lies as far from `usual` as `listen` does from `usual_listen`.
    /// So moving `listenPort` alone lets several servers share a host.
    pub fn moving_port(&mut self, key: &str, usual: u16, usual_listen: u16, listen: u16) -> Result<u16, SettingsError> {
        let moved = u16::try_from(i32::from(usual) + i32::from(listen) - i32::from(usual_listen));
        let port = self.number(key, 1..=u16::MAX)?.or(moved.ok().filter(|&port| port > 0));
        port.ok_or_else(|| {
            self.invalid(key, format!("it cannot move along with listenPort={listen}, so choose a port"))
        })
    }

    /// An error that points at `key`, for a rule that spans several keys.
    pub fn invalid(&self, key: &str, problem: impl Into<String>) -> SettingsError {
        let (key, problem) = (key.to_owned(), problem.into());
        match self.entries.get(&key) {
            Some(Entry { line, value, .. }) => {
                SettingsError::BadValue { file: self.file.clone(), line: *line, key, value: value.clone(), problem }
            }
            None => SettingsError::Unset { key, problem },
        }
    }

    /// The line and name of each key that no getter has asked for, in the file's order.
    pub fn unread(&self) -> Vec<(usize, &str)> {
        let unread = self.entries.iter().filter(|(_, entry)| !entry.read);
        let mut unread: Vec<_> = unread.map(|(key, entry)| (entry.line, key.as_str())).collect();
        unread.sort_unstable();
        unread
    }

    /// Logs a warning for each unread key. Call it after the last getter.
    pub fn report_unread(&self) {
        for (line, key) in self.unread() {
            // The value stays out of the log: an unknown key may hold a password.
            warn!("{}:{line}: {} has no effect on this server and is ignored", self.file, key.escape_debug());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parse_name;

    fn settings(text: &str) -> Settings {
        Settings::parse("a.conf", text.as_bytes()).unwrap()
    }

    #[test]
    fn reads_a_file_as_windows_saves_it() {
        let mut file =
            settings("\u{feff}name = 北京-a  \r\n# 刷盘方式\r\nflush=async\t\r\nport: 1\r\nport 80\r\nempty=\r\n");
        assert_eq!(file.get("name", parse_name).unwrap().unwrap(), "北京-a");
        assert_eq!(file.choice("flush", &[("SYNC", 1), ("ASYNC", 2)]).unwrap(), Some(2));
        assert_eq!(file.number("port", 1..=99).unwrap(), Some(80));
        assert_eq!(file.flag("empty").unwrap(), None);
        assert_eq!(file.unread(), []);
    }

    #[test]
    fn a_bad_value_names_file_line_and_key() {
        let mut file = settings("# ports\n\nport=100\nname=a # the first\n");
        let message = file.number("port", 1..=99).unwrap_err().to_string();
        assert_eq!(message, "a.conf:3: port=100: expected a whole number from 1 to 99");
        let message = file.get("name", parse_name).unwrap_err().to_string();
        assert!(message.starts_with("a.conf:4: name=a # the first: ") && message.ends_with("a line of its own"));
    }

    #[test]
    fn lists_the_keys_that_nobody_read() {
        let mut file = settings("z=1\nknown=true\na=2\n");
        file.flag("known").unwrap();
        assert_eq!(file.unread(), [(1, "z"), (3, "a")]);
    }

    #[test]
    fn a_key_that_is_nearly_right_is_refused_without_its_value() {
        for line in ["Name=hunter22", "name＝hunter22", "name： hunter22", "\u{200b}name=hunter22"] {
            let message = settings(&format!("a=1\n{line}")).get("name", parse_name).unwrap_err().to_string();
            assert!(
                message.starts_with("a.conf:2: write this key as name=") && !message.contains("hunter"),
                "{message}"
            );
        }
        assert_eq!(settings("names=a\n\u{3000}#name=b").get("name", parse_name).unwrap(), None);
    }

    #[test]
    fn a_value_in_another_encoding_is_refused_and_a_comment_is_not() {
        let mut file = Settings::parse("a.conf", &encoding_rs::GBK.encode("# 刷盘\na=1\npath=/数据").0).unwrap();
        assert_eq!(file.number("a", 1..=9).unwrap(), Some(1));
        assert!(file.parsed::<String>("path", "a path").unwrap_err().to_string().ends_with("save the file as UTF-8"));
    }

    #[test]
    fn a_size_is_in_bytes_or_has_a_unit_as_in_kubernetes() {
        let size = |text: &str| settings(&format!("size={text}")).bytes("size", 1..=1_u64 << 40).ok().flatten();
        for text in ["10737418240", "10Gi", "10 GiB", "10240mi"] {
            assert_eq!(size(text), Some(10 << 30), "{text}");
        }
        assert_eq!(["10G", "10gb"].map(size), [Some(10_000_000_000); 2]);
        assert_eq!(["1.024", "1,024", "1024*1024", "-1", "2Ti", "G"].map(size), [None; 6]);
    }
}
