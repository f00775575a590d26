//! What a caller's rules allow. No I/O, and no clock.

use std::fmt;

use foldhash::HashMap;
use gantry_protocol::names::{TRACE_TOPIC, group_of};
use gantry_protocol::user::{Action, Effect, Rule};

/// Something that a request would do, in terms of the real topic or group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Act<'a> {
    /// What reveals and changes nothing of anyone else's.
    Connect,
    Publish(&'a str),
    Subscribe(&'a str),
    /// See a topic's settings and bounds.
    Inspect(&'a str),
    ConsumeAs(&'a str),
    /// Begin, decide and be asked about a producer group's transactions.
    ProduceAs(&'a str),
    /// Decide and be asked about those of them that another user began.
    DecideForOthers(&'a str),
    Administer,
    ManageUsers,
    /// Register, replicate or copy, as a server of the cluster.
    Serve,
}

impl fmt::Display for Act<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (words, name) = match *self {
            Self::Connect => return out.write_str("use this cluster"),
            Self::Administer => return out.write_str("make admin requests"),
            Self::ManageUsers => return out.write_str("manage users"),
            Self::Serve => return out.write_str("act as a server of this cluster"),
            Self::Publish(topic) => ("publish to topic", topic),
            Self::Subscribe(topic) => ("subscribe to topic", topic),
            Self::Inspect(topic) => ("look at topic", topic),
            Self::ConsumeAs(group) => ("consume as group", group),
            Self::ProduceAs(group) => ("produce as group", group),
            Self::DecideForOthers(group) => ("decide another user's transactions in group", group),
        };
        write!(out, "{words} {:?}", &name[..name.floor_char_boundary(255)])
    }
}

/// Each rank may do all that those before it may.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank {
    #[default]
    Nobody,
    /// Without credentials, where there are rules for that.
    Anonymous,
    User,
    Admin,
    Server,
}

/// The names that rules give for one action on one kind of thing.
#[derive(Debug, Default)]
pub(crate) struct Names {
    whole: HashMap<String, Effect>,
    /// The longest first, and of two that are the same the denial.
    prefixes: Vec<(String, Effect)>,
}

impl Names {
    pub fn new<'a>(patterns: impl Iterator<Item = (&'a str, Effect)>) -> Self {
        let mut names = Self::default();
        for (pattern, effect) in patterns {
            match pattern.strip_suffix('*') {
                Some(prefix) => names.prefixes.push((prefix.to_owned(), effect)),
                None => {
                    let known = names.whole.entry(pattern.to_owned()).or_insert(effect);
                    *known = effect.max(*known);
                }
            }
        }
        names.prefixes.sort_by_key(|(prefix, effect)| std::cmp::Reverse((prefix.len(), *effect)));
        names
    }

    /// What the most specific match says, if there is one.
    #[inline]
    pub fn allow(&self, name: &str) -> Option<bool> {
        let by_prefix = || self.prefixes.iter().find(|(prefix, _)| name.starts_with(prefix)).map(|(_, effect)| effect);
        self.whole.get(name).or_else(by_prefix).map(|&effect| effect == Effect::Allow)
    }

    /// A name from each set of names that these rules treat alike.
    fn samples(&self) -> impl Iterator<Item = String> {
        self.whole.keys().cloned().chain(self.prefixes.iter().map(|(prefix, _)| format!("{prefix}*")))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Rights {
    pub rank: Rank,
    publish: Names,
    subscribe: Names,
    produce_as: Names,
    consume_as: Names,
}

impl Rights {
    pub fn new(rank: Rank, rules: &[Rule]) -> Self {
        let names = |action, of: fn(&Rule) -> &Vec<String>| {
            let rules = rules.iter().filter(|rule| rule.actions.contains(&action));
            Names::new(rules.flat_map(|rule| of(rule).iter().map(|pattern| (pattern.as_str(), rule.effect))))
        };
        Self {
            rank,
            publish: names(Action::Publish, |rule| &rule.topics),
            subscribe: names(Action::Subscribe, |rule| &rule.topics),
            produce_as: names(Action::Publish, |rule| &rule.groups),
            consume_as: names(Action::Subscribe, |rule| &rule.groups),
        }
    }

    /// `is_reserved` says whether anybody's rules name a producer group. Stock clients make such names up, and
    /// Apache's rules never list them, so one that nobody has named is free.
    #[inline]
    pub fn allow(&self, act: Act<'_>, is_reserved: impl FnOnce(&str) -> bool) -> bool {
        match (self.rank, act) {
            (Rank::Nobody, _) => false,
            (rank, Act::Serve) => rank == Rank::Server,
            (Rank::Admin | Rank::Server, _) | (_, Act::Connect) => true,
            (_, Act::Administer | Act::ManageUsers) => false,
            (_, Act::Publish(topic)) => {
                self.on_topic(&self.publish, topic).unwrap_or(self.rank == Rank::User && topic == TRACE_TOPIC)
            }
            (_, Act::Subscribe(topic)) => self.on_topic(&self.subscribe, topic) == Some(true),
            (_, Act::Inspect(topic)) => {
                [&self.publish, &self.subscribe].iter().any(|names| self.on_topic(names, topic) == Some(true))
            }
            (_, Act::ConsumeAs(group)) => self.consume_as.allow(group) == Some(true),
            (_, Act::ProduceAs(group)) => self.produce_as.allow(group).unwrap_or_else(|| !is_reserved(group)),
            (_, Act::DecideForOthers(group)) => self.produce_as.allow(group) == Some(true),
        }
    }

    /// Whether there is a topic to which `requester` may publish, and to which we may subscribe.
    pub fn may_answer(&self, requester: &Self) -> bool {
        let is_shared =
            |topic: &str| requester.allow(Act::Publish(topic), |_| true) && self.allow(Act::Subscribe(topic), |_| true);
        let mut samples = self.subscribe.samples().chain(requester.publish.samples()).chain(["*".to_owned()]);
        samples.any(|topic| topic != TRACE_TOPIC && is_shared(&topic))
    }

    /// A group's retries and dead letters belong to its consumers, whatever the rules on topics say.
    #[inline]
    fn on_topic(&self, names: &Names, topic: &str) -> Option<bool> {
        match group_of(topic) {
            Some(group) => self.consume_as.allow(group),
            None => names.allow(topic),
        }
    }
}

/// The producer groups that `rules` keep from users whose own rules do not name them.
pub(crate) fn reservations(rules: &[Rule]) -> impl Iterator<Item = &str> {
    let reserving = rules.iter().filter(|rule| rule.effect == Effect::Allow && rule.actions.contains(&Action::Publish));
    reserving.flat_map(|rule| &rule.groups).map(String::as_str).filter(|&pattern| pattern != "*")
}

#[cfg(test)]
mod tests {
    use super::Act::*;
    use super::*;

    fn user(rules: &str) -> Rights {
        Rights::new(Rank::User, &gantry_protocol::json::from_slice::<Vec<Rule>>(rules.as_bytes()).unwrap())
    }

    fn allows(rights: &Rights, act: Act<'_>) -> bool {
        rights.allow(act, |group| group == "taken")
    }

    #[test]
    fn the_most_specific_name_decides_and_a_denial_wins_a_tie() {
        let rights = user(
            "[{topics: ['*', 'pay_open*', 'pay_log', 'both', 'tie*'], actions: ['Publish']},
              {topics: ['pay_*', 'both', 'tie*'], actions: ['Publish'], effect: 'Deny'}]",
        );
        let may = ["orders", "pay_", "pay_cards", "pay_open1", "pay_log", "pay_log2", "both", "tie1"]
            .map(|topic| allows(&rights, Publish(topic)));
        assert_eq!(may, [true, false, false, true, true, false, false, false]);
        assert!(!allows(&rights, Subscribe("orders")) && allows(&rights, Inspect("orders")));
    }

    #[test]
    fn retries_and_dead_letters_follow_the_group_and_never_a_rule_on_topics() {
        let rights =
            user("[{topics: ['*'], actions: ['Publish', 'Subscribe']}, {groups: ['g'], actions: ['Subscribe']}]");
        for act in [Publish, Subscribe, Inspect] {
            let may = ["%RETRY%g", "%DLQ%g", "%RETRY%h", "%DLQ%h", "%RETRY%"].map(|topic| allows(&rights, act(topic)));
            assert_eq!(may, [true, true, false, false, false]);
        }
    }

    #[test]
    fn a_user_without_rules_may_only_write_traces_and_use_free_producer_groups() {
        let rights = user("[]");
        for act in [Connect, Publish(TRACE_TOPIC), ProduceAs("free")] {
            assert!(allows(&rights, act) && !allows(&Rights::default(), act), "{act}");
        }
        for act in [Subscribe(TRACE_TOPIC), ProduceAs("taken"), ConsumeAs("g"), Administer, ManageUsers, Serve] {
            assert!(!allows(&rights, act), "{act}");
        }
        assert!(allows(&user("[{groups: ['taken'], actions: ['Publish']}]"), ProduceAs("taken")));
    }

    #[test]
    fn only_those_who_could_read_a_request_may_answer_it() {
        let requester = user("[{topics: ['pay_*'], actions: ['Publish']}]");
        for (topics, expected) in [("'pay_a'", true), ("'p*'", true), ("'pay_a*'", true), ("'pay', 'shop*'", false)] {
            let responder = user(&format!("[{{topics: [{topics}], actions: ['Subscribe']}}]"));
            assert_eq!(responder.may_answer(&requester), expected, "{topics}");
        }
        let admin = Rights::new(Rank::Admin, &[]);
        assert!(admin.may_answer(&requester) && admin.may_answer(&admin) && !admin.may_answer(&user("[]")));
    }
}
