//! Passes a user's question to the nodes of a step, and their answers back.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use drover_engine::Caller;
use drover_model::limits::{MAX_TEXT_BYTES, check_size};
use drover_model::{NodeName, Refusal, StepId};
use drover_wire::{Answer, Question, ToAgent, lock};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use crate::core::Input;
use crate::hub::Hub;

const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Questions {
    next_ticket: AtomicU64,
    open: Mutex<HashMap<(NodeName, u64), oneshot::Sender<Answer>>>,
}

impl Questions {
    pub fn answer(&self, node: &NodeName, ticket: u64, answer: Answer) {
        if let Some(asker) = lock(&self.open).remove(&(node.clone(), ticket)) {
            let _ = asker.send(answer);
        }
    }
}

pub async fn ask(
    hub: &Hub,
    caller: Caller,
    step: StepId,
    question: Question,
) -> Result<Vec<(NodeName, Answer)>, Refusal> {
    let snapshot = hub.snapshot();
    if !caller.may_touch(snapshot.job(step.run.job).ok_or(Refusal::UnknownJob)?) {
        return Err(Refusal::AccessDenied);
    }
    let shares =
        snapshot.live_step(step).ok_or(Refusal::UnknownStep)?.shares.iter().filter(|share| !share.done);
    let most_nodes = match &question {
        Question::Notify(message) => check_size("message", message.len(), MAX_TEXT_BYTES).map(|()| 1)?,
        _ => usize::MAX,
    };
    let ticket = hub.questions.next_ticket.fetch_add(1, Ordering::Relaxed);
    let mut awaited = Vec::new();
    for node in shares.take(most_nodes).map(|share| share.node.clone()) {
        let (asker, answer) = oneshot::channel();
        lock(&hub.questions.open).insert((node.clone(), ticket), asker);
        hub.send(Input::Relay {
            node: node.clone(),
            message: Box::new(ToAgent::Ask { ticket, step, question: question.clone() }),
        });
        awaited.push((node, answer));
    }
    let (deadline, mut answers) = (Instant::now() + PATIENCE, Vec::new());
    for (node, answer) in awaited {
        let answer = timeout_at(deadline, answer).await.ok().and_then(Result::ok);
        lock(&hub.questions.open).remove(&(node.clone(), ticket));
        answers.push((node, answer.unwrap_or_else(|| Answer::Failed("the node did not answer".into()))));
    }
    Ok(answers)
}
