//! Which producers are connected: for admin tools, and for the two cases in which the broker calls one, a check-back and
//! a reply.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use gantry_access::Caller;
use gantry_protocol::Refused;
use gantry_protocol::clients::ClientConnection;
use gantry_protocol::consumer::Heartbeat;
use parking_lot::Mutex;

use crate::peer::{Charge, Peer};

/// What an entry is reckoned to hold, besides the two copies of its name.
const ENTRY_BYTES: usize = 2 << 10;

/// What a producer can be found by.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Name {
    Client(String),
    Group(String),
}

#[derive(Clone, Default)]
pub struct Directory(Arc<Mutex<Entries>>);

#[derive(Default)]
struct Entries {
    peers: HashMap<Name, BTreeMap<u64, Claim>>,
    names: HashMap<u64, HashMap<Name, Charge>>,
    claims_made: u64,
}

#[derive(Clone)]
struct Claim {
    peer: Peer,
    /// The lower, the longer its user has held the name without a break, over any of its connections.
    turn: u64,
    renewed_ms: u64,
}

pub struct Listed {
    pub group: String,
    pub connection: ClientConnection,
    /// Its last heartbeat, if it is a Remoting client.
    pub heard_ms: Option<u64>,
}

impl Directory {
    /// A heartbeat lists all of a client's groups, so it replaces what was known.
    pub fn heartbeat(&self, peer: &Peer, heartbeat: &Heartbeat) -> Result<(), Refused> {
        let client = Name::Client(heartbeat.client_id.clone());
        let groups: HashSet<_> = heartbeat.producers.iter().map(|it| Name::Group(it.group.clone())).collect();
        let mut entries = self.0.lock();
        let known = entries.names.get(&peer.id).into_iter().flat_map(HashMap::keys);
        let dropped: Vec<_> = known.filter(|&name| *name != client && !groups.contains(name)).cloned().collect();
        dropped.iter().for_each(|name| entries.remove(peer.id, name));
        [client].into_iter().chain(groups).try_for_each(|name| entries.add(peer, name))
    }

    pub fn add_to_group(&self, peer: &Peer, group: &str) {
        // A client that is at its limit has its transactions checked through the group's other producers.
        let _ = self.0.lock().add(peer, Name::Group(group.to_owned()));
    }

    pub fn remove_from_group(&self, peer: &Peer, group: &str) {
        self.0.lock().remove(peer.id, &Name::Group(group.to_owned()));
    }

    pub fn disconnected(&self, peer: &Peer) {
        self.0.lock().remove_all(peer.id);
    }

    /// The newest connection of the client that `responder` may answer. Anybody can claim a client id, so it stays with
    /// the user who has held it longest.
    pub fn requester(&self, client_id: &str, responder: &Caller) -> Result<Option<Peer>, Refused> {
        let mut claims = self.find(&Name::Client(client_id.to_owned()));
        let mut verdict = Ok(None);
        claims.retain(|it| responder.may_answer(&it.peer.caller).map_err(|refused| verdict = Err(refused)).is_ok());
        claims.into_iter().rev().min_by_key(|claim| claim.turn).map_or(verdict, |claim| Ok(Some(claim.peer)))
    }

    /// One producer of the group whose caller `is_fit`. Successive values of `turn` go round them all.
    pub fn of_group(&self, group: &str, is_fit: impl Fn(&Caller) -> bool, turn: u64) -> Option<Peer> {
        let mut peers: Vec<_> = self.find(&Name::Group(group.to_owned())).into_iter().map(|it| it.peer).collect();
        peers.retain(|peer| is_fit(&peer.caller));
        peers.get(turn.checked_rem(peers.len() as u64)? as usize).cloned()
    }

    /// Each group of each connection that has sent a heartbeat.
    pub fn listed(&self) -> Vec<Listed> {
        let (entries, mut listed) = (self.0.lock(), Vec::new());
        for (id, names) in &entries.names {
            let client = names.keys().find_map(|name| match name {
                Name::Client(client_id) => Some((client_id, entries.peers.get(name)?.get(id)?)),
                Name::Group(_) => None,
            });
            let Some((client_id, Claim { peer, renewed_ms, .. })) = client else { continue };
            listed.extend(names.keys().filter_map(|name| match name {
                Name::Group(group) => Some(Listed {
                    group: group.clone(),
                    connection: peer.describe(client_id),
                    heard_ms: Some(*renewed_ms),
                }),
                Name::Client(_) => None,
            }));
        }
        listed
    }

    /// The oldest connection first.
    fn find(&self, name: &Name) -> Vec<Claim> {
        self.0.lock().peers.get(name).into_iter().flat_map(BTreeMap::values).cloned().collect()
    }
}

impl Entries {
    fn add(&mut self, peer: &Peer, name: Name) -> Result<(), Refused> {
        let names = self.names.entry(peer.id).or_default();
        if !names.contains_key(&name) {
            let (Name::Client(text) | Name::Group(text)) = &name;
            names.insert(name.clone(), peer.allowance.charge(ENTRY_BYTES + 2 * text.len())?);
        }
        self.claims_made += 1;
        let claims = self.peers.entry(name).or_default();
        let held = claims.values().find(|claim| claim.peer.caller.name() == peer.caller.name());
        let turn = held.map_or(self.claims_made, |claim| claim.turn);
        claims.insert(peer.id, Claim { peer: peer.clone(), turn, renewed_ms: gantry_service::now_ms() });
        Ok(())
    }

    fn remove(&mut self, peer_id: u64, name: &Name) {
        self.names.entry(peer_id).and_modify(|names| drop(names.remove(name)));
        if let Some(peers) = self.peers.get_mut(name) {
            peers.remove(&peer_id);
            if peers.is_empty() {
                self.peers.remove(name);
            }
        }
    }

    fn remove_all(&mut self, peer_id: u64) {
        self.names.remove(&peer_id).unwrap_or_default().keys().for_each(|name| self.remove(peer_id, name));
    }
}
