//! The admin requests about users, who are entries of a table in the log.

mod apache;

use std::sync::Arc;

use gantry_access::account::Account;
use gantry_access::{AccessConfig, Audit, Guard};
use gantry_protocol::code::{reply, request};
use gantry_protocol::user::{PutUser, TABLE, USERS_MAX, User};
use gantry_protocol::{Command, Fields, Refused};
use gantry_store::{Change, Store};
use prometheus::Registry;

use crate::answer::Answer;
use crate::gate::{self, Gate};

/// A page of the list ends once it is this long.
const PAGE_BYTES: usize = 512 << 10;

pub struct Users {
    pub guard: Arc<Guard>,
    store: Store,
    gate: Gate,
}

impl Users {
    pub fn new(config: &AccessConfig, store: Store, gate: Gate, registry: &Registry) -> Self {
        let read = store.clone();
        let guard = Guard::new(config, registry, "gantry_", move |known| {
            let log = read.lock();
            let version = Some(log.table_version(TABLE)).filter(|&version| Some(version) != known)?;
            Some((version, log.entries(TABLE).map(|(name, record)| (name.to_owned(), record.clone())).collect()))
        });
        Self { guard, store, gate }
    }

    pub fn put(&self, command: &Command<'_>) -> Result<Answer, Refused> {
        let put: PutUser = command.json()?;
        self.edit(&put.user.name.clone(), |old| Account::after(old, put, gantry_service::now_ms()).map(Some))
    }

    /// A user that is not there counts as deleted.
    pub fn delete(&self, fields: &Fields<'_>) -> Result<Answer, Refused> {
        let owner = fields.get("owner").unwrap_or_default();
        self.edit(fields.text("username")?, |old| old.map_or(Ok(()), |old| old.check_owner(owner)).map(|()| None))
    }

    pub fn list(&self, fields: &Fields<'_>) -> Answer {
        Command::success().with_json(&self.page(fields.get("after").unwrap_or_default(), PAGE_BYTES)).into()
    }

    /// Answers Apache's other requests about users and their rules.
    pub fn apache(&self, command: &Command<'_>) -> Result<Answer, Refused> {
        match command.code {
            request::AUTH_CREATE_USER => self.create_user(command),
            request::AUTH_UPDATE_USER => self.update_user(command),
            request::AUTH_GET_USER => self.get_user(&command.fields),
            request::AUTH_LIST_USER => Ok(self.list_users(&command.fields)),
            request::AUTH_CREATE_ACL | request::AUTH_UPDATE_ACL => self.put_acl(command),
            request::AUTH_DELETE_ACL => self.delete_acl(&command.fields),
            request::AUTH_GET_ACL => self.get_acl(&command.fields),
            request::AUTH_LIST_ACL => Ok(self.list_acls(&command.fields)),
            other => Err(Refused::unsupported(other)),
        }
    }

    fn get(&self, name: &str) -> Option<User> {
        Some(Account::decode(self.store.lock().entry(TABLE, name)?)?.user)
    }

    /// The users whose names follow `after`, until their records have taken `bytes`.
    fn page(&self, after: &str, bytes: usize) -> Vec<User> {
        let log = self.store.lock();
        let later = log.entries(TABLE).filter(|&(name, _)| name > after).map(|(_, record)| record.clone());
        let mut taken = 0;
        let has_room = |record: &Arc<[u8]>| {
            taken += record.len();
            taken - record.len() < bytes
        };
        let records: Vec<_> = later.take_while(has_room).collect();
        drop(log);
        records.iter().filter_map(|record| Some(Account::decode(record)?.user)).collect()
    }

    /// Replaces the account `name` by what `change` makes of it. It counts here at once, and is answered on commit.
    fn edit(
        &self,
        name: &str,
        change: impl FnOnce(Option<&Account>) -> Result<Option<Account>, Refused>,
    ) -> Result<Answer, Refused> {
        self.gate.check()?;
        let is_own = self.guard.is_own(name);
        let mut log = self.store.lock();
        let old = log.entry(TABLE, name).cloned();
        let new = change(old.as_deref().and_then(Account::decode).as_ref())?.map(|new| Arc::from(new.encode()));
        if is_own && (new.is_some() || old.is_none()) {
            let remark = format!("the access key {name} comes from the servers' settings, and is changed there");
            return Err(Refused::new(reply::ILLEGAL_OPERATION, remark));
        }
        if old.is_none() && new.is_some() && log.entries(TABLE).count() >= USERS_MAX {
            return Err(Refused::new(reply::ILLEGAL_OPERATION, format!("a broker has at most {USERS_MAX} users")));
        }
        let mut done = Command::success();
        if new == old {
            done.fields.push(Audit::UNCHANGED, true);
        } else {
            let entry = Change::Entry { table: TABLE.to_owned(), key: name.to_owned(), value: new };
            log.change(entry).map_err(|refusal| gate::refused(refusal, name))?;
        }
        let committed = self.gate.committed(log.ticket());
        drop(log);
        self.guard.refresh_users();
        Ok(Answer::later(async move { committed.await.map(|()| done) }))
    }
}
