//! Counting calls and making them go wrong, the same for AWS and Kubernetes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::http::Reply;
use crate::lock;

#[derive(Clone, Debug)]
pub struct Call {
    /// `iam:GetRole`, or `list pods`.
    pub action: String,
    pub parameters: BTreeMap<String, String>,
    /// How many calls of this run came before it, in all and of this action.
    pub earlier: usize,
    pub earlier_alike: usize,
}

pub enum Fault {
    Deny,
    /// A status, an error code and a message.
    Refuse(u16, &'static str, String),
    /// A status and the whole body.
    Reply(u16, String),
    Cut,
    /// The call takes effect, but its answer is lost.
    CutAfter,
    /// The real answer with another body, under its own status and an honest length.
    Edit(Box<dyn FnOnce(&str) -> String>),
    Hang,
    /// Status 200, and then this text over and over.
    Endless(String),
}

type Hook = Arc<dyn Fn(&Call) -> Option<Fault> + Send + Sync>;

#[derive(Default)]
pub struct Tap {
    calls: Mutex<Vec<String>>,
    hook: Mutex<Option<Hook>>,
}

impl Tap {
    /// `hook` sees each call before it is answered, and may change the world or spoil the call.
    pub fn before(&self, hook: impl Fn(&Call) -> Option<Fault> + Send + Sync + 'static) {
        *lock(&self.hook) = Some(Arc::new(hook));
    }

    pub fn deny(&self, actions: &'static [&'static str]) {
        self.before(|call| actions.contains(&call.action.as_str()).then_some(Fault::Deny));
    }

    pub fn heal(&self) {
        *lock(&self.hook) = None;
    }

    pub(crate) fn take_calls(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.calls))
    }

    /// `refuse` words an error in the service's manner.
    pub(crate) fn pass(
        &self,
        action: &str,
        parameters: &BTreeMap<String, String>,
        answer: impl FnOnce() -> Reply,
        refuse: impl FnOnce(u16, &str, &str) -> Reply,
    ) -> Reply {
        let mut calls = lock(&self.calls);
        let earlier_alike = calls.iter().filter(|earlier| *earlier == action).count();
        let call = Call {
            action: action.to_owned(),
            parameters: parameters.clone(),
            earlier: calls.len(),
            earlier_alike,
        };
        calls.push(action.to_owned());
        drop(calls);
        let hook = lock(&self.hook).clone();
        match hook.and_then(|hook| hook(&call)) {
            None => answer(),
            Some(Fault::Deny) => refuse(
                403,
                "AccessDenied",
                &format!("operator is not authorized to perform: {action}"),
            ),
            Some(Fault::Refuse(status, code, message)) => refuse(status, code, &message),
            Some(Fault::Reply(status, body)) => Reply::new(status, body),
            Some(Fault::Cut) => Reply::Cut,
            Some(Fault::CutAfter) => {
                answer();
                Reply::Cut
            }
            Some(Fault::Edit(edit)) => match answer() {
                Reply::Send { status, headers, body } => Reply::Send {
                    status,
                    headers,
                    body: edit(&body).into(),
                },
                lost => lost,
            },
            Some(Fault::Hang) => Reply::Hang,
            Some(Fault::Endless(text)) => Reply::Endless(text),
        }
    }
}
