//! The two keys that a server is given from outside: the first admin's, and the cluster's.

use std::path::{Path, PathBuf};

use gantry_protocol::Credentials;
use gantry_protocol::user::OVERLAP_SECONDS;
use tracing::{info, warn};

/// Credentials, and the folder that they came from if they did.
#[derive(Clone, Debug)]
pub struct KeySource {
    pub credentials: Credentials,
    pub dir: Option<PathBuf>,
}

impl From<Credentials> for KeySource {
    fn from(credentials: Credentials) -> Self {
        Self { credentials, dir: None }
    }
}

/// Reads the files `ACCESS_KEY` and `SECRET_KEY`, as Kubernetes mounts them from a Secret.
pub fn read_credentials(dir: &Path) -> Result<Credentials, String> {
    let read = |name| {
        let path = dir.join(name);
        std::fs::read_to_string(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))
    };
    Credentials::from_saved(&read("ACCESS_KEY")?, &read("SECRET_KEY")?).map_err(|refused| refused.remark)
}

/// The first admin's key, which follows its folder.
pub(crate) struct AdminKey {
    pub source: KeySource,
    /// The one before, and the time at which it ends.
    pub replaced: Option<(Credentials, u64)>,
    /// What the last look found, if that was not the key in use.
    seen: Option<Result<Credentials, String>>,
}

impl AdminKey {
    pub fn new(source: KeySource) -> Self {
        Self { source, replaced: None, seen: None }
    }

    /// Looks at the folder, and says whether the key has changed. The two files do not change at the same instant, so
    /// only what two looks in a row have found is believed.
    pub fn reload(&mut self, now_ms: u64) -> bool {
        let Some(dir) = &self.source.dir else { return false };
        let found = read_credentials(dir);
        let is_steady = self.seen.replace(found.clone()).as_ref() == Some(&found);
        match found {
            Ok(new) if is_steady && new != self.source.credentials => {
                info!(target: "audit", user = new.access_key, "the admin's key has changed; the old one ends in {OVERLAP_SECONDS} s");
                let old = std::mem::replace(&mut self.source.credentials, new);
                self.replaced = Some((old, now_ms + u64::from(OVERLAP_SECONDS) * 1000));
                return true;
            }
            Err(problem) if !is_steady => warn!("keeping the admin's key as it was: {problem}"),
            _ => {}
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_admins_key_follows_its_folder_and_outlasts_a_bad_file() {
        let dir = tempfile::tempdir().unwrap();
        let write = |name, text| std::fs::write(dir.path().join(name), text).unwrap();
        write("ACCESS_KEY", "admin\r\n");
        write("SECRET_KEY", "first-secret\n");
        let (first, second) = (Credentials::new("admin", "first-secret"), Credentials::new("admin", "second-secret"));
        assert_eq!(read_credentials(dir.path()).unwrap(), first);
        let mut key = AdminKey::new(KeySource { credentials: first.clone(), dir: Some(dir.path().into()) });
        write("SECRET_KEY", "");
        assert_eq!([key.reload(0), key.reload(0)], [false, false]);
        write("SECRET_KEY", "second-secret");
        assert_eq!([key.reload(0), key.reload(7), key.reload(8)], [false, true, false]);
        assert_eq!((key.source.credentials, key.replaced), (second, Some((first, 600_007))));
    }
}
