//! moto, behind a front that taps calls, sets the pace, and fills in what moto lacks.

mod account;
mod bystanders;
mod eks;
mod eks_writes;
mod moto;
mod past;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

pub use self::account::Account;
pub use self::eks::{Eks, EksCluster};
use self::moto::Moto;
pub use self::moto::{Overlay, document, xml};
pub use self::past::Past;
use crate::faults::Tap;
use crate::http::{self, Client, Reply, Request};
use crate::lock;

pub type Parameters = BTreeMap<String, String>;

/// How the account behaves. All of it is off in a new world.
#[derive(Default)]
pub struct Behaviour {
    pub latency: Duration,
    /// Calls a second for each service, with a burst of as many.
    pub rate_limit: Option<f64>,
    /// Answer a repeated read from memory, so that a benchmark does not time moto.
    pub cache_reads: bool,
    buckets: HashMap<String, (f64, Instant)>,
    cache: HashMap<String, Reply>,
}

pub struct Aws {
    pub url: String,
    front: Arc<Front>,
    client: Client,
}

struct Front {
    tap: Tap,
    behaviour: Mutex<Behaviour>,
    account: Mutex<Account>,
    eks: Mutex<Eks>,
    moto: Mutex<Moto>,
}

impl Aws {
    pub(crate) fn start() -> Self {
        let front = Arc::new(Front {
            tap: Tap::default(),
            behaviour: Mutex::default(),
            account: Mutex::default(),
            eks: Mutex::default(),
            moto: Mutex::new(Moto::start()),
        });
        let serving = front.clone();
        Self {
            url: http::serve(move |request| serving.handle(request)),
            front,
            client: Client::new(),
        }
    }

    pub(crate) fn wipe(&self) {
        self.tap().heal();
        *self.behaviour() = Behaviour::default();
        *self.account() = Account::default();
        *self.eks() = Eks::default();
        lock(&self.front.moto).wipe();
    }

    /// A second address, over TLS with that cluster's certificate, as a company's proxy would show its own.
    pub fn behind_tls(&'static self, cluster: &crate::cluster::Cluster) -> String {
        crate::http::serve_tls(
            &cluster.certificate,
            &cluster.certificate.with_extension("key"),
            |request| self.front.handle(request),
        )
    }

    pub fn tap(&self) -> &Tap {
        &self.front.tap
    }

    pub fn behaviour(&self) -> MutexGuard<'_, Behaviour> {
        lock(&self.front.behaviour)
    }

    pub fn account(&self) -> MutexGuard<'_, Account> {
        lock(&self.front.account)
    }

    pub fn eks(&self) -> MutexGuard<'_, Eks> {
        lock(&self.front.eks)
    }

    pub fn overlay(&self, change: impl FnOnce(&mut Overlay)) {
        change(&mut lock(&self.front.moto).overlay);
    }

    /// An IAM or CloudFormation call past the tap. The error is the reply too.
    pub fn try_call(&self, region: &str, action: &str, parameters: &[(&str, &str)]) -> Result<String, String> {
        self.try_call_in(crate::ACCOUNT, region, action, parameters)
    }

    pub fn try_call_in(
        &self,
        account: &str,
        region: &str,
        action: &str,
        parameters: &[(&str, &str)],
    ) -> Result<String, String> {
        let (service, operation) = action.split_once(':').unwrap();
        let parameters = parameters
            .iter()
            .chain(&[("Action", operation)])
            .map(|(key, value)| (key.to_string(), value.to_string()))
            .collect();
        let (status, body) = lock(&self.front.moto).answer(account, region, service, &parameters);
        if status == 200 { Ok(body) } else { Err(body) }
    }

    pub fn call(&self, action: &str, parameters: &[(&str, &str)]) -> String {
        self.try_call(crate::REGION, action, parameters)
            .unwrap_or_else(|reply| panic!("{action}: {reply}"))
    }

    /// The same through the front, as a client would make it.
    pub fn call_as_client(&self, action: &str, parameters: &[(&str, &str)]) -> String {
        let (service, operation) = action.split_once(':').unwrap();
        let parameters = parameters.iter().copied().chain([("Action", operation)]);
        moto::post(
            &self.client,
            &self.url,
            crate::ACCOUNT,
            crate::REGION,
            service,
            parameters,
        )
        .1
    }
}

