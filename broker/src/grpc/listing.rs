//! Sessions as admin tools are shown them, among Remoting's connections and in Remoting's terms.

use gantry_grpc::settings::PubSub;
use gantry_grpc::{ClientType, SubscriptionEntry};
use gantry_protocol::clients::ClientConnection;
use gantry_protocol::consumer::{Habits, Subscription};

use super::sessions::Session;
use super::vocabulary::expression_type;

/// The ordinal of Apache's release 5.0.0, from which they go up in twos, and the one that stands for any other.
const FIRST_RELEASE: i32 = 413;
const OTHER_RELEASE: i32 = 612;

impl Session {
    pub fn connection(&self) -> ClientConnection {
        let language = match self.language.to_uppercase().replace('_', "").as_str() {
            "JAVA" => "JAVA",
            "GO" | "GOLANG" => "GO",
            "CPP" => "CPP",
            "DOTNET" => "DOTNET",
            "PYTHON" => "PYTHON",
            "RUST" => "RUST",
            "NODEJS" => "NODE_JS",
            _ => "OTHER",
        };
        ClientConnection {
            client_id: self.client_id.clone(),
            client_addr: self.address.to_string(),
            language: language.to_owned(),
            version: release(&self.version).unwrap_or(OTHER_RELEASE),
        }
    }

    /// The topics that it has said it sends to. Each stands for a producer group, as with Apache's proxy.
    pub fn topics(&self) -> impl Iterator<Item = &str> {
        let topics = match &self.settings.pub_sub {
            Some(PubSub::Publishing(publishing)) => publishing.topics.as_slice(),
            _ => &[],
        };
        topics.iter().map(|topic| topic.name.as_str())
    }

    /// Its part in `group`, if it has one.
    pub fn membership(&self, group: &str) -> Option<(Habits, Vec<Subscription>)> {
        let Some(PubSub::Subscription(wanted)) = &self.settings.pub_sub else { return None };
        wanted.group.as_ref().filter(|it| it.name == group)?;
        let is_push = self.settings.client_type() == ClientType::PushConsumer;
        let habits =
            Habits { style: if is_push { "CONSUME_PASSIVELY" } else { "CONSUME_ACTIVELY" }, ..Habits::default() };
        Some((habits, wanted.subscriptions.iter().map(subscription).collect()))
    }
}

fn subscription(entry: &SubscriptionEntry) -> Subscription {
    let filter = entry.expression.clone().unwrap_or_default();
    Subscription {
        topic: entry.topic.clone().unwrap_or_default().name,
        expression_type: expression_type(&filter).to_owned(),
        expression: filter.expression,
        version: 0,
    }
}

fn release(version: &str) -> Option<i32> {
    let (minor, patch) = version.trim_start_matches('v').strip_prefix("5.")?.split_once('.')?;
    let digit = |text: &str| text.parse::<i32>().ok().filter(|number| (0..10).contains(number));
    Some(FIRST_RELEASE + 2 * (10 * digit(minor)? + digit(patch)?))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_version_becomes_the_ordinal_of_the_release_with_its_number() {
        let versions = ["5.0.0", "v5.2.0", "5.3.3", "5.0.10", "1.0.8", ""];
        assert_eq!(versions.map(super::release), [Some(413), Some(453), Some(479), None, None, None]);
    }
}
