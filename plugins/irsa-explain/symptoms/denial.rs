//! AWS's sentence for a denial: `User: ARN is not authorized to perform: ACTION on resource: ARN because …`.

use common::iam_action::is_action;
use common::select::NamedRole;
use regex::bytes::Captures;

use super::mask::masked;
use super::pattern::Pattern;

/// Every service words it so, whatever the SDK puts round it.
pub(super) static SENTENCE: Pattern = Pattern::new(concat!(
    r#"(?:User:? )?"?(?<caller>arn:aws[\w-]*:(?:sts|iam)::[^\s"]+)"? is not authorized"#,
    r"(?: to perform:? (?<action>[\w-]+:[^\s,.;\x22]+)| to (?:access this resource|perform this operation))?",
    r#"(?: on resource:? (?:"(?<quoted>arn:[^"]*)"|(?<resource>(?:(?:role|user|policy|instance profile) )?[^\s"]+))| on (?:the|this) resource(?: associated with this ciphertext)?)?"#,
    r"(?: because no (?<lacking>[a-z -]+) allows (?:the [\w:-]+ action|access)",
    r"| with an explicit (?<explicit>deny)(?: in an? (?<denying>[a-z -]+? (?:policy|boundary)))?",
    r"| because the resource does not exist in this Region, no (?<across>resource-based policies) allow access)?",
));
static RESOURCE: Pattern =
    Pattern::new(r"^(?:\*|(?-i:arn:aws[a-z-]*:[a-z0-9-]+:[a-z0-9*-]*):(?:\d{12}|aws|\*)?:[\w+=,.@:/*%~#-]+)$");
static ROLE: Pattern = Pattern::new(r"arn:aws[\w-]*:(?:sts|iam)::[^\s:]+:(?:assumed-)?role/[\w+=,.@/-]+");
static INSTANCE: Pattern = Pattern::new(r"^i-[0-9a-f]{8}(?:[0-9a-f]{9})?$");
const LONGEST_ARN: usize = 2048;

/// An action or a resource is here only if it is well formed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoggedDenial {
    pub caller: Caller,
    pub action: Option<String>,
    pub resource: Option<String>,
    pub policy: Option<PolicyKind>,
    pub is_explicit: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Caller {
    Role(NamedRole),
    /// EC2 names a session after its instance.
    Node(NamedRole),
    /// An IAM user, or an account's root.
    User,
    /// An ARN that is not understood.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PolicyKind {
    Identity,
    Boundary,
    ServiceControl,
    ResourceControl,
    Resource,
    Endpoint,
    Session,
    Trust,
}

const POLICY_KINDS: [(&str, PolicyKind); 8] = [
    ("identity-based", PolicyKind::Identity),
    ("permissions boundary", PolicyKind::Boundary),
    ("service control", PolicyKind::ServiceControl),
    ("resource control", PolicyKind::ResourceControl),
    ("resource-based", PolicyKind::Resource),
    ("vpc endpoint", PolicyKind::Endpoint),
    ("session", PolicyKind::Session),
    ("role trust", PolicyKind::Trust),
];

impl LoggedDenial {
    pub(super) fn from_sentence(found: &Captures<'_>) -> Self {
        let part = |name| found.name(name).map(|it| String::from_utf8_lossy(it.as_bytes()));
        let bare = part("resource").map(|it| it.trim_end_matches(['.', ',', ';', '\'', ')']).to_owned());
        let is_resource = |text: &String| text.len() <= LONGEST_ARN && RESOURCE.is_in(text) && masked(text) == *text;
        let policy = part("lacking")
            .or(part("denying"))
            .or(part("across"))
            .unwrap_or_default()
            .to_ascii_lowercase();
        Self {
            caller: Caller::from_arn(&part("caller").unwrap_or_default()),
            action: part("action")
                .map(String::from)
                .filter(|it| is_action(it) && masked(it) == *it),
            resource: part("quoted").map(String::from).or(bare).filter(is_resource),
            policy: POLICY_KINDS
                .iter()
                .find(|(words, _)| policy.starts_with(words))
                .map(|(_, kind)| *kind),
            is_explicit: part("explicit").is_some(),
        }
    }

    /// The objects of one bucket are alike.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        (&self.caller, &self.action, self.policy, self.is_explicit)
            == (&other.caller, &other.action, other.policy, other.is_explicit)
            && self.bucket_or_resource() == other.bucket_or_resource()
    }

    fn bucket_or_resource(&self) -> Option<&str> {
        let resource = self.resource.as_deref()?;
        if resource.contains(":s3:::") {
            resource.split('/').next()
        } else {
            Some(resource)
        }
    }
}

impl Caller {
    fn from_arn(text: &str) -> Self {
        let is_user = [":user/", ":federated-user/"].iter().any(|it| text.contains(it)) || text.ends_with(":root");
        let is_node = text.contains(":assumed-role/") && text.rsplit('/').next().is_some_and(|it| INSTANCE.is_in(it));
        match NamedRole::in_arn(text) {
            Some(role) if is_node => Self::Node(role),
            Some(role) => Self::Role(role),
            None if is_user => Self::User,
            None => Self::Unknown,
        }
    }

    pub fn role(&self) -> Option<&NamedRole> {
        match self {
            Self::Role(role) | Self::Node(role) => Some(role),
            Self::User | Self::Unknown => None,
        }
    }
}

/// The first few roles and sessions whose ARN stands anywhere in a text.
pub fn roles_in(text: &str) -> Vec<NamedRole> {
    let arns = ROLE.regex().find_iter(text.as_bytes()).take(super::MOST_ERRORS);
    arns.filter_map(|arn| NamedRole::in_arn(String::from_utf8_lossy(arn.as_bytes()).trim_end_matches(['.', ','])))
        .collect()
}
