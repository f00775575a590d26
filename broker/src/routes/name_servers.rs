//! Asks every name server for a route, over connections that are kept.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use gantry_protocol::code::{reply, request};
use gantry_protocol::route::TopicRoute;
use gantry_protocol::{Command, Connection, Dialer, Refused};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use crate::registration::resolve_all;

/// Java waits 3 s for a route.
const ASK_TIMEOUT: Duration = Duration::from_millis(2500);
/// How much longer than the first the others may take. One that has just started knows only some groups.
const STRAGGLERS_MAX: Duration = Duration::from_millis(200);
const RESOLVE_PERIOD: Duration = Duration::from_secs(2);

pub struct NameServers {
    dialer: Dialer,
    names: Vec<String>,
    resolved: Mutex<Option<Instant>>,
    connections: Mutex<BTreeMap<SocketAddr, Option<Connection>>>,
}

impl NameServers {
    pub fn new(dialer: Dialer, names: Vec<String>) -> Self {
        Self { dialer, names, resolved: Mutex::default(), connections: Mutex::default() }
    }

    /// The answer of each that gives one. That for an unknown topic is empty.
    pub async fn routes(&self, topic: &str, listener: Option<&str>) -> Result<Vec<TopicRoute>, Refused> {
        let mut deadline = Instant::now() + ASK_TIMEOUT;
        let _ = timeout_at(deadline - ASK_TIMEOUT / 2, self.resolve()).await;
        let request =
            Command::new(request::GET_GRPC_ROUTE).with("topic", topic).with("listener", listener.unwrap_or_default());
        let addresses: Vec<_> = self.connections.lock().keys().copied().collect();
        let mut asking: FuturesUnordered<_> = addresses.into_iter().map(|it| self.ask(it, &request)).collect();
        let (mut answers, mut failure) = (Vec::new(), "none has answered in time".to_owned());
        while let Ok(Some(answer)) = timeout_at(deadline, asking.next()).await {
            match answer {
                Ok(route) => {
                    answers.push(route);
                    deadline = deadline.min(Instant::now() + STRAGGLERS_MAX);
                }
                Err(error) => failure = error.to_string(),
            }
        }
        if answers.is_empty() {
            return Err(Refused::unavailable(format!("no name server gives the topic's route: {failure}")));
        }
        Ok(answers)
    }

    /// Keeps the old addresses while no name resolves.
    async fn resolve(&self) {
        if self.resolved.lock().is_some_and(|at| at.elapsed() < RESOLVE_PERIOD) {
            return;
        }
        let found = resolve_all(&self.names).await;
        let mut connections = self.connections.lock();
        let kept = |address| (address, connections.get(&address).cloned().flatten());
        let found: BTreeMap<_, _> = found.into_iter().map(kept).collect();
        if !found.is_empty() {
            *connections = found;
            *self.resolved.lock() = Some(Instant::now());
        }
    }

    async fn ask(&self, address: SocketAddr, request: &Command<'_>) -> anyhow::Result<TopicRoute> {
        let kept = self.connections.lock().get(&address).cloned().flatten().filter(|it| !it.is_closed());
        let connection = match kept {
            Some(connection) => connection,
            None => self.dialer.connect(address).await?,
        };
        // It is kept only once it has answered, so one to a lost host is not used again.
        self.connections.lock().entry(address).and_modify(|kept| *kept = None);
        let answer = connection.exchange(request, ASK_TIMEOUT).await?;
        self.connections.lock().entry(address).and_modify(|kept| *kept = Some(connection));
        if answer.code == reply::TOPIC_NOT_EXIST {
            return Ok(TopicRoute::default());
        }
        Ok(answer.into_result()?.json()?)
    }
}
