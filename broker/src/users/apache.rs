//! What `mqadmin createUser`, `createAcl` and their kin ask for.

use gantry_access::account::Account;
use gantry_access::apache::{self, AclInfo, UserInfo};
use gantry_protocol::code::reply;
use gantry_protocol::user::{OVERLAP_SECONDS, PutUser, User};
use gantry_protocol::{Command, Fields, Refused, Secret};
use serde::Serialize;

use super::Users;
use crate::answer::Answer;

impl Users {
    pub(super) fn create_user(&self, command: &Command<'_>) -> Result<Answer, Refused> {
        let (name, info): (_, UserInfo) = (command.fields.text("username")?, command.json()?);
        self.edit(name, |old| {
            let mut user = User { name: name.to_owned(), ..User::default() };
            info.apply(&mut user)?;
            let new = Account::after(
                None,
                PutUser { user, secret: info.password, overlap_seconds: 0 },
                gantry_service::now_ms(),
            )?;
            // The same request comes again by way of each slave.
            if old.is_some_and(|old| *old != new) {
                return Err(Refused::new(reply::ILLEGAL_OPERATION, format!("the user {name} exists")));
            }
            Ok(Some(new))
        })
    }

    pub(super) fn update_user(&self, command: &Command<'_>) -> Result<Answer, Refused> {
        let info: UserInfo = command.json()?;
        let secret = info.password.clone().filter(|secret| !secret.reveal().is_empty());
        self.update(command.fields.text("username")?, secret, |user| info.apply(user))
    }

    pub(super) fn get_user(&self, fields: &Fields<'_>) -> Result<Answer, Refused> {
        Ok(found(self.get(fields.text("username")?).as_ref().map(UserInfo::of)))
    }

    pub(super) fn list_users(&self, fields: &Fields<'_>) -> Answer {
        found(Some(self.matching(fields.get("filter")).iter().map(UserInfo::of).collect::<Vec<_>>()))
    }

    pub(super) fn put_acl(&self, command: &Command<'_>) -> Result<Answer, Refused> {
        let acl: AclInfo = command.json()?;
        self.update(apache::user_of(command.fields.text("subject")?)?, None, |user| acl.apply(&mut user.rules))
    }

    pub(super) fn delete_acl(&self, fields: &Fields<'_>) -> Result<Answer, Refused> {
        self.update(apache::user_of(fields.text("subject")?)?, None, |user| match fields.get("resource") {
            Some(resource) => apache::remove(&mut user.rules, resource),
            None => {
                user.rules.clear();
                Ok(())
            }
        })
    }

    pub(super) fn get_acl(&self, fields: &Fields<'_>) -> Result<Answer, Refused> {
        Ok(found(self.get(apache::user_of(fields.text("subject")?)?).and_then(|user| AclInfo::of(&user, ""))))
    }

    pub(super) fn list_acls(&self, fields: &Fields<'_>) -> Answer {
        let users = self.matching(fields.get("subjectFilter").map(|filter| apache::user_of(filter).unwrap_or(filter)));
        let resources = fields.get("resourceFilter").unwrap_or_default();
        found(Some(users.iter().filter_map(|user| AclInfo::of(user, resources)).collect::<Vec<_>>()))
    }

    fn matching(&self, filter: Option<&str>) -> Vec<User> {
        let mut users = self.page("", usize::MAX);
        users.retain(|user| user.name.contains(filter.unwrap_or_default()));
        users
    }

    fn update(
        &self,
        name: &str,
        secret: Option<Secret>,
        change: impl FnOnce(&mut User) -> Result<(), Refused>,
    ) -> Result<Answer, Refused> {
        self.edit(name, |old| {
            let unknown = || Refused::new(reply::ILLEGAL_OPERATION, format!("there is no user {name:.255}"));
            let mut user = old.ok_or_else(unknown)?.user.clone();
            change(&mut user)?;
            // As at Apache's broker, a new password ends the old one at once.
            let overlap_seconds = if secret.is_some() { 0 } else { OVERLAP_SECONDS };
            Account::after(old, PutUser { user, secret, overlap_seconds }, gantry_service::now_ms()).map(Some)
        })
    }
}

/// Apache's tools take a success with no body for "none".
fn found(body: Option<impl Serialize>) -> Answer {
    body.map_or_else(Command::success, |body| Command::success().with_json(&body)).into()
}
