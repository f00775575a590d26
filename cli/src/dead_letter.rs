//! `gantry dead-letter`: the messages that groups have given up on.

use std::ops::Range;

use anyhow::ensure;
use gantry_protocol::Command;
use gantry_protocol::code::{reply, request};
use gantry_protocol::consumer::pull_flag;
use gantry_protocol::names::{DEAD_LETTER_PREFIX, TOOLS_GROUP};
use gantry_protocol::properties::RETRY_TOPIC;
use gantry_protocol::record::Record;
use gantry_protocol::survey::Redriven;
use serde_json::json;

use crate::find::{self, Search};
use crate::masters::{Master, Masters, On, Scope};
use crate::message::{self, Message};
use crate::output::{self, Consent};
use crate::survey::{self, Only};
use crate::terminal::note;

#[derive(clap::Subcommand)]
pub enum Verb {
    /// List a group's dead letters, oldest first, or else the groups that have any
    List {
        group: Option<String>,
        /// At most this many
        #[arg(long, value_name = "N", default_value_t = 100, requires = "group")]
        limit: usize,
        #[command(flatten)]
        scope: Scope,
    },
    /// Print a dead letter's properties and body
    Show {
        group: String,
        #[arg(value_name = "KEY_OR_ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
        word: String,
        #[command(flatten)]
        scope: Scope,
    },
    /// Give a group its dead letters again, with a fresh set of retries. No other group gets them
    Redrive {
        group: String,
        /// Only this many, to try a fix on
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
        count: Option<u64>,
        #[command(flatten)]
        consent: Consent,
        #[command(flatten)]
        scope: Scope,
    },
}

pub async fn run(verb: Verb) -> anyhow::Result<()> {
    let (Verb::List { scope, .. } | Verb::Show { scope, .. } | Verb::Redrive { scope, .. }) = &verb;
    let masters = scope.masters().await?;
    match verb {
        Verb::List { group: None, .. } => {
            let mut groups = survey::groups(&masters, Only::default()).await?;
            groups.retain(|group| group.dead_letters > 0);
            output::table(&groups, ["GROUP", "DEAD"], |group| [group.name.clone(), group.dead_letters.to_string()]);
        }
        Verb::List { group: Some(group), limit, .. } => list(&masters, &group, limit).await?,
        Verb::Show { group, word, .. } => {
            let search = Search { word, topic: Some(format!("{DEAD_LETTER_PREFIX}{group}")) };
            find::show_in_full(&search.messages(&masters, |whole| whole).await?);
        }
        Verb::Redrive { group, count, consent, .. } => redrive(&masters, &group, count, consent).await?,
    }
    masters.complete()
}

async fn offsets(master: &Master, group: &str) -> anyhow::Result<Range<u64>> {
    Ok(survey::group_on(master, group).await?.map_or(0..0, |row| row.dead_letters))
}

async fn list(masters: &Masters, group: &str, limit: usize) -> anyhow::Result<()> {
    let total = survey::group(masters, group).await?.dead_letters;
    let lists = masters.gather(async |master| oldest(master, group, limit).await).await?;
    let mut letters: Vec<_> = lists.into_iter().flat_map(|on| on.it).collect();
    letters.sort_by_key(|letter| letter.label.stored_ms);
    letters.truncate(limit);
    output::table(&letters, ["DEAD-SINCE", "BROKER", "TOPIC", "ID", "TAG", "KEYS", "BODY"], |it| {
        let (label, topic) = (&it.label, it.properties.get(RETRY_TOPIC).cloned().unwrap_or_default());
        let since = output::time(label.stored_ms);
        [since, it.broker.clone(), topic, label.id.clone(), label.tag.clone(), message::keys(label), it.preview()]
    });
    if total > letters.len() as u64 {
        note(format_args!("These are {} of {total}. --limit shows more", letters.len()));
    }
    Ok(())
}

async fn oldest(master: &Master, group: &str, limit: usize) -> anyhow::Result<Vec<Message>> {
    let (mut left, mut letters) = (offsets(master, group).await?, Vec::new());
    while !left.is_empty() && letters.len() < limit {
        let pull = Command::new(request::PULL_MESSAGE)
            .with("consumerGroup", TOOLS_GROUP)
            .with("topic", format_args!("{DEAD_LETTER_PREFIX}{group}"))
            .with("queueId", 0)
            .with("queueOffset", left.start)
            .with("maxMsgNums", limit - letters.len())
            .with("sysFlag", pull_flag::CARRIES_SUBSCRIPTION);
        let mut page = master.exchange(&pull).await?;
        // These two step over what has expired or is lost.
        if !matches!(page.code, reply::PULL_RETRY_IMMEDIATELY | reply::PULL_OFFSET_MOVED) {
            page = page.into_result()?;
        }
        for record in Record::parse_all(&page.body) {
            letters.push(find::listed(Message::of(&master.name, &record?)));
        }
        left.start = page.fields.required::<u64>("nextBeginOffset")?.max(left.start + 1);
    }
    Ok(letters)
}

/// Takes only what is dead now, so that a message which fails again does not go round for ever.
async fn redrive(masters: &Masters, group: &str, count: Option<u64>, consent: Consent) -> anyhow::Result<()> {
    survey::group(masters, group).await?;
    let mut shares = masters.gather(async |master| offsets(master, group).await).await?;
    let (count, mut total) = (count.unwrap_or(u64::MAX), 0);
    for On { it: share, .. } in &mut shares {
        share.end = share.end.min(share.start.saturating_add(count - total));
        total += share.end - share.start;
    }
    if total > 0 {
        consent.ask(format_args!("Give {group} {} again?", output::count(total, "dead letter")))?;
    }
    let progress = output::progress("Redriving", Some(total));
    let redrive_on = async |master: &Master| {
        let mut left = shares.iter().find(|on| on.broker == master.name).map_or(0..0, |on| on.it.clone());
        let mut batches = Vec::new();
        while !left.is_empty() {
            let request = Command::new(request::REDRIVE).with("group", group).with("until", left.end);
            let Redriven { count, kept, next } = master.ask(&request).await?;
            ensure!(next > left.start, "its dead letters were deleted meanwhile");
            left.start = next;
            batches.push([count, kept]);
            progress.inc(count + kept);
        }
        Ok(batches)
    };
    let batches = On::flatten(masters.gather(redrive_on).await?);
    let [done, kept] = [0, 1].map(|which| batches.iter().map(|on| on.it[which]).sum::<u64>());
    drop(progress);
    let text = || format!("Gave {group} {} again", output::count(done, "dead letter"));
    output::show(&json!({ "group": group, "redriven": done, "kept": kept }), text);
    ensure!(
        kept == 0,
        "{kept} stay dead: unless a Remoting consumer of {group} is connected, it can get only messages that are found in their queues"
    );
    Ok(())
}
