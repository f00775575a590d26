//! Taking back a timer before it is due.

use gantry_protocol::code::reply;
use gantry_protocol::recall_handle::RecallHandle;
use gantry_protocol::{Command, Fields, Refused};

use crate::answer::Answer;
use crate::disk_reads::DiskReads;
use crate::gate::{self, Gate};
use crate::peer::Peer;

pub struct Recalls {
    pub gate: Gate,
    pub disk: DiskReads,
    pub broker_name: String,
}

impl Recalls {
    pub fn recall(&self, peer: &Peer, fields: &Fields<'_>) -> Result<Answer, Refused> {
        let handle =
            RecallHandle::parse(fields.text("recallHandle")?).ok_or_else(|| refuse("the handle is malformed"))?;
        let recalled = self.take_back(peer, fields.text("topic")?, handle)?;
        Ok(Answer::later(async move { Ok(Command::success().with("msgId", recalled.await?)) }))
    }

    /// Gives the message's id. Success means that it will never be delivered.
    pub fn take_back(
        &self,
        peer: &Peer,
        topic: &str,
        handle: RecallHandle,
    ) -> Result<impl Future<Output = Result<String, Refused>> + Send + use<>, Refused> {
        if (&*handle.topic, &handle.broker_name) != (topic, &self.broker_name) {
            return Err(refuse("the handle belongs to another topic or broker"));
        }
        self.gate.check()?;
        let (gate, RecallHandle { topic, client_id, .. }) = (self.gate.clone(), handle.clone());
        let recalled = self.disk.run(peer, move |store| {
            store.recall(&handle.topic, &handle.client_id, handle.due_ms, gantry_service::now_ms())
        });
        Ok(async move {
            let ticket = recalled.await?.map_err(|refusal| gate::refused(refusal, &topic))?;
            gate.committed(ticket).await.map(|()| client_id)
        })
    }
}

fn refuse(remark: &str) -> Refused {
    Refused::new(reply::ILLEGAL_OPERATION, remark)
}