impl Front {
    fn handle(&self, request: &Request) -> Reply {
        let scope: Vec<_> = request.header("authorization").split('/').collect();
        // The access key `lab-<ID>` is that account's. Only STS takes a call that is not signed.
        let (account, region, service) = match scope[..] {
            [key, _, region, service, ..] => (
                key.split_once("=lab-").map_or(crate::ACCOUNT, |(_, id)| id),
                region,
                service,
            ),
            _ => (crate::ACCOUNT, crate::REGION, "sts"),
        };
        let speaks_json = ["eks", "account", "cloudtrail"].contains(&service);
        let parameters = if speaks_json {
            request.query()
        } else {
            http::form(&request.body)
        };
        let operation = match service {
            "eks" => eks::operation(request),
            "account" => "ListRegions".to_owned(),
            "cloudtrail" => request.header("x-amz-target").rsplit('.').next().unwrap().to_owned(),
            _ => parameters.get("Action").cloned().unwrap_or_default(),
        };
        let refuse = |status, code: &str, message: &str| {
            let (status, body) = moto::error(status, code, message);
            if speaks_json {
                eks::error(status, code, message)
            } else {
                Reply::new(status, body)
            }
        };
        let answer = || {
            let key = format!("{account} {region} {}", request.body);
            let mut behaviour = lock(&self.behaviour);
            if behaviour.is_throttled(service) {
                return match service {
                    "eks" | "account" => refuse(429, "TooManyRequestsException", "Rate exceeded"),
                    "cloudtrail" => refuse(400, "ThrottlingException", "Rate exceeded"),
                    _ => refuse(400, "Throttling", "Rate exceeded"),
                };
            }
            if let Some(reply) = behaviour.cache.get(&key) {
                return reply.clone();
            }
            let keep = behaviour.cache_reads && is_read(&operation) && !speaks_json;
            drop(behaviour);
            let reply = match service {
                "eks" => lock(&self.eks).answer(account, region, request),
                "account" => lock(&self.account).list_regions(),
                "cloudtrail" => lock(&self.account).lookup_events(region, &request.body),
                _ => {
                    let (status, body) = lock(&self.moto).answer(account, region, service, &parameters);
                    Reply::new(status, body)
                }
            };
            lock(&self.behaviour).cache.extend(keep.then(|| (key, reply.clone())));
            reply
        };
        let latency = lock(&self.behaviour).latency;
        std::thread::sleep(latency);
        let mut seen = parameters.clone();
        seen.insert("region".to_owned(), region.to_owned());
        self.tap.pass(&format!("{service}:{operation}"), &seen, answer, refuse)
    }
}

impl Behaviour {
    fn is_throttled(&mut self, service: &str) -> bool {
        let own_limit = (service == "cloudtrail").then_some(account::LOOKUPS_A_SECOND);
        let Some(rate) = own_limit.or(self.rate_limit) else {
            return false;
        };
        let (tokens, then) = self.buckets.entry(service.to_owned()).or_insert((rate, Instant::now()));
        *tokens = rate.min(*tokens + std::mem::replace(then, Instant::now()).elapsed().as_secs_f64() * rate);
        let throttled = *tokens < 1.0;
        *tokens -= if throttled { 0.0 } else { 1.0 };
        throttled
    }
}

/// For an operation, with or without its service.
pub fn is_read(action: &str) -> bool {
    let operation = action.rsplit(':').next().unwrap_or_default();
    ["Get", "List", "Describe", "Lookup", "Simulate", "AssumeRole"]
        .iter()
        .any(|verb| operation.starts_with(verb))
}
