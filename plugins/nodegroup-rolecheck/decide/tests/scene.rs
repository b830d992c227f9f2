//! One role, and whatever a test arranges around it.

use super::*;

pub struct Scene {
    pub request: Request,
    pub seen: Observation,
    pub full: RoleArn,
}

pub fn arn(path_and_name: &str) -> RoleArn {
    RoleArn::parse(&format!("arn:aws:iam::1:role/{path_and_name}")).unwrap()
}

pub fn denied() -> Failure {
    Failure::new("x", observed::Kind::Denied, "no")
}

impl Scene {
    /// IAM has the role, and nothing else exists.
    pub fn new(mode: Mode, full: RoleArn) -> Self {
        let mut seen = Observation::without_cluster(mode);
        let role = iam::Role {
            arn: full.clone(),
            id: String::new(),
            created: Timestamp::UNIX_EPOCH,
            trust: TrustPolicy::parse(""),
        };
        seen.roles.insert(full.key(), Observed::Present(role));
        Self {
            request: Request::default(),
            seen,
            full,
        }
    }

    pub fn mode(&mut self, mode: Mode) -> &mut Self {
        (self.seen.mode, self.seen.live_mode) = (mode, mode);
        self
    }

    /// `--mode API`.
    pub fn before_the_switch(&mut self) -> &mut Self {
        (self.seen.mode, self.seen.is_mode_chosen) = (Mode::Api, true);
        self
    }

    pub fn group(&mut self, kind: Kind, role: &str) -> &mut Self {
        self.group_with(kind, arn(role))
    }

    /// The rules do not mind which listing a group came from.
    pub fn group_with(&mut self, kind: Kind, role: RoleArn) -> &mut Self {
        self.seen.auto_mode = Some(LiveGroup::new(kind, "web", Listing::Whole(EksGroup::new(role))));
        self
    }

    pub fn details(&mut self) -> &mut EksGroup {
        let Some(LiveGroup {
            details: Listing::Whole(details),
            ..
        }) = &mut self.seen.auto_mode
        else {
            panic!()
        };
        details
    }

    pub fn entry(&mut self, kind: &str) -> &mut Self {
        self.entry_of(kind, Timestamp::UNIX_EPOCH)
    }

    pub fn entry_of(&mut self, kind: &str, created: Timestamp) -> &mut Self {
        let details = Listing::Whole(AccessEntry::new(kind, Some(created)));
        self.seen.entries = Listing::Whole(vec![Entry {
            arn: self.full.clone(),
            details,
        }]);
        self
    }

    pub fn healthy(&mut self) -> &mut Self {
        self.group(Kind::Managed, "eks/node").entry("EC2_LINUX")
    }

    pub fn rows(&mut self, arns: &[RoleArn], group: &str) -> &mut Self {
        let row = |arn: &RoleArn| Row {
            arn: arn.clone(),
            username: (group == "system:nodes").then(|| Sort::Linux.username().to_owned()),
            groups: vec!["system:bootstrappers".to_owned(), group.to_owned()],
        };
        self.seen.aws_auth = Listing::Whole(AwsAuth {
            rows: arns.iter().map(row).collect(),
            ..AwsAuth::default()
        });
        self
    }

    pub fn file(&mut self, kind: Kind, role: &str) -> &mut Self {
        let role = Some((
            arn(role),
            Location {
                file: "c.yaml".to_owned(),
                line: 7,
            },
        ));
        self.seen.declared.push(DeclaredGroup {
            is_windows: false,
            kind,
            name: "web".to_owned(),
            role,
        });
        self
    }

    pub fn iam(&mut self, role: Observed<iam::Role>) -> &mut Self {
        self.seen.roles.insert(self.full.key(), role);
        self
    }

    /// A second group on the same role.
    pub fn beside(&mut self, kind: Kind, is_windows: bool) -> &mut Self {
        let mut details = EksGroup::new(self.full.clone());
        details.is_windows = is_windows;
        self.seen.fargate = Listing::Whole(vec![LiveGroup::new(kind, "other", Listing::Whole(details))]);
        self
    }

    pub fn trusting(&mut self, statement: serde_json::Value) -> &mut Self {
        let trust = TrustPolicy::parse(&lab::policy(&[statement]).to_string());
        self.iam(Observed::Present(iam::Role {
            arn: self.full.clone(),
            id: String::new(),
            created: Timestamp::UNIX_EPOCH,
            trust,
        }))
    }

    pub fn policies(&mut self, policies: Listing<Vec<AccessPolicy>>) {
        self.seen.access_policies.0.insert(self.full.key(), policies);
    }

    /// In the managed group `web`.
    pub fn node(&mut self, name: &str) -> &mut Self {
        let mut node = iam::Node::default();
        node.group = Some("web".to_owned());
        self.seen.in_cluster.nodes = Some(Listing::Whole([(name.to_owned(), node)].into()));
        self
    }

    /// Those of a person's entry.
    pub fn own_policies(&mut self, policies: Vec<AccessPolicy>) -> &mut Self {
        self.seen
            .of_rows
            .0
            .policies
            .insert(self.full.to_string(), Listing::Whole(policies));
        self
    }

    pub fn last_row(&mut self) -> &mut Row {
        let Listing::Whole(parsed) = &mut self.seen.aws_auth else {
            panic!()
        };
        parsed.rows.last_mut().unwrap()
    }

    pub fn by_rows(&mut self, kind: Kind) -> &mut Self {
        self.group(kind, "eks/node")
            .rows(&[arn("node"), arn("node")], "system:nodes")
    }

    /// `@` marks a finding that points into the file, `?` a warning and `~` a note.
    pub fn findings(&self) -> String {
        let items = decide(&self.request, std::slice::from_ref(&self.seen)).unwrap().items;
        let findings = items.iter().flat_map(|item| &item.findings).map(|it| {
            format!(
                "{}{}{}",
                it.fault.code(),
                match it.severity {
                    Severity::Error => "",
                    Severity::Warning => "?",
                    Severity::Note => "~",
                },
                if it.location.is_some() { "@" } else { "" }
            )
        });
        findings.collect::<Vec<_>>().join(" ")
    }
}
